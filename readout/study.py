"""`readout.Study`: a study as notebooks and its own tests see it."""

import sys
from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from readout import progress
from readout.data.files import sources
from readout.errors import HaltError, ReadoutError, nearest
from readout.plan import load
from readout.plan.schema import Plan
from readout.record.registration import post_hoc
from readout.results.audience import Card
from readout.results.decision import Decision
from readout.results.effects import Effects, Segments
from readout.results.estimates import Descriptive, Estimate, NotEstimable
from readout.results.gates import Calibration, Gates, Seal
from readout.results.sections import Sections
from readout.results.targeting import Evaluation, Selection
from readout.workflow import snapshots
from readout.workflow.blinding import OPENED_ONCE, unblinding_stage, while_blind
from readout.workflow.runner import Runner, open_study

if TYPE_CHECKING:
    import pandas as pd

    from readout.quick.arguments import Metrics, Missing, Names
    from readout.quick.exploration import Exploration


class Study:
    """A plan's results, recomputed on demand and checked against its record. It never records a stage.

    A result that is not recorded yet raises NotYetDueError, and one behind a broken commitment raises HaltError.
    """

    def __init__(self, path: str | PathLike[str] = ".") -> None:
        self._runner = open_study(Path(path))
        self._origin: Study | None = None

    @classmethod
    def _over(cls, runner: Runner, origin: "Study | None" = None) -> Self:
        study = cls.__new__(cls)
        study._runner, study._origin = runner, origin
        return study

    def __repr__(self) -> str:
        return f"Study({self.plan.title!r})"

    def _repr_html_(self) -> str:
        from readout.report import frames

        try:
            return frames.card(self.plan.title, self.summary())
        except ReadoutError as error:
            return frames.card(self.plan.title, f"No results: {error}")

    def _result(self, stage: str) -> Any:
        with progress.shown_on(sys.stderr):
            try:
                return self._runner.as_recorded(stage)
            except HaltError as halt:
                raise HaltError(f"{halt}{self._remedy()}") from None

    def _settled(self) -> Sections:
        return Sections(**{stage: self._runner.as_recorded(stage) for stage, it in self._runner.sections if it})

    def _remedy(self) -> str:
        """A halt quotes the first line of its cause. Outside pytest no commitment shows the rest."""
        from readout.commitments.gates import remedy_for

        for cause in (it for it in self._runner.faults if not isinstance(it, HaltError)):
            return "".join(str(cause).partition("\n")[1:])
        gates = self._runner.sections.gates
        return "".join(dict.fromkeys(f"\n{remedy_for(self.plan, it)}" for it in (gates.failed if gates else [])))

    @property
    def plan(self) -> Plan:
        return self._runner.plan

    @property
    def gates(self) -> Gates:
        """Which units have an outcome is itself one, so their counts by arm are there only once the effects are."""
        runner, gates = self._runner, cast(Gates, self._result("gates"))
        if runner.record and not runner.recorded("effects"):
            return while_blind(self.plan, gates)
        if gates.failed or all(it.missing != "drop" for it in self.plan.metrics.values()):
            return gates
        return gates.model_copy(update={"flow": Sections(gates=gates, effects=self.effects).flow})

    @property
    def calibration(self) -> Calibration:
        return cast(Calibration, self._result("calibration"))

    @property
    def seal(self) -> Seal:
        return cast(Seal, self._result("seal"))

    @property
    def selection(self) -> Selection:
        return cast(Selection, self._result("selection"))

    @property
    def effects(self) -> Effects:
        return cast(Effects, self._result("effects"))

    @property
    def segments(self) -> Segments:
        return cast(Segments, self._result("segments"))

    @property
    def holdout(self) -> Evaluation:
        return cast(Evaluation, self._result("holdout"))

    @property
    def card(self) -> Card:
        return cast(Card, self._result("card"))

    @property
    def decision(self) -> Decision:
        return cast(Decision, self._result("decision"))

    def __getitem__(self, name: str) -> Estimate | NotEstimable | Descriptive:
        """A figure by its id in estimates.csv, such as "H1" or "policy.P1.net"."""
        runner = self._runner
        homes = {"segment": "segments", "policy": "holdout", "ranking": "holdout", "decision": "decision"}
        home = homes.get(name.partition(".")[0], "effects")
        for stage in dict.fromkeys([home, "effects", *runner.order]):
            if stage in runner.order:
                self._result(stage)
                if figure := self._settled().figures().get(name):
                    return figure
        raise ReadoutError(f'There is no estimate "{name}". {nearest(name, runner.sections.figures())}')

    def estimates(self) -> "pd.DataFrame":
        """The rows of estimates.csv, by id."""
        from readout.report import frames

        self._result("decision")
        sections, record = self._settled(), self._runner.record
        return frames.estimates(self.plan, sections, post_hoc(record, sections) if record else {})

    def summary(self) -> "pd.DataFrame":
        """One row for each hypothesis: its estimate and limits, its relative lift and its adjusted p-value."""
        from readout.report import frames

        return frames.summary(self.plan, self.estimates())

    def flow(self) -> "pd.DataFrame":
        """By arm, the units that were loaded, that each rule removed and that remain. It is due while blind."""
        from readout.report import frames

        return frames.flow(self.plan, self._gates_with_sound_rows())

    def balance(self) -> "pd.DataFrame":
        """Each covariate's standardized mean difference from the control, by treatment. It is due while blind."""
        from readout.report import frames

        if not self.plan.gates.balance:
            raise ReadoutError("This plan names no covariates. List them in `balance` under [gates].")
        return frames.balance(self._gates_with_sound_rows())

    def _gates_with_sound_rows(self) -> Gates:
        from readout.analysis.gates import unsound

        if unsound(gates := self.gates):
            self._runner.pass_gates()
        return gates

    def rows(self, table: str = "data") -> "pd.DataFrame":
        """A copy of the columns that the plan reads, as parsed."""
        self._unblind()
        tables = self._runner.computation.tables.tables
        if table not in tables:
            raise ReadoutError(f'There is no table "{table}". {nearest(table, tables)}')
        return tables[table].to_pandas()

    def units(self) -> "pd.DataFrame":
        """A copy of what was analysed: a row for each unit that remains, with the columns that the plan makes."""
        from readout.data.table import Table

        self._unblind()
        units = self._runner.computation.units
        return Table(units.engine, units.frame, units.columns, self.plan.data.unit).to_pandas()

    def score(self, table: object, policy: str | None = None, **reading: object) -> "pd.DataFrame":
        """Each new unit's id, score and arm, by the model and the threshold that were evaluated."""
        from readout.workflow.scoring import score_table

        return score_table(self._runner, table, policy, reading)

    def explore(
        self,
        metrics: "Metrics | None" = None,
        *,
        segments: "Names" = (),
        adjust: "Names | None" = None,
        cuped: str | Mapping[str, str] | None = None,
        lower_is_better: "Names" = (),
        missing: "Missing | Mapping[str, Missing] | None" = None,
    ) -> "Exploration":
        """Other metrics or post-hoc cuts, on the study's own units and design. It is exploratory, and records nothing.

            study.explore("orders")
            study.explore(segments="region")

        The arguments are those of `readout.analyze`, and may also name the plan's metrics and the columns that it
        makes. The metric is by default the one that decides, and keeps the plan's covariates unless others are given.
        """
        from readout.quick import arguments, follow_up, scratch

        self._unblind()
        plan = self.plan
        asked = plan.decision.metric if metrics is None else metrics
        tables = arguments.metric_tables(asked, missing, lower_is_better, plan.as_written["metrics"])
        questions = arguments.Questions.of(tables, () if adjust is None else adjust, cuped, segments)
        as_planned = adjust is None and cuped is None
        return scratch.run(partial(follow_up.explored, self._runner, questions, as_planned=as_planned))

    def variant(self, data: object = None, plan: Mapping[str, Any] | None = None) -> "Study":
        """A scratch study that records nothing, on other data or under a changed plan.

        `data` is a pandas, Polars or Arrow table, or a dict of them by section. `plan` is merged into this study's
        plan.toml, and None removes a key.
        """
        runner = self._runner
        given = _merged(self.plan.as_written, plan or {})
        changed = load.from_tables(given)
        frames = data if isinstance(data, dict) else {} if data is None else {"data": data}
        sections = [section for section, _ in sources(changed)]
        for section in (section for section in frames if section not in sections):
            raise ReadoutError(f'This plan has no table "{section}". {nearest(str(section), sections)}')
        frames, origin = {**(runner.frames or {}), **frames}, self._origin or self
        if changed.targeting and origin.plan.targeting and "data" not in frames:
            raise ReadoutError(OPENED_ONCE)
        if any(section not in frames for section in sections):
            origin._unblind()
        folders = runner.data_folders
        scratch = Runner(changed, runner.folder, None, data_folders=folders, frames=frames, origin=origin._runner)
        return self._over(scratch, origin)

    def _unblind(self) -> None:
        """Rows hold outcomes by arm, so they are due only after every stage that reads them."""
        self._result(unblinding_stage(self.plan))
        if self._runner.absent_data:
            raise self._runner.absent_data

    def snapshot(self, name: str, value: object) -> None:
        """Record a JSON-like value or a DataFrame with the study's results; from then on, fail if it changes."""
        snapshots.require_due(self._runner, name)
        snapshots.check(self._runner, name, snapshots.snapshot_bytes(name, value))


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(base.get(key), Mapping) and key != "allocation":
            merged[key] = _merged(base[key], value)
        else:
            merged[key] = value
    return merged
