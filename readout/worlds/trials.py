"""Experiments with blocks, clusters, covariates, ratios or non-compliance, drawn many times over."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.random import Generator

from readout.stats.designs import Layout
from readout.stats.moments import Array, Moments, monomials

BASELINE = 10.0


@dataclass(frozen=True)
class Design:
    """Units lie in order of cell, with each cell's treated first. A cell is the whole sample, a block or a cluster."""

    counts: Sequence[tuple[int, int]]
    """Each cell's treated and control units."""
    blocks: Sequence[int] | None = None
    """Where cells are clusters, each one's block, ascending."""
    shared: float = 0.0
    """The share of any noise's variance that the units of a cell have in common."""

    @classmethod
    def of_clusters(cls, treated: Sequence[int], control: Sequence[int], shared: float, blocks: int = 1) -> "Design":
        """Each block has clusters of these sizes."""
        counts = [(size, 0) for size in treated] + [(0, size) for size in control]
        return cls(counts * blocks, np.repeat(np.arange(blocks), len(counts)).tolist(), shared)

    @property
    def layout(self) -> Layout:
        return Layout() if self.blocks is None else Layout.of_clusters(np.array(self.blocks))

    @property
    def cell(self) -> Array:
        return np.repeat(np.arange(len(self.counts)), np.sum(self.counts, axis=1))

    @property
    def treated(self) -> Array:
        return np.repeat(np.tile([True, False], len(self.counts)), np.ravel(self.counts))

    def by_cell(self, rng: Generator, replications: int) -> Array:
        """A standard normal draw for each cell, by (replication, unit)."""
        return rng.normal(size=(replications, len(self.counts)))[:, self.cell]

    def noise(self, rng: Generator, replications: int) -> Array:
        """Standard normal, by (replication, unit)."""
        own = rng.normal(0, np.sqrt(1 - self.shared), (replications, len(self.cell)))
        return own + np.sqrt(self.shared) * self.by_cell(rng, replications) if self.shared else own

    def error(self, noise: float, effects: float) -> float:
        """The true standard error of a block-weighted difference, from the spread of noise and of cells' effects."""
        cell, treated = self.cell, self.treated
        block = cell if self.blocks is None else np.array(self.blocks)[cell]
        arm = 2 * block + treated
        weight = np.where(treated, 1, -1) * np.bincount(block)[block] / len(cell) / np.bincount(arm)[arm]
        own, common, varied = (
            (it * it).sum() for it in (weight, *(np.bincount(cell, weight * on) for on in (1, treated)))
        )
        return float(np.sqrt(noise**2 * ((1 - self.shared) * own + self.shared * common) + effects**2 * varied))

    def cells(self, *variables: Array) -> Moments:
        """By (replication, cell, arm), of variables by (replication, unit)."""
        sizes = np.ravel(self.counts)
        starts, factors = (np.cumsum(sizes) - sizes)[sizes > 0], [np.ones(variables[0].shape), *variables]
        products = monomials(len(variables))
        sums = np.zeros((len(factors[0]), len(sizes), len(products)))
        for at, monomial in enumerate(products):
            terms = reduce(operator.mul, [factors[factor] for factor in monomial if factor] or factors[:1])
            sums[:, sizes > 0, at] = np.add.reduceat(terms, starts, axis=1)
        return Moments(sums.reshape(len(sums), -1, 2, len(products)), np.zeros(len(variables)))


@dataclass(frozen=True)
class Trial:
    variables: tuple[Array, ...]
    """By (replication, unit), the outcome first."""
    effect: float
    baseline: float
    error: float | None = None
    """The standard error of the efficient estimate, where it has a closed form."""

    @property
    def lift(self) -> float:
        return self.effect / self.baseline


def shifted(design: Design, rng: Generator, replications: int, effect: float, varying: float = 0.0) -> Trial:
    """A normal outcome, whose effect has the standard deviation `varying` between cells."""
    effects = effect + varying * design.by_cell(rng, replications)
    outcome = BASELINE + design.noise(rng, replications) + effects * design.treated
    return Trial((outcome,), effect, BASELINE, design.error(1, varying))


def predictable(design: Design, rng: Generator, replications: int, effect: float, slopes: Sequence[float]) -> Trial:
    """An outcome of variance 1, and an independent standard normal covariate for each slope."""
    covariates = [design.noise(rng, replications) for _ in slopes]
    left = float(np.sqrt(1 - np.square(slopes).sum()))
    outcome = BASELINE + effect * design.treated + left * design.noise(rng, replications)
    outcome += sum(slope * values for slope, values in zip(slopes, covariates, strict=True))
    return Trial((outcome, *covariates), effect, BASELINE, design.error(left, 0))


def per_visit(design: Design, rng: Generator, replications: int, effect: float) -> Trial:
    """Takings and visits. Each unit has its own takings per visit, so its visits are not independent."""
    visits = 1.0 + rng.poisson(3, (replications, len(design.cell)))
    takings = visits * (BASELINE + effect * design.treated + design.noise(rng, replications))
    # The visits' mean square is 19, and their mean is 4.
    error = None if design.shared else design.error(np.sqrt(19) / 4, 0)
    return Trial((takings, visits), effect, BASELINE, error)


def partly_taken(design: Design, rng: Generator, replications: int, effect: float) -> Trial:
    """The outcome and who took the treatment. Keener units do better anyway, and the keenest take it in either arm.

    Compliers are those whose keenness lies between -0.5 and 1.5. The effect is theirs: the keenest gain twice as much.
    """
    keenness = design.noise(rng, replications)
    received = (keenness > np.where(design.treated, -0.5, 1.5)).astype(float)
    outcome = BASELINE + keenness + design.noise(rng, replications) + effect * received * (1 + (keenness > 1.5))
    return Trial((outcome, received), effect, BASELINE)
