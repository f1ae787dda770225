"""What a reader is asked for, and what every reader hands back."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

import duckdb

from readout.data.clocks import Written
from readout.data.files import HOLDOUT_TABLE
from readout.data.reading.shapes import Shapes
from readout.errors import DataError, ReadoutError
from readout.plan.source import ColumnType, Source

NEW_TABLE = "new"


class ColumnMissingError(DataError):
    """A table lacks a wanted column."""

    column: str

    @classmethod
    def of(cls, column: str, where: str, remedy: str) -> "ColumnMissingError":
        error = cls.at(where, expected=f'a column named "{column}"', found="none", remedy=remedy)
        assert isinstance(error, cls)
        error.column = column
        return error


class TextNeededError(Exception):
    """A column that was parsed as it was read cannot be judged without its text."""


@dataclass(frozen=True)
class Request:
    """One table to read."""

    connection: duckdb.DuckDBPyConnection
    source: Source
    wanted: Mapping[str, ColumnType]
    origin: str
    """The file or function, as errors name it."""
    section: str = "data"
    lenient: bool = False
    key: str | None = None
    cleanup: ExitStack = field(default_factory=ExitStack)
    """Releases what a reader holds, once the converted rows no longer depend on it."""

    @property
    def missing_cells(self) -> list[str]:
        return ["", *(code.strip() for code in self.source.missing_values)]

    @property
    def options_table(self) -> str:
        """The plan's table that says how to read this one. A holdout's own file is read as [data] is."""
        return "data" if self.section in (HOLDOUT_TABLE, NEW_TABLE) else self.section.strip("[]")

    @property
    def in_plan(self) -> str:
        if self.section == NEW_TABLE:  # a locked plan is not amended for the sake of a later file
            return "with --read, or as a keyword of `score`"
        return f"under [{self.options_table}] in plan.toml"

    def row(self, index: int) -> str:
        return f"{self.origin}, row {index + 1:,}"

    def unreadable(self, kind: str, error: BaseException) -> ReadoutError:
        """The error for a damaged file. It leaves out the library's own message, which may hold rows of data."""
        return DataError.at(
            self.origin,
            expected=kind,
            found=f"one that cannot be read ({type(error).__name__})",
            remedy="Check that it is complete, readable and not password-protected, or export it again.",
        )


@dataclass(frozen=True)
class Cells:
    """The wanted columns as they are stored."""

    scan: str
    """A query with `_row` and c0, c1, ... Where c0 spells a mix of numbers and text, n0 holds the numbers."""
    place: Callable[[int], str]
    """Where a `_row` is, in the user's terms."""
    point_is_usual: bool = True
    """Whether 1.234 is taken at face value when nothing speaks against it."""
    below_header: bool = False
    """Whether the rows lie below a header that had to be found, and that may go on into them."""
    instants: Collection[str] = ()
    """Columns of times that are in UTC, though their type does not say so."""
    shapes: Mapping[str, Shapes] = field(default_factory=dict)
    """For some columns of text, the shapes of all their cells. Such a column has NULL for each missing cell."""
    as_text: Callable[[], "Cells"] | None = None
    """Reads them again as text, if some with `shapes` were parsed, with a point or a comma as the decimal mark."""


@dataclass(frozen=True)
class Converted:
    rows: duckdb.DuckDBPyRelation
    written: Mapping[str, Written]
    """How the cells of each column of times were written, unless it has none."""
    own_keys: bool
    """Whether each id is a plain whole number."""


@dataclass(frozen=True)
class RawTable:
    """A source that has been opened as far as its header."""

    header: list[str]
    where: str
    select: Callable[[list[int]], Cells]
    """Reads the columns at these positions."""
