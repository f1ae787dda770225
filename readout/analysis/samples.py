"""What an estimator may ask of the data. A study answers from its engine, and a simulation from arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from readout.analysis.contrasts import Contrast
from readout.analysis.metrics import Metric, Variables
from readout.stats import sandwich
from readout.stats.designs import Design
from readout.stats.moments import Array, Moments, monomials, sum_by
from readout.stats.quantiles import Ordered
from readout.stats.regression import Regression


@dataclass(frozen=True, eq=False)
class SecondScan:
    """What the HC2 variance of one adjusted estimate needs summed over the rows."""

    regression: Regression
    gradient: Array
    outcomes: Variables
    covariates: Variables
    contrast: Contrast


@dataclass(frozen=True)
class Rows:
    """A contrast's units that have every variable."""

    values: Array
    """By (..., unit, variable)."""
    arm: Array
    """Each one's position among the contrast's arms."""
    block: Array
    """Each one's position among the design's blocks."""


class Sample(ABC):
    """Moments serve every method but those on ranks or resamples, and a regression on single units."""

    design: Design
    recombines: ClassVar[bool] = False
    """Whether it can scan its rows again for the moments of linear combinations of its variables."""

    @abstractmethod
    def moments(self, variables: Variables) -> Moments:
        """By (..., cell, arm), over the units that have all of these variables."""

    def second_scan(self, scan: SecondScan) -> Callable[[], tuple[Moments, Array]]:
        """The sums that `sandwich.hc2` takes. They come when called for, so that several can share a scan."""
        raise NotImplementedError

    def recombined(self, variables: Variables, weights: Array) -> Moments:
        """The moments of linear combinations of these variables, one for each row of weights."""
        raise NotImplementedError

    def ordered(self, metric: Metric, arm: int) -> Ordered:
        raise NotImplementedError

    def rows(self, variables: Variables, contrast: Contrast) -> Rows:
        raise NotImplementedError

    def nonzero(self, variables: Variables, arm: int) -> Array:
        """By (unit, variable), one arm's units whose values are not all zero."""
        raise NotImplementedError

    def in_buckets(self, variables: Variables, buckets: int) -> "Sample":
        """With hashed buckets of the units in each block as its clusters."""
        raise NotImplementedError


@dataclass(frozen=True)
class SummarySample(Sample):
    """The moments of one estimate's variables, and no rows."""

    design: Design
    cells: Moments

    def moments(self, variables: Variables) -> Moments:
        return self.cells


@dataclass(frozen=True)
class GroupedSample(Sample):
    """The same for several groups of variables."""

    design: Design
    groups: Mapping[Variables, Moments]

    def moments(self, variables: Variables) -> Moments:
        return self.groups[variables]


@dataclass(frozen=True)
class ArraySample(Sample):
    """Complete rows in memory. Any leading axes are replications, which share the units' cells and arms."""

    design: Design
    cell: Array
    arm: Array
    columns: Mapping[Any, Array]
    """Each variable by (..., unit)."""

    def moments(self, variables: Variables) -> Moments:
        cells, arms = self.cell.max() + 1, max(self.arm.max() + 1, 2)
        place, values = self.cell * arms + self.arm, [self.columns[it] for it in variables]
        origin = np.array([np.clip(0, it.min(), it.max()) for it in values])
        factors = [np.ones_like(values[0]), *(it - at for it, at in zip(values, origin, strict=True))]
        products = monomials(len(variables))
        sums = np.zeros((*factors[0].shape[:-1], cells * arms, len(products)))
        for at, monomial in enumerate(products):
            term = factors[monomial[-1]]
            for factor in (factor for factor in monomial[:-1] if factor):
                term = term * factors[factor]
            sums[..., np.unique(place), at] = sum_by(place, term, -1)
        return Moments(sums.reshape(*sums.shape[:-2], cells, arms, -1), origin)

    def second_scan(self, scan: SecondScan) -> Callable[[], tuple[Moments, Array]]:
        residuals, squares = zip(*(self._hc2_sums(scan, side) for side in range(len(scan.contrast.arms))), strict=True)
        return lambda: (Moments(np.stack(residuals, -2), np.zeros(1)), np.stack(squares, -1))

    def _hc2_sums(self, scan: SecondScan, side: int) -> tuple[Array, Array]:
        members = self.arm == scan.contrast.arms[side]

        def by_unit(variables: Variables) -> list[Array]:
            return [np.moveaxis(self.columns[it], -1, 0)[members] for it in variables]

        def by_block(table: Array) -> Array:
            return np.moveaxis(table, -1, 0)[self.cell[members] if table.shape[-1] > 1 else slice(None)]

        fit = (sandwich.ArmFit.of(scan.regression, scan.gradient, side), by_unit(scan.outcomes))
        (residual,), (squared,) = sandwich.hc2_terms([fit], by_unit(scan.covariates), np.asarray, by_block, list)
        powers = [np.ones_like(residual), residual, residual * residual, residual * residual * residual]
        return np.stack([it.sum(0) for it in powers], -1), squared.sum(0)

    def ordered(self, metric: Metric, arm: int) -> Ordered:
        return np.sort(self.columns[metric.variables[0]][..., self.arm == arm], -1)

    def rows(self, variables: Variables, contrast: Contrast) -> Rows:
        members = np.isin(self.arm, contrast.arms)
        values = np.stack([self.columns[it][..., members] for it in variables], -1)
        block = self.design.block_of(self.cell.max() + 1)[self.cell[members]]
        return Rows(values, (self.arm[members, None] == contrast.arms).argmax(-1), block)

    def nonzero(self, variables: Variables, arm: int) -> Array:
        values = np.column_stack([self.columns[it][self.arm == arm] for it in variables])
        return np.asarray(values[values.any(-1)])
