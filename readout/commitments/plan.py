"""The lock, the ledger and the prose plan."""

from collections.abc import Iterator
from functools import partial

from readout.commitments.commitment import KEPT, Commitment, Finding, broken_if, flagged_if
from readout.errors import ChangedError, HaltError, NotYetDueError
from readout.plan.companions import clauses, own_tests
from readout.record.history import History
from readout.record.ledger import RESTORE
from readout.record.lock import LOCK
from readout.record.store import Record
from readout.study import changes, standing
from readout.study.stages import Stages

UNLOCKED = "the plan is not locked yet"


def commitments(stages: Stages) -> Iterator[Commitment]:
    if record := stages.record:
        checks = {
            "locked": ("the plan, its prose, its tests and its code are as locked", _locked),
            "ledger": ("the ledger is unbroken, and the record holds just what it lists", _ledger),
            "history": ("in git the ledger only ever grew, and the lock came before the results", _history),
            "unamended": ("every change to the plan was made before its results were seen", _unamended),
        }
        for key, (sentence, check) in checks.items():
            yield Commitment(key, "plan", sentence, partial(check, stages, record))
    if numbers := clauses(stages.folder):
        sentence = f"each of the {len(numbers)} clauses of plan.md is claimed by a test"
        yield Commitment("clauses", "reporting", sentence, partial(_claimed, stages, numbers))


def _locked(stages: Stages, record: Record) -> Finding:
    if not record.intact(LOCK) and record.faults():
        raise HaltError("the record is damaged")
    try:
        standing.check_lock(stages)
    except ChangedError as error:
        *what, remedy = str(error).splitlines()
        return Finding("broken", "\n".join([*what, *changes.consequences(stages), "Likely cause: the plan.", remedy]))
    if not record.lock:
        raise NotYetDueError(UNLOCKED)
    return KEPT


def _ledger(stages: Stages, record: Record) -> Finding:
    if faults := record.faults():
        return Finding("broken", "\n".join([*faults, *changes.of_edits(stages, record), RESTORE]))
    if not record.entries:
        raise NotYetDueError(UNLOCKED)
    return KEPT


def _history(_stages: Stages, record: Record) -> Finding:
    if record.ledger_fault:
        raise HaltError("the ledger is damaged")
    history = History.of(record.folder)
    standing.check_growth(record, history)
    if not record.entries:
        raise NotYetDueError(UNLOCKED)
    if history is None:
        return Finding("not checked", "there is no git history, so nothing outside the ledger dates the lock")
    if history.shallow:
        return Finding("not checked", "this clone is shallow, so earlier commits were not checked; fetch all of them")
    for revision in range(1, record.revision + 1):
        lock, *rest = (entry for entry in record.entries if entry.revision == revision)
        results = next((entry for entry in rest if entry.stage in ("selection", "effects")), None)
        locked_in = history.first_with(lock.hash)
        if results and (locked_in is None or locked_in == history.first_with(results.hash)):
            how = "in the same commit as its results" if locked_in else "not yet committed"
            what = "the lock" if revision == 1 else f"amendment {revision - 1}"
            return Finding("flagged", f"{what} is {how}, so git cannot show that it came first")
    return KEPT


def _unamended(stages: Stages, record: Record) -> Finding:
    late = [f"{it.date}: {it.change}" for it in stages.plan.deviations if it.seen in ("effects", "holdout")]
    for entry in record.entries:
        if entry.seen in ("training", "effects", "holdout"):
            late.append(f"{entry.time[:10]}: {'locked again' if entry.supersedes else 'amended'}: {entry.why}")
    known = ["the study is retrospective: its results were known before the lock"] if stages.plan.retrospective else []
    return flagged_if(known or late, "\n".join(known + [f"with results seen, {change}" for change in late]))


def _claimed(stages: Stages, numbers: list[str]) -> Finding:
    claims = {number for test in own_tests(stages.folder) for number in test.clauses}
    faults = [f"No test claims clause {number}." for number in numbers if number not in claims]
    faults += [f"A test claims clause {number}, which plan.md lacks." for number in sorted(claims - set(numbers))]
    return broken_if(faults, "\n".join([*faults, 'Mark a test beside the plan with @pytest.mark.clause("N.N").']))
