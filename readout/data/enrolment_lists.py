"""Reading a list of units to assign. A draw is not taken back, so whatever is doubtful in the list stops it."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from readout.data import rosters
from readout.data.assembly import derived, table_of
from readout.data.engines.embedded import Embedded
from readout.data.id_spellings import SCIENTIFIC, pooled_ids, refuse_other_spellings
from readout.data.new_units import SPELLING
from readout.errors import DataError, ReadoutError, listed
from readout.plan import roles
from readout.plan.schema import Plan
from readout.plan.source import Source
from readout.plan.spellings import same_cells
from readout.record.draws import Recipe

SHOWN = 5


def read(plan: Plan, recipe: Recipe, file: Path, sheet: str | None) -> pa.Table:
    """A roster with no arms. A derived block or cluster is made from its inputs, as it will be in the analysis."""
    if not file.exists():
        raise ReadoutError.at(str(file), expected="a list of units", found="no such file", remedy="Check the name.")
    names = {"id": recipe.unit, "block": recipe.design.block, "cluster": recipe.design.cluster}
    types = roles.to_read(plan)
    types |= dict.fromkeys(roles.event_columns(plan), "number")
    wanted = {name: types.get(name, "text") for name in roles.inputs(plan, filter(None, names.values()))}
    source, engine = Source(path="list", sheet=sheet, **plan.data.model_dump(include={*SPELLING})), Embedded()
    try:
        loaded = engine.load(source, file, [], wanted, section="data", unit=None)
    except DataError as error:
        raise ReadoutError(str(error).replace("`sheet` under [data] in plan.toml", "--sheet NAME")) from None
    columns = table_of(engine, loaded, wanted, source, None).columns
    made = [name for name in plan.derived if wanted.keys() >= set(roles.inputs(plan, [name]))]
    frame = derived(plan, loaded.frame, columns, made).with_columns(**rosters.labels(columns, **names))
    found = engine.in_order(frame.select(*names, "_row"), ["_row"]).select(list(names))
    found = found.cast(pa.schema(dict.fromkeys(names, pa.string())))
    if not len(found):
        raise ReadoutError.at(file.name, expected="a list of units", found="no rows", remedy="Export it again.")
    for role in names:
        _refuse_damage(f'{file.name}, column "{names[role]}"', found[role], role)
    _refuse_strange_blocks(plan, recipe, found, file.name)
    _refuse(file.name, "one row for each unit", "more for", _repeated(found, "id"), "Remove the repeats.")
    return found


def check_against(found: pa.Table, drawn: pa.Table, recipe: Recipe, where: str) -> None:
    """Refuse a list that contradicts the earlier draws, or that has their units under other spellings."""
    earlier = rosters.beside(found, drawn)
    moved = pc.or_(*(pc.not_equal(found[it], earlier[it]) for it in ("block", "cluster")))
    expected, remedy = "each unit in the block and cluster that it was drawn in", "Put them back: their arms stand."
    _refuse(where, expected, "another for", found["id"].filter(moved), remedy)
    if recipe.design.cluster:
        both = pa.concat_tables([it.select(["cluster", "block"]) for it in (found, drawn)])
        spanning = _repeated(both.group_by(both.column_names).aggregate([]), "cluster")
        _refuse(where, "each cluster in one block", "several for", spanning, "Give each cluster's units one block.")
    new = rosters.without(found, drawn)
    for role in ("id", "cluster") if len(new) and len(drawn) else ():
        engine = Embedded()
        sides = (engine.uploaded(pa.table({"id": it[role].unique()})) for it in (drawn, new))
        try:
            refuse_other_spellings(engine, pooled_ids(engine, *sides), where)
        except DataError as error:
            raise ReadoutError(str(error).replace("[data]", "the earlier draws")) from None


def _refuse_damage(where: str, cells: pa.ChunkedArray, role: str) -> None:
    if cells.null_count:
        found = f"{cells.null_count:,} empty, first in data row {pc.index(cells.is_null(), True).as_py() + 1:,}"
        remedy = "Fill them in, or remove those rows."
        raise ReadoutError.at(where, expected=f"every unit's {role}", found=found, remedy=remedy)
    rounded = cells.filter(pc.match_substring_regex(cells, SCIENTIFIC))
    remedy = "A spreadsheet has rounded them. Export the list again, with that column as text."
    _refuse(where, "all the digits", "scientific notation in", rounded, remedy)


def _refuse_strange_blocks(plan: Plan, recipe: Recipe, found: pa.Table, where: str) -> None:
    """A misspelled block would be drawn apart from its own, and perhaps by another allocation."""
    column = plan.columns.get(recipe.design.block or "")
    levels = {cell for level in (column.levels if column else None) or [] for cell in same_cells(level)}
    named = plan.design.block_allocation
    folded = {it.casefold() for it in named}
    blocks = [it for it in found["block"].unique().to_pylist() if it not in named and it not in levels]
    strange = pa.array([it for it in blocks if levels or it.casefold() in folded], pa.string())
    _refuse(where, "blocks spelled as in plan.toml", "others:", strange, "Spell them in the list as the plan does.")


def _repeated(table: pa.Table, column: str) -> pa.Array:
    counts = pc.value_counts(table[column])
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))


def _refuse(where: str, expected: str, words: str, cells: pa.Array, remedy: str) -> None:
    if len(cells):
        found = f"{words} {listed(sorted(cells.unique().to_pylist()), SHOWN)}"
        raise ReadoutError.at(where, expected=expected, found=found, remedy=remedy)
