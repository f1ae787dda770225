"""The constraints that a plan's exclusions, gates and events put on simulated units, and its derived columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from readout.data.columns import Columns
from readout.plan import roles
from readout.plan.columns import Condition, EventColumn, Implication
from readout.plan.schema import Plan
from readout.stats.moments import Array


@dataclass(frozen=True)
class Constraint:
    """What no simulated unit may do."""

    words: str
    columns: list[str]
    broken: Callable[[Columns], nw.Expr]
    excludes: bool = False


def evaluated(plan: Plan, rows: pd.DataFrame, names: Iterable[str], make: Callable[[Columns], nw.Expr]) -> pd.Series:
    """An expression of the named columns, derived ones too."""
    columns, arrays = Columns(), {}
    for name in roles.inputs(plan, names):
        kind = rows[name].dtype.kind
        alias = columns.add(name, "number" if kind == "f" else "time" if kind == "M" else "text")
        arrays[alias] = pa.array(rows[name], from_pandas=True)
    frame = nw.from_native(pa.table(arrays))
    for name in roles.derivation_order(plan):
        if all(column in columns.aliases for column, _ in plan.derived[name].inputs):
            values, made = columns.derived(plan.derived[name])
            frame = frame.with_columns(values.alias(columns.add(name, made)))
    found: pd.Series = frame.select(found=make(columns)).to_native()["found"].to_pandas()
    return found


def column(plan: Plan, rows: pd.DataFrame, name: str) -> pd.Series:
    return evaluated(plan, rows, [name], lambda columns: columns[name]) if name in plan.derived else rows[name]


def breaking(plan: Plan, rows: pd.DataFrame, rules: Iterable[Constraint]) -> Array:
    found = np.zeros(len(rows), bool)
    for rule in rules:
        found |= evaluated(plan, rows, rule.columns, rule.broken).to_numpy(bool, na_value=False)
    return found


def holding(plan: Plan, rows: pd.DataFrame, conditions: list[Condition]) -> Array:
    return breaking(plan, rows, [_matching("", conditions)])


def _implication(it: Implication) -> Constraint:
    names = [condition.column for condition in it.if_ + it.then]
    return Constraint(str(it), names, lambda columns: columns.holds(it.if_) & ~columns.holds(it.then))


def _covers(whole: EventColumn, part: EventColumn) -> bool:
    """Whether the one takes in every event that the other does."""
    in_window = whole.start <= part.start and part.end <= whole.end
    return in_window and all(it in (part.where or []) for it in whole.where or [])


def nested(plan: Plan, name: str) -> bool:
    """Whether it is a column of events that takes in more, or fewer, of the same events than another."""
    tables = (it.columns for it in plan.events.values() if name in it.columns)
    return any(_covers(it[name], other) != _covers(other, it[name]) for it in tables for other in it.values())


def implications(plan: Plan) -> Iterator[Constraint]:
    """The plan's own, and that a count or an `any` is above zero wherever a column of some of its events is not."""
    yield from map(_implication, plan.gates.implications)
    for events in plan.events.values():
        for (name, part), (other, whole) in permutations(events.columns.items(), 2):
            if whole.take in ("count", "any") and _covers(whole, part):
                if_, then = Condition(column=name, is_not=0), Condition(column=other, above=0)
                yield _implication(Implication.model_validate({"if": if_, "then": then}))


def of_plan(plan: Plan) -> Iterator[Constraint]:
    """The exclusions, and then every gate that one row can break."""
    for exclusion in plan.exclusions:
        if when := exclusion.when:
            yield _matching(f'the exclusion "{exclusion.name}"', when)
    yield from implications(plan)
    for name in roles.required(plan):
        yield _only(Condition(column=name, missing=False))
    for name in roles.binary(plan):
        yield _only(Condition(column=name, one_of=[0.0, 1.0]))
    for time in dict.fromkeys(it.time for it in plan.metrics.values() if it.time):
        yield _only(Condition(column=time, at_least=0))
    for name, it in plan.columns.items():
        if it.min is not None:
            yield _only(Condition(column=name, at_least=it.min))
        if it.max is not None:
            yield _only(Condition(column=name, at_most=it.max))
        if it.levels and name not in roles.design_columns(plan):
            yield _only(Condition(column=name, one_of=list(it.levels)))


def _matching(words: str, when: list[Condition]) -> Constraint:
    return Constraint(words, [it.column for it in when], lambda it: it.holds(when), excludes=True)


def _only(condition: Condition) -> Constraint:
    name = condition.column
    if condition.missing is not None:
        return Constraint(str(condition), [name], lambda columns: ~columns.holds([condition]))
    return Constraint(str(condition), [name], lambda columns: ~columns.holds([condition]) & ~columns[name].is_null())
