"""Blocks, clusters, covariates, ratios and non-compliance."""

from scipy import stats

from fixtures.estimators import MEAN, RATIO, estimated, of_moments
from fixtures.outcomes import Lognormal, Outcome
from fixtures.trials import Design, Trial, partly_taken, per_visit, predictable, shifted
from readout.analysis.adjustments import Cuped, Lin
from readout.analysis.methods import Delta
from simulations.marks import CURVED, LOOSE, Case, stream

REPLICATIONS = 4_000
TEN_CLUSTERS = Design.of_clusters([3, 5, 8, 14, 30], [4, 6, 7, 12, 25], 0.2)
SIXTY_CLUSTERS = Design.of_clusters([2, 4, 9] * 10, [2, 4, 9] * 10, 0.2)
T_BASED = ("skew-corrected", "welch")


def blocks_and_clusters(depth):
    few = {"widest": LOOSE}
    worlds = {
        "10 unequal clusters": (TEN_CLUSTERS, 0, "cr2", few),
        "10 clusters, two with 70% of the units": (
            Design.of_clusters(*[[2, 4, 8, 20, 80]] * 2, 0.2),
            0,
            "cr2",
            {"fails": "above"},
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
        found = of_moments(cells, method, design=design.strata)
        yield from Case(name, method).fit(found.fit, trial.effect, trial.error, **claim)
        if design is TEN_CLUSTERS:
            lift, named = found.lift()
            yield from Case(name, named).fit(lift, trial.lift, bias=CURVED, **claim)
            naive = of_moments(cells.pooled(-2, keep=True), "welch").fit
            yield from Case(f"{name}, ignored", "welch").fit(naive, trial.effect, trial.error, fails="above")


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
            for found in (adjusted(design, trial, adjustment, method) for method in methods):
                yield from Case(name, found.name).fit(found.fit, trial.effect, trial.error, **claim)
        for method in methods:
            lift, named = adjusted(design, trial, Lin, method).lift()
            yield from Case(f"{name}, after Lin", named).fit(lift, trial.lift, **claim | {"bias": CURVED})
    # Theta is fitted over both arms, so it takes up a little of a real effect. Among ten clusters that shows.
    for name, design, effect, method, claim in [
        ("10 unequal clusters, no effect", TEN_CLUSTERS, 0, "cr2", {"widest": LOOSE}),
        ("10 unequal clusters", TEN_CLUSTERS, 0.25, "cr2", {"widest": LOOSE, "bias": None}),
        ("10 unequal clusters, a large effect", TEN_CLUSTERS, 2, "cr2", {"fails": "bias"}),
        ("10 blocks", Design([(4, 4), (9, 9)] * 5, shared=0.5), 0.25, "skew-corrected", {}),
    ]:
        trial = predictable(design, stream(name, "cuped"), replications, effect, [0.8])
        yield from Case(name, f"cuped {method}").fit(
            adjusted(design, trial, Cuped, method).fit, trial.effect, trial.error, **claim
        )


def ratios(depth):
    for name, design, method, claim in [
        ("takings per visit, 100:100", Design([(100, 100)]), "skew-corrected", {"exact": True}),
        ("takings per visit, 200:30", Design([(200, 30)]), "welch", {}),
        ("takings per visit, 10 unequal clusters", TEN_CLUSTERS, "cr2", {"widest": LOOSE}),
    ]:
        trial = per_visit(design, stream(name), REPLICATIONS * depth, 0.4)
        found = of_moments(design.cells(*trial.variables), method, RATIO, design.strata)
        yield from Case(name, method).fit(found.fit, trial.effect, trial.error, bias=CURVED, **claim)
        lift, named = found.lift()
        yield from Case(name, named).fit(lift, trial.lift, bias=CURVED, **claim)


def compliers(depth):
    uptake = stats.norm.cdf(1.5) - stats.norm.cdf(-0.5)
    for name, design, methods in [
        ("two-sided non-compliance, 150:150", Design([(150, 150)]), T_BASED),
        ("two-sided non-compliance, 60 clusters", SIXTY_CLUSTERS, ("cr2",)),
    ]:
        trial = partly_taken(design, stream(name), REPLICATIONS * depth, 0.8)
        cells, metric = design.cells(*trial.variables), MEAN.among_compliers("took")
        for method in methods:
            fit = of_moments(cells, method, metric, design.strata).fit
            yield from Case(name, f"wald {method}").fit(fit, trial.effect, bias=CURVED)
        # Uptake in the control is rare, and so skewed. CR2 has no correction for that.
        first = of_moments(cells, Delta(), metric.first_stage(), design.strata).fit
        yield from Case(f"{name}, first stage", "delta").fit(
            first, uptake, fails=None if design.blocks is None else "above"
        )
