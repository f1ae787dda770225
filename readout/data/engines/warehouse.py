"""PostgreSQL, through Ibis. Its address is read from the environment, and reaches no record and no error."""

import json
import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from uuid import uuid4

import narwhals as nw
import pyarrow as pa
import pyarrow.csv

from readout.data.engines.base import BATCH_ROWS, Frame
from readout.data.engines.remote import WHOLE_NUMBER, Remote, extra
from readout.errors import DataMissingError, ReadoutError

# Ibis has no cast to bit strings. The functions are temporary, as the tables are, and end with the session.
FUNCTIONS = f"""
CREATE FUNCTION pg_temp.readout_key(id text) RETURNS bigint LANGUAGE sql IMMUTABLE AS $body$
    SELECT CASE WHEN id ~ '{WHOLE_NUMBER}' THEN id::bigint ELSE ('x' || left(md5(id), 15))::bit(60)::bigint END
$body$;
CREATE FUNCTION pg_temp.readout_bytes(id text) RETURNS bytea LANGUAGE sql STABLE AS $body$
    SELECT convert_to(id, 'UTF8')
$body$;
CREATE FUNCTION pg_temp.readout_micros(moment timestamp) RETURNS bigint LANGUAGE sql IMMUTABLE AS $body$
    SELECT (extract(epoch FROM moment) * 1000000)::bigint
$body$;
SET TimeZone = 'UTC';
"""


def readout_key(id: str) -> int:
    raise NotImplementedError("PostgreSQL runs this; Ibis reads only its signature.")


def readout_bytes(id: str) -> bytes:
    raise NotImplementedError("PostgreSQL runs this; Ibis reads only its signature.")


def readout_micros(moment: datetime) -> int:
    raise NotImplementedError("PostgreSQL runs this; Ibis reads only its signature.")


def _numeric_loader() -> type:
    """PostgreSQL types a sum of literals as numeric, which would arrive as a Decimal that Ibis cannot convert."""
    from psycopg.adapt import Loader

    class Plain(Loader):
        def load(self, data: Any) -> Any:
            return json.loads(bytes(data))

    return Plain


class Warehouse(Remote):
    name = "PostgreSQL"

    def __init__(self, variable: str) -> None:
        self._ibis = extra("ibis", "sql")
        address = os.environ.get(variable, "")
        remedy = "Set it to postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded."
        if not address:
            raise DataMissingError.at(f"${variable}", expected="a database's address", found="it unset", remedy=remedy)
        try:
            parts = urlsplit(address)
            if parts.scheme not in ("postgres", "postgresql") or "@" in parts.path + parts.query + parts.fragment:
                raise ValueError
            parts.port  # noqa: B018 - a port that is not a number raises, and its message would quote it
        except ValueError:
            raise ReadoutError.at(
                f"${variable}", expected="a PostgreSQL address", found="other text", remedy=remedy
            ) from None
        options = dict(parse_qsl(parts.query))
        # PostgreSQL quotes a user's name, and a short one would otherwise be found in the message's own words.
        users = [f'"{unquote(it)}"' for it in (parts.username, options.get("user")) if it]
        passwords = [parts.password or "", *(value for key, value in options.items() if "pass" in key)]
        self.secrets = [address, *users, *passwords, *map(unquote, passwords)]
        with self._plain_errors():
            self._connection = self._ibis.connect(address)
            self._connection.con.adapters.register_loader("numeric", _numeric_loader())
            self._connection.raw_sql(FUNCTIONS).close()
        self._key = self._ibis.udf.scalar.builtin(readout_key, database="pg_temp")
        self._bytes = self._ibis.udf.scalar.builtin(readout_bytes, database="pg_temp")
        self._micros = self._ibis.udf.scalar.builtin(readout_micros, database="pg_temp")

    def _open(self, table: str | None, query: str | None, file: Path | None) -> Any:
        if file:
            return None
        if query:
            # Not through Ibis, which would parse it and write it anew. Prepared, it can be only one statement.
            table = f"readout_{uuid4().hex}"
            with self._connection.con.transaction():
                self._connection.con.execute(f"CREATE TEMPORARY VIEW {table} AS\n{query}", prepare=True)
        schema, _, name = (table or "").rpartition(".")
        return self._connection.table(name, database=schema or None)

    def _renamed(self, native: Any, columns: Sequence[str]) -> Any:
        return native.select(**{f"c{at}": native[name] for at, name in enumerate(columns)})

    def _in_utc(self, frame: Frame, zoned: Sequence[str]) -> Frame:
        """The connection's own zone is UTC."""
        return frame.with_columns(nw.col(*zoned).cast(nw.Datetime("us"))) if zoned else frame

    def with_micros(self, frame: Frame, time: str, alias: str) -> Frame:
        return self.with_native(frame, time, {alias: self._micros})

    def keyed(self, frame: Frame, text: str, alias: str) -> Frame:
        return self.with_native(frame, text, {alias: self._key})

    def bytewise(self, frame: Frame, text: str) -> Frame:
        """Text would sort by the database's locale."""
        return self.with_native(frame, text, {text: self._bytes})

    def with_native(self, frame: Frame, column: str, formulas: Mapping[str, Callable[[Any], Any]]) -> Frame:
        native = frame.to_native()
        wider: Frame = nw.from_native(native.mutate(**{alias: it(native[column]) for alias, it in formulas.items()}))
        return wider

    def stored(self, frame: Frame) -> Frame:
        with self._plain_errors():
            table = self._connection.create_table(f"readout_{uuid4().hex}", frame.to_native(), temp=True)
        kept: Frame = nw.from_native(table)
        return kept

    def uploaded(self, table: pa.Table) -> Frame:
        sent: Frame = nw.from_native(self._ibis.memtable(table))
        return sent

    def _arrow(self, native: Any) -> pa.Table:
        return native.to_pyarrow()

    def batches(self, frame: Frame) -> Generator[pa.RecordBatch, None, None]:
        native, session = frame.to_native(), self._connection.con
        row = native.schema().as_struct().to_pyarrow()
        with self._plain_errors(), session.transaction(), session.cursor(f"readout_{uuid4().hex}") as cursor:
            cursor.execute(self._connection.compile(native))
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield pa.RecordBatch.from_struct_array(pa.array(rows, row))

    def mapped(self, frame: Frame, function: Callable[[pa.RecordBatch], pa.RecordBatch], schema: pa.Schema) -> Frame:
        """The function runs in this process, and its rows are copied back between two fetches."""
        return self._received(self.applied(frame, function), schema)

    def _received(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Frame:
        name = f"readout_{uuid4().hex}"
        with self._plain_errors():
            table = self._connection.create_table(name, schema=self._ibis.Schema.from_pyarrow(schema), temp=True)
            for batch in batches:
                text = pa.BufferOutputStream()
                pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
                with self._connection.con.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy:
                    copy.write(memoryview(text.getvalue()))
        made: Frame = nw.from_native(table)
        return made
