"""What targeting reads from a plan, in the form that arrays want: arms by position, and costs by arm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from readout.data.split import Holdout
from readout.data.views import Rows
from readout.errors import DataError, PlanError
from readout.plan.schema import Plan
from readout.plan.targeting import Targeting
from readout.stats.hashing import seeded_hash
from readout.stats.resampling import Floats, Ints, Resampling
from readout.stats.samples import tie_breaks


@dataclass(frozen=True)
class Setting:
    plan: Plan

    @cached_property
    def targeting(self) -> Targeting:
        if self.plan.targeting is None:
            raise PlanError("The plan has no [targeting] table. Add one, with `metric` and `features`.")
        return self.plan.targeting

    @property
    def arms(self) -> list[str]:
        return self.plan.design.arms

    @property
    def control(self) -> int:
        return self.arms.index(self.plan.design.control)

    @property
    def treatments(self) -> list[int]:
        return [at for at in range(len(self.arms)) if at != self.control]

    def position(self, arm: str | None) -> int:
        return self.control if arm is None else self.arms.index(arm)

    @property
    def direction(self) -> int:
        return self.plan.metrics[self.targeting.metric].direction

    @property
    def binary(self) -> bool:
        return self.plan.metrics[self.targeting.metric].definition.binary

    @property
    def worth(self) -> float:
        """What one more unit of the metric brings in. Negative where lower is better."""
        return self.direction * self.plan.decision.worth

    def costs(self, each: float | None = None) -> Floats:
        """By arm, the plan's cost of treating one unit, or `each` for every treatment."""
        costs = np.zeros(len(self.arms))
        for at in self.treatments:
            costs[at] = self.plan.decision.cost_of(self.arms[at]) if each is None else each
        return costs

    def affords(self, cost_per_unit: float) -> bool:
        return self.targeting.budget is None or self.targeting.budget.allows(cost_per_unit)

    def tie_break(self, key: Ints) -> Ints:
        return tie_breaks(key, self.plan.seed)

    def resampled_with(self, rows: Rows) -> Ints | None:
        """Each unit's bucket or cluster, where units are not resampled one by one. A bucket holds whole clusters."""
        if not self.targeting.buckets:
            return rows.cluster
        whole = rows.key if rows.cluster is None else rows.cluster
        return np.asarray(seeded_hash(whole, self.plan.seed, "buckets") % self.targeting.buckets)

    def resampling(self, cluster: Ints | None) -> Resampling:
        return Resampling(self.targeting.resamples, self.plan.seed, self.targeting.bootstrap, cluster, self.score_hull)

    @property
    def score_hull(self) -> bool:
        return self.targeting.interval == "score-hull"

    def require(self, rows: Holdout, fewest: int, where: str, remedy: str) -> None:
        """Stop unless every arm has this many units, or clusters."""
        clusters = bool(self.plan.design.error_groups)
        for arm, found in zip(self.arms, rows.assigned(clusters=clusters)[0], strict=True):
            if found < fewest:
                expected = f"at least {fewest} {'clusters' if clusters else self.plan.display.units}"
                raise DataError.at(f'{where}, arm "{arm}"', expected=expected, found=str(found), remedy=remedy)
