"""Units assigned one by one to two arms: means, proportions, lifts, quantiles and resampling methods."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy import special

from fixtures.estimators import MEAN, RATIO, estimated, of_moments
from fixtures.outcomes import Lognormal, Normal, Outcome, Poisson, TwoArms
from fixtures.trials import Design, per_visit, shifted
from readout.analysis.adjustments import UNADJUSTED
from readout.analysis.bootstrap import Bootstrap
from readout.analysis.methods import RandomizationInference
from readout.analysis.metrics import Metric
from readout.plan.metrics import KINDS
from readout.stats import designs
from readout.stats.bootstrap import Percentiles
from readout.stats.hashing import seeded_hash
from simulations.marks import CURVED, LOOSE, Case, found, stream

MANY = 10_000


def normal(mean, variance=1.0):
    return Outcome(Normal(mean, variance))


def revenue(rate=0.01, basket=100.0):
    """Nearly all zeros, and a long tail among the rest."""
    return Outcome(Lognormal(basket, 0.8), rate)


def conversion(rate):
    return Outcome(rate=rate)


def lognormal(mean=1.0, sigma=1.0):
    return Outcome(Lognormal(mean, sigma))


PROPORTION = Metric(KINDS["proportion"], ("y",))
EXACT, WIDE, ANY_WIDTH = {"exact": True}, {"widest": LOOSE}, {"widest": None}
# Each world, with what the score hull, the skew-corrected interval and Welch's claim there.
MEANS = {
    "normal, no effect, 50:50": (TwoArms((normal(10), normal(10)), (50, 50)), EXACT, EXACT, EXACT),
    "normal, harm, 100:100": (TwoArms((normal(9.6), normal(10)), (100, 100)), EXACT, EXACT, EXACT),
    "normal, 6:6": (TwoArms((normal(12), normal(10)), (6, 6)), WIDE, WIDE, WIDE),
    "normal, noisier small arm, 20:100": (TwoArms((normal(12, 9), normal(10)), (20, 100)), {}, {}, EXACT),
    "revenue, no effect, 20,000:20,000": (TwoArms((revenue(), revenue()), (20_000, 20_000)), {}, {}, {}),
    "revenue, half as many more buy, 20,000:20,000": (TwoArms((revenue(0.015), revenue()), (20_000,) * 2), {}, {}, {}),
    "revenue, no effect, 60,000:4,000": (
        TwoArms((revenue(), revenue()), (60_000, 4_000)),
        *(WIDE, {}, {"fails": {"above": 0.075}}),
    ),
    "revenue, no effect, 20,000:200": (
        TwoArms((revenue(), revenue()), (20_000, 200)),
        # The control has no buyer in 13% of these.
        *(ANY_WIDTH | {"absent": 0.99**200}, ANY_WIDTH | {"fails": {"above": 0.19}}, {"fails": {"above": 0.3}}),
    ),
    "a rare loss, tripled, 1,000:19,000": (
        TwoArms((Outcome(Lognormal(100, 1), 0.003), Outcome(Lognormal(100, 1), 0.001)), (1_000, 19_000)),
        *(ANY_WIDTH | {"absent": 0.997**1_000}, ANY_WIDTH | {"fails": {"below": 0.17}}, None),
    ),
    "lognormal, doubled, 200:200": (
        TwoArms((lognormal(2), lognormal()), (200, 200)),
        *({}, {"fails": {"below": 0.05}}, {"fails": {"below": 0.05}}),
    ),
    "only the large arm is skewed, 500:40": (TwoArms((lognormal(), normal(1)), (500, 40)), ANY_WIDTH, ANY_WIDTH, {}),
    # In these three, the values that matter are in one arm alone, and it often shows none of them.
    "only the small arm is skewed, 1,000:100": (
        TwoArms((normal(1), lognormal()), (1_000, 100)),
        *(WIDE | {"fails": {"above": 0.045}}, {"fails": {"above": 0.075}}, {"fails": {"above": 0.08}}),
    ),
    "lognormal, doubled, 30:30": (
        TwoArms((lognormal(2), lognormal()), (30, 30)),
        *(WIDE | {"fails": {"below": 0.05}}, None, None),
    ),
    "a rare loss of a new kind, 1,000:19,000": (
        TwoArms((Outcome(Lognormal(100, 1), 0.002), Outcome(Lognormal(1, 1), 0.05)), (1_000, 19_000)),
        *(ANY_WIDTH | {"fails": {"below": 0.15}, "absent": 0.998**1_000}, None, None),
    ),
}
WELL_BEHAVED = {
    "normal, 20:20": TwoArms((normal(0.9), normal(0)), (20, 20)),
    "normal, 100:100": TwoArms((normal(0.4), normal(0)), (100, 100)),
    "normal, 450:50": TwoArms((normal(0.4), normal(0)), (450, 50)),
    "counts, 100:100": TwoArms((Outcome(Poisson(1.4)), Outcome(Poisson(1))), (100, 100)),
    "revenue, 20,000:20,000": TwoArms((revenue(0.015), revenue()), (20_000, 20_000)),
}


def means(depth):
    for name, (world, *claims) in MEANS.items():
        cells = world.cells(stream(name), MANY * depth)
        for method, claim in zip(("score-hull", "skew-corrected", "welch"), claims, strict=True):
            if claim is not None:
                yield from Case(name, method).fit(of_moments(cells, method).fit, world.effect, world.error, **claim)
    for name, world in WELL_BEHAVED.items():
        cells = world.cells(stream(name), MANY * depth)
        fits = (of_moments(cells, method).fit for method in ("score-hull", "skew-corrected"))
        yield Case(name, "score-hull").power_lost(*map(found, fits))


def skew_by_allocation(depth):
    """Each skewed outcome in each allocation, with no effect and with the treatment's mean doubled."""
    outcomes = {
        "revenue": (lambda times: revenue(0.01 * times), 10_000, MEAN),
        "larger baskets": (lambda times: revenue(0.01, 100 * times), 10_000, MEAN),
        "lognormal": (lognormal, 1_000, MEAN),
        "conversion": (lambda times: conversion(0.002 * times), 20_000, PROPORTION),
    }
    for kind, (outcome, units, metric) in outcomes.items():
        for percent, times in product((1, 10, 50, 90, 99), (2,) if kind == "larger baskets" else (1, 2)):
            name = f"{kind}, {'doubled' if times > 1 else 'no effect'}, {percent}% treated"
            world = TwoArms((outcome(times), outcome(1)), (units * percent // 100, units * (100 - percent) // 100))
            estimation = of_moments(world.cells(stream(name), 4_000 * depth), "score-hull", metric)
            # Only an arm without an event may go without an interval.
            empty = sum((1 - it.rate) ** n for it, n in zip(world.outcomes, world.sizes, strict=True)) + 1e-3
            yield from Case(name, "score-hull").fit(estimation.fit, world.effect, widest=None, absent=empty)
            if 10 <= percent <= 90:
                lift, named = estimation.lift()
                yield from Case(name, named).fit(lift, world.lift, widest=None, bias=None, absent=1)


CONVERSIONS = {
    "30%, no effect, 500:500": TwoArms((conversion(0.3), conversion(0.3)), (500, 500)),
    "50% against 25%, 30:30": TwoArms((conversion(0.5), conversion(0.25)), (30, 30)),
    "1% against 0.5%, 5,000:5,000": TwoArms((conversion(0.01), conversion(0.005)), (5_000, 5_000)),
    "1%, no effect, 40,000:4,000": TwoArms((conversion(0.01), conversion(0.01)), (40_000, 4_000)),
    "97% against 98%, 3,000:3,000": TwoArms((conversion(0.97), conversion(0.98)), (3_000, 3_000)),
}


def proportions(depth):
    for name, world in CONVERSIONS.items():
        cells = world.cells(stream(name), MANY * depth)
        fits = {method: of_moments(cells, method, PROPORTION).fit for method in ("score-hull", "newcombe")}
        for method, fit in fits.items():
            yield from Case(name, method).fit(fit, world.effect, world.error)
        if world.effect:
            yield Case(name, "score-hull").power_lost(*map(found, fits.values()))
    name, world = "0.2%, no effect, 1,000:19,000", TwoArms((conversion(0.002),) * 2, (1_000, 19_000))
    cells = world.cells(stream(name), MANY * depth)
    for method, claim in {"score-hull": {}, "newcombe": {"fails": {"above": 0.045}}}.items():
        yield from Case(name, method).fit(of_moments(cells, method, PROPORTION).fit, 0, widest=None, **claim)
    name, world = "1% against 0.1%, 1,000:19,000", TwoArms((conversion(0.01), conversion(0.001)), (1_000, 19_000))
    fit = of_moments(world.cells(stream(name), MANY * depth), "score-hull", PROPORTION).fit
    yield Case(name, "score-hull").rate("detection", found(fit), least=0.95)


def lifts(depth):
    below = {"fails": {"below": 0.07}}
    # Each world, with what the lifts of the score hull, the skew-corrected interval and Welch's claim there.
    worlds = {
        "normal, 100:100": (TwoArms((normal(10.4), normal(10)), (100, 100)), EXACT, EXACT, {}),
        "negative baseline, 100:100": (TwoArms((normal(-9.6), normal(-10)), (100, 100)), EXACT, EXACT, {}),
        "noisy baseline, 100:100": (TwoArms((normal(2, 4), normal(1, 4)), (100, 100)), {}, {}, below),
        "revenue, no effect, 5,000:5,000": (TwoArms((revenue(), revenue()), (5_000, 5_000)), {}, {}, below),
        "revenue, half as many buy, 4,000:4,000": (
            TwoArms((revenue(0.005), revenue()), (4_000, 4_000)),
            *(WIDE, WIDE | below, None),
        ),
        "revenue, no effect, 60,000:4,000": (
            TwoArms((revenue(), revenue()), (60_000, 4_000)),
            WIDE,
            WIDE | {"absent": 0.1},
            None,
        ),
    }
    for name, (world, *claims) in worlds.items():
        cells = world.cells(stream(name), MANY * depth)
        for method, claim in zip(("score-hull", "skew-corrected", "welch"), claims, strict=True):
            if claim is not None:
                fit, named = of_moments(cells, method).lift()
                yield from Case(name, named).fit(fit, world.lift, bias=CURVED, **claim)
    for name, method in product(list(CONVERSIONS)[2:4], ("score-hull", "newcombe")):
        fit, named = of_moments(CONVERSIONS[name].cells(stream(name), MANY * depth), method, PROPORTION).lift()
        yield from Case(name, named).fit(fit, CONVERSIONS[name].lift, bias=CURVED)


def _on_an_edge(count, chance):
    """Counts that are at most `count` with this chance, so that their sample median falls on either side."""
    return Outcome(Poisson(special.pdtri(count, chance)))


def quantiles(depth):
    skewed, doubled = lognormal(np.exp(0.5)), lognormal(2 * np.exp(0.5))
    discrete = {"widest": None, "bias": None}
    # Each world, its quantile, the truth, what both methods claim, and the ceiling of the one that ignores ties.
    worlds = {
        "lognormal median, doubled, 200:200": (TwoArms((doubled, skewed), (200, 200)), 0.5, 1.0, {}, None),
        "lognormal median, no effect, 15:15": (TwoArms((skewed, skewed), (15, 15)), 0.5, 0.0, ANY_WIDTH, None),
        "lognormal 95th percentile, no effect, 600:150": (TwoArms((skewed,) * 2, (600, 150)), 0.95, 0, ANY_WIDTH, None),
        "counts, median on an edge, no effect, 300:300": (
            *(TwoArms((_on_an_edge(4, 0.495),) * 2, (300, 300)), 0.5, 0.0, discrete, None),
        ),
        "counts, medians on either side of a tie, 300:300": (
            *(TwoArms((_on_an_edge(4, 0.505), _on_an_edge(4, 0.495)), (300, 300)), 0.5, -1.0, discrete, 0.25),
        ),
        "counts near 100, medians on either side of a tie, 540:60": (
            *(TwoArms((_on_an_edge(100, 0.505), _on_an_edge(100, 0.495)), (540, 60)), 0.5, -1.0, discrete, "unmarked"),
        ),
    }
    for name, (world, share, truth, claim, ceiling) in worlds.items():
        sample = Design([world.sizes]).sample(y=np.hstack(world.values(stream(name), 2_000 * depth)))
        metric, claim = Metric(KINDS["quantile"], ("y",), share), {"widest": LOOSE, "bias": CURVED} | claim
        fits = {method: estimated(sample, method, metric).fit for method in ("tie-corrected", "order-statistic")}
        yield from Case(name, "tie-corrected").fit(fits["tie-corrected"], truth, **claim)
        if ceiling != "unmarked":
            yield from Case(name, "order-statistic").fit(
                fits["order-statistic"], truth, **claim, fails={"above": ceiling}
            )
        if truth > 0:
            yield Case(name, "tie-corrected").power_lost(*map(found, fits.values()))


def bootstrapped(sample, metric=MEAN, adjustment=UNADJUSTED, by_arm=True):
    """Each replication's own bootstrap, seeded by its number."""
    fits, needed = [], metric.variables + adjustment.covariates
    for at in range(len(sample.columns[needed[0]])):
        one = replace(sample, columns={name: sample.columns[name][at] for name in needed})
        fits.append(estimated(one, Bootstrap(500, at, by_arm=by_arm), metric, adjustment).fit)
    return Percentiles(np.array([it.estimate for it in fits]), np.array([it.replicates for it in fits]))


def resampling(depth):
    replications = 1_000 * depth
    name, world = "revenue, 1,000:1,000", TwoArms((revenue(0.12), revenue(0.08)), (1_000, 1_000))
    sample = Design([world.sizes]).sample(y=np.hstack(world.values(stream(name), replications)))
    yield from Case(name, "bootstrap").fit(bootstrapped(sample), world.effect, world.error)

    name, world = "revenue, 2,000:2,000 in 200 buckets", TwoArms((revenue(0.12), revenue(0.08)), (2_000, 2_000))
    sample = Design([world.sizes]).sample(y=np.hstack(world.values(stream(name), replications)))
    buckets = replace(
        sample, design=designs.Design.of_clusters(), cell=seeded_hash(np.arange(4_000), 0, "bootstrap") % 200
    )
    yield from Case(name, "bucketed bootstrap").fit(bootstrapped(buckets), world.effect, world.error)

    name, design = "ratio, 60:60", Design([(60, 60)])
    trial = per_visit(design, stream(name), replications, 0.5)
    sample = design.sample(y=trial.variables[0], d=trial.variables[1])
    yield from Case(name, "bootstrap").fit(bootstrapped(sample, RATIO), trial.effect, trial.error)

    for count, claim in ((40, {}), (5, {"fails": {"above": 0.08, "below": 0.08}})):
        sizes = [2, 4, 6, 10, 25] * (count // 5)
        name, design = f"{2 * count} unequal clusters", Design.of_clusters(sizes, sizes, 0.3)
        trial = shifted(design, stream(name), replications, 0.5)
        fit = bootstrapped(design.sample(y=trial.variables[0]))
        yield from Case(name, "bootstrap").fit(fit, trial.effect, trial.error, **claim)

    for name, design, outcome, claim in [
        ("normal, 5:5", Design([(5, 5)]), normal(0), {"widest": LOOSE}),
        ("lognormal, 3:12", Design([(3, 12)]), Outcome(Lognormal(1, 1)), {"widest": None}),
        ("normal, 8 pairs", Design([(1, 1)] * 8), normal(0), {"widest": LOOSE}),
    ]:
        values = outcome.values(stream(name), len(design.cell), 4_000 * depth) + 1.5 * design.treated + design.cell
        fit = estimated(design.sample(y=values), RandomizationInference(resamples=1_000, seed=0)).fit
        yield from Case(name, "randomization").fit(fit, 1.5, design.error(np.sqrt(outcome.variance), 0), **claim)
