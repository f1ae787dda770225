"""What one hypothesis reads of each unit in one arm, ready to be sampled."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from readout.analysis.planned import MOST_TERMS
from readout.errors import PlanError, listed
from readout.plan.metrics import Metric
from readout.plan.rehearsal import Assumed
from readout.power.sampling import Bundles, totals
from readout.stats.moments import Array, Moments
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
    values: Array
    """By (unit, variable): the outcome, and then a denominator or the covariates' prediction. NaN is missing."""
    origin: Array

    @classmethod
    def by_arm(
        cls, population: Population, allocation: Allocation, metric: Metric, terms: Array | None
    ) -> dict[str, "Outcomes"]:
        """Arms in which the metric is the same share one pool, and so the work of sampling it."""
        plan = population.plan

        def outcome(rows: pd.DataFrame) -> Array:
            columns = [constraints.column(plan, rows, name).to_numpy(float) for name in metric.columns]
            values = np.column_stack(columns) if metric.denominator else columns[0][:, None]
            return np.nan_to_num(values) if metric.missing == "zero" else values

        by_arm, cap = {arm: outcome(rows) for arm, rows in population.arms.items()}, metric.cap
        if metric.cap_quantile:
            nonzero = np.concatenate([it[np.abs(it) > 0] for it in by_arm.values()])
            cap = float(np.quantile(nonzero, metric.cap_quantile)) if len(nonzero) else None
        if cap is not None:
            by_arm = {arm: np.minimum(it, cap) for arm, it in by_arm.items()}
        control = by_arm[plan.design.control]
        origin, prediction = np.clip(0, np.nanmin(control, 0), np.nanmax(control, 0)), None
        if terms is not None:
            present = ~np.isnan(control[:, 0])
            centred = terms - terms[present].mean(0)
            slopes = np.linalg.lstsq(centred[present], control[present, 0] - np.nanmean(control))[0]
            origin, prediction = np.append(origin, 0), (centred * slopes).sum(-1)
        alike: dict[bytes, Outcomes] = {}
        pools = {}
        for arm, values in by_arm.items():
            if (key := values.tobytes()) not in alike:
                both = values if prediction is None else np.column_stack([values, prediction])
                alike[key] = cls(population, allocation, metric, both, origin)
            pools[arm] = alike[key]
        return pools

    @cached_property
    def present(self) -> Array:
        return np.asarray(~np.isnan(self.values).any(-1))

    @cached_property
    def level(self) -> float:
        """The metric's true value."""
        values = self.values[self.present]
        if self.metric.quantile:
            return float(np.quantile(values[:, 0], self.metric.quantile))
        return float(values[:, 0].mean() / (values[:, 1].mean() if self.metric.denominator else 1))

    def with_effect(self, effect: float) -> "Outcomes":
        """As another arm would be, if its metric were about this much higher."""
        plan, name = self.population.plan, self.metric.columns[0]
        it = self.allocation.stated.columns.get(name, Assumed())
        values, first = self.values.copy(), np.where(self.present, self.values[:, 0], np.nan)
        scaled, change = it.lift is not None or bool(self.metric.denominator), effect
        if self.metric.denominator:
            change *= values[self.present, 1].mean()
        elif self.metric.quantile and scaled and self.level:
            change *= np.nanmean(first) / self.level
        priority, support = np.random.default_rng([plan.seed, 2]).random(len(first)), support_of(plan, name, it)
        change = np.copysign(max(abs(change), support.whole / len(first)), change)
        mean = np.nanmean(first) + change
        values[:, 0] = distributions.with_mean(first, mean, support, priority, np.zeros(len(first)), scaled=scaled)
        return replace(self, values=values)

    @cached_property
    def within_blocks(self) -> Array:
        """The values less what their blocks explain, which a blocked estimate never sees."""
        population, share = self.population, self.allocation.stated.between_blocks
        if not share and population.blocks is None:
            return self.values
        mean = self.values[self.present].mean(0)
        if share or population.blocks is None:
            return np.asarray(mean + np.sqrt(1 - share) * (self.values - mean))
        blocks = population.blocks
        within = pd.DataFrame(self.values - mean).mask(np.broadcast_to(~self.present[:, None], self.values.shape))
        assigned = np.arange(len(blocks)) if population.clusters is None else population.clusters
        count = np.bincount(blocks[np.unique(assigned, return_index=True)[1]])[blocks, None]
        # Deviations from a small block's own mean understate its spread.
        left = (within - within.groupby(blocks).transform("mean")).to_numpy() * np.sqrt(
            count / np.maximum(count - 1, 1)
        )
        return np.asarray(mean + np.where(count > 1, left, within))

    @cached_property
    def ascending(self) -> Array:
        return np.sort(self.values[self.present, 0])

    @cached_property
    def bundles(self) -> Bundles:
        """Of the sums of powers of a unit, or of a cluster where those are assigned."""
        allocation, plan = self.allocation, self.population.plan
        width = BUNDLES_A_REPLICATION * max(allocation.stated.replications, 2_000)
        terms, real = partial(_powers, self.origin), self.population.clusters
        units = Bundles(self.within_blocks, width, plan.seed, terms)
        if not plan.design.cluster:
            return units
        sums = terms(self.within_blocks)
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


def covariate_terms(population: Population, columns: list[str]) -> Array:
    """By (unit, term). As in a study, levels and being missing get indicators, and a missing number is the mean."""
    terms: list[Any] = []
    for name in columns:
        values = constraints.column(population.plan, population.control, name)
        if values.dtype.kind == "f":
            terms += [values.fillna(values.mean()), *([values.isna()] if values.hasnans else [])]
        else:
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            terms += [codes == level for level in range(1, min(len(levels), MOST_TERMS + 2))]
    if len(terms) > MOST_TERMS:
        expected, remedy = f"at most {MOST_TERMS} numeric columns and levels in all", "Adjust for fewer."
        raise PlanError.at(f"the adjustment for {listed(columns)}", expected=expected, found="more", remedy=remedy)
    return np.column_stack(terms or [np.zeros(len(population.control))]).astype(float)
