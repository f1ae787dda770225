"""Other ledgers that saw a study's own units: before its plan was fixed, or as a sibling that was then deleted."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import atanh, sqrt
from statistics import StatisticsError, correlation
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from readout.plan.schema import Plan
from readout.record import ledger
from readout.record.exposure import exposures
from readout.record.history import History, Version
from readout.record.layout import FINGERPRINTS, file_of
from readout.record.ledger import LEDGER, Entry
from readout.record.lock import LOCK, Lock
from readout.record.maintenance import RESULTS_SEEN
from readout.record.manifest import MANIFEST, Manifest
from readout.record.store import Record
from readout.results.fingerprints import Fingerprints
from readout.results.gates import DataIdentity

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


def precedents(record: Record, history: History, fixed: Entry, marks: Callable[[], Marks]) -> Iterator[str]:
    """In words. `fixed` is the last entry that changed the analysis."""
    others = [it for it in history.everywhere if not any(ledger.continues(own, it.content) for own in record.ledgers)]
    own = {it.hash for it in record.entries}
    told: set[str] = set()
    longer: list[bytes] = []
    for version in sorted(others, key=lambda it: (-len(it.content), not it.commit)):
        entries = ledger.readable(version.content)
        place = f" at commit {version.commit[:10]}" if version.commit else ""
        name = f"the ledger in {version.path.removesuffix(LEDGER) or './'}{place}"
        shown, latest = _first_results(entries), not any(ledger.continues(it, version.content) for it in longer)
        longer.append(version.content)
        if not entries or (shown and shown.hash in told):
            continue
        if shown and shown.hash not in own:
            before = _came_before(history, shown, fixed)
            deleted = not before and _deleted_sibling(record, history, version, entries[0], shown)
            if (before or deleted) and _same_units(record, history, version, entries, marks()):
                told.add(shown.hash)
                fate = ", and was then deleted" if deleted else ""
                yield f"{name} had seen results on the same units on {shown.time[:10]}{fate}"
                continue
        if latest and (gated := _exposed(record, history, version, fixed, marks)):
            yield f"{name} had gates that may have shown an outcome of this plan by arm, from {gated.time[:10]}"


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


def _exposed(
    record: Record, history: History, version: Version, fixed: Entry, marks: Callable[[], Marks]
) -> Entry | None:
    """The entry from which its gates could show an outcome of this study by arm, before the plan was fixed."""
    entries, own = ledger.readable(version.content), {it.hash for it in record.entries}
    for it in exposures(entries, partial(history.beside, version)):
        if it.entry.hash in own or not it.reveals(marks().plan, lambda: marks().identity):
            continue
        # A plan whose gates were never recorded has left only the place of its data.
        same_file = not it.data and _same_file(record, history, version, it.lock)
        if (same_file or _same_units(record, history, version, entries, marks())) and _came_before(
            history, it.entry, fixed
        ):
            return it.entry
    return None


def _same_file(record: Record, history: History, version: Version, theirs: Lock) -> bool:
    ours = _data_file(history.repository.path_of(record.folder / LEDGER), record.typed(LOCK, Lock))
    return bool(ours) and ours == _data_file(version.path, theirs)


def _data_file(ledger_path: str, lock: Lock) -> str | None:
    """From the repository's root."""
    folder = posixpath.join(posixpath.dirname(ledger_path), posixpath.dirname(lock.plan_file))
    return posixpath.normpath(posixpath.join(folder, path)) if (path := lock.locked_plan.data.path) else None


def _came_before(history: History, theirs: Entry, ours: Entry) -> bool:
    """By git where it can tell, and else by the clock."""
    if history.had(ours.commit, theirs.hash):
        return True
    return theirs.time <= ours.time and not history.had(theirs.commit, ours.hash)


def _same_units(record: Record, history: History, version: Version, entries: list[Entry], marks: Marks) -> bool:
    def stored(file: str, kind: type[Typed]) -> Iterator[Typed]:
        """Of every look and revision."""
        for name in (it for it in ledger.files_of(entries) if it.rpartition("/")[2] == file):
            with suppress(ValidationError):
                yield kind.model_validate_json(history.beside(version, name) or b"")

    own_file, own = marks.file_hashes.get("data"), marks.identity.tables["data"].columns
    if own_file and any(it.data_sha256.get("data") == own_file for it in stored(MANIFEST, Manifest)):
        return True
    # A digest by id and one by row cannot be compared, which leaves the file's place and size.
    keyed_otherwise = (it for it in stored(LOCK, Lock) if bool(it.locked_plan.data.unit) != bool(marks.plan.data.unit))
    by_place = any(_same_file(record, history, version, it) for it in keyed_otherwise)
    for identity in stored(file_of("data"), DataIdentity):
        if by_place and identity.tables["data"].rows == marks.identity.tables["data"].rows:
            return True
        alike = {name for name, digest in own.items() if digest in identity.tables["data"].columns.values()}
        # Without ids the arms are by row, and two files that are sorted by arm have them alike.
        if marks.plan.design.arm in alike and len(alike) > 1:
            return True
    theirs = [it.assignment for it in stored(FINGERPRINTS, Fingerprints) if it.assignment]
    return bool(theirs and (sketch := marks.sketch())) and any(correlated(it, sketch or []) for it in theirs)


def correlated(first: list[int], second: list[int]) -> bool:
    """By Fisher's z, with the longer sketch folded to the length of the shorter."""
    size = min(len(first), len(second))
    try:
        r = correlation(*([sum(it[at::size]) for at in range(size)] for it in (first, second)))
    except StatisticsError:
        return False
    return atanh(min(abs(r), 0.999)) * sqrt(size - 3) > LEAST_EVIDENCE
