"""Relative lift. By default its interval leaves out zero exactly when the difference's does."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from readout.stats import statistics
from readout.stats.fits import Fit, Proportions, Studentized, wilson
from readout.stats.moments import Array, divide
from readout.stats.statistics import Statistic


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

        low, high = self.critical(alpha)
        return limit(low * self.inflation), limit(high * self.inflation)

    def tails(self) -> tuple[Array, Array]:
        return np.full_like(self.estimate, np.nan), np.full_like(self.estimate, np.nan)


@dataclass(frozen=True)
class RateLift:
    """The ratio of two proportions less one, from their Wilson limits as Newcombe's difference is (MOVER)."""

    arms: Proportions

    @property
    def estimate(self) -> Array:
        return divide(self.arms.estimate, divide(self.arms.successes, self.arms.n)[..., 1])

    def limits(self, alpha: float) -> tuple[Array, Array]:
        rates = divide(self.arms.successes, self.arms.n)
        low, high = (end * (2 * rates - end) for end in wilson(self.arms.successes, self.arms.n, alpha))
        both = np.where(rates[..., 1] > 0, rates[..., 0] * rates[..., 1], np.nan)
        below, above = (
            both + np.sqrt(np.maximum(both * both - first[..., 0] * second[..., 1], 0))
            for first, second in ((low, high), (high, low))
        )
        return np.where(rates[..., 0] > 0, divide(low[..., 0], below), both) - 1, divide(above, low[..., 1]) - 1

    def tails(self) -> tuple[Array, Array]:
        return self.arms.tails()
