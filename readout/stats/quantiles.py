"""A difference in quantiles, with each arm's order-statistic interval combined as Newcombe combines Wilson's."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from readout.stats.fits import combined_limits, critical_value
from readout.stats.moments import Array

# Ties are sought at this many ranks of an arm's interval.
RUNGS = 33
# The share of those ranks that one value must take for ties to matter, and for them to dominate.
TIED, MOSTLY_TIED = 0.12, 0.3
SINES = np.sin(np.linspace(0, np.pi / 2, 7)).round(6)


class Ordered(Protocol):
    """Values that ascend along the last axis: an array, or something that fetches those that are asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def take(self, indices: Array, /) -> Array: ...


def quantile(ordered: Ordered, share: float) -> Array:
    return _at(ordered, np.array(share * (ordered.shape[-1] - 1)))


def _at(ordered: Ordered, rank: Array) -> Array:
    """The value at a fractional rank counted from zero; NaN beyond the sample."""
    return _at_each(ordered, np.asarray(rank)[..., None])[..., 0]


def _at_each(ordered: Ordered, rank: Array) -> Array:
    """The same for several ranks, on a last axis."""
    last = ordered.shape[-1] - 1
    rank = np.broadcast_to(rank, (*ordered.shape[:-1], rank.shape[-1]))
    floor = np.clip(np.floor(rank), 0, last).astype(int)
    starts = (last + 1) * np.arange(floor[..., 0].size).reshape(*floor.shape[:-1], 1)
    low, high = (ordered.take(starts + np.minimum(floor + step, last)) for step in (0, 1))
    return np.where((rank < 0) | (rank > last), np.nan, low + (rank - floor) * (high - low))


def _limit_ranks(n: int, share: float, z: Array) -> tuple[Array, Array]:
    """The innermost ranks that miss the quantile at most as often as a normal passes z. The count below is binomial."""
    tail, chance = special.ndtr(-np.asarray(z))[..., None], np.array([share, 1 - share])
    safe = np.full((*np.shape(z), 2), -1)
    for power in reversed(range(n.bit_length())):
        trial = np.minimum(safe + 2**power, n - 1)
        safe = np.where(special.betaincc(trial + 1, n - trial, chance) <= tail, trial, safe)
    return safe[..., 0], n - 1 - safe[..., 1]


@dataclass(frozen=True)
class Quantiles:
    arms: tuple[Ordered, Ordered]
    share: float

    @classmethod
    def ranks_read(cls, n: int, share: float, alpha: float) -> Array:
        """All that `limits` reads of an arm of this size."""
        middle = share * (n - 1)
        return np.array([*_limit_ranks(n, share, -special.ndtri(alpha / 2)), np.floor(middle), np.ceil(middle)])

    def values(self) -> Array:
        return np.stack([quantile(arm, self.share) for arm in self.arms], -1)

    def arm_limits(self, z: Array) -> tuple[Array, Array]:
        ends = [[_at(arm, rank) for rank in _limit_ranks(arm.shape[-1], self.share, z)] for arm in self.arms]
        lower, upper = (np.stack(end, -1) for end in zip(*ends, strict=True))
        return lower, upper

    @property
    def estimate(self) -> Array:
        return np.asarray(self.values()[..., 0] - self.values()[..., 1])

    def _limits_at(self, z: Array) -> tuple[Array, Array]:
        return combined_limits(self.values(), *self.arm_limits(z))

    def limits(self, alpha: float) -> tuple[Array, Array]:
        return self._limits_at(-special.ndtri(alpha / 2))

    def tails(self) -> tuple[Array, Array]:
        """From the widest interval that still leaves zero out."""

        def clear_of_zero(z: Array) -> Array:
            lower, upper = self._limits_at(z)
            return np.asarray((lower > 0) | (upper < 0))

        estimate = self.estimate
        inside = critical_value(clear_of_zero, estimate)
        return special.ndtr(np.sign(estimate) * inside), special.ndtr(-np.sign(estimate) * inside)


class TiedQuantiles(Quantiles):
    """Tied values move in steps, and both arms may be a step out at once, which MOVER's smooth formula misses.

    With ties, the limits are also the extremes of the difference over a circle of the two arms' critical values. Where
    an arm has only a few values, the circle's radius is Bonferroni's.
    """

    @classmethod
    def ranks_read(cls, n: int, share: float, alpha: float) -> Array:
        z = -special.ndtri(alpha / 2)
        arcs = (it for radius in (z, _bonferroni(z)) for it in _arc(n, share, radius))
        return np.concatenate([super().ranks_read(n, share, alpha), _ladder(n, share, z), *arcs])

    def _limits_at(self, z: Array) -> tuple[Array, Array]:
        lower, upper = super()._limits_at(z)
        tied = np.maximum(*(tied_share(arm, self.share, z) for arm in self.arms))
        for radius, applies in ((z, tied > TIED), (_bonferroni(z), tied > MOSTLY_TIED)):
            if applies.any():
                (low, high), (other_low, other_high) = (
                    [_at_each(arm, ranks) for ranks in _arc(arm.shape[-1], self.share, radius)] for arm in self.arms
                )
                lower = np.where(applies, np.minimum(lower, (low - other_high[..., ::-1]).min(-1)), lower)
                upper = np.where(applies, np.maximum(upper, (high - other_low[..., ::-1]).max(-1)), upper)
        return lower, upper


def tied_share(arm: Ordered, share: float, z: Array) -> Array:
    """The largest share of the ranks across an arm's interval that one value takes."""
    ranks = _ladder(arm.shape[-1], share, z)
    values = _at_each(arm, ranks)
    starts = np.where(np.diff(values, prepend=np.nan) == 0, -1, ranks)
    runs = ranks - np.maximum.accumulate(starts, -1)
    return np.asarray(runs.max(-1) / np.maximum(ranks[..., -1] - ranks[..., 0], 1))


def _bonferroni(z: Array) -> Array:
    return np.asarray(-special.ndtri(special.ndtr(-z) / 2))


def _arc(n: int, share: float, radius: Array) -> Array:
    """By (end, ..., angle), an arm's ranks around a quarter circle. The other arm's are read backwards."""
    return np.clip(_limit_ranks(n, share, np.multiply.outer(radius, SINES)), 0, n - 1)


def _ladder(n: int, share: float, z: Array) -> Array:
    """By (..., rung)."""
    lower, upper = np.clip(_limit_ranks(n, share, _bonferroni(z)), 0, n - 1)
    return np.rint(np.linspace(lower, upper, RUNGS, axis=-1))


@dataclass(frozen=True)
class Resampled:
    """Many samples from one pool, of which only the order statistics at some ranks are drawn."""

    shape: tuple[int, int]
    ranks: Array
    values: Array
    """By (sample, rank)."""

    @classmethod
    def of(cls, pool: Ordered, n: int, ranks: Array, samples: int, rng: np.random.Generator) -> "Resampled":
        """The gaps between uniform order statistics are gamma variates."""
        ranks = np.unique(np.clip(ranks, 0, n - 1))
        gaps = np.diff(ranks, prepend=-1, append=n)
        ends = np.cumsum(special.gammaincinv(gaps[:, None], rng.random((len(gaps), samples))), axis=0)
        (size,) = pool.shape
        return cls((samples, n), ranks, pool.take(np.minimum((ends[:-1] / ends[-1] * size).astype(int), size - 1)).T)

    def take(self, indices: Array, /) -> Array:
        sample, rank = np.divmod(indices, self.shape[1])
        return np.asarray(self.values[sample, np.minimum(np.searchsorted(self.ranks, rank), len(self.ranks) - 1)])
