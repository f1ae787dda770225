"""From a plan's tables to one table of units: events joined, columns derived and exclusions marked."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import narwhals as nw

from readout.data import exclusions, files
from readout.data.clocks import Clock
from readout.data.columns import Columns
from readout.data.distinct import shares_keys
from readout.data.engines import Engine, Frame, Loaded, open_engine
from readout.data.engines.embedded import Embedded
from readout.data.events import EventLog
from readout.data.reading.sources import column_names
from readout.data.table import Table, refuse_near_misses
from readout.data.timeline import Timeline
from readout.errors import DataError, PlanError
from readout.plan import roles
from readout.plan.columns import Condition, Events
from readout.plan.schema import Plan
from readout.plan.source import Source
from readout.plan.spellings import toml_key
from readout.results.gates import DataIdentity


@dataclass(frozen=True)
class Assembled:
    frame: Frame
    """Every row, with `_key`, `_appended`, `_unfinished`, and in `_removed` why it is not analysed."""
    columns: Columns
    logs: dict[str, EventLog]
    assigned: Timeline | None
    """Of the frame's `_assigned`."""
    repeated: bool
    """Whether an id had several rows before the plan's exclusions, if it has any."""


class Tables:
    """Every table of a study, as read. `frames` stand in for sources, by the name of their section."""

    def __init__(self, plan: Plan, folder: Path, data_folders: Sequence[Path], frames: Mapping[str, object]) -> None:
        self.plan, self.engine = plan, Embedded() if "data" in frames else open_engine(plan.data)
        self.files: dict[str, Path] = {}
        self.tables: dict[str, Table] = {}
        for section, source in files.sources(plan):
            if isinstance(source, Events):
                wanted, unit = roles.to_read_of_events(plan, source), source.unit or plan.data.unit
            else:
                first = self.tables.get("data")
                wanted, unit = first.columns.types if first else roles.to_read(plan), plan.data.unit
            if isinstance(self.engine, Embedded) and section in frames:
                loaded = self.engine.load_frame(source, frames[section], wanted, section=section, unit=unit)
            else:
                file = files.locate(source, folder, data_folders)
                self.files |= {section: file} if file else {}
                if section == "data" and plan.inherited and isinstance(self.engine, Embedded):
                    _refuse_hidden_columns(plan, file, folder)
                loaded = self.engine.load(source, file, [folder, *data_folders], wanted, section=section, unit=unit)
            table, arm = table_of(self.engine, loaded, wanted, source, unit, section), plan.design.arm
            if arm in wanted and not isinstance(source, Events):
                arms = table.columns.respelled(arm, plan.design.arms)
                table = table if arms is None else replace(table, frame=table.frame.with_columns(arms))
            self.tables[section] = table

    @cached_property
    def identity(self) -> DataIdentity:
        """Each table's row count and column digests, to which a recording is bound."""
        return DataIdentity(tables={section: table.identity() for section, table in self.tables.items()})

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Each file's SHA-256, by the name of its section."""
        return {section: files.file_sha256(file) for section, file in self.files.items()}

    def assembled(self) -> Assembled:
        plan, engine, columns = self.plan, self.engine, self.tables["data"].columns.copy()
        frame, assigned = self._rows(), None
        if time := plan.data.assigned_at:
            assigned = Timeline(engine, frame, columns.aliases[time], "_assigned", columns.clocks[time])
            frame = assigned.frame
        own_keys = self.tables["data"].own_keys and files.HOLDOUT_TABLE not in self.tables
        units = Table(engine, frame, columns, plan.data.unit, own_keys)
        logs = {name: EventLog(plan, name, self.tables[f"events.{name}"], units, assigned) for name in plan.events}
        repeated = bool(plan.data.unit and plan.exclusions) and shares_keys(engine, frame)
        of_events = roles.made_from(plan, roles.event_columns(plan))
        frame = derived(plan, frame, columns, plan.derived.keys() - of_events)
        # Exclusions go first until one needs the events, so that an id's events are not joined to each of its rows.
        early = exclusions.steps_without(plan, of_events)
        frame = exclusions.excluded(plan, frame, columns, range(early), repeated=repeated)
        frame = engine.stored(frame) if repeated and early else frame
        for at, log in enumerate(logs.values()):
            # A join reads the frame twice, so a query of them all would double with each table.
            frame = engine.stored(frame) if at else frame
            log.check(frame)
            rules = {columns.add(name, "number"): rule for name, rule in log.events.columns.items()}
            frame = log.added_to(frame, rules)
            frame = frame.with_columns(_unfinished=nw.col("_unfinished") | log.unfinished)
        frame = derived(plan, frame, columns, of_events)
        frame = exclusions.excluded(plan, frame, columns, range(early, len(plan.exclusions)), repeated=repeated)
        frame = self._at_this_look(frame, columns)
        frame = engine.stored(frame) if logs else frame
        refuse_near_misses(Table(engine, frame, columns, plan.data.unit), roles.conditions(plan))
        if not plan.data.unit:
            frame = frame.with_columns(_key=nw.col("_row"))
        if groups := plan.design.error_groups:
            frame = engine.keyed(frame, columns.aliases[groups], "_cluster_key")
        return Assembled(frame, columns, logs, assigned, repeated)

    def _rows(self) -> Frame:
        """Those of [data], and then those of a holdout's own file."""
        first = self.tables["data"]
        marks = {"_unfinished": nw.lit(False), "_removed": nw.lit(None, nw.Int32())}
        frame = first.frame.with_columns(_appended=nw.lit(False), **marks)
        if second := self.tables.get(files.HOLDOUT_TABLE):
            for name, clock in first.columns.clocks.items():
                if (other := second.columns.clocks[name]).written and clock.written and other.zoned != clock.zoned:
                    where, expected = f'the holdout\'s column "{name}"', "times written as in [data]"
                    remedy = "Export both files with offsets, or both without."
                    raise DataError.at(where, expected=expected, found="offsets in only one", remedy=remedy)
            before = self.engine.row(frame, {"rows": nw.len()})["rows"]
            appended = second.frame.with_columns(nw.col("_row") + before, _appended=nw.lit(True), **marks)
            frame = nw.concat([frame, appended])
        return frame

    def _at_this_look(self, frame: Frame, columns: Columns) -> Frame:
        looks, time = self.plan.looks, self.plan.data.assigned_at
        if looks and looks.ends and time:
            frame = exclusions.marked(frame, columns.holds([Condition(column=time, above=looks.ends)]), exclusions.LATE)
        return exclusions.marked(frame, nw.col("_unfinished"), exclusions.IMMATURE) if looks else frame


def table_of(
    engine: Engine, loaded: Loaded, names: Iterable[str], source: Source, unit: str | None, section: str = "data"
) -> Table:
    """The loaded columns under their names, with a clock for each column of times."""
    columns, section = Columns(), section if isinstance(source, Events) else "data"
    for name, kind in zip(names, loaded.types, strict=True):
        columns.add(name, kind)
        if kind == "time":
            columns.clocks[name] = Clock(loaded.written.get(name), source.timezone, section)
    return Table(engine, loaded.frame, columns, unit, loaded.own_keys)


def _refuse_hidden_columns(plan: Plan, file: Path | None, folder: Path) -> None:
    """A shared column would take the place of the file's own, and nothing in the plan would show it."""
    made = [*plan.inherited.get("derived", ())]
    made += [name for it in plan.inherited.get("events", {}).values() for name in it.get("columns", ())]
    for name in sorted(set(made).intersection(column_names(plan.data, file, folder))) if made and file else ():
        raise PlanError.at(
            f'column "{name}"',
            expected="it in the data or in the shared tables",
            found="it in both",
            remedy=f'For the data\'s, add without = {{ {toml_key(name)} = "REASON" }} to the plan. '
            "For the shared one, rename that in the file.",
        )


def derived(plan: Plan, frame: Frame, columns: Columns, names: Collection[str]) -> Frame:
    """With those of the plan's derived columns that are among these names. They join `columns`."""
    for name in (name for name in roles.derivation_order(plan) if name in names):
        values, kind = columns.derived(plan.derived[name])
        frame = frame.with_columns(values.alias(columns.add(name, kind)))
    return frame
