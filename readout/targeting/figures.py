"""From resampled numbers to the record's estimates and curves, in the plan's words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from readout.plan.estimators import registered
from readout.results.estimates import Curve, Estimand, Estimate, MaybeEstimate, NotEstimable, Role, Scale
from readout.stats.resampling import Floats, Replicates
from readout.targeting.setting import Setting

ONE_ARM_ONLY = "It holds one arm only, or too few units of the other for an interval."


@dataclass(frozen=True)
class Question:
    """What a group of figures share: an id's stem, an estimand and a unit."""

    setting: Setting
    stem: str
    treatment: str
    versus: str
    role: Role = "pre-specified exploratory"
    scale: Scale = "metric"
    factor: float = 1
    """From the numbers that are passed in to the unit that the estimand names."""
    words: dict[str, str] = field(default_factory=dict)
    """Fields of the estimand that differ from those of the whole holdout."""

    def worded(self, **words: str) -> "Question":
        return replace(self, words=self.words | words)

    @property
    def bootstrap(self) -> str:
        scheme = "Poisson" if self.setting.targeting.bootstrap == "poisson" else "percentile"
        return f"{self._bucketed}{scheme} bootstrap{self._hull}"

    @property
    def _hull(self) -> str:
        return " score-hull" if self.setting.score_hull else ""

    @property
    def _bucketed(self) -> str:
        return "bucketed " if self.setting.targeting.buckets else ""

    @property
    def estimand(self) -> Estimand:
        words = {
            "metric": self.setting.targeting.metric,
            "intervention": self.treatment,
            "baseline": self.versus,
            "method": self.bootstrap,
            "scope": "the holdout",
        }
        return self.setting.plan.estimand(**words | self.words)

    def figure(self, name: str) -> dict[str, Any]:
        metric = self.setting.targeting.metric
        return {"id": f"{self.stem}.{name}", "metric": metric, "treatment": self.treatment, "versus": self.versus}

    def between(self, name: str, method: str, numbers: Sequence[float], truth: float | Floats | None) -> Estimate:
        """From an estimate and its lower and upper limit."""
        point, lower, upper = (float(number) * self.factor + 0.0 for number in numbers)
        return Estimate(
            **self.figure(name),
            role=self.role,
            estimand=self.estimand,
            method=registered(self._bucketed + method + self._hull),
            scale=self.scale,
            estimate=point,
            lower=lower,
            upper=upper,
            level=self.setting.plan.level,
            truth=None if truth is None else float(truth) * self.factor + 0.0,
        )

    def estimate(self, name: str, method: str, drawn: Replicates, truth: float | Floats | None) -> Estimate:
        lower, upper = drawn.limits(self.setting.plan.level)
        return self.between(name, method, (float(drawn.point), float(lower), float(upper)), truth)

    def attempt(
        self, name: str, method: str, drawn: Replicates, truth: Floats | None, *, may_be_exact: bool = False
    ) -> MaybeEstimate:
        lower, upper = drawn.limits(self.setting.plan.level)
        if np.isnan(lower):
            return self.not_estimable(name, ONE_ARM_ONLY)
        if lower == upper and not may_be_exact:
            return self.not_estimable(name, "The outcome does not vary within its arms, so there is no interval.")
        return self.between(name, method, (float(drawn.point), float(lower), float(upper)), truth)

    def not_estimable(self, name: str, reason: str) -> NotEstimable:
        return NotEstimable(**self.figure(name), role=self.role, reason=reason)

    def curve(self, name: str, x: Sequence[float], drawn: Replicates, truth: Floats | None) -> Curve:
        lower, upper = drawn.limits(self.setting.plan.level)
        undefined = np.isnan(lower)

        def listed(values: Floats) -> list[float | None]:
            scaled = (values * self.factor + 0.0).tolist()
            return [None if missing else value for missing, value in zip(undefined, scaled, strict=True)]

        return Curve(
            id=f"{self.stem}.{name}",
            estimand=self.estimand,
            role=self.role,
            scale=self.scale,
            level=self.setting.plan.level,
            x=[float(at) for at in x],
            estimate=listed(drawn.point),
            lower=listed(lower),
            upper=listed(upper),
            truth=None if truth is None or np.isnan(truth).any() else (truth * self.factor + 0.0).tolist(),
            reason=ONE_ARM_ONLY if undefined.any() else None,
        )


def ranking_stem(setting: Setting, ranking: str, arm: int) -> str:
    return f"ranking.{ranking}" + (f".{setting.arms[arm]}" if len(setting.treatments) > 1 else "")
