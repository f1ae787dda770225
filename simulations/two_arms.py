"""Units assigned one by one to two arms: means, proportions, lifts, quantiles and resampling methods."""

from dataclasses import replace

import numpy as np
from scipy import stats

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
from simulations.marks import CURVED, LOOSE, Case, stream

MANY = 10_000


def normal(mean, variance=1.0):
    return Outcome(Normal(mean, variance))


def revenue(rate=0.01, basket=100.0):
    """Nearly all zeros, and a long tail among the rest."""
    return Outcome(Lognormal(basket, 0.8), rate)


def conversion(rate):
    return Outcome(rate=rate)


# Each world, with what the skew-corrected interval and Welch's claim there.
MEANS = {
    "normal, no effect, 50:50": (TwoArms((normal(10), normal(10)), (50, 50)), {"exact": True}, {"exact": True}),
    "normal, harm, 100:100": (TwoArms((normal(9.6), normal(10)), (100, 100)), {"exact": True}, {"exact": True}),
    "normal, 6:6": (TwoArms((normal(12), normal(10)), (6, 6)), {"widest": LOOSE}, {"widest": LOOSE}),
    "normal, noisier small arm, 20:100": (TwoArms((normal(12, 9), normal(10)), (20, 100)), {}, {"exact": True}),
    "revenue, no effect, 20,000:20,000": (TwoArms((revenue(), revenue()), (20_000, 20_000)), {}, {}),
    "revenue, half as many more buy, 20,000:20,000": (TwoArms((revenue(0.015), revenue()), (20_000, 20_000)), {}, {}),
    "revenue, no effect, 60,000:4,000": (TwoArms((revenue(), revenue()), (60_000, 4_000)), {}, {"fails": "above"}),
    "revenue, larger baskets, 60,000:4,000": (
        TwoArms((revenue(basket=150), revenue()), (60_000, 4_000)),
        {"widest": LOOSE},
        {"fails": "above"},
    ),
    "revenue, harm, 4,000:60,000": (
        TwoArms((revenue(0.007), revenue()), (4_000, 60_000)),
        {"widest": LOOSE},
        {"fails": "below"},
    ),
    "lognormal, doubled, 200:200": (
        TwoArms((Outcome(Lognormal(2, 1)), Outcome(Lognormal(1, 1))), (200, 200)),
        {"fails": "below"},
        {"fails": "below"},
    ),
    "only the large arm is skewed, 500:40": (
        TwoArms((Outcome(Lognormal(1, 1)), normal(1)), (500, 40)),
        {"widest": None},
        {},
    ),
    "only the small arm is skewed, 1,000:100": (
        TwoArms((normal(1), Outcome(Lognormal(1, 1))), (1_000, 100)),
        {"fails": "above"},
        {"fails": "above"},
    ),
}


def means(depth):
    for name, (world, *claims) in MEANS.items():
        cells = world.cells(stream(name), MANY * depth)
        for method, claim in zip(("skew-corrected", "welch"), claims, strict=True):
            yield from Case(name, method).fit(of_moments(cells, method).fit, world.effect, world.error, **claim)


CONVERSIONS = {
    "30%, no effect, 500:500": TwoArms((conversion(0.3), conversion(0.3)), (500, 500)),
    "50% against 25%, 30:30": TwoArms((conversion(0.5), conversion(0.25)), (30, 30)),
    "1% against 0.5%, 5,000:5,000": TwoArms((conversion(0.01), conversion(0.005)), (5_000, 5_000)),
    "1%, no effect, 40,000:4,000": TwoArms((conversion(0.01), conversion(0.01)), (40_000, 4_000)),
    "97% against 98%, 3,000:3,000": TwoArms((conversion(0.97), conversion(0.98)), (3_000, 3_000)),
}


def proportions(depth):
    for name, world in CONVERSIONS.items():
        fit = of_moments(world.cells(stream(name), MANY * depth), "newcombe").fit
        yield from Case(name, "newcombe").fit(fit, world.effect, world.error)


def lifts(depth):
    rare = CONVERSIONS["1% against 0.5%, 5,000:5,000"]
    worlds = [
        ("normal, 100:100", TwoArms((normal(10.4), normal(10)), (100, 100)), {"exact": True}, {}),
        ("negative baseline, 100:100", TwoArms((normal(-9.6), normal(-10)), (100, 100)), {"exact": True}, {}),
        ("noisy baseline, 100:100", TwoArms((normal(2, 4), normal(1, 4)), (100, 100)), {}, {"fails": "below"}),
        ("revenue, no effect, 5,000:5,000", TwoArms((revenue(), revenue()), (5_000, 5_000)), {}, {"fails": "below"}),
        (
            "revenue, half as many more buy, 20,000:20,000",
            TwoArms((revenue(0.015), revenue()), (20_000,) * 2),
            {},
            None,
        ),
        (
            "revenue, half as many buy, 4,000:4,000",
            TwoArms((revenue(0.005), revenue()), (4_000,) * 2),
            {"fails": "below"},
            None,
        ),
        ("revenue, no effect, 60,000:4,000", TwoArms((revenue(), revenue()), (60_000, 4_000)), {"widest": LOOSE}, None),
    ]
    runs = [(name, world, "skew-corrected", claim) for name, world, claim, _ in worlds]
    runs += [(name, world, "welch", claim) for name, world, _, claim in worlds if claim is not None]
    runs += [("1% against 0.5%, 5,000:5,000", rare, "newcombe", {})]
    runs += [("1%, no effect, 40,000:4,000", CONVERSIONS["1%, no effect, 40,000:4,000"], "newcombe", {})]
    for name, world, method, claim in runs:
        cells = world.cells(stream(name), MANY * depth)
        fit, named = of_moments(cells, method).lift()
        yield from Case(name, named).fit(fit, world.lift, bias=CURVED, **claim)


def quantiles(depth):
    skewed = Outcome(Lognormal(np.exp(0.5), 1))
    doubled = Outcome(Lognormal(2 * np.exp(0.5), 1))
    # This count is at most 4 with a chance of 0.495, so the sample median is 4 about as often as the true 5.
    edge = Outcome(Poisson(4.6974))
    discrete = {"widest": None, "bias": None}
    worlds = {
        "lognormal median, doubled, 200:200": (TwoArms((doubled, skewed), (200, 200)), 0.5, 1.0, {}),
        "lognormal median, no effect, 15:15": (TwoArms((skewed, skewed), (15, 15)), 0.5, 0.0, {"widest": None}),
        "lognormal 95th percentile, no effect, 600:150": (
            TwoArms((skewed, skewed), (600, 150)),
            0.95,
            0.0,
            {"widest": None},
        ),
        "counts, median on an edge, no effect, 300:300": (TwoArms((edge, edge), (300, 300)), 0.5, 0.0, discrete),
        "counts, median on an edge, raised, 300:300": (
            TwoArms((Outcome(Poisson(7.2)), edge), (300, 300)),
            0.5,
            stats.poisson.median(7.2) - stats.poisson.median(4.6974),
            discrete,
        ),
    }
    for name, (world, share, truth, claim) in worlds.items():
        sample = Design([world.sizes]).sample(y=np.hstack(world.values(stream(name), 4_000 * depth)))
        fit = estimated(sample, "order-statistic", Metric(KINDS["quantile"], ("y",), share)).fit
        yield from Case(name, "order-statistic").fit(fit, truth, **{"widest": LOOSE, "bias": CURVED} | claim)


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

    for count, claim in ((40, {}), (5, {"fails": "above"})):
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
