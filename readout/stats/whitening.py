"""Least squares by Gram-Schmidt on a scatter matrix, which passes over columns that earlier ones explain."""

import numpy as np

from readout.stats.moments import Array

COLLINEAR = 1e-9


def whitener(scatter: Array) -> Array:
    """Rows that turn centred variables into orthonormal ones; zero for a variable that the earlier ones explain."""
    return gram_schmidt(scatter)[0]


def gram_schmidt(scatter: Array) -> tuple[Array, Array]:
    """The whitener, and for each explained variable a row of the null space: a combination that never varies.

    In elementwise arithmetic, because LAPACK's last digits depend on the processor.
    """
    count = scatter.shape[-1]
    rows = np.broadcast_to(np.eye(count), scatter.shape).copy()
    left, null = scatter.copy(), np.zeros_like(rows)
    for at in range(count):
        pivot = left[..., at, at]
        usable = pivot > COLLINEAR * scatter[..., at, at]
        scale = np.where(usable, 1 / np.sqrt(np.where(usable, pivot, 1)), 0)[..., None]
        null[..., at, :] = np.where(usable[..., None], 0, rows[..., at, :])
        rows[..., at, :] *= scale
        loading = left[..., at + 1 :, at] * scale
        rows[..., at + 1 :, :] -= loading[..., :, None] * rows[..., at, None, :]
        left[..., at + 1 :, at + 1 :] -= loading[..., :, None] * loading[..., None, :]
    return rows, null


def product(left: Array, right: Array) -> Array:
    """The matrix product, without BLAS, for the same reason."""
    return np.asarray(np.einsum("...ij,...jk->...ik", left, right))


def transposed(matrix: Array) -> Array:
    return matrix.swapaxes(-1, -2)


def solved(whitening: Array, right: Array) -> Array:
    """The scatter matrix's generalized inverse, times `right`."""
    return product(transposed(whitening), product(whitening, right))
