"""Pieces of SQL in which users' text stays text."""

import glob
from pathlib import Path
from uuid import uuid4

# What str.strip() removes.
_SPACE = r"[\s\x0b\x1c-\x1f\x85\p{Z}]"
LARGEST_KEY = 10**18 - 1
KEY_DIGITS = r"0|[1-9]\d{0,17}"


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "('" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "')"


def identifier(name: str) -> str:
    """A name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def path_literal(file: Path) -> str:
    """A path as an SQL string, escaped because DuckDB takes every path for a pattern."""
    return literal(glob.escape(str(file.absolute())))


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def is_padded(text: str) -> str:
    return matches(text, f"(?s){_SPACE}.*|.*{_SPACE}")


def trimmed(text: str) -> str:
    return f"CASE WHEN {is_padded(text)} THEN regexp_replace({text}, '^{_SPACE}+|{_SPACE}+$', '', 'g') ELSE {text} END"


def null_among(value: str, codes: list[str]) -> str:
    """The value, or NULL where it is one of these SQL constants."""
    return f"CASE WHEN {value} IN ({', '.join(codes)}) THEN NULL ELSE {value} END" if codes else value


def let(name: str, value: str, body: str) -> str:
    """Compute `value` once. DuckDB does not share repeated expressions within a CASE."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def key_of(text: str) -> str:
    """An id's stable number: the id itself where it is one of up to 18 digits, or else 60 bits of its MD5."""
    hashed = f"('0x' || left(md5({text}), 15))::BIGINT"
    return f"CASE WHEN {matches(text, KEY_DIGITS)} THEN try_cast({text} AS BIGINT) ELSE {hashed} END"


def unique_name() -> str:
    return f"read_{uuid4().hex}"
