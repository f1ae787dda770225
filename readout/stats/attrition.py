"""Attrition: the test that every arm loses the same share of its units, and Lee's bounds for when they do not."""

import numpy as np
from scipy import special

from readout.stats.balance import joint_balance
from readout.stats.moments import Array, divide
from readout.stats.sample_ratio import exact_if_rare
from readout.stats.statistics import Statistic


def equal_rates(hits: Array, n: Array) -> Array:
    """The p-value of Pearson's test that every arm, on the last axis, has the same rate."""
    rate = divide(hits.sum(-1), n.sum(-1))[..., None]
    chi2 = np.nan_to_num(divide((hits - n * rate) ** 2, n * rate * (1 - rate))).sum(-1)
    p = special.chdtrc(np.maximum((n > 0).sum(-1) - 1, 1), chi2)
    return exact_if_rare(p, np.where(rate > 0.5, n - hits, hits), divide(n, n.sum(-1, keepdims=True)))


def equal_rates_by_block(hits: Array, n: Array) -> Array:
    """The same within blocks, from counts by (..., block, arm): the test of Cochran (1954), Mantel and Haenszel (1959).

    Where an arm expects few, the exact floor takes the blocks as one, at the arms' expected shares of the losses.
    """
    size, total = n.sum(-1, keepdims=True), hits.sum(-1, keepdims=True)
    shares = np.nan_to_num(divide(n, size))
    spread = np.nan_to_num(divide(total * (size - total), size - 1)) * shares
    covariance = spread.sum(-2)[..., None] * np.eye(n.shape[-1]) - np.einsum("...bi,...bj->...ij", spread, shares)
    p = joint_balance((hits - total * shares).sum(-2)[..., :-1], covariance[..., :-1, :-1])[2]
    rarer = n - hits if (total > size / 2).all() else hits
    expected = (rarer.sum(-1, keepdims=True) * shares).sum(-2)
    return exact_if_rare(p, rarer.sum(-2), divide(expected, expected.sum(-1, keepdims=True)))


def design_effect(hits: Array, n: Array) -> float:
    """From counts by cluster: how many units tell as much of a rate as one independent unit (Rao and Scott 1981)."""
    rate, clusters = divide(hits.sum(), n.sum()), np.count_nonzero(n)
    spread = divide(((hits - rate * n) ** 2).sum() * clusters, (clusters - 1) * n.sum() * rate * (1 - rate))
    return float(np.fmax(spread, 1))


def trimming(rates: Array, observed: Array) -> tuple[Array, Array, Array]:
    """From each arm's share and number of units with an outcome: which arm to trim, by what share, and by how many."""
    fuller = rates.argmax(-1)
    share = 1 - divide(rates.min(-1), rates.max(-1))
    # The allowance keeps a product that is whole from rounding down.
    return fuller, share, np.floor(share * np.take_along_axis(observed, fuller[..., None], -1)[..., 0] + 1e-9)


def lee_bound(fuller: Array, rounding: Array) -> Statistic:
    """One of Lee's (2009) bounds, as a function of two means over all assigned units.

    The second variable is whether a unit has an outcome. The first is its outcome less the cut, and zero if it has
    none or is trimmed. The bound is flat in the cut, so the delta method needs no term for having estimated it.
    `rounding` is the share of the `fuller` arm's outcomes that is kept, over the share that would be if units divided.
    """
    first_is_fuller = fuller == 0

    def statistic(offsets: Array, origin: Array) -> Array:
        means = offsets + origin
        kept = np.where(first_is_fuller, means[..., 1, 1], means[..., 0, 1])
        treated = means[..., 0, 0] / np.where(first_is_fuller, rounding, 1)
        return np.asarray((treated - means[..., 1, 0] / np.where(first_is_fuller, 1, rounding)) / kept)

    return statistic
