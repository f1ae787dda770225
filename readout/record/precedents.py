"""Other ledgers in the repository that had seen effects on a study's own units before its plan was fixed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import atanh, sqrt
from statistics import StatisticsError, correlation
from typing import TypeVar

from pydantic import ValidationError

from readout.plan.schema import Plan
from readout.record import ledger
from readout.record.history import History, Version
from readout.record.layout import FINGERPRINTS, file_of
from readout.record.ledger import LEDGER, Entry
from readout.record.maintenance import RESULTS_SEEN
from readout.record.manifest import MANIFEST, Manifest
from readout.record.store import Record
from readout.results.estimates import Result
from readout.results.fingerprints import Fingerprints
from readout.results.gates import DataIdentity

Typed = TypeVar("Typed", bound=Result)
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
    told: set[str] = set()
    for version in sorted(others, key=lambda it: (-len(it.content), not it.commit)):
        entries = ledger.readable(version.content)
        shown = next((it for it in entries if ledger.seen([it]) in RESULTS_SEEN), None)
        if not shown or shown.hash in told or any(it.hash == shown.hash for it in record.entries):
            continue
        if _came_before(history, shown, fixed) and _same_units(history, version, entries, marks()):
            told.add(shown.hash)
            place = f" at commit {version.commit[:10]}" if version.commit else ""
            folder = version.path.removesuffix(LEDGER) or "./"
            yield f"the ledger in {folder}{place} had seen results on the same units on {shown.time[:10]}"


def _came_before(history: History, theirs: Entry, ours: Entry) -> bool:
    """By git where it can tell, and else by the clock."""
    if history.had(ours.commit, theirs.hash):
        return True
    return theirs.time <= ours.time and not history.had(theirs.commit, ours.hash)


def _same_units(history: History, version: Version, entries: list[Entry], marks: Marks) -> bool:
    def stored(file: str, kind: type[Typed]) -> Iterator[Typed]:
        """Of every look and revision."""
        for name in (it for it in ledger.files_of(entries) if it.rpartition("/")[2] == file):
            with suppress(ValidationError):
                yield kind.model_validate_json(history.beside(version, name) or b"")

    own_file, own = marks.file_hashes.get("data"), marks.identity.tables["data"].columns
    if own_file and any(it.data_sha256.get("data") == own_file for it in stored(MANIFEST, Manifest)):
        return True
    for identity in stored(file_of("data"), DataIdentity):
        alike = {name for name, digest in own.items() if digest in identity.tables["data"].columns.values()}
        # Without ids the arms are by row, and two files that are sorted by arm have them alike.
        if marks.plan.design.arm in alike and len(alike) > 1:
            return True
    theirs = [it.assignment for it in stored(FINGERPRINTS, Fingerprints) if it.assignment]
    return bool(theirs and (sketch := marks.sketch())) and any(_correlated(it, sketch or []) for it in theirs)


def _correlated(first: list[int], second: list[int]) -> bool:
    """By Fisher's z, with the longer sketch folded to the length of the shorter."""
    size = min(len(first), len(second))
    try:
        r = correlation(*([sum(it[at::size]) for at in range(size)] for it in (first, second)))
    except StatisticsError:
        return False
    return atanh(min(abs(r), 0.999)) * sqrt(size - 3) > LEAST_EVIDENCE
