"""Robust (sandwich) variances of a regression's adjusted estimate: CR2 with clusters, and HC2 without.

Both sum the squares of scores, each an influence weight times a residual that is enlarged for its leverage. HC2 is CR2
with clusters of one, whose sums would be the rows themselves, so it takes a second scan of the rows instead.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from readout.stats.moments import Array, Deviations, Moments, divide, sum_by
from readout.stats.regression import Regression
from readout.stats.variance import Variance, skewness
from readout.stats.whitening import transposed

# A leverage this near to one is one: the cluster is fitted exactly in that direction.
FITTED_EXACTLY = 1e-9


def cr2(regression: Regression, gradient: Array) -> Variance:
    """Cluster-robust variance with the CR2 correction, and its Satterthwaite degrees of freedom.

    `gradient` is by (..., arm, outcome). Bell and McCaffrey (2002), with the pseudo-inverse that Pustejovsky and Tipton
    (2018) use for fixed effects. A cluster's hat matrix is UU', where U holds its groups' indicators and its whitened
    terms. So (I − UU')^−½ is I + U f(U'U) U', and needs only sums over the cluster.
    """
    design, cells, q, arms = regression.design, regression.cells, regression.terms, regression.arms
    count = cells.n.shape[-2]
    block, cluster = design.block_of(count), np.arange(count) if design.cluster is None else design.cluster
    # One column more, for the plain difference on which the degrees of freedom rest.
    plain = np.concatenate([np.nan_to_num(gradient), np.ones_like(gradient[..., :1])], -1)
    constant, slopes = regression.influence_weights(plain)
    constant, slopes, n = constant.take(block, -3), slopes[..., None, :, :], cells.n[..., None]

    means = regression.transformed_means(cells, block)
    transform, totals = regression.transform[..., None, :, :, :], n * means
    products = (transform @ cells.scatter @ transposed(transform)).sum(-3) + transposed(totals) @ means
    # With c for the influence weights, z for the whitened terms and e for the residuals: by cell, Σc, Σzc, Σce and Σcc.
    c = constant * n + totals[..., :q] @ slopes
    zc = transposed(totals[..., :q]) @ constant + products[..., :q, :q] @ slopes
    ce = (constant[..., :-1] * totals[..., q:]).sum((-1, -2)) + (slopes[..., :-1] * products[..., :q, q:]).sum((-1, -2))
    cc = (constant * c)[..., -1].sum(-1) + (slopes * zc)[..., -1].sum(-1)
    # Each group's indicator, scaled to length one, times z, e and c. Whole blocks take the first of their places.
    sizes, shared = regression.group_sizes.take(block, -2)[..., None], regression.shared_effect[..., None, None, None]
    by_arm = np.concatenate([n / np.sqrt(sizes), totals, c], -1) / np.sqrt(sizes)
    indicators = np.where(shared, by_arm.sum(-2, keepdims=True) * np.eye(arms)[:, :1], by_arm)
    terms = sum_by(cluster, np.concatenate([products[..., :q, :], zc], -1), -3)

    scores, squares = sum_by(cluster, ce, -1), sum_by(cluster, cc, -1)
    own, overlaps = np.zeros_like(scores), []
    for clusters, members in _shared_cells(block, cluster):
        ours = indicators[..., members, :, :].reshape(
            *scores.shape[:-1], len(clusters), arms * members.shape[1], by_arm.shape[-1]
        )
        score, square, loadings = _leverage_correction(ours, terms[..., clusters, :, :], regression.outcomes)
        scores[..., clusters] += score
        squares[..., clusters] += square
        own[..., clusters] = (loadings * loadings).sum(-1)
        groups = (arms * block[members][..., None] + np.arange(arms)).reshape(len(clusters), arms * members.shape[1])
        overlaps.append((groups, loadings))
    df = divide((squares - own).sum(-1) ** 2, (squares * (squares - 2 * own)).sum(-1) + _overlap(overlaps, q))

    variance = np.where(_fitted_exactly(regression, gradient, products), 0, (scores * scores).sum(-1))
    exists = regression.has_variance & ~regression.overfitted & np.isfinite(gradient).all((-1, -2))
    variance = np.where(exists, variance, np.nan)
    by_cell = np.zeros((*variance.shape, count + block[-1] + 1))
    by_cell[..., np.unique(cluster, return_index=True)[1]] = scores
    return Variance(variance, df, np.zeros_like(variance), np.zeros_like(variance), by_cell)


def _shared_cells(block: Array, cluster: Array) -> Iterator[tuple[Array, Array]]:
    """Clusters with the same number of cells, and those cells by (cluster, cell).

    A block that lies wholly in one cluster is left out: its indicator is orthogonal to the residuals and the weights.
    """
    shared = np.flatnonzero(np.bincount(block)[block] > 1)
    shared = shared[np.argsort(cluster[shared], kind="stable")]
    counts = np.bincount(cluster[shared], minlength=cluster.max() + 1)
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts):
        clusters = np.flatnonzero(counts == count)
        yield clusters, shared[starts[clusters, None] + np.arange(count)]


def _leverage_correction(indicators: Array, terms: Array, outcomes: int) -> tuple[Array, Array, Array]:
    """By cluster, what A = (I − UU')^−½ adds to c'e and to the plain difference's c'c; and that difference's U'Ac.

    `indicators` is by (..., cluster, group) and holds U's products with (itself, z, e, c). `terms` is by
    (..., cluster, term) and holds them with (z, e, c).
    """
    groups, q = indicators.shape[-2], terms.shape[-2]
    rows = np.concatenate([indicators[..., 1:], terms], -2)
    gram = np.zeros((*rows.shape[:-1], groups + q))
    gram[..., groups:] = rows[..., :q]
    gram[..., range(groups), range(groups)] = indicators[..., 0]
    leverages, axes = np.linalg.eigh(gram, UPLO="U")
    root = np.sqrt(np.maximum(1 - leverages, FITTED_EXACTLY))
    f = np.where(leverages < 1 - FITTED_EXACTLY, 1 / (root * (1 + root)), -1)
    along = transposed(axes) @ rows[..., q:]
    residuals, weights, plain = along[..., :outcomes], along[..., outcomes:-1], along[..., -1]
    score = (f * (weights * residuals).sum(-1)).sum(-1)
    square = ((2 * f + f * f * leverages) * plain * plain).sum(-1)
    return score, square, (axes @ ((1 + f * leverages) * plain)[..., None])[..., 0]


def _overlap(parts: list[tuple[Array, Array]], q: int) -> Array:
    """The sum of squares of T'T, where T has each cluster's loadings on its own groups and on the q terms."""
    places = max(groups.max(initial=0) for groups, _ in parts) + 1
    dense, mixed, sparse, mixed_keys, sparse_keys = 0, [], [], [], []
    for groups, loadings in parts:
        on_groups, on_terms, leading = loadings[..., :-q], loadings[..., -q:], loadings.shape[:-2]
        dense = dense + transposed(on_terms) @ on_terms
        mixed.append((on_groups[..., None] * on_terms[..., None, :]).reshape(*leading, groups.size, q))
        mixed_keys.append(groups.ravel())
        sparse_keys.append((groups[:, :, None] * places + groups[:, None, :]).ravel())
        sparse.append((on_groups[..., None] * on_groups[..., None, :]).reshape(*leading, len(sparse_keys[-1])))
    with_terms = sum_by(np.concatenate(mixed_keys), np.concatenate(mixed, -2), -2)
    with_groups = sum_by(np.concatenate(sparse_keys), np.concatenate(sparse, -1), -1)
    return np.asarray(np.square(dense).sum((-1, -2)) + 2 * (with_terms**2).sum((-1, -2)) + (with_groups**2).sum(-1))


def _fitted_exactly(regression: Regression, gradient: Array, products: Array) -> Array:
    """Whether the residuals are nothing but rounding."""
    q, m = regression.terms, regression.outcomes
    left = np.diagonal(products.sum(-3), axis1=-2, axis2=-1)[..., q:]
    whole = regression.blocks.pooled(-1).pooled(-1).squares[..., :m]
    return np.asarray(((left <= 1e-13 * whole) | ~gradient.any(-2)).all(-1))


# Rows are an engine's expressions, or arrays that have the unit first and then the moments' leading axes.
Rows = list[Any]


@dataclass(frozen=True)
class ArmFit:
    """A regression within one arm: the constants that make a row's leverage, residuals and score of its variables."""

    means: Array
    """By (..., variable)."""
    transform: Array
    """By (..., q + m, covariate)."""
    gradient: Array
    """By (..., outcome)."""
    influence: Array
    """By (..., q, outcome)."""
    size: Array | None
    """By (...), where slopes are compared: the units over the arm's weight in the contrast."""
    own_share: Array
    block_weight: Array
    """By (..., block), what a row's group adds to its leverage, and its weight in the arm's mean."""
    shifts: Array
    """By (..., block, q + m)."""

    @classmethod
    def of(cls, regression: Regression, gradient: Array, arm: int) -> "ArmFit":
        gradient, n = np.nan_to_num(gradient), regression.blocks.n[..., arm]
        return cls(
            regression.blocks.pooled(-2).mean[..., arm, :],
            regression.transform[..., arm, :, regression.outcomes :],
            gradient[..., arm, :],
            regression.influence_weights(gradient)[1],
            n.sum(-1) / regression.design.contrast[arm] if regression.moderated else None,
            1 / regression.group_sizes[..., arm],
            regression.mean_weights[..., arm] / np.maximum(n, 1),
            _shifts(regression, arm),
        )

    @classmethod
    def stacked(cls, fits: Sequence["ArmFit"]) -> "ArmFit":
        """Of one model on several samples: on a leading axis, but with their blocks end to end."""
        *own, size, share, weight, shifts = zip(*(vars(it).values() for it in fits), strict=True)
        means, transform, gradient, influence = map(np.stack, own)
        sizes = None if size[0] is None else np.stack(size)
        return cls(means, transform, gradient, influence, sizes, *map(np.concatenate, (share, weight, shifts)))


def hc2_terms(
    fits: Sequence[tuple[ArmFit, Rows]],
    covariates: Rows,
    constant: Callable[[Array], Any],
    by_block: Callable[[Array], Any],
    held: Callable[[Rows], Rows],
) -> tuple[Rows, Rows]:
    """What to sum over one arm's rows for `hc2`: each fit's residual, and its squared score.

    Each fit comes with its outcomes. All have the same covariates and rows, and so the same leverages. `constant` and
    `by_block` give each row its entry of a table by (...) or by (..., block), and `held` lets an engine keep values.
    """

    def weighted(values: Rows, weights: Array, start: Any) -> Any:
        """Terms that have no weight are left out, which keeps an engine's expressions small."""
        used = [at for at in range(len(values)) if weights[..., at].any()]
        return reduce(operator.add, (values[at] * constant(weights[..., at]) for at in used), start)

    first, m = fits[0][0], len(fits[0][1])
    q = first.influence.shape[-2]
    centred = held([values - constant(first.means[..., at]) for at, values in enumerate(covariates, m)])
    used = [at for at in range(q) if first.transform[..., at, :].any() or first.shifts[..., at].any()]
    whitened = held([weighted(centred, first.transform[..., at, :], by_block(first.shifts[..., at])) for at in used])
    residuals = []
    for fit, outcomes in fits:
        for at, values in enumerate(outcomes):
            start = values - constant(fit.means[..., at]) + by_block(fit.shifts[..., q + at])
            residuals.append(weighted(centred, fit.transform[..., q + at, :], start))
    leverage = reduce(operator.add, (it * it for it in whitened), by_block(first.own_share))
    leverage, *residuals = held([leverage, *residuals])

    linear, scores, block_weight = [], [], by_block(first.block_weight)
    for fit, outcomes in fits:
        own, residuals = residuals[: len(outcomes)], residuals[len(outcomes) :]
        weights = (
            weighted(whitened, fit.influence[..., used, at], block_weight * constant(fit.gradient[..., at]))
            for at in range(len(own))
        )
        scores.append(reduce(operator.add, map(operator.mul, weights, own)))
        if fit.size is not None:
            # A slope is the mean of n times the scores, so their shape is the one that matters.
            linear.append(scores[-1] * constant(fit.size))
        else:
            linear.append(weighted(own[1:], fit.gradient[..., 1:], own[0] * constant(fit.gradient[..., 0])))
    # A unit with a level to itself is fitted exactly: its residual is rounding noise, and must count as zero.
    return linear, [score * score / (1 - leverage + 1e-12) for score in held(scores)]


def _shifts(regression: Regression, arm: int) -> Array:
    """By (..., block, q + m), the whitened terms and residuals of a row that lies at its whole arm's means."""
    blocks = regression.blocks
    gaps = (blocks.offset - blocks.pooled(-2, keep=True).offset)[..., arm, :]
    means = regression.transformed_means(blocks, np.arange(gaps.shape[-2]))[..., arm, :]
    return np.asarray(means - np.einsum("...iv,...bv->...bi", regression.transform[..., arm, :, :], gaps))


def hc2(regression: Regression, gradient: Array, residuals: Moments, squared_scores: Array) -> Variance:
    """The HC2 variance (MacKinnon and White 1985), with Welch's degrees of freedom over the arms.

    `residuals` and `squared_scores` are the sums of `hc2_terms`, by (..., arm).
    """
    shape, free = residuals.along(np.ones(1)), regression.residual_df
    covariates = np.zeros((*gradient.shape[:-1], len(regression.cells.origin) - regression.outcomes))
    whole = regression.blocks.pooled(-2).along(np.concatenate([gradient, covariates], -1)).square
    parts = np.where(
        shape.square <= 1e-20 * whole.sum(-1, keepdims=True) * (not regression.moderated), 0, squared_scores
    )
    parts = np.where(
        (free > 0) & (regression.has_variance & np.isfinite(gradient).all((-1, -2)))[..., None], parts, np.nan
    )
    variance = parts.sum(-1)
    n, weights = regression.blocks.n, np.nan_to_num(regression.design.contrast_weights(regression.cells))
    effective = free * _effective_share(n, weights)
    if regression.common_slopes and not regression.additive:
        # High leverage makes the weights uneven: a level that lies in one arm leaves residuals, but has no weight.
        effective = effective * divide(free, shape.n)
    df = divide(variance * variance, divide(parts * parts, effective).sum(-1))
    # Each arm's residuals are taken to have one shape in all blocks.
    share = n / np.maximum(shape.n, 1)[..., None, :]
    by_block = Deviations(n, np.zeros_like(n), share * shape.square[..., None, :], share * shape.cube[..., None, :])
    return Variance(variance, df, *skewness(by_block, weights))


def _effective_share(n: Array, weights: Array) -> Array:
    """By (..., arm), Kish's (1965) effective sample size of the units' squared weights, as a share of the units.

    It is 1 where all weigh alike. In a ramp, the few units of an arm's thinnest block carry most of its variance.
    """
    squares = (weights / np.maximum(n, 1)) ** 2
    return divide((n * squares).sum(-2) ** 2, (n * squares * squares).sum(-2) * (n * (squares > 0)).sum(-2))
