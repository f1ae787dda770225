"""Percentile bootstrap within an arm. Rows of zeros are drawn by count and only the others by index."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import special

from readout.stats.moments import Array

# Draws made at a time: small enough to stay in the processor's cache.
CHUNK = 2**17
# Resamples are shared among streams by the size of the job alone, so that the number of cores changes nothing.
LANES, DRAWS_A_LANE = 32, 2_000_000


def resampled_means(values: Array, n: int, resamples: int, rng: np.random.Generator) -> Array:
    """Means by (resample, variable) of `n` units, of which `values` lists those that are not all zero."""
    size = len(values)
    totals = np.zeros((resamples, values.shape[1]))
    if size == 0:
        return totals
    counts = binomial(n, size / n, rng.random(resamples))
    columns = [np.ascontiguousarray(column) for column in values.T]
    rows = max(1, CHUNK // size)

    def fill(lane: Array, stream: np.random.Generator) -> None:
        lane = lane[counts[lane] > 0]
        # Buffers are kept, because fresh pages cost more than the draws themselves.
        room = rows * (int(counts.max()) + 1)
        indices, picked = np.empty(room, np.int64), np.empty(room)
        for drawn in (lane[start : start + rows] for start in range(0, len(lane), rows)):
            # Each random word gives two picks, so a resample with an odd count leaves its last one unused.
            odd = counts[drawn] % 2
            ends = np.cumsum(counts[drawn] + odd)
            picks, taken, starts = indices[: ends[-1]], picked[: ends[-1]], ends - counts[drawn] - odd
            np.multiply(stream.bit_generator.random_raw(len(picks) // 2).view(np.uint32), np.int64(size), out=picks)
            picks >>= 32
            for at, column in enumerate(columns):
                column.take(picks, out=taken, mode="wrap")
                taken[ends[odd == 1] - 1] = 0
                totals[drawn, at] = np.add.reduceat(taken, starts)

    lanes = np.array_split(np.arange(resamples), min(LANES, size * resamples // DRAWS_A_LANE + 1))
    if len(lanes) == 1:
        fill(lanes[0], rng)
    else:
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(fill, lanes, rng.spawn(len(lanes))))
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
