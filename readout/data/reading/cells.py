"""What every kind of source hands over: the wanted cells as they are stored, and where each came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import duckdb

from readout.errors import DataError, ReadoutError
from readout.plan.source import ColumnType, Source

LONGEST_QUOTE = 60


class WrongGuessError(Exception):
    """The file must be read again, without `guessing`."""


@dataclass(frozen=True)
class Request:
    connection: duckdb.DuckDBPyConnection
    source: Source
    wanted: Mapping[str, ColumnType]
    origin: str
    """The file or function, as errors name it."""
    section: str = "data"
    lenient: bool = False
    key: str | None = None
    """The column whose `key_of` to add, as `_key`."""
    guessing: bool = True
    """Whether a text file's columns may be converted while it is parsed."""

    def row(self, index: int) -> str:
        return f"{self.origin}, row {index + 1:,}"

    @property
    def in_plan(self) -> str:
        return f"under [{self.section.strip('[]')}] in plan.toml"


@dataclass(frozen=True)
class Cells:
    scan: str
    """A query with `_row` and c0, c1, ..., one for each wanted column.

    Where a column mixes stored numbers with text, as a sheet's may, c0 spells every cell and n0 holds the numbers.
    """
    place: Callable[[int], str]
    """Where a `_row` is, in the user's terms."""
    point_is_usual: bool = True
    """Whether 1.234 is taken at face value when nothing speaks against it."""
    clean: frozenset[str] = frozenset()
    """Columns of floats that are all finite and never -0.0, and of text that no rule would change."""
    guessed_mark: str | None = None
    """The decimal mark by which some columns were read, and which the others may yet cast in doubt."""
    keep: Callable[[], object] | None = None
    """Makes the scan outlast the reading. None where it cannot."""


@dataclass(frozen=True)
class Column:
    """One wanted column, and the means to point at its cells."""

    request: Request
    cells: Cells
    name: str
    cell: str
    """Its name in `cells.scan`."""

    def fault(self, condition: str, *, expected: str, remedy: str) -> ReadoutError:
        """The error for the first cell that meets an SQL condition. `{cell}` in the remedy stands for that cell."""
        row, text = self.request.connection.execute(
            f"SELECT _row, {self.cell}::VARCHAR FROM ({self.cells.scan}) WHERE {condition} ORDER BY _row LIMIT 1"
        ).fetchall()[0]
        return DataError.at(
            f'{self.cells.place(row)}, column "{self.name}"',
            expected=expected,
            found=quoted(text),
            remedy=remedy.replace("{cell}", quoted(text)),
        )

    @property
    def fix_or_declare_missing(self) -> str:
        return f"Fix the cell, or add {{cell}} to `missing_values` {self.request.in_plan}."


def quoted(cell: str) -> str:
    """A cell as an error shows it. Only its first line: a stray quote can make one cell of many rows."""
    shown = "".join(cell[:LONGEST_QUOTE].splitlines()[:1])
    printable = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in shown)
    return f'"{printable}"' if shown == cell else f'"{printable}…"'


def unreadable(origin: str, kind: str, error: BaseException) -> ReadoutError:
    # A library's own message may hold rows of data.
    return DataError.at(
        origin,
        expected=kind,
        found=f"one that cannot be read ({type(error).__name__})",
        remedy="Check that it is complete, readable and not password-protected, or export it again.",
    )
