"""An experiment's design: its strata (blocks) and clusters, and the weight of each stratum in an average effect.

Moments come by (..., cell, arm). A cell is the whole sample, a block, or one cluster's part of a block. The arms that
are compared come in the order of the contrast's weights, with a treatment first.
"""

from dataclasses import dataclass, replace

import numpy as np

from readout.stats.moments import Array, Moments, divide, sum_by
from readout.stats.statistics import TWO_ARMS, Weights
from readout.stats.whitening import solved, whitener


@dataclass(frozen=True)
class Design:
    block_starts: Array | None = None
    """Where cells are clusters, sorted by block: the position of each block's first. Else each cell is a block."""
    cluster: Array | None = None
    """Each cell's cluster, numbered from zero, where a cluster may have cells in several blocks."""
    unequal_allocation: bool = False
    """Whether blocks have assignment probabilities of their own."""
    sizes: Array | None = None
    """What each block is weighted by. Without it, by its units in the arms that are compared."""
    contrast: Weights = TWO_ARMS
    by_arm: Array | None = None
    """By (..., block, arm), a block's weight in each arm's mean, where the arms do not share one."""

    @classmethod
    def of_clusters(cls, blocks: Array | None = None, clusters: Array | None = None) -> "Design":
        """From each cell's block, ascending. Give `clusters` only where they may cross the blocks."""
        starts = np.array([0]) if blocks is None else np.unique(blocks, return_index=True)[1]
        return cls(starts, None if clusters is None else np.unique(clusters, return_inverse=True)[1])

    @property
    def clustered(self) -> bool:
        return self.block_starts is not None

    def block_of(self, cells: int) -> Array:
        """The block of each of this many cells."""
        if self.block_starts is None:
            return np.arange(cells)
        return np.repeat(np.arange(len(self.block_starts)), np.diff(self.block_starts, append=cells))

    def by_block(self, values: Array, axis: int = -2) -> Array:
        return values if self.block_starts is None else np.add.reduceat(values, self.block_starts, axis=axis)

    def by_cell(self, values: Array, cells: int, axis: int = -2) -> Array:
        """Each block's value, for each of its cells."""
        return values if self.block_starts is None else values.take(self.block_of(cells), axis)

    def blocks(self, cells: Moments) -> Moments:
        return Moments(self.by_block(cells.sums, -3), cells.origin)

    def unblocked(self, cells: Moments) -> tuple["Design", Moments]:
        """The same units and clusters, as if they were all of one block."""
        if not self.clustered:
            return Design(), cells.pooled(-2, keep=True)
        sums = cells.sums if self.cluster is None else sum_by(self.cluster, cells.sums, -3)
        return Design.of_clusters(), Moments(sums, cells.origin)

    def over(self, all_arms: Moments, contrast: Weights = TWO_ARMS) -> "Design":
        """With weights under which every comparison is of the same population, though blocks favour different arms."""
        sizes = self.by_block(all_arms.n).sum(-1) if self.unequal_allocation else self.sizes
        return replace(self, sizes=sizes, contrast=contrast)

    def by_precision(self, cells: Moments) -> "Design":
        """With the weights that a regression on block fixed effects gives: for two arms, n₁n₀ / n (Angrist 1998)."""
        n = self.by_block(cells.n)
        if n.shape[-1] == 2:
            return replace(self, sizes=n.prod(-1) / np.maximum(n.sum(-1), 1))
        contrast, shares = np.array(self.contrast), n / np.maximum(n.sum(-1, keepdims=True), 1)
        information = n.sum(-2)[..., None] * np.eye(len(contrast)) - np.einsum("...bi,...bj->...ij", n, shares)
        solution = solved(whitener(information), contrast[:, None])[..., None, :, 0]
        weights = n * (solution - (shares * solution).sum(-1, keepdims=True)) / contrast
        # Where the blocks do not link the arms, the contrast is not identified.
        linked = np.isclose(weights.sum(-2, keepdims=True), 1).all(-1, keepdims=True)
        return replace(self, by_arm=np.where(linked, weights, np.nan))

    def block_weights(self, cells: Moments) -> Array:
        """By (..., block), summing to one. A block that lacks an arm says nothing of the effect, and gets none."""
        n = self.by_block(cells.n)
        size = np.where(n.min(-1) > 0, n.sum(-1) if self.sizes is None else self.sizes, 0)
        size = size if self.by_arm is None else np.abs(self.by_arm).sum(-1)
        return divide(size, size.sum(-1, keepdims=True))

    def arm_weights(self, cells: Moments) -> Array:
        """By (..., block, arm), a block's weight in each arm's mean."""
        if self.by_arm is not None:
            return self.by_arm
        return np.repeat(self.block_weights(cells)[..., None], cells.n.shape[-1], -1)

    def contrast_weights(self, cells: Moments) -> Array:
        """By (..., block, arm), the signed weight of each block's arm in the estimate."""
        return np.asarray(self.arm_weights(cells) * self.contrast)

    def singletons(self, cells: Moments) -> Array:
        """By (..., block), whether it holds every arm but only one unit, or one cluster, of some: a pair, say."""
        draws = self.by_block((cells.n > 0).astype(int)) if self.clustered else cells.n
        return np.asarray(draws.min(-1) == 1)

    def arm_offsets(self, cells: Moments) -> Array:
        """By (..., arm, variable), the stratified mean less the variable's origin."""
        return np.asarray((self.arm_weights(cells)[..., None] * self.blocks(cells).offset).sum(-3))
