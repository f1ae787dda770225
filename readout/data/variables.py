"""A plan's metrics and covariates as variables to take moments of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from math import sqrt

import narwhals as nw
import numpy as np

from readout.data.columns import MISSING_LEVEL
from readout.data.ranks import Ranks
from readout.data.summing import Group, Variable
from readout.data.units import Units
from readout.errors import DataError, PlanError
from readout.plan.metrics import Cap, Metric
from readout.stats.quantiles import Ordered, quantile


@dataclass(frozen=True)
class Term:
    """A numeric column, or the indicator of one level of a column."""

    column: str
    level: str | None
    variable: Variable


def quantile_cap(nonzero: Ordered, share: float) -> float | None:
    """Zeros are left out of the quantile: on revenue that is 99% zeros, a 99th percentile would cap all of it."""
    return float(quantile(nonzero, share)) if nonzero.shape[0] else None


def cap_of(units: Units, column: str, stated: Cap) -> float | None:
    if stated.quantile is None:
        return stated.value
    variable = units.variable(column)
    cap = quantile_cap(Ranks(units.where(variable.values != 0), variable, stated.quantile), stated.quantile)
    if cap is not None and cap < 0:
        remedy = "This one would rewrite zeros too. Replace `cap_quantile` with `cap` and a value, or remove it."
        raise DataError.at(
            f'`cap_quantile` of "{column}"', expected="a cap above zero", found="one below", remedy=remedy
        )
    return cap


def outcome(units: Units, metric: Metric, caps: Sequence[float | None] = ()) -> Group:
    """The metric's column, or its numerator and denominator, each up to its cap."""
    fill = 0.0 if metric.missing == "zero" else None
    first, *rest = (_capped(units.variable(name, fill), cap) for name, cap in zip_longest(metric.columns, caps))
    if metric.among:
        first = among(first, str(metric.among), units.columns.holds(metric.among))
    return (first, *rest)


def index(units: Units, name: str, standard: Units) -> Variable:
    """The mean of the parts' z-scores, on their means and deviations among the `standard` units (Kling et al. 2007)."""
    metric = units.plan.metrics[name]
    parts = outcome(units, metric)
    whole = nw.all_horizontal(*(~it.values.is_null() for it in parts), ignore_nulls=False)
    found = standard.where(whole).moments([(it,) for it in parts], by_arm=False).moments
    values, reach = nw.lit(0.0, nw.Float64()), 0.0
    for column, part in zip(metric.columns, parts, strict=True):
        moments = found[part,][0, 0]
        mean, deviation = float(moments.mean[0]), sqrt(moments.along(np.ones(1)).square / max(moments.n - 1, 1))
        if not deviation:
            raise PlanError.at(
                f'"{column}" in the index {name}',
                expected="values that vary in the control arm",
                found="one value, or none",
                remedy="It has no z-score. Take it out of `columns`.",
            )
        weight = (-1 if column in metric.reverse else 1) / deviation / len(parts)
        values, reach = (
            values + (part.values - mean) * weight,
            reach + max(part.high - mean, mean - part.low) * abs(weight),
        )
    return Variable(f"the index {name}", values, -reach, reach, complete=all(it.complete for it in parts))


def _capped(variable: Variable, cap: float | None) -> Variable:
    if cap is None:
        return variable
    values = nw.when(variable.values > cap).then(nw.lit(cap)).otherwise(variable.values)
    low, high = min(variable.low, cap), min(variable.high, cap)
    return Variable(f"{variable.name} up to {cap}", values, low, high, complete=variable.complete)


def indicator(name: str, test: nw.Expr) -> Variable:
    """1 where the test holds, and 0 where it does not."""
    return Variable(name, test.cast(nw.Int32).cast(nw.Float64), 0.0, 1.0, binary=True)


def among(variable: Variable, name: str, test: nw.Expr) -> Variable:
    """The variable, empty wherever the test does not hold."""
    values = nw.when(test).then(variable.values)
    return replace(variable, name=f"{variable.name} among {name}", values=values, complete=False)


def where_one(variable: Variable, mark: Variable) -> Variable:
    """The variable times a 0/1 mark."""
    low, high = min(variable.low, 0), max(variable.high, 0)
    name, values = f"{variable.name} where {mark.name}", variable.values * mark.values
    return Variable(name, values, low, high, variable.binary, variable.complete)


def mean_filled(units: Units, name: str) -> Variable:
    variable = units.variable(name)
    if variable.complete:
        return variable
    pooled = units.moments([(variable,)], by_arm=False).moments[variable,]
    return units.variable(name, float(pooled.mean[0, 0, 0]))


def terms(units: Units, columns: Sequence[str]) -> list[Term]:
    """Every level gets an indicator, and so does being missing; a missing number counts as the mean."""
    found = []
    for name in columns:
        if units.columns.types[name] == "number":
            found.append(Term(name, None, mean_filled(units, name)))
            levels = [MISSING_LEVEL] if units.profile(name).missing else []
        else:
            levels = units.levels(name)
        for level in levels:
            found.append(Term(name, level, indicator(f"{name} is {level}", units.level(name) == level)))
    return found
