"""Marginal distributions with a stated mean and standard deviation, and the same values under a treatment effect."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from readout.stats.moments import Array

# Points on which to fit a distribution that has no closed form.
FITTING_POINTS = 10_000


@dataclass(frozen=True)
class Support:
    """The values that a column may take."""

    low: float = -np.inf
    high: float = np.inf
    whole: bool = False
    levels: tuple[float, ...] = ()
    """Ascending."""

    def nearest(self, values: Array) -> Array:
        return self._rounded(values, np.rint)

    def on_average(self, values: Array) -> Array:
        """Each value goes to a neighbour that is allowed, carrying the remainder on, so that the mean is kept."""

        def carried(places: Array) -> Array:
            floor = np.floor(places)
            return np.asarray(floor + np.diff(np.rint(np.cumsum(places - floor)), prepend=0))

        return self._rounded(values, carried)

    def _rounded(self, values: Array, rounding: Callable[[Array], Array]) -> Array:
        values = np.clip(values, self.low, self.high)
        if self.levels:
            places = rounding(np.interp(values, self.levels, np.arange(len(self.levels))))
            return np.asarray(np.take(self.levels, places.astype(int), mode="clip"))
        return rounding(values) if self.whole else values


def ascending(count: int, mean: float, sd: float, support: Support, *, skewed: bool) -> Array:
    """Evenly spaced quantiles of a normal or lognormal, held to the support and fitted to this mean and spread."""
    if count < 2 or sd == 0:
        return support.nearest(np.full(count, mean))
    floor = max(support.low, 0) if skewed and mean > support.low else 0

    def unbounded(z: Array, centre: float, spread: float) -> Array:
        if not skewed:
            return np.asarray(mean + sd * (centre + spread * z / z.std()))
        powers = np.exp(spread * z)
        return np.asarray(floor + (mean - floor) * np.exp(centre) * powers / powers.mean())

    every = _normal_scores(count)
    spread = root(lambda it: unbounded(every, 0, it).std() - sd, 1e-9, 8) if skewed else 1.0
    values = unbounded(every, 0, spread)
    if (support.nearest(values) == values).all():
        return values
    some = _normal_scores(min(count, FITTING_POINTS))

    def fitted(z: Array, spread: float) -> Array:
        centre = root(lambda it: support.nearest(unbounded(z, it, spread)).mean() - mean, -60, 60)
        return support.nearest(unbounded(z, centre, spread))

    return fitted(every, root(lambda it: fitted(some, it).std() - sd, 1e-3, 4 if skewed else 12))


def _normal_scores(count: int) -> Array:
    return np.asarray(special.ndtri((np.arange(count) + 0.5) / count))


def root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Or the nearer end, where there is none between them."""
    if rising(low) >= 0:
        return low
    return high if rising(high) <= 0 else float(optimize.brentq(rising, low, high, xtol=1e-7, maxiter=500))


def chosen(count: int, score: Array, forced: Array) -> Array:
    """The `count` rows of the highest score, lowest first; but all whose `forced` is 1, and none whose is -1."""
    free, taken = np.flatnonzero(forced == 0), forced > 0
    if (wanted := min(count - int(taken.sum()), len(free))) > 0:
        taken[free[np.argpartition(score[free], -wanted)[-wanted:]] if wanted < len(free) else free] = True
    rows = np.flatnonzero(taken)
    return rows[np.argsort(score[rows], kind="stable")]


def with_mean(values: Array, mean: float, support: Support, priority: Array, forced: Array, *, scaled: bool) -> Array:
    """The values moved to this mean, or as near as they can get. Empty cells stay empty.

    A column that is mostly zeros changes in how many are not. Any other is shifted, or scaled where that is asked for
    or where a shift would cross a limit. `priority`, from 0 to 1, says which rows change first. `forced` is as in
    `chosen`.
    """
    result, present = values.copy(), ~np.isnan(values)
    values, priority, forced = values[present], priority[present], forced[present]
    nonzero = values != 0
    binary = bool((values == nonzero).all()) and not (support.whole and support.high > 1)
    if binary or (values.min() >= 0 and 0 < nonzero.mean() < 0.5):
        count = mean * len(values) / (1 if binary else values[nonzero].mean())
        rows = chosen(round(count), priority + nonzero, forced)
        fresh, donors = rows[~nonzero[rows]], np.ones(1) if binary else np.sort(values[nonzero])
        moved = np.zeros_like(values)
        moved[rows] = values[rows]
        moved[fresh] = donors[((np.arange(len(fresh)) + 0.5) * len(donors) / max(len(fresh), 1)).astype(int)]
        values = moved
    else:
        values = np.where(forced < 0, 0, np.where((forced > 0) & ~nonzero, values[nonzero].mean(), values))
    if not binary and (change := mean - values.mean()):
        values = support.on_average(values + change * _shares_of_change(values, change, support, forced, scaled))
    result[present] = values
    return result


def _shares_of_change(values: Array, change: float, support: Support, forced: Array, scaled: bool) -> Array:
    """How much of the change in the mean each row takes: 1 on average."""
    scaled = (scaled and values.mean() > 0) or (values.min() == 0 and (values == 0).mean() > 0.01)
    shares = values if scaled else np.ones_like(values)
    low = np.where(forced > 0, max(support.low, 1), support.low) if support.whole else support.low
    room = support.high - values if change > 0 else values - low
    for option in (shares, room):
        option = np.where(forced < 0, 0, option)
        if option.mean() > 0 and (abs(change) * option / option.mean() <= room + 1e-12).all():
            return np.asarray(option / option.mean())
    return np.zeros_like(values)
