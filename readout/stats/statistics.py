"""What is compared between arms, as functions of their means. The delta method gives each its variance.

Means come as offsets by (..., arm, variable) and one origin a variable: a difference of offsets keeps every digit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from readout.stats.moments import Array, Moments, divide

Statistic = Callable[[Array, Array], Array]
# A metric's value in each arm, as an offset by (..., arm) and an origin.
Level = Callable[[Array, Array], tuple[Array, Array | float]]
# Over the arms that are compared, summing to zero. The first is above zero.
Weights = tuple[float, ...]
TWO_ARMS: Weights = (1.0, -1.0)


@dataclass(frozen=True)
class Standardization:
    """Covariate adjustment at given slopes: each arm's means are moved to the same covariate means."""

    slopes: Array
    """By (..., arm, outcome, covariate). The means' variables are the outcomes and then the covariates."""
    shares: Array
    """By (..., arm), the weights by which the arms' covariate means are pooled."""
    shift: Array | float = 0.0
    """From those pooled means to where the arms are read."""

    def means(self, offsets: Array) -> Array:
        outcomes = self.slopes.shape[-2]
        covariates = offsets[..., outcomes:]
        gap = covariates - (self.shares[..., None] * covariates).sum(-2, keepdims=True) - self.shift
        return np.asarray(offsets[..., :outcomes] - (self.slopes * gap[..., None, :]).sum(-1))

    def applied(self, statistic: Statistic) -> Statistic:
        """The statistic of the adjusted means."""
        return lambda offsets, origin: statistic(self.means(offsets), origin[: self.slopes.shape[-2]])


def cuped_theta(pooled: Moments) -> Array:
    """By (..., outcome), the slope on the last variable (Deng et al. 2013). Zero if that never varies."""
    covariate = np.eye(len(pooled.origin))[-1]
    return np.nan_to_num(divide(pooled.scatter[..., :-1, -1], pooled.along(covariate).square[..., None]))


def difference(level: Level, weights: Weights = TWO_ARMS) -> Statistic:
    """The average treatment effect (ATE) on a metric, or any other contrast of its arms."""

    def statistic(offsets: Array, origin: Array) -> Array:
        values, _ = level(offsets, origin)
        return np.asarray(sum(weight * values[..., arm] for arm, weight in enumerate(weights)))

    return statistic


def baseline(level: Level, weights: Weights = TWO_ARMS) -> Statistic:
    """The metric in the arm that the treatment is compared with, or in the arms of negative weight."""
    against = {arm: -weight for arm, weight in enumerate(weights) if weight < 0}

    def statistic(offsets: Array, origin: Array) -> Array:
        values, shift = level(offsets, origin)
        return np.asarray(sum(weight * (values[..., arm] + shift) for arm, weight in against.items()))

    return statistic


def lift(effect: Statistic, base: Statistic) -> Statistic:
    """The effect over the baseline's size, so that it keeps the effect's sign."""

    def statistic(offsets: Array, origin: Array) -> Array:
        value = base(offsets, origin)
        return np.asarray(effect(offsets, origin) / (value * np.sign(value.real)))

    return statistic


def first_stage(offsets: Array, _origin: Array) -> Array:
    """The effect of assignment on uptake, which is the last variable."""
    return np.asarray(offsets[..., 0, -1] - offsets[..., 1, -1])


def wald_ratio(offsets: Array, origin: Array) -> Array:
    """The complier average causal effect (CACE, or LATE) on a mean, of (outcome, uptake).

    Angrist, Imbens and Rubin (1996).
    """
    return np.asarray((offsets[..., 0, 0] - offsets[..., 1, 0]) / first_stage(offsets, origin))


def among_compliers(level: Level) -> Statistic:
    """The complier effect on any function of means, from the compliers' own means in each arm (Abadie 2003).

    The variables are the metric's, the same times uptake, and then uptake.
    """

    def statistic(offsets: Array, origin: Array) -> Array:
        moved = (offsets[..., 0, :-1] - offsets[..., 1, :-1]) / first_stage(offsets, origin)[..., None]
        whole, treated = np.split(moved, 2, -1)
        return difference(level)(np.stack([treated, treated - whole], -2), np.zeros(whole.shape[-1]))

    return statistic
