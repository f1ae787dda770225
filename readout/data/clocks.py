"""Time zones. A column's times stay as they were read, and are put on a common clock only to be compared.

Arithmetic is on microseconds from 1970, and zones come from `zoneinfo`, so no engine's or machine's zone plays a part.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Literal
from zoneinfo import ZoneInfo

import narwhals as nw

from readout.data.step_functions import step_function
from readout.errors import DataError, ReadoutError

# Without an offset; in UTC; or with some other offset. The last two are held in UTC.
Written = Literal["local", "utc", "offset"]
Conversion = Callable[[int], int]

EPOCH, MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
SECOND, DAY = 10**6, 86_400 * 10**6


def micros(moment: datetime) -> int:
    """Of the time on its face, whatever its offset."""
    return (moment.replace(tzinfo=None) - EPOCH) // MICROSECOND


def moment_at(time: int) -> datetime:
    """Kept clear of the calendar's ends, so that an offset can be added."""
    return EPOCH + MICROSECOND * min(max(time, micros(datetime(1, 1, 3))), micros(datetime(9999, 12, 30)))


def date_of(day: int) -> date:
    return moment_at(day * DAY).date()


def span_of(days: float) -> int:
    return round(days * 86_400) * SECOND


def day_of(time: nw.Expr) -> nw.Expr:
    return (time / DAY).floor().cast(nw.Int64)


def has_literal(time: int) -> bool:
    """Whether `time_literal` is exact, as it is but for the calendar's ends."""
    return micros(moment_at(time)) == time


def time_literal(time: int) -> nw.Expr:
    """As text, since PySpark would read a datetime in this machine's zone."""
    return nw.lit(moment_at(time).isoformat(sep=" ")).cast(nw.Datetime("us"))


@dataclass(frozen=True)
class Clock:
    """Of one column of times."""

    written: Written | None = None
    """None where the column is empty."""
    timezone: str | None = None
    """As the plan names it for the column's table."""
    section: str = "data"

    @property
    def zoned(self) -> bool:
        return self.written in ("utc", "offset")

    @property
    def unplaced(self) -> bool:
        """Whether nothing says which instants its times are."""
        return self.written == "local" and not self.timezone

    @property
    def _zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone or "UTC")

    def to_utc(self, local: int) -> int:
        """A time that occurs twice is the first, and one that is skipped has the offset before it (RFC 5545)."""
        return local - (self._zone.utcoffset(moment_at(local)) or timedelta()) // MICROSECOND

    def to_local(self, instant: int) -> int:
        there = self._zone.fromutc(moment_at(instant).replace(tzinfo=self._zone))
        return instant + (there.utcoffset() or timedelta()) // MICROSECOND

    def instant(self, held: int) -> int:
        return held if self.zoned else self.to_utc(held)

    def local(self, held: int) -> int:
        return self.to_local(held) if self.zoned else held

    def held(self, moment: datetime, where: str) -> int:
        """A time of the plan's, as the column would hold it."""
        if (offset := moment.utcoffset()) is None:
            return self.to_utc(micros(moment)) if self.zoned else micros(moment)
        if self.unplaced:
            raise self.needs_zone(where, "a time with an offset, and cells without one")
        instant = micros(moment) - offset // MICROSECOND
        return instant if self.zoned else self.to_local(instant)

    @property
    def remedy(self) -> str:
        return (
            f"Name the zone of the times and dates that have no offset under [{self.section}] in plan.toml, "
            'as in `timezone = "Europe/Paris"` or `timezone = "UTC"`.'
        )

    def needs_zone(self, where: str, found: str) -> ReadoutError:
        return DataError.at(where, expected="times on one clock", found=found, remedy=self.remedy)


def converted(times: nw.Expr, days: Sequence[int], conversion: Conversion) -> nw.Expr:
    """A conversion between clocks as an expression, which is right for times on these days."""

    def shift(time: int) -> int:
        return conversion(time) - time

    edges = sorted({(day + step) * DAY for day in days for step in (0, 1)}) or [0]
    changes = []
    for start, end in pairwise(edges):
        if (after := shift(end)) != shift(start):
            seconds = range(start, end + 1, SECOND)
            changes.append(seconds[bisect_left(seconds, True, key=lambda time: shift(time) == after)])
    shifts = [shift(time) for time in (edges[0], *changes)]
    return times + step_function(times, changes, shifts) if any(shifts) else times
