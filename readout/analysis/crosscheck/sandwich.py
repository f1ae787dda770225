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

        length = np.sqrt(np.bincount(cluster, start**2))
        vectors, columns, result = [start / np.where(length > 0, length, np.inf)[cluster]], [], 0 * start
        for step in range(1, MOST_STEPS):
            following, column = hat(vectors[-1]), []
            for vector in vectors:
                column.append(np.bincount(cluster, following * vector))
                following -= column[-1][cluster] * vector
            columns.append(column)
            projected = np.zeros((len(length), step, step))
            for at, column in enumerate(columns):
                projected[:, at, : at + 1] = np.transpose(column)
            values, axes = np.linalg.eigh(projected)
            parts = np.einsum("gij,gj->ig", axes, _inverse_root(1 - values) * axes[:, 0]) * length
            previous, result = result, (parts[:, cluster] * vectors).sum(0)
            rest = np.sqrt(np.bincount(cluster, following**2))
            if rest.max() < SINGULAR or np.abs(result - previous).max() < SINGULAR * np.abs(result).max():
                break
            vectors.append(following / np.where(rest < SINGULAR, np.inf, rest)[cluster])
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
