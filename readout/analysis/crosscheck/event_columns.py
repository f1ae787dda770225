"""Each unit's columns from its events, by pandas, as docs/data.md defines them."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from readout.plan.columns import Condition, EventColumn, Events
from readout.plan.schema import Plan

Column: TypeAlias = "pd.Series[Any]"
ONE_DAY = pd.Timedelta(days=1)


def in_utc(times: Column, zone: str | None) -> Column:
    """A time that occurs twice is the first, and one that is skipped has the offset before it."""
    if times.dt.tz is None and zone:
        first = np.ones(len(times), bool)
        placed = times.dt.tz_localize(zone, ambiguous=first, nonexistent="NaT")
        # A day earlier, the clocks had not changed.
        skipped = (times - ONE_DAY).dt.tz_localize(zone, ambiguous=first, nonexistent="NaT") + ONE_DAY
        times = placed.fillna(skipped)
    return times if times.dt.tz is None else times.dt.tz_convert("UTC").dt.tz_localize(None)


def on_the_wall(times: Column, own_zone: str | None, zone: str | None) -> Column:
    """What a clock in `zone` shows. A date is the same date everywhere."""
    plain = times.dt.tz_localize(None)
    if _are_dates(plain) or (times.dt.tz is None and own_zone == zone):
        return plain
    return in_utc(times, own_zone).dt.tz_localize("UTC").dt.tz_convert(zone or "UTC").dt.tz_localize(None)


def _are_dates(times: Column) -> bool:
    return bool((times.dropna() == times.dropna().dt.floor("D")).all())


class Windows:
    """When each unit's day 0 begins, and when each event happened, on one clock."""

    def __init__(self, plan: Plan, events: Events, assigned: Column, happened: Column) -> None:
        self._zone = zone = events.timezone or plan.data.timezone
        self._by_calendar = bool(events.same_day) or any(
            _are_dates(on_the_wall(times, own, own))
            for times, own in ((assigned, plan.data.timezone), (happened, zone))
        )
        if self._by_calendar:
            self.start, self.happened = (
                on_the_wall(assigned, plan.data.timezone, zone),
                on_the_wall(happened, zone, zone),
            )
        else:
            self.start, self.happened = in_utc(assigned, plan.data.timezone), in_utc(happened, zone)
        if events.same_day:
            self.start = self.start.dt.floor("D") + ONE_DAY * int(events.same_day == "before")
        self._end = self.start + _span(events.follow_up)

    def have_ended(self, through: int) -> Column:
        """By this instant, in microseconds from 1970."""
        reached = pd.Timestamp(through, unit="us", tz="UTC")
        return self._end <= reached.tz_convert(self._zone if self._by_calendar and self._zone else "UTC").tz_localize(
            None
        )


def _span(days: float) -> pd.Timedelta:
    return pd.Timedelta(round(days * 86_400), "s").as_unit("s")


def event_columns(
    ids: Column,
    events: Events,
    owners: Column,
    log: pd.DataFrame,
    windows: Windows | None,
    holds: Callable[[pd.DataFrame, list[Condition]], Column],
) -> pd.DataFrame:
    """`ids` are the units' and `owners` the events'. An id with two rows has its events in both."""
    units = pd.DataFrame({"id": ids.array, "unit": np.arange(len(ids))}).dropna()
    pairs = units.merge(pd.DataFrame({"id": owners.array, "event": np.arange(len(log))}), on="id")
    unit, event = pairs["unit"].to_numpy(), pairs["event"].to_numpy()
    joined = pd.DataFrame({"unit": unit, "time": log[events.time].array[event] if events.time else 0})
    if windows:
        joined["time"] = windows.happened.to_numpy()[event] - windows.start.to_numpy()[unit]
    made = {}
    for name, rule in events.columns.items():
        counted = joined.assign(value=log[rule.of].array[event] if rule.of else 1)
        if rule.where:
            counted = counted[holds(log, rule.where).to_numpy(bool, na_value=False)[event]]
        if windows:
            counted = counted[counted["time"] >= _span(rule.start)]
            counted = counted[counted["time"] < _span(rule.end)] if rule.days else counted
        taken = _taken(rule, counted.dropna(subset="value")).reindex(range(len(ids))).astype(float)
        made[name] = (taken.fillna(0) if rule.take in ("count", "sum", "any", "distinct") else taken).to_numpy()
    return pd.DataFrame(made, index=ids.index)


def _taken(rule: EventColumn, counted: pd.DataFrame) -> Column:
    if rule.take == "days-to-first":
        waits: Column = counted["time"].dt.total_seconds() / 86_400
        return waits.groupby(counted["unit"]).min()
    if rule.take in ("sum", "mean"):
        # Rounded once, so that a total on the limit of a condition does not depend on the events' order.
        sizes, amounts = counted.groupby("unit").size(), counted.sort_values("unit")["value"].tolist()
        totals = [math.fsum(amounts[end - size : end]) for end, size in zip(sizes.cumsum(), sizes, strict=True)]
        return pd.Series(totals, sizes.index, float) / (sizes if rule.take == "mean" else 1)
    ordered = counted.sort_values(["time", "value"]) if rule.take in ("first", "last") else counted
    return ordered.groupby("unit")["value"].agg({"any": "max", "distinct": "nunique"}.get(rule.take, rule.take))
