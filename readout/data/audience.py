"""Audiences and other lists of unit ids, sorted and set against each other in a scratch database that spills to disk.

Rows arrive and leave in batches, so it serves a study on any engine, and memory does not grow with the study.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from readout.data.connection import connect, resource_errors

Batches = Iterable[pa.RecordBatch]
BATCH_ROWS = 100_000
MEMBER = {"id": "VARCHAR", "segment": "VARCHAR", "treatment": "VARCHAR", "held_back": "BOOLEAN"}
# `assigned` is the key of what was randomized: the unit, or its cluster. `drawn` puts it in the slice to hold back.
UNIT = {"key": "BIGINT", "id": "VARCHAR", "level": "VARCHAR", "assigned": "BIGINT"}
UNIT |= {"allowed": "BOOLEAN", "drawn": "BOOLEAN"}
CHOSEN = {"key": "BIGINT", "treatment": "VARCHAR", "score": "DOUBLE", "tie": "BIGINT"}
ASSIGNED = {"id": "VARCHAR", "treated": "BOOLEAN"}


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
    """An audience: those of the units that a policy chose, and that may be released."""

    def __init__(self, units: Batches) -> None:
        super().__init__()
        self._load("units", UNIT, units)

    def levels(self, most: int) -> list[str]:
        """Up to `most` distinct levels of the segmenting column."""
        return [level for (level,) in self._run("SELECT DISTINCT level FROM units LIMIT ?", most).fetchall()]

    def draw(self, chosen: Batches, segments: Mapping[str, str], earlier: Batches) -> int:
        """`segments` renames levels, and whatever `earlier` held back stays so. Returns how many were suppressed."""
        self._load("chosen", CHOSEN, chosen)
        self._load("held", {"id": MEMBER["id"]}, (batch.filter(batch["held_back"]) for batch in earlier))
        names = {"level": "VARCHAR", "segment": "VARCHAR"}
        self._load("names", names, [pa.record_batch([list(segments), list(segments.values())], list(names))])
        # One large step at a time, so that each has all of the memory.
        self._run("CREATE TABLE joined AS FROM units JOIN chosen USING (key); DROP TABLE chosen")
        self._run(
            "CREATE TABLE kept AS SELECT DISTINCT assigned FROM units SEMI JOIN held USING (id); DROP TABLE units"
        )
        self._run("""
            CREATE TABLE audience AS
            SELECT id, segment, treatment, drawn OR kept.assigned IS NOT NULL AS held_back, score, tie
            FROM joined JOIN names USING (level) LEFT JOIN kept USING (assigned) WHERE allowed
        """)
        suppressed = int(self._value("SELECT count(*) FROM joined WHERE NOT allowed"))
        self._run("DROP TABLE joined")
        return suppressed

    def sizes(self) -> dict[tuple[str, str], int]:
        """The number of units released, by segment and treatment."""
        counts = self._run(
            "SELECT segment, treatment, count(*) FROM audience WHERE NOT held_back GROUP BY ALL"
        ).fetchall()
        return {(segment, treatment): size for segment, treatment, size in sorted(counts)}

    def held_back(self) -> int:
        """The number of units held back as a control group."""
        return int(self._value("SELECT count(*) FROM audience WHERE held_back"))

    def smallest_group(self, earlier: Batches) -> int:
        """The size of the smallest cell in the cross-table of this release and an earlier one, or 0."""
        self._load("earlier", MEMBER, (batch.filter(pc.invert(batch["held_back"])) for batch in earlier))
        return int(
            self._value("""
                SELECT coalesce(min(size), 0) FROM (
                    SELECT count(*) AS size FROM earlier FULL JOIN (FROM audience WHERE NOT held_back) AS now USING (id)
                    GROUP BY earlier.segment, earlier.treatment, now.segment, now.treatment
                )
            """)
        )

    def members(self) -> Iterator[pa.RecordBatch]:
        """The audience from the top of the ranking down, and else in id order, with whole numbers by value."""
        order = "ORDER BY score DESC, tie, length(id), id"
        self._run(f"CREATE TABLE IF NOT EXISTS members AS SELECT {', '.join(MEMBER)} FROM audience {order}")
        yield from self._connection.table("members").to_arrow_reader(BATCH_ROWS)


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
