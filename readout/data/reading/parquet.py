"""Scans the wanted columns of a Parquet file where it lies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from readout.data.reading.cells import Cells, Request, unreadable
from readout.data.reading.headers import positions
from readout.data.reading.shortcuts import with_tidy_text
from readout.data.reading.sql import path_literal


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
    # Parquet's statistics leave NaN out, and by default DuckDB concludes that there is none.
    scan = f"read_parquet({path_literal(file)}, hive_partitioning = false, can_have_nan = true) AS file({fields})"
    try:
        query = f"SELECT {row} AS _row{kept} FROM {scan}"
        yield with_tidy_text(Cells(query, lambda row: f"{request.origin}, row {row + 1:,}"), request)
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except (duckdb.Error, UnicodeDecodeError) as error:
        raise unreadable(request.origin, "a Parquet file", error) from None
