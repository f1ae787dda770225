"""DuckDB, in this process. It reads every kind of file, and spills to disk what does not fit in memory."""

import glob
import shutil
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.data.connection import connect, resource_errors
from readout.data.engines.base import BATCH_ROWS, Engine, Frame, Loaded
from readout.data.engines.digests import of_numbers, of_texts
from readout.data.reading import read_frame, read_table
from readout.data.reading.request import Converted
from readout.data.sql import identifier, key_of
from readout.plan.source import ColumnType, Source
from readout.stats.hashing import PRIME, seeded_hash

KINDS: dict[str, ColumnType] = {"DOUBLE": "number", "VARCHAR": "text"}
BYTES_FOR_KEYS = 450_000_000
VALUES_A_BATCH = 2**22
# With more, their combinations are nearly as many as the rows.
TEXTS_A_SCAN = 6


class Embedded(Engine):
    sums_a_scan = 160
    """With more, a scan's vectors leave the processor's cache, and planning it takes longer than running it."""
    in_process = True

    def __init__(self) -> None:
        self._connection, self._folder = connect()
        self._tables = count()

    def close(self) -> None:
        self._connection.close()
        shutil.rmtree(self._folder)

    @resource_errors()
    def load(
        self,
        source: Source,
        file: Path | None,
        folders: Sequence[Path],
        wanted: Mapping[str, ColumnType],
        *,
        section: str,
        unit: str | None,
    ) -> Loaded:
        return _loaded(
            read_table(self._connection, source, file, folders, wanted, section=section, key=unit), wanted, unit
        )

    @resource_errors()
    def load_frame(
        self, source: Source, frame: object, wanted: Mapping[str, ColumnType], *, section: str, unit: str | None
    ) -> Loaded:
        return _loaded(
            read_frame(self._connection, frame, wanted, source=source, section=section, key=unit), wanted, unit
        )

    def with_micros(self, frame: Frame, time: str, alias: str) -> Frame:
        return self.with_native(frame, time, {alias: partial(duckdb.FunctionExpression, "epoch_us")})

    def keyed(self, frame: Frame, text: str, alias: str) -> Frame:
        keyed: Frame = nw.from_native(frame.to_native().project(f"*, {key_of(text)} AS {alias}"))
        return keyed

    def with_native(self, frame: Frame, column: str, formulas: Mapping[str, Callable[[Any], Any]]) -> Frame:
        added = [formula(duckdb.ColumnExpression(column)).alias(alias) for alias, formula in formulas.items()]
        wider: Frame = nw.from_native(frame.to_native().project(duckdb.StarExpression(), *added))
        return wider

    @resource_errors()
    def stored(self, frame: Frame) -> Frame:
        name = f"stored_{next(self._tables)}"
        frame.to_native().create(name)
        return nw.from_native(self._connection.table(name))

    def uploaded(self, table: pa.Table) -> Frame:
        return nw.from_native(self._connection.from_arrow(table))

    @resource_errors()
    def collect(self, frame: Frame) -> pa.Table:
        return frame.to_native().to_arrow_table()

    def batches(self, frame: Frame) -> Generator[pa.RecordBatch, None, None]:
        with resource_errors():
            yield from frame.to_native().to_arrow_reader(min(BATCH_ROWS, VALUES_A_BATCH // len(frame.columns)))

    @resource_errors()
    def mapped(self, frame: Frame, function: Callable[[pa.RecordBatch], pa.RecordBatch], schema: pa.Schema) -> Frame:
        """Through a file, since a connection cannot fill a table while it streams a query."""
        from pyarrow.parquet import ParquetWriter

        file = self._folder / f"mapped_{next(self._tables)}.parquet"
        with ParquetWriter(file, schema, compression="none", use_dictionary=False, write_statistics=False) as writer:
            for batch in self.applied(frame, function):
                writer.write_batch(batch)
        return nw.from_native(self._connection.read_parquet(glob.escape(str(file)), hive_partitioning=False))

    def digests(self, frame: Frame, columns: Sequence[str]) -> tuple[int, list[str]]:
        schema, totals, rows = frame.collect_schema(), dict.fromkeys(columns, 0), 0
        numbers = [it for it in totals if schema[it].is_numeric() or schema[it].is_temporal()]
        texts = [it for it in totals if it not in numbers]
        by_row = frame.select(*(nw.col(it).alias(f"n{at}") for at, it in enumerate(["_key", *numbers])))
        for size, sums in self.applied(by_row, lambda batch: (len(batch), of_numbers(batch))):
            rows += size
            totals |= {name: totals[name] + it for name, it in zip(numbers, sums, strict=True)}
        weighted = self.with_native(frame, "_key", {"_weight": partial(seeded_hash, seed=0, purpose="digest")})
        for some in (texts[at : at + TEXTS_A_SCAN] for at in range(0, len(texts), TEXTS_A_SCAN)):
            by_text = weighted.group_by(*some).agg((nw.col("_weight").fill_null(PRIME) + 1).sum())
            for sums in self.applied(by_text.select(nw.col("_weight").cast(nw.Int64), *some), of_texts):
                totals |= {name: totals[name] + it for name, it in zip(some, sums, strict=True)}
        return rows, [f"{totals[it] % 2**64:016x}" for it in columns]

    def distinct_keys(self, frame: Frame, rows: int) -> bool:
        """Marking or sorting the keys in NumPy takes a tenth of the time of counting them in a hash table."""
        key = nw.col("_key")
        ends = self.row(frame, {"low": key.min(), "high": key.max()})
        if rows and (span := ends["high"] - ends["low"] + 1) <= min(64 * rows, BYTES_FOR_KEYS):
            seen = np.zeros(span, dtype=bool)
            for batch in self.batches(frame.select(key)):
                seen[batch["_key"].to_numpy() - ends["low"]] = True
            return int(np.count_nonzero(seen)) == rows
        parts = 8 * rows // BYTES_FOR_KEYS + 1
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


def _loaded(read: Converted, wanted: Mapping[str, ColumnType], unit: str | None) -> Loaded:
    renamed = [f"{identifier(name)} AS c{at}" for at, name in enumerate(wanted)]
    frame = nw.from_native(read.rows.project(", ".join([*renamed, "_row", "_key" if unit else "_row AS _key"])))
    return Loaded(
        frame, [KINDS.get(str(kind), "time") for kind in read.rows.types[: len(wanted)]], read.written, read.own_keys
    )
