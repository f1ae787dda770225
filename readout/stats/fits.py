"""From an estimate to its confidence interval and p-value. Every method is vectorised over any leading axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from scipy import special

from readout.stats.moments import Array, divide

WIDEST_Z = 38.0
Mapped = TypeVar("Mapped", bound="Studentized")


class Fit(Protocol):
    """NaN in the limits marks what cannot be estimated."""

    @property
    def estimate(self) -> Array: ...

    def limits(self, alpha: float) -> tuple[Array, Array]:
        """The interval that misses by alpha / 2 on each side."""

    def tails(self) -> tuple[Array, Array]:
        """The one-sided p-values against an effect below zero, and against one above."""


def p_value(fit: Fit, side: int = 0, widened_by: float = 1) -> Array:
    """Two-sided where `side` is 0; else against an effect of that sign."""
    below, above = (p_after_widening(tail, widened_by) for tail in fit.tails())
    return np.asarray(np.minimum(1, 2 * np.minimum(below, above)) if side == 0 else above if side > 0 else below)


def critical_value(clear_of_zero: Callable[[Array], Array], like: Array) -> Array:
    """By bisection, the largest at which an interval still leaves zero out."""
    inside, outside = np.zeros_like(like), np.full_like(like, WIDEST_Z)
    for _ in range(60):
        middle = (inside + outside) / 2
        clear = clear_of_zero(middle)
        inside, outside = np.where(clear, middle, inside), np.where(clear, outside, middle)
    return inside


def hall(t: Array, skew: Array) -> Array:
    """Hall's (1992) monotone transformation, which takes the skew out of a t statistic."""
    bend = skew * t
    return np.asarray(t * (1 + bend / 3 + bend * bend / 27) + skew / 6)


def inverse_hall(h: Array, skew: Array) -> Array:
    shifted = h - skew / 6
    root = np.cbrt(1 + skew * shifted)
    # The same as 3 (root - 1) / skew, without the division by a skew near zero.
    return np.asarray(3 * shifted / (root * root + root + 1))


@dataclass(frozen=True)
class Studentized:
    """An estimate over its standard error, on Student's t after Hall's transformation.

    With no `skew` the transformation does nothing, and this is Welch's test.
    """

    estimate: Array
    se: Array
    df: Array
    skew: Array
    """The estimate's skewness if the arms share one shape."""
    own_skew: Array
    """The same from each arm's own shape: too noisy to lead, but it shows where the arms' shapes differ."""
    scores: Array | None = field(default=None, kw_only=True)
    """With clusters, the terms whose squares sum to the variance, as `Variance` has them."""

    @staticmethod
    def stacked(fits: Sequence["Studentized"]) -> "Studentized":
        """On a new last axis."""
        axis = np.ndim(fits[0].estimate)
        return _mapped(lambda *values: np.stack(values, axis), *fits)

    def __getitem__(self, at: Any) -> Self:
        return _mapped(lambda values: values[at], self)

    def plain(self) -> "Studentized":
        return Studentized(self.estimate, self.se, self.df, np.zeros_like(self.skew), self.own_skew, scores=self.scores)

    def normal(self) -> "Studentized":
        return replace(self.plain(), df=np.full_like(self.df, np.inf))

    @property
    def skews(self) -> tuple[Array, Array]:
        """For the lower limit and the upper. Skew moves one out and one in: in only as far as `own_skew` agrees."""
        agreed = np.clip(self.own_skew, np.minimum(self.skew, 0), np.maximum(self.skew, 0))
        return np.minimum(self.skew, agreed), np.maximum(self.skew, agreed)

    def reach(self, critical: Array) -> tuple[Array, Array]:
        """How far below and above the estimate the limits lie, at this quantile of Student's t."""
        se, (low, high) = np.where(self.se > 0, self.se, np.nan), self.skews
        return se * inverse_hall(critical, low), -se * inverse_hall(-critical, high)

    def statistic(self, effect: Array | float = 0.0) -> Array:
        """The estimate's distance above this effect, on the scale of Student's t."""
        t, (low, high) = divide(self.estimate - effect, self.se), self.skews
        return np.asarray(np.maximum(hall(t, low), 0) + np.minimum(hall(t, high), 0))

    def limits(self, alpha: float) -> tuple[Array, Array]:
        below, above = self.reach(-special.stdtrit(self.df, alpha / 2))
        return self.estimate - below, self.estimate + above

    def tails(self) -> tuple[Array, Array]:
        t, (low, high) = divide(self.estimate, self.se), self.skews
        return special.stdtr(self.df, hall(t, high)), special.stdtr(self.df, -hall(t, low))


def _mapped(function: Callable[..., Array], first: Mapped, *others: Mapped) -> Mapped:
    """A fit like the first, with the function of the fits' arrays in place of each. It has no scores."""
    changes: dict[str, Any] = {}
    for name in (it.name for it in fields(first)):
        values = [getattr(it, name) for it in (first, *others)]
        nested = is_dataclass(values[0])
        changes[name] = None if name == "scores" else _mapped(function, *values) if nested else function(*values)
    return replace(first, **changes)


def widened_alpha(alpha: Any, factor: float) -> Any:
    """The two-sided error rate whose normal critical value is this many times that of `alpha`."""
    return alpha if factor == 1 else 2 * special.ndtr(np.maximum(factor * special.ndtri(alpha / 2), -30))


def p_after_widening(p: Any, factor: float) -> Any:
    """A one-sided p-value, to go with the limits at `widened_alpha`."""
    return p if factor == 1 else special.ndtr(special.ndtri(p) / factor)


def wilson(successes: Array, n: Array, alpha: float) -> tuple[Array, Array]:
    z = -special.ndtri(alpha / 2)
    centre = successes + z * z / 2
    half = z * np.sqrt(divide(successes * (n - successes), n) + z * z / 4)
    return np.clip((centre - half) / (n + z * z), 0, 1), np.clip((centre + half) / (n + z * z), 0, 1)


def combined_limits(value: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Limits of a difference from those of its two terms on the last axis, by recovering each side's variance."""
    down, up = value - lower, upper - value
    difference = value[..., 0] - value[..., 1]
    return (
        difference - np.sqrt(down[..., 0] ** 2 + up[..., 1] ** 2),
        difference + np.sqrt(up[..., 0] ** 2 + down[..., 1] ** 2),
    )


@dataclass(frozen=True)
class Proportions:
    """Newcombe's (1998) hybrid score interval and the pooled z-test. The last axis is (treatment, versus)."""

    successes: Array
    n: Array

    @property
    def estimate(self) -> Array:
        rates = divide(self.successes, self.n)
        return np.asarray(rates[..., 0] - rates[..., 1])

    @property
    def se(self) -> Array:
        """Wald's, which the limits do not use."""
        return np.asarray(np.sqrt(divide(self.successes * (self.n - self.successes), self.n**3).sum(-1)))

    def limits(self, alpha: float) -> tuple[Array, Array]:
        return combined_limits(divide(self.successes, self.n), *wilson(self.successes, self.n, alpha))

    def tails(self) -> tuple[Array, Array]:
        pooled = divide(self.successes.sum(-1), self.n.sum(-1))
        z = divide(self.estimate, np.sqrt(pooled * (1 - pooled) * divide(1, self.n).sum(-1)))
        return special.ndtr(z), special.ndtr(-z)
