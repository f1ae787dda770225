"""Covariate-adjusted means from the working regression, with HC2 or CR2 errors. Lin (2013), or ANCOVA."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from readout.analysis.crosscheck.delta_method import Estimator, Fit, Statistic, satterthwaite
from readout.analysis.crosscheck.sample import Sample
from readout.analysis.crosscheck.sandwich import SINGULAR, Sandwich
from readout.analysis.crosscheck.variables import Array

# Eigenvalues of the regressors' correlations: under the first one is redundant, and over the second it is not.
COLLINEAR, DISTINCT = 1e-11, 1e-6


class NearlyCollinearError(Exception):
    """Two covariates are so nearly alike that keeping both and dropping one are equally right."""


class Regression(Estimator):
    """An arm's adjusted mean is Σ w (ȳ − (x̄ − x*)′β) over blocks, where x* is Σ w × the block's mean of x.

    "additive" has block effects, the treatment and one slope. "lin" has a slope for each arm, and an intercept for
    each block and arm unless some block is lone. "common-slopes" has those intercepts and one slope.
    Intercepts are absorbed by demeaning.
    """

    def __init__(self, sample: Sample, covariates: Sequence[Array], model: str) -> None:
        additive = model == "additive"
        self.sample, n, arms = sample, sample.n, np.eye(2)[:, sample.arm]
        shares = n.prod(1) / n.sum(1) if additive else sample.shares
        shares = shares / shares.sum()
        unadjusted = arms * (shares[:, None] / np.maximum(n, 1)).take(sample.cell)
        self._effective_share = (unadjusted**2).sum(1) ** 2 / (unadjusted**4).sum(1) / (unadjusted > 0).sum(1)
        pooled = (shares / n.sum(1))[sample.block]
        x = _standardized([values[sample.positions] for values in covariates], len(sample.arm))
        gaps = (unadjusted - pooled) @ x

        by_cell = not (additive or sample.lone.any())
        self._groups = sample.cell if by_cell else sample.block
        treatment = np.empty((len(x), 0)) if by_cell else _basis(self._demeaned(arms[1:].T))

        def partialled(columns: Array) -> Array:
            within = self._demeaned(columns)
            within -= treatment @ (treatment.T @ within)
            return np.asarray(within * ((within**2).mean(0) > 1e-20))

        common = partialled(x)
        basis = _basis(common)
        shared = np.linalg.pinv(basis.T @ common) @ basis.T
        # By (arm, row): the weight of each outcome in the arm's mean, first as the variance counts it and then in full.
        self._weights = self._full_weights = unadjusted - gaps @ shared
        if model == "lin":
            by_arm = np.hstack([partialled(x * arm[:, None]) for arm in arms])
            basis = _basis(np.hstack([common, by_arm[:, x.shape[1] :]]))
            # The slopes are the least-squares ones that lie nearest to the shared slopes.
            design, own_gaps = basis.T @ by_arm, np.kron(np.eye(2), np.ones(x.shape[1])) * np.tile(gaps, 2)
            loadings = own_gaps @ np.linalg.pinv(design)
            unidentified = (own_gaps - loadings @ design).reshape(2, 2, x.shape[1]).sum(1)
            self._weights = unadjusted - loadings @ basis.T
            self._full_weights = self._weights - unidentified @ shared
        self._basis, self._falls_back = np.hstack([treatment, basis]), model == "common-slopes"
        self._sandwich = Sandwich(self._groups, self._basis, sample.cluster)

    def _demeaned(self, columns: Array) -> Array:
        groups = self._groups
        averaging = sparse.csr_array((1 / np.bincount(groups)[groups], (groups, np.arange(len(groups)))))
        return np.asarray(columns - (averaging @ columns)[groups])

    def _arm_means(self, values: Array) -> Array:
        return np.asarray(self._full_weights @ values)

    @cached_property
    def _corrected(self) -> Array:
        return np.array([self._sandwich.corrected(weights) for weights in self._weights])

    @cached_property
    def _cluster_df(self) -> float:
        return self._sandwich.bell_mccaffrey(self._corrected[1] - self._corrected[0])

    def _fit(self, statistic: Statistic, variables: list[Array]) -> Fit:
        sample, within = self.sample, self._demeaned(np.column_stack(variables))
        residuals = within - self._basis @ (self._basis.T @ within)
        scores = (self._corrected.T @ statistic.gradient * residuals).sum(1)
        if sample.cluster is not None:
            scores = np.bincount(sample.cluster, scores)
            return Fit(statistic.value, float(np.linalg.norm(scores)), self._cluster_df, (0, 0), scores)
        room = 1 - self._sandwich.leverages
        free = np.bincount(sample.arm, room)
        free = free * self._effective_share * (free / np.bincount(sample.arm) if self._falls_back else 1)
        se, df = satterthwaite(np.bincount(sample.arm, scores**2), free)
        if len(sample.n) == len(variables) == 1 and room.min() > SINGULAR:
            se = self._hc2(statistic.gradient[:, 0] @ self._weights, variables[0])
        return Fit(statistic.value, se, df)

    def _hc2(self, weights: Array, outcome: Array) -> float:
        """statsmodels' standard error, for what it covers: one outcome, no blocks or clusters, no leverage of one."""
        from statsmodels.regression.linear_model import OLS

        intercepts = np.eye(self._groups.max() + 1)[self._groups] / np.sqrt(np.bincount(self._groups))
        regressors = np.hstack([intercepts, self._basis])
        contrast = weights @ regressors
        return float(np.sqrt(contrast @ OLS(outcome, regressors, hasconst=True).fit().cov_HC2 @ contrast))


def _standardized(columns: list[Array], rows: int) -> Array:
    """By (row, term), without those that do not vary."""
    varying = [(it - it.mean()) / it.std() for it in columns if np.ptp(it) > 0]
    return np.array(varying).reshape(-1, rows).T


def _basis(columns: Array) -> Array:
    """Orthonormal columns with the same span: the principal axes."""
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns[:, lengths > 0] / lengths[lengths > 0]
    values, axes = np.linalg.eigh(columns.T @ columns)
    if ((values > COLLINEAR) & (values < DISTINCT)).any():
        raise NearlyCollinearError
    return np.asarray(columns @ (axes[:, values > COLLINEAR] / np.sqrt(values[values > COLLINEAR])))
