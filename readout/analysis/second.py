"""A second computation of the estimates, on rows. It shares no estimator with the first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import narwhals as nw
import numpy as np
import pandas as pd

from readout.analysis import adjustment, reference
from readout.analysis.effects import effects
from readout.analysis.outcomes import Metrics
from readout.analysis.segments import segments
from readout.data import variables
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
    def _design(self) -> pd.DataFrame:
        units, design = self._units, self._plan.design
        wanted = {"arm": units.arm, "block": units.columns[design.block] if design.block else nw.lit("")}
        wanted |= {"cluster": units.columns[design.error_groups]} if design.error_groups else {}
        rows = units.rows(wanted)
        coded = {name: pd.factorize(values)[0] for name, values in rows.items() if name != "arm"}
        return pd.DataFrame({"arm": pd.Categorical(rows["arm"]), **coded})

    @cached_property
    def _effects(self) -> Effects:
        plan = self._plan
        plain = {name: it.model_copy(update={"bootstrap": False}) for name, it in plan.hypotheses.items()}
        return effects(replace(self._units, plan=plan.model_copy(update={"hypotheses": plain})), (), self._shares)

    @cached_property
    def _outcomes(self) -> dict[str, Array]:
        """Every metric's values, fetched and put in order once."""
        return self._units.rows({it.name: it.values for group in self._metrics.groups.values() for it in group})

    def _frame(self, metric: str, more: dict[str, nw.Expr]) -> pd.DataFrame:
        named = {name: self._outcomes[it.name] for name, it in zip("yd", self._metrics.groups[metric], strict=False)}
        return self._design.assign(**named, **self._units.rows(more) if more else {}).dropna(subset=list(named))

    def _two_arms(self, rows: pd.DataFrame, treatment: str, versus: str) -> pd.DataFrame:
        return reference.two_arms(rows, treatment, versus, by_all_arms=bool(self._plan.design.block_allocation))

    def of_hypothesis(self, name: str, recorded: Effects) -> list[Comparison]:
        plan, units, it = self._plan, self._units, self._plan.hypotheses[name]
        metric, effect = plan.metrics[it.metric], (self._effects if self.subsampled else recorded)[name]
        more = {f"x{at}": term.values for at, term in enumerate(adjustment.covariate_terms(units, it.adjust))}
        more |= {"pre": variables.mean_filled(units, it.cuped).values} if it.cuped else {}
        more |= {"took": units.columns[it.received]} if it.received else {}
        more |= {"raw": variables.outcome(units, metric)[0].values} if metric.capped else {}
        everyone = self._frame(it.metric, more)
        rows = self._two_arms(everyone, it.treatment, it.versus)
        found: list[Comparison] = []
        # Under planned looks the limits are wider than their level says, so they are not compared.
        for part, figures in reference.of_hypothesis(it, metric, effect, rows, everyone, len(plan.family(it.family))):
            found += self._compared(part, figures, limits=not plan.looks)
        return found

    def of_segments(self, recorded: Segments) -> list[Comparison]:
        plan, cuts = self._plan, self._plan.segments
        if cuts is None:
            return []
        first = segments(self._units, cuts, self._shares) if self.subsampled else recorded
        names = {name: f"cut{at}" for at, name in enumerate(cuts.dimensions + cuts.exploratory)}
        everyone = self._frame(cuts.metric, {alias: self._units.level(name) for name, alias in names.items()})
        everyone = everyone.astype(dict.fromkeys(names.values(), "category"))
        found: list[Comparison] = []
        for interaction in first.interactions:
            by_level = dict(iter(everyone.groupby(names[interaction.dimension], observed=True)))
            seconds = []
            for segment in interaction.segments:
                if isinstance(segment.effect, Estimate):
                    rows = self._two_arms(by_level[segment.level], interaction.treatment, plan.design.control)
                    seconds.append(reference.of_segment(rows, cuts.method, plan.level))
                    found += self._compared(segment.effect, seconds[-1], limits=not plan.looks)
            whole = all(segment.treated is not None for segment in interaction.segments)
            if interaction.p_value is not None and whole and not plan.design.block:
                p = reference.equal_effects(seconds, cuts.method)
                name = f"segment.{interaction.treatment}.{interaction.dimension}"
                found.append(Comparison(name, "p_value", interaction.p_value, p, 1.0))
        return found

    @staticmethod
    def _compared(first: Figure | None, second: dict[str, float], *, limits: bool) -> Iterator[Comparison]:
        if not isinstance(first, Estimate):
            return
        for field, value in second.items():
            ours = getattr(first, field, None)
            if ours is not None and (limits or field in ("estimate", "se", "df")) and np.isfinite(value):
                scale = {"p_value": 1.0, "df": 100 * ours}.get(field, first.upper - first.lower)
                yield Comparison(first.id, field, ours, value, scale)
