"""Sums of powers and products by cell: all that the analytic estimators need of the data."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import combinations_with_replacement, permutations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def order_of(variables: int) -> int:
    """Third powers give skewness. They are kept for up to three variables, since their number grows with the cube."""
    return 3 if variables <= 3 else 2


@cache
def monomials(variables: int) -> list[tuple[int, ...]]:
    """The products to sum, as positions in (1, first variable, second variable, ...). The first is the count."""
    return list(combinations_with_replacement(range(variables + 1), order_of(variables)))


@cache
def _tensor_index(variables: int) -> Array:
    position = {monomial: at for at, monomial in enumerate(monomials(variables))}
    shape = (variables + 1,) * order_of(variables)
    return np.array([position[tuple(sorted(corner))] for corner in product(*map(range, shape))]).reshape(shape)


@cache
def _of_degree(variables: int, degree: int) -> tuple[slice, Array, Array]:
    """Where the monomials of a degree lie, each one's variables, and its multinomial coefficient."""
    found = {at: [it - 1 for it in monomial if it] for at, monomial in enumerate(monomials(variables))}
    found = {at: factors for at, factors in found.items() if len(factors) == degree}
    multiplicity = [len(set(permutations(factors))) for factors in found.values()]
    return slice(min(found), max(found) + 1), np.array(list(found.values())), np.array(multiplicity)


def divide(top: Any, bottom: Any) -> Array:
    """A quotient that is quietly NaN where it does not exist. The analysis turns NaN into a reason."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(bottom != 0, np.divide(top, bottom), np.nan)


def sum_by(keys: Array, values: Array, axis: int) -> Array:
    """Along an axis, the sums of the values that share a key, in the keys' ascending order."""
    if not len(keys):
        return values
    if (np.diff(keys) < 0).any():
        order = np.argsort(keys, kind="stable")
        keys, values = keys[order], values.take(order, axis)
    starts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))
    return values if len(starts) == len(keys) else np.add.reduceat(values, starts, axis=axis)


@dataclass(frozen=True)
class Moments:
    """Any leading axes are cells or replications. Sums add, so pooling cells is adding them."""

    sums: Array
    """By cell and monomial."""
    origin: Array
    """What was taken from each variable before its powers were summed, so that a huge mean costs no digits."""

    @classmethod
    def of_units(cls, *variables: Array, origin: Sequence[float] | None = None) -> "Moments":
        """Each element of the arrays as a cell of one unit."""
        shift = np.array(origin or [np.clip(0, np.min(values), np.max(values)) for values in variables], dtype=float)
        factors = [np.ones(np.shape(variables[0])), *(v - at for v, at in zip(variables, shift, strict=True))]
        terms = [reduce(operator.mul, (factors[at] for at in monomial)) for monomial in monomials(len(variables))]
        return cls(np.stack(terms, axis=-1), shift)

    def __getitem__(self, cells: Any) -> "Moments":
        """Index the leading axes."""
        return Moments(self.sums[(*np.index_exp[cells], slice(None))], self.origin)

    def pooled(self, axis: int, *, keep: bool = False) -> "Moments":
        return Moments(self.sums.sum(axis=axis - 1 if axis < 0 else axis, keepdims=keep), self.origin)

    @property
    def n(self) -> Array:
        return self.sums[..., 0]

    @cached_property
    def offset(self) -> Array:
        """Each variable's mean less its origin; zero in an empty cell."""
        return self.sums[..., 1 : len(self.origin) + 1] / np.maximum(self.n, 1)[..., None]

    @property
    def mean(self) -> Array:
        return np.asarray(self.offset + self.origin)

    @property
    def scatter(self) -> Array:
        """Centred sums of squares and products."""
        index = _tensor_index(len(self.origin))
        raw = self.sums[..., (index[0] if index.ndim == 3 else index)[1:, 1:]]
        offset = self.offset
        return np.asarray(raw - self.n[..., None, None] * offset[..., :, None] * offset[..., None, :])

    @property
    def squares(self) -> Array:
        """By (..., variable), the diagonal of `scatter`."""
        span, factors, _ = _of_degree(len(self.origin), 2)
        raw = self.sums[..., span][..., factors[:, 0] == factors[:, 1]]
        return np.asarray(raw - self.n[..., None] * self.offset * self.offset)

    def along(self, weights: Array) -> "Deviations":
        """The moments of one weighted sum of the variables."""
        mean = np.einsum("...i,...i->...", self.offset, weights)
        sums, coefficients = self._power(weights, 2)
        square = np.einsum("...k,...k->...", sums, coefficients) - self.n * mean * mean
        # What is left of an exact cancellation is rounding, and may be negative.
        square = np.where(
            square > 1e-14 * np.einsum("...k,...k->...", np.abs(sums), np.abs(coefficients)), square, 0 * square
        )
        if order_of(len(self.origin)) < 3:
            return Deviations(self.n, mean, square, np.zeros_like(square))
        cube = np.einsum("...k,...k->...", *self._power(weights, 3))
        return Deviations(self.n, mean, square, cube - 3 * mean * square - self.n * mean * mean * mean)

    def _power(self, weights: Array, degree: int) -> tuple[Array, Array]:
        """The sums of the monomials of this degree, and their coefficients in that power of the weighted sum."""
        span, factors, multiplicity = _of_degree(len(self.origin), degree)
        return self.sums[..., span], weights[..., factors].prod(-1) * multiplicity


@dataclass(frozen=True)
class Deviations:
    """One variable by cell: its count, its mean up to a constant, and its centred sums of squares and cubes."""

    n: Array
    mean: Array
    square: Array
    cube: Array
