"""Relative lift. By default its interval leaves out zero exactly when the difference's does."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from readout.stats import statistics
from readout.stats.fits import Fit, Proportions, Studentized, combined_limits, wilson
from readout.stats.moments import Array, divide
from readout.stats.quantiles import Quantiles
from readout.stats.score_hull import ScoreHull
from readout.stats.statistics import Statistic

# A critical value that the outcome's skew has raised further than this says nothing of the first stage's noise.
MOST_INVERTED = 1.5


@dataclass(frozen=True)
class Fieller(Studentized):
    """Every lift L at which "difference = L × baseline" passes the difference's own test (Fieller 1954)."""

    noise: Array
    """The baseline's variance, over its square."""
    covariance: Array
    """Of the lift with the baseline, over the baseline."""
    inflation: Array
    """The difference's standard error, over what the moments alone give it. A regression's allows for fitted slopes."""

    @classmethod
    def of(
        cls, fitted: Callable[[Statistic], Studentized], effect: Statistic, baseline: Statistic, difference: Fit
    ) -> "Fieller":
        """`fitted` is the delta method on the two arms, and `difference` is the effect as its own method has it."""
        lift = statistics.lift(effect, baseline)
        delta, base, gap = map(fitted, (lift, baseline, effect))
        both = fitted(lambda means, origin: lift(means, origin) + baseline(means, origin) / base.estimate)
        noise = divide(base.se, base.estimate) ** 2
        test = difference if isinstance(difference, Studentized) else gap
        covariance = (both.se**2 - delta.se**2 - noise) / 2
        inflation = divide(test.se, gap.se)
        return cls(delta.estimate, delta.se, test.df, test.skew, test.own_skew, noise, covariance, inflation)

    def limits(self, alpha: float) -> tuple[Array, Array]:
        def limit(critical: Array) -> Array:
            room, lean = 1 - critical * critical * self.noise, critical * self.covariance
            # Where the baseline may be zero by the same test, no lift is ruled out.
            room = np.where((room > 0) & (self.se > 0), room, np.nan)
            return np.asarray(self.estimate - critical * (lean + np.sqrt(lean * lean + room * self.se**2)) / room)

        below, above = self.reach(-special.stdtrit(self.df, alpha / 2))
        return limit(divide(below, self.se) * self.inflation), limit(-divide(above, self.se) * self.inflation)

    def tails(self) -> tuple[Array, Array]:
        return np.full_like(self.estimate, np.nan), np.full_like(self.estimate, np.nan)


@dataclass(frozen=True)
class AndersonRubin(Fieller):
    """Every complier effect τ at which the outcome less τ times uptake shows no effect (Anderson and Rubin 1949).

    It is Fieller's interval for the ratio of two effects. Where the first stage may be zero, it has no limits.
    """

    wald: Studentized
    """The delta method's fit, which lends its standard error and its critical values."""

    @classmethod
    def around(cls, wald: Studentized, fitted: Callable[[Statistic], Studentized], cace: Statistic) -> "AndersonRubin":
        def effect(means: Array, origin: Array) -> Array:
            """For a mean, the effect of assignment. For a ratio it only plays that part."""
            uptake = statistics.first_stage(means, origin)
            return np.asarray(cace(means, origin) * uptake * np.sign(uptake.real))

        plain = Fieller.of(fitted, effect, statistics.first_stage, wald)
        scale = divide(wald.se, plain.se) ** 2
        scaled = {"se": wald.se, "noise": plain.noise * scale, "covariance": plain.covariance * scale}
        return cls(**vars(plain) | scaled | {"inflation": np.ones_like(scale)}, wald=wald)

    def reach(self, critical: Array) -> tuple[Array, Array]:
        below, above = self.wald.reach(critical)
        return np.minimum(below, MOST_INVERTED * critical * self.se), np.minimum(
            above, MOST_INVERTED * critical * self.se
        )

    def limits(self, alpha: float) -> tuple[Array, Array]:
        (lower, upper), (wald_lower, wald_upper) = super().limits(alpha), self.wald.limits(alpha)
        below, above = self.reach(-special.stdtrit(self.df, alpha / 2))
        # What `reach` left out is added as it is.
        return lower + np.minimum(wald_lower - (self.estimate - below), 0), upper + np.maximum(
            wald_upper - (self.estimate + above), 0
        )

    def tails(self) -> tuple[Array, Array]:
        at_zero = self.se**2 + self.estimate * (2 * self.covariance + self.estimate * self.noise)
        return replace(self.wald, estimate=self.estimate * divide(self.se, np.sqrt(np.abs(at_zero)))).tails()


@dataclass(frozen=True)
class RateLift:
    """The ratio of two proportions less one, from their Wilson limits as Newcombe's difference is (MOVER)."""

    arms: Proportions

    @property
    def estimate(self) -> Array:
        return divide(self.arms.estimate, divide(self.arms.successes, self.arms.n)[..., 1])

    def limits(self, alpha: float) -> tuple[Array, Array]:
        rates = divide(self.arms.successes, self.arms.n)
        return ratio_limits(rates, *wilson(self.arms.successes, self.arms.n, alpha))

    def tails(self) -> tuple[Array, Array]:
        return self.arms.tails()


@dataclass(frozen=True)
class QuantileLift:
    """The ratio of two quantiles less one: MOVER on their rank limits, widened as their difference is under ties."""

    arms: Quantiles

    @property
    def estimate(self) -> Array:
        return divide(self.arms.estimate, self.arms.values()[..., 1])

    def limits(self, alpha: float) -> tuple[Array, Array]:
        values, (low, high) = self.arms.values(), self.arms.arm_limits(-special.ndtri(alpha / 2))
        lower, upper = ratio_limits(values, low, high)
        for_ties = divide(np.subtract(self.arms.limits(alpha), combined_limits(values, low, high)), values[..., 1])
        return np.where(low[..., 1] > 0, lower + for_ties[0], np.nan), upper + for_ties[1]

    def tails(self) -> tuple[Array, Array]:
        return self.arms.tails()


@dataclass(frozen=True)
class ContrastLift(Fieller):
    """Fieller's interval at the critical values that the difference's own limits imply."""

    difference: Studentized

    def reach(self, critical: Array) -> tuple[Array, Array]:
        below, above = self.difference.reach(critical)
        return divide(below * self.se, self.difference.se), divide(above * self.se, self.difference.se)


@dataclass(frozen=True)
class HullLift(Fieller):
    """The outer limits of Fieller's interval and of MOVER on each arm's score limits."""

    difference: ScoreHull
    baseline: Array

    @property
    def skews(self) -> tuple[Array, Array]:
        return self.difference.skews

    def limits(self, alpha: float) -> tuple[Array, Array]:
        fit, sign = self.difference, np.sign(self.baseline)
        square = special.stdtrit(fit.df, alpha / 2) ** 2
        down, up = (fit.arms.arm_reaches(fit.se**2, square, (sign * way > 0)[..., None])[0] for way in (-1, 1))
        means = np.stack([self.baseline + fit.estimate, self.baseline], -1) * sign[..., None]
        if fit.arms.curvature.any():
            # Wilson's lower limit is too short on a few events, which a ratio shows. Jeffreys' is not.
            n = 1 / fit.arms.curvature
            jeffreys = special.betaincinv(means * n + 0.5, (1 - means) * n + 0.5, alpha / 2)
            down = np.maximum(down, means - jeffreys)
        bounded = (means[..., 1] > down[..., 1]) & (fit.se > 0)
        ends = np.where(bounded, sign * np.array(ratio_limits(means, means - down, means + up)), np.nan)
        # With no event in the treatment, the lift has no variance, and only the score limits.
        lower, upper = np.where(self.se == 0, self.estimate, super().limits(alpha))
        if fit.arms.curvature.any():
            # Counts need no Fieller's interval, which is far too wide on few. They hold zero where the difference does.
            low, high = fit.limits(alpha)
            lower, upper = np.where(low <= 0, 0, np.inf), np.where(high >= 0, 0, -np.inf)
        return np.minimum(lower, ends.min(0)), np.maximum(upper, ends.max(0))


def ratio_limits(means: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Limits of the ratio of two means less one, from theirs by (..., arm). Donner and Zou's (2012) MOVER.

    They are the ratios ρ at which Newcombe's interval for the first less ρ times the second ends at zero.
    """
    low, high = lower * (2 * means - lower), upper * (2 * means - upper)
    both = np.where(means[..., 1] > 0, means[..., 0] * means[..., 1], np.nan)

    def root(first: Array, second: Array, side: int) -> Array:
        rest = side * np.sqrt(np.maximum(both * both - first * second, 0))
        # Two forms of one root. Each is used where its terms do not cancel.
        return np.where(both * side >= 0, divide(both + rest, second), divide(first, both - rest))

    # A negative ratio turns the baseline's limits round.
    least = root(low[..., 0], np.where(lower[..., 0] < 0, low[..., 1], high[..., 1]), -1)
    most = root(high[..., 0], np.where(upper[..., 0] < 0, high[..., 1], low[..., 1]), 1)
    return np.where((lower[..., 0] == 0) & (both >= 0), 0, least) - 1, most - 1
