"""Chooses the reader for a source, and converts what it reads."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb

from readout.data.connection import connect
from readout.data.reading.conversion import convert
from readout.data.reading.csv_files import open_csv
from readout.data.reading.frames import open_frame
from readout.data.reading.headers import names_in, positions
from readout.data.reading.parquet import open_parquet
from readout.data.reading.queries import open_query
from readout.data.reading.request import Converted, RawTable, Request
from readout.data.reading.stata import open_stata
from readout.data.reading.workbooks import open_workbook
from readout.errors import DataError, PlanError, ReadoutError
from readout.plan.code import resolve
from readout.plan.source import ColumnType, Source
from readout.progress import task


def read_table(
    connection: duckdb.DuckDBPyConnection,
    source: Source,
    file: Path | None,
    folders: Sequence[Path],
    wanted: Mapping[str, ColumnType],
    *,
    section: str = "data",
    lenient: bool = False,
    key: str | None = None,
) -> Converted:
    """The wanted columns, converted and in order; `_row`, their position from 0; and `_key`, the `key_of` column `key`.

    `folders` are the plan's own, and then the data folders.
    `lenient` is for profiling a file: no stored number is refused as text, and no converted copy is made.
    """
    request = Request(connection, source, wanted, _origin(source, file), section, lenient, key)
    with task(f"Reading {request.origin}"):
        return _read(_open(file, folders, request), request)


def read_frame(
    connection: duckdb.DuckDBPyConnection,
    frame: Any,
    wanted: Mapping[str, ColumnType],
    *,
    source: Source | None = None,
    section: str = "data",
    key: str | None = None,
) -> Converted:
    """As `read_table`, for a pandas, Polars or Arrow table. Later changes to the table do not reach the result."""
    request = Request(connection, source or Source(path="memory"), wanted, "the table", section, key=key)
    return _read(open_frame(frame, request), request)


def column_names(source: Source, file: Path | None, folder: Path) -> list[str]:
    """The named columns, found without a plan's help."""
    with connect()[0] as connection:
        return names_in(_open(file, [folder], Request(connection, source, {}, _origin(source, file))).header)


def _origin(source: Source, file: Path | None) -> str:
    return file.name if file else source.query or f'"{source.function}"'


def _open(file: Path | None, folders: Sequence[Path], request: Request) -> RawTable:
    """Open a query's or a function's table, or a file with the reader that its first bytes or its suffix call for."""
    if file is None:
        return open_query(folders, request) if request.source.query else open_frame(_call(folders[0], request), request)
    if not file.is_file():
        return open_parquet(file, request)
    try:
        with file.open("rb") as stream:
            start = stream.read(16)
    except OSError as error:
        raise request.unreadable("a data file", error) from None
    suffix = file.suffix.lower()
    if start.startswith((b"PAR1\x15", b"PAR1\x19")) or suffix in (".parquet", ".pq"):
        return open_parquet(file, request)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or suffix in (".xlsx", ".xlsm"):
        return open_workbook(file, request)
    if start.startswith(b"<stata_dta>") or suffix == ".dta":
        return open_stata(file, request)
    return open_csv(file, request)


def _call(folder: Path, request: Request) -> Any:
    function = resolve(request.source.function or "", folder)
    try:
        return function()
    except ReadoutError:
        raise
    except Exception as error:
        raise DataError.at(
            request.origin,
            expected="a function that takes no arguments and returns a table",
            found=f"{type(error).__name__}: {error}",
            remedy="Fix the function, or its name in plan.toml.",
        ) from error


def _read(table: RawTable, request: Request) -> Converted:
    _refuse_clashing_names(request)
    with request.cleanup:
        return convert(table.select(positions(table, list(request.wanted))), request)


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
