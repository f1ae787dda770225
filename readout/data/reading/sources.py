"""Chooses the reader for a source, and keeps what it gives as a typed relation."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from readout.data.connection import connect
from readout.data.reading.cells import Cells, Request, WrongGuessError, unreadable
from readout.data.reading.conversion import conversion
from readout.data.reading.headers import names_in
from readout.data.reading.parquet import parquet_cells, parquet_header
from readout.data.reading.scratch import keep
from readout.data.reading.sql import identifier
from readout.data.reading.text_files import text_cells, text_header
from readout.errors import DataError, PlanError, ReadoutError
from readout.plan.code import resolve
from readout.plan.source import ColumnType, Source
from readout.progress import task

Reader = tuple[Callable[[Path, Request], list[str]], Callable[[Path, Request], AbstractContextManager[Cells]]]


def read_table(
    connection: duckdb.DuckDBPyConnection,
    source: Source,
    file: Path | None,
    folder: Path,
    wanted: Mapping[str, ColumnType],
    *,
    section: str = "data",
    lenient: bool = False,
    key: str | None = None,
) -> duckdb.DuckDBPyRelation:
    """The wanted columns, converted and in order, and `_row`: the position among the data rows, from 0.

    With `lenient`, an "auto" column that cannot be read as numbers without the plan's help is text, not an error.
    """
    request = Request(connection, source, wanted, _origin(source, file), section, lenient, key)
    _refuse_clashing_names(request)
    with task(f"Reading {request.origin}"):
        if file is None:
            return _from_frame(_call(source, folder), request)
        _, open_cells = _reader(file, request)
        try:
            return _converted(open_cells(file, request), request)
        except WrongGuessError:
            request = replace(request, guessing=False)
            return _converted(open_cells(file, request), request)


def read_frame(
    connection: duckdb.DuckDBPyConnection,
    frame: Any,
    wanted: Mapping[str, ColumnType],
    *,
    lenient: bool = False,
    key: str | None = None,
) -> duckdb.DuckDBPyRelation:
    """As `read_table`, for a pandas, Polars or Arrow table. Later changes to the table do not reach the result."""
    request = Request(connection, Source(path="memory"), wanted, "the table", lenient=lenient, key=key)
    _refuse_clashing_names(request)
    return _from_frame(frame, request)


def column_names(source: Source, file: Path | None, folder: Path) -> list[str]:
    """The named columns, found without a plan's help."""
    with connect()[0] as connection:
        request = Request(connection, source, {}, _origin(source, file))
        if file is None:
            from readout.data.reading.frames import frame_columns

            header, _ = frame_columns(_call(source, folder), request.origin)
        else:
            read_header, _ = _reader(file, request)
            header = read_header(file, request)
    return names_in(header)


def _origin(source: Source, file: Path | None) -> str:
    return file.name if file else f'"{source.function}"'


def _reader(file: Path, request: Request) -> Reader:
    """By the file's first bytes, or else its suffix. The slow imports wait until a file needs them."""
    try:
        with file.open("rb") as stream:
            start = stream.read(16)
    except OSError as error:
        raise unreadable(request.origin, "a data file", error) from None
    suffix = file.suffix.lower()
    if start.startswith((b"PAR1\x15", b"PAR1\x19")) or suffix in (".parquet", ".pq"):
        return parquet_header, parquet_cells
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or suffix in (".xlsx", ".xlsm"):
        from readout.data.reading.workbooks import workbook_cells, workbook_header

        return workbook_header, workbook_cells
    if start.startswith(b"<stata_dta>") or suffix == ".dta":
        from readout.data.reading.stata import stata_cells, stata_header

        return stata_header, stata_cells
    return text_header, text_cells


def _call(source: Source, folder: Path) -> Any:
    function = resolve(source.function or "", folder)
    try:
        return function()
    except ReadoutError:
        raise
    except Exception as error:
        raise DataError.at(
            f'"{source.function}"',
            expected="a function that takes no arguments and returns a table",
            found=f"{type(error).__name__}: {error}",
            remedy="Fix the function, or its name in plan.toml.",
        ) from error


def _from_frame(frame: Any, request: Request) -> duckdb.DuckDBPyRelation:
    from readout.data.reading.frames import frame_cells

    return _converted(frame_cells(frame, request), request)


def _converted(opened: AbstractContextManager[Cells], request: Request) -> duckdb.DuckDBPyRelation:
    with opened as cells:
        found = conversion(cells, request)
        scan, values, size = found.scan, found.values, found.rows * len(found.values)
        # A first look reads each column about once, so a converted copy would not repay its cost.
        if cells.keep and (request.lenient or not found.costly):
            cells.keep()
        elif found.costly:
            query = f"SELECT {', '.join(f'{value} AS v{at}' for at, value in enumerate(values))} FROM ({scan})"
            scan, values = keep(request.connection, query, size).scan, [f"v{at}" for at in range(len(values))]
        else:
            scan = keep(request.connection, f"SELECT * EXCLUDE (_row) FROM ({scan})", size).scan
        named = [f"{value} AS {identifier(name)}" for name, value in zip(request.wanted, values, strict=False)]
        key = [f"{values[-1]} AS _key"] if request.key else []
        return request.connection.sql(f"SELECT {', '.join([*named, '_row', *key])} FROM ({scan})")


def _refuse_clashing_names(request: Request) -> None:
    # DuckDB's names ignore the case of ASCII letters, and of those only.
    seen = {b"_row": "_row", b"_key": "_key"}
    for name in request.wanted:
        if (key := name.encode().lower()) in seen:
            raise PlanError.at(
                request.origin,
                expected='column names that differ by more than case, and none named "_row" or "_key"',
                found=f'"{name}" beside "{seen[key]}"',
                remedy="Spell each column one way throughout plan.toml, or rename it in the data.",
            )
        seen[key] = name
