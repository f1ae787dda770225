"""Python's cycle collector, in the command's own process. Under pytest or Python the process is the user's."""

import atexit
import gc

NEW_OBJECTS_A_PASS = 50_000


def collect_seldom() -> None:
    """The libraries load 300,000 lasting objects. Passes over those, and their teardown, are a third of a small run."""
    gc.set_threshold(NEW_OBJECTS_A_PASS)
    atexit.register(gc.freeze)


def sweep() -> None:
    """Free a finished study's data, which lies in cycles. What is left is frozen, so that the next sweep is quick."""
    gc.collect()
    gc.freeze()
