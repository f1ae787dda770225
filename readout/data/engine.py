"""The embedded engine, and the few things that Narwhals cannot say to it."""

import hashlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readout.data.reading import read_frame, read_table
from readout.plan.source import ColumnType, Source

Frame: TypeAlias = nw.LazyFrame[Any]
BATCH_ROWS = 2**18


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Engine:
    def __init__(self) -> None:
        self._spill = tempfile.TemporaryDirectory(prefix="readout-")
        config: dict[str, Any] = {"temp_directory": self._spill.name, "autoinstall_known_extensions": False}
        self._connection = duckdb.connect(config=config)
        self._connection.execute("SET enable_progress_bar = false; SET max_expression_depth = 10000")
        self._tables = count()

    def read(
        self, source: Source, file: Path | None, folder: Path, wanted: Mapping[str, ColumnType], section: str
    ) -> duckdb.DuckDBPyRelation:
        return read_table(self._connection, source, file, folder, wanted, section=section)

    def read_frame(self, frame: object, wanted: Mapping[str, ColumnType]) -> duckdb.DuckDBPyRelation:
        return read_frame(self._connection, frame, wanted)

    def aliased(self, relation: duckdb.DuckDBPyRelation, aliases: Mapping[str, str]) -> Frame:
        """Under plain names, so that no name in a user's file reaches an expression."""
        renamed = [f"{_quoted(name)} AS {alias}" for name, alias in aliases.items()]
        return nw.from_native(relation.project(", ".join([*renamed, "_row"])))

    def keyed(self, frame: Frame, text: str, alias: str) -> Frame:
        """Add a stable number for each id: the id itself where it is one, or else 60 bits of its MD5."""
        number = f"try_cast({text} AS BIGINT)"
        hashed = f"('0x' || md5({text})[:15])::BIGINT"
        key = f"CASE WHEN {number} >= 0 AND {number}::VARCHAR = {text} THEN {number} ELSE {hashed} END"
        keyed: Frame = nw.from_native(frame.to_native().project(f"*, {key} AS {alias}"))
        return keyed

    def stored(self, frame: Frame) -> Frame:
        """Computed once, for a join or a window that every later scan would repeat."""
        name = f"stored_{next(self._tables)}"
        frame.to_native().create(name)
        return nw.from_native(self._connection.table(name))


def collected(frame: Frame) -> pa.Table:
    return frame.to_native().to_arrow_table()


def single_row(frame: Frame, values: Mapping[str, nw.Expr]) -> dict[str, Any]:
    row: dict[str, Any] = collected(frame.select(**values)).to_pylist()[0]
    return row


def _batches(frame: Frame) -> Iterator[pa.RecordBatch]:
    yield from frame.to_native().to_arrow_reader(BATCH_ROWS)


def digests(ordered: Frame, columns: Sequence[str]) -> tuple[int, list[str]]:
    """The row count, and a SHA-256 of each column's values that no batch size or file format can change."""
    shapes, contents = ([hashlib.sha256() for _ in columns] for _ in range(2))
    rows = 0
    for batch in _batches(ordered):
        rows += len(batch)
        for name, shape, content in zip(columns, shapes, contents, strict=True):
            values = batch[name]
            if pa.types.is_floating(values.type) or pa.types.is_timestamp(values.type):
                plain = values if pa.types.is_floating(values.type) else values.cast(pa.timestamp("us")).cast("int64")
                shape.update(values.is_null().to_numpy(zero_copy_only=False))
                content.update(plain.fill_null(0).to_numpy())
            else:
                text = values.cast(pa.large_binary())
                shape.update(pc.binary_length(text).fill_null(-1).cast("int32").to_numpy())
                text = text.drop_null()
                ends = np.frombuffer(text.buffers()[1], np.int64)[text.offset :]
                content.update(text.buffers()[2][ends[0] : ends[len(text)]] if len(text) else b"")
    pairs = zip(shapes, contents, strict=True)
    return rows, [hashlib.sha256(shape.digest() + content.digest()).hexdigest() for shape, content in pairs]
