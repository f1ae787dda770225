"""Columns of the unit table that are made from a table of events."""

import operator
from datetime import datetime
from functools import reduce
from typing import Any

import narwhals as nw

from readout.data.engines import Frame
from readout.data.summing import folds
from readout.data.table import Table, refuse_near_misses
from readout.errors import DataError
from readout.plan import roles
from readout.plan.columns import EventColumn, Events
from readout.plan.schema import Plan
from readout.plan.spellings import time_span


def with_events(units: Table, plan: Plan, name: str, log: Table) -> Frame:
    """The units with this table's columns, which join `units.columns`, and with open windows in `_unfinished`."""
    events, where = plan.events[name], f"[events.{name}]"
    refuse_near_misses(log, roles.event_conditions(events))
    facts = _facts(log, events, where)
    start = _start(units, plan.data.assigned_at, events)
    ids = units.frame.select(_unit_row="_row", _unit=units.columns[units.unit or ""], _start=start)
    # Outside this process `_row` is the id's key, which an id's rows share until an exclusion removes all but one.
    keys = ["_unit_row", "_start"] if plan.data.engine != "duckdb" and plan.exclusions else ["_unit_row"]
    ids = ids.unique() if "_start" in keys else ids
    joined = log.frame.drop("_key").join(ids, left_on=log.columns.aliases[log.unit or ""], right_on="_unit")
    time = log.columns[events.time] if events.time and plan.data.assigned_at else None
    began = nw.col("_start")
    _refuse_other_spellings(log, ids, where)
    if facts["rows"] and not _any(log, joined) and _any(units, ids):
        remedy = "Check `unit`, and that both tables spell ids alike."
        raise DataError.at(where, expected="ids that [data] also has", found="none", remedy=remedy)
    dates_only = facts.get("timed") == 0 and not events.same_day
    if time is not None and dates_only and _any(log, joined.filter(time < began, time == _day_of(began))):
        raise DataError.at(
            f'{where}, column "{events.time}"',
            expected="times that tell whether an event on the day of assignment came after it",
            found="dates alone",
            remedy=f'Set `same_day = "after"` or `"before"` under {where} in plan.toml.',
        )

    terms: dict[str, nw.Expr] = {}
    made = []
    for column, rule in events.columns.items():
        alias, counted = units.columns.add(column, "number"), _counted(log, rule, time)
        value = log.columns[rule.of] if rule.of else nw.lit(1.0, nw.Float64())
        bound = facts[log.columns.aliases[rule.of]] or 0 if rule.of else 1
        # With two folds, 9.99 among a million events may total a hair less, and fail `at_least = 9.99`.
        parts = folds(nw.when(counted).then(value), bound, facts["rows"], 3 if rule.of else 1)
        parts_by_name = {f"{alias}_{at}": part for at, part in enumerate(parts)}
        blank = nw.when(counted & value.is_null()).then(1)
        terms |= parts_by_name | {f"{alias}_blank": blank}
        total = reduce(operator.add, map(nw.col, reversed(parts_by_name))).fill_null(0.0)
        total = (total > 0).cast(nw.Int32).cast(nw.Float64) if rule.take == "any" else total
        # An event with no amount leaves its unit's total unknown, which the metric's `missing` then governs.
        made.append(nw.when(nw.col(f"{alias}_blank").fill_null(0) == 0).then(total).alias(alias))
    totals = joined.select(*keys, **terms).group_by(*keys).agg(nw.col(*terms).sum())
    frame = units.frame.with_columns(_unit_row=nw.col("_row"), _start=start).join(totals, on=keys, how="left")
    frame = frame.with_columns(*made).drop("_unit_row", "_start")
    if days := max(rule.days or 0 for rule in events.columns.values()):
        through = _through(events, facts["last"])
        unfinished = (_days_after(start, days) > nw.lit(through)).fill_null(False) if through else nw.lit(True)
        frame = frame.with_columns(_unfinished=nw.col("_unfinished") | unfinished)
    return frame.drop(*terms)


def _days_after(time: nw.Expr, days: float) -> nw.Expr:
    return time.dt.offset_by(f"{int(days)}d").dt.offset_by(f"{round(days % 1 * 86_400)}s")


def _day_of(time: nw.Expr) -> nw.Expr:
    return time.dt.truncate("1d")


def _any(table: Table, frame: Frame) -> bool:
    return bool(table.engine.row(frame.head(1), {"rows": nw.len()})["rows"])


def _start(units: Table, assigned_at: str | None, events: Events) -> nw.Expr:
    """When each unit's window opens."""
    if not assigned_at:
        return nw.lit(0)
    start = units.columns[assigned_at]
    return _days_after(_day_of(start), int(events.same_day == "before")) if events.same_day else start


def _through(events: Events, last_event: datetime | None) -> datetime | None:
    """The first moment that the export may not cover."""
    if not events.complete_through:
        return last_event
    _, end = time_span(events.complete_through)
    return min(end, datetime.max - end.resolution) + end.resolution


def _counted(log: Table, rule: EventColumn, time: nw.Expr | None) -> nw.Expr:
    """Whether an event meets the column's conditions and lies in its unit's window."""
    counted = log.columns.holds(rule.where) if rule.where else nw.lit(True)
    if time is None:
        return counted
    start = nw.col("_start")
    return counted & (time >= start) & (time < _days_after(start, rule.days) if rule.days else True)


def _facts(log: Table, events: Events, where: str) -> dict[str, Any]:
    """The number of events, the largest size of each amount, and the last time. An event with no time is refused."""
    amounts = [rule.of for rule in events.columns.values() if rule.of]
    asked = {"rows": nw.len()} | {log.columns.aliases[name]: log.columns[name].abs().max() for name in amounts}
    if events.time:
        time = log.columns[events.time]
        timed = (time != _day_of(time)).cast(nw.Int32).max()
        asked |= {"last": time.max(), "timed": timed, "untimed": time.null_count()}
    facts = log.engine.row(log.frame, asked)
    if facts.get("untimed"):
        where, found = f'{where}, column "{events.time}"', f"{facts['untimed']:,} empty"
        raise DataError.at(where, expected="a time for each event", found=found, remedy="Fill them in, or remove them.")
    return facts


def _refuse_other_spellings(log: Table, ids: Frame, where: str) -> None:
    """A spreadsheet drops the zeros of 007 in one file and not the other, and that unit would have no events."""

    def loose(column: str) -> nw.Expr:
        cells = nw.col(column)
        is_address = cells.str.contains("@", literal=True)
        return nw.when(is_address).then(cells.str.to_lowercase()).otherwise(cells.str.replace_all(r"^0+|\.0+$", ""))

    named = log.frame.select(_stray=log.columns[log.unit or ""]).drop_nulls()
    strays = named.join(ids, left_on="_stray", right_on="_unit", how="anti").with_columns(_loose=loose("_stray"))
    pairs = strays.join(ids.select("_unit", _loose=loose("_unit")), on="_loose").select("_stray", "_unit")
    for pair in log.engine.collect(pairs.sort("_stray", "_unit").head(1)).to_pylist():
        expected, remedy = f'the id "{pair["_unit"]}", as in [data]', "Export both tables with ids spelled alike."
        raise DataError.at(where, expected=expected, found=f'"{pair["_stray"]}"', remedy=remedy)
