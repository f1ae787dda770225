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
    aggregates: list[nw.Expr]
    """Of the terms, by unit."""
    column: nw.Expr
    """From the aggregates, which are empty for a unit with no events."""


def taken(take: Take, value: nw.Expr, alias: str, unit: list[str], bound: float, rows: int) -> Taken:
    """`value` is empty for an event that does not count. Among `rows` events, none is larger than `bound`."""
    name = f"{alias}_term"
    term, times = nw.col(name), nw.when(~value.is_null()).then(ELAPSED)
    match take:
        case "count":
            return Taken({name: value}, [term.count()], term.fill_null(0))
        case "any":
            return Taken({name: value}, [term.max()], term.fill_null(0))
        case "distinct":
            # Ibis cannot run `n_unique` on PostgreSQL.
            return Taken({name: value.rank("dense").over(*unit)}, [term.max()], term.fill_null(0))
        case "min":
            return Taken({name: value}, [term.min()], term)
        case "max":
            return Taken({name: value}, [term.max()], term)
        case "first":
            return Taken({name: nw.when(times.min().over(*unit) == ELAPSED).then(value)}, [term.min()], term)
        case "last":
            return Taken({name: nw.when(times.max().over(*unit) == ELAPSED).then(value)}, [term.max()], term)
        case "days-to-first":
            return Taken({name: times}, [term.min()], term.cast(nw.Float64) / DAY)
    # With two folds, 9.99 among a million events may total a hair less, and fail `at_least = 9.99`.
    parts = {f"{alias}_{at}": part for at, part in enumerate(folds(value, bound, rows, 3))}
    total = reduce(operator.add, map(nw.col, reversed(parts)))
    if take == "sum":
        return Taken(parts, [nw.col(*parts).sum()], total.fill_null(0.0))
    return Taken(parts | {name: value}, [nw.col(*parts).sum(), term.count()], nw.when(term > 0).then(total / term))
