"""Times to an event: the life table that the engine counts, and each unit's pseudo-values from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.data.summing import Variable
from readout.data.units import Units
from readout.plan.metrics import Metric
from readout.stats.moments import Array
from readout.stats.survival import KaplanMeier


@dataclass(frozen=True)
class LifeTable:
    """A row for each combination of some columns' levels, a time and an outcome, in that order."""

    levels: dict[str, Array]
    time: Array
    event: Array
    n: Array
    """By (row, arm)."""
    horizon: float

    @classmethod
    def of(cls, units: Units, metric: Metric, by: Sequence[str], *, by_arm: bool) -> "LifeTable":
        time, event = cut_at_horizon(units, metric)
        cells = units.where(~event.is_null()).moments([()], *map(units.level, by), time, event, by_arm=by_arm)
        *levels, times, events = cells.keys
        n = cells.moments[()].n[: len(times)]
        return cls(dict(zip(by, levels, strict=True)), times, events, n, metric.horizon or 0)

    def curves(self, rows: Array | slice = slice(None)) -> tuple[KaplanMeier, Array]:
        """Each arm's, from these rows; and each row's place among its times."""
        times, place = np.unique(self.time[rows], return_inverse=True)
        counts = np.zeros((2, self.n.shape[1], len(times)))
        np.add.at(counts.swapaxes(1, 2), (self.event[rows].astype(int), place), self.n[rows])
        return KaplanMeier(times, counts[1], counts[0], self.horizon), place


def cut_at_horizon(units: Units, metric: Metric) -> tuple[nw.Expr, nw.Expr]:
    """Each unit's time and whether its event came by then. The second is empty where the outcome is missing."""
    horizon, event = nw.lit(metric.horizon, nw.Float64()), units.columns[metric.event or ""]
    time = units.columns[metric.time or ""]
    event = event.fill_null(0.0) if metric.missing == "zero" else event
    in_time = nw.when(time > horizon).then(0.0).otherwise(1.0)
    # Adding zero turns −0 into 0, so that the two are one key.
    return nw.when(time < horizon).then(time + 0.0).otherwise(horizon), event * in_time + 0.0


@dataclass(frozen=True)
class PseudoValues:
    units: Units
    """With the two variables among its columns."""
    restricted_mean: Variable
    at_horizon: Variable
    ends_early: frozenset[tuple[str, int]]
    """Each (level, arm) whose follow-up ends before the horizon."""

    @classmethod
    def of(cls, units: Units, name: str, table: LifeTable, by: str | None) -> "PseudoValues":
        """From a curve for each arm and each combination of the table's levels. `by` is the column to report by."""
        metric, arms, strata = units.plan.metrics[name], units.plan.design.arms, table.levels
        starts = np.flatnonzero(np.any([it[1:] != it[:-1] for it in strata.values()], 0)) + 1
        values, ends_early = np.zeros((2, *table.n.shape)), set[tuple[str, int]]()
        for rows in filter(len, np.split(np.arange(len(table.time)), starts)):
            curves, place = table.curves(rows)
            values[:, rows] = [
                it[table.event[rows].astype(int), :, place] for it in (curves.restricted_mean(), curves.at_horizon())
            ]
            ends_early |= {(strata[by][rows[0]] if by else "", int(arm)) for arm in np.flatnonzero(curves.ends_early)}
        row, arm = np.nonzero(table.n)
        keys = [(units.level(column), pa.array(it[row], pa.string())) for column, it in strata.items()]
        keys += zip(cut_at_horizon(units, metric), (pa.array(table.time[row]), pa.array(table.event[row])), strict=True)
        keys += [(units.arm, pa.array(arms).take(arm))] if table.n.shape[1] > 1 else []
        tables = dict(zip(units.new_names(2), values[:, row, arm], strict=True))
        complete = table.n.sum() == units.size
        mean, share = (
            Variable(f"{what} of {name} in {at}", nw.col(at), it.min(initial=0), it.max(initial=0), complete=complete)
            for what, (at, it) in zip(("RMST", "survival"), tables.items(), strict=True)
        )
        return cls(units.looking_up(keys, tables), mean, share, frozenset(ends_early))
