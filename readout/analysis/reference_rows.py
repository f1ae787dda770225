"""Two arms' rows, and the textbook variance of a difference in their means. Only the second computation uses them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from readout.stats.moments import Array


@dataclass(frozen=True)
class Rows:
    """The rows of the blocks that hold both arms. A cell is one arm of one block."""

    positions: Array
    """Among all of the study's rows."""
    treated: Array
    block: Array
    cluster: Array | None
    n: Array
    """By block and arm, with the treatment second: the size of each cell."""
    share: Array
    """Each block's weight."""

    @classmethod
    def of(cls, among: Array, arm: Array, pair: list[int], block: Array, cluster: Array | None, whole: bool) -> "Rows":
        """From the rows at the positions `among`. With `whole`, a block is weighted by its units in every arm."""
        arms = arm[among]
        positions = among[(arms == pair[0]) | (arms == pair[1])]
        treated, everyone = arm[positions] == pair[0], np.bincount(block[among])
        n = np.bincount(2 * block[positions] + treated, minlength=2 * len(everyone)).reshape(-1, 2)
        both = n.min(1) > 0
        keep = both[block[positions]]
        positions, size = positions[keep], (everyone if whole else n.sum(1))[both]
        numbered = (np.cumsum(both) - 1)[block[positions]]
        clusters = None if cluster is None else cluster[positions]
        return cls(positions, treated[keep], numbered, clusters, n[both], size / size.sum())

    @cached_property
    def cell(self) -> Array:
        return np.asarray(2 * self.block + self.treated)

    def _by_cell(self, values: Array) -> Array:
        return np.bincount(self.cell, values).reshape(-1, 2)

    def means(self, values: Array) -> tuple[float, float]:
        second, first = (self._by_cell(values) / self.n * self.share[:, None]).sum(0).tolist()
        return first, second

    def gap(self, values: Array) -> float:
        return float(np.subtract(*self.means(values - values[0])))

    def by_arm(self, first: float, second: float) -> Array:
        return np.array([second, first]).take(self.treated)

    @cached_property
    def _own(self) -> Array:
        """For each row, how many rows of its arm were drawn with it."""
        if self.cluster is None:
            return np.ones(len(self.cell))
        drawn = 2 * self.cluster + self.treated
        return np.asarray(np.bincount(drawn)[drawn])

    @cached_property
    def _lone(self) -> Array:
        """The blocks with a single draw of an arm."""
        return np.bincount(self.block, self._own == self.n.take(self.cell)) > 0

    def spread(self, values: Array) -> tuple[float, float, float, float]:
        """Of the weighted difference in means: its error, degrees of freedom, and skew with pooled and own shapes."""
        n, lone, skews = self.n, self._lone, [0.0, 0.0]
        values = values - self.by_arm(values[self.treated.argmax()], values[self.treated.argmin()])
        means = self._by_cell(values) / n
        residual = values - means.take(self.cell)
        parts = [self._between_blocks(means[:, 1] - means[:, 0])] if lone.any() else []
        signed = np.where(lone, 0, self.share)[:, None] * [-1, 1] / n
        if self.cluster is not None and not lone.all():
            parts.append(self._between_clusters(self.cluster, residual, signed))
        elif not lone.all():
            squares = residual * residual
            second, third = self._by_cell(squares), self._by_cell(squares * residual)
            parts += zip((signed**2 * second * n)[n > 1] / (n[n > 1] - 1), n[n > 1] - 1, strict=True)
            pooled = [it.sum(1, keepdims=True) / n.sum(1, keepdims=True) * n for it in (second, third)]
            for at, (square, cube) in enumerate((pooled, (second, third))):
                spread = (signed**2 * square).sum()
                skews[at] = (signed**3 * cube).sum() / spread**1.5 if spread else 0.0
        variances, freedoms = np.array(parts).T
        total = variances.sum()
        return np.sqrt(total), total**2 / (variances**2 / freedoms).sum() if total else np.nan, skews[0], skews[1]

    def _between_blocks(self, effects: Array) -> tuple[float, float]:
        weight, lone = self.share, self._lone
        kept = np.minimum(1 - weight, 1 - 2 * weight + (weight**2).sum())
        count = (weight[lone] ** 2).sum() ** 2 / (weight[lone] ** 4).sum()
        with np.errstate(all="ignore"):
            return ((weight * (effects - (weight * effects).sum())) ** 2 / kept)[lone].sum(), max(count - 1, 1)

    def _between_clusters(self, cluster: Array, residual: Array, signed: Array) -> tuple[float, float]:
        """CR2, and Satterthwaite's degrees of freedom from the covariance of the clusters' scores under equal noise."""
        several = ~self._lone[self.block]
        cluster, cell = cluster[several], self.cell[several]
        pull = signed.take(cell) / np.sqrt(1 - self._own[several] / self.n.take(cell))
        variance = float((np.bincount(cluster, pull * residual[several]) ** 2).sum())
        loading = sparse.csr_array((pull / np.sqrt(self.n.take(cell)), (cluster, cell)))
        diagonal, own = np.bincount(cluster, pull**2), (loading**2).sum(1)
        return variance, (diagonal - own).sum() ** 2 / (
            (diagonal**2 - 2 * diagonal * own).sum() + ((loading.T @ loading) ** 2).sum()
        )
