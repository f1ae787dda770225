"""Covariate balance: standardized mean differences (SMD), and the joint test of all of them."""

import numpy as np
from scipy import special

from readout.stats.moments import Array, Moments, divide
from readout.stats.randomization import Assignments
from readout.stats.whitening import whitener

# Up to this many clusters, the joint balance test counts assignments.
FEW_CLUSTERS = 200
PERMUTATIONS = 9_999


def standardized_differences(arms: Moments, gap: Array) -> Array:
    """The gap in each variable over the root of the mean of the two arms' variances (Rosenbaum and Rubin 1985)."""
    variances = divide(arms.squares, arms.n[..., None] - 1)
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
