"""Pieces of SQL in which users' text stays text."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import duckdb

# What str.strip() removes, so that DuckDB and Python agree on which rows are blank.
SPACE = r"[\s\x0b\x1c-\x1f\x85\p{Z}]"
LARGEST_KEY = 10**18 - 1


def literal(text: str) -> str:
    return "('" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "')"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def path_literal(file: Path) -> str:
    """DuckDB takes every path for a pattern."""
    return literal(glob.escape(str(file.absolute())))


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def trimmed(text: str) -> str:
    # The test spares nearly every cell the regular expression.
    bare = f"ascii({text}) BETWEEN 33 AND 126 AND ascii(right({text}, 1)) BETWEEN 33 AND 126"
    return f"CASE WHEN {bare} THEN {text} ELSE regexp_replace({text}, '^{SPACE}+|{SPACE}+$', '', 'g') END"


def let(name: str, value: str, body: str) -> str:
    """Compute `value` once. DuckDB does not share repeated expressions within a CASE."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def key_of(text: str) -> str:
    """An id's stable number: the id itself where it is one of up to 18 digits, or else 60 bits of its MD5."""
    number = f"try_cast({text} AS BIGINT)"
    whole = f"{number} BETWEEN 0 AND {LARGEST_KEY} AND {number}::VARCHAR = {text}"
    return f"CASE WHEN {whole} THEN {number} ELSE ('0x' || md5({text})[:15])::BIGINT END"


def unique_name() -> str:
    return f"read_{uuid4().hex}"


@contextmanager
def scratch_table(connection: duckdb.DuckDBPyConnection) -> Iterator[str]:
    name = unique_name()
    try:
        yield name
    finally:
        connection.execute(f"DROP TABLE IF EXISTS {name}")
