"""Rows for the few jobs that need them. A view is a copy: it has no way back to the rows that it leaves out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NewType

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from readout.stats.samples import Columns, InMemory


@dataclass(frozen=True, repr=False)
class Rows:
    """Units in id order, or in file order where the plan names no id."""

    covariates: pd.DataFrame
    """The columns that targeting names: float64, or Categorical with sorted levels."""
    key: NDArray[np.int64]
    """A stable non-negative number for each unit, for `seeded_hash`."""
    cluster: NDArray[np.int64] | None
    """The same for each unit's cluster, where the design has clusters."""
    arm: NDArray[np.int64]
    """Positions in the plan's list of arms."""
    chance: NDArray[np.float64]
    """By unit and arm, the planned chance of assignment. The observed shares stand in for an unknown allocation."""
    outcome: NDArray[np.float64]
    true_effect: NDArray[np.float64] | None = None
    """In a simulated world, each unit's true effect. Training rows never carry it."""
    true_type: "pd.Categorical[Any] | None" = None

    def __len__(self) -> int:
        return len(self.key)

    def among(self, units: NDArray[np.bool_]) -> "Rows":
        kept: dict[str, Any] = {name: None if it is None else it[units] for name, it in vars(self).items()}
        return Rows(**kept | {"covariates": kept["covariates"].reset_index(drop=True)})

    def distinct(self, name: str) -> pd.DataFrame:
        """A table that has every value of this covariate."""
        return self.covariates[[name]]

    def true_types(self) -> list[str]:
        return [] if self.true_type is None else list(self.true_type.categories)

    def assigned(self, *, clusters: bool) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """By arm, how many units or clusters it has, and how many their chances would give it."""
        arms = self.chance.shape[1]
        each: Any = slice(None)
        if clusters and self.cluster is not None:
            each = np.unique(np.unique(self.cluster, return_inverse=True)[1] * arms + self.arm, return_index=True)[1]
        return np.bincount(self.arm[each], minlength=arms), self.chance[each].sum(axis=0)

    def mapped(self, function: Callable[["Rows"], Columns]) -> InMemory:
        return InMemory(function(self))


Training = NewType("Training", Rows)
