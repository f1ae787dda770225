"""The second scan of a study's rows, which gives regressions on single units their leverages and residuals.

Regressions on the same terms share a scan of each arm, and so do the levels of a segment.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.analysis.samples import SecondScan
from readout.data.units import Units
from readout.stats.moments import Array, Moments
from readout.stats.sandwich import ArmFit, hc2_terms

# Each adds columns to the query, of which PostgreSQL allows only so many.
FITS_A_SCAN, MOST_LOOKED_UP = 100, 400


@dataclass(frozen=True, eq=False)
class Part:
    """The units of one level of a column, or all of them."""

    label: str
    blocks: Array
    """Those that it has units in, if the design has any."""


class SecondScans:
    """`level` gives each unit's label, where the scans are of parts of the units."""

    def __init__(self, units: Units, level: nw.Expr | None = None) -> None:
        self.units, self.level = units, level
        self._pending: list[tuple[Part, SecondScan]] = []
        self._sums: dict[tuple[SecondScan, int], tuple[Array, float]] = {}

    def add(self, part: Part, scan: SecondScan) -> Callable[[], tuple[Moments, Array]]:
        """The sums that `sandwich.hc2` takes. All that are pending are taken when the first is called for."""
        fitted = np.isfinite(scan.regression.transform).all() and np.isfinite(scan.gradient).all()
        if fitted and scan.regression.has_variance:
            self._pending.append((part, scan))

        def sums() -> tuple[Moments, Array]:
            for together in self._together():
                for side in range(next(iter(together.values()))[0].regression.arms):
                    self._scan(together, side)
            self._pending = []
            arms = [self._sums.get((scan, at), (np.zeros(4), 0.0)) for at in range(scan.regression.arms)]
            return Moments(np.array([it for it, _ in arms]), np.zeros(1)), np.array([it for _, it in arms])

        return sums

    def _together(self) -> Iterator[dict[Part, list[SecondScan]]]:
        """For each scan of an arm, its parts, which all have the same outcomes in the same order."""
        alike: dict[tuple[object, Part], list[SecondScan]] = {}
        for part, scan in self._pending:
            model = scan.regression.common_slopes, scan.regression.additive, scan.regression.moderated
            incomplete = tuple(it for it in scan.outcomes if not it.complete)
            alike.setdefault(((scan.contrast, scan.covariates, model, incomplete), part), []).append(scan)
        shared: dict[object, dict[Part, list[SecondScan]]] = {}
        for (terms, part), scans in alike.items():
            for start in range(0, len(scans), FITS_A_SCAN):
                some = scans[start : start + FITS_A_SCAN]
                constants = (len(some[0].covariates) + 3) * sum(
                    map(len, (some[0].covariates, *(it.outcomes for it in some)))
                )
                key = terms, start, tuple(it.outcomes for it in some), part if constants > MOST_LOOKED_UP else None
                shared.setdefault(key, {})[part] = some
        return iter(shared.values())

    def _scan(self, together: dict[Part, list[SecondScan]], side: int) -> None:
        """For each regression in one arm, the sums of its residuals' powers and of its squared scores."""
        parts, scans = list(together), next(iter(together.values()))
        labels, level = [it.label for it in parts], nw.lit("") if self.level is None else self.level
        units = self.units.of_arm(scans[0].contrast.arms[side]).having(scans[0].outcomes)
        rows = _Rows(units if self.level is None else units.where(level.is_in(labels)), level, parts)
        fits = [
            (
                ArmFit.stacked([ArmFit.of(it.regression, it.gradient, side) for it in same]),
                [it.values for it in outcomes],
            )
            for same in zip(*together.values(), strict=True)
            for outcomes in [same[0].outcomes]
        ]
        covariates = [it.values for it in scans[0].covariates]
        residuals, squares = hc2_terms(fits, covariates, rows.constant, rows.by_block, rows.held)
        # Scores fall with a part's size, and its sums must not be lost on a grid that suits a smaller part.
        sizes = np.array([it[0].regression.blocks.n.sum() for it in together.values()])
        scale = np.ldexp(1.0, 2 * np.frexp(sizes)[1])
        terms = rows.held([*residuals, *(it * rows.constant(scale) for it in squares)])
        units = rows.units()
        groups = [(it,) for it in units.computed({str(at): term for at, term in enumerate(terms)})]
        cells = units.moments(groups, level, by_arm=False)
        found, place = list(cells.moments.values()), {label: at for at, label in enumerate(cells.keys[0])}
        for (part, own), factor in zip(together.items(), scale, strict=True):
            for scan, residual, square in zip(own, found, found[len(scans) :], strict=False):
                at = place[part.label], 0
                self._sums[scan, side] = residual[at].sums, square[at].mean[0] * square[at].n / factor


class _Rows:
    """Units with the constants of their own part and block, and with the values that have been made of those."""

    def __init__(self, units: Units, level: nw.Expr, parts: Sequence[Part]) -> None:
        self._units, self._level, self._parts = units, level, parts
        self._of_parts: dict[str, Array] = {}
        self._of_blocks: dict[str, Array] = {}
        self._steps: list[dict[str, nw.Expr]] = []

    def constant(self, values: Array) -> Any:
        return self._looked_up(values, self._of_parts, "part")

    def by_block(self, values: Array) -> Any:
        return self._looked_up(values, self._of_blocks, "block") if self._units.design_keys else self.constant(values)

    def _looked_up(self, values: Array, table: dict[str, Array], name: str) -> Any:
        if (values == values[0]).all():
            return float(values[0])
        table[name := f"_{name}{len(table)}"] = values
        return nw.col(name)

    def held(self, values: list[Any]) -> list[Any]:
        """As columns, so that expressions which use them often stay small."""
        columns = (it if isinstance(it, nw.Expr) else nw.lit(it, nw.Float64()) for it in values)
        self._steps.append({f"_step{len(self._steps)}_{at}": it for at, it in enumerate(columns)})
        return [nw.col(name) for name in self._steps[-1]]

    def units(self) -> Units:
        units, labels = self._units, pa.array([it.label for it in self._parts])
        if self._of_parts:
            units = units.looking_up([(self._level, labels)], self._of_parts)
        if self._of_blocks:
            blocks = [it.blocks for it in self._parts]
            keys = [(units.design_keys[0], pa.array(np.concatenate(blocks), pa.string()))]
            keys += (
                [(self._level, labels.take(np.repeat(range(len(blocks)), list(map(len, blocks)))))]
                if blocks[1:]
                else []
            )
            units = units.looking_up(keys, self._of_blocks)
        for step in filter(None, self._steps):
            units = units.with_columns(step)
        return units
