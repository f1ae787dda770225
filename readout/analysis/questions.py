"""The question that an estimate answers, and how a fit becomes the `Estimate` that the record holds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from readout.analysis.adjustments import Moderated
from readout.analysis.estimate import Estimation
from readout.analysis.timing import Timing
from readout.plan.estimators import registered
from readout.plan.schema import Plan
from readout.results.estimates import Estimate, MaybeEstimate, NotEstimable, Role, Scale
from readout.stats.fits import Fit, Proportions, Studentized, p_value, widened_alpha
from readout.stats.lifts import Fieller

ENDS_EARLY = "follow-up ends before the horizon in an arm, or in its part of a block, so it needs a shorter `horizon`"
SIDES = {"two-sided": 0, "better": 1, "worse": -1}
PROPER_NAMES = {
    **{
        name: name.title()
        for name in ("anderson-rubin", "cox", "fieller", "lee", "lin", "newcombe", "pocock", "wald", "welch")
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
    relative: bool = False
    """Whether the answer is the lift."""
    counted: bool = False
    """Whether the answer gives its numbers of units."""

    @classmethod
    def of(cls, plan: Plan, hypothesis: str, alpha: float, timing: Timing) -> "Question":
        it = plan.hypotheses[hypothesis]
        side = SIDES[it.alternative] * plan.metrics[it.metric].direction
        # A one-sided test at alpha reads one end of the interval that misses by alpha at each end.
        missing = min(alpha * (1 + abs(side)), 0.99)
        now = timing.nominal_alpha(plan, missing)
        question = cls(plan, hypothesis, it.metric, it.treatment, it.versus, it.role, now, 1 - missing, side)
        population = plan.population(it.metric, plan.subgroup(it)) if it.where else None
        return replace(question, scope=timing.scope, population=population, counted=True)

    def sensitivity(self, name: str) -> "Question":
        """For an estimate that stands beside the main one."""
        return replace(self, id=f"{self.id}.{name}", role="secondary" if self.role == "primary" else self.role)

    @property
    def _figure(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("id", "metric", "treatment", "versus", "role")}

    def impossible(self, reason: str) -> NotEstimable:
        return NotEstimable(**self._figure, reason=reason)

    def answer(self, found: Estimation, *, fraction: bool = False, **estimand: str) -> MaybeEstimate:
        if self.relative:
            return self._relative(found, **estimand)
        if reason := next(filter(None, map(_obstacle, found.parts)), None):
            return self.impossible(reason)
        plain = found.model.contrast.plain and len(found.parts) == 1 and found.model.adjustment.name != Moderated.name
        bounded = plain and found.model.metric.kind.binary and not (fraction or estimand)
        scale: Scale = "fraction" if fraction else "metric"
        return self.with_counts(self.estimate(found.fit, found.name, scale, within_one=bounded, **estimand), found)

    def with_counts(self, answer: MaybeEstimate, found: Estimation) -> MaybeEstimate:
        if not (self.counted and isinstance(answer, Estimate)):
            return answer
        n, favoured = (
            np.sum([it.model.cells.n.sum(0) for it in found.parts], 0),
            np.array(found.model.contrast.weights) > 0,
        )
        return answer.model_copy(update={"n_treatment": int(n[favoured].sum()), "n_versus": int(n[~favoured].sum())})

    def lift(self, found: Estimation, **estimand: str) -> MaybeEstimate:
        """With no p-value. The test is the difference's, and a second for the same null would only invite a choice."""
        model = found.model
        if reason := _obstacle(found):
            return self.impossible(reason)
        if not model.metric.kind.order_statistic:
            base = model.delta_method(model.baseline).plain()
            if not abs(base.estimate) > np.nan_to_num(base.limits(self.alpha)[1] - base.estimate):
                return self.impossible("the baseline's interval includes zero")
        fit, name = found.lift(tested=self.relative)
        lift = self.estimate(fit, name, "fraction", within_one=False, unit="as a share of the baseline", **estimand)
        if not isinstance(lift, Estimate):
            return lift
        se = lift.se
        if (
            isinstance(fit, Fieller)
            and (model.regression or model.metric.kind.censored)
            and (self.relative or not self.plan.first_defaults)
        ):
            # As its limits do, the standard error allows for fitted slopes.
            se = finite(fit.se * fit.inflation) or None
        return self.with_counts(lift.model_copy(update={"p_value": None, "se": se}), found)

    def _relative(self, found: Estimation, **estimand: str) -> MaybeEstimate:
        if not isinstance(lift := self.lift(found, **estimand), Estimate):
            return lift
        return lift.model_copy(update={"method": f"relative {registered(found.name)}", "p_value": self._p(found.fit)})

    def _p(self, fit: Fit) -> float | None:
        # A p-value read at several looks is not what it claims to be, so there the limits speak alone.
        return None if self.plan.looks else finite(p_value(fit, self.side, self.widened_by))

    def estimate(
        self, fit: Fit, method: str, scale: Scale = "metric", *, within_one: bool = False, **estimand: str
    ) -> MaybeEstimate:
        """For a ratio, the fit is of its logarithm. Limits are kept `within_one` of zero for two proportions."""
        value, (lower, upper) = float(fit.estimate), map(float, fit.limits(widened_alpha(self.alpha, self.widened_by)))
        se, df = (float(fit.se), float(fit.df)) if isinstance(fit, Studentized) else (np.nan, np.nan)
        if scale == "ratio":
            with np.errstate(over="ignore"):
                value, lower, upper = np.exp([value, lower, upper]).tolist()
        if se == 0 and not lower < upper:
            return self.impossible(f"the difference is {value:.6g}, but its variance is zero, so it has no interval")
        if not np.isfinite([value, lower, upper]).all():
            return self.impossible("too few units, or too few distinct values, for an interval")
        metric = self.plan.metrics[self.metric]
        if within_one:
            lower, upper = np.clip([lower, upper], min(-1, value), max(1, value)).tolist()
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
            scale=scale,
            estimate=value,
            lower=lower,
            upper=upper,
            level=self.level,
            se=finite(fit.se if isinstance(fit, Proportions) else se) or None,
            df=finite(df),
            p_value=self._p(fit),
        )


def _obstacle(found: Estimation) -> str | None:
    model = found.model
    if model.metric.ends_early_in(model.contrast.arms):
        return ENDS_EARLY
    if model.regression and model.regression.overfitted:
        way = "fewer columns" + ("" if model.regression.common_slopes else ', or `adjustment = "additive"`')
        return f"there are too few clusters for these covariates, so it needs {way}"
    if model.regression and model.regression.moderated and model.regression.exhausted:
        return "its covariates use up too much of the sample, so it needs fewer columns"
    if found.method.too_few_events(model):
        return "too few events: one arm has none, and is too small for that to say anything"
    return None


def finite(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None
