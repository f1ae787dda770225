"""Fisher's randomization test of a difference in means, and the interval of constant effects that it accepts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product
from math import comb, prod

import numpy as np

from readout.stats.moments import Array
from readout.threads import parallel_map

CHUNK = 2**20


@dataclass(frozen=True)
class Assignments:
    """The ways to assign the units, or clusters, of the blocks that hold both arms, keeping each block's counts."""

    units: Array
    """Their positions, block by block."""
    actual: Array
    sizes: Array
    counts: Array

    @classmethod
    def of(cls, treated: Array, block: Array) -> "Assignments":
        index = np.unique(block, return_inverse=True)[1]
        sizes, counts = np.bincount(index), np.bincount(index, treated).astype(int)
        both, order = (counts > 0) & (counts < sizes), np.argsort(index, kind="stable")
        units = order[both[index[order]]]
        return cls(units, treated[units], sizes[both], counts[both])

    @property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    @property
    def weight(self) -> Array:
        """With these, a block-weighted difference in means is a sum over the treated, less a constant."""
        sizes, counts = self.sizes, self.counts
        return np.repeat(sizes * sizes / (counts * (sizes - counts)) / len(self.units), sizes)

    def coefficients(self, assigned: Array, members: Array) -> Array:
        """Each one's total's weight in the block-weighted difference in means, where each has so many members."""
        whole, treated = (np.add.reduceat(it, self.starts, -1) for it in (members, assigned * members))
        of_treated, of_others = (
            np.repeat(whole / members.sum() / it, self.sizes, -1) for it in (treated, whole - treated)
        )
        return np.where(assigned, of_treated, -of_others)

    def others(self, resamples: int, seed: int) -> Iterator[Array]:
        """In chunks, every assignment but the real one; or `resamples` at random where there are more."""
        actual, rows = self.actual, max(1, CHUNK // len(self.actual))
        blocks = [
            (range(start, start + size), int(count))
            for start, size, count in zip(self.starts, self.sizes, self.counts, strict=True)
        ]
        if len(actual) <= resamples and prod(comb(len(units), count) for units, count in blocks) <= resamples:
            every = (np.concatenate(choice) for choice in product(*(combinations(*block) for block in blocks)))
            while chosen := list(islice(every, rows)):
                assigned = np.zeros((len(chosen), len(actual)), bool)
                np.put_along_axis(assigned, np.array(chosen), True, -1)
                yield assigned[(assigned != actual).any(-1)]
            return
        rng, block = np.random.default_rng(seed), np.repeat(np.arange(len(self.sizes)), self.sizes)
        noises = (rng.random((min(rows, resamples - done), len(actual))) for done in range(0, resamples, rows))
        yield from parallel_map(lambda noise: actual[np.argsort(block + noise)], noises)


@dataclass(frozen=True)
class Randomization:
    estimate: Array
    crossings: Array
    """For each other assignment, the constant effect at which it is as extreme as the real one. Ascending."""
    repeats: int
    """The assignments that are the real one, which ties with itself at every effect."""

    @classmethod
    def of(
        cls, outcome: Array, treated: Array, block: Array, resamples: int, seed: int, members: Array | None = None
    ) -> "Randomization":
        """Over every assignment within blocks, or `resamples` of them where there are more.

        Where clusters were assigned, `outcome` has their means and `members` their sizes.
        """
        design = Assignments.of(treated, block)
        members = np.ones(len(design.units)) if members is None else members[design.units]
        totals, actual = (outcome[..., design.units] - outcome.min()) * members, design.actual
        real = design.coefficients(actual, members)

        def crossed(assigned: Array) -> tuple[Array, int]:
            moved = real - design.coefficients(assigned, members)
            distance = (moved * (actual * members)).sum(-1)
            other = distance > 0
            return np.einsum("...u,au->...a", totals, moved[other]) / distance[other], int((distance == 0).sum())

        crossings, same = zip(*parallel_map(crossed, design.others(resamples, seed)), strict=True)
        estimate = (totals * real).sum(-1)
        every = np.sort(np.concatenate(crossings, -1), kind="stable")
        # Sums that are equal but for rounding must count as ties.
        return cls(estimate, np.where(np.abs(every) < 1e-12 * np.ptp(outcome), 0, every), 1 + sum(same))

    def limits(self, alpha: float) -> tuple[Array, Array]:
        beyond = int(alpha / 2 * (self.crossings.shape[-1] + self.repeats) + 1e-9) - self.repeats
        if beyond < 0:
            return np.full_like(self.estimate, np.nan), np.full_like(self.estimate, np.nan)
        lower, upper = self.crossings[..., beyond], self.crossings[..., -1 - beyond]
        return np.where(upper > lower, lower, np.nan), upper

    def tails(self) -> tuple[Array, Array]:
        total = self.crossings.shape[-1] + self.repeats
        below, above = (self.crossings >= 0).sum(-1), (self.crossings <= 0).sum(-1)
        return (below + self.repeats) / total, (above + self.repeats) / total
