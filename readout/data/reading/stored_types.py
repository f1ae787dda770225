"""Brings the many types in which a source may store a column down to text and numbers, with NULL for no value."""

from dataclasses import dataclass

from duckdb.sqltypes import DuckDBPyType

from readout.data.reading.cells import Request
from readout.data.reading.numbers import missing_codes
from readout.data.reading.sql import let, literal, trimmed
from readout.errors import DataError

_INTEGERS = {f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")}
_NESTED = {"list", "array", "struct", "map", "union", "blob"}


@dataclass(frozen=True)
class Stored:
    """SQL for the views of one column."""

    text: str
    number: str | None = None
    time: str | None = None
    inexact: bool = False
    """Whether its numbers are floating-point, and so cannot hold a long id."""
    whole: bool = False
    """Whether it is stored as integers, every one of which is a value."""


def stored_as(cell: str, stored: DuckDBPyType, name: str, request: Request) -> Stored:
    kind = stored.id
    if kind in _NESTED:
        raise DataError.at(
            f'{request.origin}, column "{name}"',
            expected="numbers, text or times",
            found=f"values of type {kind}",
            remedy="Convert the column to one plain value in each row.",
        )
    if kind == "boolean":
        return Stored(f"{cell}::VARCHAR", number=f"{cell}::DOUBLE")
    if kind in _INTEGERS or kind in ("float", "double", "decimal"):
        return _stored_number(cell, stored, request)
    if kind.startswith(("timestamp", "date")):
        time = f"({cell} AT TIME ZONE 'UTC')" if "zone" in kind else f"{cell}::TIMESTAMP"
        text = _unless_missing(f"regexp_replace({time}::VARCHAR, ' 00:00:00$', '')", request)
        present = f"CASE WHEN {text} IS NOT NULL THEN {time} END" if request.source.missing_values else time
        return Stored(text, time=present)
    return Stored(_unless_missing(trimmed(f"{cell}::VARCHAR"), request))


def _stored_number(cell: str, stored: DuckDBPyType, request: Request) -> Stored:
    inexact = stored.id in ("float", "double")
    number, text = f"{cell}::DOUBLE", f"{cell}::VARCHAR"
    if inexact:
        number = f"CASE WHEN NOT isnan({cell}) THEN {number} END"
        text = rf"regexp_replace(({cell} + 0)::VARCHAR, '\.0$', '')"
    elif stored.id == "decimal":
        precision, scale = (value for _, value in stored.children)
        # Beyond 15 digits the direct cast may round twice.
        number = number if isinstance(precision, int) and precision <= 15 else f"{text}::DOUBLE"
        text = rf"regexp_replace(regexp_replace({text}, '^(-?)\.', '\10.'), '\.?0*$', '')" if scale else text
    whole = stored.id in _INTEGERS and not missing_codes(request.source)
    # A code such as -99.9 is another number once it has been stored in single precision.
    number = without_codes(number, request, precision="FLOAT" if stored.id == "float" else "DOUBLE")
    return Stored(f"CASE WHEN {number} IS NOT NULL THEN {text} END", number=number, inexact=inexact, whole=whole)


def without_codes(number: str, request: Request, precision: str = "DOUBLE") -> str:
    codes = [f"TRY_CAST('{code!r}' AS {precision})" for code in missing_codes(request.source)]
    return _null_among(number, codes)


def _unless_missing(text: str, request: Request) -> str:
    return _null_among(text, [literal(code.strip()) for code in ["", *request.source.missing_values]])


def _null_among(value: str, codes: list[str]) -> str:
    if len(codes) > 1:
        return let("kept", value, f"CASE WHEN kept IN ({', '.join(codes)}) THEN NULL ELSE kept END")
    return f"nullif({value}, {codes[0]})" if codes else value
