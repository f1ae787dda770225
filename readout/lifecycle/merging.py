"""Joining two branches that each added to one record. One ledger goes on, and the other is kept whole beside it."""

from collections.abc import Iterable
from dataclasses import dataclass

from readout.errors import RecordError
from readout.record import ledger
from readout.record.canonical import sha256
from readout.record.history import History
from readout.record.ledger import LEDGER, RESTORE, Entry
from readout.record.store import MERGED, Record
from readout.record.writing import plain_write_errors, write_atomically


@dataclass(frozen=True)
class Branch:
    entries: list[Entry]
    files: dict[str, bytes]
    """The record as its last commit has it, with the ledger."""


def untangle(record: Record) -> list[Branch]:
    """Put back the record of the branch that had seen most, however git left its files, and return the others."""
    past = History.of(record.folder)
    ends = past.branches() if past else {}
    # An entry that is not committed yet must not be lost.
    if not (past and ends) or (record.entries and not any(it.startswith(record.ledger or b"") for it in ends.values())):
        return []
    branches = [_committed(record, past, commit, content) for commit, content in ends.items()]
    branches.sort(key=lambda it: (ledger.SEEN_IN_ORDER.index(ledger.seen(it.entries)), it.entries[-1].look))
    *others, kept = branches
    with record.writing(afresh=True), plain_write_errors(record.folder):
        for name in {name for it in others for name in it.files} - kept.files.keys():
            (record.folder / name).unlink(missing_ok=True)
        for name, content in kept.files.items():
            write_atomically(record.folder / name, content)
    return others


def _committed(record: Record, past: History, commit: str, content: bytes) -> Branch:
    entries, repository = ledger.parse(content), past.repository
    hashes = ledger.files_of(entries)
    found = repository.files([(commit, repository.path_of(record.folder / name)) for name in hashes])
    files = {name: it for name, it in zip(hashes, found, strict=True) if it is not None and sha256(it) == hashes[name]}
    for name in hashes.keys() - files.keys():
        expected = f"commit {commit[:10]} to hold it as recorded"
        raise RecordError.at(record.shown(name), expected=expected, found="it changed or absent", remedy=RESTORE)
    return Branch(entries, files | {LEDGER: content})


def kept_beside(branches: Iterable[Branch]) -> dict[str, bytes]:
    """The writes that keep each under merged/, by the start of its last hash."""
    return {
        f"{MERGED}{it.entries[-1].hash[:12]}/{name}": content for it in branches for name, content in it.files.items()
    }
