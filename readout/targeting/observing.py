"""Rows as columns of numbers, which is all that values and curves are tallied from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from readout.data.split import Holdout
from readout.data.views import Rows
from readout.results.targeting import Rule
from readout.stats.moments import Array
from readout.stats.samples import Columns
from readout.targeting.features import codes, levels_of
from readout.targeting.rules import Scores, rule_columns
from readout.targeting.setting import Setting
from readout.targeting.value import Evidence

TRUE_TYPE = "true type"


def line_column(name: str) -> str:
    return f"line {name}"


def expected_column(arm: int) -> str:
    return f"expected {arm}"


def observed(setting: Setting, rows: Rows, rules: Iterable[Rule], scores: Scores) -> dict[str, Array]:
    columns = {"arm": rows.arm, "outcome": rows.outcome, "chance": rows.chance[np.arange(len(rows)), rows.arm]}
    optional = {"cluster": setting.resampled_with(rows), "effect": rows.true_effect}
    columns |= {name: values for name, values in optional.items() if values is not None}
    return columns | rule_columns(setting, rules, rows.covariates, rows.key, scores)


def evidence_of(setting: Setting, units: Columns) -> Evidence:
    expected = np.column_stack([units[expected_column(arm)] for arm in range(len(setting.arms))])
    # Only the chance of a unit's own arm is ever read, so it stands for all of them.
    chance = np.broadcast_to(units["chance"][:, None], expected.shape)
    return Evidence(units["arm"], chance, units["outcome"], setting.control, expected)


@dataclass(frozen=True)
class Levels:
    """Those that the whole holdout has, so that every batch of it numbers them alike."""

    lines: dict[str, list[str]]
    types: list[str]

    @classmethod
    def of(cls, setting: Setting, holdout: Holdout) -> Self:
        return cls({it: levels_of(holdout.distinct(it), it) for it in setting.targeting.lines}, holdout.true_types())

    def columns(self, rows: Rows) -> dict[str, Array]:
        columns = {line_column(name): codes(rows.covariates, name, levels) for name, levels in self.lines.items()}
        if rows.true_type is not None:
            columns[TRUE_TYPE] = rows.true_type.set_categories(self.types).codes.astype(np.int64)
        return columns
