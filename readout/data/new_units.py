"""Units from outside the study, read as its own were and given its derived columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import narwhals as nw
from pydantic import ValidationError

from readout.data.assembly import Assembled, derived, table_of
from readout.data.engines.embedded import Embedded
from readout.data.files import parts_of
from readout.data.reading.request import NEW_TABLE, ColumnMissingError
from readout.data.table import Table, refuse_near_misses
from readout.data.units import Units
from readout.errors import DataError, ReadoutError, nearest
from readout.paths import relative
from readout.plan import roles
from readout.plan.schema import Plan
from readout.plan.source import ColumnType, Source

# The keys of [data] that say how cells are spelled hold for a new table too. The others are about one file's layout.
SPELLING, LAYOUT = ("missing_values", "decimal", "dates", "timezone"), ("sheet", "header_rows")


@dataclass(frozen=True, repr=False)
class NewTable:
    table: object
    """A `Path`, or a pandas, Polars or Arrow table."""
    reading: Mapping[str, object] = field(default_factory=dict)
    """Keys of [data] that differ for this table."""

    @property
    def name(self) -> str:
        return self.table.name if isinstance(self.table, Path) else "the table"

    def read(self, plan: Plan, wanted: Mapping[str, ColumnType]) -> Table:
        engine, source, unit = Embedded(), self._source(plan), plan.data.unit
        if not isinstance(self.table, Path):
            loaded = engine.load_frame(source, self.table, wanted, section=NEW_TABLE, unit=unit)
        elif parts_of(self.table.absolute()):
            loaded = engine.load(source, self.table.absolute(), [], wanted, section=NEW_TABLE, unit=unit)
        else:
            raise ReadoutError.at(relative(self.table), expected="a data file", found="none", remedy="Check its name.")
        return table_of(engine, loaded, wanted, source, unit)

    def _source(self, plan: Plan) -> Source:
        for key in sorted(self.reading.keys() - {*SPELLING, *LAYOUT}):
            raise ReadoutError(f'There is no key "{key}" for reading a table. {nearest(key, SPELLING + LAYOUT)}')
        try:
            source = Source.model_validate({"path": NEW_TABLE, **self.reading})
        except ValidationError as error:
            first = error.errors()[0]
            raise ReadoutError(f"`{first['loc'][0]}` for {self.name}: {first['msg']}.") from None
        inherited = {key: getattr(plan.data, key) for key in SPELLING if key not in self.reading}
        codes = [*plan.data.missing_values, *source.missing_values]
        return source.model_copy(update=inherited | {"missing_values": codes})


def new_units(study: Units, new: NewTable, names: Iterable[str], others: Mapping[str, ColumnType]) -> Units:
    """With the study's columns `names`, and with `others`, which have these types unless the study has them too.

    A derived column is made by the plan's rule. One that the study made from events is read like any other.
    """
    plan = study.plan
    types, names = {**others, **study.columns.types}, [*filter(None, [plan.data.unit]), *names, *others]
    if not names:
        raise ReadoutError("This policy reads no column, and the plan names no `unit`, so there is nothing to score.")
    try:
        table = new.read(plan, {name: types[name] for name in roles.inputs(plan, names)})
    except ColumnMissingError as error:
        error.args = (f"{error}\n{_why_needed(plan, error.column, names)}",)
        raise
    made = [name for name in plan.derived if not roles.made_from(plan, [name]).isdisjoint(names)]
    frame = derived(plan, table.frame, table.columns, made)
    try:
        refuse_near_misses(replace(table, frame=frame), (it for name in made for it in plan.derived[name].conditions))
    except DataError as error:
        error.args = (f"{str(error).splitlines()[0]}\nSpell it in {new.name} as the study's data does.",)
        raise
    if plan.design.cluster in table.columns.aliases:
        frame = table.engine.keyed(frame, table.columns.aliases[plan.design.cluster], "_cluster_key")
    units = Units(plan, table.engine, table.columns, Assembled(frame, table.columns, {}, None, False), frame, frame)
    _refuse_bad_ids(units, new.name)
    return units


def _why_needed(plan: Plan, column: str, names: list[str]) -> str:
    for name, events in plan.events.items():
        if column in events.columns:
            return (
                "The study made it from events, in days before an assignment that new units do not have. Add it, "
                f"made as under [events.{name}.columns] with the day of scoring in the place of the assignment."
            )
    if column not in names:
        return (
            f'Add it: the plan derives "{next(it for it in names if it in roles.made_from(plan, [column]))}" from it.'
        )
    return "Add it, or rename the column that holds it."


def _refuse_bad_ids(units: Units, where: str) -> None:
    if not units.size:
        raise DataError.at(where, expected="rows below the header", found="none", remedy="Export the data again.")
    if not (unit := units.plan.data.unit):
        return
    refuse_gaps(units, [unit], where)
    if repeats := units.repeats(unit):
        sizes = units.frame.select(id=units.columns[unit]).group_by("id").agg(nw.len())
        first = units.engine.row(sizes.filter(nw.col("len") > 1), {"id": nw.col("id").min()})["id"]
        expected, found = "one row for each id", f'{repeats:,} with several, such as "{first}"'
        raise DataError.at(f'{where}, column "{unit}"', expected=expected, found=found, remedy="Keep one row of each.")


def refuse_gaps(units: Units, names: Iterable[str], where: str) -> None:
    for name in (name for name in names if units.profile(name).missing):
        count, first = units.offenders({name: units.columns[name].is_null()})[name]
        raise DataError.at(
            f'{where}, column "{name}"',
            expected="a value in every row, as in the study",
            found=f"{count:,} empty, first in row {(first or 0) + 1:,} of the data",
            remedy="Fill them in, or remove those rows.",
        )
