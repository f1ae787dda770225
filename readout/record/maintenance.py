"""Maintenance: an amendment, or a new start, that changed no analytic choice, no data and no conclusion.

Nobody declares it. It is worked out from the locks and the results that the record holds on either side of the entry.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from readout.errors import RecordError
from readout.plan.locked_files import PROSE_FILE
from readout.record import ledger
from readout.record.comparison import compare
from readout.record.layout import AUDIT, OWN, RELEASE, earlier_folder, sections_of
from readout.record.ledger import LEDGER, Entry
from readout.record.lock import LOCK, Lock
from readout.record.manifest import MANIFEST, Environment, Manifest
from readout.record.store import MERGED, RECORDING_EVENTS, SUPERSEDED, Record
from readout.results.audit import Audit
from readout.results.decision import Decision
from readout.results.estimates import Estimate
from readout.results.sections import Sections

# "pending" will be one of the others once the results are recorded again.
Kind = Literal["maintenance", "deviation", "pending"]
RESULTS_SEEN = ("training", "effects", "holdout")
FIRST_SUPERSEDED = f"{SUPERSEDED}1/"
# The commitments whose status follows from this module's findings, and so cannot be evidence for them.
DEPENDENT = ("history", "first", "unamended", "opened-once")
_SOURCE = "path|function|table|query|sha256|url|sheet|header_rows|missing_values|decimal|dates|engine|connection"
# Where the data is, and how it is spelled. Whether that is the same data is for its digests to say.
SOURCE_KEYS = re.compile(rf"(data|events\.[^.]+)\.({_SOURCE})(\[\d+\])?")
# What the plan says of its data, which is upkeep if every result then stands as it was.
FACT_KEYS = re.compile(r"(data|events\.[^.]+)\.(timezone|complete_from|complete_through|outcomes)(\[\d+\])?")
LABEL_KEYS = re.compile(
    r"(title|extends|without|owner|abandoned|question|credits|limitations|record|display|rehearsal)\b.*"
    r"|metrics\..+\.money|exclusions\[\d+\]\.name|targeting\.card\.(approver|assumptions.*)",
    re.DOTALL,
)


@dataclass(frozen=True)
class _Version:
    """The results of one look under one revision, with their lock."""

    revision: int
    look: int
    lock: Lock
    sections: Sections
    audit: Audit | None
    snapshots: dict[str, object]
    environment: Environment
    file_hashes: dict[str, str] | None = None
    """Of the data files, where they are known."""


def classify(record: Record, concluding: tuple[Decision, Audit] | None = None) -> dict[int, Kind]:
    """Each amendment and new start, by its entry's number. `concluding` is what this run is about to record."""
    return _classified(record, concluding) if concluding else record.once(classify, lambda: _classified(record, None))


def _classified(record: Record, concluding: tuple[Decision, Audit] | None) -> dict[int, Kind]:
    entries = [entry for entry in record.entries if entry.revises]
    if not entries:
        return {}
    versions = list(record.once(_versions, lambda: _versions(record)))
    if concluding:
        decision, audit = concluding
        sections = versions[-1].sections.model_copy(update={"decision": decision})
        versions[-1] = replace(versions[-1], sections=sections, audit=audit)
    return {
        it.number: "deviation" if _merges_an_analysis(record, it, versions) else _kind(it, versions) for it in entries
    }


def _merges_an_analysis(record: Record, entry: Entry, versions: list[_Version]) -> bool:
    """Whether it joins a branch that had seen results under a plan other than the one that it locks."""
    plan = next(it.lock for it in versions if it.revision >= entry.revision).locked_plan
    for name in (it for it in entry.files if it.startswith(MERGED) and it.endswith(f"/{LOCK}")):
        home = "/".join(name.split("/")[:2]) + "/"
        if ledger.seen(record.entries_in(home)) in RESULTS_SEEN:
            keys = [key for key, _, _ in record.typed(name, Lock).changed_keys(plan)]
            ours = name.removeprefix(home)
            if record.hashes.get(ours) != record.hashes[name] and not all(map(LABEL_KEYS.fullmatch, keys)):
                return True
    return False


def in_force(record: Record) -> dict[str, str]:
    """Where each file under release/ now lies, if nothing but maintenance has come after it."""
    kinds = classify(record)
    found: dict[str, str] = {}
    for entry in record.entries:
        if entry.event == "amendment" and kinds[entry.number] != "maintenance":
            found = {}
        elif entry.event == "amendment":
            folder = earlier_folder(entry.revision - 1, entry.look)
            found = {name: folder + name if place == name else place for name, place in found.items()}
        found |= {name: name for name, digest in entry.files.items() if digest and name.startswith(RELEASE)}
    return found


def superseded_entries(record: Record) -> list[Entry]:
    """The ledger that this one replaced, if it is whole, is the only one, and tells of one look with no deviation."""
    superseded = [name for name in record.hashes if name.startswith(SUPERSEDED) and name.endswith(LEDGER)]
    if len(superseded) == 1 and FIRST_SUPERSEDED + LEDGER in record.hashes:
        with suppress(RecordError):
            entries = ledger.parse(record.read(FIRST_SUPERSEDED + LEDGER))
            plain = not any(it.seen in RESULTS_SEEN or it.event == "look" for it in entries)
            return entries if plain and entries[-1].hash == record.entries[0].supersedes else []
    return []


def _versions(record: Record) -> list[_Version]:
    """Oldest first. A superseded record is revision 0."""
    manifest, found = record.typed(MANIFEST, Manifest), []
    if old := ledger.files_of(superseded_entries(record)):
        with suppress(RecordError):
            if all(record.hashes.get(FIRST_SUPERSEDED + name) == digest for name, digest in old.items()):
                before = record.typed(FIRST_SUPERSEDED + MANIFEST, Manifest)
                found.append(_version(record, FIRST_SUPERSEDED, 0, 1, before.environment(), before.data_sha256))
    recordings = {(it.revision, it.look): it.number for it in record.entries if it.event in RECORDING_EVENTS}
    for place in dict.fromkeys((entry.revision, entry.look) for entry in record.entries):
        folder = "" if place == (record.revision, record.look) else earlier_folder(*place)
        if folder + LOCK in record.hashes:
            hashes = None if folder else manifest.data_sha256
            found.append(_version(record, folder, *place, manifest.environment(recordings.get(place)), hashes))
    return found


def _version(
    record: Record, folder: str, revision: int, look: int, environment: Environment, hashes: dict[str, str] | None
) -> _Version:
    snapshots = record.once("snapshots", lambda: [name for name in record.hashes if OWN in name])
    own = [name for name in snapshots if name.startswith(folder + OWN)]
    return _Version(
        revision=revision,
        look=look,
        lock=record.typed(folder + LOCK, Lock),
        sections=sections_of(record, folder),
        audit=record.typed(folder + AUDIT, Audit) if folder + AUDIT in record.hashes else None,
        snapshots={name.removeprefix(folder): json.loads(record.read(name)) for name in own},
        environment=environment,
        file_hashes=hashes,
    )


def _kind(entry: Entry, versions: list[_Version]) -> Kind:
    before = [it for it in versions if it.revision < entry.revision]
    after = [it for it in versions if it.revision >= entry.revision]
    if not before or (entry.supersedes and not before[-1].audit):
        return "deviation"
    old, new = before[-1].lock, after[0].lock
    keys = [key for key, _, _ in old.changed_keys(new.locked_plan) if not LABEL_KEYS.fullmatch(key)]
    code_changed = bool(old.changed_files(new.files, new.syntax).keys() - {PROSE_FILE})
    code_changed |= any(map(FACT_KEYS.fullmatch, keys))
    keys = [key for key in keys if not FACT_KEYS.fullmatch(key)]
    recorded = [it for it in before if it.sections.data]
    complete = [at for at, it in enumerate(recorded) if it.audit]
    if not all(map(SOURCE_KEYS.fullmatch, keys)) or (keys and not recorded) or (code_changed and not complete):
        return "deviation"
    # A recording that stopped part way was seen too.
    kinds = {_by_results(it, after, code_changed=code_changed) for it in recorded[max(complete, default=0) :]}
    return "deviation" if "deviation" in kinds else "pending" if "pending" in kinds else "maintenance"


def _by_results(old: _Version, after: list[_Version], *, code_changed: bool) -> Kind:
    """By the recordings that followed, up to the first that went as far as the old one."""
    reached = {stage for stage, result in old.sections if result}
    for new in after:
        if new.look > old.look:
            continuing = old.sections.decision and old.sections.decision.recommendation.verdict == "continue"
            return "maintenance" if continuing and not code_changed else "deviation"
        if not _same_data(old, new, after[-1]) or old.sections.changed_verdicts(new.sections):
            return "deviation"
        if code_changed and not _same_results(old, new):
            return "deviation"
        if reached <= {stage for stage, result in new.sections if result}:
            return "maintenance"
    return "pending"


def _same_data(old: _Version, new: _Version, latest: _Version) -> bool:
    if not (old.sections.data and new.sections.data) or not old.sections.data.changes_to(new.sections.data):
        return True
    # A record may have been superseded because its digests were taken otherwise. Its files and estimates then speak.
    if old.revision != 0 or latest.file_hashes not in ({}, old.file_hashes):
        return False
    figures = new.sections.figures()
    estimates = [(it, figures.get(it.id, it)) for it in old.sections.every(Estimate)]
    same_estimates = all(isinstance(now, Estimate) and now.estimate == then.estimate for then, now in estimates)
    return same_estimates and not compare(old.sections.gates, new.sections.gates, old.environment.release)


def _same_results(old: _Version, new: _Version) -> bool:
    """Every figure and snapshot so far, and once the recording is complete every commitment's status."""
    release, found = old.environment.release, []
    for stage, result in new.sections:
        if result and stage != "data" and (recorded := getattr(old.sections, stage)):
            found += compare(recorded, result, release, stage)
    for name in old.snapshots.keys() & new.snapshots.keys():
        found += compare(old.snapshots[name], new.snapshots[name], release)
    if old.audit and new.audit:
        if old.snapshots.keys() != new.snapshots.keys():
            return False
        before, after = ({it.key: it.status for it in audit.outcomes} for audit in (old.audit, new.audit))
        own = {it.key for audit in (old.audit, new.audit) for it in audit.outcomes if it.own}
        # A standard commitment that only one side has came or went with a release.
        if any(before.get(key) != after.get(key) for key in own | (before.keys() & after.keys() - {*DEPENDENT})):
            return False
    return all(it.negligible and old.environment != new.environment for it in found)
