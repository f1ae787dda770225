"""The order of a study's stages, what may be seen when, and what goes into the record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from readout.data import files
from readout.errors import ChangedError, DataMissingError, HaltError, NotYetDueError, ReadoutError, RecordError, nearest
from readout.plan.schema import Plan
from readout.record.canonical import result_bytes, sha256
from readout.record.contents import archived, file_of, sections_of
from readout.record.export import ESTIMATES, estimates_csv
from readout.record.fields import as_locked
from readout.record.ledger import Event
from readout.record.lock import LOCK
from readout.record.store import Record
from readout.results.estimates import Result
from readout.results.gates import DataIdentity, Gates
from readout.results.sections import SECTION_TYPES, Sections
from readout.study import changes, looks, standing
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
        origin: "Stages | None" = None,
    ) -> None:
        self.plan, self.folder, self.record = plan, folder, record
        self.data_folders, self.frames, self._data_optional = data_folders, frames, data_optional
        self.origin = origin
        """Of a variant, the study that it was made from."""
        if record:
            standing.check_home(folder, record)
        self.lock = lock = record.lock if record and record.intact(LOCK) else None
        self.grown = False
        """Whether the data has grown past the recorded look, so that the record's results are not this data's."""
        self.order = [it for it in stages_of(plan) if not lock or it in lock.stages or self.recorded(it)]
        if record_through and record_through not in self.order:
            raise ReadoutError(f'This plan has no stage "{record_through}". {nearest(record_through, self.order)}')
        self.recording = bool(record_through)
        self.due = self.order[: max(self.order.index(record_through), 1) + 1] if record_through else []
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

            computing = Computing(self.plan, self.folder, self.data_folders, self.frames)
            computing.earlier_looks = looks.sizes_before(self.record, self.record.look) if self.record else []
            return computing

        return self._once("computing", load)

    @cached_property
    def absent_data(self) -> DataMissingError | None:
        """Why results come from the record and are not recomputed, where that is allowed."""
        allowed = self._data_optional and not self.recording
        return files.absence(self.plan, self.folder, self.data_folders) if allowed else None

    @cached_property
    def changes_to_lock(self) -> list[str]:
        """How the plan and its files differ from the lock as this run first read it."""
        return self.lock.changes_to(self.plan, self.folder) if self.lock else []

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
        if self.absent_data and not self.recorded(stage):
            raise self.absent_data
        for needed in (needed for needed in NEEDS[stage] if needed in self.order):
            self.result(needed)
            if needed == "gates":
                self.pass_gates()
        if self.record and self.absent_data and stage != "decision":
            return self.record.typed(file_of(stage), SECTION_TYPES[stage])
        if stage == "data":
            return self._data()
        if stage == "holdout" and self.origin:
            standing.check_other_units(self, self.origin)
        if self.record and not self.recorded(stage):
            if stage not in (*BLIND, *self.due):
                raise NotYetDueError(f"the {stage} stage is not recorded yet")
            if stage in self.due and stage != "decision":
                # The turn is held while computing, so that of two runs only one opens the holdout.
                with self.writing(stage) as record:
                    if not self.recorded(stage):
                        return self._recorded_now(record, stage)
        return self._compared(stage, self.computed(stage, self.sections))

    @property
    def sections(self) -> Sections:
        """What has been settled so far."""
        return Sections(
            **{stage: it for stage, it in self._settled.items() if stage in NEEDS and isinstance(it, Result)}
        )

    def computed(self, stage: str, done: Sections) -> Result:
        """Unchecked, and whether or not it is due."""
        result = self.computing.stage(stage, done)
        if self.lock:
            result = as_locked(result, self.lock.fields, self.lock.commitments)
        # Later stages read the rounded figures, so that the decision follows from the record alone.
        return SECTION_TYPES[stage].model_validate_json(result_bytes(result))

    def _compared(self, stage: str, result: Result) -> Result:
        if self.record and self.recorded(stage):
            content = result_bytes(result)
            if sha256(content) != self.record.hashes[file_of(stage)]:
                raise ChangedError(changes.of_stage(self, stage, content))
        return result

    def _data(self) -> Result:
        found, name = self.computed("data", Sections()), file_of("data")
        if not (record := self.record):
            return found
        identity = self.computing.tables.identity
        self.grown = bool(looks.outgrown(self.plan, record, identity))
        if self.recorded("data") and sha256(result_bytes(found)) != record.hashes[name]:
            raise ChangedError(changes.of_data(self, record.typed(name, DataIdentity).changes_to(identity)))
        if name not in record.hashes:
            standing.check_pins(self)
        self.computing.earlier_looks = looks.sizes_before(record, record.look + self.grown)
        return found

    @contextmanager
    def writing(self, stage: str) -> Iterator[Record]:
        """This run's turn to record a stage, if no other run has moved the record away from what this one read."""
        with (record := record_of(self)).writing():
            standing.check_lock(self)
            self._data()
            if not all(self.recorded(it) for it in NEEDS[stage] if it in self.order and it != "data"):
                raise RecordError("Another command changed the record during this run. Run it again.")
            yield record

    def _recorded_now(self, record: Record, stage: str) -> Result:
        opened = any(entry.event == "opening" and entry.revision == record.revision for entry in record.entries)
        if stage == "holdout" and not opened:
            record.append("opening", {}, stage=stage)
        result = self.computed(stage, self.sections)
        if not isinstance(result, Gates):
            self.write(stage, result)
        elif not result.failed:
            tables = self.computing.tables
            if last := looks.outgrown(self.plan, record, tables.identity):
                from readout.data.growth import changes_since

                restated = changes_since(last, tables)
                record.append("look", archived(record), look=record.look + 1, changes=restated or None)
                self.grown = False
            identity = {file_of("data"): result_bytes(self.settle("data"))}
            self.write(stage, result, identity, units=result.units, data=tables.hashes)
        return result

    def write(self, stage: str, result: Result, more: Mapping[str, bytes] | None = None, **fields: Any) -> None:
        """Within `writing`."""
        record, written = record_of(self), {**(more or {}), file_of(stage): result_bytes(result)}
        sections = sections_of(record).model_copy(update={stage: result})
        if sections.figures():
            written[ESTIMATES] = estimates_csv(self.plan, sections)
        record.append(EVENTS.get(stage, "recording"), written, stage=stage, **fields)


def record_of(stages: Stages) -> Record:
    if not stages.record:
        raise RecordError("A scratch study has no record.")
    return stages.record
