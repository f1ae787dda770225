"""Adjusted means (Lin 2013, or ANCOVA) and slopes on a moderator from a regression, with HC2 or CR2 errors."""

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

    "additive" has block effects, arm effects and one slope. "lin" has a slope for each arm, and an intercept for
    each block and arm unless some block is lone. "common-slopes" has those intercepts and one slope.
    Intercepts are absorbed by demeaning.
    """

    def __init__(self, sample: Sample, covariates: Sequence[Array], model: str) -> None:
        additive = model == "additive"
        self.sample, n, arms = sample, sample.n, np.eye(len(sample.contrast))[:, sample.arm]
        by_cell = not (additive or sample.lone.any())
        self._groups = sample.cell if by_cell else sample.block
        x = _standardized([values[sample.positions] for values in covariates], len(sample.arm))
        treatment = np.empty((len(x), 0)) if by_cell else _basis(self._demeaned(arms[1:].T))
        if additive:
            unadjusted = self._by_least_squares(arms, treatment)
        else:
            unadjusted = arms * (sample.shares[:, None] / np.maximum(n, 1)).take(sample.cell)
        self._effective_share = _effective_share(unadjusted)
        shares = np.bincount(sample.block, np.abs(unadjusted).sum(0))
        gaps = (unadjusted - (shares / shares.sum() / n.sum(1))[sample.block]) @ x

        common = self._partialled(x, treatment)
        basis = _basis(common)
        shared = np.linalg.pinv(basis.T @ common) @ basis.T
        # By (arm, row): the weight of each outcome in the arm's mean, first as the variance counts it and then in full.
        self._weights = self._full_weights = unadjusted - gaps @ shared
        if model == "lin":
            by_arm = np.hstack([self._partialled(x * arm[:, None], treatment) for arm in arms])
            basis = _basis(np.hstack([common, by_arm[:, x.shape[1] :]]))
            # The slopes are the least-squares ones that lie nearest to the shared slopes.
            design, own_gaps = (
                basis.T @ by_arm,
                np.kron(np.eye(len(arms)), np.ones(x.shape[1])) * np.tile(gaps, len(arms)),
            )
            loadings = own_gaps @ np.linalg.pinv(design)
            unidentified = (own_gaps - loadings @ design).reshape(len(arms), len(arms), x.shape[1]).sum(1)
            self._weights = unadjusted - loadings @ basis.T
            self._full_weights = self._weights - unidentified @ shared
        self._basis, self._falls_back = np.hstack([treatment, basis]), model == "common-slopes"
        self._sandwich = Sandwich(self._groups, self._basis, sample.cluster)

    def _demeaned(self, columns: Array) -> Array:
        groups = self._groups
        averaging = sparse.csr_array((1 / np.bincount(groups)[groups], (groups, np.arange(len(groups)))))
        return np.asarray(columns - (averaging @ columns)[groups])

    def _partialled(self, columns: Array, basis: Array) -> Array:
        """What the intercepts and `basis` leave of standardized columns, with rounding noise made zero."""
        within = self._demeaned(columns)
        within -= basis @ (basis.T @ within)
        return np.asarray(within * ((within**2).mean(0) > 1e-20))

    def _by_least_squares(self, arms: Array, treatment: Array) -> Array:
        """By (arm, row), the weights of the means whose contrast is that of a regression on block and arm effects.

        For two arms, a block weighs n₁n₀ / (n₁ + n₀). `treatment` is a basis for the demeaned indicators of the arms.
        """
        contrast = self.sample.contrast
        weights = contrast[1:] @ np.linalg.pinv(treatment.T @ arms[1:].T) @ treatment.T
        return np.asarray(
            arms * np.where(np.abs(weights) > 1e-12 * np.abs(weights).max(), weights, 0) / contrast[:, None]
        )

    def _arm_means(self, values: Array) -> Array:
        return np.asarray(self._full_weights @ values)

    @cached_property
    def _corrected(self) -> Array:
        return np.array([self._sandwich.corrected(weights) for weights in self._weights])

    @cached_property
    def _cluster_df(self) -> float:
        return self._sandwich.bell_mccaffrey(self.sample.contrast @ self._corrected)

    def _fit(self, statistic: Statistic, variables: list[Array]) -> Fit:
        sample, within = self.sample, self._demeaned(np.column_stack(variables))
        residuals = within - self._basis @ (self._basis.T @ within)
        scores = (self._corrected.T @ statistic.gradient * residuals).sum(1)
        if sample.cluster is not None:
            scores = np.bincount(sample.cluster, scores)
            return Fit(statistic.value, float(np.linalg.norm(scores)), self._cluster_df, (0, 0), scores)
        room = 1 - self._sandwich.leverages
        free: Array = np.bincount(sample.arm, room)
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


class Moderated(Regression):
    """In place of an arm's mean, its slope on a moderator less the first arm's: its product term's coefficient.

    The one regression has block effects, arm effects, the moderator, those products and common covariates.
    """

    def __init__(self, sample: Sample, covariates: Sequence[Array], moderator: Array) -> None:
        self.sample, self._groups, self._falls_back = sample, sample.block, False
        rows, values = len(sample.arm), moderator[sample.positions]
        arms, scale = np.eye(len(sample.contrast))[:, sample.arm], values.std() or 1
        x = _standardized([*arms[1:], values, *(it[sample.positions] for it in covariates)], rows)
        others = _basis(self._partialled(x, np.empty((rows, 0))))
        products = self._partialled((arms[1:] * (values - values.mean()) / scale).T, others)
        basis = _basis(products)
        slopes = np.linalg.pinv(basis.T @ products) @ basis.T / scale
        self._weights = self._full_weights = np.vstack([np.zeros(rows), slopes])
        self._effective_share = _effective_share(self._by_least_squares(arms, _basis(self._demeaned(arms[1:].T))))
        self._basis = np.hstack([others, basis])
        self._sandwich = Sandwich(self._groups, self._basis, sample.cluster)


def _effective_share(weights: Array) -> Array:
    """By arm, Kish's (1965) effective size of its rows' squared weights, as a share of the rows that have any."""
    return np.asarray((weights**2).sum(1) ** 2 / (weights**4).sum(1) / np.count_nonzero(weights, axis=1))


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
