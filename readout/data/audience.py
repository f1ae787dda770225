"""Audiences and other lists of unit ids, sorted and set against each other in a scratch database that spills to disk.

Rows arrive and leave in batches, so it serves a study on any engine, and memory does not grow with the study. Every
join is on the ids themselves.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import duckdb
import pyarrow as pa

from readout.data.connection import connect, resource_errors
from readout.data.engines.base import BATCH_ROWS

Batches = Iterable[pa.RecordBatch]
ID = {"id": "VARCHAR"}
MEMBER = ID | {"segment": "VARCHAR", "treatment": "VARCHAR", "held_back": "BOOLEAN"}
MEMBER |= {"cluster": "VARCHAR", "suppressed": "BOOLEAN"}
# `drawn` puts a unit in the slice to hold back.
UNIT = ID | {"level": "VARCHAR", "cluster": "VARCHAR", "drawn": "BOOLEAN"}
UNIT |= {"arm": "VARCHAR", "score": "DOUBLE", "tie": "BIGINT"}
ASSIGNED = ID | {"treated": "BOOLEAN"}


class _Scratch:
    """A private DuckDB database, filled from batches."""

    def __init__(self) -> None:
        self._connection, _ = connect()

    def _run(self, query: str, *values: object) -> duckdb.DuckDBPyConnection:
        with resource_errors():
            return self._connection.execute(query, values)

    def _load(self, table: str, columns: Mapping[str, str], batches: Batches) -> None:
        self._run(f"CREATE OR REPLACE TABLE {table} ({', '.join(f'{name} {kind}' for name, kind in columns.items())})")
        for batch in batches:
            self._connection.register("batch", pa.Table.from_batches([batch]))
            self._run(f"INSERT INTO {table} SELECT {', '.join(columns)} FROM batch")
            self._connection.unregister("batch")

    def _value(self, query: str, *values: object) -> Any:
        return self._run(query, *values).fetchall()[0][0]


class AudienceTable(_Scratch):
    """Those of the units that a policy chose. The suppressed stay in the table, marked, and are never released."""

    def __init__(self, units: Batches, opt_outs: Batches) -> None:
        super().__init__()
        self._load("units", UNIT, units)
        self._load("listed", ID, opt_outs)
        self._run("CREATE TABLE opt_outs AS SELECT DISTINCT id FROM listed WHERE id IS NOT NULL; DROP TABLE listed")

    def levels(self, most: int) -> list[str]:
        """Up to `most` distinct levels of the segmenting column."""
        return [level for (level,) in self._run("SELECT DISTINCT level FROM units LIMIT ?", most).fetchall()]

    def all_among(self, table: Literal["units", "opt_outs"], ids: Batches) -> bool:
        """Whether each of these ids is there. Ask of the units before `draw`."""
        self._load("asked", ID, ids)
        return not self._value(f"SELECT count(id) FROM asked ANTI JOIN {table} USING (id)")

    def suppress_respelled(self) -> bool:
        """An opt-out that is no unit's id also holds for ids that differ in case, leading zeros or a final ".0".

        Returns whether there are any. Call it before `draw`.
        """
        loose = r"regexp_replace(lower(id), '^0+|\.0+$', '', 'g')"
        strays = f"SELECT {loose} FROM opt_outs ANTI JOIN units USING (id)"
        alike = f"SELECT id FROM units ANTI JOIN opt_outs USING (id) WHERE {loose} IN ({strays})"
        return bool(self._value(f"SELECT count(*) FROM ({strays})") and self._value(f"INSERT INTO opt_outs {alike}"))

    def draw(self, control: str, segments: Mapping[str, str], earlier: Batches) -> None:
        """`segments` renames levels. A unit or a cluster that `earlier` held back stays so."""
        self._load("held", ID | {"cluster": "VARCHAR"}, (batch.filter(batch["held_back"]) for batch in earlier))
        names = {"level": "VARCHAR", "segment": "VARCHAR"}
        self._load("names", names, [pa.record_batch([list(segments), list(segments.values())], list(names))])
        # One large step at a time, so that each has all of the memory.
        self._run(
            "CREATE TABLE kept AS SELECT cluster FROM held UNION SELECT cluster FROM units SEMI JOIN held USING (id)"
        )
        self._run("UPDATE units SET drawn = true WHERE id IN (SELECT id FROM held)")
        self._run("UPDATE units SET drawn = true WHERE cluster IN (FROM kept)")
        self._run(
            """
            CREATE TABLE audience AS
            SELECT id, segment, arm AS treatment, drawn AS held_back, cluster, opt_outs.id IS NOT NULL AS suppressed,
                score, tie
            FROM units JOIN names USING (level) LEFT JOIN opt_outs USING (id) WHERE arm != ?
            """,
            control,
        )
        self._run("DROP TABLE units")

    def suppress_thinned(self, floor: int) -> list[str]:
        """Suppress the rest of each segment that opt-outs alone have brought under the floor. Returns their names."""
        thinned = self._run(
            "SELECT segment, treatment FROM audience WHERE NOT held_back GROUP BY ALL"
            " HAVING count(*) >= $1 AND count(*) FILTER (NOT suppressed) BETWEEN 1 AND $1 - 1",
            floor,
        ).fetchall()
        for cell in thinned:
            self._run(
                "UPDATE audience SET suppressed = true WHERE segment = ? AND treatment = ? AND NOT held_back", *cell
            )
        return sorted({segment for segment, _ in thinned})

    def sizes(self) -> dict[tuple[str, str], int]:
        """The number of units released, by segment and treatment."""
        counts = self._run(
            "SELECT segment, treatment, count(*) FROM audience WHERE NOT (held_back OR suppressed) GROUP BY ALL"
        ).fetchall()
        return {(segment, treatment): size for segment, treatment, size in sorted(counts)}

    def count(self, *, held_back: bool, suppressed: bool) -> int:
        query = "SELECT count(*) FROM audience WHERE held_back = ? AND suppressed = ?"
        return int(self._value(query, held_back, suppressed))

    def smallest_group(self, earlier: Batches) -> int:
        """The smallest cell in the cross-table of this audience and an earlier one, or 0.

        Both are taken as they were before suppression, so that no opt-out makes a cell or shrinks one.
        """
        self._load("earlier", MEMBER, earlier)
        return int(
            self._value("""
                SELECT coalesce(min(size), 0) FROM (
                    SELECT count(*) AS size
                    FROM (FROM earlier WHERE NOT held_back) AS before
                    FULL JOIN (FROM audience WHERE NOT held_back) AS now USING (id)
                    LEFT JOIN opt_outs ON opt_outs.id = coalesce(before.id, now.id)
                    GROUP BY before.segment, before.treatment, now.segment, now.treatment
                    HAVING count(opt_outs.id) < count(*)
                )
            """)
        )

    def fewest_left(self, earlier: Batches) -> int:
        """The fewest who have since opted out of any one part of an earlier release, or 0."""
        self._load("earlier", MEMBER, earlier)
        left = "FROM earlier SEMI JOIN opt_outs USING (id) WHERE NOT suppressed GROUP BY segment, treatment, held_back"
        return int(self._value(f"SELECT coalesce(min(size), 0) FROM (SELECT count(*) AS size {left})"))

    def members(self) -> Iterator[pa.RecordBatch]:
        """The audience from the top of the ranking down, and else in id order, with whole numbers by value."""
        order = "ORDER BY score DESC, tie, length(id), id"
        self._run(f"CREATE TABLE IF NOT EXISTS members AS SELECT {', '.join(MEMBER)} FROM audience {order}")
        yield from self._connection.table("members").to_arrow_reader(BATCH_ROWS)

    def opt_outs(self) -> Iterator[pa.RecordBatch]:
        yield from self._connection.table("opt_outs").to_arrow_reader(BATCH_ROWS)


@dataclass(frozen=True)
class Overlap:
    flown: int
    """The flight's units that are in the audience."""
    audience: int


class Flight(_Scratch):
    """Who was treated in a second experiment, and who was not."""

    def __init__(self, assigned: Batches) -> None:
        super().__init__()
        self._load("flight", ASSIGNED, assigned)
        self.size = int(self._value("SELECT count(*) FROM flight"))

    def overlap(self, members: Batches, treatment: str) -> Overlap:
        """The overlap with those members of a release who were to get this treatment, held back or not."""
        self._load("members", {name: MEMBER[name] for name in ("id", "treatment")}, members)
        meant = "FROM members WHERE treatment = ?"
        return Overlap(
            flown=self._value(f"SELECT count(*) FROM flight SEMI JOIN ({meant}) USING (id)", treatment),
            audience=self._value(f"SELECT count(*) {meant}", treatment),
        )

    def repeats(self, assigned: Batches) -> bool:
        """Whether another experiment treated each of the flight's units just as the flight did."""
        self._load("other", ASSIGNED, assigned)
        return not self._value("SELECT count(*) FROM flight ANTI JOIN other USING (id, treated)")
