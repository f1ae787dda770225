"""Other ledgers that saw a study's own units: before its plan was fixed, or as a sibling that was then deleted."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import atanh, hypot, sqrt
from operator import mul
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from readout.plan.schema import Plan
from readout.record import ledger
from readout.record.canonical import sha256
from readout.record.disclosure import Disclosure, disclosures
from readout.record.git import Repository
from readout.record.history import History, Version
from readout.record.layout import FINGERPRINTS, file_of
from readout.record.ledger import LEDGER, Entry
from readout.record.lock import LOCK, Lock
from readout.record.maintenance import RESULTS_SEEN
from readout.record.manifest import MANIFEST, Manifest
from readout.record.store import Record
from readout.record.writing import content_of
from readout.results.fingerprints import Fingerprints
from readout.results.gates import DataIdentity, TableIdentity

Typed = TypeVar("Typed", bound=BaseModel)
# In standard errors. Two assignments that were drawn apart never come near it.
LEAST_EVIDENCE = 5


@dataclass(frozen=True)
class Marks:
    """What a study's units are recognised by."""

    plan: Plan
    identity: DataIdentity
    file_hashes: Mapping[str, str]
    sketch: Callable[[], list[int] | None]


@dataclass(frozen=True)
class _Other:
    """Another ledger, with what its record tells of its units."""

    repository: Repository
    version: Version

    @cached_property
    def entries(self) -> list[Entry]:
        return ledger.readable(self.version.content)

    @cached_property
    def first_results(self) -> Entry | None:
        return _first_results(self.entries)

    @property
    def name(self) -> str:
        place = f" at commit {self.version.commit[:10]}" if self.version.commit else ""
        return f"the ledger in {self.version.path.removesuffix(LEDGER) or './'}{place}"

    @cached_property
    def _hashes(self) -> dict[str, str]:
        return ledger.files_of(self.entries)

    def _read(self, name: str) -> bytes | None:
        """Git is asked only for a file that the work tree does not hold as recorded."""
        commit, path = self.version.commit, self.version.path.removesuffix(LEDGER) + name
        content = content_of(self.repository.root / path)
        if commit and (content is None or sha256(content) != self._hashes.get(name)):
            return self.repository.files([(commit, path)])[0]
        return content

    def _stored(self, file: str, kind: type[Typed]) -> Iterator[Typed]:
        """Of every look and revision."""
        for name in (it for it in self._hashes if it.rpartition("/")[2] == file):
            with suppress(ValidationError):
                yield kind.model_validate_json(self._read(name) or b"")

    @cached_property
    def disclosures(self) -> list[Disclosure]:
        return [it for it in disclosures(self.entries, self._read) if it.columns]

    @cached_property
    def file_hashes(self) -> set[str | None]:
        return {it.data_sha256.get("data") for it in self._stored(MANIFEST, Manifest)}

    @cached_property
    def data_files(self) -> set[tuple[str | None, bool]]:
        """Each with whether its plan names a column of ids."""
        locks = self._stored(LOCK, Lock)
        return {(_data_file(self.version.path, it), bool(it.plan.get("data", {}).get("unit"))) for it in locks}

    @cached_property
    def tables(self) -> list[TableIdentity]:
        return [it.tables["data"] for it in self._stored(file_of("data"), DataIdentity)]

    @cached_property
    def sketches(self) -> list[list[int]]:
        return [it.assignment for it in self._stored(FINGERPRINTS, Fingerprints) if it.assignment]


# Each study of a repository is held against all the others, so a run over many reads each of them once.
_other = lru_cache(maxsize=8_192)(_Other)


def precedents(record: Record, history: History, fixed: Entry, marks: Callable[[], Marks]) -> Iterator[str]:
    """In words. `fixed` is the last entry that changed the analysis."""
    own, told = {it.hash for it in record.entries}, set[str]()
    data_file = _data_file(history.repository.path_of(record.folder / LEDGER), record.typed(LOCK, Lock))
    for other, latest in _others(record, history):
        if not other.entries or ((shown := other.first_results) and shown.hash in told):
            continue
        if shown and shown.hash not in own and _same_units(other, marks(), data_file):
            before = _came_before(history, shown, fixed)
            if before or _deleted_sibling(record, history, other.version, other.entries[0], shown):
                told.add(shown.hash)
                fate = "" if before else ", and was then deleted"
                yield f"{other.name} had seen results on the same units on {shown.time[:10]}{fate}"
                continue
        gated = (it for it in _disclosing(other, own, marks, data_file) if _came_before(history, it, fixed))
        if latest and (entry := next(gated, None)):
            yield f"{other.name} had gates that may have shown an outcome of this plan by arm, from {entry.time[:10]}"


def _others(record: Record, history: History) -> Iterator[tuple[_Other, bool]]:
    """The longest first, each with whether no other continues it."""
    own, by_lock = record.ledgers, dict[bytes, list[Version]]()
    for version in sorted(history.everywhere, key=lambda it: (-len(it.content), not it.commit)):
        if any(ledger.continues(it, version.content) for it in own):
            continue
        longer = by_lock.setdefault(version.content[: version.content.find(b"\n")], [])
        if version.commit or not any((it.path, it.content) == (version.path, version.content) for it in longer):
            latest = not any(ledger.continues(it.content, version.content) for it in longer)
            yield _other(history.repository, version), latest
        longer.append(version)


def _first_results(entries: list[Entry]) -> Entry | None:
    return next((it for it in entries if ledger.seen([it]) in RESULTS_SEEN), None)


def _deleted_sibling(record: Record, history: History, version: Version, lock: Entry, shown: Entry) -> bool:
    """Whether it was locked before this study had results, and this branch has since dropped its own."""
    repository, entry = history.repository, shown.hash.encode()
    if not version.commit or any(entry in it.content for it in history.everywhere if not it.commit):
        return False
    # A sparse checkout lacks files that nobody deleted.
    if entry in (repository.files([("HEAD", version.path)])[0] or b"") or not repository.precedes(
        version.commit, "HEAD"
    ):
        return False
    ours = _first_results(record.entries)
    return not ours or _came_before(history, lock, ours)


def _disclosing(other: _Other, own: set[str], marks: Callable[[], Marks], data_file: str | None) -> Iterator[Entry]:
    """The entries from which its gates could show an outcome of this study by arm."""
    for it in other.disclosures:
        if it.entry.hash not in own and it.reveals(marks().plan, lambda: marks().identity):
            # A plan whose gates were never recorded has left only the place of its data.
            same_file = not it.data and data_file and data_file == _data_file(other.version.path, it.lock)
            if same_file or _same_units(other, marks(), data_file):
                yield it.entry


def _data_file(ledger_path: str, lock: Lock) -> str | None:
    """From the repository's root."""
    folder = posixpath.join(posixpath.dirname(ledger_path), posixpath.dirname(lock.plan_file))
    return posixpath.normpath(posixpath.join(folder, path)) if (path := lock.plan.get("data", {}).get("path")) else None


def _came_before(history: History, theirs: Entry, ours: Entry) -> bool:
    """By git where it can tell, and else by the clock."""
    if history.had(ours.commit, theirs.hash):
        return True
    return theirs.time <= ours.time and not history.had(theirs.commit, ours.hash)


def _same_units(other: _Other, marks: Marks, data_file: str | None) -> bool:
    own_file, own = marks.file_hashes.get("data"), marks.identity.tables["data"]
    if own_file and own_file in other.file_hashes:
        return True
    # A digest by id and one by row cannot be compared, which leaves the file's place and size.
    by_place = data_file and (data_file, not marks.plan.data.unit) in other.data_files
    for table in other.tables:
        if by_place and table.rows == own.rows:
            return True
        digests = set(table.columns.values())
        alike = {name for name, digest in own.columns.items() if digest in digests}
        # Without ids the arms are by row, and two files that are sorted by arm have them alike.
        if marks.plan.design.arm in alike and len(alike) > 1:
            return True
    sketch = marks.sketch() if other.sketches else None
    return any(sketch and correlated(it, sketch) for it in other.sketches)


def correlated(first: list[int], second: list[int]) -> bool:
    """By Fisher's z, with the longer sketch folded to the length of the shorter."""
    if (size := min(len(first), len(second))) <= 3:
        return False
    r = sum(map(mul, _standardized(tuple(first), size), _standardized(tuple(second), size)))
    return atanh(min(abs(r), 0.999)) * sqrt(size - 3) > LEAST_EVIDENCE


@lru_cache(maxsize=8_192)
def _standardized(sketch: tuple[int, ...], size: int) -> list[float]:
    """Folded, centred and of length one. One that does not vary is all zeros."""
    mean = sum(sketch) / size
    centred = [sum(sketch[at::size]) - mean for at in range(size)]
    length = hypot(*centred) or 1
    return [it / length for it in centred]
