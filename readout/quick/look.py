"""`readout.analyze`: a quick look at a table that has no plan."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import narwhals as nw
import pandas as pd

from readout import progress
from readout.data.units import Units
from readout.errors import ReadoutError, nearest
from readout.plan import load
from readout.plan.schema import Plan
from readout.quick import arguments, notes, scratch
from readout.quick.arguments import Allocation, Metrics, Missing, Names, Questions, Table
from readout.quick.exploration import Exploration
from readout.results.gates import SampleRatio
from readout.workflow.runner import Runner

READING = ("missing_values", "decimal", "sheet", "header_rows")
# Where a plan expects a table that was in memory.
DATA_FILE = "data.csv"


@dataclass(frozen=True, repr=False, eq=False)
class QuickLook(Exploration):
    """What `analyze` found."""

    _again: Callable[[scratch.Opening], tuple[Runner, SampleRatio | None]]

    def to_plan(self, folder: str | PathLike[str], *, title: str | None = None) -> Path:
        """Write a plan.toml that asks the same of the next experiment, and return its path.

        It holds marks of the units that were looked at, so that a run on those is marked retrospective.
        """
        from readout.quick.next_plan import write

        def written(opened: scratch.Opening) -> Path:
            runner, misfit = self._again(opened)
            if misfit:
                remedy = "Call `analyze` with the planned weights as allocation=, or find the fault in assignment."
                raise ReadoutError(f"The arms do not fit an equal split, and a plan must not pass over that. {remedy}")
            if scratch.results(runner) != self._sections:
                raise ReadoutError("The data has changed since this look. Call `analyze` again, and then `to_plan`.")
            return write(runner, Path(folder).expanduser(), title)

        return scratch.run(written)


def analyze(
    data: Any,
    *,
    arm: str,
    metrics: Metrics,
    control: object = None,
    unit: str | None = None,
    allocation: Allocation = None,
    adjust: Names = (),
    cuped: str | Mapping[str, str] | None = None,
    cluster: str | None = None,
    block: str | None = None,
    segments: Names = (),
    lower_is_better: Names = (),
    missing: Missing | Mapping[str, Missing] | None = None,
    alpha: float = 0.05,
    **reading: Any,
) -> QuickLook:
    """Each treatment's effect on each metric, by a study's own gates, calibration and estimator. Nothing is recorded.

        readout.analyze(users, arm="group", control="control", metrics=["spend", "bought", "spend / orders"])

    Args:
        data: A pandas, Polars or Arrow table, or the path of a file, with one row for each unit.
        arm: The column of arms, which may be text, numbers or booleans.
        metrics: Each is a column, which is a proportion if it holds only 0 and 1 and else a mean; or "a / b",
            "mean(a)", "median(a)" or "p90(a)". A dict names them, and may also hold a plan's table for a metric.
        control: The arm to compare with. By default the one that is named like a control, or is 0 or False.
        unit: The column of ids, by which repeated units are caught.
        allocation: The planned weights by arm, or "equal": a sample ratio mismatch then raises HaltError. "unknown"
            skips that check. By default the arms are checked against an equal split, and a mismatch is a warning.
        adjust: Covariates from before assignment, for a regression adjustment.
        cuped: A column from before assignment, for CUPED on every metric and segment; or a dict of those by metric.
        cluster: The column of groups that were assigned whole.
        block: The column of strata within which units were assigned.
        segments: Columns from before assignment, within whose levels to estimate the effects.
        lower_is_better: Metrics, or their columns, beside those whose names say so, such as "churned" or "wait".
        missing: "drop" or "zero" for empty outcomes, or a dict of those by metric. By default one is an error.
        alpha: The error rate that all the comparisons share, by Holm's correction.
        **reading: `missing_values`, `decimal`, `sheet` and `header_rows`, as under a plan's [data].
    """
    for key in (key for key in reading if key not in READING):
        known = [*READING, *analyze.__annotations__]
        raise TypeError(f"analyze() got an unexpected keyword argument {key!r}. {nearest(key, known)}")
    in_file = isinstance(data, str | PathLike)
    path = Path(fspath(data)).expanduser().absolute().as_posix() if in_file else DATA_FILE
    stated = {
        "format": 1,
        "title": "Quick look",
        "seed": 0,
        "alpha": alpha,
        "data": {"path": path} | _columns(unit=unit) | reading,
        "design": _columns(arm=arm, cluster=cluster, block=block),
    }
    questions = Questions.of(arguments.metric_tables(metrics, missing, lower_is_better, {}), adjust, cuped, segments)
    if coded := [it for it in _categorical(data) if it in (*questions.adjust, *questions.segments)]:
        stated["columns"] = {name: {"type": "text", "required": False} for name in coded}
    # `to_plan` reads the table again, by when the caller may have given it other columns.
    frames = {} if in_file else {"data": data.copy(deep=False) if isinstance(data, pd.DataFrame) else data}
    start = partial(_started, stated, frames, questions, control, allocation)

    def looked(opened: scratch.Opening) -> QuickLook:
        runner, uneven = start(opened)
        sections = scratch.results(runner)
        if uneven:
            warnings.warn(notes.uneven(uneven), stacklevel=4)
        checks = notes.of_sample_ratio(runner.plan, sections, uneven, stated=allocation is not None)
        return QuickLook(runner.plan, sections, list(questions.metrics), checks, start)

    return scratch.run(looked)


def _categorical(data: Any) -> list[str]:
    """The columns that the table itself says are categories, though their levels may be numbers."""
    if isinstance(data, pd.DataFrame):
        return [str(name) for name, kind in data.dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
    frame = nw.from_native(data, pass_through=True)
    schema = frame.collect_schema() if isinstance(frame, nw.DataFrame | nw.LazyFrame) else nw.Schema()
    return [name for name, kind in schema.items() if isinstance(kind, nw.Categorical | nw.Enum)]


def _columns(**given: str | None) -> Table:
    return {key: arguments.names(key, [name])[0] for key, name in given.items() if name is not None}


def _started(
    stated: Table,
    frames: Mapping[str, object],
    questions: Questions,
    control: object,
    allocation: Allocation,
    opened: scratch.Opening,
) -> tuple[Runner, SampleRatio | None]:
    """The study, and the misfit of an equal split if one was only assumed. The allocation is then unknown."""

    def plan_for(arms: list[str], control: object, allocation: Allocation, binary: list[str]) -> Plan:
        design = stated["design"] | arguments.design_table(arms, control, allocation)
        treatments = [it for it in arms if it != design["control"]]
        return load.from_tables(stated | {"design": design} | questions.tables(treatments, binary))

    with progress.task("Reading the data"):
        # Which columns are read, and how, does not depend on the arms or on what is binary.
        tables = opened(plan_for(["a", "b"], "a", None, []), Path(), (), frames)
        units = Units.of(tables)
        arms, binary = scratch.arms_in(units), scratch.binary_metrics(units, questions)
    runner = scratch.runner_over(tables, plan_for(arms, control, allocation, binary))
    gates = runner.settle("gates")
    if allocation is None and [it.key for it in gates.failed] == ["sample-ratio"]:
        return scratch.runner_over(tables, plan_for(arms, control, "unknown", binary)), gates.sample_ratio
    return runner, None
