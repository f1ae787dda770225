"""Sums over random samples of any size, at a cost that grows with the size's logarithm."""

from collections.abc import Callable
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
    return rng.integers(0, among, (replications, count), np.int32)


def totals(rows: Array, chosen: Array, sizes: Array) -> Array:
    """The sums of the chosen rows, in runs of these sizes."""
    ends = np.concatenate([[0], np.cumsum(sizes)], dtype=np.int32)
    return np.asarray(sparse.csr_array((np.ones(ends[-1]), chosen.ravel(), ends), (len(sizes), len(rows))) @ rows)


@lru_cache(maxsize=16)
def _evenly(seed: tuple[int, ...], among: int, count: int) -> Array:
    """At least `count` picks that take each row equally often. Free picks would misstate a rare outcome's variance."""
    every = np.random.default_rng(seed).permutation(-(-count // among) * among) % among
    return every[: len(every) // FAN * FAN].astype(np.int32)


class Bundles:
    """Sums over samples drawn with replacement.

    It holds the rows, sums of 25 of them, sums of 25 of those, and so on. A sample takes a few from each level.
    Every level has the rows' own mean exactly, or its error would grow with the sample and pass for an effect.
    What is summed is each row's `terms`, which are several times its size and so are not kept.
    """

    def __init__(self, rows: Array, width: int, seed: int, terms: Callable[[Array], Array] = np.asarray) -> None:
        self._rows, self._width, self._seed, self._terms = rows, width, seed, terms
        self._levels: list[Array] = []

    def _level(self, level: int) -> Array:
        while len(self._levels) < level:
            below = self._level(len(self._levels))
            chosen = _evenly((self._seed, 5, len(self._levels)), len(below), self._width * FAN)
            made = totals(below, chosen, np.full(len(chosen) // FAN, FAN))
            self._levels.append(made + (FAN * _mean(below) - _mean(made)))
        return self._levels[level - 1] if level else self._terms(self._rows)

    def _drawn(self, level: int, sizes: Array, replications: int, rng: Generator) -> Array:
        chosen = picks(rng, len(self._level(level) if level else self._rows), replications, sizes.sum()).ravel()
        if not level and len(chosen) < len(self._rows):
            return totals(self._terms(self._rows[chosen]), np.arange(len(chosen)), np.tile(sizes, replications))
        return totals(self._level(level), chosen, np.tile(sizes, replications))

    def sums(self, sizes: Array, replications: int, rng: Generator) -> Array:
        """By (replication, sample, term)."""
        now = sizes if sizes.sum() <= FEW else sizes % FAN
        found, level = self._drawn(0, now, replications, rng), 0
        while (sizes := (sizes - now) // FAN).any():
            # A further level costs more to make than a few more picks of this one.
            now, level = sizes if sizes.sum() <= 2 * FAN else sizes % FAN, level + 1
            found += self._drawn(level, now, replications, rng)
        return found.reshape(replications, len(sizes), -1)


def _mean(rows: Array) -> Array:
    """Column by column, which is both faster and more exact than along the first axis."""
    return np.array([column.mean() for column in rows.T])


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

    def take(self, indices: Array, /) -> Array:
        """As from an array by (replication, rank), flattened."""
        replication, rank = np.divmod(indices, self.size)
        place = np.interp(rank, self.ranks, np.arange(len(self.ranks)))
        knot = np.minimum(place.astype(int), len(self.ranks) - 2)
        low, high = self.shares[replication, knot], self.shares[replication, knot + 1]
        share = low + (place - knot) * (high - low)
        last = len(self.population) - 1
        below = np.minimum((share * last).astype(int), last - 1)
        value, above = self.population[below], self.population[below + 1]
        return np.asarray(value + (share * last - below) * (above - value))
