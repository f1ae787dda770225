"""What every engine does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any, TypeAlias, TypeVar

import narwhals as nw
import pyarrow as pa

from readout.data.clocks import Written
from readout.plan.source import ColumnType, Source
from readout.stats.moments import Array
from readout.threads import parallel_map

Frame: TypeAlias = nw.LazyFrame[Any]
Made = TypeVar("Made")

BATCH_ROWS = 2**17

Summing: TypeAlias = Callable[[pa.RecordBatch], Iterable[tuple[tuple[int, int], Array]]]


class Sums(dict[tuple[int, int], Array]):
    """Running sums that threads share. An array counts as zeros past its end."""

    def __init__(self) -> None:
        self._turn = Lock()

    def add(self, parts: Iterable[tuple[tuple[int, int], Array]]) -> None:
        for name, part in parts:
            with self._turn:
                shorter, self[name] = sorted((self.get(name, part[:0]), part), key=len)
                self[name][: len(shorter)] += shorter


@dataclass(frozen=True)
class Loaded:
    frame: Frame
    """The wanted columns as c0, c1, ..., so that no name of the user's reaches an expression; `_row`; and `_key`."""
    types: list[ColumnType]
    written: Mapping[str, Written]
    """By name, how each column of times was written."""
    own_keys: bool
    """Whether each id is known to be a plain whole number, and so its own key."""


class Engine(ABC):
    """A key is an id's stable number on every engine: the id itself where it is one, or else 60 bits of its MD5."""

    sums_a_scan = 1_500
    """PostgreSQL allows a query 1,664 columns."""
    in_process = False
    """Whether its rows are in this process already, so that fetching some sends them nowhere."""

    @abstractmethod
    def load(
        self,
        source: Source,
        file: Path | None,
        folders: Sequence[Path],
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
    def with_micros(self, frame: Frame, time: str, alias: str) -> Frame:
        """Add a column of times as microseconds from 1970."""

    def close(self) -> None:  # noqa: B027
        """Remove its working files now. Otherwise they go when the engine is collected."""

    def bytewise(self, frame: Frame, text: str) -> Frame:
        """With this column in a form that sorts as its bytes do."""
        return frame

    @abstractmethod
    def stored(self, frame: Frame) -> Frame:
        """Computed once, for work that every later scan would repeat."""

    @abstractmethod
    def uploaded(self, table: pa.Table) -> Frame:
        """A small table of readout's own, to join to the data."""

    @abstractmethod
    def collect(self, frame: Frame) -> pa.Table: ...

    @abstractmethod
    def batches(self, frame: Frame) -> Generator[pa.RecordBatch, None, None]:
        """The rows, a few at a time, and in order if the frame is sorted. Run no other query until the last."""

    @abstractmethod
    def mapped(self, frame: Frame, function: Callable[[pa.RecordBatch], pa.RecordBatch], schema: pa.Schema) -> Frame:
        """Store what a function makes of each batch, which is columns of numbers. It may run on another machine."""

    def summed(self, frame: Frame, function: Summing) -> Sums:
        """Add up, by name, the arrays that a function makes of each batch. They must add exactly, in any order."""
        sums = Sums()
        for _ in self.applied(frame, lambda batch: sums.add(function(batch))):
            pass
        return sums

    def applied(self, frame: Frame, function: Callable[[pa.RecordBatch], Made]) -> Iterator[Made]:
        """What a function makes of each batch, in order. It runs on every core, while the next batch is being read."""
        with closing(self.batches(frame)) as batches:
            yield from parallel_map(function, filter(len, batches))

    @abstractmethod
    def digests(self, frame: Frame, columns: Sequence[str]) -> tuple[int, list[str]]:
        """The row count, and for each column a digest of which key has which value. Row order plays no part."""

    def distinct_keys(self, frame: Frame, rows: int) -> bool:
        return bool(self.row(frame.group_by("_key").agg(nw.len()), {"keys": nw.len()})["keys"] == rows)

    def row(self, frame: Frame, values: Mapping[str, nw.Expr]) -> dict[str, Any]:
        found: dict[str, Any] = self.collect(frame.select(**values)).to_pylist()[0]
        return found

    def any(self, frame: Frame) -> bool:
        return bool(self.row(frame.head(1), {"rows": nw.len()})["rows"])

    def in_order(self, frame: Frame, by: Sequence[str]) -> pa.Table:
        """Sorted here, because a database would sort text by its locale."""
        table = self.collect(frame)
        return table.sort_by([(name, "ascending") for name in by]) if by else table
