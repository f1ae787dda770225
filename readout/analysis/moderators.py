"""A moderator: the column that an interaction is with."""

from dataclasses import dataclass

from readout.analysis.contrasts import Level
from readout.data.summing import Variable
from readout.data.units import Units
from readout.data.variables import indicator
from readout.errors import PlanError
from readout.plan.inference import Hypothesis
from readout.plan.schema import Plan
from readout.plan.spellings import same_cells

TWO_GROUPS = "Make two groups of it with `when` under [derived]"


@dataclass(frozen=True)
class Moderator:
    variable: Variable
    """The number, or the indicator of the higher level."""
    levels: tuple[Level, ...] = ()
    """The higher and the lower. None for a number with more values."""

    @classmethod
    def of(cls, units: Units, column: str) -> "Moderator":
        if units.columns.types[column] == "number":
            ends = units.profile(column)
            if units.offenders({column: ~units.columns[column].is_in([ends.low, ends.high])})[column][0]:
                return cls(units.variable(column))
            labels = sorted(units.levels(column), key=float)
        else:
            stated = units.plan.columns[column].levels if column in units.plan.columns else None
            order = {cell: at for at, level in enumerate(stated or []) for cell in same_cells(level)}
            labels = sorted(units.levels(column), key=lambda label: order.get(label, 0))
        if len(labels) != 2:
            raise PlanError.at(
                f'interaction = "{column}"',
                expected="a column of two levels, or of numbers",
                found=f"{len(labels):,} level{'s' * (len(labels) != 1)}",
                remedy=f"{TWO_GROUPS}, or test all of its levels under [segments].",
            )
        higher, lower = (Level(column, label, units.level(column) == label) for label in reversed(labels))
        return cls(indicator(str(higher), higher.test), (higher, lower))

    def for_slope(self, plan: Plan, it: Hypothesis) -> Variable:
        """The variable, where one regression on it answers the hypothesis."""
        metric, remedy = plan.metrics[it.metric], f'{TWO_GROUPS}, and leave out adjustment = "additive".'
        where = f'the slope on "{it.interaction}"'
        if not metric.definition.unit_average:
            raise PlanError.at(where, expected="a metric that is a mean over units", found=metric.a_kind, remedy=remedy)
        if plan.design.block_allocation and it.adjustment != "additive":
            found = "`block_allocation`, under which a slope that differs between blocks would pass for an interaction"
            raise PlanError.at(where, expected="one allocation in all blocks", found=found, remedy=f"{TWO_GROUPS}.")
        return self.variable
