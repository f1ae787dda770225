"""Spark. The session is the one that Spark's own settings give, such as SPARK_REMOTE or spark-defaults.conf."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import narwhals as nw
import pyarrow as pa

from readout.data.engines.base import Frame
from readout.data.engines.remote import WHOLE_NUMBER, Remote, extra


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

    def _arrow(self, native: Any) -> pa.Table:
        return native.toArrow()
