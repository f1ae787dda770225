"""A difference in quantiles, with each arm's order-statistic interval combined as Newcombe combines Wilson's."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from readout.stats.fits import combined_limits
from readout.stats.moments import Array

WIDEST_Z = 38.0


class Ordered(Protocol):
    """Values that ascend along the last axis: an array, or something that fetches those that are asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def take(self, indices: Array, /) -> Array: ...


def quantile(ordered: Ordered, share: float) -> Array:
    return _at(ordered, np.array(share * (ordered.shape[-1] - 1)))


def _at(ordered: Ordered, rank: Array) -> Array:
    """The value at a fractional rank counted from zero; NaN beyond the sample."""
    last = ordered.shape[-1] - 1
    rank = np.broadcast_to(rank, ordered.shape[:-1])[..., None]
    floor = np.clip(np.floor(rank), 0, last).astype(int)
    starts = (last + 1) * np.arange(floor.size).reshape(floor.shape)
    low, high = (ordered.take(starts + np.minimum(floor + step, last)) for step in (0, 1))
    return np.where((rank < 0) | (rank > last), np.nan, low + (rank - floor) * (high - low))[..., 0]


def _limit_ranks(n: int, share: float, z: Array) -> tuple[Array, Array]:
    """The innermost ranks that miss the quantile at most as often as a normal passes z. The count below is binomial."""
    tail, chance = special.ndtr(-np.asarray(z))[..., None], np.array([share, 1 - share])
    safe = np.full((*np.shape(z), 2), -1)
    for power in reversed(range(n.bit_length())):
        trial = np.minimum(safe + 2**power, n - 1)
        safe = np.where(special.betaincc(trial + 1, n - trial, chance) <= tail, trial, safe)
    return safe[..., 0], n - 1 - safe[..., 1]


def sampled_limits(pool: Ordered, n: int, share: float, alpha: float, samples: int, rng: np.random.Generator) -> Array:
    """The quantile, its lower limit and its upper one, in each of many samples of `n` from an ascending pool.

    Only four order statistics matter, so only they are drawn: the gaps between uniform ones are gamma variates.
    """
    middle = share * (n - 1)
    lower, upper = _limit_ranks(n, share, -special.ndtri(alpha / 2))
    if lower < 0 or upper > n - 1:
        return np.full((3, samples), np.nan)
    ranks, position = np.unique([lower, upper, np.floor(middle), np.ceil(middle)], return_inverse=True)
    gaps = np.diff(ranks, prepend=-1, append=n)
    ends = np.cumsum(special.gammaincinv(gaps[:, None], rng.random((len(gaps), samples))), axis=0)
    (size,) = pool.shape
    low, high, under, over = pool.take(np.minimum((ends[:-1] / ends[-1] * size).astype(int), size - 1))[position]
    return np.array([under + middle % 1 * (over - under), low, high])


@dataclass(frozen=True)
class Quantiles:
    arms: tuple[Ordered, Ordered]
    share: float

    def values(self) -> Array:
        return np.stack([quantile(arm, self.share) for arm in self.arms], -1)

    def arm_limits(self, z: Array) -> tuple[Array, Array]:
        ends = [[_at(arm, rank) for rank in _limit_ranks(arm.shape[-1], self.share, z)] for arm in self.arms]
        lower, upper = (np.stack(end, -1) for end in zip(*ends, strict=True))
        return lower, upper

    @property
    def estimate(self) -> Array:
        return np.asarray(self.values()[..., 0] - self.values()[..., 1])

    def limits(self, alpha: float) -> tuple[Array, Array]:
        return combined_limits(self.values(), *self.arm_limits(-special.ndtri(alpha / 2)))

    def tails(self) -> tuple[Array, Array]:
        """From the widest interval that still leaves zero out."""
        values, estimate = self.values(), self.estimate
        inside, outside = np.zeros_like(estimate), np.full_like(estimate, WIDEST_Z)
        for _ in range(60):
            middle = (inside + outside) / 2
            lower, upper = combined_limits(values, *self.arm_limits(middle))
            clear = (lower > 0) | (upper < 0)
            inside, outside = np.where(clear, middle, inside), np.where(clear, outside, middle)
        return special.ndtr(np.sign(estimate) * inside), special.ndtr(-np.sign(estimate) * inside)
