"""A plan's metrics and covariates, as the variables of a study that `estimate` takes. Making them reads no arm."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from readout.analysis.adjustments import REGRESSIONS, UNADJUSTED, Adjustment, Cuped
from readout.analysis.metrics import Metric
from readout.data import variables
from readout.data.summing import Group, Variable
from readout.data.units import Units
from readout.errors import DataError, listed
from readout.plan.inference import Adjustable, Hypothesis
from readout.results.effects import cap_keys

MOST_TERMS = 100


class Planned:
    def __init__(self, units: Units, caps: Mapping[str, float] | None = None) -> None:
        """A part of the units must be given the whole study's `caps`."""
        self.units, self.plan = units, units.plan
        self._caps: dict[str, float | None] = dict(caps or {})
        self._terms: dict[str, Group] = {}
        self._filled: dict[str, Variable] = {}

    def caps(self, name: str) -> dict[str, float | None]:
        """For each of the metric's columns, by the key that the record has it under."""
        stated = self.plan.metrics[name]
        keys = cap_keys(name)[: len(stated.columns)]
        for key, column, cap in zip(keys, stated.columns, stated.caps, strict=True):
            if key not in self._caps:
                self._caps[key] = variables.cap_of(self.units, column, cap)
        return {key: self._caps[key] for key in keys}

    def metric(self, name: str, *, capped: bool = True) -> Metric:
        stated, caps = self.plan.metrics[name], list(self.caps(name).values()) if capped else []
        metric = Metric(stated.definition, variables.outcome(self.units, stated, caps))
        return replace(metric, quantile=stated.quantile) if stated.quantile else metric

    def among_compliers(self, metric: Metric, received: str, estimator: str) -> Metric:
        uptake = self.units.variable(received)
        products = tuple(variables.where_one(it, uptake) for it in metric.variables)
        return metric.among_compliers(uptake, products, estimator)

    def covariates(self, columns: Sequence[str]) -> Group:
        """A term for each numeric column, and for each level of the others."""
        for name in (name for name in columns if name not in self._terms):
            self._terms[name] = tuple(term.variable for term in variables.terms(self.units, [name]))
        terms = tuple(term for name in columns for term in self._terms[name])
        if len(terms) > MOST_TERMS:
            raise DataError.at(
                f"the adjustment for {listed(columns)}",
                expected=f"at most {MOST_TERMS} numeric columns and levels in all",
                found=f"{len(terms):,}",
                remedy="Group levels with `cases` under [derived], or adjust for fewer columns.",
            )
        return terms

    def adjustment(self, it: Adjustable) -> Adjustment:
        """The regression that `adjust` and `adjustment` ask for, if any."""
        return REGRESSIONS[it.adjustment](self.covariates(it.adjust)) if it.regressed else UNADJUSTED

    def tested(self, it: Hypothesis) -> Adjustment:
        """That of the estimate that is tested, before any fallback."""
        return self.with_cuped(it) if it.cuped_decides else self.adjustment(it)

    def with_cuped(self, it: Adjustable) -> Adjustment:
        """In a regression, the `cuped` column is one more covariate."""
        adjustment = self.adjustment(it)
        if not it.cuped or it.cuped in it.adjust:
            return adjustment
        if it.cuped not in self._filled:
            self._filled[it.cuped] = variables.mean_filled(self.units, it.cuped)
        covariates = (*adjustment.covariates, self._filled[it.cuped])
        return replace(adjustment, covariates=covariates) if it.regressed else Cuped(covariates)
