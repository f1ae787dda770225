"""Smooth functions of the arms' means, with their gradients, and the standard errors that follow."""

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
    """A quantity in the first arm, and each other arm's gap from that: a large baseline costs the gaps no digits."""

    first: Statistic
    gaps: list[Statistic]

    def __truediv__(self, other: "Means") -> "Means":
        first, gaps = self.first / other.first, zip(self.gaps, other.gaps, strict=True)
        return Means(first, [(self.first + above) / (other.first + below) - first for above, below in gaps])

    def weighted(self, weights: Array) -> Statistic:
        """Σ weight × the arm's gap. For weights that sum to zero, that is their contrast."""
        first, *others = (gap * float(weight) for gap, weight in zip(self.gaps, weights[1:], strict=True))
        return sum(others, first)

    def lift(self, contrast: Array) -> Statistic:
        """The contrast over the size of what it subtracts, so that the weights' scale does not matter."""
        against = contrast.clip(max=0)
        baseline = self.first + self.weighted(against / against.sum())
        return self.weighted(contrast) / baseline * float(np.sign(baseline.value) / -against.sum())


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
    """For the score hull, where it is known. By arm: its variance, least and most slope, curvature and weight."""


class Estimator(ABC):
    """A way to the arms' means on one sample. Variables come with a value for every unit of the study."""

    sample: Sample

    @abstractmethod
    def _arm_means(self, values: Array) -> Array: ...

    @abstractmethod
    def _fit(self, statistic: Statistic, variables: list[Array]) -> Fit: ...

    def means(self, variables: Sequence[Array]) -> list[Means]:
        found, arms = [], np.eye(len(self.sample.contrast))
        for values, own in zip(variables, np.eye(len(variables)), strict=True):
            levels = self._arm_means(self._shifted(values))
            first, *others = (Statistic(level, np.outer(arm, own)) for level, arm in zip(levels, arms, strict=True))
            origin = Statistic(first.value + values[self.sample.positions[0]], first.gradient)
            found.append(Means(origin, [it - first for it in others]))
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
        pooled = before.weighted(self.sample.n.sum(0) / self.sample.n.sum())
        for mean, y in zip(means, (it[self._among] for it in variables), strict=True):
            theta = centred @ (y - y.mean()) / (centred @ centred) if np.ptp(centred) else 0
            gaps = [gap - imbalance * theta for gap, imbalance in zip(mean.gaps, before.gaps, strict=True)]
            moved.append(Means(mean.first + pooled * theta, gaps))
        return moved


def satterthwaite(variances: Array, dfs: Array) -> tuple[float, float]:
    """The standard error and degrees of freedom of a sum of independent parts. Satterthwaite (1946)."""
    total = variances.sum()
    return np.sqrt(total), total**2 / (variances**2 / dfs)[variances > 0].sum()
