"""Writing a list of units for another system to act on."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from readout.record.export import as_text
from readout.record.writing import replacing

SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def write(stem: Path, names: list[str], batches: Callable[[], Iterable[list[pa.Array]]]) -> Path:
    """It is a CSV. Escaping a cell would change it, so if a spreadsheet would run one, it is JSON Lines."""
    unsafe = any(_would_run(column) for columns in batches() for column in columns)
    path = stem.with_suffix(".jsonl" if unsafe else ".csv")
    with replacing(path) as stream:
        if unsafe:
            for columns in batches():
                stream.writelines(json.dumps(row).encode() + b"\n" for row in pa.table(columns, names).to_pylist())
        else:
            _write_rows(stream, names, [pa.array([as_text(name)]) for name in names])
            for columns in batches():
                _write_rows(stream, names, columns)
    return path


def _would_run(cells: pa.Array) -> bool:
    unusual = cells.filter(pc.match_substring_regex(cells, "^[^0-9A-Za-z]")).to_pylist()
    return any(as_text(cell) != cell and not SIGNED_NUMBER.fullmatch(cell) for cell in unusual)


def _write_rows(stream: BinaryIO, names: list[str], columns: list[pa.Array]) -> None:
    """Arrow quotes all text or none, and some upload forms take a quotation mark for part of an id."""
    plain = not any(pc.any(pc.match_substring_regex(column, '[",\r\n]')).as_py() for column in columns)
    options = csv.WriteOptions(include_header=False, quoting_style="none" if plain else "needed")
    csv.write_csv(pa.table(columns, names), stream, options)
