"""Who may not be released: those whom a column marks, a file lists, or an earlier release suppressed."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from readout.data.columns import MISSING_LEVEL
from readout.data.new_units import NewTable
from readout.data.reading.request import ColumnMissingError
from readout.data.streamed_rows import id_of
from readout.data.table import Table
from readout.data.units import Units
from readout.errors import ReadoutError
from readout.plan.columns import Column
from readout.plan.schema import Plan
from readout.workflow.computation import Computation
from readout.workflow.runner import Runner


def units_with(runner: Runner, needed: Mapping[str, Column], optional: Sequence[str]) -> Units:
    """The study's units with these columns, and with those of the `optional` marks that its data has.

    They are read afresh, since the record need not bind them: a list of who opted out goes on growing after a study.
    """
    plan, units = runner.plan, runner.computation.units
    more = dict.fromkeys(optional, Column(type="number")) | dict(needed)
    if not (more := {name: it for name, it in more.items() if name not in units.columns.aliases}):
        return units
    wider = plan.model_copy(update={"columns": plan.columns | more})
    try:
        return Computation(wider, runner.folder, runner.data_folders, runner.frames).units
    except ColumnMissingError as error:
        if error.column in needed or error.column not in optional:
            raise
        return units_with(runner, needed, [name for name in optional if name != error.column])


def marked(units: Units, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """The ids with a 1 in any of these columns that the units have, on any row, even one that the plan excludes."""
    for name in (name for name in columns if name in units.columns.aliases):
        marks = units.level(name)
        faults = units.offenders({"an empty cell": marks == MISSING_LEVEL, "other values": ~marks.is_in(["0", "1"])})
        for found in (found for found, (count, _) in faults.items() if count):
            remedy = "Give every unit a 1 to suppress it, or a 0."
            raise ReadoutError.at(f'Column "{name}"', expected="only 0 and 1", found=found, remedy=remedy)
        yield from units.engine.batches(units.loaded.filter(marks == "1").select(id=id_of(units)))


def listed_in(plan: Plan, file: Path) -> Table:
    """A file's ids, in the column that is named as the plan's `unit`."""
    return NewTable(file).read(plan, {plan.data.unit or "": "text"})


def ids_of(table: Table) -> Iterator[pa.RecordBatch]:
    yield from table.engine.batches(table.frame.select(id=table.columns[table.unit or ""]))
