"""The score hull: the outer limits of the skew-corrected interval and of a score interval for each arm.

An arm that happens to miss its rare or large values has a low mean and a low variance at once, so its t interval falls
short. A score interval takes the variance at each limit, and not at the estimate (Wilson 1927). Newcombe (1998)
combines the two arms' limits.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from readout.stats.designs import Design
from readout.stats.fits import Studentized
from readout.stats.moments import Array, Deviations, Moments, divide, order_of

# A skewness counts as far as it passes this many of the standard errors that it has in normal data.
NOISE = 2.0
# With fewer units or clusters than this to an arm of a block, residuals within blocks have lost their shape.
FEWEST_IN_A_CELL = 5
# An arm with no event says nothing if it could expect fewer than this many.
FEWEST_EVENTS = 5
# Past this skewness Hall's cubic flattens, and throws the outer limit far beyond the score interval's.
MOST_OUTWARD_SKEW = 0.3
# That of a proportion of 20%.
MARKED_SKEW = 1.5
NEWTON_STEPS = 12


@dataclass(frozen=True)
class VarianceFunction:
    """By (..., arm): where an arm's true mean is d above its estimate, its variance is v + slope d − curvature d².

    The slope is the mean's third cumulant over its second, as in any exponential family. Each mean is scaled so that
    the effect is the first less all the others.
    """

    share: Array
    """Of the difference's variance, which gives v."""
    least_slope: Array
    most_slope: Array
    """From the arm's own shape and from both arms' together. Each limit takes the one that reaches further."""
    curvature: Array

    @classmethod
    def binomial(cls, successes: Array, n: Array) -> tuple[Array, "VarianceFunction"]:
        """The variance of a difference in proportions, and the function that gives Wilson's limits."""
        rate = divide(successes, n)
        parts, slope = divide(rate * (1 - rate), n), divide(1 - 2 * rate, n)
        return parts.sum(-1), cls(_shares(parts), slope, slope, divide(1, n))

    @classmethod
    def of(cls, residuals: Deviations, units: Array, weights: Array, most: Array | float) -> "VarianceFunction":
        """From residuals by (..., arm), and units and the design's signed weights by (..., block, arm).

        Residuals that hold the differences between blocks too are scaled down to a variance of at `most` this.
        """
        each = np.nan_to_num(weights) / np.maximum(units, 1) * _sides(units.shape[-1])
        squares = (units * each * each).sum(-2)
        weight = divide((units * each * each * each).sum(-2), squares)
        parts = squares * divide(residuals.square, units.sum(-2) * (1 - divide(1, residuals.n)))
        parts = np.nan_to_num(parts)
        weight = weight * np.fmin(np.sqrt(divide(most, parts.sum(-1))), 1)[..., None]
        own = typical_event(residuals.n, residuals.square, residuals.cube)
        pooled = typical_event(*(it.sum(-1, keepdims=True) for it in (residuals.n, residuals.square, residuals.cube)))
        own, pooled = weight * own, weight * pooled
        return cls(_shares(parts), np.minimum(own, pooled), np.maximum(own, pooled), np.zeros_like(own))

    @classmethod
    def of_one_shape(cls, slopes: Array) -> "VarianceFunction":
        """Arms of one shape share the variance as they do the slopes."""
        return cls(_shares(np.abs(slopes)), slopes, slopes, 0 * slopes)

    def reach(self, variance: Array, square: Array, up: Array) -> tuple[Array, Array]:
        """The same as `arm_reaches` for the difference between the arms, by Newcombe's combination."""
        reach, elasticity = self.arm_reaches(variance, square, up[..., None] == (_sides(self.share.shape[-1]) > 0))
        squares = reach * reach
        return np.sqrt(squares.sum(-1)), divide((squares * elasticity).sum(-1), squares.sum(-1))

    def arm_reaches(self, variance: Array, square: Array, up: Array) -> tuple[Array, Array]:
        """By (..., arm), how far each mean may be from its estimate, up or down, and that distance's elasticity.

        `square` is the squared critical value, and the elasticity is with respect to it.
        """
        x, v = square[..., None], variance[..., None] * self.share
        slope = np.where(up, self.most_slope, -self.least_slope)
        room, half = 1 + x * self.curvature, x * slope / 2
        root = np.sqrt(half * half + room * x * v)
        with np.errstate(all="ignore"):
            # The second form is the same, and loses no digits where the slope is negative.
            reach = np.nan_to_num(np.where(half >= 0, (half + root) / room, x * v / (root - half)))
            return reach, np.nan_to_num(reach / (2 * root))


def _sides(arms: int) -> Array:
    return np.where(np.arange(arms) == 0, 1, -1)


def _shares(parts: Array) -> Array:
    return np.nan_to_num(divide(parts, parts.sum(-1, keepdims=True)))


def typical_event(n: Array, square: Array, cube: Array) -> Array:
    """The third central moment over the second, which for a rare outcome is the size of a typical event.

    It is shrunk to zero as far as normal data would explain it, so that such data keep the t interval.
    """
    noise = divide(6 * (n - 2), (n + 1) * (n + 3))
    ratio = divide(cube, square)
    shrinkage = np.maximum(1 - divide(NOISE * NOISE * noise * square, n * ratio * ratio), 0)
    return np.nan_to_num(np.where(n > 2, ratio * shrinkage, 0))


def arm_residuals(design: Design, cells: Deviations, weights: Array) -> tuple[Deviations, Array]:
    """By (..., arm), the sums of powers of the units' residuals, or of the clusters' totals of them.

    They are about each block's own means where the second value is true, and else about each arm's.
    """
    count = cells.n.shape[-2]
    used = design.by_cell(weights[..., None] > 0, count)
    n = cells.n * used
    draws = (n > 0).astype(float) if design.clustered else n
    filled = (design.by_block(n) > 0).sum((-1, -2))
    within = (draws.sum((-1, -2)) >= FEWEST_IN_A_CELL * filled) | (filled <= n.shape[-1])
    of_blocks = design.by_cell(design.by_block(n * cells.mean) / np.maximum(design.by_block(n), 1), count)
    of_arms = (n * cells.mean).sum(-2, keepdims=True) / np.maximum(n.sum(-2, keepdims=True), 1)
    gap = cells.mean - np.where(within[..., None, None], of_blocks, of_arms)
    if design.clustered:
        total = n * gap
        square, cube = total * total, total * total * total
    else:
        square = used * cells.square + n * gap * gap
        cube = used * (cells.cube + 3 * gap * cells.square) + n * gap * gap * gap
    return Deviations(draws.sum(-2), 0 * of_arms[..., 0, :], square.sum(-2), cube.sum(-2)), within


def is_skewed(arms: Moments) -> Array:
    """From moments by (..., arm): whether any variable is markedly skewed in any. Too many to tell count as yes."""
    found = np.full(arms.n.shape, order_of(len(arms.origin)) < 3)
    for it in map(arms.along, np.eye(len(arms.origin))):
        found |= it.n * it.cube * it.cube > MARKED_SKEW**2 * it.square * it.square * it.square
    return np.asarray(found.any(-1))


def too_few_events(arms: Moments) -> Array:
    """From moments by (..., arm): whether the outcome is constant in one arm, and so rare in the other that it may be.

    The other arm's events are counted as its units over its squared skewness.
    """
    outcome = arms.along(np.eye(len(arms.origin))[0])
    events = outcome.square * divide(outcome.square, outcome.cube) ** 2
    expected = np.fmax.reduce(events, -1, keepdims=True) * divide(arms.n, arms.n.sum(-1, keepdims=True))
    return np.asarray(((outcome.square == 0) & (expected < FEWEST_EVENTS)).any(-1))


@dataclass(frozen=True)
class ScoreHull(Studentized):
    arms: VarianceFunction
    absorbed: Array
    """The share of the effect that an adjustment has taken out of the estimate. The outer limit puts it back."""

    def limits(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = super().limits(alpha)
        return np.minimum(lower, lower / (1 - self.absorbed)), np.maximum(upper, upper / (1 - self.absorbed))

    @property
    def _all_alike(self) -> Array:
        """Counts of none or all have limits, though no standard error."""
        return np.asarray((self.se == 0) & self.arms.curvature.any(-1))

    @property
    def skews(self) -> tuple[Array, Array]:
        low, high = super().skews
        return np.maximum(low, -MOST_OUTWARD_SKEW), np.minimum(high, MOST_OUTWARD_SKEW)

    def reach(self, critical: Array) -> tuple[Array, Array]:
        scores = (self.arms.reach(self.se**2, critical * critical, np.array(up))[0] for up in (False, True))
        below, above = (
            np.fmax(plain, np.where((self.se > 0) | self._all_alike, score, np.nan))
            for plain, score in zip(super().reach(critical), scores, strict=True)
        )
        return below, above

    def tails(self) -> tuple[Array, Array]:
        t = self.statistic()
        return special.stdtr(self.df, t), special.stdtr(self.df, -t)

    def statistic(self, effect: Array | float = 0.0) -> Array:
        """The critical value at which a limit is this effect, by Newton's method on its logarithm."""
        gap = self.estimate - effect
        corrected = super().statistic(effect)
        most = np.where(self._all_alike, 1e6, corrected * corrected)
        square, up = most, gap < 0
        with np.errstate(all="ignore"):
            for _ in range(NEWTON_STEPS):
                reach, elasticity = self.arms.reach(self.se**2, square, up)
                step = np.nan_to_num(np.log(np.abs(gap) / reach) / np.maximum(elasticity, 0.05))
                square, before = np.minimum(square * np.exp(np.clip(step, -4, 4)), most), square
                # The error is then the square of this step.
                if not (np.abs(square - before) > 1e-7 * before).any():
                    break
        return np.where(corrected * gap < 0, 0, np.sign(gap) * np.sqrt(square))
