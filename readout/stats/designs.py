"""One robust variance for every design: CR2 on the cell-means model, which is Welch's where units stand alone.

Moments come by (..., cell, arm), with the treatment first and the arm that it is compared with second. A cell is the
whole sample, a block or a cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from readout.stats.fits import Studentized
from readout.stats.moments import Array, Deviations, Moments, divide

# A smooth function of the arms' means, given by (..., arm, variable) as offsets and origins.
Statistic = Callable[[Array, Array], Array]
STEP = 2.0**-200


@dataclass(frozen=True)
class Layout:
    block_starts: Array | None = None
    """Where cells are clusters, sorted by block: the position of each block's first. Else each cell is a block."""

    @classmethod
    def of_clusters(cls, blocks: Array | None = None) -> "Layout":
        return cls(np.array([0]) if blocks is None else np.unique(blocks, return_index=True)[1])

    def by_block(self, values: Array, axis: int = -2) -> Array:
        return values if self.block_starts is None else np.add.reduceat(values, self.block_starts, axis=axis)

    def by_cell(self, values: Array, cells: int) -> Array:
        if self.block_starts is None:
            return values
        return np.repeat(values, np.diff(self.block_starts, append=cells), axis=-2)

    def block_weights(self, cells: Moments) -> Array:
        """Each block's share of the units. A block that lacks an arm says nothing of the effect, and gets none."""
        n = self.by_block(cells.n)
        size = np.where(n.min(-1) > 0, n.sum(-1), 0)
        return divide(size, size.sum(-1, keepdims=True))

    def arm_offsets(self, cells: Moments) -> Array:
        blocks = Moments(self.by_block(cells.sums, -3), cells.origin)
        return np.asarray((self.block_weights(cells)[..., None, None] * blocks.offset).sum(-3))

    def fit(self, cells: Moments, statistic: Statistic) -> Studentized:
        """The delta method: the statistic errs as the difference in means of its linear part does."""
        offsets = self.arm_offsets(cells)
        gradient = np.zeros_like(offsets)
        with np.errstate(all="ignore"):
            estimate = statistic(offsets, cells.origin)
            for arm, variable in np.ndindex(offsets.shape[-2:]):
                # A step along the imaginary axis gives the derivative exactly, with no formula to get wrong.
                nudged = offsets.astype(complex)
                nudged[..., arm, variable] += STEP * 1j
                gradient[..., arm, variable] = (1 - 2 * arm) * statistic(nudged, cells.origin).imag / STEP
            variance, df, skew = self._spread(cells.along(gradient[..., None, :, :]), self.block_weights(cells))
        return Studentized(np.where(np.isfinite(estimate), estimate, np.nan), np.sqrt(variance), df, skew)

    def _spread(self, cells: Deviations, weights: Array) -> tuple[Array, Array, Array]:
        if self.block_starts is None:
            within, draws = _units_spread(cells, weights), cells.n
        else:
            within, draws = self._clusters_spread(cells, weights), self.by_block((cells.n > 0).astype(int))
        lone = ((draws.min(-1) == 1) & (weights > 0)).any(-1)
        means = np.nan_to_num(divide(self.by_block(cells.n * cells.mean), self.by_block(cells.n)))
        between = _blocks_spread(means[..., 0] - means[..., 1], weights)
        variance, df, skew = (np.where(lone, paired, own) for paired, own in zip(between, within, strict=True))
        return variance, df, skew

    def _clusters_spread(self, cells: Deviations, weights: Array) -> tuple[Array, Array, Array]:
        """CR2 and Bell and McCaffrey's degrees of freedom, in time and memory linear in the clusters."""
        count = cells.n.shape[-2]
        size = self.by_cell(np.maximum(self.by_block(cells.n), 1), count)
        centre = self.by_cell(self.by_block(cells.n * cells.mean), count) / size
        share = cells.n / size
        scale = np.where(share < 1, self.by_cell(weights[..., None], count) / np.sqrt(1 - share), 0)
        residual = scale * share * (cells.mean - centre)
        variance = ((residual[..., 0] - residual[..., 1]) ** 2).sum(-1)
        # The residuals' covariance is a diagonal less one outer product for each arm of each block.
        diagonal = (scale * scale * share / size).sum(-1)
        outer = scale * share / np.sqrt(size)
        own = (outer * outer).sum(-1)
        overlap = (self.by_block(outer * outer) ** 2).sum((-1, -2))
        overlap += 2 * (self.by_block(outer[..., :1] * outer[..., 1:]) ** 2).sum((-1, -2))
        df = divide((diagonal - own).sum(-1) ** 2, (diagonal * (diagonal - 2 * own)).sum(-1) + overlap)
        return variance, df, np.zeros_like(variance)


def _units_spread(cells: Deviations, weights: Array) -> tuple[Array, Array, Array]:
    n = np.maximum(cells.n, 2)
    parts = weights[..., None] ** 2 * cells.square / (n * (n - 1))
    variance = parts.sum((-1, -2))
    df = divide(variance * variance, (parts * parts / (n - 1)).sum((-1, -2)))
    return variance, df, pooled_skew(cells, weights)


def pooled_skew(cells: Deviations, weights: Array) -> Array:
    """The skewness of a difference in means. The arms share one estimate of shape, which is steadier than two."""
    n = np.maximum(cells.n, 1)
    second, third = cells.square.sum(-1) / n.sum(-1), cells.cube.sum(-1) / n.sum(-1)
    variance = (weights * weights * second * (1 / n).sum(-1)).sum(-1)
    lean = (weights * weights * weights * third * (1 / n[..., 0] ** 2 - 1 / n[..., 1] ** 2)).sum(-1)
    return np.nan_to_num(divide(lean, variance * np.sqrt(variance)))


def _blocks_spread(effects: Array, weights: Array) -> tuple[Array, Array, Array]:
    """With one draw of an arm in a block, as in pairs, only the spread between blocks is left."""
    used = weights > 0
    blocks = used.sum(-1)
    parts = weights * effects
    deviations = np.where(used, parts - divide(parts.sum(-1), blocks)[..., None], 0)
    variance = divide(blocks, blocks - 1) * (deviations * deviations).sum(-1)
    return variance, blocks - 1.0, np.zeros_like(variance)
