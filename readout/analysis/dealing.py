"""The pooled units, dealt to the arms again and again by the study's own design. No arm's outcomes are read.

A large study is dealt in buckets of units, which keeps every arm's size and the outcome's shape at a cost that does
not grow with the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import narwhals as nw
import numpy as np
from scipy import sparse, special

from readout.data.summing import Group
from readout.data.units import Units
from readout.stats.designs import Layout
from readout.stats.moments import Array, Moments

# Enough pieces that the smallest arm is dealt this many, within these limits.
PIECES_AN_ARM, FEWEST_PIECES, MOST_PIECES = 100, 1_000, 10_000
# With fewer pieces, rounding would change an arm's size.
FEWEST_AN_ARM = 10
# Past this, blocks or error clusters are so many that ignoring them changes no tail.
MOST_CELLS = 200
CHUNK = 2**19


@dataclass(frozen=True)
class Pack:
    """The pieces to deal: units, clusters, or buckets of them. They lie in order of block."""

    layout: Layout
    pieces: dict[Group, Moments]
    cell: Array
    """Each piece's cell of the layout."""
    hands: Array
    """By block and arm, the number of pieces that it is dealt."""

    @classmethod
    def of(cls, units: Units, groups: list[Group]) -> "Pack":
        design = units.plan.design
        census, census_layout = units.by_design([()])
        sizes = census.moments[()].n
        assigned = census_layout.by_block((sizes > 0).astype(float)) if design.cluster else sizes
        few = len(assigned) <= MOST_CELLS
        blocked = bool(design.block) and few and min(_needed(assigned), assigned.sum()) <= MOST_PIECES
        error_cells = bool(design.cluster_errors) and few
        if not blocked:
            units, assigned = _thinned(units, assigned.sum(0, keepdims=True))
        wanted = PIECES_AN_ARM * _imbalance(assigned.sum(0))
        wanted = max(wanted / 2, MOST_CELLS) if design.cluster else max(wanted, FEWEST_PIECES)
        wanted = min(max(wanted, _needed(assigned)), MOST_PIECES)
        piece = nw.col("_cluster_key" if design.cluster else "_key")
        if assigned.sum() > 2 * wanted:
            piece = units.hashed("calibration") % (int(wanted) // (len(sizes) if error_cells else len(assigned)))
        outer = units.design_keys[:1] if blocked or error_cells else []
        pieces = units.moments(groups, *outer, piece, by_arm=False)
        cell = np.unique(pieces.keys[0], return_inverse=True)[1] if outer else np.zeros(len(pieces.keys[0]), int)
        block = cell if blocked else np.zeros_like(cell)
        ends = np.rint(assigned.cumsum(1) / assigned.sum(1, keepdims=True) * np.bincount(block)[:, None])
        hands = np.diff(ends.astype(int), prepend=0)
        if design.cluster:
            return cls(Layout.of_clusters(block), pieces.moments, np.arange(len(cell)), hands)
        return cls(Layout.of_clusters() if error_cells else Layout(), pieces.moments, cell, hands)

    def chance_of_a_deal(self, pair: list[int]) -> float:
        """Of any one way to fill these two arms."""
        size, hands = self.hands.sum(1), self.hands[:, pair]
        ways = special.gammaln(size + 1) - special.gammaln(hands + 1).sum(1) - special.gammaln(size - hands.sum(1) + 1)
        return round(float(np.exp(-ways.sum())), 4)

    def deals(self, replications: int, seed: int) -> Iterator[dict[Group, Moments]]:
        """Chunks of replications: each group's moments by (replication, cell, arm)."""
        arms, cells, count = self.hands.shape[1], int(self.cell.max()) + 1, len(self.cell)
        sums = np.concatenate([moments.sums[:, 0] for moments in self.pieces.values()], axis=1)
        edges = np.cumsum([moments.sums.shape[-1] for moments in self.pieces.values()])[:-1]
        rng, step = np.random.default_rng([seed, len(self.hands)]), max(1, CHUNK // max(count, 4 * cells * arms))
        decks = [np.repeat(np.arange(arms, dtype=np.int32), hand) for hand in self.hands]
        for done in range(0, replications, step):
            size = min(step, replications - done)
            if len(decks) == 1 and self.hands.min() >= PIECES_AN_ARM:
                # With this many in each arm, drawing each piece's arm alone moves no tail, and is far quicker.
                rows = decks[0].take(rng.integers(0, count, (count, size), dtype=np.int32))
            else:
                rows = np.hstack([rng.permuted(np.tile(deck, (size, 1)), axis=1) for deck in decks]).T.copy()
            rows += np.arange(size, dtype=np.int32) * np.int32(cells * arms)
            rows += self.cell.astype(np.int32)[:, None] * np.int32(arms)
            columns = np.arange(count + 1, dtype=np.int32) * np.int32(size)
            dealer = sparse.csc_array((np.ones(rows.size), rows.ravel(), columns), (size * cells * arms, count))
            dealt = np.split((dealer @ sums).reshape(size, cells, arms, -1), edges, axis=-1)
            yield {
                group: Moments(part, self.pieces[group].origin) for group, part in zip(self.pieces, dealt, strict=True)
            }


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
