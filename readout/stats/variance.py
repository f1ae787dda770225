"""The variance of a stratified contrast in means, with no covariates.

These are the closed forms of HC2 and CR2 on the cell-means model. sandwich.py has the same for any regression.
"""

from dataclasses import dataclass, replace

import numpy as np

from readout.stats.designs import Design
from readout.stats.moments import Array, Deviations, Moments, divide


@dataclass(frozen=True)
class Variance:
    value: Array
    df: Array
    """Satterthwaite's degrees of freedom."""
    skew: Array
    own_skew: Array
    """The estimate's skewness, as `Studentized` takes it."""
    scores: Array | None = None
    """With clusters, by (..., cell and then block): the terms whose squares sum to the variance."""


def design_variance(design: Design, moments: Moments, gradient: Array) -> Variance:
    """Of the statistic with this gradient, from moments by (..., cell, arm)."""
    cells, weights = moments.along(gradient[..., None, :, :]), design.block_weights(moments)
    singletons = design.singletons(moments)
    within_blocks = np.where(singletons[..., None], 0, design.contrast_weights(moments))
    within = cr2_variance(design, cells, within_blocks) if design.clustered else neyman_variance(cells, within_blocks)
    value, df, between = within.value, within.df, np.zeros_like(weights)
    if singletons.any():
        means = np.nan_to_num(divide(design.by_block(cells.n * cells.mean), design.by_block(cells.n)))
        between, between_df = matched_pairs_scores((means * design.contrast).sum(-1), weights, singletons)
        extra = (between * between).sum(-1)
        value = within.value + extra
        df = divide(value * value, np.nan_to_num(divide(within.value**2, df)) + extra * extra / between_df)
    scores = None if within.scores is None else np.concatenate([within.scores, between], -1)
    return replace(within, value=value, df=df, scores=scores)


def neyman_variance(cells: Deviations, weights: Array) -> Variance:
    """Σ w² (s₁²/n₁ + s₀²/n₀) over blocks (Neyman 1923), with Welch's (1947) degrees of freedom.

    Here and below, `weights` are the design's signed ones, by (..., block, arm).
    """
    n = np.maximum(cells.n, 2)
    parts = weights**2 * cells.square / (n * (n - 1))
    variance = parts.sum((-1, -2))
    df = divide(variance * variance, (parts * parts / (n - 1)).sum((-1, -2)))
    return Variance(variance, df, *skewness(cells, weights))


def cr2_variance(design: Design, cells: Deviations, weights: Array) -> Variance:
    """CR2 and its degrees of freedom (Bell and McCaffrey 2002), in time and memory linear in the clusters."""
    count = cells.n.shape[-2]
    size = design.by_cell(np.maximum(design.by_block(cells.n), 1), count)
    centre = design.by_cell(design.by_block(cells.n * cells.mean), count) / size
    share = cells.n / size
    scale = np.where(share < 1, design.by_cell(weights, count) / np.sqrt(1 - share), 0)
    scores = (scale * share * (cells.mean - centre)).sum(-1)
    variance = (scores * scores).sum(-1)
    # The residuals' covariance is a diagonal less one outer product for each arm of each block.
    diagonal = (scale * scale * share / size).sum(-1)
    outer = scale * share / np.sqrt(size)
    own = (outer * outer).sum(-1)
    overlap = (design.by_block(outer * outer) ** 2).sum((-1, -2))
    for arm in range(1, outer.shape[-1]):
        overlap += 2 * (design.by_block(outer[..., arm - 1 : arm] * outer[..., arm:]) ** 2).sum((-1, -2))
    df = divide((diagonal - own).sum(-1) ** 2, (diagonal * (diagonal - 2 * own)).sum(-1) + overlap)
    return Variance(variance, df, np.zeros_like(variance), np.zeros_like(variance), scores)


def matched_pairs_scores(effects: Array, weights: Array, singletons: Array) -> tuple[Array, Array]:
    """Each singleton block's weighted distance from the estimate, and the degrees of freedom of their sum of squares.

    Such a block has no variance of its own to go by. For equal pairs this is the paired t-test's (Imai 2008).
    """
    gaps = effects - (weights * effects).sum(-1, keepdims=True)
    squares = np.where(singletons, weights * weights, 0)
    # A block draws the estimate towards itself: by the first if its noise falls with its size, else by the second.
    kept = np.minimum(1 - weights, 1 - 2 * weights + (weights * weights).sum(-1, keepdims=True))
    count = np.nan_to_num(divide(squares.sum(-1) ** 2, (squares * squares).sum(-1)))
    return np.where(singletons, divide(weights * gaps, np.sqrt(kept)), 0), np.maximum(count - 1, 1)


def skewness(cells: Deviations, weights: Array) -> tuple[Array, Array]:
    """The skewness of a contrast in means: with one estimate of shape for all arms, and with one for each."""
    n = np.maximum(cells.n, 1)

    def skew(second: Array, third: Array) -> Array:
        variance = (weights * weights * second / n).sum((-1, -2))
        lean = weights * weights * weights * third / (n * n)
        return np.nan_to_num(divide(lean.sum(-1).sum(-1), variance * np.sqrt(variance)))

    size = n.sum(-1, keepdims=True)
    pooled = skew(cells.square.sum(-1, keepdims=True) / size, cells.cube.sum(-1, keepdims=True) / size)
    return pooled, skew(cells.square / n, cells.cube / n)
