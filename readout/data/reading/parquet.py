"""Scans a Parquet file where it lies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
from pyarrow.parquet import read_schema

from readout.data.connection import resource_errors
from readout.data.reading.request import Cells, RawTable, Request
from readout.data.reading.sql import path_literal


def open_parquet(file: Path, request: Request) -> RawTable:
    """Read the header. The selected columns are a query on the file itself."""

    @contextmanager
    def reporting_damage() -> Iterator[None]:
        try:
            with resource_errors():
                yield
        except duckdb.InterruptException:
            raise
        except (duckdb.Error, pa.ArrowException, OSError, ValueError) as error:
            raise request.unreadable("a Parquet file", error) from None

    # By Arrow, since DuckDB would rename a repeated column.
    with reporting_damage(), file.open("rb") as stream:
        header = list(read_schema(stream).names)

    def select(places: list[int]) -> Cells:
        request.cleanup.enter_context(reporting_damage())  # A damaged page shows only when it is converted.
        # The file's own row numbers keep the scan parallel, but a column of that name hides them.
        row = "row_number() OVER () - 1" if "file_row_number" in map(str.lower, header) else "file_row_number"
        wanted = "".join(f", f{place} AS c{index}" for index, place in enumerate(places))
        fields = ", ".join(f"f{index}" for index in range(len(header)))
        # Parquet's statistics leave NaN out, so DuckDB must not answer from them.
        scan = f"read_parquet({path_literal(file)}, hive_partitioning = false, can_have_nan = true) AS file({fields})"
        return Cells(f"SELECT {row} AS _row{wanted} FROM {scan}", request.row, in_place=True)

    return RawTable(header, request.origin, select)
