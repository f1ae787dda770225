"""How far a running experiment has come: who has enrolled, whose windows have ended, and when it will end."""

from collections import Counter
from math import ceil

import narwhals as nw
import numpy as np

from readout.data.clocks import DAY, date_of, micros
from readout.data.units import Units
from readout.plan.spellings import time_span
from readout.results.gates import Enrolment

RECENT_DAYS = 7


def enrolment(units: Units) -> Enrolment | None:
    if not units.assembled.assigned:
        return None
    counts = units.enrolled.counts(units.enrolment_day, nw.col("_unfinished"))
    by_day = Counter[int]()
    for (day, _), count in counts.items():
        if day is not None:
            by_day[day] += count
    last = _last_day(units, by_day)
    return Enrolment(
        enrolled=sum(counts.values()),
        mature=sum(count for (_, unfinished), count in counts.items() if not unfinished),
        expected_end=None if last is None else date_of(last + ceil(units.plan.follow_up)).isoformat(),
        silent_days=_silent_days(units),
    )


def _last_day(units: Units, by_day: dict[int, int]) -> int | None:
    """Of enrolment: the plan's `ends`, or the day on which the planned size is reached, whichever comes first."""
    looks, gates, assigned = units.plan.looks, units.plan.gates, units.assembled.assigned
    stated = [micros(time_span(looks.ends)[0]) // DAY] if looks and looks.ends else []
    # Those are days in UTC, which a local day may be one ahead of.
    days = [day for day in by_day if assigned and day <= assigned.sound_days[-1] + 1]
    if not days:
        return min(stated, default=None)
    size, so_far = looks.units if looks else gates.min_units or gates.rows or 0, np.cumsum([by_day[it] for it in days])
    if so_far[-1] >= size:
        return min([*stated, days[np.searchsorted(so_far, size)] if looks else days[-1]])
    # The export may have cut its last day short.
    whole = days[:-1] or days
    since = max(whole[-1] - RECENT_DAYS + 1, whole[0])
    rate = sum(by_day[it] for it in whole if it >= since) / (whole[-1] - since + 1)
    return min([*stated, whole[-1] + ceil((size - so_far[len(whole) - 1]) / rate)])


def has_ended(units: Units) -> bool:
    """Whether the data reaches the plan's `ends`, with every enrolled unit's windows ended. No clock is read."""
    assigned, end = units.assembled.assigned, _end(units)
    if not assigned or end is None:
        return False
    if reaches := [log.through for log in units.assembled.logs.values() if log.events.follow_up]:
        covered = all(it is not None and it >= assigned.clock.instant(end) for it in reaches)
        return covered and units.enrolled.size == units.size
    # With no log to vouch for the date, a pause no longer than any before it does.
    return assigned.latest is not None and assigned.latest + assigned.longest_pause >= end


def _end(units: Units) -> int | None:
    """The first moment after `ends`, as `assigned_at` would hold it."""
    looks, assigned = units.plan.looks, units.assembled.assigned
    if not (looks and looks.ends and assigned):
        return None
    return assigned.clock.held(time_span(looks.ends)[1], "`ends` under [looks]") + 1


def _silent_days(units: Units) -> int | None:
    """For a test that only its events end: the whole days without a unit before `ends`, if no pause was as long."""
    looks, assigned, end = units.plan.looks, units.assembled.assigned, _end(units)
    if not (looks and assigned and assigned.latest and end and units.size < looks.units and has_ended(units)):
        return None
    return (end - assigned.latest) // DAY if end - assigned.latest > max(assigned.longest_pause, DAY) else None
