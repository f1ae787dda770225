"""A plan with its folder, its record and its data: all that a stage is computed from."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from readout.data import files
from readout.errors import DataMissingError, ReadoutError, RecordError, nearest
from readout.plan.schema import LookedAt, Plan
from readout.record import registration
from readout.record.canonical import result_bytes
from readout.record.draws import DRAWN, draws_of, standing
from readout.record.layout import file_of
from readout.record.lock import LOCK
from readout.record.precedents import correlated
from readout.record.store import Record
from readout.results.estimates import Result
from readout.results.gates import Check, Gates
from readout.results.sections import SECTION_TYPES, Sections
from readout.workflow import looks
from readout.workflow.stages import stages_of

if TYPE_CHECKING:
    from readout.workflow.computation import Computation


class Workspace:
    """With no `record` it is a scratch study. `frames` stand in for the plan's tables, by section."""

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
        origin: "Workspace | None" = None,
    ) -> None:
        self.plan, self.folder, self.record = plan, folder, record
        self.data_folders, self.frames, self._data_optional = data_folders, frames, data_optional
        self.origin = origin
        """Of a variant, the study that it was made from."""
        self.lock = lock = record.lock if record and record.intact(LOCK) else None
        self.grown = False
        """Whether the data has grown past the recorded look, so that the record's results are not this data's."""
        self.lacks_rosters = False
        """Whether the gate on the draw needed the drawn lists, and they were not at hand."""
        self.order = [it for it in stages_of(plan) if not lock or it in lock.stages or self.recorded(it)]
        if record_through and record_through not in self.order:
            raise ReadoutError(f'This plan has no stage "{record_through}". {nearest(record_through, self.order)}')
        self.recording = bool(record_through)
        self.due = self.order[: max(self.order.index(record_through), 1) + 1] if record_through else []
        """The stages that this run is to record."""

    @cached_property
    def computation(self) -> "Computation":
        from readout.workflow.computation import Computation

        plan, record = self.plan, self.record
        if record and self.recorded("effects") and record.environment_of(file_of("effects")).release == "0.1.0":
            # That release had no floor, and what it recorded is checked as it stands.
            plan = plan.model_copy(update={"floor": 1})
        computation = Computation(plan, self.folder, self.data_folders, self.frames)
        computation.earlier_looks = looks.sizes_before(self.record, self.record.look) if self.record else []
        return computation

    def unload(self) -> None:
        """Let go of the data, if any was read."""
        if "computation" in vars(self):
            self.computation.unload()

    @cached_property
    def absent_data(self) -> DataMissingError | None:
        """Why results come from the record and are not recomputed, where that is allowed."""
        allowed = self._data_optional and not self.recording
        return files.absence(self.plan, self.folder, self.data_folders) if allowed else None

    @cached_property
    def changes_to_lock(self) -> list[str]:
        """How the plan and its files differ from the lock as this run first read it."""
        return self.lock.changes_to(self.plan, self.folder) if self.lock else []

    @cached_property
    def quick_looks(self) -> list[LookedAt]:
        """The marks in this plan and in each that was locked, so that no amendment removes them."""
        locked = registration.locked_plans(self.record) if self.record else []
        return [it.looked_at for it in (self.plan, *locked) if it.looked_at]

    @cached_property
    def recognises_units(self) -> bool:
        """Whether the rows, which must have passed the gates, are of units that a quick look saw."""
        if not (marks := self.quick_looks):
            return False
        from readout.data.linkage import assignment_sketch, possible_marks

        units = self.computation.units
        if not possible_marks(units).isdisjoint(mark for it in marks for mark in it.outcomes):
            return True
        sketch = assignment_sketch(units)
        return any(sketch and it.assignment and correlated(it.assignment, sketch) for it in marks)

    def recorded(self, stage: str) -> bool:
        return self.record is not None and not self.grown and file_of(stage) in self.record.hashes

    def _intact(self, stage: str) -> bool:
        return self.recorded(stage) and record_of(self).intact(file_of(stage))

    def computed(self, stage: str, done: Sections) -> Result:
        """Unchecked, and whether or not it is due."""
        result = self.computation.stage(stage, done)
        if self.lock and isinstance(result, Gates):
            # A gate that is newer than the lock stays out, unless it fails: bad data halts under any release.
            checks = [check for check in result.checks if check.faults or check.key in self.lock.commitments]
            result = result.model_copy(update={"checks": checks + self._as_drawn(result)})
            recorded = record_of(self).typed(file_of(stage), Gates).flow if self._intact(stage) else []
            if any(it.metric for it in recorded):
                from readout.analysis.flow import dropped

                # Release 0.1.0 recorded these with the gates, so that is where they are checked.
                result = result.model_copy(update={"flow": result.flow + dropped(self.computation.units)})
        # Later stages read the rounded figures, so that the decision follows from the record alone.
        return SECTION_TYPES[stage].model_validate_json(result_bytes(result))

    def _as_drawn(self, gates: Gates) -> list[Check]:
        """The gate on the ledger's draws, if it has any and the rows are sound enough to compare."""
        from readout.analysis.assignment import as_drawn
        from readout.analysis.gates import unsound
        from readout.data.rosters import FOLDER, Store

        record, computation = record_of(self), self.computation
        if not (draws := standing(draws_of(record))) or unsound(gates):
            return []
        check = as_drawn(computation.units, draws, Store(self.folder), final=computation.timing.final)
        self.lacks_rosters = check is None
        if check:
            return [check]
        if self._intact("gates"):
            return [it for it in record.typed(file_of("gates"), Gates).checks if it.key == DRAWN]
        drawn = sum(it.units for it in draws)
        found = (
            f"{gates.rows:,} rows that are not just the {drawn:,} drawn, and no list in {FOLDER}/ to say which differ"
        )
        return [Check(key=DRAWN, faults=1, found=found, waiting=gates.rows < drawn or None)]


def record_of(workspace: Workspace) -> Record:
    if not workspace.record:
        raise RecordError("A scratch study has no record.")
    return workspace.record
