"""Moments by cell in one scan, with sums that are the same in any row order and on any number of threads."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.data.engines import Engine, Frame
from readout.errors import DataError
from readout.stats.moments import Array, Moments, monomials, order_of

# Two folds keep a term to about 2⁻⁵⁰ of the largest. A far outlier leaves too few digits for the rest, and takes more.
FOLDS, MORE_FOLDS = 2, 5
FEWEST_BITS = 16
# Its powers must stay finite.
LARGEST_VALUE = 1e30


@dataclass(frozen=True)
class Variable:
    """A number for each unit, with limits that it never passes. Two with one name are one."""

    name: str
    values: nw.Expr = field(compare=False)
    low: float = field(compare=False)
    high: float = field(compare=False)
    binary: bool = field(default=False, compare=False)
    complete: bool = field(default=True, compare=False)

    @property
    def origin(self) -> float:
        return min(max(0.0, self.low), self.high)

    @property
    def shifted(self) -> nw.Expr:
        # No value comes near this limit. It makes DuckDB look up Parquet's coded numbers once, and not at each use.
        values = self.values if self.binary or not self.complete else nw.min_horizontal(self.values, nw.lit(1e300))
        return values - self.origin if self.origin else values

    @property
    def reach(self) -> float:
        return max(self.high - self.origin, self.origin - self.low)


# Variables whose moments are taken together, over the units that have all of them.
Group = tuple[Variable, ...]


def require_moderate(largest: float, column: str, section: str) -> None:
    if not abs(largest) <= LARGEST_VALUE:
        remedy = f"If that is a code for no value, add it to `missing_values` under [{section}] in plan.toml."
        expected = f"values within ±{LARGEST_VALUE:g}"
        raise DataError.at(f'column "{column}"', expected=expected, found=repr(largest), remedy=remedy)


def _fold_bits(rows: int) -> int:
    return 52 - max(rows, 2).bit_length()


def folds(term: nw.Expr, bound: float, rows: int, count: int = FOLDS) -> list[nw.Expr]:
    """Cut a term into parts, each on a grid so coarse that no sum of up to `rows` of them is ever rounded.

    This is Demmel and Nguyen's (2013) reproducible summation. Adding and taking away a large number does the cutting.
    """
    parts = []
    for fold in range(1, count + 1):
        large = math.ldexp(1.5, math.frexp(bound)[1] + 52 - fold * _fold_bits(rows))
        parts.append((term + large) - large)
        term = term - parts[-1]
    return parts


def _total(engine: Engine, frame: Frame, terms: dict[str, nw.Expr], by: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    """By cell, and with the cells in order: each key, each term's sum, and as "len" the number of rows."""
    found: dict[str, pa.ChunkedArray] = {}
    names = list(terms)
    for start in range(0, len(names) or 1, engine.sums_a_scan):
        some = {name: terms[name] for name in names[start : start + engine.sums_a_scan]}
        sums = [nw.len(), nw.col(*some).sum()] if some else [nw.len()]
        table = engine.in_order(frame.select(*by, **some).group_by(*by).agg(*sums), by)
        found |= dict(zip(table.column_names, table.columns, strict=True))
    return found


def moments_by(
    engine: Engine, frame: Frame, groups: Sequence[Group], by: Sequence[str], rows: int
) -> tuple[list[pa.ChunkedArray], list[Moments]]:
    """The cells' keys, and each group's moments by cell."""
    keys, found = _moments_by(engine, frame, groups, by, rows, FOLDS)
    if blurred := [group for group in groups if _lost_digits(group, found[group], rows)]:
        found |= _moments_by(engine, frame, blurred, by, rows, MORE_FOLDS)[1]
    return keys, [found[group] for group in groups]


def _lost_digits(group: Group, cells: Moments, rows: int) -> bool:
    """Whether a variable's usual size, by the median cell, is so far under its largest that the grid blurs it."""
    least = 2.0 ** ((FEWEST_BITS - FOLDS * _fold_bits(rows)) / order_of(len(group)))
    if not group:
        return False
    variances = cells.squares / np.maximum(cells.n, 1)[:, None]
    for variable, squares in zip(group, (np.maximum(variances, 0) + cells.offset**2).T, strict=True):
        sizes = np.sort(squares[squares > 0])
        if len(sizes) and sizes[(len(sizes) - 1) // 2] < (least * variable.reach) ** 2:
            return True
    return False


def _moments_by(
    engine: Engine, frame: Frame, groups: Sequence[Group], by: Sequence[str], rows: int, count: int
) -> tuple[list[pa.ChunkedArray], dict[Group, Moments]]:
    variables = {variable: f"v{at}" for at, variable in enumerate(dict.fromkeys(v for group in groups for v in group))}
    frame = frame.select(*by, **{alias: v.shifted for v, alias in variables.items()})
    terms: dict[str, nw.Expr] = {}
    parts: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {((), ()): ["len"]}

    def summed(group: Group, monomial: tuple[int, ...]) -> list[str]:
        factors = [group[at - 1] for at in monomial if at]
        # Any power of a 0/1 variable is the variable.
        factors = [v for at, v in enumerate(factors) if not (v.binary and v in factors[:at])]
        partial = tuple(variables[v] for v in group if not v.complete)
        key = (tuple(variables[v] for v in factors), partial)
        if key not in parts:
            term = reduce(operator.mul, map(nw.col, key[0])) if factors else nw.lit(1.0, nw.Float64())
            # A sum passes over a term that has an empty factor, so only the other variables need a test.
            if others := [alias for alias in partial if alias not in key[0]]:
                term = nw.when(~nw.any_horizontal(nw.col(*others).is_null(), ignore_nulls=False)).then(term)
            exact = all(v.binary for v in factors)
            pieces = [term] if exact else folds(term, math.prod(v.reach for v in factors), rows, count)
            parts[key] = [f"s{len(terms) + at}" for at in range(len(pieces))]
            terms.update(zip(parts[key], pieces, strict=True))
        return parts[key]

    layout = [[summed(group, monomial) for monomial in monomials(len(group))] for group in groups]
    table = _total(engine, frame, terms, by)

    def values(names: list[str]) -> Array:
        return np.asarray(sum(table[name].fill_null(0).to_numpy() for name in names), dtype=float)

    return [table[name] for name in by], {
        group: Moments(np.stack([values(names) for names in sums], -1), np.array([v.origin for v in group]))
        for group, sums in zip(groups, layout, strict=True)
    }
