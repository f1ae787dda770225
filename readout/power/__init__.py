"""Power analysis by simulation: a plan's rehearsal. Nothing here reads a study's own data, or touches its record."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from readout import progress
from readout.errors import ReadoutError
from readout.plan.outline import outline
from readout.plan.schema import Plan
from readout.power import requirements
from readout.power.example_study import example_runner
from readout.power.figures import figures
from readout.power.simulation import Simulation
from readout.record.contents import Contents
from readout.record.writing import plain_write_errors, write_atomically
from readout.report import page
from readout.report.rehearsing import PAGE
from readout.report.run import Run
from readout.results.audit import Audit, Outcome
from readout.results.rehearsal import Rehearsal
from readout.worlds.allocation import Allocation
from readout.worlds.population import Population, as_simulated, earlier_rows

# A record takes no notice of a folder that begins with a dot, and this one tells git to ignore it.
FOLDER = ".rehearsal"


class Rehearsing:
    """One plan's rehearsal: `figures` from many replications, and `runner` on one simulated study."""

    def __init__(self, plan: Plan, folder: Path, data_folders: Sequence[Path] = ()) -> None:
        with progress.task("Simulating units"):
            earlier = earlier_rows(plan, folder, data_folders)
            stated = requirements.check(plan, earlier)
            population = Population.of(as_simulated(plan), stated, earlier)
            clusters = plan.design.error_groups
            groups = earlier[clusters].nunique() if earlier is not None and clusters in earlier else None
            allocation = Allocation.of(population, stated, groups)
            self.runner, self._notes = example_runner(population, allocation, folder)
        self._simulation = Simulation(plan, population, allocation)

    @cached_property
    def figures(self) -> Rehearsal:
        return figures(self._simulation, self._notes)

    def conclude(self, outcomes: Sequence[Outcome], left_out: int = 0) -> Run:
        """Write the page, and give the run to report."""
        runner, folder = self.runner, self.runner.folder / FOLDER
        outcomes = list(outcomes)
        try:
            runner.result("decision")
        except ReadoutError as error:
            if not any(outcome.status == "broken" for outcome in outcomes):
                sentence = "the plan runs on simulated data"
                outcomes.append(
                    Outcome(key="runs", section="plan", sentence=sentence, status="broken", note=str(error))
                )
        audit = Audit(outcomes=outcomes)
        run = Run(
            contents=Contents(runner.plan, runner.sections),
            state="halted" if audit.having("broken", "blocked") else "complete",
            audit=audit,
            headings=outline(runner.folder),
            folder=folder,
            left_out=left_out,
            gates=runner.sections.gates,
            rehearsal=self.figures,
        )
        with plain_write_errors(folder):
            write_atomically(folder / ".gitignore", b"*\n")
            write_atomically(folder / PAGE, page.render(run).encode())
        return run
