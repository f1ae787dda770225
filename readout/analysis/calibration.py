"""Whether each interval holds its level at this study's sizes and on its outcomes, found without reading an arm's.

The pooled outcomes are given to the arms at random, so that no effect is true, and the intervals that miss are counted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from readout.analysis.adjustments import UNADJUSTED
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import estimate
from readout.analysis.methods import method_named
from readout.analysis.metrics import Metric
from readout.analysis.planned import Planned
from readout.analysis.rerandomization import Rerandomization
from readout.analysis.samples import SummarySample
from readout.data.ranks import Ranks
from readout.data.summing import Group
from readout.data.units import Units
from readout.plan.inference import Hypothesis
from readout.plan.schema import Plan
from readout.results.gates import Calibrated, Calibration
from readout.stats.fits import Fit, Studentized, combined_limits
from readout.stats.moments import Array, Moments
from readout.stats.quantiles import sampled_limits
from readout.stats.whitening import solved, whitener

REPLICATIONS = 4_000
# An interval holds if neither tail errs more than this many times its nominal rate, allowing for simulation error.
TOLERANCE = 1.4
MARGIN_IN_ERRORS = 2.33


def calibration(units: Units) -> Calibration:
    plan, planned = units.plan, Planned(units)
    tested: dict[str | None, dict[str, Hypothesis]] = {"moments": {}, "ranks": {}, None: {}}
    for name, it in plan.hypotheses.items():
        tested[method_named(it.method, plan).calibrated_on][name] = it
    found = {
        it.hypothesis: it for it in (*_of_moments(planned, tested["moments"]), *_of_ranks(planned, tested["ranks"]))
    }
    return Calibration(replications=REPLICATIONS, intervals=[found[name] for name in plan.hypotheses if name in found])


def _nominal(plan: Plan, it: Hypothesis) -> float:
    """The nominal type I error of one tail."""
    return min(plan.alpha / (2 if it.alternative == "two-sided" else 1), 0.495)


def _misses(lower: Array, upper: Array) -> Array:
    exists = np.isfinite(lower + upper)
    return np.array([(exists & (lower > 0)).sum(-1), (exists & (upper < 0)).sum(-1)])


def _limits_that_may_miss(fit: Fit, alpha: float) -> tuple[Array, Array]:
    """Student's quantiles are slow. Normal limits are narrower, so where they hold zero they will do."""
    if not isinstance(fit, Studentized):
        return fit.limits(alpha)
    lower, upper = replace(fit, df=np.array(np.inf)).limits(alpha)
    close = (lower > 0) | (upper < 0)
    lower[close], upper[close] = fit[close].limits(alpha)
    return lower, upper


def judged(name: str, misses: Array, nominal: float, step: float = 0.0, replications: int = REPLICATIONS) -> Calibrated:
    """In a tiny study the rate moves in steps of one assignment's chance, so one `step` more is allowed."""
    above, below = (misses / replications).tolist()
    limit = (
        TOLERANCE * nominal
        + MARGIN_IN_ERRORS * float(np.sqrt(TOLERANCE * nominal * (1 - nominal) / replications))
        + step
    )
    holds = max(above, below) <= limit
    return Calibrated(hypothesis=name, false_above=above, false_below=below, nominal=nominal, limit=limit, holds=holds)


def _residualized(units: Units, regressions: Sequence[tuple[Group, Group]]) -> dict[tuple[Group, Group], Group]:
    """For each (outcomes, covariates), the outcomes less what the covariates explain, with the arms pooled."""
    groups, named, names = [outcomes + covariates for outcomes, covariates in regressions], {}, {}
    moments = units.moments(groups, by_arm=False).moments if groups else {}
    for outcomes, covariates in regressions:
        pooled, m = moments[outcomes + covariates][0, 0], len(outcomes)
        slopes = solved(whitener(pooled.scatter[m:, m:]), pooled.scatter[m:, :m]).T.tolist()
        names[outcomes, covariates] = [f"{it.name} given {[term.name for term in covariates]}" for it in outcomes]
        for name, outcome, own in zip(names[outcomes, covariates], outcomes, slopes, strict=True):
            terms = zip(covariates, pooled.mean[m:].tolist(), own, strict=True)
            named[name] = outcome.values - sum((it.values - mean) * slope for it, mean, slope in terms if slope)
    made = {it.name: it for it in units.computed(named)}
    return {regression: tuple(made[name] for name in own) for regression, own in names.items()}


def _of_moments(planned: Planned, tested: dict[str, Hypothesis]) -> Iterator[Calibrated]:
    if not tested:
        return
    plan, units = planned.plan, planned.units
    metrics = {name: planned.metric(it.metric) for name, it in tested.items()}
    regressions = {
        name: (metrics[name].variables, planned.covariates(it.adjust)) for name, it in tested.items() if it.adjust
    }
    residuals = _residualized(units, list(dict.fromkeys(regressions.values())))
    metrics |= {name: replace(metrics[name], variables=residuals[it]) for name, it in regressions.items()}
    arms = {name: Contrast.of(plan.design, it.treatment, it.versus).arms for name, it in tested.items()}
    alike: dict[tuple[Metric, str, float], list[str]] = {}
    for name, it in tested.items():
        alike.setdefault((metrics[name], it.method, _nominal(plan, it)), []).append(name)
    pooled = Rerandomization.of(units, list(dict.fromkeys(it.variables for it in metrics.values())))
    misses = {name: np.zeros(2) for name in tested}
    for chunk in pooled.replications(REPLICATIONS, plan.seed):
        for (metric, method, nominal), names in alike.items():
            # Each pair of arms goes on a leading axis, so that one fit serves them all.
            cells = chunk[metric.variables]
            pairs = Moments(np.moveaxis(cells.sums[:, :, [arms[name] for name in names]], 2, 0), cells.origin)
            fit = estimate(
                SummarySample(pooled.design, pairs), metric, Contrast(), UNADJUSTED, method_named(method, plan)
            ).fit
            for name, found in zip(names, _misses(*_limits_that_may_miss(fit, 2 * nominal)).T, strict=True):
                misses[name] += found
    for name, it in tested.items():
        yield judged(name, misses[name], _nominal(plan, it), pooled.chance_of_an_assignment(arms[name]))


def _of_ranks(planned: Planned, tested: dict[str, Hypothesis]) -> Iterator[Calibrated]:
    """Each arm is drawn from the pooled values with replacement, which costs the same at any size."""
    plan, units = planned.plan, planned.units
    sizes = units.counts(units.arm) if tested else {}
    for metric in dict.fromkeys(it.metric for it in tested.values()):
        share = plan.metrics[metric].quantile or 0
        pool = Ranks(units, planned.metric(metric).variables[0], share)
        for name, it in ((name, it) for name, it in tested.items() if it.metric == metric):
            rng, nominal = np.random.default_rng(plan.seed), _nominal(plan, it)
            present = [round(sizes.get((arm,), 0) * pool.shape[0] / units.size) for arm in (it.treatment, it.versus)]
            arms = [sampled_limits(pool, n, share, 2 * nominal, REPLICATIONS, rng) for n in present]
            yield judged(name, _misses(*combined_limits(*np.stack(arms, -1))), nominal)
