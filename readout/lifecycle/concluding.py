"""The end of a run: log a halt or record the decision, and rebuild the readout."""

from collections.abc import Sequence
from contextlib import suppress

from readout import commitments
from readout.commitments.commitment import finding_of
from readout.errors import DataError, DataMissingError, PlanError, ReadoutError, RecordError
from readout.plan.companions import own_tests
from readout.plan.outline import outline
from readout.record.canonical import result_bytes
from readout.record.contents import AUDIT, Contents
from readout.record.store import HOUSEKEEPING, MARKDOWN, PAGE, Record
from readout.record.writing import plain_write_errors, write_atomically
from readout.report import markdown, page
from readout.report.run import Run, State
from readout.results.audit import Audit, Outcome
from readout.results.sections import Sections
from readout.study.stages import Stages, record_of


def conclude(stages: Stages, outcomes: Sequence[Outcome], left_out: int) -> Run:
    """`left_out` counts the study's tests that were not run, or were skipped or excused by a mark."""
    record = record_of(stages)
    record.refresh()
    made = commitments.of_study(stages)
    heard = {outcome.key: outcome for outcome in outcomes}
    left_out += sum(it.key not in heard for it in made)
    # A halt is a halt whatever was selected or skipped.
    for it in (it for it in made if it.halts and (it.key not in heard or heard[it.key].status == "not checked")):
        if (outcome := it.run(stages)).status == "broken":
            heard[it.key] = outcome
    # Under xdist this process has not met the data, and the readout shows its gates.
    with suppress(ReadoutError):
        stages.settle("gates")
    # In the plan's order, whichever worker ran them and whenever.
    keys = [*(it.key for it in made), *(f"{test.file}::{test.name}" for test in own_tests(stages.folder))]
    position = {key: at for at, key in enumerate(keys)}
    outcomes = sorted(
        heard.values(), key=lambda it: (position.get(it.key.partition("[")[0] if it.own else it.key, len(keys)), it.key)
    )
    try:
        if stages.recording:
            _record(stages, record, Audit(outcomes=outcomes), complete=not left_out)
    except ReadoutError as error:
        outcomes.append(_failure(stages, error, "the run was recorded"))
    run = run_of(stages, outcomes, left_out)
    try:
        write(run, record)
    except RecordError as error:
        return run_of(stages, [*outcomes, _failure(stages, error, "the readout was written")], left_out)
    return run


def _failure(stages: Stages, error: ReadoutError, sentence: str) -> Outcome:
    return Outcome(
        key="written", section="reporting", sentence=sentence, status="broken", note=finding_of(error, stages).note
    )


def _halts(stages: Stages) -> bool:
    """Whether the data itself stops the study. A missing file or a full disk says nothing about it."""
    try:
        stages.settle("data")
        return bool(stages.settle("gates").failed)
    except ReadoutError as error:
        return isinstance(error, DataError | PlanError) and not isinstance(error, DataMissingError)


def _record(stages: Stages, record: Record, audit: Audit, *, complete: bool) -> None:
    broken = audit.having("broken")
    if not record.entries or record.faults() or any(outcome.section == "plan" for outcome in broken):
        return
    gates = [it for it in broken if it.section == "gates" and not it.own]
    halted = [f"{it.sentence}: {it.note}".splitlines()[0] for it in gates] if _halts(stages) else []
    # Taking a turn also finishes the moves of a run that was killed.
    with record.writing():
        if halted and not stages.recorded("gates") and record.entries[-1].changes != halted:
            record.append("halt", {}, changes=halted)
    if complete and "decision" in stages.due and not audit.having("broken", "blocked", "not yet due"):
        decision = stages.result("decision")
        with stages.writing("decision"):
            if not stages.recorded("decision"):
                stages.write("decision", decision, {AUDIT: result_bytes(audit)})


def _contents(stages: Stages, record: Record) -> Contents:
    """Of a damaged record nothing is shown, and a commitment of its own says why."""
    with suppress(RecordError):
        if not record.faults() and (contents := Contents.of(record)):
            return contents
    return Contents(stages.plan, Sections())


def run_of(stages: Stages, outcomes: Sequence[Outcome], left_out: int = 0) -> Run:
    record, audit = record_of(stages), Audit(outcomes=list(outcomes))
    contents = _contents(stages, record)
    state: State
    if audit.having("broken", "blocked"):
        state = "halted"
    elif stages.recorded("decision"):
        state = "complete"
    else:
        state = "incomplete" if stages.recorded("effects") or stages.recorded("seal") else "blind"
    blind = stages.sections
    return Run(
        contents=contents,
        state=state,
        audit=audit,
        headings=outline(stages.folder),
        left_out=left_out,
        recomputed=not stages.absent_data,
        gates=blind.gates or contents.sections.gates,
        folder=record.folder,
    )


def write(run: Run, record: Record) -> None:
    """The page tells of this run. readout.md tells of the record alone, so that no verifying run changes it."""
    if record.strays and not record.begun:  # the folder is someone else's
        return
    with plain_write_errors(record.folder):
        written = {PAGE: page.render(run).encode()}
        if run.contents.entries:
            written[MARKDOWN] = markdown.render(Run.of_record(run.contents, record.folder)).encode()
        written |= {name: content for name, content in HOUSEKEEPING.items() if not (record.folder / name).exists()}
        for name, content in written.items():
            path = record.folder / name
            if not (path.is_file() and path.read_bytes() == content):
                write_atomically(path, content)


def report(record: Record) -> Run:
    """From the record alone."""
    if faults := record.faults():
        raise RecordError("\n".join([*faults, "Run `readout verify` for more."]))
    if not (contents := Contents.of(record)):
        raise RecordError(f"{record.shown('')} holds no record. Run `readout lock`, and then `pytest --record`.")
    run = Run.of_record(contents, record.folder)
    write(run, record)
    return run
