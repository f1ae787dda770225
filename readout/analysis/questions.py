"""The question that an estimate answers, and how a fit becomes the `Estimate` that the record holds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from readout.analysis.estimate import Estimation
from readout.analysis.timing import Timing
from readout.plan.estimators import registered
from readout.plan.schema import Plan
from readout.results.estimates import Estimate, MaybeEstimate, NotEstimable, Role
from readout.stats.fits import Fit, Studentized, p_value, widened_alpha

SIDES = {"two-sided": 0, "better": 1, "worse": -1}
PROPER_NAMES = {
    **{
        name: name.title()
        for name in ("anderson-rubin", "fieller", "lee", "lin", "newcombe", "pocock", "wald", "welch")
    },
    **{name: name.upper() for name in ("cr2", "cuped", "hc3", "mover")},
    "obrien-fleming": "O'Brien-Fleming",
}


def _in_prose(method: str) -> str:
    return " ".join(PROPER_NAMES.get(word, word) for word in method.split())


@dataclass(frozen=True)
class Question:
    """What a group of estimates share: their metric, arms and confidence level."""

    plan: Plan
    id: str
    metric: str
    treatment: str
    versus: str
    role: Role
    alpha: float
    """What the interval may miss by, at this look."""
    level: float
    """What the interval holds, over all looks."""
    side: int = 0
    population: str | None = None
    scope: str | None = None
    widened_by: float = 1.0
    """The factor that calibration has put on the critical value."""

    @classmethod
    def of(cls, plan: Plan, hypothesis: str, alpha: float, timing: Timing) -> "Question":
        it = plan.hypotheses[hypothesis]
        side = SIDES[it.alternative] * plan.metrics[it.metric].direction
        # A one-sided test at alpha reads one end of the interval that misses by alpha at each end.
        missing = min(alpha * (1 + abs(side)), 0.99)
        now = timing.nominal_alpha(plan, missing)
        question = cls(plan, hypothesis, it.metric, it.treatment, it.versus, it.role, now, 1 - missing, side)
        return replace(question, scope=timing.scope)

    def sensitivity(self, name: str) -> "Question":
        """For an estimate that stands beside the main one."""
        return replace(self, id=f"{self.id}.{name}", role="secondary" if self.role == "primary" else self.role)

    @property
    def _figure(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("id", "metric", "treatment", "versus", "role")}

    def impossible(self, reason: str) -> NotEstimable:
        return NotEstimable(**self._figure, reason=reason)

    def answer(self, found: Estimation, *, fraction: bool = False, **estimand: str) -> MaybeEstimate:
        if found.model.regression and found.model.regression.overfitted:
            way = "fewer columns" + ("" if found.model.regression.common_slopes else ', or `adjustment = "additive"`')
            return self.impossible(f"there are too few clusters for these covariates, so it needs {way}")
        if found.method.too_few_events(found.model):
            return self.impossible("too few events: one arm has none, and is too small for that to say anything")
        return self.estimate(found.fit, found.name, fraction=fraction, **estimand)

    def estimate(self, fit: Fit, method: str, *, fraction: bool = False, **estimand: str) -> MaybeEstimate:
        value, (lower, upper) = float(fit.estimate), map(float, fit.limits(widened_alpha(self.alpha, self.widened_by)))
        se, df = (float(fit.se), float(fit.df)) if isinstance(fit, Studentized) else (np.nan, np.nan)
        # Blocks' weights can leave rounding noise where the arms are constant.
        if (se == 0 and not lower < upper) or 0 < se < 1e-14 * abs(value):
            return self.impossible(f"the difference is {value:.6g}, but its variance is zero, so it has no interval")
        if not np.isfinite([value, lower, upper]).all():
            return self.impossible("too few units, or too few distinct values, for an interval")
        metric = self.plan.metrics[self.metric]
        if metric.definition.binary and not (fraction or estimand):
            lower, upper = np.clip([lower, upper], min(-1, value), max(1, value)).tolist()
        # A p-value read at several looks is not what it claims to be, so there the limits speak alone.
        p = np.nan if self.plan.looks else float(p_value(fit, self.side, self.widened_by))
        looks = f" {self.plan.looks.method}" if self.plan.looks else ""
        widened = ", widened by calibration" if self.widened_by > 1 else ""
        fields = {"interval": f"{self.level * 100:.4g}% {_in_prose(method + looks)} interval{widened}"}
        fields |= {"population": self.population} if self.population else {}
        fields |= {"scope": self.scope} if self.scope else {}
        fields |= {"unit": metric.unit} if metric.unit else {}
        return Estimate(
            **self._figure,
            estimand=self.plan.estimand(self.metric, self.treatment, self.versus, method).model_copy(
                update=fields | estimand
            ),
            method=registered(method),
            scale="fraction" if fraction else "metric",
            estimate=value,
            lower=lower,
            upper=upper,
            level=self.level,
            se=finite(se) or None,
            df=finite(df),
            p_value=finite(p),
        )


def finite(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None
