"""The lock, the ledger and the prose plan."""

from collections.abc import Iterator
from functools import partial

from readout.commitments import history
from readout.commitments.commitment import KEPT, Commitment, Finding, broken_if, flagged_if
from readout.commitments.history import UNLOCKED, deviations
from readout.errors import ChangedError, HaltError, NotYetDueError
from readout.plan.locked_files import clauses, own_tests
from readout.record import maintenance
from readout.record.disclosure import only_by_gates
from readout.record.export import ESTIMATES
from readout.record.layout import sections_of
from readout.record.ledger import RESTORE
from readout.record.lock import LOCK
from readout.record.store import Record
from readout.results.estimates import Result
from readout.workflow import diagnosis, integrity
from readout.workflow.runner import Runner
from readout.workflow.stages import NEEDS


def commitments(runner: Runner) -> Iterator[Commitment]:
    if record := runner.record:
        checks = {
            "locked": ("the plan, its prose, its tests and its code are as locked", _locked),
            "ledger": ("the ledger is unbroken, and the record holds just what it lists", _ledger),
            "history": (history.PROMISES["history"], history.of_growth),
            "unamended": ("every change to the analysis was made before its results were seen", _unamended),
        }
        for key, (sentence, check) in checks.items():
            yield Commitment(key, "plan", sentence, partial(check, runner, record))
        yield Commitment("first", "gates", history.PROMISES["first"], partial(history.of_precedents, runner, record))
        if runner.plan.looks:
            sentence = "each look's data begins with the rows of the look before it"
            sentence += ", and keeps its events" if runner.plan.events else ""
            yield Commitment("continued", "gates", sentence, partial(_continued, runner, record))
    if numbers := clauses(runner.folder):
        sentence = f"each of the {len(numbers)} clauses of plan.md is claimed by a test"
        yield Commitment("clauses", "reporting", sentence, partial(_claimed, runner, numbers))


def _locked(runner: Runner, record: Record) -> Finding:
    if not record.intact(LOCK) and record.faults():
        raise HaltError("the record is damaged")
    try:
        integrity.check_lock(runner)
    except ChangedError:
        causes = ["Likely cause: the plan.", *diagnosis.of_plan(runner)]
        return Finding("broken", integrity.unlike_the_lock(runner.changes_to_lock, *causes))
    if not record.lock:
        raise NotYetDueError(UNLOCKED)
    return KEPT


def _ledger(runner: Runner, record: Record) -> Finding:
    if faults := record.faults():
        remedy = record.remedy
        return Finding(
            "broken", "\n".join([*faults, *diagnosis.of_edits(runner, record, partial(_recomputed, runner)), remedy])
        )
    if not record.entries:
        raise NotYetDueError(UNLOCKED)
    # A ledger that was chained afresh over edited files must still agree with itself.
    held = {stage for stage, result in sections_of(record) if result}
    lacking = {needed for stage in held for needed in NEEDS[stage] if needed in runner.order} - held
    if lacking and not runner.changes_to_lock:
        return Finding("broken", f"The record has results, but not the {min(lacking)} stage before them.\n{RESTORE}")
    lines = diagnosis.listed(*diagnosis.of_estimates(record))
    return broken_if(lines, "\n".join([f"{ESTIMATES} is not what the results say. Results → table:", *lines, RESTORE]))


def _recomputed(runner: Runner, stage: str) -> Result:
    if runner.absent_data:
        raise runner.absent_data
    result: Result = runner.settle(stage)
    return result


def _unamended(runner: Runner, record: Record) -> Finding:
    plan = runner.plan
    notes = ["the study is retrospective: its results were known before the lock"] if runner.retrospective else []
    late = [it for it in plan.deviations if it.sections and it.seen in ("effects", "holdout")]
    notes += [f"with results seen, {it.date}: {it.change}" for it in late]
    changed, pending = deviations(record, runner.concluding)
    for entry in (it for it in changed if it.seen in maintenance.RESULTS_SEEN):
        what = "locked again" if entry.supersedes else f"amendment {entry.revision - 1}"
        seen = "training results" if entry.seen == "training" else entry.seen
        when = "when an outcome may have been seen by arm" if only_by_gates(record, entry) else f"with the {seen} seen"
        notes.append(f"{when}, {what}: {entry.why}")
    if not notes and "decision" not in runner.due and any(it.seen in maintenance.RESULTS_SEEN for it in pending):
        raise NotYetDueError("the amendment is maintenance if its results, once recorded, show no change")
    return flagged_if(notes, "\n".join(notes))


def _continued(runner: Runner, record: Record) -> Finding:
    runner.result("gates")
    looks = [entry for entry in record.entries if entry.event == "look" and entry.changes]
    notes = [
        f"rows from before look {it.look} were restated or reordered: {'; '.join(it.changes or [])}" for it in looks
    ]
    return flagged_if(notes, "\n".join(notes))


def _claimed(runner: Runner, numbers: list[str]) -> Finding:
    claims = {number for test in own_tests(runner.folder) for number in test.clauses}
    faults = [f"No test claims clause {number}." for number in numbers if number not in claims]
    faults += [f"A test claims clause {number}, which plan.md lacks." for number in sorted(claims - set(numbers))]
    return broken_if(faults, "\n".join([*faults, 'Mark a test beside the plan with @pytest.mark.clause("N.N").']))
