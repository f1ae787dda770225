"""Each unit's columns from its events, by pandas, as docs/data.md defines them."""

import math
from collections.abc import Callable
from itertools import islice
from typing import Any, Literal, TypeAlias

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
    moments = times.dropna().to_numpy()
    return bool((moments == moments.astype("datetime64[D]")).all())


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
        zone = self._zone if self._by_calendar and self._zone else "UTC"
        return self._end <= pd.Timestamp(through, unit="us", tz="UTC").tz_convert(zone).tz_localize(None)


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
    # Ids are matched as numbers, which is several times as fast as text. An empty one is -1.
    codes = pd.factorize(pd.concat([ids, owners]))[0]
    units = pd.DataFrame({"id": codes[: len(ids)], "unit": np.arange(len(ids))})[codes[: len(ids)] >= 0]
    pairs = units.merge(pd.DataFrame({"id": codes[len(ids) :], "event": np.arange(len(log))}), on="id")
    pairs = pairs.sort_values("unit", kind="stable")
    unit, event = pairs["unit"].to_numpy(), pairs["event"].to_numpy()
    if windows:
        times = windows.happened.to_numpy()[event] - windows.start.loc[ids.index].to_numpy()[unit]
    else:
        times = in_utc(log[events.time], None).to_numpy()[event] if events.time else np.zeros(len(event))
    made = {}
    for name, rule in events.columns.items():
        counts = np.ones(len(event), bool)
        if rule.of:
            counts &= log[rule.of].notna().to_numpy()[event]
        if rule.where:
            counts &= holds(log, rule.where).to_numpy(bool, na_value=False)[event]
        if windows:
            counts &= times >= _span(rule.start).to_numpy()
            counts &= times < _span(rule.end).to_numpy() if rule.days else True
        kept = np.flatnonzero(counts)
        values = log[rule.of].array[event[kept]] if rule.of else 1
        counted = pd.DataFrame({"unit": unit[kept], "time": times[kept], "value": values}, copy=False)
        taken = _taken(rule, counted).reindex(range(len(ids))).astype(float)
        made[name] = (taken.fillna(0) if rule.take in ("count", "sum", "any", "distinct") else taken).to_numpy()
    return pd.DataFrame(made, index=ids.index)


def _taken(rule: EventColumn, counted: pd.DataFrame) -> Column:
    """`counted` is in the order of its units."""
    if rule.take == "days-to-first":
        waits: Column = counted.groupby("unit")["time"].min().dt.total_seconds() / 86_400
        return waits
    if rule.take in ("sum", "mean"):
        # Rounded once, so that a total on the limit of a condition does not depend on the events' order.
        sizes, amounts = counted.groupby("unit").size(), iter(counted["value"].to_numpy(float).data)
        totals = [math.fsum(islice(amounts, size)) for size in sizes.tolist()]
        return pd.Series(totals, sizes.index, float) / (sizes if rule.take == "mean" else 1)
    if rule.take in ("first", "last"):
        # Of events at one moment, the first is the least and the last is the greatest.
        end: Literal["min", "max"] = "min" if rule.take == "first" else "max"
        at_the_end = counted[counted["time"] == counted.groupby("unit")["time"].transform(end)]
        return at_the_end.groupby("unit")["value"].agg(end)
    return counted.groupby("unit")["value"].agg({"any": "max", "distinct": "nunique"}.get(rule.take, rule.take))
