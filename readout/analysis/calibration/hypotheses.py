"""Each hypothesis's interval about no effect, at every level at which it is read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from readout.analysis.adjustments import UNADJUSTED
from readout.analysis.calibration.checks import REPLICATIONS, Check, calibrated, levels_of, misses
from readout.analysis.calibration.residuals import Residuals
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import estimate
from readout.analysis.methods import Method, OrderStatistic, method_named
from readout.analysis.metrics import Metric
from readout.analysis.planned import Planned
from readout.analysis.rerandomization import Rerandomization
from readout.analysis.samples import GroupedSample
from readout.analysis.timing import Timing
from readout.data.ranks import Ranks
from readout.data.summing import Group
from readout.results.gates import Calibrated
from readout.stats.moments import Array, Moments
from readout.stats.quantiles import TIED, Quantiles, Resampled, tied_share

# Enough to spread a fit's overhead, and few enough to stay in the processor's cache.
CELLS_A_FIT = 2**15


def of_moments(residuals: Residuals, timing: Timing) -> list[Calibrated]:
    plan, planned = residuals.plan, residuals.planned
    methods = {name: planned.method(it) for name, it in planned.hypotheses.items()}
    metrics = {name: residuals.tested(name) for name, it in methods.items() if it.calibrated_on == "moments"}
    if not metrics:
        return []
    contrasts = {name: planned.contrast(plan.hypotheses[name]) for name in metrics}
    groups = [it.variables for name, metric in metrics.items() for it in contrasts[name].parts(metric)]
    pooled = Rerandomization.of(residuals.units, list(dict.fromkeys(groups)))

    def count(checks: Sequence[Check]) -> Iterator[tuple[Check, Array]]:
        alike: dict[tuple[object, Contrast, Method], dict[str, list[Check]]] = {}
        for it in checks:
            metric, contrast = metrics[it.subject], contrasts[it.subject]
            in_order = replace(contrast, arms=tuple(range(len(contrast.arms))))
            # A contrast of plain means does not depend on their origins, and so is the same function for all of them.
            mean = metric.kind.unit_average and not (metric.kind.binary or metric.ends_early or contrast.across)
            by_name = alike.setdefault((metric.kind if mean else metric, in_order, methods[it.subject]), {})
            by_name.setdefault(it.subject, []).append(it)
        for chunk in pooled.replications(REPLICATIONS, plan.seed):
            together = max(CELLS_A_FIT // next(iter(chunk.values())).n[..., 0].size, 1)
            for (_, contrast, method), by_name in alike.items():
                for names in np.array_split(np.array([*by_name], object), -(-len(by_name) // together)):
                    moments = _stacked(chunk, [(metrics[it], contrasts[it]) for it in names])
                    fit = estimate(
                        GroupedSample(pooled.design, moments), metrics[names[0]], contrast, UNADJUSTED, method
                    )
                    missed = {it: misses(fit.fit, it) for it in {it.alpha for name in names for it in by_name[name]}}
                    yield from ((it, missed[it.alpha][:, at]) for at, name in enumerate(names) for it in by_name[name])

    checks = [it for name in metrics for it in levels_of(plan, name, timing)]
    steps = {name: pooled.chance_of_an_assignment(it.arms) for name, it in contrasts.items()}
    return calibrated([replace(it, step=steps[it.subject]) for it in checks], count)


def _stacked(chunk: Mapping[Group, Moments], hypotheses: Sequence[tuple[Metric, Contrast]]) -> dict[Group, Moments]:
    """Each one's own arms on a leading axis, under the first one's variables, so that one fit serves them all."""
    stacked = {}
    for parts in zip(*(contrast.parts(metric) for metric, contrast in hypotheses), strict=True):
        own = [contrast.cells(chunk[it.variables]) for it, (_, contrast) in zip(parts, hypotheses, strict=True)]
        stacked[parts[0].variables] = Moments(np.asfortranarray([it.sums for it in own]), own[0].origin)
    return stacked


def of_ranks(planned: Planned, timing: Timing) -> list[Calibrated]:
    """Each arm is drawn from the pooled values with replacement, which costs the same at any size."""
    plan, units = planned.plan, planned.units
    methods = {name: method_named(it.method, plan) for name, it in planned.hypotheses.items()}
    intervals = {name: it.interval for name, it in methods.items() if isinstance(it, OrderStatistic)}
    sizes = units.counts(units.arm) if intervals else {}
    pool_of = cache(lambda name: Ranks(units, planned.metric(name).variables[0], planned.metric(name).quantile))

    def count(checks: Sequence[Check]) -> Iterator[tuple[Check, Array]]:
        for check in checks:
            it, interval = plan.hypotheses[check.subject], intervals[check.subject]
            pool, share, rng = pool_of(it.metric), planned.metric(it.metric).quantile, np.random.default_rng(plan.seed)
            present = [round(sizes.get((arm,), 0) * pool.shape[0] / units.size) for arm in (it.treatment, it.versus)]
            # Drawing with replacement would make ties that the data lacks.
            if min(present) and tied_share(pool, share, -special.ndtri(check.alpha / 2)) <= TIED:
                interval = Quantiles
            if min(present):
                treated, other = (
                    Resampled.of(pool, n, interval.ranks_read(n, share, check.alpha), REPLICATIONS, rng)
                    for n in present
                )
                yield check, misses(interval((treated, other), share), check.alpha)

    return calibrated([it for name in intervals for it in levels_of(plan, name, timing)], count)
