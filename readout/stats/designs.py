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
# A variance, its degrees of freedom, and the two skews that `Studentized` takes.
Spread = tuple[Array, ...]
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
            variance, *shape = self._spread(cells.along(gradient[..., None, :, :]), self.block_weights(cells))
        return Studentized(np.where(np.isfinite(estimate), estimate, np.nan), np.sqrt(variance), *shape)

    def _spread(self, cells: Deviations, weights: Array) -> Spread:
        if self.block_starts is None:
            within, draws = _units_spread(cells, weights), cells.n
        else:
            within, draws = self._clusters_spread(cells, weights), self.by_block((cells.n > 0).astype(int))
        lone = ((draws.min(-1) == 1) & (weights > 0)).any(-1)
        if not lone.any():
            return within
        means = np.nan_to_num(divide(self.by_block(cells.n * cells.mean), self.by_block(cells.n)))
        between = _blocks_spread(means[..., 0] - means[..., 1], weights)
        return tuple(np.where(lone, paired, own) for paired, own in zip(between, within, strict=True))

    def _clusters_spread(self, cells: Deviations, weights: Array) -> Spread:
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
        return variance, df, np.zeros_like(variance), np.zeros_like(variance)


def _units_spread(cells: Deviations, weights: Array) -> Spread:
    n = np.maximum(cells.n, 2)
    parts = weights[..., None] ** 2 * cells.square / (n * (n - 1))
    variance = parts.sum((-1, -2))
    df = divide(variance * variance, (parts * parts / (n - 1)).sum((-1, -2)))
    return variance, df, *skews(cells, weights)


def skews(cells: Deviations, weights: Array) -> tuple[Array, Array]:
    """The skewness of a difference in means: with one estimate of shape for both arms, and with one for each."""
    n, weight = np.maximum(cells.n, 1), weights[..., None]

    def skew(second: Array, third: Array) -> Array:
        variance = (weight * weight * second / n).sum((-1, -2))
        lean = weight * weight * weight * third / (n * n)
        return np.nan_to_num(divide((lean[..., 0] - lean[..., 1]).sum(-1), variance * np.sqrt(variance)))

    size = n.sum(-1, keepdims=True)
    pooled = skew(cells.square.sum(-1, keepdims=True) / size, cells.cube.sum(-1, keepdims=True) / size)
    return pooled, skew(cells.square / n, cells.cube / n)


def _blocks_spread(effects: Array, weights: Array) -> Spread:
    """With one draw of an arm in a block, as in pairs, only the spread between blocks is left."""
    used = weights > 0
    blocks = used.sum(-1)
    parts = weights * effects
    deviations = np.where(used, parts - divide(parts.sum(-1), blocks)[..., None], 0)
    variance = divide(blocks, blocks - 1) * (deviations * deviations).sum(-1)
    return variance, blocks - 1.0, np.zeros_like(variance), np.zeros_like(variance)
