"""Each stage's computation. Nothing here asks whether it is allowed: the runner does."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from readout import progress, targeting
from readout.analysis import decision
from readout.analysis.audience import on_audience
from readout.analysis.calibration import calibration
from readout.analysis.effects import effects
from readout.analysis.enrolment import has_ended
from readout.analysis.flow import dropped
from readout.analysis.gates import gates
from readout.analysis.segments import segments
from readout.analysis.timing import ONE_LOOK, Timing
from readout.analysis.trends import trends
from readout.data.assembly import Tables
from readout.data.split import Split
from readout.data.units import Units
from readout.errors import ReadoutError
from readout.plan.schema import Plan
from readout.results.estimates import Result
from readout.results.gates import widening
from readout.results.sections import Sections

if TYPE_CHECKING:
    from readout.analysis.crosscheck.comparison import Crosscheck


class Computation:
    def __init__(
        self, plan: Plan, folder: Path, data_folders: Sequence[Path], frames: Mapping[str, object] | None = None
    ) -> None:
        self.plan, self.folder = plan, folder
        self.data_folders, self.frames = data_folders, frames or {}
        self.earlier_looks: list[int] = []
        """The number of units at each look before this one."""
        self.described = True
        """Whether the gates take the baseline table, which costs a scan."""
        self.frozen: targeting.Frozen | None = None

    @cached_property
    def tables(self) -> Tables:
        with progress.task("Reading the data"):
            return Tables(self.plan, self.folder, self.data_folders, self.frames)

    @cached_property
    def units(self) -> Units:
        return Units.of(self.tables)

    @cached_property
    def split(self) -> Split:
        if not self.plan.targeting:
            raise ReadoutError("This plan has no [targeting], and so no holdout.")
        return Split(self.units, self.plan.targeting)

    @cached_property
    def second(self) -> "Crosscheck":
        from readout.analysis.crosscheck.comparison import Crosscheck

        return Crosscheck(self.tables, self.units, self.timing)

    def unload(self) -> None:
        """Let go of the data. It is read again if it is needed."""
        for name in ("tables", "units", "split", "second"):
            vars(self).pop(name, None)

    @property
    def timing(self) -> Timing:
        if not (looks := self.plan.looks):
            return ONE_LOOK
        return Timing(tuple(it / looks.units for it in (*self.earlier_looks, self.units.size)), self._ended)

    @cached_property
    def _ended(self) -> bool:
        return has_ended(self.units)

    @property
    def _needed(self) -> int | None:
        """The fewest units on which the next recording is due."""
        looks, least = self.plan.looks, self.plan.gates.min_units
        if not looks or self._ended:
            return least or (0 if looks else None)
        last = max(self.earlier_looks, default=0)
        due = [size for share in looks.at if (size := round(share * looks.units)) > last]
        return max(min(due, default=last + 1), least or 0)

    def stage(self, stage: str, done: Sections) -> Result:
        """`done` holds the stages that this one needs."""
        with progress.task(f"Computing {stage}"):
            return self._stage(stage, done)

    def _stage(self, stage: str, done: Sections) -> Result:
        plan = self.plan
        match stage:
            case "data":
                return self.tables.identity
            case "gates":
                return gates(self.units, self._needed, described=self.described)
            case "calibration":
                return calibration(self.units, self.timing)
            case "seal":
                targeting.require_holdout(plan, self.split.holdout())
                return self.split.seal()
            case "selection":
                split = self.split
                selection, self.frozen = targeting.select(plan, self.folder, split.training(), split.training_rows)
                return selection
            case "effects" if done.gates:
                main = effects(self.units, done.gates, self.timing, done.calibration, dropped(self.units))
                return main.model_copy(update={"trends": trends(self.units, self.timing, main.caps) or None})
            case "segments" if plan.segments:
                return segments(self.units, plan.segments, self.timing, done.calibration)
            case "holdout" if done.effects and self.frozen:
                accepted = decision.accepted(plan, decision.decide(plan, done.effects, done.calibration).options)
                factor = widening(done.calibration.promotion or [] if done.calibration else [])
                found = targeting.evaluate(plan, self.frozen, self.split.holdout(), accepted, factor)
                if not (found.winner.targeted and plan.guarded):
                    return found
                treated = self.frozen.treated(found.winner.policy, self.split.held_out())
                return found.model_copy(update={"guardrails": on_audience(self.units, treated, found.winner, done)})
            case "card" if self.frozen:
                return targeting.model_card(self.folder, self.frozen, self.split.training(), self.split.holdout(), done)
            case "decision" if done.effects:
                return decision.decide(plan, done.effects, done.calibration, done.holdout)
        raise ReadoutError(f"The {stage} stage is not in this plan, or was asked for before those that it needs.")
