"""The HC2 and CR2 corrections for a regression with absorbed fixed effects, with no n-by-n matrix."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from readout.analysis.crosscheck.variables import Array

# An eigenvalue of I − H under this is zero: the rows are fitted exactly in that direction.
SINGULAR = 1e-9
MOST_STEPS = 100


class Sandwich:
    """The hat matrix H projects on the indicators of `groups` and on `basis`.

    `basis` is (rows, terms), with orthonormal columns that sum to zero in each group. Bell and McCaffrey (2002).
    """

    def __init__(self, groups: Array, basis: Array, cluster: Array | None) -> None:
        self._groups, self._basis = groups, basis
        self._cluster = None if cluster is None else pd.factorize(cluster)[0]
        self._indicator = 1 / np.sqrt(np.bincount(groups)[groups])

    @cached_property
    def leverages(self) -> Array:
        return np.asarray(self._indicator**2 + np.einsum("ij,ij->i", self._basis, self._basis))

    def corrected(self, weights: Array) -> Array:
        """(I − H_gg)^(−1/2) times the weights of each cluster g, or of each row where there are no clusters."""
        if self._cluster is None:
            return np.asarray(weights * _inverse_root(1 - self.leverages))
        return self._lanczos(self._cluster, weights)

    def _lanczos(self, cluster: Array, start: Array) -> Array:
        """Lanczos's method for a matrix function times a vector, in every cluster at once.

        It needs only products with H_gg, so its cost is the same however clusters and groups cross. It is exact after
        as many steps as H_gg has distinct eigenvalues, and stops sooner if a step changes nothing.
        """
        piece, _ = pd.factorize(cluster * (self._groups.max() + 1) + self._groups)

        def hat(vector: Array) -> Array:
            loadings = self._by_cluster(vector) @ self._basis
            fitted = np.einsum("ij,ij->i", self._basis, loadings[cluster])
            return np.asarray(fitted + np.bincount(piece, vector)[piece] * self._indicator**2)

        def normalized(vector: Array, least: float) -> tuple[Array, Array]:
            length = np.sqrt(np.bincount(cluster, vector**2))
            return vector / np.where(length > least, length, np.inf)[cluster], length

        first, length = normalized(start, 0)
        vectors, tridiagonal, result = [first], np.zeros((len(length), 1, 1)), 0 * start
        for _ in range(MOST_STEPS):
            following = hat(vectors[-1])
            tridiagonal[:, -1, -1] = np.bincount(cluster, following * vectors[-1])
            values, axes = np.linalg.eigh(tridiagonal)
            parts = np.einsum("gij,gj->ig", axes, _inverse_root(1 - values) * axes[:, 0]) * length
            previous, result = result, (parts[:, cluster] * vectors).sum(0)
            # One pass leaves rounding noise along the earlier vectors, which a short remainder would magnify.
            for vector in vectors * 2:
                following -= np.bincount(cluster, following * vector)[cluster] * vector
            following, rest = normalized(following, SINGULAR)
            if not following.any() or np.abs(result - previous).max() < SINGULAR * np.abs(result).max():
                break
            vectors.append(following)
            tridiagonal = np.pad(tridiagonal, ((0, 0), (0, 1), (0, 1)))
            tridiagonal[:, -1, -2] = rest
        return result

    def _by_cluster(self, weights: Array) -> Any:
        """The sparse (clusters, rows) matrix that takes each cluster's weighted sum."""
        return sparse.csr_array((weights, (self._cluster, np.arange(len(weights)))))

    def bell_mccaffrey(self, corrected: Array) -> float:
        """The degrees of freedom tr(C)² / tr(C²), where C is the covariance of the clusters' scores under equal noise.

        With W the clusters' `corrected` weights, C = W(I − H)W′: a diagonal less SS′ for the groups and TT′ for the
        basis.
        """
        weights, rows = self._by_cluster(corrected), np.arange(len(corrected))
        s, t = weights @ sparse.csr_array((self._indicator, (rows, self._groups))), weights @ self._basis
        diagonal, fitted = (weights**2).sum(1), (s**2).sum(1) + (t**2).sum(1)
        # SS′ and S′S have the same norm, and either may be large.
        by_group, by_cluster = ((np.bincount(index) ** 2).sum() for index in s.nonzero())
        gram = s.T @ s if by_group < by_cluster else s @ s.T
        squares = (gram**2).sum() + 2 * ((s.T @ t) ** 2).sum() + ((t.T @ t) ** 2).sum()
        return float((diagonal - fitted).sum() ** 2 / (diagonal @ (diagonal - 2 * fitted) + squares))


def _inverse_root(values: Array) -> Array:
    return np.asarray(np.where(values > SINGULAR, values, np.inf) ** -0.5)
