"""The one place that turns a user's data into a typed DuckDB relation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb

from readout.errors import DataError, nearest
from readout.plan.code import resolve
from readout.plan.source import ColumnType, Source


def _raw(connection: duckdb.DuckDBPyConnection, source: Source, file: Path | None, folder: Path) -> Any:
    if file is None:
        return connection.from_df(resolve(source.function or "", folder)())
    if file.suffix == ".parquet":
        return connection.read_parquet(str(file))
    return connection.read_csv(str(file), header=True, all_varchar=True, na_values=["", *source.missing_values])


def _typed(raw: Any, wanted: Mapping[str, ColumnType]) -> duckdb.DuckDBPyRelation:
    parts = []
    for name, kind in wanted.items():
        if name not in raw.columns:
            raise DataError(f'expected a column "{name}", found none.\n{nearest(name, raw.columns)}')
        quoted = '"' + name.replace('"', '""') + '"'
        if kind == "auto":
            words = raw.filter(f"{quoted} IS NOT NULL AND TRY_CAST({quoted} AS DOUBLE) IS NULL").limit(1).fetchall()
            kind = "text" if words else "number"
        sql_type = {"number": "DOUBLE", "text": "VARCHAR", "time": "TIMESTAMP"}[kind]
        parts.append(f"CAST({quoted} AS {sql_type}) AS {quoted}")
    typed: duckdb.DuckDBPyRelation = raw.project(", ".join([*parts, "row_number() OVER () - 1 AS _row"]))
    return typed


def read_table(
    connection: duckdb.DuckDBPyConnection,
    source: Source,
    file: Path | None,
    folder: Path,
    wanted: Mapping[str, ColumnType],
    *,
    section: str = "data",
    lenient: bool = False,
) -> duckdb.DuckDBPyRelation:
    _typed(_raw(connection, source, file, folder), wanted).create(name := f"read_{uuid4().hex}")
    return connection.table(name)


def read_frame(
    connection: duckdb.DuckDBPyConnection, frame: Any, wanted: Mapping[str, ColumnType]
) -> duckdb.DuckDBPyRelation:
    _typed(connection.from_df(frame), wanted).create(name := f"read_{uuid4().hex}")
    return connection.table(name)


def column_names(source: Source, file: Path | None, folder: Path) -> list[str]:
    return list(_raw(duckdb.connect(), source, file, folder).columns)
