"""Checks that, between two interim looks, rows and events were only added."""

from dataclasses import dataclass, field, replace

import narwhals as nw
import numpy as np

from readout.data.assembly import Tables
from readout.data.clocks import day_of
from readout.data.engines import Frame
from readout.data.table import Table
from readout.data.units import Units
from readout.results.fingerprints import EventFingerprint, Fingerprints
from readout.results.gates import DataIdentity
from readout.stats.hashing import PRIME
from readout.stats.moments import Array

EVENTS_A_BUCKET, MOST_BUCKETS, DAYS_OF_A_LARGE_TABLE = 8, 4_096, 64
# In a bucket of up to this many events, every subset can be tried for the earlier ones.
MOST_SEARCHED = 26


@dataclass
class Growth:
    changes: list[str] = field(default_factory=list)
    late_events: int = 0
    """Of the earlier look's units and times, which its export did not have yet."""
    unchecked: int = 0
    """Earlier events that only their number vouches for."""


def growth_since(earlier: DataIdentity, had: Fingerprints, tables: Tables) -> Growth:
    rows, events = earlier.tables["data"].rows, had.events or {}
    found = Growth(earlier.changes_to(DataIdentity(tables={"data": _first_rows(tables, rows).identity()})))
    ids = _known_rows(tables, rows, had.rows)
    if found.changes and had.rows and set(had.rows.columns) <= ids.columns.aliases.keys():
        _compare(late := Growth(), "data", had.rows, _bucketed(ids, ids, tables.plan.data.assigned_at, had.rows), ids)
        found = late if late.late_events and not late.changes else found
    for section, before in earlier.tables.items():
        table, fingerprint = tables.tables.get(section), events.get(section.removeprefix("events."))
        if not (table and section.startswith("events.")):
            continue
        if fingerprint and set(fingerprint.columns) <= table.columns.aliases.keys():
            time = tables.plan.events[section.removeprefix("events.")].time
            _compare(found, section, fingerprint, _bucketed(table, ids, time, fingerprint), table)
        elif (now := tables.identity.tables[section].rows) < before.rows:
            found.changes.append(f"[{section}] had {before.rows:,} events and has {now:,}")
        else:
            found.unchecked += before.rows
    return found


def _first_rows(tables: Tables, rows: int) -> Table:
    """They are first by `assigned_at`, or else in the file."""
    table, time = tables.tables["data"], tables.plan.data.assigned_at
    order = [table.columns.aliases[time], "_row"] if time else ["_row"]
    return replace(table, frame=table.frame.sort(*order).head(rows))


def _known_rows(tables: Tables, rows: int, shape: EventFingerprint | None) -> Table:
    """Those of [data] that an earlier look had, and any that have since arrived among them."""
    table, time = tables.tables["data"], tables.plan.data.assigned_at
    if not (time and shape and shape.until is not None):
        return _first_rows(tables, rows)
    return replace(table, frame=_until(table, time, shape.until).drop("_time"))


def _until(table: Table, time: str, until: int) -> Frame:
    """The rows up to that moment, each with its `_time`."""
    return table.engine.with_micros(table.frame, table.columns.aliases[time], "_time").filter(nw.col("_time") <= until)


def fingerprints(tables: Tables, units: Units) -> Fingerprints:
    data, size, own = tables.tables["data"], tables.identity.tables["data"].rows, None
    if (assigned := units.assembled.assigned) and assigned.latest is not None:
        own = _fingerprint(data, data, tables.plan.data.assigned_at, size, assigned.latest)
    ids, logs = _known_rows(tables, size, own), units.assembled.logs
    events = {
        name: _fingerprint(tables.tables[f"events.{name}"], ids, log.events.time, log.rows, log.last)
        for name, log in logs.items()
    }
    return Fingerprints(events=events or None, rows=own)


def _fingerprint(table: Table, ids: Table, time: str | None, rows: int, until: int | None) -> EventFingerprint:
    buckets = min(max(rows // EVENTS_A_BUCKET, 1), MOST_BUCKETS)
    # Late events crowd into the last days, and so leave the other days' buckets as they were.
    days = DAYS_OF_A_LARGE_TABLE if time and rows > 2 * EVENTS_A_BUCKET * MOST_BUCKETS else 1
    columns = list(table.columns.aliases)
    shape = EventFingerprint(columns=columns, until=until, days=days, parts=buckets // days, counts=[], sums=[])
    counts, sums = _totals(table, _bucketed(table, ids, time, shape), shape)
    return shape.model_copy(update={"counts": counts.tolist(), "sums": [f"{it:x}" for it in sums.tolist()]})


def _bucketed(table: Table, ids: Table, time: str | None, shape: EventFingerprint) -> Frame:
    """Each of the table's rows whose id is among these, with its `bucket` and two hashes of its cells."""
    engine, frame, day = table.engine, table.frame, nw.lit(0)
    if time and shape.until is not None:
        frame, day = _until(table, time, shape.until), day_of(nw.col("_time")).abs() % shape.days
    if ids is not table:
        frame = frame.join(ids.frame.select("_key"), on="_key", how="semi")
    cells = [table.columns[name].cast(nw.String).fill_null("") for name in shape.columns]
    frame = engine.keyed(frame.select(cells=nw.concat_str(nw.lit(""), *cells, separator="|"), day=day), "cells", "bits")
    hashes = {"low": lambda it: it % PRIME, "high": lambda it: it % (PRIME - 18), "part": lambda it: it % shape.parts}
    frame = engine.with_native(frame, "bits", hashes)
    return engine.stored(frame.select("low", "high", bucket=nw.col("day") * shape.parts + nw.col("part")))


def _packed(table: Table, frame: Frame) -> tuple[dict[str, Array], Array]:
    """A frame's columns, and its two hashes as one that adds as they do."""
    rows = table.engine.collect(frame.select(nw.all().cast(nw.Int64)))
    columns = {name: rows[name].to_numpy() for name in rows.column_names}
    return columns, columns["low"].astype(np.uint64) + (columns["high"].astype(np.uint64) << np.uint64(32))


def _totals(table: Table, events: Frame, shape: EventFingerprint) -> tuple[Array, Array]:
    found, packed = _packed(table, events.group_by("bucket").agg(nw.len(), nw.col("low", "high").sum()))
    counts, sums = (np.zeros(shape.days * shape.parts, kind) for kind in (np.int64, np.uint64))
    counts[found["bucket"]], sums[found["bucket"]] = found["len"], packed
    return counts, sums


def _compare(found: Growth, section: str, earlier: EventFingerprint, events: Frame, table: Table) -> None:
    counts, sums = _totals(table, events, earlier)
    had, targets = np.array(earlier.counts), np.array([int(it, 16) for it in earlier.sums], np.uint64)
    altered, grown = (counts <= had) & (sums != targets), (counts > had) & (had > 0)
    if searched := np.flatnonzero(grown & (counts <= MOST_SEARCHED)).tolist():
        rows, hashes = _packed(table, events.filter(nw.col("bucket").is_in(searched)))
        for bucket in searched:
            altered[bucket] = not _some_add_up(hashes[rows["bucket"] == bucket], targets[bucket])
    found.late_events += int((counts - had).clip(0).sum())
    found.unchecked += int(had[grown & (counts > MOST_SEARCHED)].sum())
    if altered.any():
        least = np.maximum(had - counts, 1)[altered].sum()
        found.changes.append(f"[{section}] has changed or lost at least {least:,} of its events")


def _some_add_up(hashes: Array, target: np.uint64) -> bool:
    """Whether a subset has this sum, by meeting in the middle (Horowitz and Sahni 1974)."""
    halves = []
    for half in np.array_split(hashes, 2):
        halves.append(np.zeros(1, np.uint64))
        for value in half:
            halves[-1] = np.concatenate([halves[-1], halves[-1] + value])
    return bool(np.isin(target - halves[0], halves[1]).any())
