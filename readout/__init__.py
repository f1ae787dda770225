"""An audit harness for randomized experiments: a pre-registered plan, run as a pytest suite."""

from importlib import import_module
from typing import TYPE_CHECKING

from readout.errors import HaltError, NotYetDueError, ReadoutError

if TYPE_CHECKING:
    from readout.quick.exploration import Exploration
    from readout.quick.look import QuickLook, analyze
    from readout.results.estimates import Descriptive, Estimand, Estimate, NotEstimable
    from readout.study import Study

__all__ = [
    "Descriptive",
    "Estimand",
    "Estimate",
    "Exploration",
    "HaltError",
    "NotEstimable",
    "NotYetDueError",
    "QuickLook",
    "ReadoutError",
    "Study",
    "analyze",
]
_HOMES = {"Study": "study", "Exploration": "quick.exploration", "QuickLook": "quick.look", "analyze": "quick.look"}


def __getattr__(name: str) -> object:
    # pytest imports this package in every project, so nothing loads until it is asked for.
    if name not in __all__:
        raise AttributeError(f"module 'readout' has no attribute {name!r}")
    return getattr(import_module(f"readout.{_HOMES.get(name, 'results.estimates')}"), name)


def __dir__() -> list[str]:
    return __all__
