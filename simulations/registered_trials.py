"""Factorial contrasts, interactions, tested lifts, indices, times to an event, and re-randomized clusters."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy import special

from fixtures.estimators import MEAN, METHODS, estimated
from fixtures.trials import BASELINE, Design, shifted
from readout.analysis.adjustments import UNADJUSTED, Additive, Lin, Moderated
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import Interaction, estimate
from readout.analysis.methods import RandomizationInference
from readout.analysis.metrics import Metric
from readout.plan.metrics import KINDS
from readout.stats.cox import Cox
from readout.stats.survival import KaplanMeier
from simulations.marks import ALPHA, CURVED, LOOSE, Case, runs, stream
from simulations.two_arms import revenue

EFFECT = 0.5
TWELVE_CLUSTERS = Design.of_clusters([6, 10, 18] * 2, [6, 10, 18] * 2, 0.2)


def _halves(design):
    """By unit, a second factor that splits each arm: by cluster where there are any, and else within each cell."""
    return (design.cell if design.blocks else np.arange(len(design.cell))) % 2


def _rare(design, rng, replications):
    return revenue(0.1, 10).values(rng, len(design.cell), replications)


def factorials(depth):
    """The second factor adds 1 to every unit, and a further half where both are given."""
    contrasts = {
        "a main effect": (Contrast((0, 2, 1, 3), (0.5, 0.5, -0.5, -0.5)), EFFECT + 0.25),
        "an interaction": (Contrast((2, 1, 0, 3), (1.0, 1.0, -1.0, -1.0)), 0.5),
    }
    for world, design in {
        "30 in each arm": Design([(60, 60)]),
        "skewed, 40 or 200 in each arm": Design([(80, 400)]),
        "30 blocks of four": Design([(2, 2)] * 30, shared=0.5),
        "16 unequal clusters": Design.of_clusters([4, 6, 12, 8] * 2, [4, 6, 12, 8] * 2, 0.2),
        "10 blocks of four clusters": Design.of_clusters([3, 6], [4, 8], 0.2, blocks=10),
    }.items():
        rng, count, second, skewed = stream(world, "factorial"), runs(depth, 1_000), _halves(design), "skewed" in world
        x = design.noise(rng, count)
        y = BASELINE + 0.6 * x + 0.8 * design.noise(rng, count) + (_rare(design, rng, count) if skewed else 0)
        sample = design.sample(x=x, y=y + second + design.treated * (EFFECT + 0.5 * second))
        sample = replace(sample, arm=sample.arm + 2 * second)
        for (name, (contrast, truth)), adjustment in product(
            contrasts.items(), (UNADJUSTED, Lin(("x",)), Additive(("x",)))
        ):
            found = estimate(sample, MEAN, contrast, adjustment, METHODS["score-hull"], fallback=True)
            claim = {"bias": CURVED, "widest": None if skewed else LOOSE}
            yield from Case(f"{name}, {world}", found.name).fit(found.fit, truth, **claim)
            if name == "a main effect" and adjustment is UNADJUSTED:
                lift, named = found.lift()
                baseline = BASELINE + 0.5 + (revenue(0.1, 10).mean if skewed else 0)
                yield from Case(f"{name}, {world}", named).fit(lift, truth / baseline, **claim)


def _level(sample, members):
    """One level's units, under all of the design's cells."""
    return replace(sample, arm=np.where(members, sample.arm, 2))


def moderators(depth):
    """The effect is larger by a half at the higher level, or for each unit of a skewed number."""
    for world, design, higher in [
        ("a fifth of 100:100", Design([(100, 100)]), lambda it: np.arange(len(it.cell)) % 5 == 0),
        ("skewed, a fifth of 250:750", Design([(250, 750)]), lambda it: np.arange(len(it.cell)) % 5 == 0),
        ("within 12 clusters", TWELVE_CLUSTERS, lambda it: np.arange(len(it.cell)) % 2 == 0),
        ("between 12 clusters", TWELVE_CLUSTERS, lambda it: it.cell % 2 == 0),
        (
            "within 20 clusters in pairs",
            Design.of_clusters([8], [6], 0.3, blocks=10),
            lambda it: np.arange(len(it.cell)) % 2 == 0,
        ),
    ]:
        rng, count, level, skewed = stream(world, "moderators"), runs(depth, 1_000), higher(design), "skewed" in world
        noise = BASELINE + design.noise(rng, count) + (_rare(design, rng, count) if skewed else 0)
        sample = design.sample(y=noise + level + design.treated * (1 + EFFECT * level), m=0 * noise + level)
        found = Interaction(*(estimated(_level(sample, it), "score-hull") for it in (level, ~level)))
        claim = {"widest": None if skewed or "between" in world else LOOSE}
        yield from Case(f"two levels, {world}", found.name).fit(found.fit, EFFECT, **claim)
        m = np.exp(0.5 * design.noise(rng, count))
        numeric = design.sample(y=noise + m + design.treated * (1 + EFFECT * m), m=m)
        methods = ["cr2"] if design.blocks else ["score-hull", *["skew-corrected", "welch"] * (not skewed)]
        for (name, rows), method in product((("two levels", sample), ("a slope", numeric)), methods):
            found = estimated(rows, method, MEAN, Moderated(("m",)))
            yield from Case(f"{name}, {world}", found.name).fit(found.fit, EFFECT, **claim)


def indices(depth):
    """Four correlated parts. The scale is estimated, as a study's is, and the truth is on the true one."""
    for world, design in {"50:50": Design([(50, 50)]), "12 clusters": TWELVE_CLUSTERS}.items():
        rng, count = stream(world, "index"), runs(depth, 2_000)
        common = design.noise(rng, count)
        parts = np.array([0.6 * common + 0.8 * design.noise(rng, count) + 0.3 * design.treated for _ in range(4)])
        control = parts[..., ~design.treated]
        scores = (parts - control.mean(-1, keepdims=True)) / control.std(-1, ddof=1, keepdims=True)
        found = estimated(design.sample(y=scores.mean(0)), "score-hull")
        yield from Case(f"an index, {world}", found.name).fit(found.fit, 0.3, bias=CURVED, widest=LOOSE)


DAYS, DAILY_HAZARD, HAZARD_RATIO = 30, 0.03, 0.6


def _followed(design, rng, count, hazard, dropout):
    """Whole days to the event, or to dropping out. Clusters share their luck, and not their hazard on average."""
    ratio = np.where(design.treated, HAZARD_RATIO, 1)
    until = np.ceil(-special.log_ndtr(design.noise(rng, count)) / (hazard * ratio))
    stays = np.minimum(np.ceil(rng.exponential(1 / dropout, until.shape)), DAYS)
    return np.minimum(until, stays).astype(int), (until <= stays).astype(int)


def _pseudo_values(design, time, event):
    """The two statistics' by (replication, unit), and by replication whether an arm's follow-up fell short."""
    replication, arm = np.arange(len(time))[:, None], 1 * design.treated
    counts = np.zeros((2, len(time), 2, DAYS))
    np.add.at(counts, (event, replication, arm, time - 1), 1)
    curves = KaplanMeier(np.arange(1.0, DAYS + 1), counts[1], counts[0], DAYS)
    values = [it[event, replication, arm, time - 1] for it in (curves.restricted_mean(), curves.at_horizon())]
    return values, curves.ends_early.any(-1)


def _cox(design, time, event):
    """Cells are the design's clusters or blocks."""
    cells = len(design.counts)
    n = np.zeros((len(time), cells, DAYS, 2, 2))
    np.add.at(n, (np.arange(len(time))[:, None], design.cell, time - 1, event, 1 * ~design.treated), 1)
    cell, day, outcome = np.indices(n.shape[1:4]).reshape(3, -1)
    block, cluster = (np.array(design.blocks)[cell], cell) if design.blocks else (cell, None)
    return Cox(n.reshape(len(time), -1, 2), block, day, outcome, cluster)


def survival(depth):
    """Each day has the same hazard, so the truths are geometric sums."""
    kind = KINDS["time-to-event"]
    for world, design, hazard, dropout in [
        ("light censoring, 60:60", Design([(60, 60)]), DAILY_HAZARD, 0.005),
        ("heavy censoring, 150:150", Design([(150, 150)]), DAILY_HAZARD, 0.06),
        ("heavy censoring, 80:320", Design([(80, 320)]), DAILY_HAZARD, 0.05),
        ("rare events, 300:900", Design([(300, 900)]), 0.002, 0.02),
        ("heavy censoring, 4 blocks", Design([(40, 40)] * 4), DAILY_HAZARD, 0.06),
        (
            "heavy censoring, 10 unequal clusters",
            Design.of_clusters(*[[15, 20, 30, 40, 55]] * 2, 0.1),
            DAILY_HAZARD,
            0.05,
        ),
        ("12 clusters in pairs", Design.of_clusters([20], [20], 0.1, blocks=6), DAILY_HAZARD, 0.01),
    ]:
        rng, count = stream(world, "survival"), runs(depth, 1_000)
        time, event = _followed(design, rng, count, hazard, dropout)
        curves = np.exp(-hazard * np.outer([HAZARD_RATIO, 1], np.arange(DAYS + 1)))
        gaps, (values, short) = curves[0] - curves[1], _pseudo_values(design, time, event)
        claim = {"bias": CURVED, "widest": LOOSE}
        for name, y, truth in zip(("RMST", "survival"), values, (gaps[:-1].sum(), gaps[-1]), strict=True):
            found = estimated(design.sample(y=y[~short]), "score-hull", Metric(kind, ("y",)))
            yield from Case(f"{name}, {world}", found.name).fit(found.fit, truth, **claim)
        chunks = [
            _cox(design, time[at : at + 500], event[at : at + 500]).log_hazard_ratio() for at in range(0, count, 500)
        ]
        figures = np.hstack([[it.estimate, *it.limits(ALPHA)] for it in chunks])
        yield from Case(world, "cluster-robust cox" if design.blocks else "cox").intervals(
            *figures, np.log(HAZARD_RATIO), **claim
        )


def cluster_randomization(depth):
    """The clusters are assigned afresh in each run, as the test assumes, and so the arms' sizes vary."""
    for world, sizes, blocks in [
        ("10 unequal clusters", [2, 3, 4, 6, 8, 10, 12, 20, 30, 80], 1),
        ("3 blocks of 4 clusters", [3, 5, 10, 25], 3),
    ]:
        rng, limits = stream(world, "randomization"), []
        for _ in range(runs(depth, 200)):
            counts = [
                (size * it, size * (not it))
                for _ in range(blocks)
                for size, it in zip(sizes, rng.permutation(len(sizes)) % 2, strict=True)
            ]
            design = Design(counts, np.repeat(range(blocks), len(sizes)).tolist(), 0.2)
            fit = estimated(
                design.sample(y=shifted(design, rng, 5, EFFECT).variables[0]), RandomizationInference(1_000, 0)
            ).fit
            limits.append([fit.estimate, *fit.limits(ALPHA)])
        yield from Case(world, "randomization").intervals(*np.hstack(limits), EFFECT, widest=None)
