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
from readout.analysis.methods import OrderStatistic, method_named
from readout.analysis.metrics import Metric
from readout.analysis.planned import Planned
from readout.analysis.rerandomization import Rerandomization
from readout.analysis.samples import SummarySample
from readout.analysis.timing import Timing
from readout.data.ranks import Ranks
from readout.results.gates import Calibrated
from readout.stats.moments import Array, Moments
from readout.stats.quantiles import TIED, Quantiles, Resampled, tied_share


def of_moments(residuals: Residuals, timing: Timing) -> list[Calibrated]:
    plan = residuals.plan
    tested = {
        name: it for name, it in plan.hypotheses.items() if method_named(it.method, plan).calibrated_on == "moments"
    }
    if not tested:
        return []
    metrics = {name: residuals.metric(it.metric, residuals.of_hypotheses.get(name)) for name, it in tested.items()}
    arms = {name: Contrast.of(plan.design, it.treatment, it.versus).arms for name, it in tested.items()}
    pooled = Rerandomization.of(residuals.units, list(dict.fromkeys(it.variables for it in metrics.values())))

    def count(checks: Sequence[Check]) -> Iterator[tuple[Check, Array]]:
        alike: dict[tuple[Metric, str], dict[float, list[Check]]] = {}
        for it in checks:
            by_alpha = alike.setdefault((metrics[it.subject], tested[it.subject].method), {})
            by_alpha.setdefault(it.alpha, []).append(it)
        for chunk in pooled.replications(REPLICATIONS, plan.seed):
            for (metric, method), by_alpha in alike.items():
                # Each pair of arms goes on a leading axis, so that one fit serves them all.
                names = list(dict.fromkeys(it.subject for same in by_alpha.values() for it in same))
                cells = chunk[metric.variables]
                pairs = Moments(np.moveaxis(cells.sums[:, :, [arms[name] for name in names]], 2, 0), cells.origin)
                sample = SummarySample(pooled.design, pairs)
                fit = estimate(sample, metric, Contrast(), UNADJUSTED, method_named(method, plan)).fit
                for alpha, same in by_alpha.items():
                    found = dict(zip(names, misses(fit, alpha).T, strict=True))
                    yield from ((it, found[it.subject]) for it in same)

    checks = [it for name in tested for it in levels_of(plan, name, timing)]
    return calibrated([replace(it, step=pooled.chance_of_an_assignment(arms[it.subject])) for it in checks], count)


def of_ranks(planned: Planned, timing: Timing) -> list[Calibrated]:
    """Each arm is drawn from the pooled values with replacement, which costs the same at any size."""
    plan, units = planned.plan, planned.units
    methods = {name: method_named(it.method, plan) for name, it in plan.hypotheses.items()}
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
