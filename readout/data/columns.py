"""A table's columns as expressions, and the plan's conditions and derivations on them."""

import operator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import reduce
from typing import Any

import narwhals as nw

from readout.errors import PlanError
from readout.plan.columns import Cell, Condition, Derived, spelled
from readout.plan.source import ColumnType

MISSING_LEVEL = "(missing)"
COMPARISONS = {
    "is_": operator.eq,
    "is_not": operator.ne,
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}
TRUTH_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def utc(text: str, where: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        expected = 'a number without quotes, or a time such as "2026-03-01" or "2026-03-01T09:00Z"'
        raise PlanError.at(where, expected=expected, found=f'"{text}"', remedy="Change it in plan.toml.") from None
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time


def number_label(values: nw.Expr) -> nw.Expr:
    whole = (values == values.floor()) & (values.abs() < 1e15)
    return nw.when(whole).then(values.cast(nw.Int64).cast(nw.String)).otherwise(values.cast(nw.String))


@dataclass
class Columns:
    aliases: dict[str, str] = field(default_factory=dict)
    types: dict[str, ColumnType] = field(default_factory=dict)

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
        """Null where an empty cell leaves it open."""
        return reduce(operator.and_, map(self._holds, conditions))

    def _holds(self, condition: Condition) -> nw.Expr:
        test, value = condition.test
        values = self[condition.column]
        if test == "missing":
            return values.is_null() if value else ~values.is_null()
        if isinstance(value, list):
            inside = values.is_in([self._literal(condition, option) for option in value])
            return inside if test == "one_of" else ~inside
        held: nw.Expr = COMPARISONS[test](values, nw.lit(self._literal(condition, value)))
        return held

    def _literal(self, condition: Condition, value: Cell) -> Any:
        kind, where = self.types[condition.column], f'the condition "{condition}"'
        if kind == "text":
            return spelled(value)
        if kind == "time":
            return utc(spelled(value), where)
        try:
            return float(TRUTH_WORDS.get(spelled(value).lower(), value))
        except ValueError:
            expected = f'a number, since the column "{condition.column}" holds numbers'
            raise PlanError.at(where, expected=expected, found=f'"{value}"', remedy="Change it in plan.toml.") from None

    def derived(self, rule: Derived) -> tuple[nw.Expr, ColumnType]:
        inputs = [self[name] for name, _ in rule.inputs]
        if rule.cross:
            parts = [nw.concat_str(nw.lit(f"{name}="), self.label(name)) for name in rule.cross]
            return nw.concat_str(parts, separator=", "), "text"
        if rule.cases:
            label = nw.lit(rule.otherwise, nw.String())
            for case in reversed(rule.cases):
                label = nw.when(self.holds(case.when)).then(nw.lit(case.label)).otherwise(label)
            return label, "text"
        if rule.when:
            return self.holds(rule.when).cast(nw.Float64), "number"
        if rule.quotient:
            return nw.when(inputs[1] != 0).then(inputs[0] / inputs[1]), "number"
        return reduce(operator.add if rule.sum else operator.mul if rule.product else operator.sub, inputs), "number"
