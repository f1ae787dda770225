"""Keeps rows for as long as a connection lives: a few in memory, and many in a Parquet file of their own.

Such a file takes no memory, and since it holds categories as codes, it is scanned several times as fast as a table.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from readout.data.connection import private_folder
from readout.data.reading.arrays import number_array
from readout.data.reading.request import Request
from readout.data.sql import literal, path_literal, unique_name

MOST_CELLS_IN_MEMORY, MOST_BYTES_IN_MEMORY = 2_000_000, 128_000_000
_MOST_ROWS_A_GROUP, _MOST_CELLS_A_GROUP = 122_880, 4_000_000
# Coding more values than a category has takes longer than it saves.
_WRITING = "preserve_order true, compression uncompressed, write_bloom_filter false, dictionary_size_limit 2048"


def copy_of_query(connection: duckdb.DuckDBPyConnection, query: str, rows: int, width: int) -> str:
    """Store the query's rows in its order. Returns a query for them and `_row`, their position from 0."""
    if rows * width <= MOST_CELLS_IN_MEMORY:
        name = unique_name()
        connection.execute(f"CREATE TABLE {name} AS SELECT *, row_number() OVER () - 1 AS _row FROM ({query})")
        return f"FROM {name}"
    # The writer holds a group of rows for each thread, so a wide table needs short groups.
    group = min(_MOST_ROWS_A_GROUP, _MOST_CELLS_A_GROUP // width)
    file = private_file(connection)
    connection.execute(f"COPY ({query}) TO {literal(str(file))} ({_WRITING}, row_group_size {group})")
    return _scan_of(file)


def copy_of_batches(request: Request, batches: Iterator[pa.RecordBatch], schema: pa.Schema) -> str:
    """As `copy_of_query`, until the request's cleanup."""
    held, size = list[pa.RecordBatch](), 0
    while size <= MOST_BYTES_IN_MEMORY:
        if (batch := next(batches, None)) is None:
            return view_of(request, pa.Table.from_batches(held, schema))
        held.append(batch)
        size += batch.get_total_buffer_size()

    from pyarrow.parquet import ParquetWriter

    file = private_file(request.connection)
    request.cleanup.callback(file.unlink, missing_ok=True)
    coded = [it.name for it in schema if pa.types.is_dictionary(it.type)]
    whole = [it.name for it in schema if pa.types.is_integer(it.type)]
    with ParquetWriter(file, schema, compression="none", use_dictionary=coded, write_statistics=whole) as writer:
        for batch in chain((held.pop(0) for _ in range(len(held))), batches):
            writer.write_batch(batch, _MOST_ROWS_A_GROUP)
    return _scan_of(file)


def view_of(request: Request, table: pa.Table) -> str:
    """A query for the table's rows where they lie, and `_row`, until the request's cleanup."""
    name, table = unique_name(), table.append_column("_row", number_array(np.arange(len(table), dtype=np.int64)))
    # DuckDB gives each batch to one thread.
    batches = pa.Table.from_batches(table.to_batches(_MOST_ROWS_A_GROUP), table.schema)
    request.connection.from_arrow(batches).create_view(name)
    request.cleanup.callback(request.connection.execute, f"DROP VIEW {name}")
    return f"FROM {name}"


def private_file(connection: duckdb.DuckDBPyConnection) -> Path:
    """A path that only this user can read, and that goes with the connection."""
    return private_folder(connection) / f"{unique_name()}.parquet"


def _scan_of(file: Path) -> str:
    return f"SELECT *, file_row_number AS _row FROM read_parquet({path_literal(file)}, hive_partitioning = false)"
