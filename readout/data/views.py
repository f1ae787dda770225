"""Rows for the few jobs that need them. A view is a copy: it has no way back to the rows that it leaves out."""

from dataclasses import dataclass
from typing import Any, NewType

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, repr=False)
class Rows:
    """Units in id order, or in file order where the plan names no id."""

    covariates: pd.DataFrame
    """The columns that targeting names: float64, or Categorical over all of the study's levels, sorted."""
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


Training = NewType("Training", Rows)
Holdout = NewType("Holdout", Rows)
