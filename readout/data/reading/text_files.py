"""Loads the wanted cells of a CSV or TSV file, as a table."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

import duckdb

from readout.data.reading.cells import Cells, Request, WrongGuessError, unreadable
from readout.data.reading.decoding import LONGEST_LINE, as_utf8
from readout.data.reading.guesses import WRONG_GUESS, guesses
from readout.data.reading.headers import HEAD_ROWS, extent, positions
from readout.data.reading.layout import Layout, find_layout
from readout.data.reading.scratch import Kept, keep
from readout.data.reading.shortcuts import with_clean_columns
from readout.data.reading.sql import SPACE, literal, matches, path_literal, unique_name
from readout.data.reading.totals import JOINT, LABEL, TOTALS_ROW, refuse_totals

_BATCH_ROWS = 10_000
_BYTES_A_CELL = 5


def text_header(file: Path, request: Request) -> list[str]:
    with _layout(file, request) as layout:
        return layout.header


@contextmanager
def text_cells(file: Path, request: Request) -> Iterator[Cells]:
    connection = request.connection
    with _layout(file, request) as layout, ExitStack() as cleanup:
        places = positions(layout.header, request, f"{request.origin}, line {layout.header_line:,}")
        head = [row for _, row in islice(layout.rows(), HEAD_ROWS)]
        # Where commas are decimal marks, they are not separators.
        point_is_usual = layout.separator == ","
        guessed = guesses([[row[place] for row in head] for place in places], request, point_is_usual=point_is_usual)
        kept = _loaded(connection, layout, places, guessed.values)
        cleanup.callback(kept.discard)
        labelled, last_labelled, rows = connection.execute(
            f"SELECT count(*) FILTER (total), coalesce(max(_row) FILTER (total), 0), count(*) FROM ({kept.scan})"
        ).fetchall()[0]
        refuse_totals(labelled, last_labelled, rows, layout.place)
        cells = Cells(kept.scan, layout.place, point_is_usual, guessed.numbers, guessed.mark, keep=cleanup.pop_all)
        yield with_clean_columns(cells, request)


@contextmanager
def _layout(file: Path, request: Request) -> Iterator[Layout]:
    with ExitStack() as stack:
        try:
            text = stack.enter_context(as_utf8(file, request.origin))
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(request.origin, "a text file, plain or gzipped", error) from None
        yield find_layout(text, request.origin, request.wanted, request.source.decimal)


def _loaded(connection: duckdb.DuckDBPyConnection, layout: Layout, places: list[int], values: list[str]) -> Kept:
    """DuckDB parses a regular file. Python parses any other, and one that DuckDB refuses, to name the faulty line."""

    def kept(rows: str) -> Kept:
        columns = "".join(f", {value} AS c{index}" for index, value in enumerate(values))
        try:
            return keep(connection, f"SELECT total{columns} FROM ({rows})", layout.file.size // _BYTES_A_CELL)
        except duckdb.InvalidInputException as error:
            if str(error).startswith(f"Invalid Input Error: {WRONG_GUESS}"):
                raise WrongGuessError from None
            raise

    if _suits_engine(layout):
        with suppress(duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException):
            return kept(_parsed_in_engine(layout, places))
    with _parsed_by_row(connection, layout, places) as rows:
        return kept(rows)


def _is_total(joined: str) -> str:
    return f"regexp_matches({joined}, {literal(TOTALS_ROW)})"


def _parsed_in_engine(layout: Layout, places: list[int]) -> str:
    fields = [f"f{index}" for index in range(layout.width)]
    # With the empty string as its NULL, DuckDB would forgive a row's extra field if the last one is empty.
    scan = f"""read_csv(
        {path_literal(layout.file.path)}, auto_detect = false, skip = {layout.header_line}, header = false,
        columns = {{{", ".join(f"{field}: 'VARCHAR'" for field in fields)}}}, hive_partitioning = false,
        delim = {literal(layout.separator)}, quote = '"', escape = '"', nullstr = chr(0), strict_mode = true,
        max_line_size = {LONGEST_LINE}, compression = '{"gzip" if layout.file.gzipped else "none"}')"""
    joined = f"concat_ws(chr({ord(JOINT)}), {', '.join(fields)})"
    # The first test of each pair spares most rows the joining.
    total = f"CASE WHEN '' IN ({', '.join(fields)}) OR {matches('f0', f'(?i){LABEL}')} THEN {_is_total(joined)} END"
    filled = f"CASE WHEN ascii(f0) BETWEEN 33 AND 126 THEN true ELSE NOT {matches(joined, f'{SPACE}*')} END"
    if unnamed := fields[extent(layout.header) :]:
        filled = f"CASE WHEN concat({', '.join(unnamed)}) = '' THEN {filled} ELSE error('an extra field') END"
    wanted = "".join(f", f{place} AS c{index}" for index, place in enumerate(places))
    return f"SELECT {total} AS total{wanted} FROM {scan} WHERE {filled}"


def _suits_engine(layout: Layout) -> bool:
    # A quoted line break among the skipped lines makes DuckDB lose count of them.
    with layout.file.text() as text:
        skipped = list(islice(text, layout.header_line))
    is_one_line = not any("\n" in name or "\r" in name for name in layout.header) and '"' not in "".join(skipped[:-1])
    return layout.file.regular and is_one_line and skipped[-1].count('"') % 2 == 0


@contextmanager
def _parsed_by_row(connection: duckdb.DuckDBPyConnection, layout: Layout, places: list[int]) -> Iterator[str]:
    import pyarrow as pa

    table, rows = unique_name(), (row for _, row in layout.rows())
    columns = "".join(f", c{index} VARCHAR" for index in range(len(places)))
    connection.execute(f"CREATE TABLE {table} (total BOOLEAN{columns})")
    try:
        while batch := list(islice(rows, _BATCH_ROWS)):
            arrays = {"joined": list(map(JOINT.join, batch))}
            arrays |= {f"c{index}": [row[place] for row in batch] for index, place in enumerate(places)}
            stored = connection.from_arrow(pa.table(arrays))
            stored.project(f"* REPLACE ({_is_total('joined')} AS joined)").insert_into(table)
        yield f"FROM {table}"
    finally:
        connection.execute(f"DROP TABLE {table}")
