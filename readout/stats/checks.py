"""The tests behind the gates."""

import numpy as np
from scipy import special

from readout.stats.moments import Array, Moments, divide
from readout.stats.randomization import Assignments
from readout.stats.whitening import whitener

# The prior weight, in units, that the anytime test gives to the planned shares.
ANYTIME_PRIOR = 1_000
# Where an arm expects fewer, the far tail of the chi-square distribution is too thin.
FEWEST_EXPECTED = 20
# Up to this many clusters, the joint balance test counts assignments.
FEW_CLUSTERS = 200
PERMUTATIONS = 9_999


def _unless_rare(p: Array, counts: Array, shares: Array) -> Array:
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
    return chi2, _unless_rare(p[..., None], counts, shares)[..., 0] if counts.shape[-2] == 1 else p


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
    p = special.chdtrc(np.maximum((n > 0).sum(-1) - 1, 1), chi2)
    return _unless_rare(p, np.where(rate > 0.5, n - hits, hits), divide(n, n.sum(-1, keepdims=True)))


def design_effect(hits: Array, n: Array) -> float:
    """From counts by cluster: how many units tell as much of a rate as one independent unit (Rao and Scott 1981)."""
    rate, clusters = divide(hits.sum(), n.sum()), np.count_nonzero(n)
    spread = divide(((hits - rate * n) ** 2).sum() * clusters, (clusters - 1) * n.sum() * rate * (1 - rate))
    return float(np.fmax(spread, 1))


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


def joint_balance_by_permutation(means: Array, treated: Array, block: Array, seed: int) -> float:
    """The p-value of `joint_balance`'s chi-square among other assignments of these (cluster, variable) means.

    Among few clusters the chi-square distribution is wrong both ways. The statistic cannot pass the number of clusters,
    so no imbalance would be flagged; and with unequal arms, one cluster with a rare level would be enough.
    """
    design = Assignments.of(treated, block)
    if not len(design.units):
        return 1.0
    values, sizes = means[design.units], design.sizes
    centred = values - np.repeat(np.add.reduceat(values, design.starts) / sizes[:, None], sizes, axis=0)
    scale = np.repeat(design.counts * (sizes - design.counts) / (sizes * (sizes - 1)), sizes)
    scores = centred * design.weight[:, None]
    rows = whitener(np.einsum("u,ui,uj->ij", scale, scores, scores))
    white = np.einsum("uj,ij->ui", scores, rows)
    actual = (white[design.actual].sum(0) ** 2).sum()
    others = [(np.einsum("au,ui->ai", it, white) ** 2).sum(-1) for it in design.others(PERMUTATIONS, seed)]
    every = np.concatenate([[actual], *others])
    # Sums that are equal but for rounding must count as ties.
    return float(np.mean(every >= actual - 1e-9 * (1 + actual)))
