"""A study's units as a sample. Its engine takes the sums, and rows leave it only for ranks and resamples."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce

import narwhals as nw
import numpy as np

from readout.analysis.contrasts import Contrast
from readout.analysis.metrics import Metric, Variables
from readout.analysis.samples import Rows, Sample, SecondScan, SummarySample
from readout.analysis.second_scans import Part, SecondScans
from readout.data.ranks import Ranks
from readout.data.summing import Group
from readout.data.units import Cells, Units
from readout.errors import DataError
from readout.stats.designs import Design
from readout.stats.moments import Array, Moments, monomials

# Cells times arms times products of two variables. At this many, an adjusted estimate takes about 3 GB.
MOST_SUMS = 30_000_000
MOST_BLOCKS_A_CLUSTER = 250


def refuse_too_many_sums(units: Units, groups: Iterable[Group]) -> None:
    design, widest = units.plan.design, max(map(len, groups))
    if units.design_keys and widest > 3:
        sizes = units.census(design.block, design.error_groups).moments[()].n
        if (sums := sizes.size * len(monomials(widest))) > MOST_SUMS:
            raise DataError.at(
                f"the adjustment for {widest - 1} terms in {len(sizes):,} blocks or clusters",
                expected=f"at most {MOST_SUMS:,} sums of products",
                found=f"{sums:,}",
                remedy="Adjust for fewer columns or levels, or for one prediction that was made from them beforehand.",
            )


def design_of(units: Units, keys: Sequence[Array]) -> Design:
    """From each cell's block and cluster, as far as the plan has them."""
    stated = units.plan.design
    unequal = bool(stated.block_allocation)
    if not stated.error_groups:
        return Design(unequal_allocation=unequal)
    blocks = keys[0] if stated.block else None
    design = Design.of_clusters(blocks, keys[1] if stated.block and stated.cluster_errors else None)
    if design.cluster is not None:
        block = design.block_of(len(design.cluster))
        if (most := np.bincount(design.cluster, np.bincount(block)[block] > 1).max()) > MOST_BLOCKS_A_CLUSTER:
            expected = f"each to share at most {MOST_BLOCKS_A_CLUSTER} blocks with others"
            remedy = "Cluster the errors by a column that holds whole blocks, or that has fewer of them."
            raise DataError.at(
                f'column "{stated.cluster_errors}"', expected=expected, found=f"{most:,.0f}", remedy=remedy
            )
    return Design(design.block_starts, design.cluster, unequal)


class StudySample(Sample):
    """`cells` holds the moments by the design's own cells, of all units or of those that have one level of a column."""

    recombines = True

    def __init__(self, scans: SecondScans, cells: Cells, label: str = "") -> None:
        self._scans, self._cells = scans, cells
        self._part = Part(label, cells.keys[0] if cells.keys else np.array([]))
        self.design = design_of(scans.units, cells.keys)
        self._ranks: dict[tuple[Variables, float, int], Ranks] = {}

    @classmethod
    def of(cls, units: Units, groups: Sequence[Group]) -> "StudySample":
        """One scan for all of these groups of variables."""
        refuse_too_many_sums(units, groups)
        return cls(SecondScans(units), units.by_design(groups))

    @cached_property
    def _units(self) -> Units:
        units, level = self._scans.units, self._scans.level
        return units if level is None else units.where(level == self._part.label)

    def moments(self, variables: Variables) -> Moments:
        return self._cells.moments[variables]

    def recombined(self, variables: Variables, weights: Array) -> Moments:
        sums = (
            reduce(operator.add, (it.values * weight for it, weight in zip(variables, row, strict=True) if weight))
            for row in weights.tolist()
        )
        group = tuple(self._units.computed({str(at): it for at, it in enumerate(sums)}))
        return self._units.moments([group], *self._units.design_keys).moments[group]

    def ordered(self, metric: Metric, arm: int) -> Ranks:
        if (key := (metric.variables, metric.quantile, arm)) not in self._ranks:
            self._ranks[key] = Ranks(self._units.of_arm(arm), metric.variables[0], metric.quantile)
        return self._ranks[key]

    def rows(self, variables: Variables, contrast: Contrast) -> Rows:
        design, units = self._units.plan.design, self._units.having(variables)
        arms = [design.arms[arm] for arm in contrast.arms]
        position = nw.sum_horizontal(*((units.arm == arm).cast(nw.Int32) * at for at, arm in enumerate(arms)))
        wanted = {str(at): it.values for at, it in enumerate(variables)} | {"arm": position}
        wanted |= {"block": units.columns[design.block]} if design.block else {}
        found = units.where(units.arm.is_in(arms)).rows(wanted)
        arm = found.pop("arm")
        block = np.searchsorted(self._cells.keys[0], found.pop("block")) if design.block else np.zeros(len(arm), int)
        return Rows(np.column_stack(list(found.values())), arm, block)

    def nonzero(self, variables: Variables, arm: int) -> Array:
        any_nonzero = nw.any_horizontal(*(it.values != 0 for it in variables), ignore_nulls=False)
        return self._units.of_arm(arm).where(any_nonzero).ascending(variables)

    def in_buckets(self, variables: Variables, buckets: int) -> Sample:
        (units, lot), block = self._units.hashed("bootstrap"), self._units.plan.design.block
        cells = units.moments([variables], *([units.columns[block]] if block else []), lot % buckets)
        return SummarySample(Design.of_clusters(cells.keys[0] if block else None), cells.moments[variables])

    def second_scan(self, scan: SecondScan) -> Callable[[], tuple[Moments, Array]]:
        return self._scans.add(self._part, scan)
