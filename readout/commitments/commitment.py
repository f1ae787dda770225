"""A commitment, and how running it gives a status."""

from collections.abc import Callable
from dataclasses import dataclass

from readout.errors import DataError, DataMissingError, HaltError, NotYetDueError, PlanError, ReadoutError
from readout.record.formats import UPGRADE
from readout.results.audit import Outcome, Status
from readout.study.order import BLIND
from readout.study.stages import Stages


@dataclass(frozen=True)
class Finding:
    status: Status
    note: str | None = None


KEPT = Finding("kept")


def broken_if(fault: object, note: str) -> Finding:
    return Finding("broken", note) if fault else KEPT


def flagged_if(fault: object, note: str) -> Finding:
    return Finding("flagged", note) if fault else KEPT


def finding_of(error: ReadoutError, stages: Stages) -> Finding:
    if isinstance(error, DataMissingError) and error is stages.absent_data:
        return Finding("not checked", f"it needs the data. {error}".replace("\n", " "))
    if isinstance(error, NotYetDueError):
        return Finding("not yet due", str(error))
    return Finding("blocked" if isinstance(error, HaltError) else "broken", str(error))


@dataclass(frozen=True)
class Commitment:
    key: str
    """`kind` or `kind:subject`. It never changes between releases, though the sentence may."""
    section: str
    sentence: str
    check: Callable[[], Finding]

    @property
    def kind(self) -> str:
        return self.key.partition(":")[0]

    @property
    def halts(self) -> bool:
        return self.section in ("plan", "gates")

    def run(self, stages: Stages) -> Outcome:
        try:
            finding = self.check()
        except ReadoutError as error:
            finding = finding_of(error, stages)
        return Outcome(
            key=self.key, section=self.section, sentence=self.sentence, status=finding.status, note=finding.note
        )


def held_to(stages: Stages, made: list[Commitment]) -> list[Commitment]:
    """Those that the lock lists, so that one that a later release adds does not run. No lock can drop the rest."""
    lock = stages.lock
    if not lock or stages.changes_to_lock:
        return made
    always = {"locked", "ledger", "history", "unamended", *(f"recomputes:{stage}" for stage in stages.order)}
    unknown = Finding("broken", f"This release does not have that commitment. {UPGRADE}")
    known = {commitment.key for commitment in made}
    lacking = [Commitment(key, "plan", it, lambda: unknown) for key, it in lock.commitments.items() if key not in known]
    return lacking + [it for it in made if it.key in lock.commitments or it.key in always]


def recomputes(stages: Stages, stage: str, section: str, subject: str) -> Commitment:
    """The commitment that a stage's results are the recorded ones, byte for byte."""

    def check() -> Finding:
        try:
            stages.settle(stage)
        except (DataError, PlanError):
            if stage not in ("data", "gates"):
                raise
            stages.result(stage)  # data that cannot be read breaks a commitment of its own
        if stages.absent_data and stage != "decision":
            raise stages.absent_data
        if stage in BLIND and stages.record and not stages.recorded(stage):
            if stages.recording:
                stages.pass_gates()
            if not stages.recorded(stage):
                raise NotYetDueError("nothing is recorded yet")
        return KEPT

    return Commitment(f"recomputes:{stage}", section, f"{subject} as recorded, byte for byte", check)


def percent(share: float) -> str:
    return f"{share * 100:.4g}%"
