"""Converts cells to the plan's types: a survey finds which sorts of cell each column has, and those decide its SQL."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import compress

import pyarrow as pa

from readout.data.reading import numbers, times
from readout.data.reading.arrays import text_array
from readout.data.reading.column import Column
from readout.data.reading.request import Cells, Converted, Request, TextNeededError
from readout.data.reading.shapes import FIRST_CELLS, is_category
from readout.data.reading.working_copy import copy_of_query
from readout.data.sql import KEY_DIGITS, LARGEST_KEY, identifier, is_padded, key_of, literal, matches, trimmed

# Up to so many rows, one scan of every cell is quicker than a query for each column.
FEW_ROWS = 30_000
# DuckDB compiles each column's patterns anew, and keeps them all until the scan ends.
_COLUMNS_A_SCAN = 100
_CAPITALIZED_TRUTHS = ("TRUE", "True", "FALSE", "False")
# pandas writes ids so once one is missing, and they must still match the same ids in another table.
_WHOLE_WITH_POINT = r"(?:0|-?[1-9]\d{0,14})\.0"


def convert(cells: Cells, request: Request) -> Converted:
    """The wanted columns with every cell checked, in a working copy unless the cells serve as they are."""
    try:
        return _converted(cells, request)
    except TextNeededError:
        assert cells.as_text
        return _converted(cells.as_text(), request)


def _converted(cells: Cells, request: Request) -> Converted:
    (rows,) = request.connection.execute(f"SELECT count(*) FROM ({cells.scan})").fetchall()[0]
    columns = _surveyed(cells, request, rows)
    if padded := {it.cell: f"{trimmed(it.raw)} AS {it.cell}" for it in columns if it.found["padded"]}:
        scan = f"SELECT * REPLACE ({', '.join(padded.values())}) FROM ({cells.scan})"
        cells = replace(cells, scan=scan, shapes={cell: it for cell, it in cells.shapes.items() if cell not in padded})
        columns = _surveyed(cells, request, rows)
    for column in columns:
        if column.found["infinite"] and not request.lenient:
            infinite = f"isinf({column.time or column.number or column.mixed}) AND {column.text} IS NOT NULL"
            raise column.fault(infinite, expected="a finite value", remedy="", may_be_missing=True)
        if column.kind == "time":
            times.survey(column)
        elif column.kind != "text":
            numbers.survey(column)
    # How one column spells its numbers or dates may settle what another leaves open.
    evidence = {sort for column in columns if column.kind != "text" for sort in column.found}
    values = {identifier(column.name): _value(column, evidence) for column in columns}
    numbers.refuse_choices(columns, evidence)
    for column in columns:
        numbers.refuse_versions(column)
    in_place, is_own_key = not padded and all(map(_is_cheap, columns)), False
    for ids in columns:
        if ids.name == request.key:
            is_own_key = set(ids.found) == {"key"}
            values["_key"] = f"{ids.cell}::BIGINT" if is_own_key else key_of(values[identifier(ids.name)])
            in_place = in_place and is_own_key
    scan = cells.scan
    if in_place or request.lenient:
        request.cleanup.pop_all()
    else:
        converted = ", ".join(f"{value} AS v{index}" for index, value in enumerate(values.values()))
        scan = copy_of_query(request.connection, f"SELECT {converted} FROM ({scan})", rows, len(values))
        values = {name: f"v{index}" for index, name in enumerate(values)}
    selected = [f"{value} AS {name}" for name, value in values.items()]
    selected.insert(len(columns), "_row")
    written = {it.name: clock for it in columns if it.kind == "time" and (clock := times.written(it))}
    return Converted(request.connection.sql(f"SELECT {', '.join(selected)} FROM ({scan})"), written, is_own_key)


def _surveyed(cells: Cells, request: Request, rows: int) -> list[Column]:
    """The columns, each with the sorts of cell that it holds. Where a few values show those, only they are tested."""
    relation = request.connection.sql(cells.scan)
    types = dict(zip(relation.columns, relation.types, strict=True))
    columns = [Column(request, cells, index, name, types) for index, name in enumerate(request.wanted)]
    by_shapes, by_scan = defaultdict(list), defaultdict(list)
    finite = _all_finite(columns, cells.scan) if rows > FEW_ROWS else set()
    for column in columns:
        cell, scan = column.cell, cells.scan
        if cells.shapes.get(cell) is not None:
            by_shapes[column.kind == "text", column.name == request.key].append(column)
        elif column not in finite:
            column.require_text()
            if rows > FEW_ROWS and column.stored == "varchar" and not column.mixed:
                (distinct,) = relation.limit(FIRST_CELLS).aggregate(f"count(DISTINCT {cell})").fetchall()[0]
                scan = f"SELECT DISTINCT {cell} FROM ({scan})" if is_category(distinct, FIRST_CELLS) else scan
            by_scan[scan].append(column)
    for alike in by_shapes.values():
        _survey_shapes(alike)
    for scan, some in by_scan.items():
        for at in range(0, len(some), _COLUMNS_A_SCAN):
            _survey_cells(some[at : at + _COLUMNS_A_SCAN], scan)
    for column in columns:
        if column.stored == "varchar" and not column.found["missing"]:
            column.text = column.raw
        if not set(column.found) <= ({"key"} if column.kind == "text" else numbers.BARE):
            column.require_text()
    return columns


def _all_finite(columns: list[Column], scan: str) -> set[Column]:
    """Those of floating-point numbers whose sum is finite, which takes half the time of testing each cell."""
    floats = [it for it in columns if it.exact_below and it.kind in ("number", "auto")]
    query = f"SELECT {', '.join(f'isfinite(sum({it.cell}))' for it in floats)} FROM ({scan})"
    return set(compress(floats, floats[0].request.connection.execute(query).fetchall()[0])) if floats else set()


def _survey_shapes(columns: list[Column]) -> None:
    """Fill in `found` for columns that take the same tests, with each shape tested once for all."""
    shapes = [it.cells.shapes[it.cell] or set() for it in columns]
    cases = " ".join(f"WHEN {test} THEN '{sort}'" for sort, test in _spellings(columns[0], "cell").items())
    distinct = pa.table({"cell": text_array(set[str]().union(*shapes))})
    sort_of = dict(columns[0].request.connection.from_arrow(distinct).project(f"cell, CASE {cases} END").fetchall())
    for column, own in zip(columns, shapes, strict=True):
        column.found = Counter({sort_of[shape] for shape in own})


def _survey_cells(columns: list[Column], scan: str) -> None:
    """Fill in `found`, in one scan. A cell is of the first sort that it fits, and each sort has one bit."""
    sorts = [_sorts(column) for column in columns]
    cases = [" ".join(f"WHEN {test} THEN {1 << bit}" for bit, test in enumerate(it.values())) for it in sorts]
    query = f"SELECT {', '.join(f'coalesce(bit_or(CASE {it} END), 0)' for it in cases)} FROM ({scan})"
    found = columns[0].request.connection.execute(query).fetchall()[0]
    for column, names, bits in zip(columns, sorts, found, strict=True):
        column.found = Counter(name for bit, name in enumerate(names) if bits & 1 << bit and name != "null")


def _sorts(column: Column) -> dict[str, str]:
    """The sorts of cell that matter to a column, with an SQL test for each. Usual and cheap ones come first."""
    cell, raw, number = column.cell, column.raw, column.number
    if column.time and column.kind == "time":
        return {"infinite": f"isinf({column.time})"}
    if column.is_integer and column.kind == "text":
        return {"key": f"{number} IS NOT NULL AND {cell} BETWEEN 0 AND {LARGEST_KEY}", "other": f"{cell} IS NOT NULL"}
    if column.exact_below and column.kind in ("number", "auto"):
        return {"infinite": f"isinf({number})", "nan": f"isnan({cell})"}
    if number and column.kind != "time":
        return {"infinite": f"isinf({number})", "long": f"abs({number}) >= {column.exact_below or 2**53}"}
    sorts = {"null": f"{raw} IS NULL", "missing": f"{raw} IN ({', '.join(map(literal, column.request.missing_cells))})"}
    if column.mixed:
        sorts["infinite"] = f"isinf({column.mixed})"
        sorts |= {"stored": f"{column.mixed} IS NOT NULL"} if column.kind in ("number", "auto") else {}
    return sorts | _spellings(column, raw)


def _spellings(column: Column, text: str) -> dict[str, str]:
    """The `_sorts` of a filled cell of text."""
    if column.kind == "time":
        iso = {"utc": f"suffix({text}, 'Z') AND {times.is_iso(text)}", "local": times.is_iso(text)}
        return iso | {"padded": is_padded(text), "other": "true"}
    if column.kind != "text":
        return numbers.sorts(text)
    sorts = {"key": matches(text, KEY_DIGITS)} if column.name == column.request.key else {}
    return sorts | {
        "padded": is_padded(text),
        "capitalized": f"{text} IN {_CAPITALIZED_TRUTHS}",
        "whole with point": f"suffix({text}, '.0') AND {matches(text, _WHOLE_WITH_POINT)}",
        "word": "true",
    }


def _value(column: Column, evidence: set[str]) -> str:
    """SQL for the column's values. It raises the error for the first cell that has no reading, or two."""
    if column.kind == "time":
        return column.time or times.value(column, evidence)
    if column.kind == "text":
        return _text(column)
    if column.exact_below and not column.found["nan"]:
        # Adding zero unsigns -0.0, and keeps DuckDB from taking a maximum of NaN from a file's statistics.
        return column.without_missing_numbers(f"{column.cell}::DOUBLE + 0")
    return column.number or numbers.value(column, evidence)


def _text(column: Column) -> str:
    text, sorts = column.text, set(column.found)
    if column.exact_below and "long" in sorts and not column.request.lenient:
        raise column.fault(
            f"abs({column.number}) >= {column.exact_below}",
            expected="a label with all its digits",
            remedy="A floating-point number this long has lost its last digits. Export the column as text.",
        )
    if column.number or sorts <= {"word", "key", "missing"}:
        return text
    if sorts - {"missing"} == {"whole with point"} and not column.mixed:
        return f"left({text}, -2)"
    return f"CASE WHEN {text} IN {_CAPITALIZED_TRUTHS} THEN lower({text}) ELSE {text} END"


def _is_cheap(column: Column) -> bool:
    """Whether its values take no work on text, which every later scan would have to repeat."""
    if column.kind == "text":
        return column.is_integer or (column.stored == "varchar" and set(column.found) <= {"word", "key"})
    return bool(column.time if column.kind == "time" else column.number or column.parsed)
