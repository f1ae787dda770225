"""A column of times by day: whether it holds dates alone, and how far it reaches."""

from functools import cached_property

import narwhals as nw
import numpy as np

from readout.data.clocks import DAY, Clock, Conversion, converted, day_of, has_literal, time_literal
from readout.data.distinct import distinct
from readout.data.engines import Engine, Frame

# A day with less than this share of a usual day's events, or no more than that share of all after a long silence.
THIN_DAY, STRAY_SHARE = 0.01, 0.05
SILENT_DAYS, SILENT_GAPS = 7, 10
HOUR = DAY // 24


class Timeline:
    """Of the column `time`. Its `frame` also has that as microseconds on `clock`, under the name `micros`."""

    def __init__(self, engine: Engine, frame: Frame, time: str, micros: str, clock: Clock) -> None:
        self.clock, self.frame, self._engine = clock, engine.with_micros(frame, time, micros), engine
        self._moments, self._times = nw.col(time), nw.col(micros)
        marked = self.frame.select(day=day_of(self._times), last=self._times)
        rows = engine.in_order(marked.group_by("day").agg(nw.len(), nw.col("last").max()), ["day"]).to_pylist()
        timed = [it for it in rows if it["day"] is not None]
        self.days, self._counts = [it["day"] for it in timed], [it["len"] for it in timed]
        self.untimed = sum(it["len"] for it in rows if it["day"] is None)
        self._midnights = all(it["last"] == it["day"] * DAY for it in timed)

    def on_days(self, first: int, last: int) -> nw.Expr:
        """A test of the column as it is stored, so that an engine can skip the parts of a file that lie outside."""
        times = first * DAY, (last + 1) * DAY
        if all(map(has_literal, times)):
            return (self._moments >= time_literal(times[0])) & (self._moments < time_literal(times[1]))
        return (self._times >= times[0]) & (self._times < times[1])

    def on(self, conversion: Conversion) -> nw.Expr:
        return converted(self._times, self.days, conversion)

    @cached_property
    def dates_only(self) -> bool:
        if self._midnights or not (self.clock.zoned and self.clock.timezone):
            return self._midnights
        return not self._engine.any(self.frame.filter(self.on(self.clock.local) % DAY != 0))

    def local_to(self, other: Clock) -> Conversion:
        """To what a clock in the other's zone shows. A date is the same date everywhere."""
        if self._midnights or (not self.clock.zoned and self.clock.timezone == other.timezone):
            return lambda time: time
        return lambda time: other.to_local(self.clock.instant(time))

    @cached_property
    def sound_days(self) -> list[int]:
        """Without stray days: those of wrong clocks, and of codes such as 2099-01-01."""
        days, counts = np.array(self.days), np.array(self._counts)
        if len(days) < 2:
            return self.days
        ranked = np.sort(counts)
        usual = ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)]
        days, counts = days[counts >= THIN_DAY * usual], counts[counts >= THIN_DAY * usual]
        gaps, after = np.diff(days), counts.sum() - counts.cumsum()[:-1]
        silent = gaps > max(SILENT_DAYS, SILENT_GAPS * np.median(gaps) if len(gaps) > 2 else 0)
        strays = np.flatnonzero(silent & (after <= STRAY_SHARE * counts.sum()))
        return [int(day) for day in days[: strays[0] + 1 if len(strays) else None]]

    @cached_property
    def latest(self) -> int | None:
        """The last time but one on its sound days, so that no single row sets it."""
        if not (days := self.sound_days):
            return None
        recent = self.frame.filter(self.on_days(days[-2:][0], days[-1])).select(time=self._times)
        last = self._engine.collect(recent.sort("time", descending=True).head(2))["time"].to_pylist()
        return int(min(last)) if len(last) == 2 else None

    @cached_property
    def longest_pause(self) -> int:
        """Between its times, rounded up to hours. A single day shows none, and counts as a pause of a day."""
        if len(days := self.sound_days) < 2:
            return DAY
        sound = self.frame.filter(self.on_days(days[0], days[-1])).select(hour=self._times - self._times % HOUR)
        hours = self._engine.in_order(distinct(sound), ["hour"])
        return int(np.diff(hours["hour"].to_numpy()).max()) + HOUR
