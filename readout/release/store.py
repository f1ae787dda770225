"""Who was released: kept beside the record and out of git, with each release's hash in the ledger.

A release's members are lines of JSON, each a batch of them by column. The first line also describes the release.
"""

import json
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from readout.data.files import file_sha256
from readout.errors import RecordError
from readout.record.formats import FORMAT, refuse_newer
from readout.record.ledger import Entry
from readout.record.store import Record
from readout.record.writing import replacing, write_atomically

STORE, MEMBERS = ".released", "members.json"
MEMBER = pa.schema({"id": pa.string(), "segment": pa.string(), "treatment": pa.string(), "held_back": pa.bool_()})


@dataclass(frozen=True)
class Kept:
    """An earlier release."""

    file: Path
    shown: str

    def _lines(self) -> Iterator[tuple[dict[str, Any], pa.RecordBatch]]:
        with self.file.open("rb") as stream:
            for line in stream if self.file.stat().st_size else [b""]:
                try:
                    refuse_newer(fields := json.loads(line), self.shown)
                    batch = pa.RecordBatch.from_pydict(fields["members"], MEMBER)
                except (ValueError, KeyError, TypeError):
                    expected, remedy = "a release's members", "Restore it from where the release was made."
                    raise RecordError.at(self.shown, expected=expected, found="something else", remedy=remedy) from None
                yield fields, batch

    def members(self) -> Iterator[pa.RecordBatch]:
        return (batch for _, batch in self._lines())

    @property
    def suppress_by(self) -> list[str]:
        return list(next(self._lines())[0].get("suppress", []))


def _logged(record: Record) -> dict[int, str]:
    """By number, the hash of each release's members. An amendment or a new start calls no audience back."""
    found = {}
    for line in (line for content in record.ledgers for line in content.splitlines()):
        with suppress(ValueError):  # A ledger may have been superseded because it was damaged.
            if (entry := Entry.model_validate_json(line)).event == "release" and entry.details:
                found[int(str(entry.details["release"]))] = str(entry.details["members_sha256"])
    return found


def earlier(record: Record) -> dict[int, Kept]:
    """Every release by its number, including one that a rolled-back ledger no longer lists."""
    files = (record.folder / STORE).glob(f"*/{MEMBERS}")
    kept = {int(file.parent.name): file for file in files if file.parent.name.isdecimal()}
    for number, digest in _logged(record).items():
        if number not in kept or file_sha256(kept[number]) != digest:
            raise RecordError.at(
                record.shown(f"{STORE}/{number}/{MEMBERS}"),
                expected=f"the members of release {number}",
                found="a file that was changed" if number in kept else "no such file",
                remedy=f"Nothing can be checked against that release. Copy {STORE}/ from where it was made.",
            )
    return {number: Kept(kept[number], record.shown(f"{STORE}/{number}/{MEMBERS}")) for number in sorted(kept)}


def folder_of(record: Record, number: int) -> Path:
    return record.folder / STORE / str(number)


def keep(record: Record, number: int, members: Iterable[pa.RecordBatch], suppress_by: list[str]) -> str:
    """Returns the hash. The salt stops a reader of the ledger from testing guesses at who is in it."""
    (record.folder / STORE).mkdir(mode=0o700, exist_ok=True)
    write_atomically(record.folder / STORE / ".gitignore", b"*\n")
    heading = {"format": FORMAT, "salt": secrets.token_hex(16), "suppress": suppress_by}
    with replacing(file := folder_of(record, number) / MEMBERS) as stream:
        for at, batch in enumerate(members):
            stream.write(json.dumps(({} if at else heading) | {"members": batch.to_pydict()}).encode() + b"\n")
    return file_sha256(file)
