"""Tests for sample ratio mismatch (SRM): that the arms' sizes fit the planned allocation."""

import numpy as np
from scipy import special

from readout.stats.moments import Array, divide

# The prior weight, in units, that the anytime test gives to the planned shares.
ANYTIME_PRIOR = 1_000
# Where an arm expects fewer, the far tail of the chi-square distribution is too thin.
FEWEST_EXPECTED = 20


def exact_if_rare(p: Array, counts: Array, shares: Array) -> Array:
    """Where an arm expects few, p is at least that of the arms' exact binomial tails, with Bonferroni's bound."""
    total, arms = counts.sum(-1, keepdims=True).astype(int), counts.shape[-1]
    rare = (total * shares).min(-1) < FEWEST_EXPECTED
    if not rare.any():
        return np.asarray(p)
    tail = np.minimum(special.bdtr(counts, total, shares), special.bdtr(total - counts, total, 1 - shares))
    exact = np.minimum(1, tail.min(-1) * (2 if arms == 2 else 2 * arms))
    return np.where(rare, np.fmax(p, exact), p)


def sample_ratio(counts: Array, shares: Array) -> tuple[Array, Array]:
    """Pearson's chi-square and its p-value, of counts and planned shares by (..., block, arm)."""
    expected = counts.sum(-1, keepdims=True) * shares
    chi2 = np.nan_to_num(divide((counts - expected) ** 2, expected)).sum((-1, -2))
    p = special.chdtrc((counts.sum(-1) > 0).sum(-1) * (counts.shape[-1] - 1), chi2)
    return chi2, exact_if_rare(p[..., None], counts, shares)[..., 0] if counts.shape[-2] == 1 else p


def anytime_sample_ratio(counts: Array, shares: Array) -> Array:
    """A p-value that stays valid however often it is read: one over the Bayes factor of a Dirichlet mixture.

    Lindon and Malek (2022).
    """
    prior = ANYTIME_PRIOR * shares
    log_factor = (special.gammaln(prior + counts) - special.gammaln(prior) - counts * np.log(shares)).sum(-1)
    log_factor -= special.gammaln(ANYTIME_PRIOR + counts.sum(-1)) - special.gammaln(ANYTIME_PRIOR)
    return np.asarray(np.exp(-np.maximum(log_factor.sum(-1), 0)))


def sample_ratio_by_block(counts: Array, shares: Array) -> tuple[Array, Array, Array]:
    """The chi-square, p-value and anytime p-value for a fault in some blocks, or in all of them alike.

    Blocks that expect under five of an arm are pooled with others of their allocation. Summing over many blocks would
    dilute a fault that they share, so blocks of one allocation are also tested pooled, and the smaller p is doubled.
    """
    # NumPy sorts rows slowly, and most blocks have the allocation of the one before.
    changes = np.append(True, (shares[1:] != shares[:-1]).any(-1))
    plans, plan = np.unique(shares[changes], axis=0, return_inverse=True)
    plan = plan[np.cumsum(changes) - 1]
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
