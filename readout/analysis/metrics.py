"""A metric as an estimator sees it: some variables of a sample, and a function of their means."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from readout.plan.metrics import MetricKind
from readout.stats import statistics
from readout.stats.statistics import Statistic

# Whatever a sample knows its variables by.
Variables = tuple[Any, ...]


@dataclass(frozen=True)
class Metric:
    kind: MetricKind
    variables: Variables
    quantile: float = 0.5
    """For a kind that is an order statistic."""
    statistic: Statistic | None = None
    """What is estimated, where that is not the difference between the arms."""
    estimator: str = ""
    """That statistic's word in the method's name."""
    ends_early: frozenset[tuple[str, int]] = frozenset()
    """Of a time to an event, each (level, arm) whose follow-up ends before the horizon. All units are the level ""."""

    def at_level(self, label: str) -> "Metric":
        return replace(self, ends_early=frozenset(("", arm) for level, arm in self.ends_early if level == label))

    def ends_early_in(self, arms: Collection[int]) -> bool:
        return any(arm in arms for _, arm in self.ends_early)

    def among_compliers(self, uptake: Any, times_uptake: Variables = (), estimator: str = "wald") -> "Metric":
        """The complier effect. Any kind but an average over units also needs each variable's product with uptake."""
        if self.kind.unit_average:
            return replace(
                self, variables=(*self.variables, uptake), statistic=statistics.wald_ratio, estimator=estimator
            )
        variables = (*self.variables, *times_uptake, uptake)
        return replace(
            self, variables=variables, statistic=statistics.among_compliers(self.kind.level), estimator=estimator
        )

    def first_stage(self) -> "Metric":
        """Of a complier effect: on the same units, the effect on uptake."""
        return replace(self, statistic=statistics.first_stage, estimator="")
