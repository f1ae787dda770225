"""Catastrophic cancellation in moments, as between a running total and its earlier value, or successes and trials."""

from dataclasses import dataclass

import numpy as np

from readout.stats.moments import Array, Deviations, Moments

# A remainder with less of its variables' sum of squares has a third moment of under eight digits.
LEAST_LEFT = 1e-5


@np.errstate(all="ignore")
def cancels(cells: Moments, weights: Array) -> bool:
    """Whether this weighted sum of the variables loses digits to cancellation. One with no variance is constant."""
    whole = (cells.squares + cells.n[..., None] * cells.offset**2) * weights * weights
    return bool(0 < cells.along(weights).square.sum() < LEAST_LEFT * whole.sum())


def gram_schmidt(scatter: Array) -> Array:
    """By row, the weights that make each variable's residual on those after it (Gram-Schmidt)."""
    spread = np.sqrt(np.where(np.diag(scatter) > 0, np.diag(scatter), 1))
    correlations, weights = scatter / np.outer(spread, spread), np.eye(len(scatter))
    for at in range(len(scatter) - 1):
        rest = slice(at + 1, None)
        slopes = np.linalg.lstsq(correlations[rest, rest], correlations[rest, at], rcond=1e-12)[0]
        weights[at, rest] = -slopes * spread[at] / spread[rest]
    return weights


@dataclass(frozen=True)
class Orthogonalized(Moments):
    """Moments whose weighted sums are taken through the variables' Gram-Schmidt residuals, in which nothing cancels."""

    residuals: Moments
    loadings: Array
    """By (variable, residual)."""

    def along(self, weights: Array) -> Deviations:
        return self.residuals.along(weights @ self.loadings)
