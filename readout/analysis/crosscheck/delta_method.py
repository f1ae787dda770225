"""Smooth functions of two arms' means, with their gradients, and the standard errors that follow."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from readout.analysis.crosscheck.sample import Sample
from readout.analysis.crosscheck.variables import Array


@dataclass(frozen=True)
class Statistic:
    """A value and its gradient in the means, by (arm, variable). Arithmetic applies the chain rule."""

    value: float
    gradient: Array

    def __add__(self, other: "Statistic") -> "Statistic":
        return Statistic(self.value + other.value, self.gradient + other.gradient)

    def __sub__(self, other: "Statistic") -> "Statistic":
        return self + other * -1

    def __mul__(self, constant: float) -> "Statistic":
        return Statistic(self.value * constant, self.gradient * constant)

    def __truediv__(self, other: "Statistic") -> "Statistic":
        ratio = np.divide(self.value, other.value)
        return Statistic(ratio, (self.gradient - ratio * other.gradient) / other.value)


@dataclass(frozen=True)
class Means:
    """A quantity in the control arm, and its difference in the treatment: a large baseline costs that no digits."""

    baseline: Statistic
    difference: Statistic

    def __truediv__(self, other: "Means") -> "Means":
        baseline = self.baseline / other.baseline
        return Means(baseline, (self.baseline + self.difference) / (other.baseline + other.difference) - baseline)


@dataclass(frozen=True)
class Fit:
    estimate: float
    se: float
    df: float
    skews: tuple[float, float] | None = None
    """The estimate's skewness for the lower limit and the upper, where it is known."""
    scores: Array | None = None
    """By cluster, where the variance is the sum of their squares."""
    arms: Array | None = None
    """For the score hull, where it is known. By arm: its variance, its least and most slope, and its curvature."""


class Estimator(ABC):
    """A way to the two arms' means on one sample. Variables come with a value for every unit of the study."""

    sample: Sample

    @abstractmethod
    def _arm_means(self, values: Array) -> Array: ...

    @abstractmethod
    def _fit(self, statistic: Statistic, variables: list[Array]) -> Fit: ...

    def means(self, variables: Sequence[Array]) -> list[Means]:
        found = []
        for values, own in zip(variables, np.eye(len(variables)), strict=True):
            control, treated = self._arm_means(self._shifted(values))
            baseline = Statistic(control + values[self.sample.positions[0]], np.outer([1, 0], own))
            found.append(Means(baseline, Statistic(treated - control, np.outer([-1, 1], own))))
        return found

    def fit(self, statistic: Statistic, variables: Sequence[Array]) -> Fit:
        """The standard error of a function of `means(variables)`."""
        return self._fit(statistic, [self._shifted(values) for values in variables])

    def _shifted(self, values: Array) -> Array:
        rows = values[self.sample.positions]
        return np.asarray(rows - rows[0])


class Cuped(Estimator):
    """CUPED (Deng et al. 2013) on another estimator, with each θ fitted on all arms of the units at `among`."""

    def __init__(self, plain: Estimator, covariate: Array, among: Array) -> None:
        self.sample, self._plain, self._x, self._among = plain.sample, plain, covariate, among

    def _arm_means(self, values: Array) -> Array:
        return self._plain._arm_means(values)

    def _fit(self, statistic: Statistic, variables: list[Array]) -> Fit:
        return self._plain._fit(statistic, [*variables, self._shifted(self._x)])

    def means(self, variables: Sequence[Array]) -> list[Means]:
        *means, before = self._plain.means([*variables, self._x])
        centred, moved = self._x[self._among] - self._x[self._among].mean(), []
        for mean, y in zip(means, (it[self._among] for it in variables), strict=True):
            shift = before.difference * (centred @ (y - y.mean()) / (centred @ centred) if np.ptp(centred) else 0)
            moved.append(Means(mean.baseline + shift * self.sample.arm.mean(), mean.difference - shift))
        return moved


def satterthwaite(variances: Array, dfs: Array) -> tuple[float, float]:
    """The standard error and degrees of freedom of a sum of independent parts. Satterthwaite (1946)."""
    total = variances.sum()
    return np.sqrt(total), total**2 / (variances**2 / dfs)[variances > 0].sum()
