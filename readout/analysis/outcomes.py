"""Every metric by arm, from one scan, with the rows behind it for the methods that need them."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import special

from readout.analysis.contrasts import finite, level_of
from readout.data import variables
from readout.data.ranks import Ranks
from readout.data.summing import Group
from readout.data.units import Units
from readout.results.estimates import Descriptive, NotEstimable
from readout.stats import statistics
from readout.stats.bootstrap import resampled_means
from readout.stats.designs import Layout
from readout.stats.fits import wilson
from readout.stats.moments import Array, divide
from readout.stats.quantiles import Quantiles


class Metrics:
    """Each metric's variables. Making them reads no arm."""

    def __init__(self, units: Units) -> None:
        metrics = units.plan.metrics
        self.caps = {name: cap for name, it in metrics.items() if (cap := variables.cap_of(units, it)) is not None}
        self.groups = {name: variables.outcome(units, it, self.caps.get(name)) for name, it in metrics.items()}


class Outcomes:
    def __init__(self, units: Units, metrics: Metrics, more: Sequence[Group]) -> None:
        self.units, self.plan, self.metrics = units, units.plan, metrics
        cells, self.layout = units.by_design([*metrics.groups.values(), *more])
        self.moments = cells.moments
        self.ranks = cache(self._ranks)
        self.draws = cache(self._draws)

    def _ranks(self, metric: str, arm: int) -> Ranks:
        return Ranks(self.units.of_arm(arm), self.metrics.groups[metric][0], self.plan.metrics[metric].quantile or 0)

    def _draws(self, metric: str, arm: int) -> Array:
        """The metric in each resample of one arm. Every hypothesis on that arm shares them."""
        group = self.metrics.groups[metric]
        cells, buckets = self.moments[group][:, arm], self.plan.bootstrap.buckets
        if buckets or self.plan.design.cluster:
            if buckets:
                cells = (
                    self.units.of_arm(arm)
                    .moments([group], self.units.hashed("bootstrap") % buckets)
                    .moments[group][:, arm]
                )
            present = cells[cells.n > 0]
            totals = present.mean * present.n[:, None]
            values, n = np.column_stack([totals, present.n])[:, :2], len(totals)
        else:
            nonzero = (group[0].values != 0) | (group[-1].values != 0)
            values, n = self.units.of_arm(arm).where(nonzero).ascending(group), int(cells.n.sum())
        means = resampled_means(values, n, self.plan.bootstrap.resamples, np.random.default_rng([self.plan.seed, arm]))
        return divide(means[:, 0], means[:, 1]) if means.shape[1] == 2 else means[:, 0]

    def described(self, name: str, arm: int) -> Descriptive | NotEstimable:
        plan, metric = self.plan, self.plan.metrics[name]
        treatment = plan.design.arms[arm]
        cells = self.moments[self.metrics.groups[name]][:, [arm, arm]]
        n = int(cells.n[:, 0].sum())
        if metric.kind == "quantile" and n:
            quantiles = Quantiles((self.ranks(name, arm),) * 2, metric.quantile or 0)
            value = quantiles.values()[0]
            lower, upper = (limit[0] for limit in quantiles.arm_limits(-special.ndtri(plan.alpha / 2)))
        else:
            clustered = plan.design.error_groups
            layout, cells = (Layout.of_clusters(), cells) if clustered else (Layout(), cells.pooled(0, keep=True))
            fit = layout.fit(cells, statistics.baseline(level_of(metric))).plain()
            value, (lower, upper) = fit.estimate, fit.limits(plan.alpha)
            if metric.kind == "proportion":
                limits = (lower, upper) if clustered else wilson(np.rint(value * n), np.array(n), plan.alpha)
                lower, upper = np.clip(limits, 0, 1)
        name_id = f"arm.{name}.{treatment}"
        if not np.isfinite(value):
            return NotEstimable(
                id=name_id, metric=name, treatment=treatment, role="descriptive", reason="it has no value"
            )
        bounded = np.isfinite([lower, upper]).all()
        return Descriptive(
            id=name_id,
            metric=name,
            treatment=treatment,
            units=n,
            value=float(value),
            lower=finite(lower) if bounded else None,
            upper=finite(upper) if bounded else None,
            level=plan.level if bounded else None,
        )
