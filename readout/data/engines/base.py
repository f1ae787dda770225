"""What every engine does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import narwhals as nw
import pyarrow as pa

from readout.plan.source import ColumnType, Source

Frame: TypeAlias = nw.LazyFrame[Any]


@dataclass(frozen=True)
class Loaded:
    frame: Frame
    """The wanted columns as c0, c1, ..., so that no name of the user's reaches an expression; `_row`; and `_key`."""
    types: list[ColumnType]


class Engine(ABC):
    """A key is an id's stable number on every engine: the id itself where it is one, or else 60 bits of its MD5."""

    @abstractmethod
    def load(
        self,
        source: Source,
        file: Path | None,
        folder: Path,
        wanted: Mapping[str, ColumnType],
        *,
        section: str,
        unit: str | None,
    ) -> Loaded: ...

    @abstractmethod
    def keyed(self, frame: Frame, text: str, alias: str) -> Frame:
        """Add the key of a column of text."""

    @abstractmethod
    def with_native(self, frame: Frame, column: str, formulas: Mapping[str, Callable[[Any], Any]]) -> Frame:
        """Add formulas of one column in the engine's own arithmetic, since Narwhals' % repeats its operand."""

    @abstractmethod
    def stored(self, frame: Frame) -> Frame:
        """Computed once, for work that every later scan would repeat."""

    @abstractmethod
    def collect(self, frame: Frame) -> pa.Table: ...

    @abstractmethod
    def digests(self, frame: Frame, columns: Sequence[str]) -> tuple[int, list[str]]:
        """The row count, and for each column a digest of which key has which value. Row order plays no part."""

    def distinct_keys(self, frame: Frame, rows: int) -> bool:
        return bool(self.row(frame.group_by("_key").agg(nw.len()), {"keys": nw.len()})["keys"] == rows)

    def row(self, frame: Frame, values: Mapping[str, nw.Expr]) -> dict[str, Any]:
        found: dict[str, Any] = self.collect(frame.select(**values)).to_pylist()[0]
        return found

    def in_order(self, frame: Frame, by: Sequence[str]) -> pa.Table:
        """Sorted here, because a database would sort text by its locale."""
        table = self.collect(frame)
        return table.sort_by([(name, "ascending") for name in by]) if by else table
