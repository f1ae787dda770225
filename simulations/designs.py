"""Blocks, clusters, covariates, ratios, non-compliance and attrition."""

from itertools import product

import numpy as np
from scipy import stats

from fixtures.estimators import MEAN, RATIO, estimated, of_moments
from fixtures.outcomes import Lognormal, Normal, Outcome
from fixtures.trials import Design, Trial, partly_taken, per_visit, predictable, shifted
from readout.analysis.adjustments import CommonSlopes, Cuped, Lin
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import estimate
from readout.analysis.methods import AndersonRubin, ScoreHull
from readout.analysis.metrics import Metric
from readout.plan.schema import MAX_LEVERAGE
from readout.stats.attrition import lee_bound, trimming
from simulations.marks import ALPHA, CURVED, LOOSE, Case, found, runs, stream

REPLICATIONS = 4_000
TEN_CLUSTERS = Design.of_clusters([3, 5, 8, 14, 30], [4, 6, 7, 12, 25], 0.2)
SIXTY_CLUSTERS = Design.of_clusters([2, 4, 9] * 10, [2, 4, 9] * 10, 0.2)
T_BASED = ("score-hull", "skew-corrected", "welch")


def blocks_and_clusters(depth):
    few = {"widest": LOOSE}
    worlds = {
        "10 unequal clusters": (TEN_CLUSTERS, 0, "cr2", few),
        "10 clusters, two with 70% of the units": (
            Design.of_clusters(*[[2, 4, 8, 20, 80]] * 2, 0.2),
            0,
            "cr2",
            {"widest": None, "fails": {"above": 0.05, "below": 0.05}},
        ),
        "10 equal clusters": (Design.of_clusters([8] * 5, [8] * 5, 0.2), 0, "cr2", few | {"exact": True}),
        "3 clusters against 20": (Design.of_clusters([5, 10, 15], [4, 8] * 10, 0.3), 0, "cr2", {"widest": None}),
        "60 unequal clusters": (SIXTY_CLUSTERS, 0, "cr2", {}),
        "20 clusters in 4 blocks": (Design.of_clusters([3, 9], [4, 6, 10], 0.2, blocks=4), 0, "cr2", few),
        "20 clusters in pairs": (Design.of_clusters([9], [5], 0.2, blocks=10), 0, "cr2", few | {"exact": True}),
        "errors by 20 sites whose effects vary": (Design([(3, 5), (9, 7)] * 10, [0] * 20, 0.2), 0.5, "cr2", {}),
        "10 blocks": (Design([(4, 4), (9, 9)] * 5, shared=0.5), 0, "skew-corrected", {"exact": True}),
        "a ramp from 10% to 50%": (Design([(10, 90), (25, 75), (50, 50)], shared=0.5), 0, "skew-corrected", {}),
        "15 pairs": (Design([(1, 1)] * 15, shared=0.7), 0.3, "skew-corrected", {"exact": True}),
        "blocks of 2 to 6": (Design([(1, 1), (1, 2), (3, 3)] * 6, shared=0.5), 0, "skew-corrected", few),
    }
    for name, (design, varying, method, claim) in worlds.items():
        trial = shifted(design, stream(name), REPLICATIONS * depth, 0.6, varying)
        cells = design.cells(*trial.variables)
        both = [of_moments(cells, it, design=design.strata) for it in ("score-hull", method)]
        for one in both:
            yield from Case(name, one.name).fit(one.fit, trial.effect, trial.error, **claim)
            if design is TEN_CLUSTERS:
                lift, named = one.lift()
                yield from Case(name, named).fit(lift, trial.lift, bias=CURVED, **claim)
        yield Case(name, both[0].name).power_lost(*(found(it.fit) for it in both))
        if design is TEN_CLUSTERS:
            naive = of_moments(cells.pooled(-2, keep=True), "welch").fit
            yield from Case(f"{name}, ignored", "welch").fit(naive, trial.effect, fails={"above": 0.2, "below": 0.2})


def adjusted(design, trial, adjustment, method):
    """For all of the trial's covariates."""
    names = tuple(f"x{at}" for at in range(1, len(trial.variables)))
    sample = design.sample(**dict(zip(("y", *names), trial.variables, strict=True)))
    return estimated(sample, method, MEAN, adjustment(names))


def _skewed_spend(design, rng, replications):
    """Spend that is proportional to skewed past spend, with no effect."""
    past, luck = (Outcome(Lognormal(1, 0.5)).values(rng, len(design.cell), replications) for _ in range(2))
    return Trial((past * luck, past), 0.0, 1.0)


def covariates(depth):
    replications, even, uneven = REPLICATIONS * depth, Design([(100, 100)]), Design([(400, 100)])
    small = Design([(20, 20)])
    worlds = [
        ("one strong covariate, 100:100", even, [0.8], {"exact": True}),
        ("a useless covariate, 100:100", even, [0.0], {"exact": True}),
        ("four covariates, 20:20", small, [0.6, 0.4, 0.2, 0.0], {"widest": LOOSE}),
        ("skewed spend, no effect, 400:100", uneven, None, {"bias": CURVED}),
    ]
    for name, design, slopes, claim in worlds:
        rng = stream(name)
        trial = (
            predictable(design, rng, replications, 0.25, slopes) if slopes else _skewed_spend(design, rng, replications)
        )
        methods = T_BASED if slopes == [0.8] else T_BASED[:1]
        for adjustment in (Lin, Cuped) if len(trial.variables) == 2 else (Lin,):
            for one in (adjusted(design, trial, adjustment, method) for method in methods):
                yield from Case(name, one.name).fit(one.fit, trial.effect, trial.error, **claim)
        for method in methods:
            lift, named = adjusted(design, trial, Lin, method).lift()
            yield from Case(f"{name}, after Lin", named).fit(lift, trial.lift, **claim | {"bias": CURVED})
    # Theta is fitted over both arms, so it takes up a little of a real effect. Among ten clusters that is a ninth,
    # which is half a standard error of the large one.
    for name, design, effect, claim in [
        ("10 unequal clusters, no effect", TEN_CLUSTERS, 0, {"widest": LOOSE}),
        ("10 unequal clusters", TEN_CLUSTERS, 0.25, {"widest": LOOSE, "bias": CURVED}),
        ("10 unequal clusters, a large effect", TEN_CLUSTERS, 2, {"widest": LOOSE, "bias": 0.5}),
        ("10 blocks", Design([(4, 4), (9, 9)] * 5, shared=0.5), 0.25, {}),
    ]:
        trial = predictable(design, stream(name, "cuped"), replications, effect, [0.8])
        one = adjusted(design, trial, Cuped, "score-hull")
        yield from Case(name, one.name).fit(one.fit, trial.effect, trial.error, **claim)


def _levels(count):
    def draw(rng, units):
        level = rng.integers(0, count, units)
        return level + rng.normal(size=units), [1.0 * (level == it) for it in range(count)]

    return draw


def _long_tailed(sigma, outcome):
    def draw(rng, units):
        past = rng.lognormal(0, sigma, units)
        return outcome(past, rng), [past]

    return draw


def _leverage(outcome, covariates, smaller_arm):
    """The rule of `max_leverage` on one replication's rows, by the singular value decomposition."""
    centred = np.column_stack(covariates) - np.mean(covariates, axis=1)
    axes, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    axes, y = axes[:, sizes > 1e-9], outcome - outcome.mean()
    own = (axes * axes).sum(1)
    weights = (y - axes @ (axes.T @ y)) ** 2 / (1 + 1e-9 - 1 / len(y) - own)
    return len(y) * (weights @ own) / weights.sum() / smaller_arm


def high_leverage(depth):
    """The default adjustment, which falls back in each replication as a study's would. Nothing has an effect."""
    curved = _long_tailed(1.5, lambda past, rng: np.log(past) + 0.3 * rng.normal(size=len(past)))
    proportional = _long_tailed(1.0, lambda past, rng: past * rng.lognormal(0, 0.7, len(past)))
    # Each with the ceiling of Lin's own interval, where that fails.
    for name, sizes, draw, ceilings, quick in [
        ("40 levels, 25:25", (25, 25), _levels(40), {"above": 0.25, "below": 0.25}, 100),
        ("40 levels, 100:100", (100, 100), _levels(40), {"above": 0.06, "below": 0.06}, 100),
        ("10 levels, 30:170", (30, 170), _levels(10), {"above": 0.06, "below": 0.06}, 500),
        ("a lognormal covariate, curved, 900:100", (900, 100), curved, {"below": 0.08}, 1_000),
        ("a lognormal covariate, proportional, 900:100", (900, 100), proportional, {}, 1_000),
    ]:
        rng, design, limits = stream(name), Design([sizes]), {"default": [], "lin": []}
        for _ in range(runs(depth, quick, 8_000) // 100):
            outcomes, covariates = zip(*(draw(rng, sum(sizes)) for _ in range(100)), strict=True)
            leverages = np.array([_leverage(*it, min(sizes)) for it in zip(outcomes, covariates, strict=True)])
            terms = {f"x{at}": values for at, values in enumerate(np.swapaxes(covariates, 0, 1))}
            sample, lin = design.sample(y=np.array(outcomes), **terms), Lin(tuple(terms))
            own = estimated(sample, "score-hull", MEAN, lin).fit
            shared = estimate(sample, MEAN, Contrast(), CommonSlopes(lin.covariates), ScoreHull(), fallback=True).fit
            own, shared = (np.array([it.estimate, *it.limits(ALPHA)]) for it in (own, shared))
            limits["lin"].append(own)
            limits["default"].append(np.where(leverages > MAX_LEVERAGE, shared, own))
        claim = {"widest": None, "bias": CURVED}
        yield from Case(name, "score-hull, after the fallback").intervals(*np.hstack(limits["default"]), 0, **claim)
        claim |= {"bias": None, "absent": 0.05, "fails": ceilings}
        yield from Case(name, "Lin with no fallback").intervals(*np.hstack(limits["lin"]), 0, **claim)


def _heavy_tailed_ratio(design, rng, replications, times):
    """Spend per visit, where a few units spend far more on each. The treatment multiplies it."""
    visits = 1.0 + rng.poisson(3, (replications, len(design.cell)))
    each = Outcome(Lognormal(1, 1)).values(rng, len(design.cell), replications)
    return Trial((visits * each * np.where(design.treated, times, 1), visits), times - 1.0, 1.0)


def ratios(depth):
    for name, design, method, claim in [
        ("takings per visit, 100:100", Design([(100, 100)]), "skew-corrected", {"exact": True}),
        ("takings per visit, 200:30", Design([(200, 30)]), "welch", {}),
        ("takings per visit, 10 unequal clusters", TEN_CLUSTERS, "cr2", {"widest": LOOSE}),
    ]:
        trial = per_visit(design, stream(name), REPLICATIONS * depth, 0.4)
        cells = design.cells(*trial.variables)
        for one in (of_moments(cells, it, RATIO, design.strata) for it in ("score-hull", method)):
            yield from Case(name, one.name).fit(one.fit, trial.effect, trial.error, bias=CURVED, **claim)
            lift, named = one.lift()
            yield from Case(name, named).fit(lift, trial.lift, bias=CURVED, **claim)
    for sizes, times in product([(300, 300), (540, 60), (60, 540)], (1, 2)):
        name, design = f"a heavy-tailed ratio, times {times}, {sizes[0]}:{sizes[1]}", Design([sizes])
        trial = _heavy_tailed_ratio(design, stream(name), 2_000 * depth, times)
        fit = of_moments(design.cells(*trial.variables), "score-hull", RATIO).fit
        yield from Case(name, "score-hull").fit(fit, trial.effect, bias=CURVED, widest=LOOSE if sizes[1] > 60 else None)


def _weakly_taken(design, rng, replications, effect):
    """Assignment raises uptake by 4 points, and keener units do far better anyway."""
    keenness = design.noise(rng, replications)
    received = 1.0 * (keenness > np.where(design.treated, -0.1, 0))
    return Trial((2 * keenness + 0.5 * design.noise(rng, replications) + effect * received, received), effect, 0)


def _dosed(design, rng, replications, effect):
    """Uptake is a skewed amount, of which assignment adds more."""
    keenness = design.noise(rng, replications)
    dose = np.exp(0.7 * keenness) * (1 + design.treated)
    return Trial((keenness + design.noise(rng, replications) + effect * dose, dose), effect, 0)


def compliers(depth):
    uptake, weak = stats.norm.cdf(1.5) - stats.norm.cdf(-0.5), {"widest": None, "bias": None, "absent": 1}
    for name, design, draw, claim in [
        ("two-sided non-compliance, 150:150", Design([(150, 150)]), partly_taken, {}),
        ("two-sided non-compliance, 60 clusters", SIXTY_CLUSTERS, partly_taken, {}),
        ("a skewed dose, 450:50", Design([(450, 50)]), _dosed, {"widest": None}),
        ("a first stage of 4 points, 1,000:1,000", Design([(1_000, 1_000)]), _weakly_taken, weak),
    ]:
        trial = draw(design, stream(name), 2_000 * depth, 0.8)
        cells, metric = design.cells(*trial.variables), MEAN.among_compliers("took", (), "anderson-rubin")
        one = of_moments(cells, AndersonRubin(ScoreHull()), metric, design.strata)
        yield from Case(name, one.name).fit(one.fit, trial.effect, **{"bias": CURVED} | claim)
        if draw is partly_taken:
            first = of_moments(cells, "score-hull", metric.first_stage(), design.strata)
            yield from Case(f"{name}, first stage", first.name).fit(first.fit, uptake)


def lee_bounds(depth):
    """The treatment has no effect, but loses its lowest outcomes. So the truth is the lower bound itself."""
    for name, design, outcome in [
        ("normal, 15% lost, 500:500", Design([(500, 500)]), Outcome(Normal(0, 1))),
        ("lognormal, 15% lost, 900:100", Design([(900, 100)]), Outcome(Lognormal(1, 1))),
        ("normal, 15% lost, 60 clusters", SIXTY_CLUSTERS, Outcome(Normal(0, 1))),
    ]:
        rng, count = stream(name), 1_000 * depth
        y = outcome.values(rng, len(design.cell), count)
        present = ~(design.treated & (y < np.quantile(y, 0.15)))
        observed = np.column_stack([present[:, design.treated].sum(1), np.full(count, (~design.treated).sum())])
        fuller, share, trimmed = trimming(observed / np.sum(design.counts, 0), observed)
        cut = np.take_along_axis(np.sort(y[:, ~design.treated]), trimmed.astype(int)[:, None], -1)
        kept = np.where(present & (design.treated | (y > cut)), y - cut, 0)
        statistic = lee_bound(fuller, (observed[:, 1] - trimmed) / (observed[:, 1] * (1 - share)))
        metric = Metric(MEAN.kind, ("kept", "present"), statistic=statistic, estimator="lee")
        one = estimated(design.sample(kept=kept, present=1.0 * present), "score-hull", metric)
        yield from Case(name, one.name).fit(one.fit, 0, bias=CURVED, widest=LOOSE)
