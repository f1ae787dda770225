"""Telling a test that cannot run from one that only needs the real data. In doubt, nothing is held against it."""

import linecache
import re
from pathlib import Path
from traceback import walk_tb

import pandas as pd
import pytest

from readout.data.files import sources
from readout.errors import DataError, HaltError, NotYetDueError, ReadoutError
from readout.plan import roles
from readout.plan.schema import Plan
from readout.results.estimates import NotEstimable
from readout.workflow.runner import Runner

LONGEST_MESSAGE = 200
# What a sample with other values, or with none of some kind, makes a sound test raise.
OF_VALUES = (HaltError, IndexError, StopIteration, ArithmeticError, Warning)
# pandas suggests "a.empty" to one who takes a Series for a truth value, which no data would mend.
OF_SIZES = re.compile(
    r"(?i)(?<!a\.)empty|unpack|zero|size|length|shape|sample|at least|not in |nan\b|singular|identical"
)
OF_TYPES = re.compile(r"(?i)\bstr\b|string|dtype|float|numeric|datetime")
NO_ESTIMATE = re.compile(r'There is no estimate "(.*?)"\. ')


def is_verdict(error: BaseException) -> bool:
    """Whether the test ran, and found something untrue of the simulated study."""
    if isinstance(error, pytest.fail.Exception):
        return not str(error).startswith("ScopeMismatch")
    return isinstance(error, AssertionError)


def comes_from_simulation(error: BaseException, real: Runner, *, on_study: bool = False) -> bool:
    """Whether the real study might not raise it. `on_study` says that the test was given the simulated one."""
    plan, message = real.plan, str(error)
    if isinstance(error, OSError | DataError | NotYetDueError):
        return True
    if any(name in message for name in _source_names(plan)) and not isinstance(error, NameError | ImportError):
        return True
    if not on_study:
        return False
    if isinstance(error, OF_VALUES):
        return True
    if isinstance(error, ReadoutError):
        if absent := NO_ESTIMATE.match(message):
            return _may_be_an_id(absent[1], plan)
        # An audience is made of the data's own segments, and scores of its own levels.
        return _raised_in(error, "readout.release") or _raised_in(error, "readout.workflow.scoring")
    if isinstance(error, KeyError):
        return _may_be_a_label(error, plan)
    if not isinstance(error, AttributeError | TypeError | ValueError):
        return False
    # Many results are None or not estimable on some data, and a column's type may have been guessed wrongly.
    if "NoneType" in message or isinstance(getattr(error, "obj", None), NotEstimable):
        return True
    if OF_TYPES.search(message) and any(name in _own_code(error, real) for name in _undocumented(plan)):
        return True
    return isinstance(error, ValueError) and bool(OF_SIZES.search(message))


def described(error: BaseException, real: Runner, file: Path, line: int | None = None) -> str:
    """What follows a test's name: the last line of its file that was reached, or else `line`, and the error."""
    reached = [number for frame, number in walk_tb(error.__traceback__) if Path(frame.f_code.co_filename) == file]
    line = reached[-1] if reached else getattr(error, "lineno", line)
    message = str(error).strip().partition("\n")[0][:LONGEST_MESSAGE]
    if isinstance(error, pytest.FixtureLookupError):
        message = f'there is no fixture "{error.argname}"'
    elif not isinstance(error, NameError | ImportError | SyntaxError | AttributeError | ReadoutError):
        # Such code may have reached the real data past the guard, and these errors quote values.
        message = "" if any(name in _own_code(error, real) for name in _source_names(real.plan)) else message
    return ": ".join([f", line {line}" if line else "", type(error).__name__, *([message] if message else [])])


def _may_be_an_id(name: str, plan: Plan) -> bool:
    """The plan fixes how an id begins. Which levels, periods and sensitivity estimates follow is up to the data."""
    stems = [*plan.hypotheses, "decision", "trend"]
    stems += [f"arm.{metric}.{arm}" for metric in plan.metrics for arm in plan.design.arms]
    if plan.targeting:
        stems += [f"policy.{policy}" for policy in plan.targeting.policies]
        stems += [f"ranking.{ranking}" for ranking in plan.targeting.rankings]
    if plan.segments and name.startswith("segment."):
        parts = (plan.design.treatments, plan.segments.columns)
        return all(any(f".{part}." in f"{name}." for part in options) for options in parts)
    return any(f"{name}.".startswith(f"{stem}.") for stem in stems)


def _may_be_a_label(error: KeyError, plan: Plan) -> bool:
    """Whether the missing key may be a value of the real data, and not a name that the plan fixes."""
    key = error.args[0] if error.args else None
    columns = {*roles.to_read(plan), *roles.event_columns(plan), *plan.derived}
    if not isinstance(key, str) or _may_be_an_id(key, plan) or any(name in re.findall(r"\w+", key) for name in columns):
        return True
    if key.startswith("Column") or _raised_in(error, "readout.results"):
        return False
    if (searched := _labels_searched(error)) is not None:
        return searched.isdisjoint({*columns, *plan.hypotheses, *plan.design.arms, "estimate"})
    return bool(_undocumented(plan) - {plan.data.unit})


def _labels_searched(error: KeyError) -> set[object] | None:
    """Where pandas raised it, the index or the columns that lacked the key."""
    *_, (frame, _) = walk_tb(error.__traceback__)
    for held in (frame.f_locals.get("self"), frame.f_locals.get("obj")):
        if isinstance(held, pd.Index | pd.DataFrame):
            return set(held)
    return None


def _undocumented(plan: Plan) -> set[str]:
    """The columns whose labels, or even whose type, the simulation made up."""
    documented = {plan.design.arm, *(name for name, column in plan.columns.items() if column.levels)}
    return {name for name, kind in roles.to_read(plan).items() if kind != "number"} - documented


def _source_names(plan: Plan) -> list[str]:
    """The words by which code would reach the real data without readout."""
    names = [plan.data.connection] if plan.data.engine == "sql" else []
    for _, source in sources(plan):
        names += [Path(it).name for it in (source.path, source.query) if it]
        names += [source.table] if source.table else []
        names += [f"{source.function.partition(':')[2]}("] if source.function else []
    return names


def _raised_in(error: BaseException, package: str) -> bool:
    *_, (frame, _) = walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).startswith(package)


def _own_code(error: BaseException, real: Runner) -> str:
    """The text of the study's files that the error passed through."""
    files = {Path(frame.f_code.co_filename) for frame, _ in walk_tb(error.__traceback__)}
    return "".join(line for it in files if it.parent == real.folder.absolute() for line in linecache.getlines(str(it)))
