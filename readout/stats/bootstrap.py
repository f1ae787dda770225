"""Percentile bootstrap within an arm. Rows of zeros are drawn by count and only the others by index.

The others are cut into blocks of up to 256, so that a random byte picks a unit and two bytes pick from a table of
pairs. Given their total, Poisson counts by block are multinomial: so the blocks aim a little short of each resample's
count, and the rest is drawn unit by unit. The distribution is exactly the ordinary bootstrap's.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy import special

from readout.stats.moments import Array

BLOCK = 256
# In standard deviations. A resample whose blocks overshoot all the same is drawn wholly unit by unit.
SHORT_BY = 2.5
# Picks made at a time: few enough to stay in the processor's cache.
CHUNK = 2**16
# Blocks are shared among streams by the size of the job alone, so that the number of cores changes nothing.
LANES, DRAWS_A_LANE = 32, 2_000_000


def resampled_means(values: Array, n: int, resamples: int, rng: Generator) -> Array:
    """Means by (resample, variable) of `n` units, of which `values` lists those that are not all zero."""
    size, columns = len(values), np.ascontiguousarray(values.T)
    if size == 0:
        return np.zeros((resamples, len(columns)))
    counts = binomial(n, size / n, rng.random(resamples))
    rate = np.maximum(counts - SHORT_BY * np.sqrt(counts), 0) / size
    blocks = list(_blocks(columns))
    lanes = min(LANES, len(blocks), size * resamples // DRAWS_A_LANE + 1)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        each = threads.map if lanes > 1 else map
        parts = each(_from_blocks, [blocks[at::lanes] for at in range(lanes)], [rate] * lanes, rng.spawn(lanes))
        tally = np.sum(list(parts), axis=0)
        tally[:, tally[0] > counts] = 0
        left = np.array_split(counts - tally[0].astype(np.int64), lanes)
        rest = np.hstack(list(each(_from_units, [columns] * lanes, left, rng.spawn(lanes))))
    return np.asarray((tally[1:] + rest).T / n)


def _blocks(columns: Array) -> Iterator[Array]:
    """Each holds a power of two of the units, so that a byte picks among them evenly."""
    start = 0
    while left := columns.shape[1] - start:
        size = min(BLOCK, 1 << left.bit_length() - 1)
        yield columns[:, start : start + size]
        start += size


def _from_blocks(blocks: list[Array], rate: Array, rng: Generator) -> Array:
    """By resample: the number of units drawn, and then each variable's total."""
    tally = np.zeros((1 + len(blocks[0]), len(rate)))
    pairs, runs = np.empty((len(blocks[0]), BLOCK, BLOCK)), _Runs(rng)
    for block in blocks:
        hits, singles = rng.poisson(rate * block.shape[1]), np.tile(block, BLOCK // block.shape[1])
        np.add(singles[:, :, None], singles[:, None, :], out=pairs)
        tally[0] += hits
        tally[1:] += runs.totals(pairs.reshape(len(pairs), -1), hits >> 1)
        tally[1:] += singles.take(rng.integers(0, BLOCK, len(hits)), axis=1) * (hits & 1)
    return tally


def _from_units(columns: Array, counts: Array, rng: Generator) -> Array:
    return _Runs(rng).totals(columns, counts)


class _Runs:
    """Sums runs of random picks. Its buffers are kept, because fresh pages cost more than the picks themselves."""

    def __init__(self, rng: Generator) -> None:
        self._rng, self._picks, self._taken = rng, np.empty(0, np.intp), np.empty(0)
        self._spare = np.empty(0, np.uint16)

    def totals(self, columns: Array, counts: Array) -> Array:
        """By (column, run), the sum of `counts[run]` of the column's values."""
        totals, runs = np.zeros((len(columns), len(counts))), np.flatnonzero(counts)
        edges = np.concatenate([[0], np.cumsum(counts[runs])])
        firsts = np.unique(np.searchsorted(edges, np.append(np.arange(0, edges[-1], CHUNK), edges[-1])))
        for first, end in pairwise(firsts.tolist()):
            picks = self._drawn(columns.shape[1], int(edges[end] - edges[first]))
            starts, taken = edges[first:end] - edges[first], self._taken[: len(picks)]
            for total, column in zip(totals, columns, strict=True):
                total[runs[first:end]] = np.add.reduceat(column.take(picks, out=taken, mode="wrap"), starts)
        return totals

    def _drawn(self, among: int, count: int) -> Array:
        if count > len(self._picks):
            self._picks, self._taken = np.empty(2 * count, np.intp), np.empty(2 * count)
        picks = self._picks[:count]
        if among == BLOCK * BLOCK:
            # Picks that are left over from a word go first next time, so that the chunks change nothing.
            words = self._rng.bit_generator.random_raw((count - len(self._spare) + 3) // 4)
            picks[:], self._spare = np.split(np.concatenate([self._spare, words.view(np.uint16)]), [count])
        else:
            picks[:] = self._rng.integers(0, among, count)
        return picks


def binomial(n: int, chance: float, uniform: Array) -> Array:
    """By the inverse CDF: NumPy's own binomial stream changes between its releases."""
    reach = 10 * np.sqrt(n * chance * (1 - chance)) + 10
    support = np.arange(max(0, int(n * chance - reach)), min(n, int(n * chance + reach)) + 1)
    below = special.bdtr(support[:-1], n, chance)
    return np.asarray(support[np.searchsorted(below, uniform, side="right")])


@dataclass(frozen=True)
class Percentiles:
    estimate: Array
    replicates: Array

    def limits(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = np.quantile(self.replicates, [alpha / 2, 1 - alpha / 2], axis=-1)
        return np.where(upper > lower, lower, np.nan), upper

    def tails(self) -> tuple[Array, Array]:
        return np.full_like(self.estimate, np.nan), np.full_like(self.estimate, np.nan)
