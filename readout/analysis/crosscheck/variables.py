"""The numbers that estimators take, from the table of units: outcomes, covariate terms and segment levels."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from readout.plan.metrics import Cap, Metric

Array: TypeAlias = NDArray[Any]
MISSING_LEVEL = "(missing)"


def outcomes(units: pd.DataFrame, metric: Metric, control: Array) -> list[Array]:
    """A metric's variables before any cap. NaN marks a unit to leave out, and `control` the control arm's.

    They are its column, its numerator and denominator, its index, or its time and event as censored at the horizon.
    """
    cells = units[metric.needed].astype(float)
    cells = cells.fillna(0) if metric.missing == "zero" else cells
    if metric.parts:
        reference = cells[control].dropna()
        scores = (cells - reference.mean()) / reference.std()
        return [(scores * np.where(cells.columns.isin(metric.reverse), -1, 1)).to_numpy().mean(1)]
    if metric.time and metric.event and metric.horizon:
        time = units[metric.time].astype(float).fillna(metric.horizon).to_numpy()
        return [np.minimum(time, metric.horizon), cells[metric.event].to_numpy() * (time <= metric.horizon)]
    return list(cells.to_numpy().T)


def capped(values: Array, stated: Cap) -> Array:
    """Winsorized at `cap`, or at the `cap_quantile` of the non-zero values in all arms."""
    cap = stated.value
    if stated.quantile is not None and (nonzero := values[np.abs(values) > 0]).size:
        cap = float(np.quantile(nonzero, stated.quantile))
    return values if cap is None else np.minimum(values, cap)


def mean_imputed(units: pd.DataFrame, name: str) -> Array:
    column = units[name].astype(float)
    return column.fillna(column.mean()).fillna(0).to_numpy()


def covariate_terms(units: pd.DataFrame, names: Sequence[str]) -> list[Array]:
    """A number, mean-imputed, with an indicator of its being missing; or an indicator for each level of a category."""
    terms = []
    for name in names:
        column = units[name]
        if is_numeric_dtype(column):
            terms.append(mean_imputed(units, name))
            terms += [column.isna().to_numpy(float)] if column.hasnans else []
        else:
            column = column.mask(column == MISSING_LEVEL)
            terms += list(pd.get_dummies(column, dummy_na=column.hasnans).to_numpy(float).T)
    return terms


def moderator(units: pd.DataFrame, name: str, order: Sequence[str] | None) -> Array:
    """Of two levels, 1 at the higher and 0 at the lower; of a number with more, its values. `order` is for text."""
    column = units[name]
    if column.nunique() != 2:
        return column.to_numpy(float)
    stated = order if order and not is_numeric_dtype(column) else None
    higher = max(column.unique(), key=stated.index) if stated else max(column.unique())
    return np.asarray(column == higher, float)


def levels(units: pd.DataFrame, name: str) -> Callable[[str], Array]:
    """From a segment's label to the positions of its units. Engines spell numbers differently, so labels are parsed."""
    column = units[name].dt.tz_localize(None) if is_datetime64_any_dtype(units[name]) else units[name]
    parse = float if is_numeric_dtype(column) else pd.Timestamp if is_datetime64_any_dtype(column) else str
    codes, values = pd.factorize(column.mask(column == MISSING_LEVEL))
    positions = pd.Series(codes).groupby(codes).indices
    by_value = {value: positions[code] for code, value in enumerate(values)}

    def level(label: str) -> Array:
        found = positions.get(-1) if label == MISSING_LEVEL else by_value.get(parse(label))
        return np.asarray([] if found is None else found, int)

    return level
