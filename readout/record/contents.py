"""A record's files as typed values: all that a report may show."""

import re
from dataclasses import dataclass, field

from readout.plan.schema import Plan
from readout.record.export import ESTIMATES
from readout.record.ledger import Entry
from readout.record.lock import LOCK, Lock
from readout.record.manifest import Manifest
from readout.record.store import Record
from readout.results.audience import Certificate, Release
from readout.results.audit import Audit
from readout.results.decision import Decision
from readout.results.sections import SECTION_TYPES, Sections

AUDIT = "commitments.json"
OWN, RELEASE, EARLIER = "own/", "release/", "earlier/"
CERTIFICATE = f"{RELEASE}certificate.json"


def file_of(stage: str) -> str:
    return f"{stage}.json"


def sections_of(record: Record, folder: str = "") -> Sections:
    names = {stage: folder + file_of(stage) for stage in SECTION_TYPES}
    found = {stage: record.typed(name, SECTION_TYPES[stage]) for stage, name in names.items() if name in record.hashes}
    return Sections.model_validate(found)


def conclusion(decision: Decision) -> str:
    """Such as "send offer (policy P1)"."""
    chosen = decision.recommendation
    words = [chosen.verdict, " and ".join(chosen.treatments), chosen.policy and f"(policy {chosen.policy})"]
    return " ".join(filter(None, words))


def _folder(revision: int, look: int) -> str:
    return f"{EARLIER}revision-{revision}-look-{look}/"


def archived(record: Record) -> dict[str, bytes | None]:
    """The writes that move the present look and revision's results under earlier/, with a copy of their lock."""
    results = {*map(file_of, SECTION_TYPES), ESTIMATES, AUDIT}
    names = [name for name in record.hashes if name in results or name.startswith((OWN, RELEASE))]
    folder = _folder(record.revision, record.look)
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
    folders = {_folder(entry.revision, entry.look): (entry.revision, entry.look) for entry in record.entries}
    return [
        Earlier(revision, look, folder, sections_of(record, folder), record.typed(folder + LOCK, Lock).locked_plan)
        for folder, (revision, look) in folders.items()
        if folder + LOCK in record.hashes
    ]


def releases_of(record: Record) -> list[Release]:
    """Of every revision, since an amendment does not call an audience back."""
    names = (name for name in record.hashes if re.fullmatch(rf"({EARLIER}[^/]+/)?{RELEASE}[0-9]+\.json", name))
    return sorted((record.typed(name, Release) for name in names), key=lambda release: release.number)


@dataclass(frozen=True)
class Contents:
    plan: Plan
    sections: Sections
    audit: Audit | None = None
    """How each commitment stood when the decision was recorded."""
    entries: list[Entry] = field(default_factory=list)
    manifest: Manifest | None = None
    earlier: list[Earlier] = field(default_factory=list)
    headings: dict[str, str] = field(default_factory=dict)
    releases: list[Release] = field(default_factory=list)
    certificate: Certificate | None = None

    @classmethod
    def of(cls, record: Record) -> "Contents | None":
        """None where nothing is locked. Each file is checked against the ledger as it is read."""
        if not (lock := record.lock):
            return None
        return cls(
            plan=lock.locked_plan,
            sections=sections_of(record),
            audit=record.typed(AUDIT, Audit) if AUDIT in record.hashes else None,
            entries=record.entries,
            manifest=record.manifest,
            earlier=earlier_of(record),
            headings=lock.headings,
            releases=releases_of(record),
            certificate=record.typed(CERTIFICATE, Certificate) if CERTIFICATE in record.hashes else None,
        )

    @property
    def revised(self) -> list[Earlier]:
        """The results that had been seen when an amendment set them aside."""
        last = {entry.revision: entry.look for entry in self.entries}
        return [it for it in self.earlier if it.sections.effects and it.look == last[it.revision]]

    def conclusion_changed(self, earlier: Earlier) -> bool | None:
        """None where either side has no decision."""
        before, after = earlier.sections.decision, self.sections.decision
        return before.recommendation != after.recommendation if before and after else None
