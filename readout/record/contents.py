"""A record's files as typed values: all that a report may show."""

from dataclasses import dataclass, field

from readout.plan.schema import Plan
from readout.record.export import ESTIMATES
from readout.record.ledger import Entry
from readout.record.lock import LOCK
from readout.record.manifest import Manifest
from readout.record.store import Record
from readout.results.audit import Audit
from readout.results.sections import SECTION_TYPES, Sections

AUDIT = "commitments.json"
OWN, EARLIER, SUPERSEDED = "own/", "earlier/", "superseded/"


def file_of(stage: str) -> str:
    return f"{stage}.json"


def sections_of(record: Record, folder: str = "") -> Sections:
    names = {stage: folder + file_of(stage) for stage in SECTION_TYPES}
    found = {stage: record.read(name) for stage, name in names.items() if name in record.hashes}
    return Sections.model_validate({stage: SECTION_TYPES[stage].model_validate_json(it) for stage, it in found.items()})


def archived(record: Record) -> dict[str, bytes | None]:
    """The writes that move the present look and revision's results under earlier/, with a copy of their lock."""
    results = {*map(file_of, SECTION_TYPES), ESTIMATES, AUDIT}
    names = [name for name in record.hashes if name in results or name.startswith(OWN)]
    folder = f"{EARLIER}revision-{record.revision}-look-{record.look}/"
    return {folder + name: record.read(name) for name in (LOCK, *names)} | dict.fromkeys(names)


@dataclass(frozen=True)
class Earlier:
    revision: int
    look: int
    folder: str
    sections: Sections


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

    @classmethod
    def of(cls, record: Record) -> "Contents | None":
        """None where nothing is locked. Each file is checked against the ledger as it is read."""
        if not (lock := record.lock):
            return None
        earlier = []
        for revision, look in dict.fromkeys((entry.revision, entry.look) for entry in record.entries):
            folder = f"{EARLIER}revision-{revision}-look-{look}/"
            if folder + LOCK in record.hashes:
                earlier.append(Earlier(revision, look, folder, sections_of(record, folder)))
        audit = Audit.model_validate_json(record.read(AUDIT)) if AUDIT in record.hashes else None
        return cls(
            lock.locked_plan, sections_of(record), audit, record.entries, record.manifest, earlier, lock.headings
        )
