"""A design as the cells that the estimators take: how many draws each has of each arm, at each look."""

from dataclasses import dataclass

import numpy as np

from readout.stats.designs import Design
from readout.stats.moments import Array
from readout.worlds.allocation import Allocation, apportioned

# Past these, blocks are pooled and clusters are bundled: the degrees of freedom are then too many to matter.
MOST_BLOCKS, LARGE_BLOCK, MOST_CLUSTERS = 100, 25, 100


@dataclass(frozen=True)
class Cells:
    draws: Array
    """By (look, cell, arm): the units or clusters that have come in by then."""
    blocks: Array
    """Each cell's block."""
    clustered: bool

    @classmethod
    def of(cls, allocation: Allocation, fractions: list[float]) -> "Cells":
        design, counts = allocation.plan.design, allocation.counts(MOST_BLOCKS)
        many = bool(design.cluster) and counts.sum(0).max() > MOST_CLUSTERS
        if len(counts) > 1 and (len(counts) > MOST_BLOCKS or counts.min() >= LARGE_BLOCK or many):
            kind = np.unique(np.broadcast_to(allocation.probabilities(), counts.shape), axis=0, return_inverse=True)[1]
            counts = np.array([counts[kind == it].sum(0) for it in range(kind.max() + 1)])
        blocks = np.arange(len(counts))
        # Where a cell is too small to split between looks, it comes in whole, in its turn.
        turn = (blocks + 0.5) / len(counts)
        if design.cluster:
            cells = [
                (np.eye(counts.shape[1], dtype=np.int64)[arm] * size, block, (at + turn[block]) / parts)
                for (block, arm), count in np.ndenumerate(counts)
                if (parts := min(count, MOST_CLUSTERS))
                for at, size in enumerate(apportioned(count, np.ones(parts)))
            ]
            counts, blocks, turn = map(np.array, zip(*cells, strict=True))
        elif design.cluster_errors:
            parts = min(allocation.clusters, MOST_CLUSTERS)
            counts, blocks = apportioned(counts[0], np.ones(parts)).T, np.zeros(parts, int)
            turn = (np.arange(parts) + 0.5) / parts
        draws = np.floor(np.array(fractions)[:, None, None] * counts + turn[:, None]).astype(np.int64)
        return cls(draws, blocks, bool(design.error_groups))

    def holding(self, pair: list[int]) -> tuple[Array, Design]:
        """The cells that hold either arm, and their design."""
        used = np.flatnonzero(self.draws[-1][:, pair].any(-1))
        return used, Design.of_clusters(self.blocks[used]) if self.clustered else Design()
