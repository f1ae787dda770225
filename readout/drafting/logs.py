"""What a draft may know of an exposure log and its tables of events. All of it is pooled over the arms."""

import re
from dataclasses import dataclass
from pathlib import Path

from readout.data.profile import TimeProfile
from readout.drafting.ids import matching_ids
from readout.drafting.names import ASSIGNMENT_TIME, EVENT_TIME, has_word, stem_of
from readout.drafting.questions import Ask, Flags, one_of
from readout.drafting.survey import Survey
from readout.errors import DataError, ReadoutError, nearest

USUAL_DAYS, SHORT_DAYS, MOST_DAYS_BEFORE = 14, 7, 28
# With fewer units than this to fit its slope, CUPED only adds noise.
LEAST_UNITS_BEFORE = 20
KIND = r"status|state|event|action|type|kind"


@dataclass(frozen=True)
class EventTable:
    name: str
    survey: Survey
    unit: str
    time: str | None
    amount: str | None
    kinds: str | None
    """A column that tells one kind of event from another, such as paid from cancelled."""
    times: TimeProfile | None
    days_before: int
    """The length of the pre-period, or 0 where it has none."""
    needs_same_day: bool


@dataclass(frozen=True)
class Logs:
    unit: str
    repeats: bool
    assigned_at: str | None
    assigned: TimeProfile | None
    """Of each unit's first row."""
    tables: list[EventTable]
    days: int
    timezone: str | None
    needs_zone: bool
    same_day: str | None
    faults: list[str]
    """Why times could not be read, as a run will say."""

    def windowed(self, table: EventTable) -> bool:
        return bool(self.assigned_at and table.time)

    @property
    def windows_open(self) -> bool:
        return not _covers(self.tables, self.assigned, self.days)


def read_logs(flags: Flags, units: Survey, events: list[Survey], arm: str, unit: str | None, ask: Ask | None) -> Logs:
    _refuse_parts(units, events)
    if flags.amount and not any(it.find(flags.amount) for it in events):
        remedy = nearest(flags.amount, (name for it in events for name in it.columns))
        raise ReadoutError.at("--amount", expected="a column of the events", found=f'"{flags.amount}"', remedy=remedy)
    unit, _ = matching_ids(units, events[0], arm, unit)
    likely = (name for name in units.times_named(*ASSIGNMENT_TIME) if name not in (arm, unit))
    assigned_at = units.named(flags.assigned_at) if flags.assigned_at else next(likely, None)
    faults: list[str] = []
    exposed = _times(units, unit, assigned_at, "data", faults)
    assigned = exposed.earliest_by_id() if exposed else None

    tables: list[EventTable] = []
    for survey in events:
        name = _table_name(survey.file, [it.name for it in tables])
        _, ids = matching_ids(units, survey, arm, unit)
        time = next((it for it in survey.times_named(*EVENT_TIME) if it != ids), None) if assigned_at else None
        times = _times(survey, ids, time, f"events.{name}", faults)
        amount = (survey.find(flags.amount) if flags.amount else None) or survey.likely_amount([ids, time])
        kinds = next((name for name, it in survey.columns.items() if has_word(name, KIND) and it.levels[1:]), None)
        dates_only = bool(times and assigned and times.dates_only and not assigned.dates_only)
        before = _days_before(times, assigned)
        tables.append(EventTable(name, survey, ids, time, amount, kinds, times, before, dates_only))

    only_short = _covers(tables, assigned, SHORT_DAYS) and not _covers(tables, assigned, USUAL_DAYS)
    days = flags.days or (SHORT_DAYS if only_short else USUAL_DAYS)
    clocks = [it for it in (assigned, *(table.times for table in tables)) if it]
    needs_zone = any(it.zoned for it in clocks) and any(it.local for it in clocks)
    timezone = flags.timezone or (_ask_zone(ask) if ask and needs_zone else None)
    same_day = flags.same_day or (_ask_same_day(ask) if ask and any(it.needs_same_day for it in tables) else None)
    repeats = units.columns[unit].distinct < units.rows - units.columns[unit].empty
    return Logs(unit, repeats, assigned_at, assigned, tables, days, timezone, needs_zone, same_day, faults)


def _refuse_parts(units: Survey, events: list[Survey]) -> None:
    """A shell turns an unquoted glob into many files."""
    for survey in events:
        if list(survey.columns) == list(units.columns):
            remedy = "If they are parts of one table of Parquet files, name their folder, or put the glob in quotes."
            found = f"the columns of {units.file.name}"
            raise ReadoutError.at(survey.file.name, expected="a table of events", found=found, remedy=remedy)


def _table_name(file: Path, taken: list[str]) -> str:
    name = re.sub(r"\W+", "_", stem_of(file)).strip("_").lower() or "events"
    # The name is also that of the count of events, and "revenue" is their sum's.
    return f"{name}_{len(taken) + 1}" if name in (*taken, "revenue") else name


def _times(survey: Survey, unit: str, time: str | None, section: str, faults: list[str]) -> TimeProfile | None:
    """A fault is noted and not raised, since its remedy is a line in the plan that is being drafted."""
    try:
        return survey.times(unit, time, section) if time else None
    except DataError as error:
        faults.append(str(error))
        return None


def _days_before(events: TimeProfile | None, assigned: TimeProfile | None) -> int:
    """As many as the export covers for every unit."""
    if not (events and assigned):
        return 0
    days = min((assigned.first.date() - events.first.date()).days, MOST_DAYS_BEFORE)
    return days if days > 0 and events.ids_with_events_before(assigned, days) >= LEAST_UNITS_BEFORE else 0


def _covers(tables: list[EventTable], assigned: TimeProfile | None, days: int) -> bool:
    return not assigned or all((it.times.reach - assigned.last).days >= days for it in tables if it.times)


def _ask_zone(ask: Ask) -> str | None:
    question = "Only some times have an offset. In which zone are the others (such as Europe/Paris, UTC or unknown)?"
    said = ask(question, "unknown").strip()
    return None if said == "unknown" else said


def _ask_same_day(ask: Ask) -> str | None:
    question = "Events have dates and no times. When did one on the day of a unit's assignment come"
    said = one_of(ask, question, ["after", "before", "unknown"], "unknown")
    return None if said == "unknown" else said
