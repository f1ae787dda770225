"""Lin's (2013) adjustment: a regression in each arm, read at the pooled covariate means, with HC2 errors.

It takes two passes. The moments give the slopes; then `Regression.terms` says what to sum of each row.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from readout.stats.designs import skews
from readout.stats.fits import Studentized
from readout.stats.moments import Array, Deviations, Moments, divide

COLLINEAR = 1e-9


def whitener(scatter: Array) -> Array:
    """Rows that turn centred variables into orthonormal ones; zero for a variable that the earlier ones explain."""
    return _gram_schmidt(scatter)[0]


def _gram_schmidt(scatter: Array) -> tuple[Array, Array]:
    """The whitener, and for each explained variable a combination that never varies.

    In elementwise arithmetic, because LAPACK's last digits depend on the processor.
    """
    count = scatter.shape[-1]
    rows = np.broadcast_to(np.eye(count), scatter.shape).copy()
    left, flat = scatter.copy(), np.zeros_like(rows)
    for at in range(count):
        pivot = left[..., at, at]
        usable = pivot > COLLINEAR * scatter[..., at, at]
        scale = np.where(usable, 1 / np.sqrt(np.where(usable, pivot, 1)), 0)[..., None]
        flat[..., at, :] = np.where(usable[..., None], 0, rows[..., at, :])
        rows[..., at, :] *= scale
        loading = left[..., at + 1 :, at] * scale
        rows[..., at + 1 :, :] -= loading[..., :, None] * rows[..., at, None, :]
        left[..., at + 1 :, at + 1 :] -= loading[..., :, None] * loading[..., None, :]
    return rows, flat


def _applied(rows: Array, vector: Array) -> Array:
    return np.asarray((rows * vector[..., None, :]).sum(-1))


def _combined(rows: Array, weights: Array) -> Array:
    return np.asarray((rows * weights[..., None]).sum(-2))


def _constant(values: Array) -> Any:
    return float(values) if values.ndim == 0 else values


def _weighted(values: Sequence[Any], weights: Array) -> Any:
    """Terms that have no weight are left out, but for the first, which keeps the result a value for each row."""
    used = [at for at in range(len(values)) if at == 0 or weights[..., at].any()]
    return reduce(operator.add, (values[at] * _constant(weights[..., at]) for at in used))


def variance_part(pulled: Any, leverage: Any) -> Any:
    """A unit with a level to itself is fitted exactly: its residual is rounding noise, and must count as zero."""
    return pulled * pulled / (1 - leverage + 1e-12)


@dataclass(frozen=True)
class Regression:
    """Of the first variable on the rest, by (..., arm)."""

    arms: Moments
    rows: Array
    slopes: Array
    reach: Array
    """The way from each arm's covariate means to the pooled ones, less any part along which that arm never varies."""

    @classmethod
    def of(cls, arms: Moments) -> "Regression":
        scatter, offsets = arms.scatter, arms.offset[..., 1:]
        rows, flat = _gram_schmidt(scatter[..., 1:, 1:])
        slopes = _combined(rows, _applied(rows, scatter[..., 0, 1:]))
        reach = arms.pooled(-1, keep=True).offset[..., 1:] - offsets
        if flat.any():
            # An arm that lacks a level cannot say what the level does, so it takes that from the arms together.
            within = scatter.sum(-3, keepdims=True)
            both = whitener(within[..., 1:, 1:])
            shared = _combined(both, _applied(both, within[..., 0, 1:]))
            spread = np.diagonal(arms.pooled(-1, keep=True).scatter, axis1=-2, axis2=-1)[..., 1:]
            overlap = np.einsum("...ik,...jk->...ij", flat * spread[..., None, :], flat)
            flat = np.einsum("...ij,...jk->...ik", whitener(overlap), flat)
            slopes = slopes + _combined(flat, _applied(flat, spread * (shared - slopes)))
            reach = reach - spread * _combined(flat, _applied(flat, reach))
        return cls(arms, rows, slopes, reach)

    @property
    def shares(self) -> Array:
        return divide(self.arms.n, self.arms.n.sum(-1, keepdims=True))

    @property
    def _gap(self) -> Array:
        offsets = self.arms.offset[..., 1:]
        return np.asarray((self.shares[..., None] * offsets).sum(-2, keepdims=True) - offsets)

    def terms(self, arm: int, outcome: Any, covariates: Sequence[Any]) -> tuple[Any, Any]:
        """Each row's residual, and its part of the variance.

        Here and in the steps below, rows are an engine's expressions, or arrays that have the unit first and then the
        moments' leading axes.
        """
        centred = self.centred(arm, covariates)
        residual, leverage = self.residual(arm, outcome, centred), self.leverage(arm, self.whitened(arm, centred))
        return residual, variance_part(self.pull(arm, centred) * residual, leverage)

    def centred(self, arm: int, covariates: Sequence[Any]) -> list[Any]:
        return [values - _constant(self.arms.mean[..., arm, at + 1]) for at, values in enumerate(covariates)]

    def whitened(self, arm: int, centred: Sequence[Any]) -> list[Any]:
        return [_weighted(centred, self.rows[..., arm, at, :]) for at in range(len(centred))]

    def leverage(self, arm: int, whitened: Sequence[Any]) -> Any:
        return sum(values * values for values in whitened) + self._own_share(arm)

    def pull(self, arm: int, centred: Sequence[Any]) -> Any:
        """How far a row's outcome moves its arm's adjusted mean."""
        rows = self.rows[..., arm, :, :]
        return _weighted(centred, _combined(rows, _applied(rows, self.reach[..., arm, :]))) + self._own_share(arm)

    def residual(self, arm: int, outcome: Any, centred: Sequence[Any]) -> Any:
        return outcome - _constant(self.arms.mean[..., arm, 0]) - _weighted(centred, self.slopes[..., arm, :])

    def _own_share(self, arm: int) -> Any:
        return _constant(1 / np.maximum(self.arms.n[..., arm], 1))

    def fit(self, residuals: Moments, variances: Array) -> Studentized:
        """From the moments of the residuals and the summed parts of the variance, both by (..., arm)."""
        levels = self.arms.offset[..., 0] + (self.slopes * self._gap).sum(-1)
        free = self.arms.n - 1 - (self.rows != 0).any(-1).sum(-1)
        explained = residuals.scatter[..., 0, 0] <= 1e-20 * self.arms.scatter[..., 0, 0]
        variances = np.where(free > 0, np.where(explained, 0, variances), np.nan)
        variance = variances.sum(-1)
        df = divide(variance * variance, divide(variances * variances, free).sum(-1))
        shape: Deviations = residuals[..., None, :].along(np.ones(1))
        return Studentized(levels[..., 0] - levels[..., 1], np.sqrt(variance), df, *skews(shape, np.ones(1)))
