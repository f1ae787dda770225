"""The test that segments share one effect."""

import numpy as np
from scipy import special

from readout.stats.fits import Studentized, hall
from readout.stats.moments import Array, divide

# The common effect is sought on a grid that closes in on its best point, eight-fold each round.
GRID = np.linspace(-1, 1, 17)
ROUNDS = 14


def equal_effects(levels: Studentized) -> tuple[Array, Array, Array]:
    """The chi-square that independent effects, on the last axis, are equal; its degrees of freedom; its p-value.

    It is Wald's, with each level's distance from the common effect corrected for skew as its interval is. The p-value
    has Welch's (1951) small-sample correction, which vanishes where the effects are on normal limits.
    """
    weights = np.nan_to_num(divide(1, levels.se * levels.se))
    effects = np.where(weights > 0, levels.estimate, 0)
    shares = divide(weights, weights.sum(-1, keepdims=True))
    gaps = effects - (shares * effects).sum(-1, keepdims=True)
    chi2 = _least_distance(levels, gaps, weights) if levels.skew.any() else (weights * gaps * gaps).sum(-1)
    df = (weights > 0).sum(-1) - 1
    doubt = np.where(weights > 0, divide((1 - shares) ** 2, levels.df), 0).sum(-1)
    scaled = divide(chi2, df * (1 + 2 * (df - 1) * divide(doubt, df * (df + 2))))
    corrected = special.fdtrc(df, divide(df * (df + 2), 3 * doubt), scaled)
    return chi2, df, np.where(df > 0, np.where(doubt > 0, corrected, special.chdtrc(df, chi2)), np.nan)


def _least_distance(levels: Studentized, gaps: Array, weights: Array) -> Array:
    """The levels' summed squared distances from the common effect that suits them best."""
    precision = np.sqrt(weights)
    low, high = (np.where(weights > 0, skew, 0) for skew in levels.skews)
    centre, reach = np.zeros(gaps.shape[:-1]), np.where(weights > 0, np.abs(gaps) + levels.se, 0).max(-1)
    for _ in range(ROUNDS):
        commons = centre + np.multiply.outer(GRID, reach)
        t = (gaps - commons[..., None]) * precision
        distances = (np.maximum(hall(t, low), 0) ** 2 + np.minimum(hall(t, high), 0) ** 2).sum(-1)
        centre, reach = np.take_along_axis(commons, distances.argmin(0)[None], 0)[0], reach * (GRID[1] - GRID[0])
    return np.asarray(distances.min(0))
