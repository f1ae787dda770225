"""Brings the many types in which a source may store a column down to text and numbers, with NULL for no value."""

import re
from dataclasses import dataclass

from duckdb.sqltypes import DuckDBPyType

from readout.data.reading.cells import Request
from readout.data.reading.numbers import missing_codes
from readout.data.reading.sql import literal, trimmed
from readout.errors import DataError

FLOATS = ("float", "double")
_INTEGERS = {f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")}
_TIME_CODE = r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+Z?)?|-?infinity"
_NESTED = {"list", "array", "struct", "map", "union", "blob"}


@dataclass(frozen=True)
class Stored:
    """SQL for the views of one column."""

    text: str
    number: str | None = None
    time: str | None = None
    inexact: bool = False
    """Whether its numbers are floating-point, and so cannot hold a long id."""
    whole: str | None = None
    """For a column of integers, those that fit in 64 bits."""


def stored_as(cell: str, stored: DuckDBPyType, name: str, request: Request, *, clean: bool) -> Stored:
    kind = stored.id
    if clean and kind == "varchar":
        return Stored(cell)
    if kind in _NESTED:
        raise DataError.at(
            f'{request.origin}, column "{name}"',
            expected="numbers, text or times",
            found=f"values of type {kind}",
            remedy="Convert the column to one plain value in each row.",
        )
    if kind == "boolean":
        return Stored(f"{cell}::VARCHAR", number=f"{cell}::DOUBLE")
    if kind in _INTEGERS or kind in (*FLOATS, "decimal"):
        return _stored_number(cell, stored, request, finite=clean)
    if kind.startswith(("timestamp", "date")):
        time = f"({cell} AT TIME ZONE 'UTC')" if "zone" in kind else f"{cell}::TIMESTAMP"
        time = without_times(time, request)
        return Stored(f"regexp_replace({time}::VARCHAR, ' 00:00:00$', '')", time=time)
    return Stored(_null_among(trimmed(f"{cell}::VARCHAR"), list(map(literal, missing_cells(request)))))


def _stored_number(cell: str, stored: DuckDBPyType, request: Request, *, finite: bool) -> Stored:
    inexact = stored.id in FLOATS
    number, text = f"{cell}::DOUBLE", f"{cell}::VARCHAR"
    if inexact:
        number = number if finite else f"CASE WHEN NOT isnan({cell}) THEN {number} END"
        text = rf"regexp_replace(({cell} + 0)::VARCHAR, '\.0$', '')"
    elif stored.id == "decimal":
        precision, scale = (value for _, value in stored.children)
        # Beyond 15 digits the direct cast may round twice.
        number = number if isinstance(precision, int) and precision <= 15 else f"{text}::DOUBLE"
        text = rf"regexp_replace(regexp_replace({text}, '^(-?)\.', '\10.'), '\.?0*$', '')" if scale else text
    # A code such as -99.9 is another number once it has been stored in single precision.
    number = without_codes(number, request, precision="FLOAT" if stored.id == "float" else "DOUBLE")

    def if_present(view: str) -> str:
        return f"CASE WHEN {number} IS NOT NULL THEN {view} END" if inexact or missing_codes(request.source) else view

    whole = if_present(f"try_cast({cell} AS BIGINT)") if stored.id in _INTEGERS else None
    return Stored(if_present(text), number=number, inexact=inexact, whole=whole)


def without_codes(number: str, request: Request, precision: str = "DOUBLE") -> str:
    codes = [f"TRY_CAST('{code!r}' AS {precision})" for code in missing_codes(request.source)]
    return _null_among(number, codes)


def without_times(time: str, request: Request) -> str:
    codes = [code for code in missing_cells(request) if re.fullmatch(_TIME_CODE, code)]
    return _null_among(time, [f"TRY_CAST({literal(code)} AS TIMESTAMP)" for code in codes])


def missing_cells(request: Request) -> list[str]:
    return ["", *(code.strip() for code in request.source.missing_values)]


def _null_among(value: str, codes: list[str]) -> str:
    return f"CASE WHEN {value} IN ({', '.join(codes)}) THEN NULL ELSE {value} END" if codes else value
