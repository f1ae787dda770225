"""Scans the wanted columns of a Parquet file where it lies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from readout.data.reading.cells import Cells, Request, unreadable
from readout.data.reading.headers import positions
from readout.data.reading.shortcuts import with_clean_columns
from readout.data.reading.sql import path_literal
from readout.data.reading.stored_types import FLOATS


def parquet_header(file: Path, request: Request) -> list[str]:
    # DuckDB would rename a repeated column.
    import pyarrow as pa
    from pyarrow.parquet import read_schema

    try:
        with file.open("rb") as stream:
            return list(read_schema(stream).names)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise unreadable(request.origin, "a Parquet file", error) from None


@contextmanager
def parquet_cells(file: Path, request: Request) -> Iterator[Cells]:
    header = parquet_header(file, request)
    places = positions(header, request, request.origin)
    # The file's own row numbers keep the scan parallel, but a column of that name hides them.
    row = "row_number() OVER () - 1" if "file_row_number" in map(str.lower, header) else "file_row_number"
    kept = "".join(f", f{place} AS c{index}" for index, place in enumerate(places))
    fields = ", ".join(f"f{index}" for index in range(len(header)))

    def scan(*, can_have_nan: bool) -> str:
        options = f"hive_partitioning = false, can_have_nan = {can_have_nan}"
        return f"SELECT {row} AS _row{kept} FROM read_parquet({path_literal(file)}, {options}) AS file({fields})"

    try:
        # Parquet's statistics leave NaN out, so DuckDB may answer from them only once none was found.
        cells = with_clean_columns(Cells(scan(can_have_nan=True), request.row, keep=lambda: None), request)
        relation = request.connection.sql(cells.scan)
        types = zip(relation.columns, relation.types, strict=True)
        floats = {cell for cell, kind in types if kind.id in FLOATS}
        yield replace(cells, scan=scan(can_have_nan=not floats <= cells.clean))
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except (duckdb.Error, UnicodeDecodeError) as error:
        raise unreadable(request.origin, "a Parquet file", error) from None
