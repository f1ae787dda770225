"""Each hypothesis's interval about no effect, at every level at which it is read."""

from collections.abc import Iterator, Sequence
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
from readout.results.gates import Calibrated
from readout.stats.moments import Array, Moments
from readout.stats.quantiles import TIED, Quantiles, Resampled, tied_share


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
        alike: dict[tuple[Metric, Contrast, Method], dict[float, list[Check]]] = {}
        for it in checks:
            in_order = replace(contrasts[it.subject], arms=tuple(range(len(contrasts[it.subject].arms))))
            by_alpha = alike.setdefault((metrics[it.subject], in_order, methods[it.subject]), {})
            by_alpha.setdefault(it.alpha, []).append(it)
        for chunk in pooled.replications(REPLICATIONS, plan.seed):
            for (metric, contrast, method), by_alpha in alike.items():
                # Each hypothesis's arms go on a leading axis, so that one fit serves them all.
                names = list(dict.fromkeys(it.subject for same in by_alpha.values() for it in same))
                arms, moments = np.array([contrasts[name].arms for name in names]), {}
                for group in (it.variables for it in contrast.parts(metric)):
                    moments[group] = Moments(np.moveaxis(chunk[group].sums[:, :, arms], 2, 0), chunk[group].origin)
                fit = estimate(GroupedSample(pooled.design, moments), metric, contrast, UNADJUSTED, method).fit
                for alpha, same in by_alpha.items():
                    found = dict(zip(names, misses(fit, alpha).T, strict=True))
                    yield from ((it, found[it.subject]) for it in same)

    checks = [it for name in metrics for it in levels_of(plan, name, timing)]
    steps = {name: pooled.chance_of_an_assignment(it.arms) for name, it in contrasts.items()}
    return calibrated([replace(it, step=steps[it.subject]) for it in checks], count)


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
