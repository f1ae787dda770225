"""One comparison of two arms: from moments to a fit by the plan's method, and from a fit to an Estimate."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from readout.plan.estimators import registered
from readout.plan.inference import Metric
from readout.plan.schema import Plan
from readout.results.estimates import Attempt, Estimate, NotEstimable, Role
from readout.stats import statistics
from readout.stats.designs import Layout
from readout.stats.fits import Fit, Proportions, Studentized, p_value
from readout.stats.moments import Moments

PROPER_NAMES = {
    **{name: name.title() for name in ("fieller", "lin", "newcombe", "pocock", "wald", "welch")},
    **{name: name.upper() for name in ("cr2", "cuped", "hc3", "mover")},
    "obrien-fleming": "O'Brien-Fleming",
}


def _in_prose(method: str) -> str:
    return " ".join(PROPER_NAMES.get(word, word) for word in method.split())


def level_of(metric: Metric) -> statistics.Level:
    return statistics.ratio if metric.kind == "ratio" else statistics.mean


def by_method(fit: Studentized, method: str) -> Studentized:
    return fit if method == "skew-corrected" else fit.plain()


def difference(metric: Metric, method: str, cells: Moments, layout: Layout) -> Fit:
    """The metric's difference between two arms, from its moments by (..., cell, arm)."""
    if method == "newcombe":
        arms = cells.pooled(-2)
        return Proportions(np.rint(arms.mean[..., 0] * arms.n), arms.n)
    return by_method(layout.fit(cells, statistics.difference(level_of(metric))), method)


@dataclass(frozen=True)
class Contrast:
    """The question that a group of estimates share."""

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

    def beside(self, name: str) -> "Contrast":
        return replace(self, id=f"{self.id}.{name}", role="secondary" if self.role == "primary" else self.role)

    @property
    def _figure(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("id", "metric", "treatment", "versus", "role")}

    def impossible(self, reason: str) -> NotEstimable:
        return NotEstimable(**self._figure, reason=reason)

    def estimate(self, fit: Fit, method: str, *, fraction: bool = False, **estimand: str) -> Attempt:
        value, (lower, upper) = float(fit.estimate), map(float, fit.limits(self.alpha))
        se, df = (float(fit.se), float(fit.df)) if isinstance(fit, Studentized) else (np.nan, np.nan)
        if se == 0:
            return self.impossible(f"the difference is {value:.6g}, but its variance is zero, so it has no interval")
        if not np.isfinite([value, lower, upper]).all():
            return self.impossible("too few units, or too few distinct values, for an interval")
        metric = self.plan.metrics[self.metric]
        if metric.kind == "proportion" and not (fraction or estimand):
            lower, upper = np.clip([lower, upper], min(-1, value), max(1, value)).tolist()
        # A p-value read at several looks is not what it claims to be, so there the limits speak alone.
        p = np.nan if self.plan.looks else float(p_value(fit, self.side))
        sequential = f" {self.plan.looks.method}" if self.plan.looks else ""
        fields = {"interval": f"{self.level * 100:.4g}% {_in_prose(method + sequential)} interval"}
        fields |= {"population": self.population} if self.population else {}
        if metric.kind in ("ratio", "quantile"):
            fields["unit"] = f"per {metric.denominator}" if metric.denominator else f"at quantile {metric.quantile:g}"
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
            se=finite(se),
            df=finite(df),
            p_value=finite(p),
        )


def finite(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None
