"""One arm's outcomes, with a known mean and variance."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from readout.stats.bootstrap import binomial
from readout.stats.moments import Array, Moments

# Values drawn at a time.
CHUNK = 2**17


class Amount(Protocol):
    @property
    def mean(self) -> float: ...

    @property
    def variance(self) -> float: ...

    def draw(self, rng: Generator, size: int) -> Array: ...


@dataclass(frozen=True)
class Normal:
    mean: float
    variance: float

    def draw(self, rng: Generator, size: int) -> Array:
        return rng.normal(self.mean, np.sqrt(self.variance), size)


@dataclass(frozen=True)
class Lognormal:
    mean: float
    sigma: float
    """The standard deviation of its logarithm."""

    @property
    def variance(self) -> float:
        return float(self.mean**2 * np.expm1(self.sigma**2))

    def draw(self, rng: Generator, size: int) -> Array:
        return self.mean * np.exp(rng.normal(-(self.sigma**2) / 2, self.sigma, size))


@dataclass(frozen=True)
class Poisson:
    mean: float

    @property
    def variance(self) -> float:
        return self.mean

    def draw(self, rng: Generator, size: int) -> Array:
        return rng.poisson(self.mean, size).astype(float)


@dataclass(frozen=True, eq=False)
class Resampled:
    """Each of these values with the same chance."""

    values: Array

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def variance(self) -> float:
        return float(self.values.var())

    def draw(self, rng: Generator, size: int) -> Array:
        return self.values[rng.integers(0, len(self.values), size)]


@dataclass(frozen=True)
class Outcome:
    """An amount with chance `rate`, and else zero. Without an amount it is a conversion, and counts as 1."""

    amount: Amount | None = None
    rate: float = 1.0

    @property
    def mean(self) -> float:
        return self.rate * (self.amount.mean if self.amount else 1)

    @property
    def variance(self) -> float:
        square = self.amount.variance + self.amount.mean**2 if self.amount else 1
        return self.rate * square - self.mean**2

    def values(self, rng: Generator, n: int, replications: int = 1) -> Array:
        """By (replication, unit)."""
        size = n * replications
        amounts = self.amount.draw(rng, size) if self.amount else np.ones(size)
        return (amounts * (rng.random(size) < self.rate) if self.rate < 1 else amounts).reshape(replications, n)

    def moments(self, rng: Generator, n: int, replications: int) -> Moments:
        """Of `n` units, by replication. The zeros are only counted, so a rare outcome is cheap at any size."""
        counts = binomial(n, self.rate, rng.random(replications))
        sums = np.column_stack([np.full(replications, float(n)), counts, counts, counts])
        step = max(1, int(CHUNK / (n * self.rate + 1)))
        for start in range(0, replications if self.amount else 0, step):
            rows = start + np.flatnonzero(counts[start : start + step])
            if self.amount and len(rows):
                ends = np.cumsum(counts[rows])
                values = self.amount.draw(rng, int(ends[-1]))
                for power, terms in enumerate((values, values * values, values * values * values), start=1):
                    sums[rows, power] = np.add.reduceat(terms, ends - counts[rows])
        return Moments(sums, np.zeros(1))


@dataclass(frozen=True)
class TwoArms:
    """Units assigned one by one. Each pair is (treatment, control)."""

    outcomes: tuple[Outcome, Outcome]
    sizes: tuple[int, int]

    @property
    def effect(self) -> float:
        return self.outcomes[0].mean - self.outcomes[1].mean

    @property
    def lift(self) -> float:
        return self.effect / abs(self.outcomes[1].mean)

    @property
    def error(self) -> float:
        """The true standard error of the difference in means."""
        return float(np.sqrt(sum(it.variance / n for it, n in zip(self.outcomes, self.sizes, strict=True))))

    def cells(self, rng: Generator, replications: int) -> Moments:
        """By (replication, cell, arm), with the whole sample as the one cell."""
        arms = [it.moments(rng, n, replications).sums for it, n in zip(self.outcomes, self.sizes, strict=True)]
        return Moments(np.stack(arms, axis=1)[:, None], np.zeros(1))

    def values(self, rng: Generator, replications: int) -> tuple[Array, Array]:
        first, second = (it.values(rng, n, replications) for it, n in zip(self.outcomes, self.sizes, strict=True))
        return first, second
