"""What engines outside this process share. Their columns are typed already, and their rows have no order."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import narwhals as nw
import pyarrow as pa

from readout.data.columns import number_label
from readout.data.engines.base import Engine, Frame, Loaded
from readout.errors import DataError, PlanError, ReadoutError, nearest
from readout.plan.locked_files import text_of
from readout.plan.source import ColumnType, Source
from readout.stats.hashing import PRIME

WHOLE_NUMBER = "^(0|[1-9][0-9]{0,17})$"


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
        """The engine's own frame."""

    @abstractmethod
    def _renamed(self, native: Any, columns: Sequence[str]) -> Any:
        """Just these columns, as c0, c1, ..."""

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
                message = message.replace(secret, "…")
            found = f"{type(error).__name__}: {message.partition(chr(10))[0][:300].rstrip('.')}"
            remedy = "Check that it can be reached, and the table or query that plan.toml names."
            raise DataError.at(self.name, expected="an answer", found=found, remedy=remedy) from None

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
        origin = source.table or source.query or source.path or ""
        if source.query and not (folder / source.query).is_file():
            raise PlanError.at(
                source.query, expected="a file of SQL", found="none", remedy=f"Fix `query` under [{section}]."
            )
        query = text_of(folder / source.query).strip().rstrip(";") if source.query else None
        with self._plain_errors():
            native = self._open(source.table, query, file)
            frame = nw.from_native(
                self._renamed(native, [_matching(it, list(native.columns), origin) for it in wanted])
            )
            stored = frame.collect_schema()
            typed = [
                _typed(alias, stored[alias], kind, source, f'{origin}, column "{name}"')
                for alias, (name, kind) in zip(stored, wanted.items(), strict=True)
            ]
            frame = frame.select(**{alias: values for alias, (values, _) in zip(stored, typed, strict=True)})
            frame = self.keyed(frame, f"c{list(wanted).index(unit or '')}", "_key")
        # Stored, so that every scan reads the same rows and a query runs once.
        return Loaded(self.stored(frame).with_columns(_row=nw.col("_key")), [kind for _, kind in typed])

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
    if len(alike) != 1:
        raise DataError.at(
            origin, expected=f'one column "{name}"', found=str(len(alike)), remedy=nearest(name, present)
        )
    return alike[0]


def _typed(alias: str, stored: Any, kind: ColumnType, source: Source, where: str) -> tuple[nw.Expr, ColumnType]:
    values = nw.col(alias)
    found: ColumnType = (
        "time" if stored.is_temporal() else "number" if stored.is_numeric() or stored == nw.Boolean else "text"
    )
    if stored.is_nested() or (kind not in ("auto", "text") and kind != found):
        expected = "a plain value" if stored.is_nested() else f"a {kind}"
        raise DataError.at(where, expected=expected, found=f"the type {stored}", remedy="Cast it in a `query`.")
    if found == "time" and kind != "text":
        return values.cast(nw.Datetime("us")), "time"
    if stored.is_float():
        values = nw.when(~values.is_nan()).then(values)
    if kind != "text" and found == "number":
        number = (values.cast(nw.Int32) if stored == nw.Boolean else values).cast(nw.Float64)
        codes = [float(code) for code in source.missing_values if code.lstrip("-").replace(".", "", 1).isdecimal()]
        return (nw.when(~number.is_in(codes)).then(number) if codes else number), "number"
    text = number_label(values.cast(nw.Float64)) if stored.is_float() else values.cast(nw.String).str.strip_chars()
    return nw.when(~text.is_in(["", *source.missing_values])).then(text), "text"
