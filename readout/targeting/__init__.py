"""Whom to treat: `select` on the training rows, then `evaluate` on the holdout."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from readout.targeting.card import model_card
    from readout.targeting.evaluation import evaluate, require_holdout
    from readout.targeting.frozen import Frozen
    from readout.targeting.selection import select

__all__ = ["Frozen", "evaluate", "model_card", "require_holdout", "select"]

_MODULES = {
    "Frozen": "frozen",
    "evaluate": "evaluation",
    "model_card": "card",
    "require_holdout": "evaluation",
    "select": "selection",
}


def __getattr__(name: str) -> object:
    # Loaded on demand: a worker process imports this package too, and needs only `fitting`.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
