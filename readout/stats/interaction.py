"""Interactions: the difference between two subgroups' effects, and the test that any number share one effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from readout.stats.fits import Studentized, critical_value
from readout.stats.moments import Array, divide, sum_by
from readout.stats.score_hull import ScoreHull
from readout.stats.whitening import product, whitener

# The common effect is sought on a grid that closes in on its best point, eight-fold each round.
GRID = np.linspace(-1, 1, 17)
ROUNDS = 14


@dataclass(frozen=True)
class EffectDifference(Studentized):
    """One effect less another. Its limits combine theirs by MOVER (Zou and Donner 2008), and so keep their skew."""

    first: Studentized
    second: Studentized
    correlation: Array

    @classmethod
    def of(cls, first: Studentized, second: Studentized) -> "EffectDifference":
        """Any scores must be by the same clusters."""
        shared = np.zeros_like(first.se)
        if first.scores is not None and second.scores is not None:
            shared = (first.scores * second.scores).sum(-1)
        parts = np.array([first.se**2, second.se**2])
        apart = divide(parts.sum(0) ** 2, divide(parts * parts, np.array([first.df, second.df])).sum(0))
        df = np.where((shared != 0) | np.isnan(apart), np.minimum(first.df, second.df), apart)
        se, flat = np.sqrt(np.maximum(parts.sum(0) - 2 * shared, 0)), np.zeros_like(shared)
        correlation = np.nan_to_num(divide(shared, first.se * second.se))
        return cls(first.estimate - second.estimate, se, df, flat, flat, first, second, correlation)

    def reach(self, critical: Array) -> tuple[Array, Array]:
        def combined(one: Array, other: Array) -> Array:
            square = one * one + other * other - 2 * self.correlation * one * other
            return np.asarray(np.maximum(np.sqrt(np.maximum(square, 0)), critical * self.se))

        (below, above), (other_below, other_above) = self.first.reach(critical), self.second.reach(critical)
        return combined(below, other_above), combined(above, other_below)

    def tails(self) -> tuple[Array, Array]:
        distance = np.abs(self.estimate)
        t = critical_value(lambda critical: np.where(self.estimate > 0, *self.reach(critical)) < distance, distance)
        return special.stdtr(self.df, np.sign(self.estimate) * t), special.stdtr(self.df, -np.sign(self.estimate) * t)


def equal_effects(
    levels: Studentized, correlations: Array | None = None, rounds: int = ROUNDS
) -> tuple[Array, Array, Array]:
    """The chi-square that the effects, on the last axis, are equal; its degrees of freedom; its p-value.

    It is Wald's, with each level's distance from the common effect measured as its own interval measures it. The
    p-value has Welch's (1951) small-sample correction, which vanishes where the effects are on normal limits.
    `correlations` is for effects that share clusters. Fewer `rounds` give a chi-square that is a little too large.
    """
    # Counts that are all alike have limits, though no standard error.
    se = np.where(levels.se == 0, np.add(*levels.reach(np.ones(()))) / 2, levels.se)
    se = np.where(np.isfinite(levels.estimate), se, np.nan)
    weights = np.nan_to_num(divide(1, se * se))
    effects = np.where(weights > 0, levels.estimate, 0)
    shares = divide(weights, weights.sum(-1, keepdims=True))
    gaps = effects - (shares * effects).sum(-1, keepdims=True)
    distances = gaps * np.sqrt(weights)
    if levels.skew.any() or isinstance(levels, ScoreHull):
        gaps, distances = _least_distances(replace(levels, estimate=gaps), se, rounds)
    if correlations is not None and np.triu(correlations, 1).any():
        return _correlated(replace(levels, se=np.fmax(se, divide(gaps, distances))), correlations)
    chi2 = (distances * distances).sum(-1)
    df = (weights > 0).sum(-1) - 1
    doubt = np.where(weights > 0, divide((1 - shares) ** 2, levels.df), 0).sum(-1)
    scaled = divide(chi2, df * (1 + 2 * (df - 1) * divide(doubt, df * (df + 2))))
    corrected = special.fdtrc(df, divide(df * (df + 2), 3 * doubt), scaled)
    return chi2, df, np.where(df > 0, np.where(doubt > 0, corrected, special.chdtrc(df, chi2)), np.nan)


def score_correlations(scores: Sequence[Array], labels: Sequence[Array]) -> Array:
    """By (..., level, level), from each level's scores by (..., cluster) and their labels across levels."""
    count = len(scores)
    found = np.zeros((*scores[0].shape[:-1], count, count))
    places = np.unique(np.concatenate(labels))
    positions = [np.searchsorted(places, it) for it in labels]
    scores = [np.nan_to_num(divide(it, np.sqrt((it * it).sum(-1, keepdims=True)))) for it in scores]
    for first in range(count):
        spread = np.zeros((*found.shape[:-2], len(places)))
        spread[..., np.unique(positions[first])] = sum_by(positions[first], scores[first], -1)
        for second in range(first + 1):
            found[..., first, second] = found[..., second, first] = (
                spread[..., positions[second]] * scores[second]
            ).sum(-1)
    return found


def _correlated(levels: Studentized, correlations: Array) -> tuple[Array, Array, Array]:
    """Wald's test on Hotelling's T² distribution, after Tipton and Pustejovsky (2015).

    Its degrees of freedom are the harmonic mean of the levels' own.
    """
    usable = levels.se > 0
    se, effects = np.where(usable, levels.se, 0), np.where(usable, levels.estimate, 0)
    count = se.shape[-1]
    # Each usable level less the first that is usable.
    contrasts = (np.eye(count) - (np.arange(count) == usable.argmax(-1)[..., None])[..., None, :]) * usable[..., None]
    covariance = product(
        product(contrasts, se[..., None] * correlations * se[..., None, :]), contrasts.swapaxes(-1, -2)
    )
    whitening = whitener(covariance)
    chi2 = (product(whitening, product(contrasts, effects[..., None])) ** 2).sum((-1, -2))
    df = whitening.any(-1).sum(-1)
    eta = divide(usable.sum(-1), np.where(usable, divide(1, levels.df), 0).sum(-1))
    left = np.where((df > 0) & (eta > df - 1), eta - df + 1, np.nan)
    return chi2, df, special.fdtrc(df, left, divide(chi2 * left, eta * df))


def _least_distances(levels: Studentized, se: Array, rounds: int) -> tuple[Array, Array]:
    """Each level's gap from the common effect that suits them all best, and that gap on the scale of Student's t."""
    usable = se > 0

    def distances(common: Array) -> Array:
        return np.where(usable, levels.statistic(common[..., None]), 0)

    centre, reach = np.zeros(se.shape[:-1]), np.where(usable, np.abs(levels.estimate) + se, 0).max(-1)
    for _ in range(rounds):
        commons = centre + np.multiply.outer(GRID, reach)
        best = (distances(commons) ** 2).sum(-1).argmin(0)
        centre, reach = np.take_along_axis(commons, best[None], 0)[0], reach * (GRID[1] - GRID[0])
    return levels.estimate - centre[..., None], distances(centre)
