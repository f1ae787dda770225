"""Covariates as arrays: the matrix that a learner sees, the levels of a dimension, and a column of scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from readout.errors import DataError, listed
from readout.plan.columns import spelled
from readout.stats.resampling import Floats, Ints, Mask

# The most that scikit-learn's boosted trees take.
MOST_LEVELS = 255


def column_of(covariates: pd.DataFrame, name: str) -> "pd.Series[float]":
    if name not in covariates.columns:
        raise DataError.at(
            "The units to score",
            expected=f'the column "{name}"',
            found=listed(covariates.columns) or "no columns",
            remedy="Add the column, as it was when the models were trained.",
        )
    return covariates[name]


def numbers(covariates: pd.DataFrame, name: str, *, complete: bool) -> Floats:
    column = column_of(covariates, name)
    if not pd.api.types.is_numeric_dtype(column):
        raise DataError.at(f'Column "{name}"', expected="numbers", found="text", remedy="Name a column of numbers.")
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if complete and (gaps := np.count_nonzero(~np.isfinite(values))):
        raise DataError.at(
            f'Column "{name}"',
            expected="a score for every unit",
            found=f"{gaps:,} empty or infinite",
            remedy="Give those units a score, or exclude them.",
        )
    return np.asarray(values, dtype=np.float64)


def levels_of(covariates: pd.DataFrame, name: str) -> list[str]:
    """The levels that these units have, sorted, as the record spells them."""
    present = column_of(covariates, name).dropna().unique()
    if len(present) > MOST_LEVELS:
        raise DataError.at(
            f'Column "{name}"',
            expected=f"at most {MOST_LEVELS} levels",
            found="more",
            remedy="Group its values under [derived], or leave it out of [targeting].",
        )
    return list(dict.fromkeys(spelled(level) for level in sorted(present.tolist())))


def codes(covariates: pd.DataFrame, name: str, levels: Sequence[str]) -> Ints:
    """Each unit's position among `levels`. An empty cell or any other level gets the position after the last."""
    found, present = pd.factorize(column_of(covariates, name))
    position = {level: at for at, level in enumerate(levels)}
    known = [position.get(spelled(level), len(levels)) for level in present.tolist()]
    return np.array([*known, len(levels)], dtype=np.int64)[found]


@dataclass(frozen=True)
class Features:
    levels: dict[str, list[str] | None]
    """By feature, its levels on the training rows. None for a number."""

    @classmethod
    def of(cls, covariates: pd.DataFrame, names: Sequence[str]) -> Self:
        numeric = {name: pd.api.types.is_numeric_dtype(column_of(covariates, name)) for name in names}
        return cls({name: None if numeric[name] else levels_of(covariates, name) for name in names})

    @property
    def categorical(self) -> tuple[int, ...]:
        return tuple(at for at, levels in enumerate(self.levels.values()) if levels is not None)

    def width(self, native_categories: bool) -> int:
        """The matrix's columns. Without `native_categories`, each level has an indicator."""
        return sum(1 if levels is None or native_categories else len(levels) for levels in self.levels.values())

    def matrix(self, covariates: pd.DataFrame, native_categories: bool) -> Floats:
        columns: list[Floats | Mask] = []
        for name, levels in self.levels.items():
            if levels is None:
                columns.append(numbers(covariates, name, complete=False))
                continue
            code = codes(covariates, name, levels)
            if native_categories:
                columns.append(np.where(code < len(levels), code, np.nan))
            else:
                columns.extend(code == at for at in range(len(levels)))
        return np.stack(columns, axis=1, dtype=np.float64)
