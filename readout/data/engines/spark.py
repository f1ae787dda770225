"""Spark. The session is the one that Spark's own settings give, such as SPARK_REMOTE or spark-defaults.conf."""

import json
import os
import re
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.data.engines.base import Frame, Summing, Sums
from readout.data.engines.remote import WHOLE_NUMBER, Remote, extra
from readout.data.files import base_of, parts_of
from readout.data.reading.parquet import refuse_table_formats
from readout.errors import DataError, ReadoutError

Work = Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]
REFUSAL = "readout refused: "


class Spark(Remote):
    name = "Spark"

    def __init__(self) -> None:
        self._sql = extra("pyspark.sql", "spark")
        self._functions = extra("pyspark.sql.functions", "spark")
        address = os.environ.get("SPARK_REMOTE", "")
        self.secrets = [address, *re.findall(r"token=([^;]+)", address)]
        with self._plain_errors():
            # A session that is there already is the user's, and no setting of it is changed or relied on.
            self._session = self._sql.SparkSession.getActiveSession() or self._new_session()
            self._elastic = self._session.conf.get("spark.dynamicAllocation.enabled", "false").lower() == "true"
        self._cached: list[Any] = []
        weakref.finalize(self, _release, self._cached).atexit = False

    def _new_session(self) -> Any:
        # Otherwise PySpark walks the call stack for every operator of every expression.
        quiet = {} if "SPARK_REMOTE" in os.environ else {"spark.python.sql.dataFrameDebugging.enabled": "false"}
        return self._sql.SparkSession.builder.config(map=quiet).getOrCreate()

    def _open(self, table: str | None, query: str | None, file: Path | None) -> Any:
        if not file:
            return self._session.table(table) if table else self._session.sql(query)
        if file.is_file() and file.suffix.lower() != ".parquet":
            return None
        refuse_table_formats(file)
        base = base_of(file).absolute()
        parts = [re.sub(r"([*?\[\]{}\\])", r"\\\1", str(it.absolute())) for it in parts_of(file)]
        try:
            native = self._session.read.options(basePath=str(base), mergeSchema=True).parquet(*parts)
            return native if native.columns else None
        except Exception as error:
            if "TIMESTAMP(NANOS" in str(error):  # as pandas writes them, and Spark has no type for
                return None
            raise

    def _in_utc(self, frame: Frame, zoned: Sequence[str]) -> Frame:
        functions = self._functions
        for alias in zoned:
            since = functions.unix_micros(alias)
            plain = frame.to_native().withColumn(alias, functions.timestamp_add("MICROSECOND", since, self._epoch()))
            frame = nw.from_native(plain)
        return frame

    def _epoch(self) -> Any:
        return self._functions.lit("1970-01-01").cast("timestamp_ntz")

    def with_micros(self, frame: Frame, time: str, alias: str) -> Frame:
        return self.with_native(
            frame, time, {alias: partial(self._functions.timestamp_diff, "MICROSECOND", self._epoch())}
        )

    def _received(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Frame:
        return self.stored(self.uploaded(pa.Table.from_batches(batches, schema)))

    def _renamed(self, native: Any, columns: Sequence[str]) -> Any:
        plain = native.toDF(*(f"f{at}" for at in range(len(native.columns))))
        return plain.select(*(plain[native.columns.index(name)].alias(f"c{at}") for at, name in enumerate(columns)))

    def keyed(self, frame: Frame, text: str, alias: str) -> Frame:
        functions, values = self._functions, self._functions.col(text)
        hashed = functions.conv(functions.substring(functions.md5(values), 1, 15), 16, 10)
        key = functions.when(values.rlike(WHOLE_NUMBER), values).otherwise(hashed).cast("long")
        keyed: Frame = nw.from_native(frame.to_native().withColumn(alias, key))
        return keyed

    def with_native(self, frame: Frame, column: str, formulas: Mapping[str, Callable[[Any], Any]]) -> Frame:
        added = {alias: formula(self._functions.col(column)) for alias, formula in formulas.items()}
        wider: Frame = nw.from_native(frame.to_native().withColumns(added))
        return wider

    def stored(self, frame: Frame) -> Frame:
        with self._plain_errors():
            kept: Frame = nw.from_native(self._kept(frame.to_native()))
        return kept

    def _kept(self, native: Any) -> Any:
        if not self._elastic:
            return native.localCheckpoint()
        # A local checkpoint is lost with its executor, and a cache is rebuilt. The mark keeps Spark from serving this
        # cache to a later run of the same query, after the table has changed.
        self._cached.append(cached := native.withColumn("_run", self._functions.lit(uuid4().hex)).persist())
        cached.count()
        return cached.drop("_run")

    def uploaded(self, table: pa.Table) -> Frame:
        with self._plain_errors():
            sent: Frame = nw.from_native(self._session.createDataFrame(table, _spark_schema(table.schema)))
        return sent

    def _arrow(self, native: Any) -> pa.Table:
        return native.toArrow()

    def batches(self, frame: Frame) -> Generator[pa.RecordBatch, None, None]:
        """Spark hands over only rows one by one, so each batch travels as a single cell of bytes."""

        def packed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                cells = [[it.serialize().to_pybytes()] for it in (batch.schema, batch)]
                yield pa.record_batch(cells, names=["schema", "batch"])

        with self._plain_errors():
            for schema, batch in frame.to_native().mapInArrow(packed, "schema binary, batch binary").toLocalIterator():
                yield pa.ipc.read_record_batch(pa.py_buffer(batch), pa.ipc.read_schema(pa.py_buffer(schema)))

    def mapped(self, frame: Frame, function: Callable[[pa.RecordBatch], pa.RecordBatch], schema: pa.Schema) -> Frame:
        return self._on_executors(frame, lambda batches: map(function, batches), schema)

    def summed(self, frame: Frame, function: Summing) -> Sums:
        """Each partition sends one set of sums."""
        schema = pa.schema({"name": pa.list_(pa.int64()), "sums": pa.binary()})

        def of_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            own = Sums()
            own.add(part for batch in batches for part in function(batch))
            yield from (pa.record_batch([[name], [part.tobytes()]], schema=schema) for name, part in own.items())

        sums = Sums()
        with self._plain_errors():
            parts = self._on_executors(frame, of_partition, schema).to_native().toLocalIterator()
            sums.add((tuple(name), np.frombuffer(part).copy()) for name, part in parts)
        return sums

    def _on_executors(self, frame: Frame, work: Work, schema: pa.Schema) -> Frame:
        def reported(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            try:
                yield from work(filter(len, batches))
            except ReadoutError as error:
                # Only the text of an executor's traceback comes back.
                raise RuntimeError(f"{REFUSAL}{json.dumps(str(error))}") from None

        with self._plain_errors():
            try:
                made: Frame = nw.from_native(self._kept(frame.to_native().mapInArrow(reported, _spark_schema(schema))))
            except Exception as error:
                if refusal := re.search(f'{REFUSAL}(".*")', str(error)):
                    raise DataError(json.loads(refusal[1])) from None
                raise
        return made


def _spark_schema(schema: pa.Schema) -> Any:
    return extra("pyspark.sql.pandas.types", "spark").from_arrow_schema(schema, prefer_timestamp_ntz=True)


def _release(cached: list[Any]) -> None:
    with suppress(Exception):  # the session may have stopped, which frees them too
        for frame in cached:
            frame.unpersist()
