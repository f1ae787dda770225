"""What git adds to a record. It is asked afresh for every rendering, since a squash or a late commit changes it."""

from collections.abc import Callable, Collection
from functools import cache, partial

from readout.commitments.commitment import KEPT, Finding, flagged_if
from readout.errors import HaltError, NotYetDueError, RecordError
from readout.record import maintenance
from readout.record.history import History
from readout.record.layout import file_of, fingerprints_of
from readout.record.ledger import Entry
from readout.record.lock import LOCK, Lock
from readout.record.manifest import MANIFEST, Manifest
from readout.record.precedents import Marks, precedents
from readout.record.store import Record
from readout.results.audit import FLAGS, IN_GIT, Audit, Outcome
from readout.results.decision import Decision
from readout.results.gates import DataIdentity
from readout.workflow import integrity
from readout.workflow.runner import Runner

PROMISES = {
    "history": IN_GIT,
    "first": "no other ledger in the repository had seen results on these units before the plan was fixed",
}
# What readout.md says where git raises a flag.
SENTENCES = {key: FLAGS[key] for key in PROMISES}
UNLOCKED = "the plan is not locked yet"
UNBLINDING = ("selection", "effects")
Concluding = tuple[Decision, Audit] | None


def deviations(record: Record, concluding: Concluding) -> tuple[list[Entry], list[Entry]]:
    """The amendments and new starts that are more than maintenance, and those of which that is not yet known."""
    try:
        kinds = maintenance.classify(record, concluding)
    except RecordError:
        raise HaltError("the record is damaged") from None
    entries = [(entry, kinds[entry.number]) for entry in record.entries if entry.number in kinds]
    return [it for it, kind in entries if kind == "deviation"], [it for it, kind in entries if kind == "pending"]


def _analyses(record: Record, concluding: Concluding) -> list[list[Entry]]:
    """The entries, cut at each change to the analysis. Maintenance continues the one before, even in another ledger."""
    changed = {it.hash for it in deviations(record, concluding)[0]}
    superseded = [] if record.entries[0].hash in changed else maintenance.superseded_entries(record)
    changed |= {it.hash for it in superseded if it.event == "amendment"}
    found: list[list[Entry]] = []
    for entry in (*superseded, *record.entries):
        if not found or entry.hash in changed:
            found.append([])
        found[-1].append(entry)
    return found


def of_growth(runner: Runner, record: Record) -> Finding:
    if record.ledger_fault:
        raise HaltError("the ledger is damaged")
    history = record.history
    integrity.check_growth(record, history)
    if not record.entries:
        raise NotYetDueError(UNLOCKED)
    return _order(record, history, runner.concluding, runner.due)


def _order(
    record: Record, history: History | None, concluding: Concluding = None, due: Collection[str] = ()
) -> Finding:
    if history is None:
        return Finding("not checked", "there is no git history, so nothing outside the ledger dates the lock")
    if history.shallow:
        return Finding("not checked", "this clone is shallow, so earlier commits were not checked; fetch all of them")
    for entries in _analyses(record, concluding):
        lock, *rest = entries
        results = next((entry.hash for entry in rest if entry.stage in UNBLINDING), None)
        coming = entries[-1].hash == record.entries[-1].hash and any(stage in due for stage in UNBLINDING)
        if (results or coming) and not history.came_first(lock.hash, results or "none"):
            what = "the lock" if lock.revision == 1 else f"amendment {lock.revision - 1}"
            return Finding("flagged", f"{what} has no commit before its results, so git cannot show that it came first")
    return KEPT


def of_precedents(runner: Runner, record: Record) -> Finding:
    if not record.entries:
        raise NotYetDueError(UNLOCKED)
    runner.result("data")

    def marks() -> Marks:
        if runner.recorded("data"):
            return _recorded_marks(record)
        from readout.data.linkage import assignment_sketch

        computation = runner.computation
        tables = computation.tables
        return Marks(runner.plan, tables.identity, tables.hashes, cache(lambda: assignment_sketch(computation.units)))

    return _precedents(record, record.history, runner.concluding, marks)


def _recorded_marks(record: Record) -> Marks:
    plan, identity = record.typed(LOCK, Lock).locked_plan, record.typed(file_of("data"), DataIdentity)
    sketch = cache(lambda: fingerprints_of(record).assignment)
    return Marks(plan, identity, record.typed(MANIFEST, Manifest).data_sha256, sketch)


def _precedents(record: Record, history: History | None, concluding: Concluding, marks: Callable[[], Marks]) -> Finding:
    """With no repository there is no other ledger in it, and the commitment on git says what that leaves open."""
    found = list(precedents(record, history, _analyses(record, concluding)[-1][0], cache(marks))) if history else []
    return flagged_if(found, "\n".join(found))


def with_flags_from_git(audit: Audit, record: Record) -> Audit:
    """The recorded statuses, with the flags that git raises now."""
    history = record.history
    findings = {"history": _order(record, history)}
    if file_of("data") in record.hashes:
        findings["first"] = _precedents(record, history, None, partial(_recorded_marks, record))
    outcomes = {it.key: it for it in audit.outcomes}
    for key, finding in findings.items():
        if finding.status == "flagged":
            was = outcomes.get(key) or Outcome(key=key, section="plan", sentence=PROMISES[key], status="kept")
            outcomes[key] = was.model_copy(update=vars(finding))
    return Audit(outcomes=list(outcomes.values()))
