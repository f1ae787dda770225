"""Columns of the unit table that are made from a table of events, each within its unit's window."""

import operator
from collections.abc import Mapping
from functools import cached_property, reduce
from math import ceil
from typing import Any

import narwhals as nw

from readout.data.clocks import DAY, Conversion, day_of, span_of
from readout.data.distinct import distinct, partitions, shares_keys
from readout.data.engines import Frame
from readout.data.exclusions import REMOVED, REPEAT
from readout.data.id_spellings import pooled_ids, refuse_other_spellings
from readout.data.summing import require_moderate
from readout.data.table import Table, refuse_near_misses
from readout.data.takes import ELAPSED, taken
from readout.data.timeline import Timeline
from readout.errors import DataError
from readout.plan import roles
from readout.plan.columns import EventColumn
from readout.plan.schema import Plan
from readout.plan.spellings import time_span

# Of a unit's events, each a part of the one before. The last have no amount for one of `roles.strict_sums`.
TALLIES = ("joined", "inside", "counted", "blank", "unsummed")
# No event is missed until this many were to be expected.
FEWEST_EXPECTED = 20
# No two clocks are so many days apart.
CLOCK_DAYS = 2
# Of DuckDB's hash table of totals, of which each thread has one. Under the default limit of memory, 220 MB spills.
BYTES_A_PASS, BYTES_A_GROUP, BYTES_AN_AGGREGATE = 180_000_000, 32, 16
# Windows that are cut short hold few events of each unit, so each thread meets only some of the units.
SPARSE = 0.7
GETS_EVENTS = REMOVED.fill_null(0) != REPEAT


class EventLog:
    """One of the plan's event tables. `assigned` is the timeline of the units' `_assigned`, where they have one."""

    def __init__(self, plan: Plan, name: str, table: Table, units: Table, assigned: Timeline | None) -> None:
        self.plan, self.name, self.events, self.where = plan, name, plan.events[name], f"[events.{name}]"
        self._table, self._units, self._engine, self._frame = table, units, table.engine, table.frame.drop("_row")
        self._timeline, self._assigned = None, assigned if self.events.time else None
        refuse_near_misses(table, roles.event_conditions(self.events))
        if time := self.events.time:
            alias, clock = table.columns.aliases[time], table.columns.clocks[time]
            self._timeline = Timeline(table.engine, self._frame, alias, "_time", clock)
            self._frame = self._timeline.frame
            self._refuse_unplaced_times(self._timeline)

    def _refuse_unplaced_times(self, timeline: Timeline) -> None:
        where = f'{self.where}, column "{self.events.time}"'
        if timeline.untimed:
            found, remedy = f"{timeline.untimed:,} empty", "Fill them in, or remove them."
            raise DataError.at(where, expected="a time for each event", found=found, remedy=remedy)
        if not self._assigned:
            return
        own, theirs, other = timeline.clock, self._assigned.clock, f'"{self.plan.data.assigned_at}" of [data]'
        if own.unplaced and theirs.zoned:
            raise own.needs_zone(where, f"none with an offset, while those in {other} have one")
        if theirs.unplaced and own.written and not own.unplaced:
            raise theirs.needs_zone(where, f"some in a known zone, while those in {other} have no offset")

    @cached_property
    def _facts(self) -> dict[str, Any]:
        """The number of events, and of each column that is taken its empty cells and an amount's largest size."""
        aliases, rules = self._table.columns.aliases, self.events.columns.values()
        asked = {f"{aliases[it.of]}_empty": nw.col(aliases[it.of]).null_count() for it in rules if it.of}
        amounts = {name: aliases[name] for it in rules if (name := it.amount)}
        asked |= {f"{it}_low": nw.col(it).min() for it in amounts.values()}
        asked |= {f"{it}_high": nw.col(it).max() for it in amounts.values()}
        facts = self._engine.row(self._frame, {"rows": nw.len()} | asked)
        for name, alias in amounts.items():
            largest = max(facts[f"{alias}_low"] or 0, facts[f"{alias}_high"] or 0, key=abs)
            require_moderate(largest, name, f"events.{self.name}")
            facts[alias] = abs(largest)
        return facts

    @property
    def rows(self) -> int:
        return int(self._facts["rows"])

    def tally(self, name: str) -> nw.Expr:
        """For each unit, one of TALLIES."""
        name = "inside" if name == "counted" and name not in self._tallies else name
        return nw.col(self._tally_alias(name)) if name in self._tallies else nw.lit(0)

    def _tally_alias(self, name: str) -> str:
        return f"_events{list(self.plan.events).index(self.name)}_{name}"

    @cached_property
    def _by_calendar(self) -> bool:
        """Whether a day is a date, and not 24 hours. The two differ when the clocks change."""
        timelines = (self._timeline, self._assigned)
        return bool(self.events.same_day) or any(it and it.dates_only for it in timelines)

    def _common(self, timeline: Timeline) -> Conversion:
        """To the clock on which events are compared with assignments."""
        return (
            timeline.local_to(self._timeline.clock) if self._timeline and self._by_calendar else timeline.clock.instant
        )

    @cached_property
    def _start(self) -> nw.Expr:
        """Each unit's day 0."""
        if not self._assigned:
            return nw.lit(0, nw.Int64())
        start = self._assigned.on(self._common(self._assigned))
        return (day_of(start) + int(self.events.same_day == "before")) * DAY if self.events.same_day else start

    @cached_property
    def _through(self) -> int | None:
        if not (self._timeline and self.events.complete_through):
            return self._timeline.latest if self._timeline else None
        last = time_span(self.events.complete_through)[1]
        return self._timeline.clock.held(last, f"`complete_through` under {self.where}") + 1

    @property
    def last(self) -> int | None:
        """The latest time, as its column holds it, that the export covers or has a sound event at."""
        known = (self._through, self._timeline.latest) if self._timeline else ()
        return max((it for it in known if it is not None), default=None)

    @property
    def through(self) -> int | None:
        """The first instant that the export may not cover. None where it covers nothing."""
        return self._timeline.clock.instant(self._through) if self._timeline and self._through is not None else None

    @property
    def unfinished(self) -> nw.Expr:
        """Whether a unit has a window that the export does not cover to its end."""
        if not (self._timeline and self.events.follow_up):
            return nw.lit(False)
        if self._through is None:
            return nw.lit(True)
        through = self._common(self._timeline)(self._through)
        return (self._start + span_of(self.events.follow_up) > through).fill_null(False)

    @cached_property
    def _ids(self) -> Frame | None:
        """Those of the units and of the events. None where all are short numbers, which cannot have been respelled."""
        tables = (self._units, self._table)
        if all(it.short_numbers_as_ids for it in tables):
            return None
        return pooled_ids(self._engine, *(it.frame.select("_key", id=it.columns[it.unit or ""]) for it in tables))

    @cached_property
    def _joined_on(self) -> tuple[str, str]:
        """A column of the units and one of the events: the keys, which join fastest, unless two ids share one."""
        if self._ids is None or not shares_keys(self._engine, self._ids):
            return "_key", "_key"
        units, events = (it.columns.aliases[it.unit or ""] for it in (self._units, self._table))
        return units, events

    def check(self, units: Frame) -> None:
        """Refuse what would lose events unseen."""
        if self._ids is not None:
            refuse_other_spellings(self._engine, self._ids, self.where)
        joined, among = self._joined(self._frame, units), units.filter(GETS_EVENTS)
        # Early in a running test, a few events may all be of people outside it.
        enough = self.rows >= (FEWEST_EXPECTED if self.plan.looks else 1)
        if enough and not self._engine.any(joined) and self._engine.any(among):
            remedy = "Check `unit`, and that both tables spell ids alike."
            raise DataError.at(self.where, expected="ids that [data] also has", found="none", remedy=remedy)
        if self._starts_late(joined, among):
            raise DataError.at(
                self.where,
                expected="events from the start of the first unit's window",
                found="an export that starts later",
                remedy="Export the earlier events too. If there were none, "
                f"give the day from which the export is complete as `complete_from` under {self.where}.",
            )
        if not (self._timeline and self._assigned and self._timeline.dates_only) or self.events.same_day:
            return
        if self._engine.any(joined.filter(ELAPSED < 0, ELAPSED > -DAY)):
            raise DataError.at(
                f'{self.where}, column "{self.events.time}"',
                expected="times that tell whether an event on the day of assignment came after it",
                found="dates alone",
                remedy=f'Set `same_day = "after"` or `"before"` under {self.where} in plan.toml.',
            )

    def _starts_late(self, joined: Frame, among: Frame) -> bool:
        """Whether outcomes from before the export are lost: by `complete_from`, or by what the later units did."""
        starts = [span_of(it.start) for it in self.events.columns.values() if not it.pre_period]
        if not (starts and self._timeline and self._timeline.days and self._assigned and self._assigned.days):
            return False
        lead, common = min(starts), self._common(self._timeline)
        if stated := self.events.complete_from:
            first = self._timeline.clock.held(time_span(stated)[0], f"`complete_from` under {self.where}")
            return self._engine.any(among.filter(self._start + lead < common(first)))
        gap = (self._timeline.sound_days[0] - self._assigned.sound_days[0]) * DAY - lead
        if gap < DAY:
            return False
        # Events that always come after a delay are as rare at the start of a later unit's window.
        first, opens = common(self._timeline.sound_days[0] * DAY), nw.col("_start") + lead
        groups = {"early": opens + gap // 2 <= first, "later": opens >= first}
        sizes = {name: it.cast(nw.Int64).sum() for name, it in groups.items()}
        prompt = distinct(joined.filter(lead <= ELAPSED, lead + gap // 2 > ELAPSED).select("_unit_row", "_start"))
        units, active = (self._engine.row(it, sizes) for it in (among.select(_start=self._start), prompt))
        expected = (units["early"] or 0) * (active["later"] or 0) / (units["later"] or 1)
        return bool(expected >= FEWEST_EXPECTED and (active["early"] or 0) < expected / 10)

    @property
    def _row_keys(self) -> list[str]:
        """Tell one row of units from another. Outside this process `_row` may be a key that an id's rows share."""
        return ["_unit_row", "_start"] if self.plan.data.engine != "duckdb" and self.plan.exclusions else ["_unit_row"]

    def _joined(self, events: Frame, units: Frame) -> Frame:
        """Each event of a unit, with its `_elapsed` time."""
        theirs, own = self._joined_on
        ids = units.filter(GETS_EVENTS).select(_unit_row="_row", _unit=theirs, _start=self._start)
        joined = events.join(distinct(ids) if "_start" in self._row_keys else ids, left_on=own, right_on="_unit")
        if not self._timeline:
            return joined
        return joined.with_columns(_elapsed=self._timeline.on(self._common(self._timeline)) - nw.col("_start"))

    def added_to(self, units: Frame, rules: Mapping[str, EventColumn]) -> Frame:
        """The units with a column for each rule, under its key, and with the TALLIES of their events."""
        tests = {self._tally_alias(name): test for name, test in self._tallies.items()}
        return self._with_totals(units, self._frame, rules, tests)

    def added_again(self, units: Frame, rules: Mapping[str, EventColumn]) -> Frame:
        """The units with more columns, whose windows all end. Only the events on those days are read."""
        first, last = span_of(min(it.start for it in rules.values())), span_of(max(it.end for it in rules.values()))
        events, start = self._frame, nw.col("_start")
        ends = self._engine.row(units.select(_start=self._start), {"first": start.min(), "last": start.max()})
        if self._timeline and ends["first"] is not None:
            days = (ends["first"] + first) // DAY - CLOCK_DAYS, (ends["last"] + last) // DAY + CLOCK_DAYS
            events = events.filter(self._timeline.on_days(*days))
        return self._with_totals(units, events, rules, {}, (first <= ELAPSED) & (last > ELAPSED))

    def _with_totals(
        self,
        units: Frame,
        events: Frame,
        rules: Mapping[str, EventColumn],
        tallies: Mapping[str, nw.Expr],
        only: nw.Expr | None = None,
    ) -> Frame:
        terms: dict[str, nw.Expr] = {name: nw.when(test).then(1) for name, test in tallies.items()}
        keys, aggregates, made = self._row_keys, {name: nw.col(name).count() for name in tallies}, {}
        values: dict[str, str] = {}
        for alias, rule in rules.items():
            of = self._table.columns.aliases.get(rule.of or "")
            value = nw.when(self._counted(rule)).then(nw.col(of) if of else nw.lit(1, nw.Int32()))
            name = values.setdefault(repr((rule.of, rule.where, rule.start, rule.end)), f"_value{len(values)}")
            found = taken(rule.take, value, name, keys, self._facts.get(of or "", 0), self.rows)
            terms |= found.terms
            aggregates |= found.aggregates
            made[alias] = found.column.cast(nw.Float64)

        def with_totals(units: Frame, events: Frame) -> Frame:
            joined = self._joined(events, units)
            joined = joined if only is None else joined.filter(only)
            totals = joined.select(*keys, **terms).group_by(*keys).agg(**aggregates)
            frame = units.with_columns(_unit_row=nw.col("_row"), _start=self._start).join(totals, on=keys, how="left")
            return frame.select(*units.columns, *tallies, **made)

        if (count := self._passes(units, len(aggregates), 1 if only is None else SPARSE)) == 1:
            return with_totals(units, events)
        parts = zip(*(partitions(self._engine, it, count) for it in (units, events)), strict=True)
        return nw.concat([self._engine.stored(with_totals(*part)) for part in parts])

    def _passes(self, units: Frame, aggregates: int, share: float) -> int:
        """Over the events, each for a share of the ids. DuckDB takes far longer if their totals spill to disk."""
        most = max(BYTES_A_PASS // (BYTES_A_GROUP + BYTES_AN_AGGREGATE * aggregates), 1)
        if self.plan.data.engine != "duckdb" or self.rows <= most:
            return 1
        groups = min(self.rows, self._engine.row(units.filter(GETS_EVENTS), {"rows": nw.len()})["rows"])
        return max(ceil(share * groups / most), 1)

    def _inside(self, rule: EventColumn) -> nw.Expr:
        if not self._assigned:
            return nw.lit(True)
        since = span_of(rule.start) <= ELAPSED
        return since & (span_of(rule.end) > ELAPSED) if rule.days else since

    def _counted(self, rule: EventColumn) -> nw.Expr:
        """Whether an event lies in its unit's window and meets the column's conditions."""
        return self._inside(rule) & self._table.columns.holds(rule.where) if rule.where else self._inside(rule)

    @cached_property
    def _tallies(self) -> dict[str, nw.Expr]:
        """Their tests, but for those that can only be zero or the same as the one before."""
        rules, columns, strict = self.events.columns, self._table.columns, roles.strict_sums(self.plan)
        blank = {
            name: self._counted(it) & columns[it.of].is_null()
            for name, it in rules.items()
            if it.of and self._facts[f"{columns.aliases[it.of]}_empty"]
        }
        tests = {
            "joined": [nw.lit(True)],
            "inside": [self._inside(it) for it in {(it.start, it.end): it for it in rules.values()}.values()],
            "counted": [self._counted(it) for it in rules.values()] if any(it.where for it in rules.values()) else [],
            "blank": list(blank.values()),
            "unsummed": [it for name, it in blank.items() if name in strict],
        }
        return {name: reduce(operator.or_, some) for name, some in tests.items() if some}
