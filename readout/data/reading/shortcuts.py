"""Finds the columns of text that need no mending, with one test of each cell in place of several."""

from dataclasses import replace

from readout.data.reading.cells import Cells, Request
from readout.data.reading.sql import SPACE, literal, matches

# What could make a cell differ from its stored text, by the type that the plan wants.
_UNTIDY = rf"^{SPACE}|{SPACE}$|^$|^(?:TRUE|True|FALSE|False)$|\.0$"
_SUSPECT = {"text": _UNTIDY, "auto": rf"{_UNTIDY}|\p{{N}}|(?i)^(?:true|false|yes|no)$"}
# An empty cell, or a number that can be no code and that DuckDB's cast reads rightly.
_BARE_NUMBER = r"(?:-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE]-\d\d?)?)?"


def _never(cells: Cells, request: Request, cell: str, test: str, *, distinct: bool = False) -> bool:
    values = request.connection.sql(cells.scan).project(cell)
    return (values.distinct() if distinct else values).aggregate(f"count(*) FILTER ({test})").fetchall() == [(0,)]


def _kinds(cells: Cells, request: Request) -> dict[str, str | None]:
    """The wanted type of each column that is stored as text and has no codes to take out."""
    relation = request.connection.sql(cells.scan)
    texts = {cell for cell, stored in zip(relation.columns, relation.types, strict=True) if stored.id == "varchar"}
    kinds = {f"c{index}": kind for index, kind in enumerate(request.wanted.values())}
    return {cell: kind if cell in texts and not request.source.missing_values else None for cell, kind in kinds.items()}


def with_tidy_text(cells: Cells, request: Request) -> Cells:
    """A column of categories is judged by its distinct values, which are cheap to find."""
    tidy = [
        cell
        for (cell, kind), name in zip(_kinds(cells, request).items(), request.wanted, strict=True)
        if kind in _SUSPECT
        and _never(_head(cells), request, cell, test := f"regexp_matches({cell}, {literal(_SUSPECT[kind])})")
        and _never(cells, request, cell, test, distinct=name != request.key)
    ]
    return replace(cells, tidy=frozenset(tidy))


def _head(cells: Cells) -> Cells:
    return replace(cells, scan=f"FROM ({cells.scan}) LIMIT 100")


def with_bare_numbers(cells: Cells, request: Request) -> Cells:
    """All columns or none, since one column's decimal commas cast doubt on another's 1.234."""
    numeric = [it for it, kind in _kinds(cells, request).items() if kind in ("number", "auto") and it not in cells.tidy]
    if not numeric or not cells.point_is_usual or request.source.decimal == ",":
        return cells
    if not all(_never(cells, request, cell, f"NOT {matches(cell, _BARE_NUMBER)}") for cell in numeric):
        return cells
    casts = ", ".join(f"TRY_CAST({cell} AS DOUBLE) AS {cell}" for cell in numeric)
    return replace(cells, scan=f"SELECT * REPLACE ({casts}) FROM ({cells.scan})", finite=frozenset(numeric))
