"""Each metric within each arm. These are descriptive, and say nothing about cause."""

import numpy as np
from scipy import special

from readout.analysis.metrics import Metric
from readout.analysis.questions import ENDS_EARLY, finite
from readout.analysis.samples import Sample
from readout.plan.schema import Plan
from readout.results.estimates import Descriptive, NotEstimable
from readout.stats import statistics
from readout.stats.delta_method import delta_method
from readout.stats.fits import wilson
from readout.stats.quantiles import Quantiles


def described(plan: Plan, sample: Sample, name: str, metric: Metric, arm: int) -> Descriptive | NotEstimable:
    treatment = plan.design.arms[arm]
    design, cells = sample.design.unblocked(sample.moments(metric.variables)[:, [arm, arm]])
    n = int(cells.n[:, 0].sum())
    if metric.kind.order_statistic and n:
        quantiles = Quantiles((sample.ordered(metric, arm),) * 2, metric.quantile)
        value = quantiles.values()[0]
        lower, upper = (limit[0] for limit in quantiles.arm_limits(-special.ndtri(plan.alpha / 2)))
    else:
        fit = delta_method(design, cells, statistics.baseline(metric.kind.level)).plain()
        value, (lower, upper) = fit.estimate, fit.limits(plan.alpha)
        if metric.kind.binary:
            limits = (lower, upper) if design.clustered else wilson(np.rint(value * n), np.array(n), plan.alpha)
            lower, upper = np.clip(limits, 0, 1)
    figure = {"id": f"arm.{name}.{treatment}", "metric": name, "treatment": treatment}
    if plan.metrics[name].among and 0 < n < plan.floor:
        return NotEstimable(**figure, role="descriptive", reason=f"it is under the privacy floor of {plan.floor:,}")
    if metric.ends_early_in([arm]):
        return NotEstimable(**figure, role="descriptive", reason=ENDS_EARLY)
    if not np.isfinite(value):
        return NotEstimable(**figure, role="descriptive", reason="it has no value")
    bounded = np.isfinite([lower, upper]).all()
    return Descriptive(
        **figure,
        units=n,
        value=float(value),
        lower=finite(lower) if bounded else None,
        upper=finite(upper) if bounded else None,
        level=plan.level if bounded else None,
    )
