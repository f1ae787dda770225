"""Sums over random samples of any size, at a cost that grows with the size's logarithm."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from scipy import sparse

from readout.stats.moments import Array

FAN = 25
# A sample up to this size is drawn unit by unit, so that methods that need rows can have the very same ones.
FEW = 256
KNOTS, REACH = 64, 9


def picks(rng: Generator, among: int, replications: int, count: int) -> Array:
    return rng.integers(0, among, (replications, count))


def totals(rows: Array, chosen: Array, sizes: Array) -> Array:
    """The sums of the chosen rows, in runs of these sizes."""
    ends = np.concatenate([[0], np.cumsum(sizes)])
    return np.asarray(sparse.csr_array((np.ones(ends[-1]), chosen.ravel(), ends), (len(sizes), len(rows))) @ rows)


@lru_cache(maxsize=16)
def _evenly(seed: tuple[int, ...], among: int, count: int) -> Array:
    """At least `count` picks that take each row equally often. Free picks would misstate a rare outcome's variance."""
    every = np.random.default_rng(seed).permutation(-(-count // among) * among) % among
    return every[: len(every) // FAN * FAN].astype(np.int32)


class Bundles:
    """Rows, sums of 25 of them, sums of 25 of those, and so on. A sample takes a few from each level.

    Every level has the rows' own mean exactly, or its error would grow with the sample and pass for an effect.
    """

    def __init__(self, rows: Array, width: int, seed: list[int]) -> None:
        self._levels, self._width, self._seed = [rows], width, seed

    def _level(self, level: int) -> Array:
        while len(self._levels) <= level:
            below = self._levels[-1]
            chosen = _evenly((*self._seed, len(self._levels)), len(below), self._width * FAN)
            made = totals(below, chosen, np.full(len(chosen) // FAN, FAN))
            self._levels.append(made + (FAN * below.mean(0) - made.mean(0)))
        return self._levels[level]

    def sums(self, sizes: Array, replications: int, rng: Generator) -> Array:
        """By (replication, sample, column)."""
        found, level = np.zeros((replications * len(sizes), self._levels[0].shape[1])), 0
        while sizes.any():
            now = sizes if sizes.sum() <= FEW else sizes % FAN
            rows = self._level(level)
            found += totals(rows, picks(rng, len(rows), replications, now.sum()), np.tile(now, replications))
            sizes, level = (sizes - now) // FAN, level + 1
        return found.reshape(replications, len(sizes), -1)


@dataclass(frozen=True)
class OrderStatistics:
    """Stands in for sorted samples too large to hold. It knows their ranks near one quantile, which are all that count.

    The gaps between a uniform sample's order statistics are gamma variables, over their total.
    """

    population: Array
    """Ascending."""
    size: int
    ranks: Array
    shares: Array
    """By (replication, rank), the share of the population below the sample's value of that rank."""
    ndim = 2

    @classmethod
    def of(cls, population: Array, size: int, quantile: float, fewest: int, noise: Array) -> "OrderStatistics":
        """`noise` is normal, by (replication, KNOTS + 2). Samples of `fewest` or more units share their knots."""
        step = max(2 * REACH * np.sqrt(quantile * (1 - quantile) / fewest) / KNOTS, 1 / fewest)
        knots = quantile + step * (np.arange(KNOTS + 1) - KNOTS // 2)
        ranks = np.concatenate([[0], knots[(knots > step / 2) & (knots < 1 - step / 2)], [1]]) * (size + 1)
        shape = np.diff(ranks)
        # Wilson and Hilferty's cube of a normal variable.
        gaps = shape * np.maximum(1 - 1 / (9 * shape) + noise[:, : len(shape)] / (3 * np.sqrt(shape)), 0) ** 3
        shares = np.cumsum(np.pad(gaps, ((0, 0), (1, 0))), -1)
        return cls(population, size, ranks - 1, shares / shares[:, -1:])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.shares), self.size

    def __getitem__(self, index: tuple[Array, Array]) -> Array:
        replication, rank = index
        place = np.interp(rank, self.ranks, np.arange(len(self.ranks)))
        knot = np.minimum(place.astype(int), len(self.ranks) - 2)
        low, high = self.shares[replication, knot], self.shares[replication, knot + 1]
        share = low + (place - knot) * (high - low)
        last = len(self.population) - 1
        below = np.minimum((share * last).astype(int), last - 1)
        value, above = self.population[below], self.population[below + 1]
        return np.asarray(value + (share * last - below) * (above - value))
