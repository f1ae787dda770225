"""Converts a text file's columns while it is parsed, on the guess that they go on as they begin.

Every cell is still tested. A guess takes only spellings with one reading, and at any other the file is read as text.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from readout.data.reading.cells import Request
from readout.data.reading.numbers import truth_from
from readout.data.reading.sql import KEY_DIGITS, literal, matches
from readout.data.reading.stored_types import missing_cells
from readout.data.reading.times import ISO
from readout.plan.spellings import TRUTHS

WRONG_GUESS = "a cell unlike those above it"
# No code such as 007 or one of 16 digits, which a number would spoil.
_WHOLE = r"-?(?:0|[1-9]\d{0,14})"
# Three digits could follow a thousands separator.
_SURE_FRACTION = r"(?:\d\d?|\d{4,})"


@dataclass(frozen=True)
class Guesses:
    values: list[str]
    """SQL for each of c0, c1, ..."""
    numbers: frozenset[str] = frozenset()
    mark: str | None = None
    """The decimal mark of those numbers, unless the plan states it."""


def guesses(head: Sequence[Sequence[str]], request: Request, *, point_is_usual: bool) -> Guesses:
    """`head` has the first cells of each wanted column."""
    cells = [f"c{index}" for index in range(len(head))]
    if not request.guessing:
        return Guesses(cells)
    absent = missing_cells(request)
    filled = [set(column).difference(absent) for column in head]
    numeric = [it for it, kind in zip(filled, request.wanted.values(), strict=True) if kind in ("number", "auto")]
    known = request.source.decimal or _shown_mark(numeric) or ("." if point_is_usual else None)
    mark = known or "."
    number = rf"{_WHOLE}(?:[{mark}]{'[0-9]+' if known else _SURE_FRACTION})?(?:[eE][-+]?\d\d?)?"

    values, numbers = [], set()
    for cell, seen, (name, kind) in zip(cells, filled, request.wanted.items(), strict=True):
        is_absent = f"{cell} IN ({', '.join(map(literal, absent))})"
        if kind in ("number", "auto") and _all_match({it for it in seen if it.lower() not in TRUTHS}, number):
            digits = cell if mark == "." else f"replace({cell}, ',', '.')"
            values.append(_tested(cell, is_absent, number, f"{digits}::DOUBLE + 0", truth_from(cell)))
            numbers.add(cell)
        elif kind == "time" and _all_match(seen, ISO):
            time = f"coalesce(TRY_CAST({cell} AS TIMESTAMP), error('{WRONG_GUESS}'))"
            values.append(_tested(cell, is_absent, ISO, time))
        elif kind == "text" and name == request.key and _all_match(seen, KEY_DIGITS):
            values.append(_tested(cell, is_absent, KEY_DIGITS, f"{cell}::BIGINT"))
        else:
            values.append(f"CASE WHEN {is_absent} THEN NULL ELSE {cell} END")
    return Guesses(values, frozenset(numbers), mark if numbers and not request.source.decimal else None)


def _all_match(cells: set[str], pattern: str) -> bool:
    return all(map(re.compile(pattern, re.ASCII).fullmatch, cells))


def _shown_mark(columns: Sequence[set[str]]) -> str | None:
    """The mark of a column that holds nothing but bare numbers, one of which can be read in no other way."""
    for cells in columns:
        for mark in ".,":
            sure = re.compile(rf"{_WHOLE}[{mark}]{_SURE_FRACTION}", re.ASCII)
            if _all_match(cells, rf"{_WHOLE}(?:[{mark}]\d+)?") and any(map(sure.fullmatch, cells)):
                return mark
    return None


def _tested(cell: str, is_absent: str, pattern: str, value: str, otherwise: str = "NULL") -> str:
    return f"""CASE WHEN {is_absent} THEN NULL WHEN {matches(cell, pattern)} THEN {value}
        ELSE coalesce({otherwise}, error('{WRONG_GUESS}')) END"""
