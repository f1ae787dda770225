"""Every design, under every covariate adjustment, for every kind of estimand."""

from dataclasses import replace

import numpy as np
from scipy import stats

from fixtures.estimators import MEAN, RATIO, estimated
from fixtures.trials import BASELINE, Design
from readout.analysis.adjustments import UNADJUSTED, Additive, Cuped, Lin
from readout.analysis.methods import Delta
from readout.stats.fits import Studentized
from readout.stats.interaction import equal_effects, score_correlations
from simulations.marks import ALPHA, APPROXIMATE, CURVED, LOOSE, Case, stream
from simulations.two_arms import bootstrapped

EFFECT, REPLICATIONS = 0.4, 2_000
# Each with the standard deviation of the effect between its clusters, where those are a sample of a wider population.
DESIGNS = {
    "60:140": (Design([(60, 140)]), 0),
    "a ramp from 20% to 50%": (Design([(12, 48), (25, 50), (40, 40)], shared=0.3), 0),
    "a ramp from 5% to 50%": (Design([(10, 190), (100, 100)], shared=0.3), 0),
    "80 pairs": (Design([(1, 1)] * 80, shared=0.5), 0),
    "48 unequal clusters": (Design.of_clusters([2, 4, 9] * 8, [2, 4, 9] * 8, 0.2), 0),
    "48 clusters in 6 blocks": (Design.of_clusters([2, 4, 9], [3, 4, 5, 6, 7], 0.2, blocks=6), 0),
    "48 clusters in pairs": (Design.of_clusters([6], [4], 0.2, blocks=24), 0),
    "errors by 24 sites": (Design([(3, 4), (6, 5)] * 12, [0] * 24, 0.2), 0.3),
    "errors by 20 sites, across 2 stages": (
        Design([(2, 4)] * 20 + [(3, 3)] * 20, [0] * 20 + [1] * 20, 0.2, [*range(20)] * 2),
        0.3,
    ),
}
ADJUSTMENTS = (Lin(("x",)), Additive(("x",)), Cuped(("x",)), UNADJUSTED)
# Compliers are those whose keenness, a standard normal, lies between these.
KEENNESS = (-0.8, 1.0)


def drawn(design, varying, rng, replications):
    """`y` is a mean's outcome, and `takings` a ratio's numerator over `d` visits. `_if_taken` responds to uptake.

    Keener units visit more and do better anyway, so that compliers differ from everyone in both parts of the ratio.
    """
    x = design.noise(rng, replications)
    # Blocks are not a sample, so each must have the uptake of the population for that to be the truth.
    keenness = design.noise(rng, replications) if design.blocks else rng.normal(size=x.shape)
    untreated = BASELINE + 0.7 * x + 0.3 * keenness + 0.6 * design.noise(rng, replications)
    effect = EFFECT + varying * design.by_cell(rng, replications)
    took = 1.0 * (keenness > np.where(design.treated, *KEENNESS))
    visits = 1.0 + rng.poisson(2 + (keenness > KEENNESS[1]))
    y, y_if_taken = untreated + effect * design.treated, untreated + effect * took
    columns = {"x": x, "d": visits, "took": took, "y": y, "takings": visits * y, "y_if_taken": y_if_taken}
    columns |= {"takings_if_taken": visits * y_if_taken, "takings_of_takers": visits * y_if_taken * took}
    return design.sample(**columns, visits_of_takers=visits * took)


COMPLIERS = replace(MEAN, variables=("y_if_taken",)).among_compliers("took")
ESTIMANDS = {
    "mean": MEAN,
    "ratio": replace(RATIO, variables=("takings", "d")),
    "compliers' mean": COMPLIERS,
    "compliers' ratio": replace(RATIO, variables=("takings_if_taken", "d")).among_compliers(
        "took", ("takings_of_takers", "visits_of_takers")
    ),
}


def combinations(depth):
    claim = {"widest": LOOSE, "bias": CURVED}
    for world, (design, varying) in DESIGNS.items():
        sample = drawn(design, varying, stream(world, "combinations"), REPLICATIONS * depth)
        methods = ["cr2"] if design.blocks else ["skew-corrected", *(["welch"] if world == "60:140" else [])]
        for adjustment in ADJUSTMENTS:
            for estimand, metric in ESTIMANDS.items():
                # No plan has a CUPED estimate of a complier effect.
                for method in methods if not (metric.estimator and isinstance(adjustment, Cuped)) else []:
                    found = estimated(sample, method, metric, adjustment)
                    yield from Case(f"{world}, {estimand}", found.name).fit(found.fit, EFFECT, **claim)
            if isinstance(adjustment, Lin | Additive) and not varying:
                found = estimated(sample, Delta(), COMPLIERS.first_stage(), adjustment)
                uptake = np.diff(stats.norm.cdf(KEENNESS)).item()
                # All ten treated units of the first block take it up one time in ten, and then show no variance.
                fails = "above" if world == "a ramp from 5% to 50%" and isinstance(adjustment, Lin) else None
                yield from Case(f"{world}, first stage", found.name).fit(found.fit, uptake, **claim, fails=fails)


def _levels(design, sample, level):
    """Each level's sample, with the labels of its scores. Every cell of these designs holds every level."""
    cells, blocks = len(design.counts), len(set(design.blocks or [0]))
    labels = np.concatenate([design.clusters or np.arange(cells), -1 - np.arange(blocks)])
    for members in (level == it for it in np.unique(level)):
        columns = {name: values[:, members] for name, values in sample.columns.items()}
        yield replace(sample, cell=sample.cell[members], arm=sample.arm[members], columns=columns), labels


def adjusted_segments(depth):
    """Three levels with one effect, which share their clusters where there are any."""
    worlds = {
        "180:180": Design([(180, 180)]),
        "a ramp": Design([(30, 120), (90, 90)], shared=0.3),
        "12 clusters": Design.of_clusters([9, 18] * 3, [9, 18] * 3, 0.3),
        "40 clusters in 4 blocks": Design.of_clusters([6, 9, 12, 6, 9], [6, 9, 12, 6, 9], 0.3, blocks=4),
        "40 clusters in pairs": Design.of_clusters([9], [6], 0.3, blocks=20),
        "errors by 20 sites, across 2 stages": Design([(3, 6)] * 40, [0] * 20 + [1] * 20, 0.2, [*range(20)] * 2),
    }
    for world, design in worlds.items():
        sample = drawn(design, 0, stream(world, "segments"), REPLICATIONS * depth)
        samples, labels = zip(*_levels(design, sample, np.arange(len(design.cell)) % 3), strict=True)
        method = "cr2" if design.blocks else "skew-corrected"
        for adjustment in ADJUSTMENTS:
            fits = [estimated(it, method, ESTIMANDS["ratio"], adjustment).fit for it in samples]
            correlations = score_correlations([it.scores for it in fits], labels) if design.blocks else None
            p = equal_effects(Studentized.stacked(fits), correlations)[2]
            case = Case(f"a ratio in {world}, {adjustment.name or 'unadjusted'}", f"{method} interaction")
            yield case.rate("false alarm", p <= ALPHA, least=ALPHA / 2, most=APPROXIMATE * ALPHA)


def stratified_resampling(depth):
    """The bootstrap where the arms are not drawn apart, or after covariate adjustment."""
    worlds = {
        "a ramp from 20% to 50%": (*DESIGNS["a ramp from 20% to 50%"], UNADJUSTED),
        "80 pairs": (*DESIGNS["80 pairs"], UNADJUSTED),
        "40 blocks of 2:3": (Design([(2, 3)] * 40, shared=0.5), 0, UNADJUSTED),
        "120 clusters in 6 blocks": (Design.of_clusters([2, 4] * 5, [3, 5] * 5, 0.2, blocks=6), 0, UNADJUSTED),
        "errors by 80 sites": (Design([(2, 2), (3, 2)] * 40, [0] * 80, 0.2), 0.3, UNADJUSTED),
        "60:140, after Lin": (*DESIGNS["60:140"], ADJUSTMENTS[0]),
    }
    for world, (design, varying, adjustment) in worlds.items():
        sample = drawn(design, varying, stream(world, "bootstrap"), 500 * depth)
        yield from Case(world, "bootstrap").fit(bootstrapped(sample, MEAN, adjustment, len(design.counts) == 1), EFFECT)
