"""The files that are handed over: who gets the treatment, and who is to be kept from it."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from readout.record.export import as_text
from readout.record.writing import replacing

SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def write(folder: Path, members: Callable[[], Iterable[pa.RecordBatch]], unit: str, control: str | None) -> Path:
    """Those released; or, given the control's name, those held back.

    It is a CSV. Escaping an id would change it, so if a spreadsheet would run one, it is JSON Lines.
    """

    def batches() -> Iterator[pa.RecordBatch]:
        return (batch.filter(pc.equal(batch["held_back"], control is not None)) for batch in members())

    unsafe = any(_would_run(batch["id"]) for batch in batches())
    columns = (unit if unit not in ("segment", "treatment") else "id", "segment", "treatment")
    path = folder / f"{'audience' if control is None else 'control'}.{'jsonl' if unsafe else 'csv'}"
    with replacing(path) as stream:
        stream.write(b"" if unsafe else _csv([map(as_text, columns)]))
        for batch in batches():
            ids, segments, arms = (batch[name].to_pylist() for name in ("id", "segment", "treatment"))
            arms = arms if control is None else [control] * len(ids)
            if unsafe:
                rows = (dict(zip(columns, row, strict=True)) for row in zip(ids, segments, arms, strict=True))
                stream.writelines(json.dumps(row).encode() + b"\n" for row in rows)
            else:
                escaped = cache(as_text)
                stream.write(_csv(zip(ids, map(escaped, segments), map(escaped, arms), strict=True)))
    return path


def _would_run(ids: pa.Array) -> bool:
    unusual = ids.filter(pc.match_substring_regex(ids, "^[^0-9A-Za-z]")).to_pylist()
    return any(as_text(unit) != unit and not SIGNED_NUMBER.fullmatch(unit) for unit in unusual)


def _csv(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
