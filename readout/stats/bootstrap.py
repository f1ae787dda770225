"""Percentile bootstrap within an arm. Rows of zeros are drawn by count and only the others by index."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from readout.stats.moments import Array

# Draws made at a time: small enough to stay in the processor's cache.
CHUNK = 2**16


def resampled_means(values: Array, n: int, resamples: int, rng: np.random.Generator) -> Array:
    """Means by (resample, variable) of `n` units, of which `values` lists those that are not all zero."""
    size = len(values)
    totals = np.zeros((resamples, values.shape[1]))
    if size == 0:
        return totals
    counts = binomial(n, size / n, rng.random(resamples))
    columns = [np.ascontiguousarray(column) for column in values.T]
    rows = max(1, CHUNK // size)
    for start in range(0, resamples, rows):
        drawn = start + np.flatnonzero(counts[start : start + rows])
        ends = np.cumsum(counts[drawn])
        if len(drawn):
            picks = rng.integers(0, size, ends[-1])
            for at, column in enumerate(columns):
                totals[drawn, at] = np.add.reduceat(column.take(picks, mode="wrap"), ends - counts[drawn])
    return totals / n


def binomial(n: int, chance: float, uniform: Array) -> Array:
    """By the inverse CDF: NumPy's own binomial stream changes between its releases."""
    reach = 10 * np.sqrt(n * chance * (1 - chance)) + 10
    support = np.arange(max(0, int(n * chance - reach)), min(n, int(n * chance + reach)) + 1)
    below = special.bdtr(support[:-1], n, chance)
    return np.asarray(support[np.searchsorted(below, uniform, side="right")])


@dataclass(frozen=True)
class Percentiles:
    estimate: Array
    draws: Array

    def limits(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = np.quantile(self.draws, [alpha / 2, 1 - alpha / 2], axis=-1)
        return np.where(upper > lower, lower, np.nan), upper

    def tails(self) -> tuple[Array, Array]:
        return np.full_like(self.estimate, np.nan), np.full_like(self.estimate, np.nan)
