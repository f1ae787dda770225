"""Files that list units by id. An id is never altered, and a label stays text in a spreadsheet."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from pyarrow.parquet import ParquetWriter

from readout.record.export import as_text
from readout.record.writing import replacing

SUFFIXES = (".csv", ".parquet", ".jsonl")
SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def id_column(unit: str | None, others: Sequence[str]) -> str:
    """The name that a list gives its ids."""
    return "id" if unit in others else unit or "row_position"


def would_run(ids: pa.Array) -> bool:
    """Whether a spreadsheet would run one of these as a formula. Escaping would change it, so a CSV cannot hold it."""
    unusual = ids.filter(pc.match_substring_regex(ids, "^[^0-9A-Za-z]")).to_pylist()
    return any(as_text(unit) != unit and not SIGNED_NUMBER.fullmatch(unit) for unit in unusual)


def write(path: Path, schema: pa.Schema, batches: Iterable[Sequence[pa.Array]], *, escape_labels: bool = True) -> None:
    """All of it or nothing, in the format of its suffix. The ids are the first column."""
    tables = (pa.table(list(columns), schema=schema) for columns in batches)
    with replacing(path) as stream:
        if path.suffix.lower() == ".parquet":
            with ParquetWriter(stream, schema) as writer:
                for table in tables:
                    writer.write_table(table)
        elif path.suffix.lower() == ".jsonl":
            for table in tables:
                stream.writelines(json.dumps(row).encode() + b"\n" for row in table.to_pylist())
        else:
            _write_rows(stream, [pa.array([as_text(name)]) for name in schema.names])
            for ids, *others in batches:
                _write_rows(stream, [ids, *(_escaped(it) if escape_labels and _is_text(it) else it for it in others)])


def _is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type))


def _escaped(labels: pa.Array) -> pa.Array:
    coded = labels.dictionary_encode()
    return pa.array(map(as_text, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _write_rows(stream: BinaryIO, columns: list[pa.Array]) -> None:
    """Arrow quotes all text or none, and some upload forms take a quotation mark for part of an id."""
    plain = not any(pc.any(pc.match_substring_regex(it, '[",\r\n]')).as_py() for it in filter(_is_text, columns))
    options = csv.WriteOptions(include_header=False, quoting_style="none" if plain else "needed")
    csv.write_csv(pa.table(columns, [str(at) for at in range(len(columns))]), stream, options)
