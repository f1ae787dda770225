"""The shapes of a column's cells. A million numbers have only a few, and so testing those stands for testing all."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MOST_SHAPES = 2_000
_SAME_DIGIT = bytes.maketrans(b"0123456789", b"4" * 10)


def shapes_of(column: pa.ChunkedArray, missing: list[str]) -> pa.Array:
    """The distinct cells once each digit is a 4 and each of `missing` is empty.

    A zero stays where it tells how a cell is read: at its start, after a sign, and at its end, as in 007, -0.5 and 1.0.
    """
    # Labels and counts repeat, and dropping their repeats is far quicker than shaping them.
    if pc.count_distinct(column[:1_000]).as_py() < 100:
        column = pa.chunked_array([pc.unique(column)])
    if any(missing):
        column = pc.if_else(pc.is_in(column, pa.array(missing)), "", column)
    cells = pa.concat_arrays(column.chunks)
    _, offsets, data = cells.buffers()
    stored = np.frombuffer(data, np.uint8)
    shaped = np.frombuffer(bytearray(data).translate(_SAME_DIGIT), np.uint8)
    bounds = np.frombuffer(offsets, np.int32)
    for places in (bounds, bounds + 1, bounds - 1) if len(stored) else ():
        zeros = places[stored.take(places, mode="clip") == ord("0")]
        shaped.put(zeros, ord("0"), mode="clip")
    return pc.unique(pa.StringArray.from_buffers(len(cells), offsets, pa.py_buffer(shaped)))
