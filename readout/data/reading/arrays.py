"""Arrow arrays built from their buffers, since `pyarrow.array` and a scalar argument each import pandas."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from readout.stats.moments import Array


def number_array(values: Array, filled: Array | None = None) -> pa.Array:
    """The same memory, with no value where `filled` is false."""
    bits = None if filled is None else pa.py_buffer(np.packbits(filled, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [bits, pa.py_buffer(values)])


def text_array(texts: Iterable[str]) -> pa.Array:
    cells = [text.encode() for text in texts]
    bounds = np.cumsum([0, *map(len, cells)], dtype=np.int64)
    return pa.Array.from_buffers(pa.large_string(), len(cells), [None, *map(pa.py_buffer, (bounds, b"".join(cells)))])


def text_bytes(cells: pa.Array) -> tuple[Array, Array]:
    """The bytes of an array of text, and the place in them where each cell starts and the last one ends."""
    _, offsets, data = cells.buffers()
    width = np.int64 if pa.types.is_large_string(cells.type) else np.int32
    bounds = np.frombuffer(offsets, width)[cells.offset : cells.offset + len(cells) + 1]
    return np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def with_bytes(cells: pa.Array, data: Array, bounds: Array) -> pa.Array:
    """The cells, spelled by other `text_bytes`."""
    filled = cells.is_valid().buffers()[1] if cells.null_count else None
    return pa.Array.from_buffers(cells.type, len(cells), [filled, pa.py_buffer(bounds), pa.py_buffer(data)])
