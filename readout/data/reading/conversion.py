"""Converts cells to the plan's types: a survey finds which sorts of cell each column has, and those decide its SQL."""

from collections import Counter, defaultdict
from dataclasses import replace

from readout.data.reading import numbers, times
from readout.data.reading.column import Column, missing_cells
from readout.data.reading.request import Cells, Converted, Request
from readout.data.reading.sql import KEY_DIGITS, LARGEST_KEY, identifier, is_padded, key_of, literal, matches, trimmed
from readout.data.reading.working_copy import working_copy

# Up to so many rows, one scan of every cell is quicker than a query for each column.
FEW_ROWS = 30_000
_HEAD_ROWS = 2_048
_CAPITALIZED_TRUTHS = ("TRUE", "True", "FALSE", "False")
# pandas writes ids so once one is missing, and they must still match the same ids in another table.
_WHOLE_WITH_POINT = r"(?:0|-?[1-9]\d{0,14})\.0"


def convert(cells: Cells, request: Request) -> Converted:
    """The wanted columns with every cell checked, in a working copy unless the user's file serves as it is."""
    (rows,) = request.connection.execute(f"SELECT count(*) FROM ({cells.scan})").fetchall()[0]
    columns = _surveyed(cells, request, rows)
    if padded := [f"{trimmed(it.raw)} AS {it.cell}" for it in columns if it.found["padded"]]:
        scan = f"SELECT * REPLACE ({', '.join(padded)}) FROM ({cells.scan})"
        cells = replace(cells, scan=scan, in_place=False, shapes={})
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
    in_place, is_own_key = cells.in_place and all(map(_is_cheap, columns)), False
    for ids in columns:
        if ids.name == request.key:
            is_own_key = set(ids.found) == {"key"}
            values["_key"] = f"{ids.cell}::BIGINT" if is_own_key else key_of(values[identifier(ids.name)])
            in_place = in_place and is_own_key
    scan = cells.scan
    if request.lenient:
        request.cleanup.pop_all()
    elif not in_place:
        converted = ", ".join(f"{value} AS v{index}" for index, value in enumerate(values.values()))
        scan = working_copy(request.connection, f"SELECT {converted} FROM ({scan})", rows, len(values))
        values = {name: f"v{index}" for index, name in enumerate(values)}
    selected = [f"{value} AS {name}" for name, value in values.items()]
    selected.insert(len(columns), "_row")
    written = {it.name: clock for it in columns if it.kind == "time" and (clock := times.written(it))}
    return Converted(request.connection.sql(f"SELECT {', '.join(selected)} FROM ({scan})"), written, is_own_key)


def _surveyed(cells: Cells, request: Request, rows: int) -> list[Column]:
    """The columns, each with the sorts of cell that it holds. A long one is judged by its shapes or its categories."""
    relation = request.connection.sql(cells.scan)
    types = dict(zip(relation.columns, relation.types, strict=True))
    columns = [Column(request, cells, index, name, types) for index, name in enumerate(request.wanted)]
    by_scan = defaultdict(list)
    for column in columns:
        cell, scan = column.cell, cells.scan
        if rows > FEW_ROWS and cell in cells.shapes:
            scan = f"SELECT unnest([{', '.join(map(literal, cells.shapes[cell]))}]) AS {cell}"
        elif rows > FEW_ROWS and column.stored == "varchar" and not column.mixed:
            is_category = 10 * len(set(relation.project(cell).limit(_HEAD_ROWS).fetchall())) <= _HEAD_ROWS
            scan = f"SELECT DISTINCT {cell} FROM ({scan})" if is_category else scan
        by_scan[scan].append(column)
    for scan, some in by_scan.items():
        _find_sorts(some, scan, request)
    return columns


def _find_sorts(columns: list[Column], scan: str, request: Request) -> None:
    """Fill in `found`, in one scan. A cell is of the first sort that it fits, and each sort has one bit."""
    sorts = [_sorts(column) for column in columns]
    cases = [" ".join(f"WHEN {test} THEN {1 << bit}" for bit, test in enumerate(it.values())) for it in sorts]
    query = f"SELECT {', '.join(f'coalesce(bit_or(CASE {it} END), 0)' for it in cases)} FROM ({scan})"
    for column, names, bits in zip(columns, sorts, request.connection.execute(query).fetchall()[0], strict=True):
        column.found = Counter(name for bit, name in enumerate(names) if bits & 1 << bit and name != "null")
        if column.stored == "varchar" and not column.found["missing"]:
            column.text = column.raw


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
    sorts = {
        "null": f"{raw} IS NULL",
        "missing": f"{raw} IN ({', '.join(map(literal, missing_cells(column.request)))})",
    }
    if column.mixed:
        sorts["infinite"] = f"isinf({column.mixed})"
    if column.kind == "time":
        iso = {"utc": f"suffix({raw}, 'Z') AND {times.is_iso(raw)}", "local": times.is_iso(raw)}
        return sorts | iso | {"padded": is_padded(raw), "other": "true"}
    if column.kind != "text":
        return sorts | numbers.sorts(column)
    if column.name == column.request.key:
        sorts["key"] = matches(raw, KEY_DIGITS)
    return sorts | {
        "padded": is_padded(raw),
        "capitalized": f"{raw} IN {_CAPITALIZED_TRUTHS}",
        "whole with point": f"suffix({raw}, '.0') AND {matches(raw, _WHOLE_WITH_POINT)}",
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
    return bool(column.time if column.kind == "time" else column.number)
