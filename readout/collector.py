"""Python's cycle collector, in a process that readout runs."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS_A_PASS = 50_000


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """The libraries load 300,000 lasting objects. Passes over those, and their teardown, are a third of a small run."""
    usual = gc.get_threshold()
    gc.set_threshold(NEW_OBJECTS_A_PASS)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
