"""Running a study's stages on demand, each once and after those that it needs. The order of tests plays no part."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from readout.errors import HaltError, NotYetDueError, ReadoutError
from readout.plan import load
from readout.plan.settings import data_folders, record_folder
from readout.record.canonical import result_bytes
from readout.record.corrections import Correction
from readout.record.layout import file_of
from readout.record.lock import LOCK
from readout.record.registration import looked_at
from readout.record.store import Record
from readout.results.audit import Audit
from readout.results.decision import Decision
from readout.results.estimates import Result
from readout.results.sections import SECTION_TYPES, Sections
from readout.workflow import blinding, integrity, recording, verification
from readout.workflow.stages import NEEDS
from readout.workflow.verification import Agreement
from readout.workflow.workspace import Workspace


def open_study(path: Path, *, relocking: bool = False, **options: Any) -> "Runner":
    """The shared tables are the lock's, unless the plan is about to be locked again."""
    file = load.plan_file(path)
    record = Record(record_folder(file))
    lock = record.lock if record.intact(LOCK) else None
    plan = load.load(file, lock.defaults if lock else None, lock.inherited if lock and not relocking else None)
    integrity.check_home(file.parent, record)
    options.setdefault("data_folders", data_folders(file.parent))
    return Runner(plan, file.parent, record, **options)


class Runner(Workspace):
    """A study's results, under its lock and blinding."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.recomputed: dict[str, Result] = {}
        """The recorded stages that have been computed again, whether or not they agree with the record."""
        self.agreements: dict[str, Agreement] = {}
        """By stage or snapshot, how those that passed differ from the record."""
        self.concluding: tuple[Decision, Audit] | None = None
        """What this run is about to record, once all of its tests have run."""
        self._settled: dict[str, Any] = {}

    def _once(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self._settled:
            try:
                self._settled[key] = compute()
            except ReadoutError as error:
                self._settled[key] = error
        if isinstance(self._settled[key], ReadoutError):
            raise self._settled[key].with_traceback(None)
        return self._settled[key]

    @property
    def sections(self) -> Sections:
        """What has been settled so far."""
        return Sections(**{stage: it for stage, it in self._settled.items() if isinstance(it, Result)})

    @property
    def faults(self) -> list[ReadoutError]:
        """The errors and halts that have been met so far."""
        errors = [it for it in self._settled.values() if isinstance(it, ReadoutError)]
        return [it for it in errors if it is not self.absent_data and not isinstance(it, NotYetDueError)]

    @property
    def halted(self) -> bool:
        return bool(self.faults)

    @property
    def corrections(self) -> list[Correction]:
        """Those that have changed a result so far."""
        return list(dict.fromkeys(correction for it in self.agreements.values() for correction in it.corrections))

    @property
    def retrospective(self) -> bool:
        """Whether results on its units were known before the lock: as the plan says, or from a quick look."""
        if self.plan.retrospective or not self.quick_looks:
            return self.plan.retrospective
        if self.record and self.recorded("gates"):
            return looked_at(self.record)
        try:
            self.pass_gates()
        except ReadoutError:  # absent or faulty data is for other commitments to report
            return False
        return self.recognises_units

    def check_integrity(self) -> None:
        """Raise unless the record and the lock allow the study to run."""
        self._once("integrity", partial(integrity.check, self))

    def settle(self, stage: str) -> Any:
        """The stage's result, or its own fault. A fault before it is a HaltError."""
        return self._once(stage, partial(self._settle, stage))

    def result(self, stage: str) -> Any:
        """The stage's result for something that depends on it, to which any fault is a halt."""
        if stage not in self.order:
            raise ReadoutError(f"This plan has no {stage} stage. It has {', '.join(self.order)}.")
        try:
            return self.settle(stage)
        except (HaltError, NotYetDueError):
            raise
        except ReadoutError as error:
            if error is self.absent_data:
                raise
            raise HaltError(f"blocked by the {stage} stage: {str(error).splitlines()[0]}") from None

    def as_recorded(self, stage: str) -> Any:
        """`result`, in the record's own digits and words unless a correction has changed it."""
        result = self.result(stage)
        agreement = self.agreements.get(stage)
        return agreement.recorded if agreement and agreement.recorded and not agreement.corrected else result

    def pass_gates(self) -> None:
        blinding.require_passed(self, self.result("gates"))

    def _settle(self, stage: str) -> Result:
        try:
            self.check_integrity()
        except ReadoutError as error:
            raise HaltError(f"blocked by the lock or the record: {str(error).splitlines()[0]}") from None
        if self.absent_data and not self.recorded(stage):
            raise self.absent_data
        for needed in (needed for needed in NEEDS[stage] if needed in self.order):
            self.result(needed)
            if needed == "gates":
                self.pass_gates()
        if self.record and self.absent_data and stage != "decision":
            return self.record.typed(file_of(stage), SECTION_TYPES[stage])
        if stage == "data":
            if self.record:
                self.agreements[stage] = verification.check_data(self)
            return self.computation.tables.identity
        blinding.require_due(self, stage)
        # The decision is recorded with the statuses of the commitments, when the run ends.
        to_record = stage in self.due and stage != "decision" and not self.recorded(stage)
        if to_record and (result := recording.record_stage(self, stage, self.sections)):
            return result
        result = self.computed(stage, self.sections)
        if self.recorded(stage):
            self.recomputed[stage] = result
            self.agreements[stage] = verification.check(self, stage, result_bytes(result), self.corrections)
        return result
