"""A step function of a column, as an expression."""

from collections.abc import Sequence

import narwhals as nw


def step_function(values: nw.Expr, edges: Sequence[float], heights: Sequence[int]) -> nw.Expr:
    """The first height below the first edge, and the next from each edge on.

    It is a balanced tree, since an engine limits how deep an expression may be.
    """
    if not edges:
        return nw.lit(heights[0], nw.Int64())
    half = len(edges) // 2
    below = step_function(values, edges[:half], heights[: half + 1])
    above = step_function(values, edges[half + 1 :], heights[half + 1 :])
    return nw.when(values < edges[half]).then(below).otherwise(above)
