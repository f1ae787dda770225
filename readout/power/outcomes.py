"""One metric's potential outcomes under one arm, ready to be sampled."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from readout.plan.metrics import Cap, Metric
from readout.plan.rehearsal import Assumed
from readout.power.covariates import Covariates, within_blocks
from readout.power.sampling import Bundles, totals
from readout.power.subgroups import NoPowerError, Subgroup
from readout.stats.moments import Array, Moments
from readout.stats.whitening import solved, whitener
from readout.worlds import constraints, distributions
from readout.worlds.allocation import Allocation
from readout.worlds.assumed_columns import support_of
from readout.worlds.event_times import EventTimes
from readout.worlds.population import Population

# A level of bundles has this many for each replication, and never fewer than for 2,000.
BUNDLES_A_REPLICATION = 16


@dataclass(frozen=True, eq=False)
class Outcomes:
    population: Population
    allocation: Allocation
    metric: Metric
    covariates: Covariates
    subgroup: Subgroup
    columns: Array
    """By (unit, column of the metric), where an index is one column. NaN is missing, or outside the subgroup."""
    origin: Array
    whitening: Array
    """Of the covariates, among the units that have an outcome."""

    @classmethod
    def by_arm(
        cls, population: Population, allocation: Allocation, metric: Metric, covariates: Covariates, subgroup: Subgroup
    ) -> dict[str, "Outcomes"]:
        """Arms in which the metric is the same share one object, and so the work of sampling it."""
        plan = population.plan

        def outcome(rows: pd.DataFrame) -> Array:
            columns = [constraints.column(plan, rows, name).to_numpy(float) for name in metric.columns]
            values = np.column_stack(columns) if len(columns) > 1 else columns[0][:, None]
            if metric.horizon:
                values[np.isnan(values[:, 0]), 0] = metric.horizon
            return np.nan_to_num(values) if metric.missing == "zero" else values

        by_arm = {arm: outcome(rows) for arm, rows in population.arms.items()}
        if metric.capped:
            pooled = np.concatenate(list(by_arm.values())).T
            by_arm = {arm: np.minimum(it, list(map(_cap, pooled, metric.caps))) for arm, it in by_arm.items()}
        if metric.parts:
            by_arm = {arm: _index(metric, it, by_arm[plan.design.control]) for arm, it in by_arm.items()}
        if not subgroup.members.all():
            by_arm = {arm: np.where(subgroup.members[:, None], it, np.nan) for arm, it in by_arm.items()}
        if subgroup.moderator is not None:
            first = within_blocks(population, allocation.stated, subgroup.moderator[:, None])
            covariates = replace(covariates, terms=np.column_stack([first, covariates.terms]))
        control = by_arm[plan.design.control]
        origin = (
            np.zeros(1) if metric.definition.composite else np.clip(0, np.nanmin(control, 0), np.nanmax(control, 0))
        )
        terms = covariates.terms[~np.isnan(control).any(-1)]
        whitening = whitener(terms.T @ terms - np.outer(terms.sum(0), terms.mean(0)))
        made, alike = partial(cls, population, allocation, metric, covariates, subgroup), dict[bytes, Outcomes]()
        return {arm: alike.setdefault(it.tobytes(), made(it, origin, whitening)) for arm, it in by_arm.items()}

    @cached_property
    def event_times(self) -> EventTimes:
        return EventTimes(self.columns[:, 0], self.columns[:, 1], self.metric.horizon or 0)

    @cached_property
    def values(self) -> Array:
        """By (unit, variable that is averaged). A study's own pseudo-values tend to the population's as it grows."""
        if self.metric.definition.censored and self.columns.shape[1] > 1:
            return self.event_times.pseudo_values()[:, None]
        return self.columns

    @cached_property
    def present(self) -> Array:
        return np.asarray(~np.isnan(self.columns).any(-1))

    @cached_property
    def level(self) -> float:
        """The metric's true value, or its slope on the moderator."""
        values, kind = self.values[self.present], self.metric.definition
        if (moderator := self.subgroup.moderator) is not None:
            centred = moderator[self.present] - moderator[self.present].mean()
            return float(centred @ (values[:, 0] - values.mean()) / (centred @ centred))
        if kind.order_statistic:
            return float(np.quantile(values, self.metric.quantile or 0))
        return float(sum(kind.level(np.array([it.mean() for it in values.T]), np.zeros_like(self.origin))))

    def with_effect(self, effect: float) -> "Outcomes":
        """As another arm would be, if its metric were about this much higher."""
        plan, name = self.population.plan, self.metric.columns[0]
        it, moderator = self.allocation.stated.columns.get(name, Assumed()), self.subgroup.moderator
        if moderator is not None or self.metric.parts:
            return replace(self, columns=self.values + effect * (1 if moderator is None else moderator[:, None]))
        priority = np.random.default_rng([plan.seed, 2]).random(len(self.columns))
        if self.metric.definition.censored:
            moved = self.event_times.at_hazard_ratio(self.event_times.hazard_ratio_for(effect), priority)
            return replace(self, columns=np.column_stack([moved.time, moved.event]))
        values, first = self.values.copy(), np.where(self.present, self.values[:, 0], np.nan)
        scaled, change, kind = it.lift is not None or len(self.origin) > 1, effect, self.metric.definition
        if not kind.order_statistic:
            means, zero = values[self.present].mean(0), np.zeros_like(self.origin)
            # The metric's derivative in its first column's mean, by a complex step.
            change /= sum(kind.level(means + 1e-20j * np.eye(len(means))[0], zero)).imag / 1e-20
        elif scaled and self.level:
            change *= np.nanmean(first) / self.level
        support = support_of(plan, name, it)
        mean = np.nanmean(first) + np.copysign(max(abs(change), support.whole / len(first)), change)
        values[:, 0] = distributions.with_mean(first, mean, support, priority, np.zeros(len(first)), scaled=scaled)
        return replace(self, columns=values)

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
    def influences(self) -> Bundles:
        """A slope errs as the mean of the residual times the centred moderator, over its variance, does."""
        assert self.subgroup.moderator is not None
        residuals, moderator = self.within - self.covariates.terms @ self.slopes, self.subgroup.moderator[:, None]
        scores = (residuals - np.nanmean(residuals)) * moderator / moderator[self.present].var()
        return self._bundled(scores - np.nanmean(scores) + self.level, np.zeros(1))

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
        if not (members := self.subgroup.members).all():
            # A cluster's members are a smaller cluster, with a smaller design effect.
            sizes, sums = rng.binomial(sizes, members.mean()), sums[members]
            units = Bundles(values[members], width, plan.seed, powers)
        alike = allocation.independent_units(np.maximum(sizes, 1), rng)
        clusters = units.sums(alike, 1, rng)[0] * (sizes / alike)[:, None]
        return Bundles(clusters + sizes[:, None] * (sums.mean(0) - clusters.sum(0) / sizes.sum()), width, plan.seed)


def _powers(origin: Array, values: Array) -> Array:
    """A unit with an empty cell adds nothing to any sum."""
    sums = Moments.of_units(*values.T, origin=origin.tolist()).sums
    sums[np.isnan(values).any(-1)] = 0
    return sums


def _index(metric: Metric, values: Array, control: Array) -> Array:
    """By (unit, 1), the mean z-score."""
    whole = control[~np.isnan(control).any(-1)]
    if not whole.std(0).all():
        raise NoPowerError("a part of its index does not vary in the control, and so has no z-score.")
    signs = np.array([-1 if name in metric.reverse else 1 for name in metric.columns])
    return np.asarray((signs * (values - whole.mean(0)) / whole.std(0)).mean(-1, keepdims=True))


def _cap(values: Array, stated: Cap) -> float:
    if stated.quantile and len(nonzero := values[np.abs(values) > 0]):
        return float(np.quantile(nonzero, stated.quantile))
    return np.inf if stated.value is None else stated.value
