"""The files that are handed over: who gets the treatment, and who is to be kept from it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from readout.record.export import as_text
from readout.record.writing import replacing

SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def write(folder: Path, members: Callable[[], Iterable[pa.RecordBatch]], unit: str, control: str | None) -> Path:
    """Those released; or, given the control's name, those held back.

    It is a CSV. Escaping an id would change it, so if a spreadsheet would run one, it is JSON Lines.
    """
    names = [unit if unit not in ("segment", "treatment") else "id", "segment", "treatment"]

    def batches() -> Iterator[list[pa.Array]]:
        for batch in (it.filter(pc.equal(it["held_back"], control is not None)) for it in members()):
            arms = batch["treatment"] if control is None else pa.repeat(control, len(batch))
            yield [batch["id"], batch["segment"], arms]

    unsafe = any(_would_run(ids) for ids, _, _ in batches())
    path = folder / f"{'audience' if control is None else 'control'}.{'jsonl' if unsafe else 'csv'}"
    with replacing(path) as stream:
        if unsafe:
            for columns in batches():
                stream.writelines(json.dumps(row).encode() + b"\n" for row in pa.table(columns, names).to_pylist())
        else:
            _write_rows(stream, [pa.array([as_text(name)]) for name in names])
            for ids, *labels in batches():
                _write_rows(stream, [ids, *map(_escaped, labels)])
    return path


def _would_run(ids: pa.Array) -> bool:
    unusual = ids.filter(pc.match_substring_regex(ids, "^[^0-9A-Za-z]")).to_pylist()
    return any(as_text(unit) != unit and not SIGNED_NUMBER.fullmatch(unit) for unit in unusual)


def _escaped(labels: pa.Array) -> pa.Array:
    coded = labels.dictionary_encode()
    return pa.array(map(as_text, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _write_rows(stream: BinaryIO, columns: list[pa.Array]) -> None:
    """Arrow quotes all text or none, and some upload forms take a quotation mark for part of an id."""
    plain = not any(pc.any(pc.match_substring_regex(column, '[",\r\n]')).as_py() for column in columns)
    options = csv.WriteOptions(include_header=False, quoting_style="none" if plain else "needed")
    csv.write_csv(pa.table(columns, ["id", "segment", "treatment"]), stream, options)
