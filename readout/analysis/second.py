"""A second computation of the estimates, on rows. It shares no estimator with the first."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import narwhals as nw
import numpy as np
import pandas as pd

from readout.analysis import adjustment, reference
from readout.analysis.effects import effects
from readout.analysis.outcomes import Metrics
from readout.analysis.reference_rows import Rows
from readout.analysis.segments import segments
from readout.data import variables
from readout.data.summing import Group
from readout.data.units import Units
from readout.results.effects import Effects, Segments
from readout.results.estimates import Estimate, Figure
from readout.stats.moments import Array

MOST_ROWS = 200_000
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Comparison:
    id: str
    field: str
    first: float
    second: float
    scale: float

    @property
    def agrees(self) -> bool:
        return abs(self.first - self.second) <= TOLERANCE * self.scale + 1e-9 * abs(self.first)


class SecondComputation:
    """On a large study both computations are made on one seeded subsample."""

    def __init__(self, units: Units, shares: tuple[float, ...]) -> None:
        self._units, self._shares, self._plan = units.subsample(MOST_ROWS), shares, units.plan
        self.rows, self.subsampled = self._units.size, self._units is not units

    @cached_property
    def _metrics(self) -> Metrics:
        return Metrics(self._units)

    @cached_property
    def _effects(self) -> Effects:
        plan = self._plan
        plain = {name: it.model_copy(update={"bootstrap": False}) for name, it in plan.hypotheses.items()}
        return effects(replace(self._units, plan=plan.model_copy(update={"hypotheses": plain})), (), self._shares)

    @cached_property
    def _needs(self) -> dict[str, dict[str, Group]]:
        """By hypothesis, the variables behind each of `reference.Values`."""
        units, needs = self._units, {}
        covariates = cache(partial(adjustment.covariate_terms, units))
        filled = cache(partial(variables.mean_filled, units))
        for name, it in self._plan.hypotheses.items():
            metric = self._plan.metrics[it.metric]
            needs[name] = self._outcome(it.metric) | {
                "x": covariates(tuple(it.adjust)),
                "pre": (filled(it.cuped),) if it.cuped else (),
                "took": (units.variable(it.received),) if it.received else (),
                "raw": variables.outcome(units, metric) if metric.capped else (),
            }
        return needs

    def _outcome(self, metric: str) -> dict[str, Group]:
        return {part: (it,) for part, it in zip("yd", self._metrics.groups[metric], strict=False)}

    @cached_property
    def _columns(self) -> dict[Hashable, Array]:
        """Every variable's values, and the design's and the segments' labels, from one scan."""
        units, design, cuts = self._units, self._plan.design, self._plan.segments
        groups = [group for needs in self._needs.values() for group in needs.values()]
        groups += [self._metrics.groups[cuts.metric]] if cuts else []
        wanted: dict[Hashable, nw.Expr] = {it: it.values for group in groups for it in group}
        wanted |= {("cut", name): units.level(name) for name in (cuts.dimensions + cuts.exploratory if cuts else [])}
        wanted |= {"arm": units.arm} | ({"block": units.columns[design.block]} if design.block else {})
        wanted |= {"cluster": units.columns[design.error_groups]} if design.error_groups else {}
        found = dict(
            zip(wanted, units.rows({str(at): it for at, it in enumerate(wanted.values())}).values(), strict=True)
        )
        found |= {name: pd.factorize(found[name])[0] for name in ("block", "cluster") if name in found}
        arm = pd.Index(design.arms).get_indexer(pd.Index(found["arm"]))
        return {"block": np.zeros(len(arm), int)} | found | {"arm": arm}

    def _present(self, metric: str) -> Array:
        return np.flatnonzero(~np.isnan(sum(self._columns[it] for it in self._metrics.groups[metric])))

    def _two_arms(self, among: Array, treatment: str, versus: str) -> Rows:
        design, columns = self._plan.design, self._columns
        pair, whole = [design.arms.index(treatment), design.arms.index(versus)], bool(design.block_allocation)
        return Rows.of(among, columns["arm"], pair, columns["block"], columns.get("cluster"), whole)

    def _values(self, needs: dict[str, Group], at: Array) -> reference.Values:
        found = {part: [self._columns[it][at] for it in group] for part, group in needs.items() if group}
        return {part: np.array(it).T if part == "x" else it[0] for part, it in found.items()}

    def of_hypothesis(self, name: str, recorded: Effects) -> list[Comparison]:
        plan, it, needs = self._plan, self._plan.hypotheses[name], self._needs[name]
        metric, effect = plan.metrics[it.metric], (self._effects if self.subsampled else recorded)[name]
        present, theta = self._present(it.metric), 0.0
        rows = self._two_arms(present, it.treatment, it.versus)
        if it.cuped and len(present):
            theta = reference.cuped_slope(*(self._columns[needs[part][0]][present] for part in ("pre", "y")))
        values, family = self._values(needs, rows.positions), len(plan.family(it.family))
        return [
            comparison
            for part, figures in reference.of_hypothesis(it, metric, effect, rows, values, theta, family)
            for comparison in self._compared(part, figures)
        ]

    def of_segments(self, recorded: Segments) -> list[Comparison]:
        plan, cuts = self._plan, self._plan.segments
        if cuts is None:
            return []
        first = segments(self._units, cuts, self._shares) if self.subsampled else recorded
        present, outcome = self._present(cuts.metric), self._outcome(cuts.metric)
        members = {
            name: pd.Series(present).groupby(self._columns["cut", name][present]).indices
            for name in cuts.dimensions + cuts.exploratory
        }
        found: list[Comparison] = []
        for interaction in first.interactions:
            seconds = []
            for segment in interaction.segments:
                if isinstance(segment.effect, Estimate):
                    among = present[members[interaction.dimension][segment.level]]
                    rows = self._two_arms(among, interaction.treatment, plan.design.control)
                    values = self._values(outcome, rows.positions)
                    seconds.append(reference.of_segment(rows, values, cuts.method, plan.level))
                    found += self._compared(segment.effect, seconds[-1])
            whole = all(segment.treated is not None for segment in interaction.segments)
            if interaction.p_value is not None and whole and not plan.design.block:
                p = reference.equal_effects(seconds, cuts.method)
                name = f"segment.{interaction.treatment}.{interaction.dimension}"
                found.append(Comparison(name, "p_value", interaction.p_value, p, 1.0))
        return found

    def _compared(self, first: Figure | None, second: dict[str, float]) -> Iterator[Comparison]:
        """Under planned looks the limits are wider than their level says, so they are not compared."""
        if not isinstance(first, Estimate):
            return
        for field, value in second.items():
            ours = getattr(first, field, None)
            if ours is not None and (not self._plan.looks or field in ("estimate", "se", "df")) and np.isfinite(value):
                scale = {"p_value": 1.0, "df": 100 * ours}.get(field, first.upper - first.lower)
                yield Comparison(first.id, field, ours, value, scale)
