"""The test for differential attrition: that every arm loses the same share of its units."""

import numpy as np
from scipy import special

from readout.stats.moments import Array, divide
from readout.stats.sample_ratio import exact_if_rare


def equal_rates(hits: Array, n: Array) -> Array:
    """The p-value of Pearson's test that every arm, on the last axis, has the same rate."""
    rate = divide(hits.sum(-1), n.sum(-1))[..., None]
    chi2 = np.nan_to_num(divide((hits - n * rate) ** 2, n * rate * (1 - rate))).sum(-1)
    p = special.chdtrc(np.maximum((n > 0).sum(-1) - 1, 1), chi2)
    return exact_if_rare(p, np.where(rate > 0.5, n - hits, hits), divide(n, n.sum(-1, keepdims=True)))


def design_effect(hits: Array, n: Array) -> float:
    """From counts by cluster: how many units tell as much of a rate as one independent unit (Rao and Scott 1981)."""
    rate, clusters = divide(hits.sum(), n.sum()), np.count_nonzero(n)
    spread = divide(((hits - rate * n) ** 2).sum() * clusters, (clusters - 1) * n.sum() * rate * (1 - rate))
    return float(np.fmax(spread, 1))
