"""The tests behind the gates, and the test that segments share one effect."""

import numpy as np
from scipy import special

from readout.stats.fits import Studentized
from readout.stats.lin import whitener
from readout.stats.moments import Array, Moments, divide

# The prior weight, in units, that the anytime test gives to the planned shares.
ANYTIME_PRIOR = 1_000


def sample_ratio(counts: Array, shares: Array) -> tuple[Array, Array]:
    """Pearson's chi-square and its p-value, of counts and planned shares by (..., block, arm)."""
    expected = counts.sum(-1, keepdims=True) * shares
    chi2 = np.nan_to_num(divide((counts - expected) ** 2, expected)).sum((-1, -2))
    return chi2, special.chdtrc((counts.sum(-1) > 0).sum(-1) * (counts.shape[-1] - 1), chi2)


def anytime_sample_ratio(counts: Array, shares: Array) -> Array:
    """A p-value that stays valid however often it is read: one over the Bayes factor of a Dirichlet mixture."""
    prior = ANYTIME_PRIOR * shares
    log_factor = (special.gammaln(prior + counts) - special.gammaln(prior) - counts * np.log(shares)).sum(-1)
    log_factor -= special.gammaln(ANYTIME_PRIOR + counts.sum(-1)) - special.gammaln(ANYTIME_PRIOR)
    return np.asarray(np.exp(-np.maximum(log_factor.sum(-1), 0)))


def sample_ratio_by_block(counts: Array, shares: Array) -> tuple[Array, Array, Array]:
    """The chi-square, p-value and anytime p-value for a fault in some blocks, or in all of them alike.

    Blocks that expect under five of an arm are pooled with others of their allocation. Summing over many blocks would
    dilute a fault that they share, so blocks of one allocation are also tested pooled, and the smaller p is doubled.
    """
    plans, plan = np.unique(shares, axis=0, return_inverse=True)
    small = (counts.sum(-1, keepdims=True) * shares).min(-1) < 5
    groupings = [plan, np.where(small, plan, len(plans) + np.arange(len(plan)))]
    results = []
    for grouping in groupings[: 1 + (len(set(groupings[1].tolist())) > len(plans))]:
        _, first, group = np.unique(grouping, return_index=True, return_inverse=True)
        pooled = np.zeros((len(first), counts.shape[-1]))
        np.add.at(pooled, group, counts)
        results.append((*sample_ratio(pooled, shares[first]), anytime_sample_ratio(pooled, shares[first])))
    chi2, p, _ = min(results, key=lambda result: float(result[1]))
    anytime = min(result[2] for result in results)
    return chi2, np.minimum(1, p * len(results)), np.minimum(1, anytime * len(results))


def equal_rates(hits: Array, n: Array) -> Array:
    """The p-value of Pearson's test that every arm, on the last axis, has the same rate."""
    rate = divide(hits.sum(-1), n.sum(-1))[..., None]
    chi2 = np.nan_to_num(divide((hits - n * rate) ** 2, n * rate * (1 - rate))).sum(-1)
    return np.asarray(special.chdtrc(np.maximum((n > 0).sum(-1) - 1, 1), chi2))


def standardized_differences(arms: Moments, gap: Array) -> Array:
    """The gap in each variable over the root of the mean of the two arms' sample variances."""
    variances = divide(np.diagonal(arms.scatter, axis1=-2, axis2=-1), arms.n[..., None] - 1)
    return np.where(gap == 0, 0, divide(gap, np.sqrt(np.maximum(variances, 0).mean(-2))))


def joint_balance(gap: Array, covariance: Array) -> tuple[Array, Array, Array]:
    """Hansen and Bowers' (2008) chi-square of all gaps at once, its degrees of freedom and its p-value."""
    rows = whitener(covariance)
    chi2 = ((rows * gap[..., None, :]).sum(-1) ** 2).sum(-1)
    df = (rows != 0).any(-1).sum(-1)
    return chi2, df, np.where(df > 0, special.chdtrc(np.maximum(df, 1), chi2), 1.0)


def equal_effects(levels: Studentized) -> tuple[Array, Array, Array]:
    """Wald's chi-square that independent effects, on the last axis, are equal; its degrees of freedom; its p-value.

    The p-value has Welch's (1951) small-sample correction, which vanishes where the effects are on normal limits.
    """
    weights = np.nan_to_num(divide(1, levels.se * levels.se))
    effects = np.where(weights > 0, levels.estimate, 0)
    shares = divide(weights, weights.sum(-1, keepdims=True))
    chi2 = (weights * (effects - (shares * effects).sum(-1, keepdims=True)) ** 2).sum(-1)
    df = (weights > 0).sum(-1) - 1
    doubt = np.where(weights > 0, divide((1 - shares) ** 2, levels.df), 0).sum(-1)
    scaled = divide(chi2, df * (1 + 2 * (df - 1) * divide(doubt, df * (df + 2))))
    corrected = special.fdtrc(df, divide(df * (df + 2), 3 * doubt), scaled)
    return chi2, df, np.where(df > 0, np.where(doubt > 0, corrected, special.chdtrc(df, chi2)), np.nan)
