"""What a column takes of a unit's events, as expressions that every engine aggregates alike."""

import operator
from functools import reduce
from typing import NamedTuple

import narwhals as nw

from readout.data.clocks import DAY
from readout.data.summing import folds
from readout.plan.columns import Take

# Of each event, the microseconds since its unit's day 0.
ELAPSED = nw.col("_elapsed")


class Taken(NamedTuple):
    terms: dict[str, nw.Expr]
    """For each event."""
    aggregates: dict[str, nw.Expr]
    """Of the terms, by unit."""
    column: nw.Expr
    """From the aggregates, which are empty for a unit with no events."""


def taken(take: Take, value: nw.Expr, name: str, unit: list[str], bound: float, rows: int) -> Taken:
    """`value` is empty for an event that does not count. Among `rows` events, none is larger than `bound`.

    Takes of one value under one `name` share their terms and aggregates, as a mean does those of a sum and a count.
    """
    own, count, times = f"{name}_{take}".replace("-", "_"), f"{name}_count", nw.when(~value.is_null()).then(ELAPSED)
    counted = Taken({count: value}, {count: nw.col(count).count()}, nw.col(count).fill_null(0))

    def least(term: nw.Expr) -> Taken:
        return Taken({own: term}, {own: nw.col(own).min()}, nw.col(own))

    def greatest(term: nw.Expr) -> Taken:
        return Taken({own: term}, {own: nw.col(own).max()}, nw.col(own))

    match take:
        case "count":
            return counted
        case "any":
            return counted._replace(column=(counted.column > 0).cast(nw.Int32))
        case "distinct":
            # Ibis cannot run `n_unique` on PostgreSQL.
            return greatest(value.rank("dense").over(*unit))._replace(column=nw.col(own).fill_null(0))
        case "min":
            return least(value)
        case "max":
            return greatest(value)
        case "first":
            return least(nw.when(times.min().over(*unit) == ELAPSED).then(value))
        case "last":
            return greatest(nw.when(times.max().over(*unit) == ELAPSED).then(value))
        case "days-to-first":
            return least(times)._replace(column=nw.col(own).cast(nw.Float64) / DAY)
    # With two folds, 9.99 among a million events may total a hair less, and fail `at_least = 9.99`.
    parts = {f"{name}_fold{at}": part for at, part in enumerate(folds(value, bound, rows, 3))}
    sums, total = {it: nw.col(it).sum() for it in parts}, reduce(operator.add, map(nw.col, reversed(parts)))
    if take == "sum":
        return Taken(parts, sums, total.fill_null(0.0))
    mean = nw.when(nw.col(count) > 0).then(total / nw.col(count))
    return Taken(parts | counted.terms, sums | counted.aggregates, mean)
