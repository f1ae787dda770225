"""One metric's potential outcomes under one arm, ready to be sampled."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from readout.plan.metrics import Cap, Metric
from readout.plan.rehearsal import Assumed
from readout.power.covariates import Covariates, within_blocks
from readout.power.sampling import Bundles, totals
from readout.stats.moments import Array, Moments
from readout.stats.whitening import solved, whitener
from readout.worlds import constraints, distributions
from readout.worlds.allocation import Allocation
from readout.worlds.assumed_columns import support_of
from readout.worlds.population import Population

# A level of bundles has this many for each replication, and never fewer than for 2,000.
BUNDLES_A_REPLICATION = 16


@dataclass(frozen=True, eq=False)
class Outcomes:
    population: Population
    allocation: Allocation
    metric: Metric
    covariates: Covariates
    values: Array
    """By (unit, column of the metric). NaN is missing."""
    origin: Array
    whitening: Array
    """Of the covariates, among the units that have an outcome."""

    @classmethod
    def by_arm(
        cls, population: Population, allocation: Allocation, metric: Metric, covariates: Covariates
    ) -> dict[str, "Outcomes"]:
        """Arms in which the metric is the same share one object, and so the work of sampling it."""
        plan = population.plan

        def outcome(rows: pd.DataFrame) -> Array:
            columns = [constraints.column(plan, rows, name).to_numpy(float) for name in metric.columns]
            values = np.column_stack(columns) if len(columns) > 1 else columns[0][:, None]
            return np.nan_to_num(values) if metric.missing == "zero" else values

        by_arm = {arm: outcome(rows) for arm, rows in population.arms.items()}
        if metric.capped:
            pooled = np.concatenate(list(by_arm.values())).T
            by_arm = {arm: np.minimum(it, list(map(_cap, pooled, metric.caps))) for arm, it in by_arm.items()}
        control = by_arm[plan.design.control]
        origin = np.clip(0, np.nanmin(control, 0), np.nanmax(control, 0))
        terms = covariates.terms[~np.isnan(control).any(-1)]
        whitening = whitener(terms.T @ terms - np.outer(terms.sum(0), terms.mean(0)))
        made, alike = partial(cls, population, allocation, metric, covariates), dict[bytes, Outcomes]()
        return {arm: alike.setdefault(it.tobytes(), made(it, origin, whitening)) for arm, it in by_arm.items()}

    @cached_property
    def present(self) -> Array:
        return np.asarray(~np.isnan(self.values).any(-1))

    @cached_property
    def level(self) -> float:
        """The metric's true value."""
        values, kind = self.values[self.present], self.metric.definition
        if kind.order_statistic:
            return float(np.quantile(values, self.metric.quantile or 0))
        return float(sum(kind.level(np.array([it.mean() for it in values.T]), np.zeros_like(self.origin))))

    def with_effect(self, effect: float) -> "Outcomes":
        """As another arm would be, if its metric were about this much higher."""
        plan, name = self.population.plan, self.metric.columns[0]
        it = self.allocation.stated.columns.get(name, Assumed())
        values, first = self.values.copy(), np.where(self.present, self.values[:, 0], np.nan)
        scaled, change, kind = it.lift is not None or len(self.origin) > 1, effect, self.metric.definition
        if not kind.order_statistic:
            means, zero = values[self.present].mean(0), np.zeros_like(self.origin)
            # The metric's derivative in its first column's mean, by a complex step.
            change /= sum(kind.level(means + 1e-20j * np.eye(len(means))[0], zero)).imag / 1e-20
        elif scaled and self.level:
            change *= np.nanmean(first) / self.level
        priority, support = np.random.default_rng([plan.seed, 2]).random(len(first)), support_of(plan, name, it)
        mean = np.nanmean(first) + np.copysign(max(abs(change), support.whole / len(first)), change)
        values[:, 0] = distributions.with_mean(first, mean, support, priority, np.zeros(len(first)), scaled=scaled)
        return replace(self, values=values)

    @cached_property
    def within(self) -> Array:
        return within_blocks(self.population, self.allocation.stated, self.values)

    @cached_property
    def ascending(self) -> Array:
        return np.sort(self.values[self.present, 0])

    @cached_property
    def slopes(self) -> Array:
        """By (term, column of the metric): least squares within blocks, on the whole population."""
        centred = np.where(self.present[:, None], self.within - self.within[self.present].mean(0), 0)
        return solved(self.whitening, self.covariates.terms.T @ centred)

    def less(self, slopes: Array) -> Bundles:
        """Of the residuals at these slopes, which keep the outcomes' means."""
        predicted = self.covariates.terms @ slopes
        return self._bundled(self.within - predicted + predicted[self.present].mean(0), self.origin)

    @cached_property
    def residuals(self) -> Bundles:
        """At this arm's own slopes. With no covariates they are the outcomes."""
        return self.less(self.slopes) if self.covariates.terms.size else self._bundled(self.within, self.origin)

    @cached_property
    def with_covariates(self) -> Bundles:
        terms = self.covariates.terms
        return self._bundled(np.column_stack([self.within, terms]), np.pad(self.origin, (0, terms.shape[1])))

    def _bundled(self, values: Array, origin: Array) -> Bundles:
        """The sums of powers of a unit, or of a cluster where those are assigned."""
        allocation, plan = self.allocation, self.population.plan
        width = BUNDLES_A_REPLICATION * max(allocation.stated.replications, 2_000)
        powers, real = partial(_powers, origin), self.population.clusters
        units = Bundles(values, width, plan.seed, powers)
        if not plan.design.cluster:
            return units
        sums = powers(values)
        if real is not None and allocation.stated.icc is None:
            return Bundles(totals(sums, np.argsort(real, kind="stable"), np.bincount(real)), width, plan.seed)
        rng = np.random.default_rng([plan.seed, 3])
        sizes = allocation.cluster_sizes(width, rng)
        alike = allocation.independent_units(sizes, rng)
        clusters = units.sums(alike, 1, rng)[0] * (sizes / alike)[:, None]
        return Bundles(clusters + sizes[:, None] * (sums.mean(0) - clusters.sum(0) / sizes.sum()), width, plan.seed)


def _powers(origin: Array, values: Array) -> Array:
    """A unit with an empty cell adds nothing to any sum."""
    sums = Moments.of_units(*values.T, origin=origin.tolist()).sums
    sums[np.isnan(values).any(-1)] = 0
    return sums


def _cap(values: Array, stated: Cap) -> float:
    if stated.quantile and len(nonzero := values[np.abs(values) > 0]):
        return float(np.quantile(nonzero, stated.quantile))
    return np.inf if stated.value is None else stated.value
