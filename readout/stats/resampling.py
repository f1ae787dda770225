"""A paired bootstrap of statistics that are functions of sums, in bounded memory."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from math import exp, factorial, sqrt
from statistics import NormalDist
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, vstack

from readout.progress import task
from readout.stats.score_hull import VarianceFunction

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Key = TypeVar("Key", bound=Hashable)
Name = TypeVar("Name", bound=Hashable)

CHUNK_NUMBERS = 1_000_000
MOST_CURVE_RESAMPLES = 2_000
# A figure that is undefined in more of the resamples than this has no interval.
MOST_UNDEFINED = 0.1
# One Poisson draw for a group of identical units costs about as much as this many draws for single units.
GROUP_DRAW_COST = 10


@dataclass(frozen=True)
class Resampling:
    resamples: int
    seed: int
    scheme: Literal["poisson", "multinomial"] = "poisson"
    cluster: Ints | None = None
    """Each unit's cluster, where clusters are resampled whole."""
    score_hull: bool = False
    """Whether the figures' limits allow for rare and skewed outcomes."""


@dataclass(frozen=True)
class Tally:
    """Each unit adds its value to one of a number of cells."""

    cell: Ints
    cells: int
    value: Floats

    def sums(self) -> Floats:
        return np.bincount(self.cell, self.value, self.cells).astype(np.float64)


@dataclass(frozen=True)
class Bucketed:
    """A tally that an engine has already summed, by cell and by bucket of units. No bucket is empty."""

    by_bucket: Floats

    @property
    def cells(self) -> int:
        return len(self.by_bucket)

    def sums(self) -> Floats:
        return total(self.by_bucket)


Tallied = Tally | Bucketed


@dataclass(frozen=True)
class Replicates:
    """A number or a curve on the sample, and its bootstrap replicates. NaN marks where it is undefined."""

    point: Floats
    draws: Floats
    slopes: Floats | None = None
    """For the score hull, by (..., side): how a typical event moves the part that is added, and the part subtracted."""

    def __sub__(self, other: "Replicates") -> "Replicates":
        slopes = self.slopes
        if other.slopes is not None:
            theirs = other.slopes[..., ::-1]
            slopes = theirs if slopes is None else np.where(np.abs(slopes) > np.abs(theirs), slopes, theirs)
        return Replicates(self.point - other.point, self.draws - other.draws, slopes)

    def __mul__(self, factor: float | Floats) -> "Replicates":
        slopes = None if self.slopes is None else self.slopes * np.asarray(factor)[..., None]
        return Replicates(self.point * factor, self.draws * factor, slopes)

    def __getitem__(self, at: int | slice) -> "Replicates":
        slopes = self.slopes if self.slopes is None or self.slopes.ndim == 1 else self.slopes[at]
        return Replicates(self.point[at], self.draws[:, at], slopes)

    def along(self, points: int) -> "Replicates":
        """This number as a level curve."""
        draws = np.repeat(self.draws[:MOST_CURVE_RESAMPLES, None], points, axis=1)
        return Replicates(np.full(points, self.point), draws, self.slopes)

    def limits(self, level: float) -> tuple[Floats, Floats]:
        """The percentile interval. With `slopes`, also its skew correction and the score interval."""
        lower, upper = self._percentiles(level)
        critical = NormalDist().inv_cdf((1 + level) / 2)
        spread = (upper - lower) / (2 * critical)
        if self.slopes is not None:
            # Percentiles lean (z² − 1) / 6 of the skew, where (2z² + 1) / 6 is needed (Hall 1992).
            lean = ((upper + lower) / 2 - self.point) * (critical**2 + 2) / max(critical**2 - 1, 1)
            lean = np.clip(lean, -spread / 2, spread / 2)
            lower, upper = lower + np.minimum(lean, 0), upper + np.maximum(lean, 0)
        return self.hull(lower, upper, spread, critical)

    def hull(self, lower: Floats, upper: Floats, spread: Floats, critical: float) -> tuple[Floats, Floats]:
        """These limits, moved out to the score interval's. A figure that is exact, or has no skew, keeps them."""
        if self.slopes is None:
            return lower, upper
        sides = VarianceFunction.of_one_shape(self.slopes)
        below, above = (sides.reach(spread * spread, np.array(critical**2), np.array(up))[0] for up in (False, True))
        skewed = self.slopes.any(-1) & (spread > 0)
        return (
            np.where(skewed, np.minimum(lower, self.point - below), lower),
            np.where(skewed, np.maximum(upper, self.point + above), upper),
        )

    def _percentiles(self, level: float) -> tuple[Floats, Floats]:
        """Over the resamples in which the figure is defined."""
        ordered = np.sort(self.draws, axis=0)
        defined = np.count_nonzero(~np.isnan(ordered), axis=0)
        usable = (defined >= (1 - MOST_UNDEFINED) * len(ordered)) & ~np.isnan(self.point)

        def quantile(share: float) -> Floats:
            position = np.asarray(share * np.maximum(defined - 1, 0))
            below, above = (
                np.take_along_axis(ordered, to_whole(position).astype(np.int64)[None], axis=0)[0]
                for to_whole in (np.floor, np.ceil)
            )
            return np.where(usable, below + (position % 1) * (above - below), np.nan)

        return quantile((1 - level) / 2), quantile((1 + level) / 2)


def ratio(numerator: Floats, denominator: Floats, otherwise: float = np.nan) -> Floats:
    result = np.full(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)), otherwise, dtype=np.float64)
    np.divide(numerator, denominator, out=result, where=denominator != 0)
    return result


def total(values: Floats) -> Floats:
    """The sum over the last axis, from left to right. `sum` picks its order by the array's layout."""
    return np.cumsum(values, axis=-1)[..., -1]


def resample(
    tallies: Mapping[Key, Tallied],
    statistic: Callable[[Mapping[Key, Floats]], Mapping[Name, Floats]],
    resampling: Resampling,
) -> dict[Name, Replicates]:
    """Apply `statistic` to the tallies' sums, on the sample and on every resample.

    Sums arrive as (resamples, cells). A figure is returned as (resamples,), or as (resamples, points) for a curve,
    of which only the first 2,000 resamples are kept.
    """
    if summed := [it.by_bucket for it in tallies.values() if isinstance(it, Bucketed)]:
        matrix, sizes = vstack([csc_array(it) for it in summed], format="csc"), np.ones(summed[0].shape[1], np.int64)
    else:
        matrix, sizes = _distinct_rows([it for it in tallies.values() if isinstance(it, Tally)], resampling.cluster)
    ends = np.cumsum([tally.cells for tally in tallies.values()])

    def figures(weights: NDArray[np.number]) -> Mapping[Name, Floats]:
        sums = (matrix @ np.ascontiguousarray(weights.T).astype(np.float64)).T
        return statistic(dict(zip(tallies, np.split(sums, ends[:-1], axis=1), strict=True)))

    drawn = {}
    for name, point in figures(sizes[None]).items():
        kept = resampling.resamples if point.ndim == 1 else min(resampling.resamples, MOST_CURVE_RESAMPLES)
        drawn[name] = Replicates(point[0], np.empty((kept, *point.shape[1:])))
    chunk = max(1, CHUNK_NUMBERS // max(matrix.shape))
    starts = range(0, resampling.resamples, chunk)
    counts = [min(chunk, resampling.resamples - start) for start in starts]
    with task("Resampling", len(starts)) as progress:
        for start, weights in zip(starts, _weights(sizes, counts, resampling), strict=True):
            for name, values in figures(weights).items():
                room = drawn[name].draws[start : start + chunk]
                room[:] = values[: len(room)]
            progress.advance()
    return drawn


def _distinct_rows(tallies: list[Tally], cluster: Ints | None) -> tuple[csc_array, Ints]:
    """A matrix of cells by things to resample, and how many identical things each of its columns stands for."""
    if cluster is not None:
        clusters, column = np.unique(cluster, return_inverse=True)
        units, sizes = np.arange(len(cluster)), np.ones(len(clusters), dtype=np.int64)
    else:
        # Units that add the same to every cell share a signature. Its order is the same in any row order.
        rng = np.random.default_rng(0)
        signature = np.zeros(len(tallies[0].cell))
        for tally in tallies:
            signature += (1 + rng.random(tally.cells))[tally.cell] * tally.value
        order = np.argsort(signature, kind="stable")
        starts = np.flatnonzero(np.diff(signature[order], prepend=-np.inf))
        units, sizes = order[starts], np.diff(starts, append=len(order))
        if len(units) * GROUP_DRAW_COST > len(order):
            units, sizes = order, np.ones(len(order), dtype=np.int64)
        column = np.arange(len(units))
    values, cells, columns, offset = [], [], [], 0
    for tally in tallies:
        adding = np.flatnonzero(tally.value[units])
        values.append(tally.value[units[adding]])
        cells.append((tally.cell[units[adding]] + offset).astype(np.int32))
        columns.append(column[adding].astype(np.int32))
        offset += tally.cells
    places = np.concatenate(cells), np.concatenate(columns)
    return csc_array((np.concatenate(values), places), shape=(offset, len(sizes))), sizes


def _weights(sizes: Ints, counts: list[int], resampling: Resampling) -> Iterator[NDArray[np.number]]:
    """How often each column is drawn, for each count of resamples. The streams do not depend on the counts."""
    poisson, uniform = (np.random.default_rng([resampling.seed, stream]) for stream in (1, 2))
    units, grouped = int(sizes.sum()), bool(sizes.max() > 1)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    for count in counts:
        if resampling.scheme == "poisson" and grouped:
            yield poisson.poisson(sizes, (count, len(sizes)))
        elif resampling.scheme == "poisson":
            # NumPy cuts 16-bit draws from 32-bit ones, so an even number to a resample leaves none over.
            lots = uniform.integers(0, 2**16, (count, units + units % 2), dtype=np.uint16)
            yield _unit_poisson_table().take(lots[:, :units])
        else:
            # Given their total, Poisson counts are multinomial. So aim short of it, and draw only the rest one by one.
            rate = max(0.0, 1 - 5 / sqrt(units))
            shape = count, len(sizes)
            weights = poisson.poisson(sizes * rate, shape) if grouped else np.zeros(shape, dtype=np.int32)
            for row, short in zip(weights, (units - weights.sum(axis=1)).tolist(), strict=True):
                if short < 0:
                    row[:], short = 0, units
                picked = uniform.integers(0, units, short)
                row += np.bincount(owner[picked] if grouped else picked, minlength=len(sizes))
            yield weights


@cache
def _unit_poisson_table() -> NDArray[np.uint8]:
    """The quantiles of Poisson(1) at 65,536 even steps. Looking one up is ten times as fast as drawing it."""
    cumulative = np.cumsum([exp(-1) / factorial(count) for count in range(12)])
    return np.searchsorted(cumulative, (np.arange(2**16) + 0.5) / 2**16).astype(np.uint8)
