"""Which counts to withhold so that none under a floor can be read, or had by subtraction from their total."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def under(counts: ArrayLike, floor: int) -> NDArray[np.bool_]:
    """A count of zero describes no one."""
    return (np.asarray(counts) > 0) & (np.asarray(counts) < floor)


def withheld(counts: ArrayLike, floor: int) -> NDArray[np.bool_]:
    """By level, from counts by level or by (level, arm). The smallest others join those under the floor."""
    table = np.column_stack([np.asarray(counts)])
    hidden: NDArray[np.bool_] = np.asarray(under(table, floor).any(axis=1))
    for level in np.argsort(table.sum(axis=1), kind="stable"):
        if under(table[hidden].sum(axis=0), floor).any() and table[level].any():
            hidden[level] = True
    return hidden


def blurred(counts: NDArray[np.int64], floor: int) -> NDArray[np.int64]:
    """The counts as they are; or, if one is under the floor, each to the nearest multiple of it."""
    return np.rint(counts / floor).astype(np.int64) * floor if under(counts, floor).any() else counts
