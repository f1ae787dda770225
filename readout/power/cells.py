"""A design as the cells that the estimators take: how many draws each has of the arms compared, at each look."""

from dataclasses import dataclass, replace

import numpy as np

from readout.analysis.contrasts import Contrast
from readout.stats.designs import Design
from readout.stats.moments import Array
from readout.worlds.allocation import Allocation, apportioned

# Past these, blocks are merged and clusters are bundled: the degrees of freedom are then too many to matter.
MOST_BLOCKS, LARGE_BLOCK, MOST_CLUSTERS = 100, 25, 100


@dataclass(frozen=True)
class Cells:
    contrast: Contrast
    """Of the arms, by their positions among the plan's."""
    design: Design
    draws: Array
    """By (look, cell, arm): the units or clusters that have come in by then."""
    merged: bool
    """Whether the blocks that share their assignment probabilities stand as one."""
    strata: Array
    """By look, how many blocks the study itself has."""

    @classmethod
    def of(cls, allocation: Allocation, fractions: list[float], contrast: Contrast) -> "Cells":
        """`fractions` is the information fraction at each look."""
        stated, counts, arms = allocation.plan.design, allocation.counts(MOST_BLOCKS), list(contrast.arms)
        many = stated.cluster_errors or (stated.cluster and counts.sum(0).max() > MOST_CLUSTERS)
        if len(counts) > 1 and (len(counts) > MOST_BLOCKS or counts.min() >= LARGE_BLOCK or many):
            kind = np.unique(np.broadcast_to(allocation.probabilities(), counts.shape), axis=0, return_inverse=True)[1]
            counts = np.array([counts[kind == it].sum(0) for it in range(kind.max() + 1)])
        merged, sizes, counts = len(counts) < allocation.block_count, counts.sum(-1), counts[:, arms]
        # Where a cell is too small to split between looks, it comes in whole, in its turn.
        turn, design = (np.arange(len(counts)) + 0.5) / len(counts), Design()
        if stated.cluster:
            cells = [
                (np.eye(len(arms), dtype=np.int64)[arm] * size, block, (at + turn[block]) / parts)
                for (block, arm), count in np.ndenumerate(counts)
                if (parts := min(count, MOST_CLUSTERS))
                for at, size in enumerate(apportioned(count, np.ones(parts)))
            ]
            counts, blocks, turn = map(np.array, zip(*cells, strict=True))
            design, sizes = Design.of_clusters(blocks), sizes[np.unique(blocks)]
        elif stated.cluster_errors:
            parts = min(allocation.clusters, MOST_CLUSTERS)
            blocks, clusters = np.divmod(np.arange(len(counts) * parts), parts)
            design = Design.of_clusters(blocks, clusters if len(counts) > 1 else None)
            counts, turn = (
                apportioned(counts, np.ones(parts)).swapaxes(1, 2).reshape(-1, len(arms)),
                (clusters + 0.5) / parts,
            )
        draws = np.floor(np.array(fractions)[:, None, None] * counts + turn[:, None]).astype(np.int64)
        strata = allocation.block_count * np.array(fractions) ** bool(allocation.stated.block_size)
        weighted = stated.block_allocation and len(stated.arms) > 2
        return cls(
            contrast,
            replace(design, sizes=sizes if weighted else None, contrast=contrast.weights),
            draws,
            merged,
            strata,
        )
