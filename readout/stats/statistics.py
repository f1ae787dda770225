"""What is compared between two arms, as functions of their means. `Layout.fit` gives each its variance.

Means come as offsets by (..., arm, variable) and one origin a variable: a difference of offsets keeps every digit.
"""

from collections.abc import Callable

import numpy as np

from readout.stats.designs import Statistic
from readout.stats.moments import Array, Moments, divide

# A metric's value in each arm, as an offset by (..., arm) and an origin.
Level = Callable[[Array, Array], tuple[Array, Array | float]]


def mean(offsets: Array, origin: Array) -> tuple[Array, Array | float]:
    return offsets[..., 0], origin[0]


def ratio(offsets: Array, origin: Array) -> tuple[Array, Array | float]:
    return (offsets[..., 0] + origin[0]) / (offsets[..., 1] + origin[1]), 0.0


def adjusted(slopes: Array, shares: Array) -> Level:
    """Each arm's mean, moved along its `slopes` to the covariate means of the arms pooled by their `shares`."""

    def level(offsets: Array, origin: Array) -> tuple[Array, Array | float]:
        covariates = offsets[..., 1:]
        gap = covariates - (shares[..., None] * covariates).sum(-2, keepdims=True)
        return offsets[..., 0] - (slopes * gap).sum(-1), origin[0]

    return level


def cuped_theta(pooled: Moments) -> Array:
    """The slope of the outcome on the covariate. A covariate that does not vary adjusts nothing."""
    return np.nan_to_num(divide(pooled.scatter[..., 0, 1], pooled.along(np.array([0.0, 1.0])).square))


def difference(level: Level) -> Statistic:
    def statistic(offsets: Array, origin: Array) -> Array:
        values, _ = level(offsets, origin)
        return np.asarray(values[..., 0] - values[..., 1])

    return statistic


def baseline(level: Level) -> Statistic:
    def statistic(offsets: Array, origin: Array) -> Array:
        values, shift = level(offsets, origin)
        return np.asarray(values[..., 1] + shift)

    return statistic


def lift(level: Level) -> Statistic:
    """The difference over the baseline's size, so that it keeps the difference's sign."""

    def statistic(offsets: Array, origin: Array) -> Array:
        base = baseline(level)(offsets, origin)
        return np.asarray(difference(level)(offsets, origin) / (base * np.sign(base.real)))

    return statistic


def first_stage(offsets: Array, _origin: Array) -> Array:
    return np.asarray(offsets[..., 0, 1] - offsets[..., 1, 1])


def complier_effect(offsets: Array, origin: Array) -> Array:
    """Wald's ratio, of the moments of (outcome, received)."""
    return np.asarray(difference(mean)(offsets, origin) / first_stage(offsets, origin))
