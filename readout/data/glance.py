"""A first look at a file that has no plan yet. No outcome is seen by arm."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from readout.data.reading import column_names, read_table
from readout.data.reading.sql import identifier, matches
from readout.errors import DataError
from readout.plan.base import MOST_ARMS
from readout.plan.source import ColumnType, Source
from readout.plan.spellings import truth_of
from readout.progress import task

# A number however it is dressed, but not a date or a time. The plan's own reading is stricter.
_FIGURE = (
    r"(?i)(?:[^\pL\d]|USD|EUR|GBP|CHF)*\d[\d.,'’\pZ]*(?:e[+-]?\d+)?(?:[^\pL\d]|USD|EUR|GBP|CHF)*|true|false|yes|no"
)


@dataclass(frozen=True)
class Glance:
    empty: int
    distinct: int
    numeric: bool
    """Whether most cells look like numbers."""
    levels: list[str]
    """The distinct cells, if they are few enough to be arms."""

    @property
    def binary(self) -> bool:
        return bool(self.levels) and all(truth_of(level) is not None for level in self.levels)


def glances(source: Source, file: Path) -> tuple[int, dict[str, Glance]]:
    """The number of rows, and each column that a plan could name."""
    names = column_names(source, file, file.parent)
    lowered = [name.lower() for name in (*names, "_row", "_key")]
    wanted: dict[str, ColumnType] = {name: "text" for name in names if lowered.count(name.lower()) == 1}
    if not wanted:
        raise DataError.at(file.name, expected="named columns", found="none", remedy="Add a header row.")
    with duckdb.connect() as connection, task(f"Looking at {file.name}", len(wanted)) as progress:
        connection.execute("SET enable_progress_bar = false")
        table = read_table(connection, source, file, file.parent, wanted, lenient=True)
        (rows,), found = table.aggregate("count(*)").fetchall()[0], {}
        for name in wanted:
            cells = table.project(f"{identifier(name)} AS cell").filter("cell IS NOT NULL")
            filled, distinct, figures, levels = (
                cells.aggregate("cell, count(*) AS n", "cell")
                .aggregate(
                    f"coalesce(sum(n), 0), count(*), coalesce(sum(n) FILTER ({matches('cell', _FIGURE)}), 0), "
                    f"min(cell, {MOST_ARMS})"
                )
                .fetchall()[0]
            )
            found[name] = Glance(
                rows - filled, distinct, 2 * figures > filled, levels if 0 < distinct <= MOST_ARMS else []
            )
            progress.advance()
    return rows, found


def within_arms(source: Source, file: Path, arm: str, names: list[str]) -> list[str]:
    """Those of these columns none of whose values is in two arms."""
    if not names:
        return []
    wanted: dict[str, ColumnType] = dict.fromkeys([arm, *names], "text")
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        table = read_table(connection, source, file, file.parent, wanted, lenient=True)

        def spans(name: str) -> bool:
            cells = table.project(f"{identifier(name)} AS cell, {identifier(arm)} AS arm").filter("cell IS NOT NULL")
            return bool(cells.aggregate("count(DISTINCT arm) AS n", "cell").filter("n > 1").limit(1).fetchall())

        return [name for name in names if not spans(name)]
