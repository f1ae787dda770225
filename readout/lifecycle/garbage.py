"""How often Python looks for garbage while a study runs."""

import gc
from collections.abc import Callable
from functools import partial

# At Python's own rate, a tenth of a run goes on searching the objects that the scientific libraries make as they load.
ALLOCATIONS_BETWEEN_SEARCHES = 50_000


def collect_rarely() -> Callable[[], None]:
    """Returns what undoes it."""
    undo = partial(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(ALLOCATIONS_BETWEEN_SEARCHES)
    return undo
