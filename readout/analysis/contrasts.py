"""What is compared: weights over arms, among all units or across two levels of a column."""

from dataclasses import dataclass, field, replace

import narwhals as nw

from readout.analysis.metrics import Metric
from readout.data import variables
from readout.plan.inference import Design, Hypothesis
from readout.stats.moments import Moments
from readout.stats.statistics import TWO_ARMS, Weights


@dataclass(frozen=True)
class Level:
    """The units that have one value of a column."""

    column: str
    label: str
    test: nw.Expr = field(compare=False)

    def __str__(self) -> str:
        return f"{self.column} is {self.label}"

    def of(self, metric: Metric) -> Metric:
        """The metric, with no value outside this level."""
        within = tuple(variables.among(it, str(self), self.test) for it in metric.variables)
        return replace(metric.at_level(self.label), variables=within)


@dataclass(frozen=True)
class Contrast:
    arms: tuple[int, ...] = (0, 1)
    """Their positions among a sample's arms."""
    weights: Weights = TWO_ARMS
    across: tuple[Level, ...] = ()
    """For an interaction, two levels: the contrast within the first, less that within the second."""

    @classmethod
    def of(cls, design: Design, treatment: str, versus: str) -> "Contrast":
        return cls((design.arms.index(treatment), design.arms.index(versus)))

    @classmethod
    def tested(cls, design: Design, it: Hypothesis) -> "Contrast":
        return cls(tuple(map(design.arms.index, it.weights)), tuple(it.weights.values()))

    @property
    def plain(self) -> bool:
        """Whether it is one arm less another."""
        return self.weights == TWO_ARMS and not self.across

    def parts(self, metric: Metric) -> list[Metric]:
        """The metric within each group of units that is fitted apart."""
        return [level.of(metric) for level in self.across] or [metric]

    def cells(self, all_arms: Moments) -> Moments:
        """From moments by (..., cell, arm), those of its own arms, in their order."""
        return all_arms if self.arms == tuple(range(all_arms.n.shape[-1])) else all_arms[..., list(self.arms)]
