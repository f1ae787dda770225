"""Every design, under every covariate adjustment, for every kind of estimand."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy import stats

from fixtures.estimators import MEAN, METHODS, RATIO, estimated
from fixtures.trials import BASELINE, Design
from readout.analysis.adjustments import UNADJUSTED, Additive, CommonSlopes, Cuped, Lin
from readout.analysis.methods import AndersonRubin, Delta
from readout.stats.fits import Studentized
from readout.stats.interaction import equal_effects, score_correlations
from simulations.marks import ALPHA, CURVED, LOOSE, Case, stream
from simulations.two_arms import bootstrapped, revenue

# Of the search for a common effect. More would move no rate.
ROUNDS = 3
EFFECT, REPLICATIONS = 0.4, 700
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
# In these the outcome's noise is rare and skewed, and one arm is the smaller.
SKEWED = {
    "540:60": (Design([(540, 60)]), 0),
    "a ramp from 10% to 25%": (Design([(30, 270), (75, 225)], shared=0.1), 0),
    "100 blocks of 1:4": (Design([(1, 4)] * 100, shared=0.1), 0),
    "50 clusters against 10": (Design.of_clusters([5, 15] * 25, [5, 15] * 5, 0.1), 0),
    "60 clusters in 5 blocks, 3:9": (Design.of_clusters([5, 10, 15], [5, 10, 15] * 3, 0.1, blocks=5), 0),
    "errors by 30 sites, 1:5": (Design([(2, 10), (4, 20)] * 15, [0] * 30, 0.1), 0),
}
ADJUSTMENTS = (Lin(("x",)), Additive(("x",)), CommonSlopes(("x",)), Cuped(("x",)), UNADJUSTED)
USUAL = (ADJUSTMENTS[0], *ADJUSTMENTS[-2:])
# The rest, and the methods that a plan must name, are crossed with every estimand in these designs alone.
NAMED = {"60:140": ["skew-corrected", "welch"], "48 unequal clusters": ["cr2"]}
# Compliers are those whose keenness, a standard normal, lies between these.
KEENNESS = (-0.8, 1.0)


def drawn(design, varying, rng, replications, skewed=False):
    """`y` is a mean's outcome, and `takings` a ratio's numerator over `d` visits. `_if_taken` responds to uptake.

    Keener units visit more and do better anyway, so that compliers differ from everyone in both parts of the ratio.
    """
    x = design.noise(rng, replications)
    # Blocks are not a sample, so each must have the uptake of the population for that to be the truth.
    keenness = design.noise(rng, replications) if design.blocks else rng.normal(size=x.shape)
    untreated = BASELINE + 0.7 * x + 0.3 * keenness + 0.6 * design.noise(rng, replications)
    if skewed:
        untreated = untreated + revenue(0.1, 10).values(rng, len(design.cell), replications)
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
    "compliers' mean, inverted": replace(COMPLIERS, estimator="anderson-rubin"),
    "compliers' ratio": replace(RATIO, variables=("takings_if_taken", "d")).among_compliers(
        "took", ("takings_of_takers", "visits_of_takers"), "anderson-rubin"
    ),
}


def combinations(depth):
    uptake = np.diff(stats.norm.cdf(KEENNESS)).item()
    for skewed, designs in ((False, DESIGNS), (True, SKEWED)):
        claim = {"widest": None if skewed else LOOSE, "bias": CURVED}
        for name, (design, varying) in designs.items():
            world = f"skewed, {name}" if skewed else name
            sample = drawn(design, varying, stream(world, "combinations"), REPLICATIONS * depth, skewed)
            for adjustment, method in product(ADJUSTMENTS, ["score-hull", *NAMED.get(world, [])]):
                for estimand, metric in ESTIMANDS.items():
                    inverted, usual = metric.estimator == "anderson-rubin", adjustment in USUAL
                    if not (world in NAMED or metric is MEAN or (usual and metric is not COMPLIERS)):
                        continue
                    found = estimated(
                        sample, AndersonRubin(METHODS[method]) if inverted else method, metric, adjustment
                    )
                    yield from Case(f"{world}, {estimand}", found.name).fit(found.fit, EFFECT, **claim)
                if not (varying or skewed) and method in ("score-hull", "welch"):
                    found = estimated(
                        sample, Delta() if method == "welch" else method, COMPLIERS.first_stage(), adjustment
                    )
                    yield from Case(f"{world}, first stage", found.name).fit(
                        found.fit, uptake, widest=None, bias=CURVED
                    )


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
    worlds |= {f"skewed, {name}": SKEWED[name][0] for name in ("540:60", "50 clusters against 10")}
    for world, design in worlds.items():
        skewed = world.startswith("skewed")
        sample = drawn(design, 0, stream(world, "segments"), 500 * depth, skewed)
        samples, labels = zip(*_levels(design, sample, np.arange(len(design.cell)) % 3), strict=True)
        for adjustment, method in product(ADJUSTMENTS, ["score-hull", *["cr2"] * (world == "12 clusters")]):
            fits = [estimated(it, method, ESTIMANDS["ratio"], adjustment).fit for it in samples]
            correlations = score_correlations([it.scores for it in fits], labels) if design.blocks else None
            p = equal_effects(Studentized.stacked(fits), correlations, ROUNDS)[2]
            case = Case(f"a ratio in {world}, {adjustment.name or 'unadjusted'}", f"{method} interaction")
            yield case.error("false alarm", p <= ALPHA, ALPHA)
            if not skewed:
                yield case.rate("not too seldom", p <= ALPHA, least=ALPHA / 2)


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
        sample = drawn(design, varying, stream(world, "bootstrap"), 700 * depth)
        yield from Case(world, "bootstrap").fit(bootstrapped(sample, MEAN, adjustment, len(design.counts) == 1), EFFECT)
