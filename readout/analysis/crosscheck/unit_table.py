"""The table of units from the source tables, as docs/data.md defines it: events, derived columns, exclusions."""

import operator
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from functools import partial, reduce
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from readout.analysis.crosscheck.event_columns import Column, Windows, event_columns
from readout.plan import roles
from readout.plan.columns import Condition, Derived, Exclusion, spelled
from readout.plan.schema import Plan
from readout.plan.spellings import TRUTHS, cells_equal_to, time_span


def unit_table(plan: Plan, sources: Mapping[str, pd.DataFrame], reached: Mapping[str, int | None]) -> pd.DataFrame:
    """One row for each unit that remains.

    `sources` holds each table by its section, indexed by row position, and with a zone on the times that had one.
    `reached` is the instant up to which each table of events is complete, which a sample of it cannot show.
    """
    data, of_events = plan.data, roles.made_from(plan, roles.event_columns(plan))
    units = loaded = _with_derived(plan, sources["data"], plan.derived.keys() - of_events)
    analysed, rules = pd.Series(True, units.index), list(plan.exclusions)
    # These go first, so that an id's events are not matched with each of its rows.
    while rules and of_events.isdisjoint(it.column for it in rules[0].when or []):
        units = units.loc[~_excluded(plan, units, rules.pop(0), loaded)]
    for name, events in plan.events.items():
        log, windows = sources[f"events.{name}"], None
        if events.time and data.assigned_at:
            windows = Windows(plan, events, loaded[data.assigned_at], log[events.time])
            if plan.looks and events.follow_up:
                analysed &= windows.have_ended(reached[name] or 0).to_numpy()
        meets = partial(holds, zone=events.timezone or data.timezone)
        made = event_columns(units[data.unit or ""], events, log[events.unit or data.unit or ""], log, windows, meets)
        units = pd.concat([units, made], axis="columns")
    units = _with_derived(plan, units, of_events)
    if plan.looks and plan.looks.ends and data.assigned_at:
        in_time = holds(loaded, [Condition(column=data.assigned_at, at_most=plan.looks.ends)], data.timezone)
        analysed &= in_time.to_numpy(bool, na_value=False)
    for rule in rules:
        units = units.loc[~_excluded(plan, units, rule, loaded)]
    return units[analysed[units.index]]


def _with_derived(plan: Plan, units: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    for name in (name for name in roles.derivation_order(plan) if name in names):
        units = pd.concat([units, _derived(units, plan.derived[name], plan.data.timezone).rename(name)], axis="columns")
    return units


def holds(table: pd.DataFrame, conditions: list[Condition], zone: str | None = None) -> Column:
    """Whether all conditions hold, in three-valued logic: NA where an empty cell leaves it open."""
    return reduce(operator.and_, (_meets(table[it.column], it, ZoneInfo(zone or "UTC")) for it in conditions))


def _like(cells: Column, moment: datetime, zone: ZoneInfo) -> datetime:
    """With a zone if the cells have one, and else as a clock in theirs shows it."""
    if cells.dt.tz is not None:
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    return moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment


def _meets(cells: Column, condition: Condition, zone: ZoneInfo) -> Column:
    test, value = condition.test
    if test == "missing":
        return (cells.isna() == value).astype("boolean")
    if is_datetime64_any_dtype(cells):
        # A date stands for its whole day, so each value is a span.
        spans: list[Any] = [[_like(cells, end, zone) for end in time_span(spelled(it))] for it in condition.values]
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


def _derived(units: pd.DataFrame, rule: Derived, zone: str | None) -> Column:
    if rule.when:
        return holds(units, rule.when, zone).astype(float)
    if rule.cases:
        tests = [holds(units, case.when, zone) for case in rule.cases]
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
        if isinstance(value, pd.Timestamp):
            return str(value.tz_localize(None)).rstrip("0" if value.microsecond else "")
        return str(value)

    return cells.map({value: label(value) for value in cells.dropna().unique()}).astype("str")


def _excluded(plan: Plan, units: pd.DataFrame, exclusion: Exclusion, loaded: pd.DataFrame) -> Any:
    """Which of the remaining rows the rule removes."""
    data, arm = plan.data, plan.design.arm
    if exclusion.when:
        return holds(units, exclusion.when, data.timezone).to_numpy(bool, na_value=False)
    ids = units[data.unit or ""]
    if after := roles.after_the_test(plan):
        loaded = loaded[~holds(loaded, after, data.timezone).to_numpy(bool, na_value=False)]
    if exclusion.repeats == "drop-all":
        during = ids[ids.index.isin(loaded.index)]
        return ids.isin(during[during.duplicated()]) & ids.notna()
    earliest_first = units.sort_index()
    if data.assigned_at:
        earliest_first = earliest_first.sort_values(data.assigned_at, kind="stable", na_position="first")
    removed = ids[earliest_first.index].duplicated().reindex(units.index)
    if exclusion.repeats == "drop-crossovers":
        arms = loaded[loaded[arm].isin(plan.design.arms)].groupby(data.unit or "")[arm].nunique()
        removed |= ids.isin(arms.index[arms > 1])
    return removed & ids.notna()
