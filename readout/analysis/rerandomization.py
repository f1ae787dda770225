"""The permutation distribution: the pooled units, re-randomized by the study's design. No arm's outcomes are read.

A large study is re-randomized in buckets of units, which keeps every arm's size and the outcome's shape at a cost
that does not grow with the data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse, special

from readout.analysis.samples import ArraySample
from readout.analysis.study_sample import design_of
from readout.data.summing import Group
from readout.data.units import Units
from readout.stats.designs import Design
from readout.stats.moments import Array, Moments
from readout.threads import parallel_map

# Enough pieces that the smallest arm gets this many, within these limits.
PIECES_AN_ARM, FEWEST_PIECES, MOST_PIECES = 100, 1_000, 10_000
# With fewer pieces, rounding would change an arm's size.
FEWEST_AN_ARM = 10
# Past this, blocks or error clusters are so many that ignoring them changes no tail.
MOST_CELLS = 200
# Each block needs pieces of its own, and with clusters each piece is a cell of every fit.
MOST_BLOCKS_OF_MANY_CLUSTERS = 20
CHUNK = 2**19
# With more, a chunk's totals leave the processor's cache.
SUMS_AT_ONCE = 64


@dataclass(frozen=True)
class Rerandomization:
    """The pieces to assign: units, clusters, or buckets of them. They lie in order of block."""

    design: Design
    pieces: dict[Group, Moments]
    cell: Array
    """Each piece's cell of the design."""
    counts: Array
    """By block and arm, the number of pieces that it gets."""

    @classmethod
    def of(cls, units: Units, groups: list[Group]) -> "Rerandomization":
        design = units.plan.design
        if design.block and design.cluster_errors:
            # Few clusters are the danger, and pieces cannot lie in order of both.
            design = design.model_copy(update={"block": None, "block_allocation": {}})
            units = replace(units, plan=units.plan.model_copy(update={"design": design}))
        census = units.by_design([()])
        sizes = census.moments[()].n
        assigned = design_of(units, census.keys).by_block((sizes > 0).astype(float)) if design.cluster else sizes
        many_clusters = design.cluster and assigned.sum() > FEWEST_PIECES and not design.block_allocation
        fewer = many_clusters and not units.plan.first_defaults
        few = len(assigned) <= (MOST_BLOCKS_OF_MANY_CLUSTERS if fewer else MOST_CELLS)
        blocked = bool(design.block) and few and min(_needed(assigned), assigned.sum()) <= MOST_PIECES
        error_cells = bool(design.cluster_errors) and few
        if not blocked:
            units, assigned = _thinned(units, assigned.sum(0, keepdims=True))
        wanted = PIECES_AN_ARM * _imbalance(assigned.sum(0))
        wanted = max(wanted / 2, MOST_CELLS) if design.cluster else max(wanted, FEWEST_PIECES)
        wanted = min(max(wanted, _needed(assigned)), MOST_PIECES)
        piece = nw.col("_cluster_key" if design.cluster else "_key")
        if assigned.sum() > 2 * wanted:
            units, lot = units.hashed("calibration")
            piece = lot % (int(wanted) // (len(sizes) if error_cells else len(assigned)))
        outer = units.design_keys[:1] if blocked or error_cells else []
        pieces = units.moments(groups, *outer, piece, by_arm=False)
        cell = np.unique(pieces.keys[0], return_inverse=True)[1] if outer else np.zeros(len(pieces.keys[0]), int)
        block = cell if blocked else np.zeros_like(cell)
        ends = np.rint(assigned.cumsum(1) / assigned.sum(1, keepdims=True) * np.bincount(block)[:, None])
        counts = np.diff(ends.astype(int), prepend=0)
        if design.cluster:
            return cls(Design.of_clusters(block), pieces.moments, np.arange(len(cell)), counts)
        return cls(Design.of_clusters() if error_cells else Design(), pieces.moments, cell, counts)

    def chance_of_an_assignment(self, arms: Sequence[int]) -> float:
        """Of any one way to fill these arms."""
        size, counts = self.counts.sum(1), self.counts[:, list(arms)]
        ways = (
            special.gammaln(size + 1) - special.gammaln(counts + 1).sum(1) - special.gammaln(size - counts.sum(1) + 1)
        )
        return round(float(np.exp(-ways.sum())), 4)

    def replications(self, total: int, seed: int, most: int = CHUNK) -> Iterator[dict[Group, Moments]]:
        """Chunks of at `most` so many replications: each group's moments by (replication, cell, arm)."""
        edges = np.cumsum([moments.sums.shape[-1] for moments in self.pieces.values()])[:-1]
        draws = self._draws(total, seed, most)
        for first in draws:
            # A fit's overhead is paid once a chunk, so small draws go together.
            more = min(CHUNK // first.size, most // len(first)) - 1
            # With the long axes innermost in memory, NumPy sums over the short ones several times as fast.
            summed = np.split(np.asfortranarray(np.concatenate([first, *islice(draws, max(more, 0))])), edges, axis=-1)
            yield {
                group: Moments(part, self.pieces[group].origin) for group, part in zip(self.pieces, summed, strict=True)
            }

    def _draws(self, total: int, seed: int, most: int) -> Iterator[Array]:
        """All groups' sums, by (replication, cell, arm)."""
        arms, cells, count = self.counts.shape[1], int(self.cell.max()) + 1, len(self.cell)
        sums = np.concatenate([moments.sums[:, 0] for moments in self.pieces.values()], axis=1)
        slices = [sums[:, at : at + SUMS_AT_ONCE].copy() for at in range(0, sums.shape[1], SUMS_AT_ONCE)]
        rng, step = np.random.default_rng([seed, len(self.counts)]), CHUNK // max(count, 4 * cells * arms)
        step = max(1, min(step, most))
        assignments = [np.repeat(np.arange(arms, dtype=np.int32), count) for count in self.counts]

        def assigned(size: int) -> Array:
            """By (piece, replication), each one's arm."""
            if len(assignments) == 1 and self.counts.min() >= PIECES_AN_ARM:
                # With this many in each arm, drawing each piece's arm alone moves no tail, and is far quicker.
                return assignments[0].take(rng.integers(0, count, (count, size), dtype=np.int32))
            return np.hstack([rng.permuted(np.tile(it, (size, 1)), axis=1) for it in assignments]).T.copy()

        def summed(rows: Array) -> Array:
            size = rows.shape[1]
            rows += np.arange(size, dtype=np.int32) * np.int32(cells * arms)
            rows += self.cell.astype(np.int32)[:, None] * np.int32(arms)
            columns = np.arange(count + 1, dtype=np.int32) * np.int32(size)
            indicator = sparse.csc_array((np.ones(rows.size), rows.ravel(), columns), (size * cells * arms, count))
            return np.hstack([indicator @ it for it in slices]).reshape(size, cells, arms, -1)

        # With clusters and many variables a chunk is large, so few are held at once.
        return parallel_map(summed, (assigned(min(step, total - done)) for done in range(0, total, step)), most=2)


def shuffled_rows(units: Units, variables: Group, total: int, chunk: int) -> Iterator[ArraySample]:
    """Chunks of replications without clusters. A block's units move among its places, which keep their arms."""
    design = units.plan.design
    wanted = {str(at): it.values for at, it in enumerate(variables)} | {"arm": units.arm}
    rows = units.rows(wanted | ({"block": units.columns[design.block]} if design.block else {}))
    values = np.array([rows[str(at)] for at in range(len(variables))], float)
    present = ~np.isnan(values).any(0)
    block = np.unique(rows["block"][present], return_inverse=True)[1] if design.block else np.zeros(present.sum(), int)
    arm = pd.Index(design.arms).get_indexer(pd.Index(rows["arm"][present]))
    # The arms are sorted apart from the values, so that no unit's own is read.
    values, arm = values[:, present][:, np.argsort(block, kind="stable")], arm[np.lexsort([arm, block])]
    block, rng = np.sort(block), np.random.default_rng([units.plan.seed, 2])
    for done in range(0, total, chunk):
        order = np.argsort(block + rng.random((min(chunk, total - done), len(block))), kind="stable")
        yield ArraySample(design_of(units, []), block, arm, dict(zip(variables, values[:, order], strict=True)))


def _imbalance(assigned: Array) -> float:
    """One over the smallest share that an arm has of a block."""
    return float((assigned.sum(-1, keepdims=True) / np.where(assigned > 0, assigned, np.inf)).max())


def _needed(assigned: Array) -> float:
    """The pieces that would give every arm of every block its fewest."""
    return FEWEST_AN_ARM * len(assigned) * _imbalance(assigned)


def _thinned(units: Units, assigned: Array) -> tuple[Units, Array]:
    """Where one arm is under a thousandth of the study, the large ones shrink, so that it keeps its size."""
    share = MOST_PIECES / _needed(assigned)
    if share >= 1:
        return units, assigned
    kept = share * assigned.sum()
    small = assigned <= kept / (2 * assigned.size)
    scale = (kept - assigned[small].sum()) / assigned[~small].sum()
    return units.subsample(int(share * units.size)), np.where(small, assigned, assigned * scale)
