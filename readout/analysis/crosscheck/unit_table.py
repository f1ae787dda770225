"""The table of units from the source tables, as docs/data.md defines it: events, derived columns, exclusions."""

import math
import operator
from collections.abc import Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from readout.plan import roles
from readout.plan.columns import Condition, Derived, Events, Exclusion, spelled
from readout.plan.schema import Plan
from readout.plan.spellings import TRUTHS, cells_equal_to, time_span

Column: TypeAlias = "pd.Series[Any]"


def unit_table(plan: Plan, sources: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One row for each unit that remains. `sources` holds each table by its section, indexed by row position."""
    units = sources["data"]
    for name, events in plan.events.items():
        units = pd.concat([units, _event_columns(plan, units, events, sources[f"events.{name}"])], axis="columns")
    for name in roles.derivation_order(plan):
        units = pd.concat([units, _derived(units, plan.derived[name]).rename(name)], axis="columns")
    for exclusion in plan.exclusions:
        units = units.loc[~_excluded(plan, units, exclusion)]
    return units


def holds(table: pd.DataFrame, conditions: list[Condition]) -> Column:
    """Whether all conditions hold, in three-valued logic: NA where an empty cell leaves it open."""
    return reduce(operator.and_, (_meets(table[it.column], it) for it in conditions))


def _meets(cells: Column, condition: Condition) -> Column:
    test, value = condition.test
    if test == "missing":
        return (cells.isna() == value).astype("boolean")
    if is_datetime64_any_dtype(cells):
        # A date stands for its whole day, so each value is a span.
        spans: list[tuple[Any, Any]] = [time_span(spelled(it)) for it in condition.values]
        equal = reduce(operator.or_, (cells.between(*span) for span in spans))
    elif is_numeric_dtype(cells):
        spans = [(float(TRUTHS.get(spelled(it).lower(), it)),) * 2 for it in condition.values]
        equal = cells.isin([number for number, _ in spans])
    else:
        equal = cells.isin([cell for it in condition.values for cell in cells_equal_to(it)])
    match test:
        case "is_" | "one_of":
            met = equal
        case "is_not" | "not_one_of":
            met = ~equal
        case "above" | "at_most":
            met = (cells > spans[0][1]) == (test == "above")
        case _:
            met = (cells < spans[0][0]) == (test == "below")
    return met.astype("boolean").mask(cells.isna())


def _event_columns(plan: Plan, units: pd.DataFrame, events: Events, log: pd.DataFrame) -> pd.DataFrame:
    """Each unit's count, sum or indicator of the events in its window. An id with two rows has them in both."""
    unit = plan.data.unit or ""
    owners = pd.DataFrame({"id": units[unit].array, "unit": np.arange(len(units))}).dropna()
    pairs = owners.merge(pd.DataFrame({"id": log[events.unit or unit].array, "event": np.arange(len(log))}), on="id")
    owner, log = pairs["unit"].to_numpy(), log.iloc[pairs["event"].to_numpy()]
    elapsed = None
    if events.time and plan.data.assigned_at:
        start = units[plan.data.assigned_at]
        if events.same_day:
            start = start.dt.floor("D") + pd.Timedelta(days=int(events.same_day == "before"))
        elapsed = log[events.time].to_numpy() - start.to_numpy()[owner]
    made = {}
    for name, rule in events.columns.items():
        counted = holds(log, rule.where).to_numpy(bool, na_value=False) if rule.where else np.ones(len(log), bool)
        if elapsed is not None:
            counted = counted & (elapsed >= np.timedelta64(0, "s"))
            if rule.days:
                counted &= elapsed < np.timedelta64(round(rule.days * 86_400), "s")
        counts = np.bincount(owner[counted], minlength=len(units))
        if rule.of:
            # Rounded once, so that a total on the limit of a condition does not depend on the events' order.
            amounts = log[rule.of].to_numpy()[counted][np.argsort(owner[counted])].tolist()
            made[name] = np.array([math.fsum(amounts[a:b]) for a, b in pairwise([0, *counts.cumsum().tolist()])])
        else:
            made[name] = counts > 0 if rule.take == "any" else counts
    return pd.DataFrame(made, index=units.index, dtype=float)


def _derived(units: pd.DataFrame, rule: Derived) -> Column:
    if rule.when:
        return holds(units, rule.when).astype(float)
    if rule.cases:
        tests = [holds(units, case.when) for case in rule.cases]
        none_holds = ~reduce(operator.or_, tests)
        labels = pd.Series(rule.otherwise, units.index, dtype="str").where(none_holds.fillna(False))
        for case, test in zip(rule.cases[::-1], tests[::-1], strict=True):
            labels = labels.mask(test.fillna(False), case.label)
        return labels
    if rule.cross:
        return reduce(lambda a, b: a + ", " + b, (f"{name}=" + _labels(units[name]) for name in rule.cross))
    first, *others = (units[name].astype(float) for name, _ in rule.inputs)
    if rule.quotient:
        return first / others[0].where(others[0] != 0)
    return reduce(operator.add if rule.sum else operator.mul if rule.product else operator.sub, others, first)


def _labels(cells: Column) -> Column:
    """The cells as text: whole numbers without a decimal point, and times without trailing zeros."""

    def label(value: Any) -> str:
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        return str(value).rstrip("0") if isinstance(value, pd.Timestamp) and value.microsecond else str(value)

    return cells.map({value: label(value) for value in cells.dropna().unique()}).astype("str")


def _excluded(plan: Plan, units: pd.DataFrame, exclusion: Exclusion) -> Any:
    """Which of the remaining rows the rule removes."""
    if exclusion.when:
        return holds(units, exclusion.when).to_numpy(bool, na_value=False)
    ids = units[plan.data.unit or ""]
    if exclusion.repeats == "drop-all":
        return ids.duplicated(keep=False) & ids.notna()
    earliest_first = units.sort_index()
    if plan.data.assigned_at:
        earliest_first = earliest_first.sort_values(plan.data.assigned_at, kind="stable", na_position="first")
    return ids[earliest_first.index].duplicated().reindex(units.index) & ids.notna()
