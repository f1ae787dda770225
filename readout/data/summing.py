"""Moments by cell in one scan, with sums that are the same in any row order and on any number of threads."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readout.data.engines import Engine, Frame
from readout.errors import DataError
from readout.stats.moments import Array, Moments, monomials, order_of
from readout.threads import parallel_map

# Two folds keep a term to about 2⁻⁵⁰ of the largest. A far outlier leaves too few digits for the rest, and takes more.
FOLDS, MORE_FOLDS = 2, 5
FEWEST_BITS = 16
# Its powers must stay finite.
LARGEST_VALUE = 1e30
# Planning one product's sums takes as long as moving this many keys out of the engine.
KEYS_A_PRODUCT = 100_000
# More rows would leave the processor's cache, and more cells would take too much memory.
MOST_ROWS_MOVED, MOST_CELLS_MOVED = 250_000, 20_000_000
FEWEST_ROWS_FOR_THREADS = 50_000

Term = TypeVar("Term", nw.Expr, Array)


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
        """Less its origin, and zero where it is empty."""
        if not self.complete:
            return (self.values - self.origin if self.origin else self.values).fill_null(0.0)
        # No value comes near this limit. It makes DuckDB look up Parquet's coded numbers once, and not at each use.
        values = self.values if self.binary else nw.min_horizontal(self.values, nw.lit(1e300))
        return values - self.origin if self.origin else values

    @property
    def present(self) -> nw.Expr:
        return (~self.values.is_null()).cast(nw.Int32).cast(nw.Float64)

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


def folds(term: Term, bound: float, rows: int, count: int = FOLDS) -> list[Term]:
    """Cut a term into parts, each on a grid so coarse that no sum of up to `rows` of them is ever rounded.

    This is Demmel and Nguyen's (2013) reproducible summation. Adding and taking away a large number does the cutting.
    """
    parts: list[Term] = []
    for fold in range(1, count + 1):
        large = math.ldexp(1.5, math.frexp(bound)[1] + 52 - fold * _fold_bits(rows))
        term = term - parts[-1] if parts else term
        parts.append((term + large) - large)
    return parts


@dataclass(frozen=True)
class Product:
    """Of some columns of a frame."""

    factors: tuple[str, ...]
    bound: float | None = field(compare=False)
    """On its size. None where it is 0 or 1, and so adds exactly as it is."""

    def parts(self, column: Callable[[str], Term], rows: int, count: int) -> list[Term]:
        term = reduce(operator.mul, map(column, self.factors))
        return [term] if self.bound is None else folds(term, self.bound, rows, count)


# A product's exactly summable parts, from a way to get each column.
Cutting = Callable[[Product, Callable[[str], Any]], list[Any]]


def _sums_in_engine(
    engine: Engine, frame: Frame, by: Sequence[str], products: Sequence[Product], cut: Cutting
) -> tuple[pa.Table, list[Array]]:
    """By cell, in order: a table of the keys and of "len", the number of rows; and each product's sum."""
    parts = [{f"s{at}_{fold}": part for fold, part in enumerate(cut(it, nw.col))} for at, it in enumerate(products)]
    terms, found = [term for it in parts for term in it.items()], dict[str, Array]()
    for start in range(0, len(terms) or 1, engine.sums_a_scan):
        some = dict(terms[start : start + engine.sums_a_scan])
        sums = [nw.len(), nw.col(*some).sum()] if some else [nw.len()]
        table = engine.collect(frame.select(*by, **some).group_by(*by).agg(*sums))
        cells, ranked = _in_order(table.select([*by, "len"]), by)
        found |= {name: table[name].fill_null(0).to_numpy()[ranked] for name in some}
    return cells, [reduce(operator.add, map(found.pop, names)) for names in parts]


def _in_order(cells: pa.Table, by: Sequence[str]) -> tuple[pa.Table, Array]:
    """The cells sorted, and where each had been. Their sums stay out of it, or a second copy of all would be made."""
    cells = cells.combine_chunks()
    ranked = pc.sort_indices(cells, [(key, "ascending") for key in by]).to_numpy()
    return cells.take(ranked), ranked


def _sums_in_memory(
    engine: Engine, frame: Frame, by: Sequence[str], products: Sequence[Product], cut: Cutting
) -> tuple[pa.Table, list[Array]]:
    """The same sums to the last bit, for so few rows that a query would take longer to plan than to run."""
    table = engine.collect(frame)
    cell = np.zeros(len(table), np.int64)
    for key in by:
        coded = pc.dictionary_encode(table[key].combine_chunks(), null_encoding="encode")
        cell = pc.dictionary_encode(cell * len(coded.dictionary) + coded.indices).indices.to_numpy().astype(np.int64)
    sizes = np.bincount(cell)
    order, starts = np.argsort(cell.astype(np.min_scalar_type(len(sizes))), kind="stable"), sizes.cumsum() - sizes
    cells, ranked = _in_order(table.select(by).take(order[starts]).append_column("len", pa.array(sizes)), by)
    names = [name for name in table.column_names if name not in by]

    @np.errstate(all="ignore")
    def total(product: Product) -> Array:
        parts = (np.add.reduceat(it, starts) for it in cut(product, columns.__getitem__))
        return np.asarray(reduce(operator.add, parts)[ranked])

    each = parallel_map if len(table) > FEWEST_ROWS_FOR_THREADS else map
    columns = dict(zip(names, each(lambda name: table[name].to_numpy().take(order), names), strict=True))
    return cells, list(each(total, products))


def moments_by(
    engine: Engine, frame: Frame, groups: Sequence[Group], by: Mapping[str, nw.Expr], rows: int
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
    engine: Engine, frame: Frame, groups: Sequence[Group], by: Mapping[str, nw.Expr], rows: int, count: int
) -> tuple[list[pa.ChunkedArray], dict[Group, Moments]]:
    variables = {variable: at for at, variable in enumerate(dict.fromkeys(v for group in groups for v in group))}
    columns = {f"v{at}": it.shifted for it, at in variables.items()}
    columns |= {f"p{at}": it.present for it, at in variables.items() if not it.complete}

    def product(group: Group, monomial: tuple[int, ...]) -> Product:
        factors = [group[at - 1] for at in monomial if at]
        # Any power of a 0/1 variable is the variable.
        factors = [v for at, v in enumerate(factors) if not (v.binary and v in factors[:at])]
        # An empty factor is zero, so only the group's other variables need their marks.
        marks = [f"p{variables[v]}" for v in group if not v.complete and v not in factors]
        bound = None if all(v.binary for v in factors) else math.prod(v.reach for v in factors)
        return Product((*(f"v{variables[v]}" for v in factors), *marks), bound)

    layout = {group: [product(group, monomial) for monomial in monomials(len(group))] for group in groups}
    products = list(dict.fromkeys(it for own in layout.values() for it in own if it.factors))
    few = rows <= min(KEYS_A_PRODUCT * len(products) / len(by), MOST_ROWS_MOVED, MOST_CELLS_MOVED / (len(columns) or 1))
    cells, sums = (_sums_in_memory if engine.in_process and few else _sums_in_engine)(
        engine, frame.select(**by, **columns), list(by), products, lambda it, column: it.parts(column, rows, count)
    )
    found = dict(zip(products, sums, strict=True)) | {Product((), None): cells["len"].to_numpy()}
    return [cells[name] for name in by], {
        group: Moments(np.array([found[it] for it in own], float).T, np.array([v.origin for v in group]))
        for group, own in layout.items()
    }
