"""The end of a run: log a halt or record the decision, and rebuild the readout."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from readout import commitments
from readout.commitments.commitment import finding_of
from readout.commitments.history import SENTENCES, with_flags_from_git
from readout.errors import DataError, DataMissingError, PlanError, ReadoutError, RecordError
from readout.plan.locked_files import own_tests
from readout.plan.outline import outline
from readout.record import maintenance
from readout.record.canonical import result_bytes
from readout.record.contents import Contents
from readout.record.layout import AUDIT
from readout.record.store import MARKDOWN, PAGE, Record
from readout.record.writing import content_of, plain_write_errors, write_atomically
from readout.report import markdown, page
from readout.report.run import Run, State
from readout.results.audit import Audit, Outcome
from readout.results.sections import Sections
from readout.workflow import recording
from readout.workflow.blinding import while_blind
from readout.workflow.runner import Runner
from readout.workflow.workspace import record_of


def conclude(runner: Runner, outcomes: Sequence[Outcome], left_out: int) -> Run:
    """`left_out` counts the study's tests that were not run, or were skipped or excused by a mark."""
    record = record_of(runner)
    record.refresh()
    made = commitments.of_study(runner)
    heard = {outcome.key: outcome for outcome in outcomes}
    left_out += sum(it.key not in heard for it in made)
    # A halt is a halt whatever was selected or skipped.
    for it in (it for it in made if it.halts and (it.key not in heard or heard[it.key].status == "not checked")):
        if (outcome := it.run(runner)).status == "broken":
            heard[it.key] = outcome
    # Under xdist this process has not met the data, and the readout shows its gates.
    with suppress(ReadoutError):
        runner.settle("gates")
    # In the plan's order, whichever worker ran them and whenever.
    keys = [*(it.key for it in made), *(f"{test.file}::{test.name}" for test in own_tests(runner.folder))]
    position = {key: at for at, key in enumerate(keys)}
    outcomes = sorted(
        heard.values(), key=lambda it: (position.get(it.key.partition("[")[0] if it.own else it.key, len(keys)), it.key)
    )
    try:
        if runner.recording:
            outcomes = _record(runner, record, Audit(outcomes=outcomes), complete=not left_out).outcomes
    except ReadoutError as error:
        finding = replace(finding_of(error, runner), status="broken")
        outcomes.append(Outcome(key="written", section="reporting", sentence="the run was recorded", **vars(finding)))
    run = run_of(runner, outcomes, left_out)
    try:
        write(run, record)
    except RecordError as error:
        return replace(run, unwritten=str(error).splitlines()[0])
    return run


def _halts(runner: Runner) -> bool:
    """Whether the data itself stops the study. A missing file or a full disk says nothing about it."""
    try:
        runner.settle("data")
        return bool(runner.settle("gates").failed)
    except ReadoutError as error:
        return isinstance(error, DataError | PlanError) and not isinstance(error, DataMissingError)


def _record(runner: Runner, record: Record, audit: Audit, *, complete: bool) -> Audit:
    """Returns how the commitments stand with the decision in view."""
    broken = audit.having("broken")
    if not record.entries or record.faults() or any(outcome.section == "plan" for outcome in broken):
        return audit
    gates = [it for it in audit.public.having("broken") if it.section == "gates" and not it.own]
    halted = [(it.note or "").partition("\n")[0] for it in gates] if _halts(runner) else []
    # Taking a turn also finishes the moves of a run that was killed.
    with record.writing():
        if halted and not runner.recorded("gates") and record.entries[-1].changes != halted:
            record.append("halt", {}, changes=halted, commitments=[it.sentence for it in gates])
    if complete and "decision" in runner.due and not audit.having("broken", "blocked", "not yet due"):
        decision = runner.result("decision")
        with recording.turn(runner, "decision"):
            if not runner.recorded("decision"):
                # Only now is it known whether an amendment was maintenance.
                runner.concluding = decision, audit
                again = {
                    it.key: it.run(runner) for it in commitments.of_study(runner) if it.key in maintenance.DEPENDENT
                }
                audit = Audit(outcomes=[again.get(it.key, it) for it in audit.outcomes])
                recording.write(runner, "decision", decision, {AUDIT: result_bytes(audit.public)})
    return audit


def _contents(runner: Runner, record: Record) -> Contents:
    """Of a damaged record nothing is shown, and a commitment of its own says why."""
    with suppress(RecordError):
        if not record.faults() and (contents := Contents.of(record)):
            return contents
    return Contents(runner.plan, Sections())


def run_of(runner: Runner, outcomes: Sequence[Outcome], left_out: int = 0) -> Run:
    record, audit = record_of(runner), Audit(outcomes=list(outcomes))
    contents = _contents(runner, record)
    state: State
    if audit.having("broken", "blocked"):
        state = "halted"
    elif runner.recorded("decision"):
        state = "complete"
    else:
        state = "incomplete" if runner.recorded("effects") or runner.recorded("seal") else "blind"
    gates = runner.sections.gates or contents.sections.gates
    return Run(
        contents=contents,
        state=state,
        audit=audit,
        headings=outline(runner.folder),
        left_out=left_out,
        recomputed=not runner.absent_data,
        gates=while_blind(runner.plan, gates) if gates and not runner.recorded("effects") else gates,
        folder=record.folder,
    )


def as_recorded(contents: Contents, record: Record) -> Run:
    """The study as its record and git tell it."""
    run = Run.of_record(contents, record.folder)
    return replace(run, audit=with_flags_from_git(run.audit, record))


def rendering(contents: Contents, record: Record) -> bytes:
    """What readout.md should hold. A clone that lacks the history cannot say again what a full one did of it."""
    fresh = markdown.render(as_recorded(contents, record))
    stored = (content_of(record.folder / MARKDOWN) or b"").decode(errors="replace")
    if any(f"Flagged: {it}" in stored for it in SENTENCES.values()):
        history = record.history
        if (not history or history.shallow) and markdown.without_audit(stored) == markdown.without_audit(fresh):
            return stored.encode()
    return fresh.encode()


def write(run: Run, record: Record) -> None:
    """The page tells of this run. readout.md tells of the record, so that no verifying run changes it."""
    if record.strays and not record.begun:  # the folder is someone else's
        return
    with plain_write_errors(record.folder):
        written = {PAGE: page.render(run).encode()}
        if run.contents.entries:
            written[MARKDOWN] = rendering(run.contents, record)
        record.write_git_settings()
        for name, content in written.items():
            if content_of(record.folder / name) != content:
                write_atomically(record.folder / name, content)


def report(record: Record) -> Run:
    """From the record alone."""
    if faults := record.faults():
        raise RecordError("\n".join([*faults, "Run `readout verify` for more."]))
    if not (contents := Contents.of(record)):
        raise RecordError(f"{record.shown('')} holds no record. Run `readout lock`, and then `pytest --record`.")
    run = as_recorded(contents, record)
    write(run, record)
    return run
