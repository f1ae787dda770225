"""The order of a study's stages, what may be seen when, and what goes into the record."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from readout.data import files
from readout.errors import ChangedError, DataMissingError, HaltError, NotYetDueError, ReadoutError, RecordError, nearest
from readout.plan.schema import Plan
from readout.record.canonical import result_bytes, sha256
from readout.record.contents import archived, file_of, sections_of
from readout.record.export import ESTIMATES, estimates_csv
from readout.record.ledger import Event
from readout.record.lock import LOCK
from readout.record.store import Record
from readout.results.decision import Decision
from readout.results.estimates import Result
from readout.results.gates import DataIdentity, Gates
from readout.results.sections import SECTION_TYPES, Sections
from readout.study import changes, standing
from readout.study.order import BLIND, NEEDS, stages_of

if TYPE_CHECKING:
    from readout.study.computing import Computing

Value = TypeVar("Value")
EVENTS: dict[str, Event] = {"seal": "seal", "selection": "selection"}


class Stages:
    """A study's results, under its lock and blinding. With no `record` it is a scratch study, and all is due."""

    def __init__(
        self,
        plan: Plan,
        folder: Path,
        record: Record | None,
        *,
        data_folders: Sequence[Path] = (),
        frames: Mapping[str, object] | None = None,
        record_through: str | None = None,
        data_optional: bool = False,
    ) -> None:
        self.plan, self.folder, self.record = plan, folder, record
        self.data_folders, self.frames, self._data_optional = data_folders, frames, data_optional
        lock = record.lock if record and record.intact(LOCK) else None
        self.order = [stage for stage in stages_of(plan) if not lock or stage in lock.stages]
        if record_through and record_through not in self.order:
            raise ReadoutError(f'This plan has no stage "{record_through}". {nearest(record_through, self.order)}')
        self.recording = bool(record_through)
        self.due = self.order[: max(self.order.index(record_through), 1) + 1] if record_through else []
        self.grown = False
        """Whether the data has grown past the recorded look, so that the record's results are not this data's."""
        self._settled: dict[str, Any] = {}

    def _once(self, key: str, compute: Callable[[], Value]) -> Value:
        if key not in self._settled:
            try:
                self._settled[key] = compute()
            except ReadoutError as error:
                self._settled[key] = error
        if isinstance(self._settled[key], ReadoutError):
            raise self._settled[key].with_traceback(None)
        found: Value = self._settled[key]
        return found

    @property
    def computing(self) -> "Computing":
        def load() -> "Computing":
            from readout.study.computing import Computing

            return Computing(self.plan, self.folder, self.data_folders, self.frames)

        return self._once("computing", load)

    @cached_property
    def absent_data(self) -> DataMissingError | None:
        """Why results come from the record and are not recomputed, where that is allowed."""
        try:
            for _, source in files.sources(self.plan) if self._data_optional and not self.recording else ():
                files.locate(source, self.folder, self.data_folders)
        except DataMissingError as error:
            return error
        return None

    @property
    def halted(self) -> bool:
        """Whether a fault or a broken gate has been met so far."""
        faults = [
            it for it in self._settled.values() if isinstance(it, ReadoutError) and not isinstance(it, NotYetDueError)
        ]
        return any(fault is not self.absent_data for fault in faults)

    def recorded(self, stage: str) -> bool:
        return self.record is not None and not self.grown and file_of(stage) in self.record.hashes

    def check_standing(self) -> None:
        """Raise unless the record and the lock allow the study to run."""
        self._once("standing", partial(standing.check, self))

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

    def pass_gates(self) -> None:
        gates: Gates = self.result("gates")
        if any(not check.waiting or self.recording or not self.record for check in gates.failed):
            raise HaltError("blocked by a broken gate: " + "; ".join(check.found or "" for check in gates.failed))
        if gates.failed:
            raise NotYetDueError("the sample is not complete")

    def _settle(self, stage: str) -> Result:
        try:
            self.check_standing()
        except ReadoutError as error:
            raise HaltError(f"blocked by the lock or the record: {str(error).splitlines()[0]}") from None
        if self.absent_data:
            return self._from_record(stage)
        for needed in (needed for needed in NEEDS[stage] if needed in self.order):
            self.result(needed)
            if needed == "gates":
                self.pass_gates()
        if stage == "data":
            return self._data()
        if self.record and stage in self.due and stage != "decision":
            # The turn is held while computing, so that of two runs only one opens the holdout.
            with self.record.writing():
                standing.check(self)
                return self._recorded_or_compared(self.record, stage)
        if self.record and not self.recorded(stage) and stage not in (*BLIND, *self.due):
            raise NotYetDueError(f"the {stage} stage is not recorded yet")
        return self._compared(stage, self._computed(stage))

    def _from_record(self, stage: str) -> Result:
        if self.record and self.recorded(stage):
            return SECTION_TYPES[stage].model_validate_json(self.record.read(file_of(stage)))
        raise self.absent_data or NotYetDueError(f"the {stage} stage is not recorded yet")

    @property
    def sections(self) -> Sections:
        """What has been settled so far."""
        return Sections(
            **{stage: it for stage, it in self._settled.items() if stage in NEEDS and isinstance(it, Result)}
        )

    def _computed(self, stage: str) -> Result:
        # Later stages read the rounded figures, so that the decision follows from the record alone.
        return SECTION_TYPES[stage].model_validate_json(result_bytes(self.computing.stage(stage, self.sections)))

    def _compared(self, stage: str, result: Result) -> Result:
        if self.record and self.recorded(stage):
            content = result_bytes(result)
            if sha256(content) != self.record.hashes[file_of(stage)]:
                raise ChangedError(changes.of_stage(self, stage, content))
        return result

    def _data(self) -> DataIdentity:
        found: DataIdentity = self.computing.tables.identity
        if not self.record:
            return found
        look = self.record.look
        if self.recorded("data"):
            recorded = DataIdentity.model_validate_json(self.record.read(file_of("data")))
            if recorded != found:
                self.grown = self._awaits_a_look() and found.tables["data"].rows > recorded.tables["data"].rows
                if not self.grown:
                    raise ChangedError(changes.of_data(self, recorded.changes_to(found)))
        else:
            standing.check_pins(self)
        sizes = {entry.look: entry.units for entry in self.record.entries if entry.units}
        self.computing.earlier_looks = [size for number, size in sizes.items() if number < look + self.grown]
        return found

    def _awaits_a_look(self) -> bool:
        if not (self.plan.looks and self.recorded("decision")):
            return False
        decision = self._from_record("decision")
        return isinstance(decision, Decision) and decision.recommendation.verdict == "continue"

    def _recorded_or_compared(self, record: Record, stage: str) -> Result:
        if stage == "gates":
            self._settled["data"] = self._data_again()
        if self.recorded(stage):
            return self._compared(stage, self._computed(stage))
        opened = any(entry.event == "opening" and entry.revision == record.revision for entry in record.entries)
        if stage == "holdout" and not opened:
            record.append("opening", {}, stage=stage)
        result = self._computed(stage)
        if not isinstance(result, Gates):
            self.write(stage, result)
        elif not result.failed:
            if self.grown:
                record.append("look", archived(record), look=record.look + 1)
                self.grown = False
            identity = {file_of("data"): result_bytes(self.computing.tables.identity)}
            self.write(stage, result, identity, units=result.units, data=self.computing.tables.hashes)
        return result

    def _data_again(self) -> DataIdentity:
        """Another run may have recorded since this one first compared its data."""
        self.grown = False
        return self._data()

    def write(self, stage: str, result: Result, more: Mapping[str, bytes] | None = None, **fields: Any) -> None:
        """Within the record's `writing`."""
        if not self.record:
            raise RecordError("A scratch study has no record.")
        written = {**(more or {}), file_of(stage): result_bytes(result)}
        sections = sections_of(self.record).model_copy(update={stage: result})
        if sections.figures():
            written[ESTIMATES] = estimates_csv(self.plan, sections)
        self.record.append(EVENTS.get(stage, "recording"), written, stage=stage, **fields)
