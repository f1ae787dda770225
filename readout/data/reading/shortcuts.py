"""Finds the columns that can be used as they are stored, with one cheap test of each cell in place of several."""

from dataclasses import replace

from readout.data.reading.cells import Cells, Request
from readout.data.reading.numbers import could_be_number
from readout.data.reading.sql import RESPELLED_TRUTHS, is_padded, literal
from readout.data.reading.stored_types import FLOATS, missing_cells

_HEAD_ROWS = 2_048


def with_clean_columns(cells: Cells, request: Request) -> Cells:
    relation = request.connection.sql(cells.scan)
    stored = {cell: kind.id for cell, kind in zip(relation.columns, relation.types, strict=True)}
    wanted = {f"c{at}": kind for at, kind in enumerate(request.wanted.values()) if f"n{at}" not in stored}
    floats = [it for it in wanted if stored[it] in FLOATS and wanted[it] in ("number", "auto")]
    texts = [it for it in wanted if stored[it] == "varchar" and wanted[it] in ("text", "auto")]

    clean = set(cells.clean)
    tests = {it: f"bool_and(isfinite({it}) AND NOT ({it} = 0 AND signbit({it})))" for it in floats if it not in clean}
    repeats = {cell: f"10 * approx_count_distinct({cell}) <= count(*)" for cell in texts}
    categories = _holding(repeats, f"FROM ({cells.scan}) LIMIT {_HEAD_ROWS}", request)
    # A category is judged by its distinct values, which are cheap to find.
    for cell in texts:
        test = {cell: _is_tidy(cell, request, or_numbers=wanted[cell] == "auto")}
        if cell in categories:
            clean |= _holding(test, f"SELECT DISTINCT {cell} FROM ({cells.scan})", request)
        else:
            tests |= test
    return replace(cells, clean=frozenset(clean | _holding(tests, cells.scan, request)))


def _is_tidy(cell: str, request: Request, *, or_numbers: bool) -> str:
    changed = ", ".join(map(literal, [*missing_cells(request), *RESPELLED_TRUTHS]))
    suspect = f"{cell} IN ({changed}) OR {is_padded(cell)}" + f" OR {could_be_number(cell)}" * or_numbers
    return f"NOT (bool_or({suspect}) OR bool_and(suffix({cell}, '.0')))"


def _holding(tests: dict[str, str], scan: str, request: Request) -> set[str]:
    if not tests:
        return set()
    (answers,) = request.connection.execute(f"SELECT {', '.join(tests.values())} FROM ({scan})").fetchall()
    return {cell for cell, holds in zip(tests, answers, strict=True) if holds}
