"""Who was released: kept beside the record and out of git, with each release's hash in the ledger.

A release is lines of JSON. Each has a batch by column, of its "members" and of those whom it "suppressed", or a list
of "opt_outs". The first line also describes the release.
"""

import json
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from readout.data.audience import AudienceTable
from readout.data.files import file_sha256
from readout.errors import RecordError
from readout.record.formats import FORMAT, refuse_newer
from readout.record.ledger import salvaged
from readout.record.store import Record
from readout.record.writing import replacing, write_atomically

STORE, MEMBERS = ".released", "members.json"
MEMBER = pa.schema({"id": pa.string(), "segment": pa.string(), "treatment": pa.string(), "held_back": pa.bool_()})
Line = dict[str, Any]


@dataclass(frozen=True)
class Kept:
    """An earlier release."""

    lines: Callable[[], Iterator[Line]]

    def members(self) -> Iterator[pa.RecordBatch]:
        """Those released or held back."""
        return (_batch(line["members"], suppressed=False) for line in self.lines())

    def audience(self) -> Iterator[pa.RecordBatch]:
        """The members, and those who would have been but for an opt-out."""
        for line in self.lines():
            yield from (_batch(line[it], suppressed=it != "members") for it in ("members", "suppressed") if it in line)

    def opt_outs(self) -> Iterator[pa.RecordBatch]:
        lists = (line["opt_outs"] for line in self.lines() if "opt_outs" in line)
        return (pa.record_batch({"id": pa.array(ids, pa.string())}) for ids in lists)

    @property
    def suppress_by(self) -> list[str]:
        return list(next(self.lines()).get("suppress", []))

    @property
    def of_new_units(self) -> bool:
        return bool(next(self.lines()).get("new_units"))


def _batch(columns: Line, *, suppressed: bool) -> pa.RecordBatch:
    batch = pa.RecordBatch.from_pydict(columns, MEMBER)
    clusters = pa.array(columns["cluster"], pa.string()) if "cluster" in columns else pa.nulls(len(batch), pa.string())
    return batch.append_column("cluster", clusters).append_column("suppressed", pa.repeat(suppressed, len(batch)))


def lines_in(file: Path, record: Record) -> Iterator[Line]:
    shown = record.shown(file.relative_to(record.folder).as_posix())
    with file.open("rb") as stream:
        for text in stream if file.stat().st_size else [b""]:
            try:
                refuse_newer(line := json.loads(text), shown)
                _batch({name: cells[:1] for name, cells in line["members"].items()}, suppressed=False)
            except (ValueError, KeyError, TypeError, AttributeError):
                expected, remedy = "a release's members", "Restore it from where the release was made."
                raise RecordError.at(shown, expected=expected, found="something else", remedy=remedy) from None
            yield line


def lines_of(roster: AudienceTable, heading: Line) -> Iterator[Line]:
    for at, batch in enumerate(roster.members()):
        columns = batch.select([*MEMBER.names, *(["cluster"] if batch["cluster"].null_count < len(batch) else [])])
        members, suppressed = (columns.filter(pc.equal(batch["suppressed"], it)).to_pydict() for it in (False, True))
        yield ({} if at else heading) | {"members": members, "suppressed": suppressed}
    for batch in roster.opt_outs():
        yield {"members": MEMBER.empty_table().to_pydict(), "opt_outs": batch["id"].to_pylist()}


@dataclass(frozen=True)
class Logged:
    members_sha256: str
    files: dict[str, str | None]
    """The hash that each file of the record had then."""


def logged(record: Record) -> dict[int, Logged]:
    """Each release in any ledger, by its number. An amendment or a new start calls no audience back."""
    found = {}
    for content in record.ledgers:
        files: dict[str, str | None] = {}
        for entry in salvaged(content):
            files |= entry.files
            if entry.event == "release" and entry.details:
                found[int(str(entry.details["release"]))] = Logged(str(entry.details["members_sha256"]), dict(files))
    return found


def files_of(record: Record) -> dict[int, Path]:
    """By number, the members that are at hand."""
    files = (record.folder / STORE).glob(f"*/{MEMBERS}")
    return {int(file.parent.name): file for file in files if file.parent.name.isdecimal()}


def folder_of(record: Record, number: int) -> Path:
    return record.folder / STORE / str(number)


def keep(record: Record, number: int, roster: AudienceTable, suppress_by: list[str], *, new_units: bool) -> str:
    """Returns the hash. The salt stops a reader of the ledger from testing guesses at who is in it."""
    (record.folder / STORE).mkdir(mode=0o700, exist_ok=True)
    write_atomically(record.folder / STORE / ".gitignore", b"*\n")
    heading = {"format": FORMAT, "salt": secrets.token_hex(16), "suppress": suppress_by, "new_units": new_units}
    with replacing(file := folder_of(record, number) / MEMBERS) as stream:
        stream.writelines(json.dumps(line).encode() + b"\n" for line in lines_of(roster, heading))
    return file_sha256(file)
