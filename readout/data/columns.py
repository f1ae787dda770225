"""A table's columns as expressions, and the plan's conditions and derivations on them."""

import operator
from dataclasses import dataclass, field
from functools import reduce

import narwhals as nw

from readout.data.clocks import Clock, time_literal
from readout.errors import PlanError
from readout.plan.columns import Cell, Condition, Derived, spelled
from readout.plan.source import ColumnType
from readout.plan.spellings import TRUTHS, cells_equal_to, spellings_of_arms, time_span

MISSING_LEVEL = "(missing)"
COMPARISONS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def number_label(values: nw.Expr) -> nw.Expr:
    """Numbers as text, with no decimal point after a whole one."""
    whole = (values == values.floor()) & (values.abs() < 1e15)
    return nw.when(whole).then(values.cast(nw.Int64).cast(nw.String)).otherwise(values.cast(nw.String))


@dataclass
class Columns:
    """The plan's name for each column of a frame, with its alias there and its type."""

    aliases: dict[str, str] = field(default_factory=dict)
    types: dict[str, ColumnType] = field(default_factory=dict)
    clocks: dict[str, Clock] = field(default_factory=dict)

    def copy(self) -> "Columns":
        return Columns(dict(self.aliases), dict(self.types), self.clocks)

    def add(self, name: str, kind: ColumnType) -> str:
        self.types[name] = kind
        return self.aliases.setdefault(name, f"c{len(self.aliases)}")

    def __getitem__(self, name: str) -> nw.Expr:
        return nw.col(self.aliases[name])

    def label(self, name: str) -> nw.Expr:
        """The column as text, with whole numbers spelled as a plan spells them."""
        if self.types[name] == "text":
            return self[name]
        return number_label(self[name]) if self.types[name] == "number" else self[name].cast(nw.String)

    def holds(self, conditions: list[Condition]) -> nw.Expr:
        """Whether all the conditions hold. It is null where an empty cell leaves that open."""
        return reduce(operator.and_, map(self._holds, conditions))

    def _holds(self, condition: Condition) -> nw.Expr:
        test, value = condition.test
        values = self[condition.column]
        if test == "missing":
            return values.is_null() if value else ~values.is_null()
        options, kind = condition.values, self.types[condition.column]
        try:
            if test in COMPARISONS:
                return self._compared(condition, test, options[0])
            if kind == "time":
                inside = reduce(operator.or_, (values.is_between(*self._span(condition, it)) for it in options))
            elif kind == "text":
                inside = values.is_in([cell for option in options for cell in cells_equal_to(option)])
            else:
                inside = values.is_in([float(TRUTHS.get(spelled(option).lower(), option)) for option in options])
        except ValueError:
            expected = f'a {kind}, since the column "{condition.column}" holds {kind}s or nothing'
            where, found = f'the condition "{condition}"', f'"{spelled(value)}"'
            remedy = 'Change it in plan.toml, or give the column type = "text" and required = false under [columns].'
            raise PlanError.at(where, expected=expected, found=found, remedy=remedy) from None
        return inside if test in ("is_", "one_of") else ~inside

    def _compared(self, condition: Condition, test: str, limit: Cell) -> nw.Expr:
        bound = self._span(condition, limit)[test in ("above", "at_most")] if isinstance(limit, str) else nw.lit(limit)
        held: nw.Expr = COMPARISONS[test](self[condition.column], bound)
        return held

    def _span(self, condition: Condition, time: Cell) -> tuple[nw.Expr, nw.Expr]:
        """The first and last moment of a date or a time, on the column's own clock."""
        clock, where = self.clocks.get(condition.column, Clock()), f'the condition "{condition}"'
        first, last = time_span(spelled(time))
        if clock.written == "offset" and not (first.tzinfo or clock.timezone):
            raise clock.needs_zone(where, "cells with a local offset, and a time in the plan without one")
        return time_literal(clock.held(first, where)), time_literal(clock.held(last, where))

    def respelled(self, name: str, arms: list[str]) -> nw.Expr | None:
        """The column with each arm as the plan spells it. None where no arm has another spelling."""
        others = {arm: cells for arm, cells in spellings_of_arms(arms).items() if cells}
        values = self[name]
        for arm, cells in others.items():
            values = nw.when(self[name].is_in(cells)).then(nw.lit(arm)).otherwise(values)
        return values.alias(self.aliases[name]) if others else None

    def derived(self, rule: Derived) -> tuple[nw.Expr, ColumnType]:
        """A derived column's values and type."""
        return self._derived(rule), rule.makes

    def _derived(self, rule: Derived) -> nw.Expr:
        inputs = [self[name] for name, _ in rule.inputs]
        if rule.cross:
            parts = [nw.concat_str(nw.lit(f"{name}="), self.label(name)) for name in rule.cross]
            return nw.concat_str(parts, separator=", ")
        if rule.cases:
            # An empty cell is not evidence that no case holds.
            settled = nw.all_horizontal(*(~self.holds(case.when) for case in rule.cases), ignore_nulls=False)
            labels = [nw.when(self.holds(case.when)).then(nw.lit(case.label)) for case in rule.cases]
            return nw.coalesce(*labels, nw.when(settled).then(nw.lit(rule.otherwise, nw.String())))
        if rule.when:
            return self.holds(rule.when).cast(nw.Int32).cast(nw.Float64)  # PostgreSQL needs both
        if rule.quotient:
            return nw.when(inputs[1] != 0).then(inputs[0] / inputs[1])
        return reduce(operator.add if rule.sum else operator.mul if rule.product else operator.sub, inputs)
