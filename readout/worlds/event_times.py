"""Simulated times to an event: at a constant hazard in the control, and at a multiple of it under a treatment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from readout.stats.moments import Array
from readout.stats.survival import KaplanMeier
from readout.worlds.distributions import root

GOLDEN = (np.sqrt(5) - 1) / 2
MOST_LOG_RATIO = 8


def _uniforms(count: int) -> tuple[Array, Array]:
    """For the event, ascending, and for censoring. A lattice makes the two independent with no sampling noise."""
    places = np.arange(count) + 0.5
    return places / count, places * GOLDEN % 1


@dataclass(frozen=True)
class EventTimes:
    """Each unit's time, and 1 where that is its event's. A unit with an empty event has no outcome."""

    time: Array
    event: Array
    horizon: float

    @classmethod
    def exponential(cls, happens: Array, censored: float, horizon: float, priority: Array) -> "EventTimes":
        """`happens` is 1 for the units whose event comes by the horizon, unless they are censored before it."""
        ranks = np.argsort(np.lexsort((priority, -happens)))
        with np.errstate(divide="ignore"):
            due, lost = (
                horizon * np.log1p(-it[ranks]) / -abs(np.log1p(-share))
                for it, share in zip(_uniforms(len(ranks)), (happens.mean(), censored), strict=True)
            )
        lost = np.minimum(lost, horizon)
        return cls(np.minimum(due, lost), (due <= lost).astype(float), horizon)

    @cached_property
    def _counted(self) -> tuple[KaplanMeier, Array, Array]:
        """The curve; and of each unit with an outcome, whether its event came by the horizon, and its time's place."""
        time, event = (it[~np.isnan(self.event)] for it in (self.time, self.event))
        seen = ((event == 1) & (time <= self.horizon)).astype(int)
        times, place = np.unique(np.fmin(time, self.horizon), return_inverse=True)
        events = np.bincount(place, seen)
        return KaplanMeier(times, events, np.bincount(place) - events, self.horizon), seen, place

    @property
    def curve(self) -> KaplanMeier:
        return self._counted[0]

    def pseudo_values(self) -> Array:
        """Of the restricted mean, by unit."""
        (curve, seen, place), values = self._counted, self.event.copy()
        values[~np.isnan(values)] = curve.restricted_mean()[seen, place]
        return values

    def hazard_ratio_for(self, change: float) -> float:
        """The one that moves the restricted mean by this much, or as near as any can."""
        survival, spans = self.curve.survival, np.diff(self.curve.times, append=self.horizon)

        def shortfall(log_ratio: float) -> float:
            return float(change - ((survival ** np.exp(log_ratio) - survival) * spans).sum())

        return float(np.exp(root(shortfall, -MOST_LOG_RATIO, MOST_LOG_RATIO)))

    def at_hazard_ratio(self, ratio: float, priority: Array) -> "EventTimes":
        """Under proportional hazards, S(t) to the power of the ratio, with the same censoring.

        The units keep their order, and so their ties to covariates and clusters.
        """
        curve, present = self.curve, np.flatnonzero(~np.isnan(self.event))
        followed = (1 - curve.censored / np.maximum(curve.at_risk - curve.events, 1)).cumprod()
        due, lost = (
            np.append(curve.times, np.inf)[np.searchsorted(1 - left, it)]
            for left, it in zip((curve.survival**ratio, followed), _uniforms(len(present)), strict=True)
        )
        lost = np.minimum(lost, self.horizon)
        made = EventTimes(np.minimum(due, lost), (due <= lost).astype(float), self.horizon)
        units = present[np.lexsort((priority[present], self.pseudo_values()[present]))]
        order, time, event = np.argsort(made.pseudo_values(), kind="stable"), self.time.copy(), self.event.copy()
        time[units], event[units] = made.time[order], made.event[order]
        return EventTimes(time, event, self.horizon)
