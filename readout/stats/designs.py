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
    sizes: Array | None = None
    """Each block's units in all arms. Without it a block is weighted by its units in the two that are compared."""

    @classmethod
    def of_clusters(cls, blocks: Array | None = None) -> "Layout":
        return cls(np.array([0]) if blocks is None else np.unique(blocks, return_index=True)[1])

    def by_block(self, values: Array, axis: int = -2) -> Array:
        return values if self.block_starts is None else np.add.reduceat(values, self.block_starts, axis=axis)

    def by_cell(self, values: Array, cells: int) -> Array:
        if self.block_starts is None:
            return values
        return np.repeat(values, np.diff(self.block_starts, append=cells), axis=-2)

    def over(self, all_arms: Moments) -> "Layout":
        """The layout in which every comparison is of the same population, though blocks favour different arms."""
        return Layout(self.block_starts, self.by_block(all_arms.n).sum(-1))

    def block_weights(self, cells: Moments) -> Array:
        """Each block's share of the units. A block that lacks an arm says nothing of the effect, and gets none."""
        n = self.by_block(cells.n)
        size = np.where(n.min(-1) > 0, n.sum(-1) if self.sizes is None else self.sizes, 0)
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
            within, draws = _units_spread, cells.n
        else:
            within, draws = self._clusters_spread, self.by_block((cells.n > 0).astype(int))
        lone = (draws.min(-1) == 1) & (weights > 0)
        variance, df, *shape = within(cells, np.where(lone, 0, weights))
        if not lone.any():
            return variance, df, *shape
        means = np.nan_to_num(divide(self.by_block(cells.n * cells.mean), self.by_block(cells.n)))
        extra, extra_df = _lone_spread(means[..., 0] - means[..., 1], weights, lone)
        total = variance + extra
        return total, divide(total * total, np.nan_to_num(divide(variance**2, df)) + extra * extra / extra_df), *shape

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


def _lone_spread(effects: Array, weights: Array, lone: Array) -> Spread:
    """A block with one draw of an arm, such as a pair, has only its distance from the estimate to go by."""
    gaps = effects - (weights * effects).sum(-1, keepdims=True)
    squares = np.where(lone, weights * weights, 0)
    # A block pulls the estimate towards itself: by the first if its noise falls with its size, else by the second.
    kept = np.minimum(1 - weights, 1 - 2 * weights + (weights * weights).sum(-1, keepdims=True))
    count = np.nan_to_num(divide(squares.sum(-1) ** 2, (squares * squares).sum(-1)))
    return np.where(lone, divide(squares * gaps * gaps, kept), 0).sum(-1), np.maximum(count - 1, 1)
