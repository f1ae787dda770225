"""Kaplan and Meier's (1958) estimator, its restricted mean, and the pseudo-values that let a mean's methods serve it.

Counts come by (..., time), at distinct times that ascend and that stop at the horizon.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from readout.stats.moments import Array, divide


def from_the_end(values: Array) -> Array:
    """The sum of each value and all later ones."""
    return np.flip(np.flip(values, -1).cumsum(-1), -1)


@dataclass(frozen=True)
class KaplanMeier:
    times: Array
    events: Array
    censored: Array
    horizon: float

    @cached_property
    def at_risk(self) -> Array:
        return from_the_end(self.events + self.censored)

    @cached_property
    def survival(self) -> Array:
        """From each time until the next."""
        return np.asarray((1 - self.events / np.maximum(self.at_risk, 1)).cumprod(-1))

    @property
    def ends_early(self) -> Array:
        """By (...), whether follow-up ends before the horizon, while some units may still be without the event."""
        followed = (self.at_risk[..., -1] > 0) & (self.times[..., -1] >= self.horizon)
        return np.asarray(~followed & (self.survival[..., -1] > 0) & (self.at_risk[..., 0] > 0))

    @cached_property
    def _greenwood(self) -> Array:
        """Each time's term in the variance of the curve's logarithm."""
        return np.nan_to_num(divide(self.events, self.at_risk * (self.at_risk - self.events)))

    def limits(self, alpha: float) -> tuple[Array, Array]:
        """Pointwise, from Greenwood's (1926) variance on the log-log scale (Kalbfleisch and Prentice 1980)."""
        with np.errstate(all="ignore"):
            spread = np.nan_to_num(
                special.ndtri(alpha / 2) * np.sqrt(self._greenwood.cumsum(-1)) / np.log(self.survival)
            )
        return self.survival ** np.exp(spread), self.survival ** np.exp(-spread)

    def restricted_mean(self) -> Array:
        """By (event, ..., time), the pseudo-values of the restricted mean survival time (RMST)."""
        areas = from_the_end(self.survival * np.diff(self.times, append=self.horizon))
        return self._pseudo_values(self.times[..., :1] + areas[..., :1], areas)

    def at_horizon(self) -> Array:
        """The same of the share of units that reach the horizon without the event."""
        return self._pseudo_values(self.survival[..., -1:], self.survival[..., -1:])

    def _pseudo_values(self, estimate: Array, at_stake: Array) -> Array:
        """The infinitesimal jackknife's (Parner, Andersen and Overgaard 2023): the estimate plus n times the influence.

        Their mean is the estimate, and the influences' sum of squares is Greenwood's variance. With no censoring they
        are the outcomes themselves.
        """
        outlived = (at_stake * self._greenwood).cumsum(-1)
        own_event = np.nan_to_num(divide(at_stake, self.at_risk - self.events))
        return np.asarray(estimate + self.at_risk[..., :1] * np.stack([outlived, outlived - own_event]))
