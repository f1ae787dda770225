"""Reading the data once, to learn what a plan must say of it and then to run that plan."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import narwhals as nw

from readout import progress
from readout.data.assembly import Tables
from readout.data.units import Units
from readout.errors import ReadoutError, listed
from readout.plan.base import MOST_ARMS, natural_order
from readout.plan.schema import Plan
from readout.quick.arguments import Questions
from readout.quick.remedies import for_a_caller, halt
from readout.results.sections import Sections
from readout.workflow.runner import Runner

# Nothing is recorded or decided, so no column is digested or described, and no model is trained.
STAGES = ("gates", "calibration", "effects", "segments")
FIRST_ROWS = 1_000
Found = TypeVar("Found")
Opening = Callable[[Plan, Path, Sequence[Path], Mapping[str, object]], Tables]


def run(work: Callable[[Opening], Found]) -> Found:
    """With progress shown, errors worded for a caller, and no working file left of the tables that it opens."""
    with progress.shown_on(sys.stderr), for_a_caller(), ExitStack() as cleanup:

        def opened(*arguments: Any) -> Tables:
            tables = Tables(*arguments)
            cleanup.callback(tables.engine.close)
            return tables

        return work(opened)


def arms_in(units: Units) -> list[str]:
    cells = units.frame.select(arm=units.arm).group_by("arm").agg(nw.len()).drop_nulls().head(MOST_ARMS + 1)
    arms = sorted(units.engine.collect(cells)["arm"].to_pylist(), key=lambda it: (natural_order(it), it))
    if not 2 <= len(arms) <= MOST_ARMS:
        found = "more" if arms[1:] else f"only {listed(arms)}" if arms else "none"
        remedy = "Pass the rows of every arm, and name the column that holds each unit's arm."
        where = f'column "{units.plan.design.arm}"'
        raise ReadoutError.at(where, expected=f"2 to {MOST_ARMS} arms", found=found, remedy=remedy)
    return arms


def binary_metrics(units: Units, questions: Questions) -> list[str]:
    """Those of no stated kind whose every value is 0 or 1. The first rows rule most others out."""
    names = questions.undecided
    for some in (replace(units, frame=units.frame.head(FIRST_ROWS)), units):
        others = some.offenders({it: ~units.columns[questions.metrics[it]["column"]].is_in([0.0, 1.0]) for it in names})
        names = [it for it in names if not others[it][0]]
    return names


def runner_over(tables: Tables, plan: Plan) -> Runner:
    """A scratch study of tables that were read for a plan with the same columns."""
    runner = Runner(plan, Path(), None)
    runner.order = [stage for stage in runner.order if stage in STAGES]
    tables.plan = plan
    runner.computation.tables, runner.computation.described = tables, False
    return runner


def results(runner: Runner) -> Sections:
    if (gates := runner.settle("gates")).failed:
        raise halt(runner.plan, gates)
    for stage in runner.order:
        runner.settle(stage)
    return runner.sections
