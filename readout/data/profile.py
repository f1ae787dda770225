"""Profiles of the columns in a file that has no plan yet. No outcome is seen by arm."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import duckdb

from readout.data.connection import connect
from readout.data.reading import column_names, read_table
from readout.data.reading.request import Converted
from readout.data.sql import identifier
from readout.errors import DataError
from readout.plan.base import MOST_ARMS
from readout.plan.source import ColumnType, Source
from readout.plan.spellings import truth_of

MOST_COLUMNS = 1_000
_HEAD_ROWS = 1_000
# A number however it is dressed, but not a date or a time. The plan's own reading is stricter.
_DRESS = r"(?:[\W_]|USD|EUR|GBP|CHF)*+"
_FIGURE = re.compile(rf"(?i){_DRESS}\d[\d.,'’\s]*+(?:e[+-]?\d+)?{_DRESS}|true|false|yes|no")
_DATE = re.compile(r"(?i)\b\d{1,4}[-/. ](?:\d\d?|[a-z]{3,9})[-/. ]\d{2,4}(?!\d)|\b[a-z]{3,9} \d\d?(?:\w\w)?,? \d{4}\b")
_TIME_AS_NUMBER = re.compile(r"(?:19|20)\d{6}|1\d{9}(?:\d{3}){0,2}|[2-6]\d{4}(?:[.,]\d+)?")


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

    def _mostly(self, test: Callable[[str], object]) -> bool:
        cells = list(filter(None, self.head)) or [cell for (cell,) in self._filled().limit(_HEAD_ROWS).fetchall()]
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    @cached_property
    def numeric(self) -> bool:
        """Whether most of its first cells look like numbers."""
        return self._mostly(_FIGURE.fullmatch)

    @cached_property
    def dated(self) -> bool:
        """Whether most of its first cells hold a date."""
        return self._mostly(_DATE.search)

    @cached_property
    def stamped(self) -> bool:
        """Whether most of its first cells are numbers that could be times, as 20260301, Unix's and a sheet's are."""
        return self._mostly(_TIME_AS_NUMBER.fullmatch)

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

    def shared_with(self, other: "ColumnProfile") -> int:
        """The number of distinct values that both columns hold."""
        return _count(self._filled().distinct().intersect(other._filled().distinct()))


@dataclass(frozen=True)
class TimeProfile:
    """A column of times, beside each row's id. A time with an offset is in UTC, and any other is as it was written."""

    rows: duckdb.DuckDBPyRelation
    """With the columns `id` and `time`, neither of which is empty."""
    zoned: bool
    """Whether any time has an offset."""
    local: bool
    """Whether any time has none."""

    def earliest_by_id(self) -> "TimeProfile":
        return replace(self, rows=self.rows.aggregate("id, min(time) AS time", "id"))

    @cached_property
    def first(self) -> datetime:
        return self._sorted("time")[0]

    @cached_property
    def last(self) -> datetime:
        return self._sorted("time DESC")[0]

    @cached_property
    def reach(self) -> datetime:
        """The last but one, so that no single row sets it."""
        return self._sorted("time DESC")[-1]

    def _sorted(self, order: str) -> list[datetime]:
        return [time for (time,) in self.rows.project("time").order(order).limit(2).fetchall()]

    @cached_property
    def dates_only(self) -> bool:
        return not _count(self.rows.filter("time != date_trunc('day', time)").limit(1))

    def ids_with_events_before(self, assigned: "TimeProfile", days: int) -> int:
        """The number of ids that have one of these times in so many days before their assignment."""
        joined = self.rows.set_alias("event").join(assigned.rows.set_alias("unit"), "event.id = unit.id")
        before = joined.filter(f"event.time < unit.time AND event.time >= unit.time - INTERVAL {days} DAY")
        return _count(before.project("unit.id").distinct())


class FileProfile:
    """The number of rows in a file, and each column that a plan could name.

    Its columns can be compared with those of the file that it is read `beside`.
    """

    def __init__(self, source: Source, file: Path, beside: "FileProfile | None" = None) -> None:
        names = column_names(source, file, file.parent)
        if len(names) > MOST_COLUMNS:
            remedy = "Draft from a copy with only the columns that the study needs, then set `path` to this file."
            expected = f"at most {MOST_COLUMNS:,} columns to choose among"
            raise DataError.at(file.name, expected=expected, found=f"{len(names):,}", remedy=remedy)
        uses = Counter(name.lower() for name in (*names, "_row", "_key"))
        wanted: dict[str, ColumnType] = {name: "text" for name in names if uses[name.lower()] == 1}
        if not wanted:
            raise DataError.at(file.name, expected="named columns", found="none", remedy="Add a header row.")
        self._connection: duckdb.DuckDBPyConnection = beside._connection if beside else connect()[0]
        table = read_table(self._connection, source, file, [file.parent], wanted, lenient=True).rows
        head = table.limit(_HEAD_ROWS).fetchall()
        self.source, self.file, self.rows = source, file, _count(table)
        self.columns = {name: ColumnProfile(name, table, [row[at] for row in head]) for at, name in enumerate(wanted)}

    def times(self, unit: str, time: str, section: str) -> TimeProfile | None:
        """Read as a run will read them, so that it raises the same errors. None if no id has a time."""

        def read(timezone: str | None) -> Converted:
            source = self.source.model_copy(update={"timezone": timezone})
            wanted: dict[str, ColumnType] = {unit: "text", time: "time"}
            return read_table(self._connection, source, self.file, [self.file.parent], wanted, section=section)

        try:
            table, mixed = read(None), False
        except DataError:
            # If any zone mends it, then only some of the cells have an offset.
            table, mixed = read("UTC"), True
        rows = table.rows.project(f"{identifier(unit)} AS id, {identifier(time)} AS time")
        rows = rows.filter("id IS NOT NULL AND time IS NOT NULL")
        local = table.written.get(time) == "local"
        return TimeProfile(rows, zoned=not local, local=local or mixed) if _count(rows) else None


def _count(rows: duckdb.DuckDBPyRelation) -> int:
    return int(rows.aggregate("count(*)").fetchall()[0][0])
