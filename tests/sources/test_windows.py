"""Random windows and takes against a plain loop on Python's own datetimes, across zones and clock changes."""

import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from fixtures import studies
from readout.analysis.crosscheck.sources import source_rows
from readout.analysis.crosscheck.unit_table import unit_table
from readout.data.table import Table
from readout.workflow.computation import Computation

# Each with a day on which its clocks change: by an hour, at midnight, by half an hour, or not at all.
ZONES = [
    ("America/Los_Angeles", "2026-03-08"),
    ("America/Los_Angeles", "2026-11-01"),
    ("Europe/Paris", "2026-10-25"),
    ("America/Santiago", "2026-09-06"),
    ("America/Santiago", "2026-04-05"),
    ("Australia/Lord_Howe", "2026-04-05"),
    ("Asia/Kathmandu", "2026-06-01"),
]
SPELLINGS = ["local", "offset", "utc", "typed", "date"]
TAKES = {
    "count": len,
    "any": lambda found: float(bool(found)),
    "sum": lambda found: math.fsum(value for _, value in found),
    "distinct": lambda found: len({value for _, value in found}),
    "mean": lambda found: math.fsum(value for _, value in found) / len(found),
    "min": lambda found: min(value for _, value in found),
    "max": lambda found: max(value for _, value in found),
    "first": lambda found: min(found)[1],
    "last": lambda found: max(found)[1],
    "days-to-first": lambda found: min(found)[0],
}


def cell(instant, zone, spelling):
    local = instant.astimezone(zone)
    spelled = {"local": local.replace(tzinfo=None), "offset": local, "utc": instant, "date": local.date()}
    return instant if spelling == "typed" else spelled[spelling].isoformat()


def days_between(assigned, happened, zones, same_day):
    """From the cells alone, by the manual's rules."""
    first, second = (it if isinstance(it, datetime) else datetime.fromisoformat(it) for it in (assigned, happened))
    dated = [isinstance(it, str) and len(it) == 10 for it in (assigned, happened)]
    start, time = (
        it if it.tzinfo else it.replace(tzinfo=zone) for it, zone in zip((first, second), zones, strict=True)
    )
    if not (same_day or any(dated)):
        return (time.astimezone(UTC) - start.astimezone(UTC)) / timedelta(days=1)
    start = first if dated[0] else start.astimezone(zones[1]).replace(tzinfo=None)
    if same_day:
        start = datetime.combine(start.date(), datetime.min.time()) + timedelta(days=same_day == "before")
    return (time.astimezone(zones[1]).replace(tzinfo=None) - start) / timedelta(days=1)


@pytest.mark.parametrize("seed", range(35))
def test_every_take_in_a_random_window_is_what_a_loop_finds(seed):
    rng, (name, change) = np.random.default_rng(seed), ZONES[seed % len(ZONES)]
    zones = [ZoneInfo(ZONES[rng.integers(len(ZONES))][0] if seed % 4 == 0 else name), ZoneInfo(name)]
    spellings = rng.choice(SPELLINGS), SPELLINGS[seed % len(SPELLINGS)]
    same_day = rng.choice(["after", "before"]).item() if spellings[1] == "date" or seed % 6 == 0 else None

    def cells(side, count, days):
        """On the half hour, so that many fall on a window's edge, and in the hour that occurs twice."""
        steps = rng.integers(-48 * days, 48 * days, count).tolist()
        middle = datetime.fromisoformat(change).replace(tzinfo=UTC)
        return [cell(middle + step * timedelta(minutes=30), zones[side], spellings[side]) for step in steps]

    units = {"id": list(range(40)), "arm": ["control", "offer"] * 20, "y": 0.0, "at": cells(0, 40, 2)}
    amounts = np.where(rng.random(900) < 0.1, np.nan, rng.integers(-3, 9, 900) / 10)
    log = pd.DataFrame({"id": rng.integers(2, 45, 900), "t": cells(1, 900, 3), "amount": amounts})
    starts = rng.choice([-2, -0.5, 0, 0, 1], len(TAKES)).tolist()
    windows = {
        take: [start, start + rng.choice([0.25, 1, 2]).item()] for take, start in zip(TAKES, starts, strict=True)
    }
    of = {take: {} if take in ("count", "any", "days-to-first") else {"of": "amount"} for take in TAKES}
    events = {"path": "log.csv", "time": "t", "timezone": name} | ({"same_day": same_day} if same_day else {})
    plan = studies.plan_of(
        data={"path": "units.csv", "unit": "id", "assigned_at": "at", "timezone": zones[0].key},
        events={
            "log": events | {"columns": {take: {"take": take, "days": windows[take], **of[take]} for take in TAKES}}
        },
    )

    expected = {take: [] for take in TAKES}
    for unit, assigned in enumerate(units["at"]):
        own = [(days_between(assigned, t, zones, same_day), amount) for _, t, amount in log[log.id == unit].to_numpy()]
        for take, (start, end) in windows.items():
            found = [it for it in own if start <= it[0] < end and not (of[take] and math.isnan(it[1]))]
            expected[take].append(TAKES[take](found) if found or take in list(TAKES)[:4] else math.nan)

    study = Computation(plan, None, [], {"data": pd.DataFrame(units), "events.log": log})
    first = Table(study.units.engine, study.units.frame, study.units.columns, "id").to_pandas()
    second = unit_table(plan, source_rows(study.tables, None), {}).sort_index()
    for table in (first, second):
        for take, values in expected.items():
            assert table[take].tolist() == pytest.approx(values, nan_ok=True), take
