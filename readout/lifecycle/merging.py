"""Joining two branches that each added to one record. One ledger goes on, and the other is kept whole beside it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from readout.errors import RecordError
from readout.record import ledger
from readout.record.canonical import sha256
from readout.record.history import History
from readout.record.ledger import LEDGER, RESTORE, Entry
from readout.record.store import MERGED, Record, is_kept_ledger
from readout.record.writing import content_of, plain_write_errors, write_atomically


@dataclass(frozen=True)
class Branch:
    entries: list[Entry]
    files: dict[str, bytes]
    """The record as its last commit has it, with the ledger."""

    @property
    def ledgers(self) -> list[bytes]:
        """The ledger, and those that it supersedes or has merged."""
        return [self.files[LEDGER], *(content for name, content in self.files.items() if is_kept_ledger(name))]


@contextmanager
def resolved(record: Record) -> Iterator[list[Branch]]:
    """Put back the record of the branch that had seen most, however git left its files, and yield the others.

    If the amendment that is to join them fails, the files are again as git left them.
    """
    if not (branches := _branches(record)):
        yield []
        return
    *others, kept = branches
    # Git may take a file for renamed, and leave it where neither branch had it.
    contents = {content for it in branches for content in it.files.values()}
    present = {name: content_of(record.folder / name) for name in (*record.hashes, *record.strays)}
    leaving = [name for name, it in present.items() if it in contents] + [name for it in others for name in it.files]
    files = dict.fromkeys(leaving) | kept.files
    before = {name: content_of(record.folder / name) for name in files}
    try:
        with record.writing(afresh=True):
            _write(record.folder, files)
        yield others
    except BaseException:
        with record.writing(afresh=True):
            if record.ledger in (before[LEDGER], kept.files[LEDGER]):  # else the amendment was logged
                _write(record.folder, before)
        raise


def _write(folder: Path, files: Mapping[str, bytes | None]) -> None:
    with plain_write_errors(folder):
        for name, content in files.items():
            if content is None:
                (folder / name).unlink(missing_ok=True)
            elif content != content_of(folder / name):
                write_atomically(folder / name, content)


def _branches(record: Record) -> list[Branch]:
    """Those that are to be joined. The last is the one that goes on."""
    past = record.history
    ends = past.branches() if past else {}
    # An entry that is not committed yet must not be lost.
    if not (past and ends) or (record.entries and not any(it.startswith(record.ledger or b"") for it in ends.values())):
        return []
    return sorted((_committed(record, past, commit, content) for commit, content in ends.items()), key=_precedence)


def _precedence(branch: Branch) -> tuple[int, int, bool]:
    """Of two that had seen as much, a new start goes on, so that the readout still tells of it."""
    entries = branch.entries
    return ledger.SEEN_IN_ORDER.index(ledger.seen(entries)), entries[-1].look, bool(entries[0].supersedes)


def _committed(record: Record, past: History, commit: str, content: bytes) -> Branch:
    entries, home = ledger.parse(content), past.paths[commit].removesuffix(LEDGER)
    hashes = ledger.files_of(entries)
    found = past.repository.files([(commit, home + name) for name in hashes])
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
