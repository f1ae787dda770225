"""PostgreSQL, through Ibis. Its address is read from the environment, and reaches no record and no error."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import narwhals as nw
import pyarrow as pa

from readout.data.engines.base import BATCH_ROWS, Frame
from readout.data.engines.remote import WHOLE_NUMBER, Remote, extra
from readout.errors import DataMissingError, ReadoutError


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
        credentials = [parts.password or "", parts.username or "", *(value for _, value in parse_qsl(parts.query))]
        self.secrets = [address, *credentials, *map(unquote, credentials)]
        with self._plain_errors():
            self._connection = self._ibis.connect(address)

    def _open(self, table: str | None, query: str | None, file: Path | None) -> Any:
        if query:
            return self._connection.sql(query).cache()
        schema, _, name = (table or "").rpartition(".")
        return self._connection.table(name, database=schema or None)

    def _renamed(self, native: Any, columns: Sequence[str]) -> Any:
        return native.select(**{f"c{at}": native[name] for at, name in enumerate(columns)})

    def keyed(self, frame: Frame, text: str, alias: str) -> Frame:
        native = frame.to_native()
        values = native[text]
        key = values.re_search(WHOLE_NUMBER).ifelse(values.cast("int64"), self._md5_bits(values))
        keyed: Frame = nw.from_native(native.mutate(**{alias: key}))
        return keyed

    def _md5_bits(self, values: Any) -> Any:
        """Ibis has no cast to PostgreSQL's bit strings, so this calls the functions behind that cast."""

        def call(name: str, arguments: tuple[str, ...], returns: str, *given: Any) -> Any:
            def declared() -> None: ...

            return self._ibis.udf.scalar.builtin(declared, name=name, signature=(arguments, returns))(*given)

        digits = self._ibis.literal("x").concat(call("md5", ("string",), "string", values).substr(0, 15))
        bits = call(
            "varbit_in", ("string", "int32", "int32"), "string", call("textout", ("string",), "string", digits), 0, -1
        )
        return call("int8", ("string",), "int64", bits)

    def stored(self, frame: Frame) -> Frame:
        with self._plain_errors():
            cached: Frame = nw.from_native(frame.to_native().cache())
        return cached

    def _arrow(self, native: Any) -> pa.Table:
        return native.to_pyarrow()

    def _arrow_batches(self, native: Any) -> Iterator[pa.RecordBatch]:
        yield from native.to_pyarrow_batches(chunk_size=BATCH_ROWS)
