"""Spark. The session is the one that Spark's own settings give, such as SPARK_REMOTE or spark-defaults.conf."""

import json
import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.data.engines.base import BATCH_ROWS, Frame, Summing, Sums
from readout.data.engines.remote import WHOLE_NUMBER, Remote, extra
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
            # Otherwise PySpark walks the call stack for every operator of every expression.
            builder = self._sql.SparkSession.builder.config("spark.python.sql.dataFrameDebugging.enabled", "false")
            self._session = builder.appName("readout").getOrCreate()
            self._session.conf.set("spark.sql.session.timeZone", "UTC")
            self._session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", str(BATCH_ROWS))

    def _open(self, table: str | None, query: str | None, file: Path | None) -> Any:
        if file:
            return self._session.read.parquet(re.sub(r"([*?\[\]{}\\])", r"\\\1", str(file.absolute())))
        return self._session.table(table) if table else self._session.sql(query)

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
        # Not `persist`, whose cache would serve these rows again after the table has changed.
        with self._plain_errors():
            kept: Frame = nw.from_native(frame.to_native().localCheckpoint())
        return kept

    def uploaded(self, table: pa.Table) -> Frame:
        with self._plain_errors():
            sent: Frame = nw.from_native(self._session.createDataFrame(table))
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

        types = extra("pyspark.sql.pandas.types", "spark").from_arrow_schema(schema)
        with self._plain_errors():
            try:
                made: Frame = nw.from_native(frame.to_native().mapInArrow(reported, types).localCheckpoint())
            except Exception as error:
                if refusal := re.search(f'{REFUSAL}(".*")', str(error)):
                    raise DataError(json.loads(refusal[1])) from None
                raise
        return made
