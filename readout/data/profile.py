"""Profiles of the columns in a file that has no plan yet. No outcome is seen by arm."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb

from readout.data.connection import connect
from readout.data.reading import column_names, read_table
from readout.data.reading.sql import identifier
from readout.errors import DataError
from readout.plan.base import MOST_ARMS
from readout.plan.source import ColumnType, Source
from readout.plan.spellings import truth_of

MOST_COLUMNS = 1_000
_HEAD_ROWS = 1_000
# A number however it is dressed, but not a date or a time. The plan's own reading is stricter.
_DRESS = r"(?:[\W_]|USD|EUR|GBP|CHF)*+"
_FIGURE = re.compile(rf"(?i){_DRESS}\d[\d.,'’\s]*+(?:e[+-]?\d+)?{_DRESS}|true|false|yes|no")


@dataclass(frozen=True)
class ColumnProfile:
    """One column, as text. Each fact is found when it is first asked for, and from the first rows if they settle it."""

    name: str
    table: duckdb.DuckDBPyRelation
    head: list[str | None]

    def _filled(self, *others: str) -> duckdb.DuckDBPyRelation:
        return self.table.project(", ".join([f"{identifier(self.name)} AS cell", *others])).filter("cell IS NOT NULL")

    @cached_property
    def empty(self) -> int:
        """The number of empty cells."""
        return _count(self.table) - _count(self._filled())

    @cached_property
    def distinct(self) -> int:
        """The number of distinct values."""
        return _count(self._filled().distinct())

    @cached_property
    def numeric(self) -> bool:
        """Whether most of its first cells look like numbers."""
        cells = list(filter(None, self.head)) or [cell for (cell,) in self._filled().limit(_HEAD_ROWS).fetchall()]
        return 2 * sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) > len(cells)

    @cached_property
    def levels(self) -> list[str]:
        """The distinct cells, if they are few enough to be arms."""
        if len(set(self.head) - {None}) > MOST_ARMS:
            return []
        found = self._filled().distinct().limit(MOST_ARMS + 1).fetchall()
        return sorted(level for (level,) in found) if len(found) <= MOST_ARMS else []

    @property
    def binary(self) -> bool:
        """Whether every value is a yes or a no, such as 0 and 1."""
        return bool(self.levels) and all(truth_of(level) is not None for level in self.levels)

    @property
    def continuous(self) -> bool:
        """Whether it begins with fractions that seldom repeat."""
        return len({cell for cell in self.head if cell and "." in cell}) > 0.9 * _HEAD_ROWS and self.numeric

    def lies_within(self, arms: "ColumnProfile") -> bool:
        """Whether it is nested within the arms, as a cluster is: none of its values is in two."""
        pairs = {(cell, arm) for cell, arm in zip(self.head, arms.head, strict=True) if cell and arm}
        if len(pairs) > len(dict(pairs)):
            return False
        cells = self._filled(f"{identifier(arms.name)} AS arm")
        return not _count(cells.aggregate("min(arm) != max(arm) AS spans", "cell").filter("spans"))


class FileProfile:
    """The number of rows in a file, and each column that a plan could name."""

    def __init__(self, source: Source, file: Path) -> None:
        names = column_names(source, file, file.parent)
        if len(names) > MOST_COLUMNS:
            remedy = "Draft from a copy with only the columns that the study needs, then set `path` to this file."
            expected = f"at most {MOST_COLUMNS:,} columns to choose among"
            raise DataError.at(file.name, expected=expected, found=f"{len(names):,}", remedy=remedy)
        uses = Counter(name.lower() for name in (*names, "_row", "_key"))
        wanted: dict[str, ColumnType] = {name: "text" for name in names if uses[name.lower()] == 1}
        if not wanted:
            raise DataError.at(file.name, expected="named columns", found="none", remedy="Add a header row.")
        self._connection, _ = connect()
        table = read_table(self._connection, source, file, file.parent, wanted, lenient=True)
        head = table.limit(_HEAD_ROWS).fetchall()
        self.file, self.rows = file, _count(table)
        self.columns = {name: ColumnProfile(name, table, [row[at] for row in head]) for at, name in enumerate(wanted)}


def _count(rows: duckdb.DuckDBPyRelation) -> int:
    return int(rows.aggregate("count(*)").fetchall()[0][0])
