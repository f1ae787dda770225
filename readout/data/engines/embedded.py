"""DuckDB, in this process. It reads every kind of file, and spills to disk what does not fit in memory."""

import glob
import tempfile
from collections.abc import Callable, Generator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.data.engines.base import BATCH_ROWS, Engine, Frame, Loaded
from readout.data.engines.digests import Digest, mixed
from readout.data.reading import read_frame, read_table
from readout.data.reading.sql import identifier, key_of
from readout.plan.source import ColumnType, Source

KINDS: dict[str, ColumnType] = {"DOUBLE": "number", "VARCHAR": "text"}
KEYS_AT_A_TIME = 50_000_000


class Embedded(Engine):
    sums_a_scan = 160
    """With more, a scan's vectors leave the processor's cache, and planning it takes longer than running it."""

    def __init__(self) -> None:
        self._spill = tempfile.TemporaryDirectory(prefix="readout-")
        config: dict[str, Any] = {"temp_directory": self._spill.name, "autoinstall_known_extensions": False}
        self._connection = duckdb.connect(config=config)
        # The file cache would hold all of a Parquet file in memory, which the operating system does already.
        self._connection.execute(
            "SET enable_progress_bar = false; SET max_expression_depth = 10000; SET enable_external_file_cache = false"
        )
        self._tables = count()

    def load(
        self,
        source: Source,
        file: Path | None,
        folder: Path,
        wanted: Mapping[str, ColumnType],
        *,
        section: str,
        unit: str | None,
    ) -> Loaded:
        return _loaded(
            read_table(self._connection, source, file, folder, wanted, section=section, key=unit), wanted, unit
        )

    def load_frame(self, frame: object, wanted: Mapping[str, ColumnType], *, unit: str | None) -> Loaded:
        return _loaded(read_frame(self._connection, frame, wanted, key=unit), wanted, unit)

    def keyed(self, frame: Frame, text: str, alias: str) -> Frame:
        keyed: Frame = nw.from_native(frame.to_native().project(f"*, {key_of(text)} AS {alias}"))
        return keyed

    def with_native(self, frame: Frame, column: str, formulas: Mapping[str, Callable[[Any], Any]]) -> Frame:
        added = [formula(duckdb.ColumnExpression(column)).alias(alias) for alias, formula in formulas.items()]
        wider: Frame = nw.from_native(frame.to_native().project(duckdb.StarExpression(), *added))
        return wider

    def stored(self, frame: Frame) -> Frame:
        name = f"stored_{next(self._tables)}"
        frame.to_native().create(name)
        return nw.from_native(self._connection.table(name))

    def collect(self, frame: Frame) -> pa.Table:
        return frame.to_native().to_arrow_table()

    def batches(self, frame: Frame) -> Generator[pa.RecordBatch, None, None]:
        yield from frame.to_native().to_arrow_reader(BATCH_ROWS)

    def mapped(self, frame: Frame, function: Callable[[pa.RecordBatch], pa.RecordBatch], schema: pa.Schema) -> Frame:
        """Through a file, since a connection cannot fill a table while it streams a query."""
        from pyarrow.parquet import ParquetWriter

        file = Path(self._spill.name, f"mapped_{next(self._tables)}.parquet")
        with ParquetWriter(file, schema, compression="none", use_dictionary=False, write_statistics=False) as writer:
            for batch in self._applied(frame, function):
                writer.write_batch(batch)
        return nw.from_native(self._connection.read_parquet(glob.escape(str(file)), hive_partitioning=False))

    def digests(self, frame: Frame, columns: Sequence[str]) -> tuple[int, list[str]]:
        digests, rows = [Digest() for _ in columns], 0
        for batch in self.batches(frame.select(*dict.fromkeys(["_key", *columns]))):
            rows += len(batch)
            keys = mixed(batch["_key"].fill_null(-1).to_numpy().astype(np.uint64))
            for name, digest in zip(columns, digests, strict=True):
                digest.add(keys, batch[name])
        return rows, [str(digest) for digest in digests]

    def distinct_keys(self, frame: Frame, rows: int) -> bool:
        """Sorting the keys in NumPy takes a tenth of the time of counting them in a hash table."""
        parts, key = rows // KEYS_AT_A_TIME + 1, nw.col("_key")
        keys = np.empty(rows, np.int64)  # only the pages that a part fills are ever resident
        for part in range(parts):
            filled = 0
            some = frame.filter(key % 1_000_003 % parts == part) if parts > 1 else frame
            for batch in self.batches(some.select(key)):
                keys[filled : filled + len(batch)] = batch["_key"].to_numpy()
                filled += len(batch)
            keys[:filled].sort()
            if (keys[:filled][1:] == keys[:filled][:-1]).any():
                return False
        return True


def _loaded(relation: duckdb.DuckDBPyRelation, wanted: Mapping[str, ColumnType], unit: str | None) -> Loaded:
    renamed = [f"{identifier(name)} AS c{at}" for at, name in enumerate(wanted)]
    frame = nw.from_native(relation.project(", ".join([*renamed, "_row", "_key" if unit else "_row AS _key"])))
    return Loaded(frame, [KINDS.get(str(kind), "time") for kind in relation.types[: len(wanted)]])
