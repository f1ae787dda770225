"""Values for the columns of which a plan assumes nothing. They bear on no outcome, and only have to pass its gates."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from readout.data.clocks import Clock, micros
from readout.errors import PlanError, listed
from readout.plan import roles
from readout.plan.columns import Column, Condition, spelled
from readout.plan.inference import Hypothesis
from readout.plan.schema import Plan
from readout.plan.source import ColumnType
from readout.plan.spellings import TRUTHS, time_span
from readout.worlds import constraints

LEVELS = ("a", "b", "c")
START = np.datetime64("2000-01-01", "us")
DAY = np.timedelta64(1, "D")
REDRAWS = 40


def options(name: str, kind: ColumnType, conditions: Iterable[Condition], documented: Column | None = None) -> Any:
    """Values on each side of every condition on the column, as an array to take from."""
    conditions, documented = [it for it in conditions if it.column == name], documented or Column()
    cells = [cell for it in conditions if it.missing is None for cell in it.values]
    empty = [None] if any(it.missing is not None for it in conditions) else []
    if kind == "time":
        named = [Clock().held(time_span(spelled(cell))[0], name) for cell in cells]
        times = np.array(named or [micros(START.item())], "datetime64[us]")
        steps = np.arange(-14, 15) * DAY
        return np.array([*(times[:, None] + steps).ravel(), *empty], "datetime64[us]")
    if kind == "text" or (kind == "auto" and any(isinstance(cell, str) for cell in cells)):
        levels = documented.levels or ([*map(spelled, cells), "other"] if cells else LEVELS)
        return pd.array([*dict.fromkeys(levels), *empty], "str")
    if documented.levels:
        return np.array([*map(number, documented.levels), *empty], float)
    if cells and all(isinstance(cell, bool) or cell in (0, 1) for cell in cells) and kind == "auto":
        return np.array([0, 1, *empty], float)
    marks = [*map(number, cells), *(end for end in (documented.min, documented.max) if end is not None)] or [0.0, 10.0]
    reach = (max(marks) - min(marks)) / 2 or abs(marks[0]) or 10
    low = min(marks) - reach * bool(cells) if documented.min is None else documented.min
    high = max(marks) + reach if documented.max is None else documented.max
    spaced = np.linspace(min(low, high - reach) if documented.min is None else low, high, 101)
    return np.array([*spaced, *(marks * 20 if cells else []), *empty * 20], float)


def number(cell: object) -> float:
    """NaN for text, which the plan's own conditions then refuse in their own words."""
    return float(pd.to_numeric(TRUTHS.get(spelled(cell).lower(), spelled(cell)), errors="coerce"))


def subgroup_columns(plan: Plan) -> list[str]:
    """The columns that pick a hypothesis's subgroup, or that its effect is to depend on."""
    return list(dict.fromkeys(name for it in plan.hypotheses.values() for name in splitting(it)))


def splitting(it: Hypothesis) -> list[str]:
    return [*(condition.column for condition in it.where or []), *filter(None, [it.interaction])]


def in_shares(name: str, kind: ColumnType, shares: dict[str, float], size: int, rng: Generator) -> Any:
    """A column with each level in its share, in a random order."""
    ends, levels = np.cumsum(list(shares.values())), np.array([*map(number, shares)])
    picks = np.searchsorted(ends / ends[-1], (rng.permutation(size) + 0.5) / size)
    if kind == "text" or (kind == "auto" and np.isnan(levels).any()):
        return pd.array(list(shares), "str").take(picks)
    with suppress(ValueError):
        if kind == "time":
            return np.array([Clock().held(time_span(it)[0], name) for it in shares], "datetime64[us]")[picks]
        if not np.isnan(levels).any():
            return levels[picks]
    where, remedy = f"[rehearsal.columns] {name}", "Name values that the column can have."
    raise PlanError.at(where, expected=f"`shares` of {kind}s", found=listed(shares), remedy=remedy)


def with_placeholders(plan: Plan, rows: pd.DataFrame, types: dict[str, ColumnType], rng: Generator) -> pd.DataFrame:
    """The rows with these columns too. A row that would be excluded or break a gate is drawn again."""
    choices = {name: _choices(plan, name, kind) for name, kind in types.items()}

    def drawn(name: str, size: int) -> Any:
        return choices[name].take(rng.integers(0, len(choices[name]), size))

    rows = rows.assign(**{name: drawn(name, len(rows)) for name in choices})
    needs = [(rule, set(roles.inputs(plan, rule.columns))) for rule in constraints.of_plan(plan)]
    ours = [(rule, needed & set(choices)) for rule, needed in needs if needed <= set(rows) and needed & set(choices)]
    left = np.arange(len(rows))
    for _ in range(REDRAWS):
        some, again = rows.iloc[left], np.zeros(len(left), bool)
        for rule, names in ours:
            broken = constraints.breaking(plan, some, [rule])
            for name in sorted(names) if broken.any() else ():
                rows.loc[pd.Index(left[broken]), name] = drawn(name, int(broken.sum()))
            again |= broken
        if not len(left := left[again]):
            break
    return rows


def _choices(plan: Plan, name: str, kind: ColumnType) -> Any:
    rule, marks = roles.event_rules(plan).get(name), _marks(plan, name)
    if name in roles.binary(plan) or (rule and rule.take == "any"):
        return np.array([0.0, 1.0])
    if rule:
        return np.unique([0.0, 1.0, *(max(np.floor(it) + step, 0) for it in marks for step in (0, 1))])
    conditions = [*roles.conditions(plan), *(Condition(column=name, at_least=it) for it in marks)]
    documented = plan.columns.get(name)
    tested = any(it.column == name and it.missing is None for it in conditions)
    if any(it.interaction == name for it in plan.hypotheses.values()) and not (documented and documented.levels):
        # Two levels serve every metric and design, and a slope does not.
        found = options(name, kind, conditions, documented)
        if found.dtype.kind != "f":
            return found[:2]
        if not tested:
            return found[[0, 100]] if documented else np.array([0.0, 1.0])
    if name in _categories(plan) and not tested and not (documented and documented.levels):
        if kind == "auto":
            return options(name, "text", conditions)
        if kind == "number":
            return options(name, kind, [], documented)[::50]
    return options(name, kind, conditions, documented)


def _marks(plan: Plan, name: str) -> list[float]:
    """Numbers that a column must reach: a horizon, and a subgroup's limit on something made from it or from events."""
    wanted = [(it.time, it.horizon) for it in plan.metrics.values() if it.time and it.horizon]
    tests = [condition for it in plan.hypotheses.values() for condition in it.where or []]
    tests += [
        it for column in subgroup_columns(plan) if column in plan.derived for it in plan.derived[column].conditions
    ]
    made = {*roles.event_columns(plan), *(key for key, it in plan.derived.items() if not (it.conditions or it.cross))}
    wanted += [
        (it.column, number(cell)) for it in tests if it.column in made and it.missing is None for cell in it.values
    ]
    return [mark for column, mark in wanted if name in roles.inputs(plan, [column]) and np.isfinite(mark)]


def _categories(plan: Plan) -> set[str]:
    """Columns that are read level by level."""
    found = {name for rule in plan.derived.values() for name in rule.cross or []}
    if plan.segments:
        found |= set(plan.segments.columns)
    if plan.targeting:
        found |= {name for policy in plan.targeting.policies.values() for name in policy.dimensions or []}
        found |= set(plan.targeting.lines)
    return found
