"""A first look at a file that has no plan yet. No outcome is seen by arm."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from readout.data.reading import column_names, read_table
from readout.data.reading.sql import identifier, matches
from readout.errors import DataError
from readout.plan.base import MOST_ARMS
from readout.plan.source import ColumnType, Source
from readout.plan.spellings import truth_of

_HEAD_ROWS = 10_000
# A number however it is dressed, but not a date or a time. The plan's own reading is stricter.
_FIGURE = (
    r"(?i)(?:[^\pL\d]|USD|EUR|GBP|CHF)*\d[\d.,'’\pZ]*(?:e[+-]?\d+)?(?:[^\pL\d]|USD|EUR|GBP|CHF)*|true|false|yes|no"
)


@dataclass(frozen=True)
class Glance:
    """One column, as text. Each fact is found when it is first asked for, and from the first rows if they settle it."""

    name: str
    table: duckdb.DuckDBPyRelation
    head: duckdb.DuckDBPyRelation

    def _filled(self, rows: duckdb.DuckDBPyRelation, *others: str) -> duckdb.DuckDBPyRelation:
        return rows.project(", ".join([f"{identifier(self.name)} AS cell", *others])).filter("cell IS NOT NULL")

    @cached_property
    def empty(self) -> int:
        return _count(self.table) - _count(self._filled(self.table))

    @cached_property
    def distinct(self) -> int:
        return _count(self._filled(self.table).distinct())

    @cached_property
    def numeric(self) -> bool:
        """Whether most of its first cells look like numbers."""
        cells = self._filled(self.head if _count(self._filled(self.head)) else self.table).limit(_HEAD_ROWS)
        return 2 * _count(cells.filter(matches("cell", _FIGURE))) > _count(cells)

    @cached_property
    def levels(self) -> list[str]:
        """The distinct cells, if they are few enough to be arms."""
        for rows in (self.head, self.table):
            found = self._filled(rows).distinct().limit(MOST_ARMS + 1).fetchall()
            if len(found) > MOST_ARMS:
                return []
        return sorted(level for (level,) in found)

    @property
    def binary(self) -> bool:
        return bool(self.levels) and all(truth_of(level) is not None for level in self.levels)

    @property
    def continuous(self) -> bool:
        """Whether it begins with fractions that seldom repeat."""
        cells = self._filled(self.head)
        return self.numeric and 4 * _count(cells.filter("contains(cell, '.')").distinct()) > 3 * _HEAD_ROWS

    def lies_within(self, arm: str) -> bool:
        """Whether none of its values is in two arms."""
        for rows in (self.head, self.table):
            arms = self._filled(rows, f"{identifier(arm)} AS arm").aggregate("min(arm) != max(arm) AS spans", "cell")
            if _count(arms.filter("spans")):
                return False
        return True


class Look:
    """The number of rows in a file, and each column that a plan could name."""

    def __init__(self, source: Source, file: Path) -> None:
        names = column_names(source, file, file.parent)
        uses = Counter(name.lower() for name in (*names, "_row", "_key"))
        wanted: dict[str, ColumnType] = {name: "text" for name in names if uses[name.lower()] == 1}
        if not wanted:
            raise DataError.at(file.name, expected="named columns", found="none", remedy="Add a header row.")
        self._spill = TemporaryDirectory(prefix="readout-")
        self._connection = duckdb.connect(config={"temp_directory": self._spill.name})
        self._connection.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
        table = read_table(self._connection, source, file, file.parent, wanted, lenient=True)
        table.limit(_HEAD_ROWS).create("head")
        self.file, self.rows = file, _count(table)
        self.columns = {name: Glance(name, table, self._connection.table("head")) for name in wanted}


def _count(rows: duckdb.DuckDBPyRelation) -> int:
    return int(rows.aggregate("count(*)").fetchall()[0][0])
