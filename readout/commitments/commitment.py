"""A commitment, and how running it gives a status."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from readout.errors import DataError, DataMissingError, HaltError, NotYetDueError, PlanError, ReadoutError
from readout.record.formats import UPGRADE
from readout.results.audit import Outcome, Status
from readout.workflow.blinding import BLIND
from readout.workflow.runner import Runner
from readout.workflow.verification import Agreement


@dataclass(frozen=True)
class Finding:
    status: Status
    note: str | None = None
    negligible: int | None = None
    public: str | None = None


KEPT = Finding("kept")


def broken_if(fault: object, note: str) -> Finding:
    return Finding("broken", note) if fault else KEPT


def flagged_if(fault: object, note: str) -> Finding:
    return Finding("flagged", note) if fault else KEPT


def agreed(agreements: Iterable[Agreement]) -> Finding:
    """For results that passed their comparison with the record. Only a correction raises a flag."""
    differing = [it for it in agreements if it.note]
    status: Status = "flagged" if any(it.corrected for it in differing) else "kept"
    note = "\n".join(it.note or "" for it in differing)
    return Finding(status, note or None, sum(len(it.negligible) for it in differing) or None)


def finding_of(error: ReadoutError, runner: Runner) -> Finding:
    if isinstance(error, DataMissingError) and error is runner.absent_data:
        return Finding("not checked", f"it needs the data. {error}".replace("\n", " "))
    if isinstance(error, NotYetDueError):
        return Finding("not yet due", str(error))
    if isinstance(error, HaltError):
        return Finding("blocked", str(error), public="it depends on a broken commitment")
    return Finding("broken", str(error), public=error.public)


@dataclass(frozen=True)
class Commitment:
    key: str
    """`kind` or `kind:subject`. It never changes between releases, though the sentence may."""
    section: str
    sentence: str
    check: Callable[[], Finding]
    stage: str | None = None
    """The stage that it compares with the record."""

    @property
    def kind(self) -> str:
        return self.key.partition(":")[0]

    @property
    def halts(self) -> bool:
        return self.section in ("plan", "gates")

    def run(self, runner: Runner) -> Outcome:
        try:
            finding = self.check()
        except ReadoutError as error:
            finding = finding_of(error, runner)
        return Outcome(key=self.key, section=self.section, sentence=self.sentence, **vars(finding))


def held_to(runner: Runner, made: list[Commitment]) -> list[Commitment]:
    """Those that the lock lists, so that one that a later release adds does not run. No lock can drop the rest."""
    lock = runner.lock
    if not lock or runner.changes_to_lock:
        return made
    always = {"locked", "ledger", "history", "first", "unamended", *(f"recomputes:{stage}" for stage in runner.order)}
    # Every study is told where its method cannot hold, or its plan does not mean what it seems to.
    always |= {"segments-calibrated", "promotion-calibrated", "droppable", "operands"}
    always.add("drawn")  # a draw comes after the lock, and binds the study all the same
    unknown = Finding("broken", f"This release does not have that commitment. {UPGRADE}")
    known = {commitment.key for commitment in made}
    lacking = [Commitment(key, "plan", it, lambda: unknown) for key, it in lock.commitments.items() if key not in known]
    return lacking + [it for it in made if it.key in lock.commitments or it.key in always]


def recomputes(runner: Runner, stage: str, section: str, subject: str) -> Commitment:
    """The commitment that a stage's results are the recorded ones."""

    def check() -> Finding:
        try:
            runner.settle(stage)
        except (DataError, PlanError):
            if stage not in ("data", "gates"):
                raise
            runner.result(stage)  # data that cannot be read breaks a commitment of its own
        if runner.absent_data and stage != "decision":
            raise runner.absent_data
        if stage in BLIND and runner.record and not runner.recorded(stage):
            if runner.recording:
                runner.pass_gates()
            if not runner.recorded(stage):
                raise NotYetDueError("nothing is recorded yet")
        return agreed([runner.agreements.get(stage, Agreement())])

    return Commitment(f"recomputes:{stage}", section, f"{subject} as recorded", check, stage)


def percent(share: float) -> str:
    return f"{share * 100:.4g}%"
