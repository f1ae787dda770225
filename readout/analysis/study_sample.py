"""A study's units as a sample. Its engine takes the sums, and rows leave it only for ranks and resamples."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.analysis.contrasts import Contrast
from readout.analysis.metrics import Metric, Variables
from readout.analysis.samples import Rows, Sample, SecondScan, SummarySample
from readout.data.ranks import Ranks
from readout.data.summing import Group
from readout.data.units import Cells, Units
from readout.errors import DataError
from readout.stats import sandwich
from readout.stats.designs import Design
from readout.stats.moments import Array, Moments, monomials

# Each adds columns to the query, of which PostgreSQL allows only so many.
FITS_A_SCAN = 100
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
    """`cells` holds the moments by the design's own cells, of all units or of those for which `among` holds."""

    def __init__(self, units: Units, cells: Cells, among: nw.Expr | None = None) -> None:
        self._everyone, self._cells, self._among = units, cells, among
        self.design = design_of(units, cells.keys)
        self._ranks: dict[tuple[Variables, float, int], Ranks] = {}
        self._pending: list[SecondScan] = []
        self._sums: dict[tuple[SecondScan, int], tuple[Array, Array]] = {}

    @classmethod
    def of(cls, units: Units, groups: Sequence[Group]) -> "StudySample":
        """One scan for all of these groups of variables."""
        refuse_too_many_sums(units, groups)
        return cls(units, units.by_design(groups))

    @cached_property
    def _units(self) -> Units:
        return self._everyone if self._among is None else self._everyone.where(self._among)

    def _having(self, variables: Variables, units: Units) -> Units:
        tests = [~it.values.is_null() for it in variables if not it.complete]
        return units.where(nw.all_horizontal(*tests, ignore_nulls=False)) if tests else units

    def moments(self, variables: Variables) -> Moments:
        return self._cells.moments[variables]

    def ordered(self, metric: Metric, arm: int) -> Ranks:
        if (key := (metric.variables, metric.quantile, arm)) not in self._ranks:
            self._ranks[key] = Ranks(self._units.of_arm(arm), metric.variables[0], metric.quantile)
        return self._ranks[key]

    def rows(self, variables: Variables, contrast: Contrast) -> Rows:
        design, units = self._units.plan.design, self._having(variables, self._units)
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
        units, block = self._units, self._units.plan.design.block
        cells = units.moments(
            [variables], *([units.columns[block]] if block else []), units.hashed("bootstrap") % buckets
        )
        return SummarySample(Design.of_clusters(cells.keys[0] if block else None), cells.moments[variables])

    def second_scan(self, scan: SecondScan) -> Callable[[], tuple[Moments, Array]]:
        self._pending.append(scan)

        def sums() -> tuple[Moments, Array]:
            self._take_pending_scans()
            residuals, squares = map(
                np.array, zip(*(self._sums[scan, at] for at in range(scan.regression.arms)), strict=True)
            )
            return Moments(residuals, np.zeros(1)), squares

        return sums

    def _take_pending_scans(self) -> None:
        """Regressions on the same terms and rows have the same leverages, and so share a scan of each arm."""
        alike: dict[object, list[SecondScan]] = {}
        for scan in self._pending:
            incomplete = tuple(it for it in scan.outcomes if not it.complete)
            model = scan.regression.common_slopes, scan.regression.additive, scan.regression.moderated
            alike.setdefault((scan.contrast, scan.covariates, model, incomplete), []).append(scan)
        for scans in alike.values():
            for start, side in product(range(0, len(scans), FITS_A_SCAN), range(scans[0].regression.arms)):
                some = scans[start : start + FITS_A_SCAN]
                self._sums.update(zip([(it, side) for it in some], self._scanned(some, side), strict=True))
        self._pending = []

    def _scanned(self, scans: list[SecondScan], side: int) -> list[tuple[Array, Array]]:
        """For each regression in one arm, the sums of its residuals' powers and of its squared scores."""
        first = scans[0]
        if not (first.regression.has_variance and np.isfinite(first.regression.transform).all()):
            return [(np.zeros(4), np.zeros(()))] * len(scans)
        units = self._having(first.outcomes, self._units.of_arm(first.contrast.arms[side]))

        def by_block(tables: list[Array]) -> list[Any]:
            nonlocal units
            if len(tables[0]) == 1:
                return [float(table[0]) for table in tables]
            units, columns = units.looking_up(
                [(units.design_keys[0], pa.array(self._cells.keys[0], pa.string()))], tables
            )
            return columns

        def held(values: list[Any]) -> list[Any]:
            nonlocal units
            units, columns = units.holding(
                [it if isinstance(it, nw.Expr) else nw.lit(it, nw.Float64()) for it in values]
            )
            return columns

        fits = [(it.regression, it.gradient, [outcome.values for outcome in it.outcomes]) for it in scans]
        residuals, squares = sandwich.hc2_terms(fits, side, [it.values for it in first.covariates], by_block, held)
        groups = [(it,) for it in units.computed({str(at): term for at, term in enumerate([*residuals, *squares])})]
        found = [moments[0, 0] for moments in units.moments(groups, by_arm=False).moments.values()]
        return [(it.sums, square.mean[0] * square.n) for it, square in zip(found, found[len(scans) :], strict=False)]
