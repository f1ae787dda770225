"""Blocks, clusters, covariates, ratios and non-compliance."""

import numpy as np
from scipy import stats

from fixtures.outcomes import Lognormal, Outcome
from fixtures.trials import Design, Trial, partly_taken, per_visit, predictable, shifted
from readout.analysis.contrasts import by_method, difference
from readout.plan.inference import Metric
from readout.stats import statistics
from readout.stats.designs import Layout
from readout.stats.lifts import lift_of
from readout.stats.lin import Regression
from simulations.marks import CURVED, LOOSE, Case, stream
from simulations.two_arms import MEAN

RATIO = Metric(kind="ratio", numerator="y", denominator="d")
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
        fit = difference(MEAN, method, cells, design.layout)
        yield from Case(name, method).fit(fit, trial.effect, trial.error, **claim)
        if design is TEN_CLUSTERS:
            lift, named = lift_of(design.layout, cells, statistics.mean, fit, method)
            yield from Case(name, named).fit(lift, trial.lift, bias=CURVED, **claim)
            naive = difference(MEAN, "welch", cells.pooled(-2, keep=True), Layout())
            yield from Case(f"{name}, ignored", "welch").fit(naive, trial.effect, trial.error, fails="above")


def cuped(design, trial):
    cells = design.cells(*trial.variables[:2])
    arms = cells.pooled(-2)
    theta = statistics.cuped_theta(arms.pooled(-1))[:, None, None]
    level = statistics.adjusted(theta, arms.n / arms.n.sum(-1, keepdims=True))
    return design.layout.fit(cells, statistics.difference(level))


def lin(design, trial):
    """The fit, and what its lift needs. A study takes the second pass's sums in its engine; here they are NumPy's."""
    cells = design.cells(*trial.variables)
    regression = Regression.of(cells.pooled(-2))
    residuals, variances = [], []
    for arm, members in enumerate((design.treated, ~design.treated)):
        outcome, *covariates = (values[:, members].T for values in trial.variables)
        residual, part = regression.terms(arm, outcome, covariates)
        residuals.append(residual.T)
        variances.append(part.sum(0))
    fit = regression.fit(design.cells(np.hstack(residuals))[:, 0], np.stack(variances, -1))
    return fit, cells, statistics.adjusted(regression.slopes, regression.shares)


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
        regressed, cells, level = lin(design, trial)
        fits = {"lin": regressed} | ({"cuped": cuped(design, trial)} if len(trial.variables) == 2 else {})
        for kind, fit in fits.items():
            for method in T_BASED if slopes == [0.8] else T_BASED[:1]:
                yield from Case(name, f"{kind} {method}").fit(
                    by_method(fit, method), trial.effect, trial.error, **claim
                )
        for method in T_BASED if slopes == [0.8] else T_BASED[:1]:
            lift, named = lift_of(Layout(), cells, level, by_method(regressed, method), method)
            yield from Case(f"{name}, after Lin", named).fit(lift, trial.lift, **claim | {"bias": CURVED})
    # Theta is fitted over both arms, so it takes up a little of a real effect. Among ten clusters that shows.
    for name, design, effect, method, claim in [
        ("10 unequal clusters, no effect", TEN_CLUSTERS, 0, "cr2", {"widest": LOOSE}),
        ("10 unequal clusters", TEN_CLUSTERS, 0.25, "cr2", {"widest": LOOSE, "bias": None}),
        ("10 unequal clusters, a large effect", TEN_CLUSTERS, 2, "cr2", {"fails": "bias"}),
        ("10 blocks", Design([(4, 4), (9, 9)] * 5, shared=0.5), 0.25, "skew-corrected", {}),
    ]:
        trial = predictable(design, stream(name, "cuped"), replications, effect, [0.8])
        yield from Case(name, f"cuped {method}").fit(cuped(design, trial), trial.effect, trial.error, **claim)


def ratios(depth):
    for name, design, method, claim in [
        ("takings per visit, 100:100", Design([(100, 100)]), "skew-corrected", {"exact": True}),
        ("takings per visit, 200:30", Design([(200, 30)]), "welch", {}),
        ("takings per visit, 10 unequal clusters", TEN_CLUSTERS, "cr2", {"widest": LOOSE}),
    ]:
        trial = per_visit(design, stream(name), REPLICATIONS * depth, 0.4)
        cells = design.cells(*trial.variables)
        fit = difference(RATIO, method, cells, design.layout)
        yield from Case(name, method).fit(fit, trial.effect, trial.error, bias=CURVED, **claim)
        lift, named = lift_of(design.layout, cells, statistics.ratio, fit, method)
        yield from Case(name, named).fit(lift, trial.lift, bias=CURVED, **claim)


def compliers(depth):
    uptake = stats.norm.cdf(1.5) - stats.norm.cdf(-0.5)
    for name, design, methods in [
        ("two-sided non-compliance, 150:150", Design([(150, 150)]), T_BASED),
        ("two-sided non-compliance, 60 clusters", SIXTY_CLUSTERS, ("cr2",)),
    ]:
        trial = partly_taken(design, stream(name), REPLICATIONS * depth, 0.8)
        cells = design.cells(*trial.variables)
        for method in methods:
            fit = by_method(design.layout.fit(cells, statistics.complier_effect), method)
            yield from Case(name, f"wald {method}").fit(fit, trial.effect, bias=CURVED)
        # Uptake in the control is rare, and so skewed. CR2 has no correction for that.
        first = design.layout.fit(cells, statistics.first_stage).plain()
        yield from Case(f"{name}, first stage", "delta").fit(
            first, uptake, fails=None if design.blocks is None else "above"
        )
