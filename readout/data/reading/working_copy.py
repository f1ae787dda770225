"""Keeps rows for as long as a connection lives: a few in a table, and many in a Parquet file of their own.

Such a file takes no memory, and since it holds categories as codes, it is scanned several times as fast as a table.
"""

import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path

import duckdb

from readout.data.reading.sql import literal, path_literal, unique_name

MOST_CELLS_IN_MEMORY = 2_000_000
MOST_ROWS_A_GROUP, _MOST_CELLS_A_GROUP = 122_880, 4_000_000
# Coding more values than a category has takes longer than it saves.
_WRITING = "preserve_order true, compression uncompressed, write_bloom_filter false, dictionary_size_limit 2048"


def working_copy(connection: duckdb.DuckDBPyConnection, query: str, rows: int, width: int) -> str:
    """Store the query's rows in its order. Returns a query for them and `_row`, their position from 0."""
    if rows * width <= MOST_CELLS_IN_MEMORY:
        name = unique_name()
        connection.execute(f"CREATE TABLE {name} AS SELECT *, row_number() OVER () - 1 AS _row FROM ({query})")
        return f"FROM {name}"
    # The writer holds a group of rows for each thread, so a wide table needs short groups.
    group = min(MOST_ROWS_A_GROUP, _MOST_CELLS_A_GROUP // width)
    file, _ = private_file(connection)
    connection.execute(f"COPY ({query}) TO {literal(str(file))} ({_WRITING}, row_group_size {group})")
    return scan_of(file)


def private_file(connection: duckdb.DuckDBPyConnection) -> tuple[Path, Callable[[], object]]:
    """A path that only this user can read and that goes with the connection, and a way to remove it sooner."""
    folder = tempfile.TemporaryDirectory(prefix="readout-")
    return Path(folder.name, "rows.parquet"), weakref.finalize(connection, folder.cleanup)


def scan_of(file: Path) -> str:
    """A query for a Parquet file's rows, and `_row`."""
    return f"SELECT *, file_row_number AS _row FROM read_parquet({path_literal(file)}, hive_partitioning = false)"
