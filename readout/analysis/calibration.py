"""Whether each interval holds its level at this study's sizes and on its outcomes, found without reading an arm's.

The pooled outcomes are given to the arms at random, so that no effect is true, and the intervals that miss are counted.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from readout.analysis import adjustment
from readout.analysis.contrasts import difference
from readout.analysis.dealing import Pack
from readout.analysis.outcomes import Metrics
from readout.data.ranks import Ranks
from readout.data.summing import Group
from readout.data.units import Units
from readout.plan.inference import Hypothesis
from readout.plan.schema import Plan
from readout.results.gates import Calibrated, Calibration
from readout.stats.fits import Fit, Studentized, combined_limits
from readout.stats.moments import Array, Moments
from readout.stats.quantiles import sampled_limits

REPLICATIONS = 4_000
# An interval holds if neither tail errs more than this many times its due, allowing for simulation error.
TOLERANCE = 1.4
MARGIN_IN_ERRORS = 2.33


def calibration(units: Units) -> Calibration:
    """Randomization inference is left out: it is this very count, and so exact."""
    plan, metrics = units.plan, Metrics(units)
    ranked = {name: it for name, it in plan.hypotheses.items() if it.method == "order-statistic"}
    smooth = {name: it for name, it in plan.hypotheses.items() if name not in ranked and it.method != "randomization"}
    found = {it.hypothesis: it for it in (*_of_moments(units, metrics, smooth), *_of_quantiles(units, metrics, ranked))}
    return Calibration(replications=REPLICATIONS, intervals=[found[name] for name in plan.hypotheses if name in found])


def _due(plan: Plan, it: Hypothesis) -> float:
    """What one tail may miss by."""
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


def judged(name: str, misses: Array, due: float, step: float = 0.0, replications: int = REPLICATIONS) -> Calibrated:
    """In a tiny study the rate moves in steps of one assignment's chance, so one `step` more is allowed."""
    above, below = (misses / replications).tolist()
    limit = TOLERANCE * due + MARGIN_IN_ERRORS * float(np.sqrt(TOLERANCE * due * (1 - due) / replications)) + step
    holds = max(above, below) <= limit
    return Calibrated(hypothesis=name, false_above=above, false_below=below, nominal=due, limit=limit, holds=holds)


def _of_moments(units: Units, metrics: Metrics, tested: dict[str, Hypothesis]) -> Iterator[Calibrated]:
    if not tested:
        return
    plan, covariates = units.plan, cache(lambda columns: adjustment.covariate_terms(units, columns))
    groups = {name: metrics.groups[it.metric] + covariates(tuple(it.adjust)) for name, it in tested.items()}
    residuals = adjustment.pooled_residuals(units, [groups[name] for name, it in tested.items() if it.adjust])
    groups |= {name: residuals[groups[name]] for name, it in tested.items() if it.adjust}
    pairs = {name: [plan.design.arms.index(arm) for arm in (it.treatment, it.versus)] for name, it in tested.items()}
    pack, misses = Pack.of(units, list(dict.fromkeys(groups.values()))), {name: np.zeros(2) for name in tested}
    alike: dict[tuple[Group, str, str, float], list[str]] = {}
    for name, it in tested.items():
        alike.setdefault((groups[name], it.metric, it.method, _due(plan, it)), []).append(name)
    for dealt in pack.deals(REPLICATIONS, plan.seed):
        for (group, metric, method, due), names in alike.items():
            sums = np.moveaxis(dealt[group].sums[:, :, [pairs[name] for name in names]], 2, 0)
            fit = difference(plan.metrics[metric], method, Moments(sums, dealt[group].origin), pack.layout)
            for name, found in zip(names, _misses(*_limits_that_may_miss(fit, 2 * due)).T, strict=True):
                misses[name] += found
    for name, it in tested.items():
        yield judged(name, misses[name], _due(plan, it), pack.chance_of_a_deal(pairs[name]))


def _of_quantiles(units: Units, metrics: Metrics, tested: dict[str, Hypothesis]) -> Iterator[Calibrated]:
    """Each arm is drawn from the pooled values with replacement, which costs the same at any size."""
    plan, sizes = units.plan, units.counts(units.arm) if tested else {}
    for metric in dict.fromkeys(it.metric for it in tested.values()):
        share = plan.metrics[metric].quantile or 0
        pool = Ranks(units, metrics.groups[metric][0], share)
        for name, it in ((name, it) for name, it in tested.items() if it.metric == metric):
            rng, due = np.random.default_rng(plan.seed), _due(plan, it)
            present = [round(sizes.get((arm,), 0) * pool.shape[0] / units.size) for arm in (it.treatment, it.versus)]
            arms = [sampled_limits(pool, n, share, 2 * due, REPLICATIONS, rng) for n in present]
            yield judged(name, _misses(*combined_limits(*np.stack(arms, -1))), due)
