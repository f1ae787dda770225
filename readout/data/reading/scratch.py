"""Keeps rows for as long as a connection lives: a few in a table, and many in a Parquet file of their own.

Such a file takes no memory, and since it holds categories as codes, it is scanned several times as fast as a table.
"""

import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb

from readout.data.connection import needing_room
from readout.data.reading.sql import literal, path_literal, unique_name

MOST_CELLS_IN_MEMORY = 2_000_000
_MOST_ROWS_A_GROUP, _MOST_CELLS_A_GROUP = 122_880, 4_000_000
# Coding more values than a category has takes longer than it saves.
_WRITING = "preserve_order true, compression uncompressed, write_bloom_filter false, dictionary_size_limit 2048"


@dataclass(frozen=True)
class Kept:
    scan: str
    """A query for the rows, and `_row`: their position, from 0."""
    discard: Callable[[], object]


@needing_room()
def keep(connection: duckdb.DuckDBPyConnection, query: str, cells: int) -> Kept:
    """The query's rows, in its order. `cells` is roughly their number times their width."""
    if cells <= MOST_CELLS_IN_MEMORY:
        name = unique_name()
        connection.execute(f"CREATE TABLE {name} AS SELECT *, row_number() OVER () - 1 AS _row FROM ({query})")
        return Kept(f"FROM {name}", lambda: connection.execute(f"DROP TABLE {name}"))
    # The writer holds a group of rows for each thread, so a wide table needs short groups.
    group = min(_MOST_ROWS_A_GROUP, _MOST_CELLS_A_GROUP // len(connection.sql(query).columns))
    folder = tempfile.TemporaryDirectory(prefix="readout-")
    discard, file = weakref.finalize(connection, folder.cleanup), Path(folder.name, "rows.parquet")
    try:
        connection.execute(f"COPY ({query}) TO {literal(str(file))} ({_WRITING}, row_group_size {group})")
    except BaseException:
        discard()
        raise
    scan = f"read_parquet({path_literal(file)}, hive_partitioning = false)"
    return Kept(f"SELECT *, file_row_number AS _row FROM {scan}", discard)
