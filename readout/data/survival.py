"""Times to an event: the counts by distinct time that the engine takes, and each unit's pseudo-values from them."""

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
class TimeCounts:
    """A row for each combination of some keys, a time and an outcome, in that order."""

    keys: list[Array]
    time: Array
    event: Array
    n: Array
    """By (row, arm)."""
    horizon: float

    @classmethod
    def of(cls, units: Units, metric: Metric, *keys: nw.Expr, by_arm: bool = True) -> "TimeCounts":
        time, event = cut_at_horizon(units, metric)
        cells = units.where(~event.is_null()).moments([()], *keys, time, event, by_arm=by_arm)
        *labels, times, events = cells.keys
        return cls(labels, times, events, cells.moments[()].n[: len(times)], metric.horizon or 0)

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
    short: frozenset[tuple[str, int]]
    """Each first key and arm whose follow-up ends before the horizon."""

    @classmethod
    def of(cls, units: Units, name: str, strata: Sequence[nw.Expr], *, by_arm: bool) -> "PseudoValues":
        """From a curve for each arm of each stratum. The strata are text."""
        metric, arms = units.plan.metrics[name], units.plan.design.arms
        counts = TimeCounts.of(units, metric, *strata, by_arm=by_arm)
        starts = np.flatnonzero(np.any([key[1:] != key[:-1] for key in counts.keys], 0)) + 1
        values, short = np.zeros((2, *counts.n.shape)), set[tuple[str, int]]()
        for rows in filter(len, np.split(np.arange(len(counts.time)), starts)):
            curves, place = counts.curves(rows)
            values[:, rows] = [
                it[counts.event[rows].astype(int), :, place] for it in (curves.restricted_mean(), curves.at_horizon())
            ]
            short |= {(counts.keys[0][rows[0]], int(arm)) for arm in np.flatnonzero(curves.short)}
        row, arm = np.nonzero(counts.n)
        keys = [*zip(strata, (pa.array(it[row], pa.string()) for it in counts.keys), strict=True)]
        keys += zip(
            cut_at_horizon(units, metric), (pa.array(counts.time[row]), pa.array(counts.event[row])), strict=True
        )
        keys += [(units.arm, pa.array(arms).take(arm))] if by_arm else []
        joined, columns = units.looking_up(keys, list(values[:, row, arm]))
        complete = counts.n.sum() == units.size
        mean, share = (
            Variable(
                f"{what} of {name} in {column}", column, found.min(initial=0), found.max(initial=0), complete=complete
            )
            for what, column, found in zip(("RMST", "survival"), columns, values[:, row, arm], strict=True)
        )
        return cls(joined, mean, share, frozenset(short))
