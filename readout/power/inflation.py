"""Variance inflation for what a replication leaves out to be quick: estimated slopes and merged small blocks."""

from collections.abc import Sequence

import numpy as np

from readout.power.cells import Cells
from readout.power.outcomes import Outcomes
from readout.power.sampling import Bundles
from readout.stats.designs import Design
from readout.stats.moments import Moments, divide
from readout.stats.regression import MOST_BETWEEN_CLUSTERS

BLOCKS_DRAWN = 5_000


def of_slopes(control: Outcomes, cells: Cells, look: int, *, additive: bool) -> tuple[float, float, float]:
    """What estimating p slopes multiplies: the variance, the bias of its estimate, and the degrees of freedom.

    With normal covariates and f degrees of freedom within groups, the first is 1 + p / (f − p − 1), from the mean of
    an inverse Wishart matrix. Lin's model has it in each arm, with p times the other arm's share of the units.
    """
    covariates, blocks, draws = control.covariates, cells.strata[look], np.maximum(cells.draws[look].sum(0), 1)
    if not (p := covariates.terms.shape[1]):
        return 1, 1, 1
    present = 1 if control.population.plan.design.cluster else control.present.mean()
    n, slopes = draws * present * covariates.per_draw, p if additive else len(draws) * p
    if present < 1:
        # Small blocks lose whole arms, and only those that keep all of them count.
        filled = 1 - (1 - present) ** (draws / blocks)
        n, blocks = n * filled.prod() / filled, blocks * filled.prod()
    effects, variances = len(draws) - 1, np.square(cells.contrast.weights) / n
    if additive or draws.min() < 2 * cells.strata[look]:
        free, spent, gaps = n.sum() - blocks - effects, slopes, p
    else:
        free, spent, gaps = n - blocks, p, p * (1 - n / n.sum())
    free = np.where(free > spent + 1, free, np.nan)
    bias = 1 / (1 + slopes * covariates.absorbed / max(draws.sum() - blocks - effects, 1))
    # CR2 also counts its degrees of freedom as if there were no ICC, and so as if a slope rested on every unit.
    lost = spent / free * (covariates.per_draw / control.allocation.cluster_size if covariates.absorbed else 1)
    return ((1 + gaps / (free - spent - 1)) * variances).sum() / variances.sum(), bias, 1 - np.mean(lost)


def chance_overfitted(control: Outcomes, cells: Cells, look: int, *, additive: bool) -> float:
    """How often a study would have too few clusters for its covariates, were those normal."""
    p, blocks, draws = control.covariates.terms.shape[1], cells.strata[look], np.maximum(cells.draws[look].sum(0), 1)
    # Each set of slopes that is fitted apart: their number, its clusters, and its degrees of freedom between them.
    fits = [(p, n, n - blocks) for n in draws]
    if additive or draws.min() < 2 * blocks:
        fits = [(p if additive else len(draws) * p, draws.sum(), draws.sum() - blocks - len(draws) + 1)]
    allowed = MOST_BETWEEN_CLUSTERS * max(sum(free for *_, free in fits), 1)
    if not control.population.plan.design.cluster or sum(slopes for slopes, *_ in fits) <= allowed:
        return 0
    size, icc, rng = control.allocation.cluster_size, control.allocation.stated.icc, np.random.default_rng(0)
    between = 1 / control.covariates.per_draw if icc is None else icc + (1 - icc) / size
    # The more slopes, the less their leverage varies, and the fewer draws it takes.
    spent = np.zeros(int(np.clip(200_000 // fits[0][0] ** 2, 20, 2_000)))
    for slopes, clusters, free in fits:
        # Their scatter between clusters and within. A few times as many rows as slopes stand in for any more.
        rows = int(np.clip(clusters * (size - 1), 1, 100 + 10 * slopes))
        across, within = (rng.normal(size=(len(spent), slopes, n)) for n in (max(round(free), 1), rows))
        across = between * across @ across.swapaxes(1, 2)
        within = max(1 - between, 1e-9) * clusters / rows * within @ within.swapaxes(1, 2)
        spent += (np.linalg.pinv(across + within, hermitian=True) * across).sum((1, 2))
    return float(np.mean(spent > allowed))


def of_small_blocks(arms: Sequence[Bundles], cells: Cells, icc: float, *, additive: bool) -> float:
    """The stratified variance over the pooled one, where missing outcomes or unequal clusters unbalance the blocks."""
    each, rng = np.maximum(np.rint(cells.draws[-1].sum(0) / cells.strata[-1]), 1).astype(int), np.random.default_rng(0)
    sizes = [it.sums(np.ones(k, int), BLOCKS_DRAWN, rng)[..., 0] for it, k in zip(arms, each, strict=True)]
    n = np.column_stack([it.sum(-1) for it in sizes])
    variances = np.column_stack([(it + icc * it * (it - 1)).sum(-1) for it in sizes])
    blocks, design = Moments(n[..., None], np.zeros(0)), Design(contrast=cells.contrast.weights)
    weights = (design.by_precision(blocks) if additive else design).contrast_weights(blocks)
    pooled = (variances.sum(0) * (design.contrast / n.sum(0)) ** 2).sum()
    return float(np.nansum(divide(weights, n) ** 2 * variances) / pooled)
