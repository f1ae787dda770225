"""The shapes of a column's cells. A million numbers have only a few, and so testing those stands for testing all."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readout.data.reading.arrays import text_bytes, with_bytes

MOST_SHAPES, FIRST_CELLS = 2_000, 2_048
_MOST_LETTERS = 200_000
# So many short cells stay in the processor's cache.
_CELLS_AT_ONCE, _MOST_BYTES_AT_ONCE = 32_768, 16_000_000

# None where they are too many or too long to be worth keeping.
Shapes = set[str] | None


def is_category(distinct: int, cells: int) -> bool:
    """Whether a column's first cells repeat so often that it is quicker to handle each value once."""
    return 3 * distinct <= cells


def shaped(column: pa.ChunkedArray, missing: pa.Array) -> tuple[pa.ChunkedArray, Shapes]:
    """A column of text or of coded text, with no value in place of each of `missing`, and the shapes of the rest."""
    cells = column
    if pa.types.is_dictionary(column.type):
        cells = pa.chunked_array([pc.unique(column).dictionary_decode()])
    if len(missing) and pc.any(is_missing := pc.is_in(cells, missing)).as_py():
        absent = is_missing if cells is column else pc.is_in(column, missing)
        column, cells = pc.if_else(absent, pa.nulls(1, column.type)[0], column), cells.filter(pc.invert(is_missing))
    parts = (it.slice(at, _CELLS_AT_ONCE) for it in cells.chunks for at in range(0, len(it), _CELLS_AT_ONCE))
    return column, united(map(_shapes_of, parts))


def united(parts: Iterable[Shapes]) -> Shapes:
    shapes = set[str]()
    for part in parts:
        if part is None or len(shapes := shapes | part) > MOST_SHAPES:
            return None
    return shapes


def _shapes_of(cells: pa.Array) -> Shapes:
    """The distinct cells once each digit is a 4.

    A zero stays where it tells how a cell is read: at its start, after a sign, and at its end, as in 007, -0.5 and 1.0.
    """
    data, bounds = text_bytes(cells)
    if len(data) > _MOST_BYTES_AT_ONCE:
        return None
    starts = np.zeros(len(data) + 2, bool)
    starts[1:][bounds.astype(np.intp)] = True
    digits = data - np.uint8(ord("0"))
    telling = (digits == 0) & (starts[:-2] | starts[1:-1] | starts[2:])
    changed = (digits < 10) ^ telling
    shapes = pc.unique(with_bytes(cells, data + (np.uint8(4) - digits) * changed.view(np.uint8), bounds))
    return None if shapes.nbytes > _MOST_LETTERS else set(shapes.to_pylist()) - {None}
