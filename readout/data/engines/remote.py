"""What engines outside this process share. Their own tables are typed already, and their rows have no order."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.data.clocks import Written
from readout.data.columns import number_label
from readout.data.engines.base import Engine, Frame, Loaded
from readout.data.engines.embedded import Embedded
from readout.data.reading.queries import query_text
from readout.data.reading.request import ColumnMissingError
from readout.errors import DataError, PlanError, ReadoutError, nearest
from readout.plan.source import ColumnType, Source
from readout.stats.hashing import PRIME

WHOLE_NUMBER = "^(0|[1-9][0-9]{0,17})$"
LONG_SECRET = 8


def extra(module: str, name: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        remedy = f"Install readout with its [{name}] extra."
        raise PlanError.at(f'engine = "{name}"', expected=module, found="it not installed", remedy=remedy) from None


class Remote(Engine):
    name: str
    secrets: Sequence[str] = ()

    @abstractmethod
    def _open(self, table: str | None, query: str | None, file: Path | None) -> Any:
        """The engine's own frame. None for a file that it does not read itself."""

    @abstractmethod
    def _renamed(self, native: Any, columns: Sequence[str]) -> Any:
        """Just these columns, as c0, c1, ..."""

    @abstractmethod
    def _in_utc(self, frame: Frame, zoned: Sequence[str]) -> Frame:
        """With these columns of instants as plain times in UTC."""

    @abstractmethod
    def _received(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Frame:
        """Store rows that this process holds."""

    @abstractmethod
    def _arrow(self, native: Any) -> pa.Table: ...

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except ReadoutError:
            raise
        except Exception as error:
            message = str(error).strip()
            for secret in sorted(filter(None, self.secrets), key=len, reverse=True):
                # A short one is also a part of ordinary words.
                pattern = re.escape(secret) if len(secret) >= LONG_SECRET else rf"(?<!\w){re.escape(secret)}(?!\w)"
                message = re.sub(pattern, "…", message)
            found = f"{type(error).__name__}: {message.partition(chr(10))[0][:300].rstrip('.')}"
            remedy = "Check that it can be reached, and the table or query that plan.toml names."
            raise DataError.at(self.name, expected="an answer", found=found, remedy=remedy) from None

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
        query = query_text(source, folders[0], section) if source.query else None
        with self._plain_errors():
            if not source.function and (native := self._open(source.table, query, file)) is not None:
                return self._typed(native, source, wanted, unit or "")
        reader = Embedded()
        read = reader.load(source, file, folders, wanted, section=section, unit=unit)
        with self._plain_errors():
            schema = reader.collect(read.frame.head(0)).schema
            return replace(read, frame=self._received(reader.batches(read.frame), schema))

    def _typed(self, native: Any, source: Source, wanted: Mapping[str, ColumnType], unit: str) -> Loaded:
        origin = source.table or source.query or source.path or ""
        frame = nw.from_native(self._renamed(native, [_matching(it, list(native.columns), origin) for it in wanted]))
        stored = frame.collect_schema()
        zoned = [alias for alias, it in stored.items() if getattr(it, "time_zone", None)]
        frame, values, types = self._in_utc(frame, zoned), {}, []
        written: dict[str, Written] = {}
        for alias, (name, kind) in zip(stored, wanted.items(), strict=True):
            where = f'{origin}, column "{name}"'
            values[alias], found = _converted(alias, stored[alias], kind, source, where)
            types.append(found)
            if found == "time":
                written[name] = "utc" if alias in zoned else "local"
            if found == "text" and stored[alias].is_float():
                self._refuse_lost_digits(frame, _number(alias, stored[alias], source), stored[alias], where)
        frame = self.keyed(frame.select(**values), f"c{list(wanted).index(unit)}", "_key")
        # Stored, so that every scan reads the same rows and a query runs once.
        return Loaded(self.stored(frame).with_columns(_row=nw.col("_key")), types, written, False)

    def _refuse_lost_digits(self, frame: Frame, numbers: nw.Expr, stored: Any, where: str) -> None:
        if self.any(frame.filter(numbers.abs() >= (2**24 if stored == nw.Float32 else 2**53))):
            remedy = "A floating-point number this long has lost its last digits. Store the column as text."
            raise DataError.at(
                where, expected="labels with all their digits", found=f"the type {stored}", remedy=remedy
            )

    def collect(self, frame: Frame) -> pa.Table:
        with self._plain_errors():
            return self._arrow(frame.to_native())

    def digests(self, frame: Frame, columns: Sequence[str]) -> tuple[int, list[str]]:
        """The sum of 60 bits of MD5 a row, taken in the engine in two halves so that it cannot overflow."""
        key = nw.col("_key").fill_null(-1).cast(nw.String)
        cells = {f"h{at}": nw.concat_str(key, nw.lit("="), nw.col(it).cast(nw.String)) for at, it in enumerate(columns)}
        frame, sums = frame.select(**cells), {"rows": nw.len()}
        for name in cells:
            halves = {f"{name}_a": lambda bits: bits % PRIME, f"{name}_b": lambda bits: bits % (PRIME - 18)}
            frame = self.with_native(self.keyed(frame, name, f"{name}_bits"), f"{name}_bits", halves)
            sums |= {half: nw.col(half).sum() for half in halves}
        found = self.row(frame, sums)
        return found["rows"], [
            "".join(f"{(found[f'{name}_{half}'] or 0) % 2**32:08x}" for half in "ab") for name in cells
        ]


def _matching(name: str, present: list[str], origin: str) -> str:
    if name in present:
        return name
    alike = [other for other in present if other.casefold() == name.casefold()]
    if not alike:
        raise ColumnMissingError.of(name, origin, nearest(name, present))
    if len(alike) > 1:
        raise DataError.at(
            origin, expected=f'one column "{name}"', found=str(len(alike)), remedy=nearest(name, present)
        )
    return alike[0]


def _converted(alias: str, stored: Any, kind: ColumnType, source: Source, where: str) -> tuple[nw.Expr, ColumnType]:
    found: ColumnType = (
        "time" if stored.is_temporal() else "number" if stored.is_numeric() or stored == nw.Boolean else "text"
    )
    if stored.is_nested() or (kind not in ("auto", "text") and kind != found):
        expected = "a plain value" if stored.is_nested() else f"a {kind}"
        raise DataError.at(where, expected=expected, found=f"the type {stored}", remedy="Cast it in a `query`.")
    values = _time(alias, source) if found == "time" else _number(alias, stored, source) if found == "number" else None
    if values is not None and kind != "text":
        return values, found
    text = nw.col(alias).cast(nw.String).str.strip_chars()
    if values is not None:
        text = number_label(values) if stored.is_float() else nw.when(~values.is_null()).then(text)
    return nw.when(~text.is_in(["", *source.missing_values])).then(text), "text"


def _number(alias: str, stored: Any, source: Source) -> nw.Expr:
    values = nw.when(~nw.col(alias).is_nan()).then(alias) if stored.is_float() else nw.col(alias)
    number = (values.cast(nw.Int32) if stored == nw.Boolean else values).cast(nw.Float64)
    # A code such as -99.9 is another number once it has been stored in single precision.
    codes = np.array(source.missing_numbers, np.float32 if stored == nw.Float32 else float).tolist()
    return nw.when(~number.is_in(codes)).then(number) if codes else number


def _time(alias: str, source: Source) -> nw.Expr:
    time = nw.col(alias).cast(nw.Datetime("us"))
    codes = [
        nw.lit(code.removesuffix("Z")).cast(nw.Datetime("us")) for code in source.missing_times if code[0].isdigit()
    ]
    return nw.when(*(time != code for code in codes)).then(time) if codes else time
