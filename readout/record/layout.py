"""Which file of a record holds what, now and for earlier looks and revisions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from readout.plan.schema import Plan
from readout.record.export import ESTIMATES
from readout.record.ledger import Entry
from readout.record.lock import LOCK, Lock
from readout.record.store import Record
from readout.results.audience import Release
from readout.results.decision import Decision
from readout.results.fingerprints import Fingerprints
from readout.results.sections import SECTION_TYPES, Sections

AUDIT, FINGERPRINTS = "commitments.json", "fingerprints.json"
OWN, RELEASE, EARLIER = "own/", "release/", "earlier/"
CERTIFICATE = f"{RELEASE}certificate.json"


def file_of(stage: str) -> str:
    return f"{stage}.json"


def sections_of(record: Record, folder: str = "") -> Sections:
    names = {stage: folder + file_of(stage) for stage in SECTION_TYPES}
    found = {stage: record.typed(name, SECTION_TYPES[stage]) for stage, name in names.items() if name in record.hashes}
    return Sections.model_validate(found)


def fingerprints_of(record: Record, folder: str = "") -> Fingerprints:
    name = folder + FINGERPRINTS
    return record.typed(name, Fingerprints) if name in record.hashes else Fingerprints()


def conclusion(decision: Decision) -> str:
    """Such as "send offer (policy P1)"."""
    chosen = decision.recommendation
    words = [chosen.verdict, " and ".join(chosen.treatments), chosen.policy and f"(policy {chosen.policy})"]
    return " ".join(filter(None, words))


def earlier_folder(revision: int, look: int) -> str:
    return f"{EARLIER}revision-{revision}-look-{look}/"


def folders_of(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """A ledger's entries, oldest first, by the folder that now holds the files of their revision and look."""
    found: dict[str, list[Entry]] = {}
    for entry in entries:
        present = (entry.revision, entry.look) == (entries[-1].revision, entries[-1].look)
        found.setdefault("" if present else earlier_folder(entry.revision, entry.look), []).append(entry)
    return found


def archived(record: Record) -> dict[str, bytes | None]:
    """The writes that move the present look and revision's results under earlier/, with a copy of their lock."""
    results = {*map(file_of, SECTION_TYPES), ESTIMATES, AUDIT, FINGERPRINTS}
    names = [name for name in record.hashes if name in results or name.startswith((OWN, RELEASE))]
    folder = earlier_folder(record.revision, record.look)
    return {folder + name: record.read(name) for name in (LOCK, *names)} | dict.fromkeys(names)


@dataclass(frozen=True)
class Earlier:
    revision: int
    look: int
    folder: str
    sections: Sections
    plan: Plan


def earlier_of(record: Record) -> list[Earlier]:
    """Oldest first."""
    folders = {earlier_folder(entry.revision, entry.look): (entry.revision, entry.look) for entry in record.entries}
    return [
        Earlier(revision, look, folder, sections_of(record, folder), record.typed(folder + LOCK, Lock).locked_plan)
        for folder, (revision, look) in folders.items()
        if folder + LOCK in record.hashes
    ]


def releases_of(record: Record) -> list[Release]:
    """Of every revision, since an amendment does not call an audience back."""
    names = (name for name in record.hashes if re.fullmatch(rf"({EARLIER}[^/]+/)?{RELEASE}[0-9]+\.json", name))
    return sorted((record.typed(name, Release) for name in names), key=lambda release: release.number)
