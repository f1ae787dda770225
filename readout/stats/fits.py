"""From an estimate to its confidence interval and p-value. Every method is vectorised over any leading axes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from scipy import special

from readout.stats.moments import Array, divide


class Fit(Protocol):
    """NaN in the limits marks what cannot be estimated."""

    @property
    def estimate(self) -> Array: ...

    def limits(self, alpha: float) -> tuple[Array, Array]:
        """The interval that misses by alpha / 2 on each side."""

    def tails(self) -> tuple[Array, Array]:
        """The one-sided p-values against an effect below zero, and against one above."""


def p_value(fit: Fit, side: int = 0) -> Array:
    """Two-sided where `side` is 0; else against an effect of that sign."""
    below, above = fit.tails()
    return np.minimum(1, 2 * np.minimum(below, above)) if side == 0 else above if side > 0 else below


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

    @classmethod
    def stacked(cls, fits: Sequence["Studentized"]) -> "Studentized":
        """On a new last axis."""
        names = ("estimate", "se", "df", "skew", "own_skew")
        return cls(*(np.stack([getattr(fit, name) for fit in fits], -1) for name in names))

    def __getitem__(self, at: Any) -> "Studentized":
        return Studentized(self.estimate[at], self.se[at], self.df[at], self.skew[at], self.own_skew[at])

    def plain(self) -> "Studentized":
        return replace(self, skew=np.zeros_like(self.skew))

    def normal(self) -> "Studentized":
        return replace(self.plain(), df=np.full_like(self.df, np.inf))

    @property
    def skews(self) -> tuple[Array, Array]:
        """For the lower limit and the upper. Skew moves one out and one in: in only as far as `own_skew` agrees."""
        agreed = np.clip(self.own_skew, np.minimum(self.skew, 0), np.maximum(self.skew, 0))
        return np.minimum(self.skew, agreed), np.maximum(self.skew, agreed)

    def critical(self, alpha: float) -> tuple[Array, Array]:
        """The values of (estimate - effect) / se at the lower limit and the upper."""
        quantile, (low, high) = -special.stdtrit(self.df, alpha / 2), self.skews
        return inverse_hall(quantile, low), inverse_hall(-quantile, high)

    def limits(self, alpha: float) -> tuple[Array, Array]:
        se, (low, high) = np.where(self.se > 0, self.se, np.nan), self.critical(alpha)
        return self.estimate - se * low, self.estimate - se * high

    def tails(self) -> tuple[Array, Array]:
        t, (low, high) = divide(self.estimate, self.se), self.skews
        return special.stdtr(self.df, hall(t, high)), special.stdtr(self.df, -hall(t, low))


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

    def limits(self, alpha: float) -> tuple[Array, Array]:
        return combined_limits(divide(self.successes, self.n), *wilson(self.successes, self.n, alpha))

    def tails(self) -> tuple[Array, Array]:
        pooled = divide(self.successes.sum(-1), self.n.sum(-1))
        z = divide(self.estimate, np.sqrt(pooled * (1 - pooled) * divide(1, self.n).sum(-1)))
        return special.ndtr(z), special.ndtr(-z)
