"""The rows of the arms that are compared, with their blocks and clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from readout.analysis.crosscheck.variables import Array


@dataclass(frozen=True, eq=False)
class Sample:
    """Wherever an axis is by arm, those with negative weights come first. A cell is one arm of one block."""

    positions: Array
    """In the table of units."""
    arm: Array
    contrast: Array
    """By arm, its weight in the effect."""
    block: Array
    cluster: Array | None
    """Numbered over the whole study, so that segments can be matched by cluster."""
    population: Array
    """By block, the units that it stands for."""

    @classmethod
    def of(
        cls, among: Array, arm: Array, weights: dict[int, float], block: Array, cluster: Array | None, all_arms: bool
    ) -> Self:
        """Of the units at the positions `among`. With `all_arms` a block stands for its units in any arm."""
        order = sorted(weights, key=lambda it: weights[it] > 0)
        arms = pd.Index(order).get_indexer(pd.Index(arm[among]))
        positions = among[arms >= 0]
        numbered, blocks = pd.factorize(block[positions])
        population = np.bincount(block[among])[blocks] if all_arms else np.bincount(numbered)
        clusters = None if cluster is None else cluster[positions]
        return cls(positions, arms[arms >= 0], np.array([weights[it] for it in order]), numbered, clusters, population)

    @property
    def is_difference(self) -> bool:
        """Whether the effect is one arm less another."""
        return np.array_equal(self.contrast, [-1, 1])

    @cached_property
    def cell(self) -> Array:
        return np.asarray(len(self.contrast) * self.block + self.arm)

    @cached_property
    def _members(self) -> sparse.csr_array:
        """By (cell, row). Its product takes a quarter of the time of `bincount`."""
        rows, cells = len(self.cell), len(self.contrast) * len(self.population)
        return sparse.csc_array((np.ones(rows), self.cell, np.arange(rows + 1)), (cells, rows)).tocsr()

    def totals(self, values: Array) -> Array:
        """By block and arm."""
        return np.asarray(self._members @ values).reshape(-1, len(self.contrast))

    @cached_property
    def n(self) -> Array:
        return np.asarray(np.diff(self._members.indptr), int).reshape(-1, len(self.contrast))

    def cell_means(self, values: Array) -> Array:
        return np.asarray(self.totals(values) / np.maximum(self.n, 1))

    @cached_property
    def complete(self) -> Array:
        """The blocks that hold every arm."""
        return np.asarray(self.n.min(1) > 0)

    @cached_property
    def lone(self) -> Array:
        """The blocks that hold every arm, and a single unit or cluster of one."""
        draws = self.n
        if self.cluster is not None:
            cells = pd.unique(self.cluster * self.n.size + self.cell) % self.n.size
            draws = np.bincount(cells, minlength=self.n.size).reshape(self.n.shape)
        return np.asarray(draws.min(1) == 1)

    @cached_property
    def shares(self) -> Array:
        """Each block's share of the population, among those that hold every arm."""
        sizes = self.population * self.complete
        return np.asarray(sizes / sizes.sum())
