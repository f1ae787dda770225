"""Loads the wanted cells of a CSV or TSV file, as text, into a table."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import duckdb

from readout.data.reading.cells import Cells, Request, unreadable
from readout.data.reading.decoding import LONGEST_LINE, as_utf8
from readout.data.reading.headers import extent, names_in, positions
from readout.data.reading.layout import Layout, find_layout
from readout.data.reading.shortcuts import with_bare_numbers, with_tidy_text
from readout.data.reading.sql import SPACE, literal, matches, path_literal, scratch_table
from readout.data.reading.totals import JOINT, TOTALS_ROW, refuse_totals

_BATCH_ROWS = 10_000
_IS_TOTAL = f"regexp_matches(joined, {literal(TOTALS_ROW)})"


def text_header(file: Path, request: Request) -> list[str]:
    with _layout(file, request) as layout:
        return names_in(layout.header)


@contextmanager
def text_cells(file: Path, request: Request) -> Iterator[Cells]:
    connection = request.connection
    with _layout(file, request) as layout, scratch_table(connection) as table:
        places = positions(layout.header, request, f"{request.origin}, line {layout.header_line:,}")
        columns = "".join(f", c{index} VARCHAR" for index in range(len(places)))
        connection.execute(f"CREATE TABLE {table} (_row BIGINT, total BOOLEAN{columns})")
        if not _load_in_engine(connection, table, layout, places):
            _load_by_row(connection, table, layout, places)
        labelled, last_labelled, rows = connection.execute(
            f"SELECT count(*) FILTER (total), coalesce(max(_row) FILTER (total), 0), count(*) FROM {table}"
        ).fetchall()[0]
        refuse_totals(labelled, last_labelled, rows, layout.place)
        # Where commas are decimal marks, they are not separators.
        cells = Cells(f"FROM {table}", layout.place, point_is_usual=layout.separator == ",")
        yield with_bare_numbers(with_tidy_text(cells, request), request)


@contextmanager
def _layout(file: Path, request: Request) -> Iterator[Layout]:
    with ExitStack() as stack:
        try:
            text = stack.enter_context(as_utf8(file, request.origin))
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(request.origin, "a text file, plain or gzipped", error) from None
        yield find_layout(text, request.origin, request.wanted, request.source.decimal)


def _load_in_engine(connection: duckdb.DuckDBPyConnection, table: str, layout: Layout, places: list[int]) -> bool:
    """Load a regular file at DuckDB's speed. False means that it needs a closer look, and nothing was loaded."""
    if not _suits_engine(layout):
        return False
    fields = [f"f{index}" for index in range(layout.width)]
    # With the empty string as its NULL, DuckDB would forgive a row's extra field if the last one is empty.
    scan = f"""read_csv(
        {path_literal(layout.file.path)}, auto_detect = false, skip = {layout.header_line}, header = false,
        columns = {{{", ".join(f"{field}: 'VARCHAR'" for field in fields)}}}, hive_partitioning = false,
        delim = {literal(layout.separator)}, quote = '"', escape = '"', nullstr = chr(0), strict_mode = true,
        max_line_size = {LONGEST_LINE}, compression = '{"gzip" if layout.file.gzipped else "none"}')"""
    joined = f"concat_ws(chr({ord(JOINT)}), {', '.join(fields)})"
    if unnamed := fields[extent(layout.header) :]:
        joined = f"CASE WHEN concat({', '.join(unnamed)}) = '' THEN {joined} ELSE error('an extra field') END"
    kept = "".join(f", f{place}" for place in places)
    try:
        connection.execute(f"""
            INSERT INTO {table} SELECT row_number() OVER () - 1, {_IS_TOTAL}{kept}
            FROM (SELECT *, {joined} AS joined FROM {scan})
            WHERE CASE WHEN ascii(f0) BETWEEN 33 AND 126 THEN true ELSE NOT {matches("joined", f"{SPACE}*")} END""")
    except (duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException):
        return False
    return True


def _suits_engine(layout: Layout) -> bool:
    # A quoted line break among the skipped lines makes DuckDB lose count of them.
    with layout.file.text() as text:
        skipped = list(islice(text, layout.header_line))
    is_one_line = not any("\n" in name or "\r" in name for name in layout.header) and '"' not in "".join(skipped[:-1])
    return layout.file.regular and is_one_line and skipped[-1].count('"') % 2 == 0


def _load_by_row(connection: duckdb.DuckDBPyConnection, table: str, layout: Layout, places: list[int]) -> None:
    import pyarrow as pa

    rows = (row for _, row in layout.rows())
    loaded = 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        arrays = {"_row": range(loaded, loaded + len(batch)), "joined": list(map(JOINT.join, batch))}
        arrays |= {f"c{index}": [row[place] for row in batch] for index, place in enumerate(places)}
        stored = connection.from_arrow(pa.table(arrays))
        stored.project(f"* REPLACE ({_IS_TOTAL} AS joined)").insert_into(table)
        loaded += len(batch)
