"""From a rule and scores to each unit's arm."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from readout.results.targeting import LevelAction, Rule
from readout.stats.moments import Array
from readout.stats.ranking import top_sizes
from readout.stats.resampling import Floats, Ints, Tally, ratio
from readout.stats.samples import Columns, Cuts, Sample
from readout.targeting.features import codes
from readout.targeting.setting import Setting
from readout.targeting.value import Evidence

# By ranking and treatment, a score for each unit. The highest is treated first.
Scores = Mapping[str, Mapping[int, Floats]]
# Prices are summed as whole numbers, which add alike in any order. The dearest arm's is this one.
DEAREST = 2**32


def score_column(ranking: str | None, arm: int | None) -> str:
    """The scores for one treatment; or without one, each unit's highest."""
    return f"score {arm} {ranking}"


def rule_columns(
    setting: Setting, rules: Iterable[Rule], covariates: pd.DataFrame, key: Ints, scores: Scores
) -> dict[str, Array]:
    """All that these rules and rankings need to know of some units."""
    columns: dict[str, Array] = {"tie": setting.tie_break(key)}
    columns |= {score_column(name, arm): it for name, by_arm in scores.items() for arm, it in by_arm.items()}
    for rule in rules:
        if rule.rule == "segment":
            table = rule.actions or []
            level = codes(covariates, rule.dimension or "", [it.level for it in table])
            arms = np.array([*(setting.position(it.arm) for it in table), setting.control])
            columns[f"arm {rule.policy}"] = arms[level]
        elif rule.rule == "best-arm":
            columns[score_column(rule.ranking, None)] = np.max(list(scores[rule.ranking or ""].values()), axis=0)
            if _rationed(setting):
                chosen, gain = best_arm(setting, rule, columns, costs := setting.costs())
                columns[f"return {rule.ranking}"] = ratio(gain, costs[chosen], 0)
                columns[f"price {rule.ranking}"] = np.rint(costs / costs.max() * DEAREST).astype(np.int64)[chosen]
    return columns


def has_cut(setting: Setting, rule: Rule) -> bool:
    """Whether a unit's arm depends on its place among others."""
    return rule.rule == "top" or (rule.rule == "best-arm" and _rationed(setting))


def _rationed(setting: Setting) -> bool:
    return bool(setting.targeting.budget and setting.costs().any())


def best_arm(setting: Setting, rule: Rule, units: Columns, costs: Floats) -> tuple[Ints, Floats]:
    """Before any budget, the arm with the highest predicted net value, and that value."""
    chosen, gain = np.full(len(units["tie"]), setting.control), np.zeros(len(units["tie"]))
    for arm in setting.treatments:
        net = units[score_column(rule.ranking, arm)] * abs(setting.worth) - costs[arm]
        chosen, gain = np.where(net > gain, arm, chosen), np.maximum(net, gain)
    return chosen, gain


@dataclass(frozen=True)
class Applied:
    """A rule with its cut made among some units. It then gives the arms, by position, of any batch of them."""

    setting: Setting
    rule: Rule
    cut: Cuts | None

    @classmethod
    def among(cls, setting: Setting, rule: Rule, sample: Sample) -> Self:
        cut, budget = None, setting.targeting.budget
        if rule.rule == "top":
            score = score_column(rule.ranking, setting.position(rule.arm))
            cut = sample.cuts(score, top_sizes(len(sample), [rule.k or 0]))
        elif rule.rule == "best-arm" and budget and _rationed(setting):
            # Spend where a unit of money returns the most, until it runs out.
            covered = np.array([int(budget.covers(len(sample), setting.costs().max()) * DEAREST)])
            cut = sample.cuts(f"return {rule.ranking}", covered, f"price {rule.ranking}")
        return cls(setting, rule, cut)

    def score(self, units: Columns) -> Floats:
        """What orders the units in the rule's ranking."""
        return units[score_column(self.rule.ranking, self.setting.position(self.rule.arm) if self.rule.arm else None)]

    def __call__(self, units: Columns) -> Ints:
        setting, rule, tie = self.setting, self.rule, units["tie"]
        if rule.rule == "segment":
            return units[f"arm {rule.policy}"]
        if rule.rule == "best-arm":
            chosen, _ = best_arm(setting, rule, units, setting.costs())
            if self.cut:
                beyond = self.cut.passed(units[f"return {rule.ranking}"], tie) > 0
                chosen[beyond & (setting.costs()[chosen] > 0)] = setting.control
            return chosen
        everyone = np.full(len(tie), setting.position(rule.arm))
        return np.where(self.cut.passed(self.score(units), tie), setting.control, everyone) if self.cut else everyone


def best_by_level(setting: Setting, evidence: Evidence, level: Ints, levels: int) -> Ints:
    """The arm with the highest net value in each level, and the control for the position after the last."""
    arms, weight = len(setting.arms), evidence.weight
    outcome, count = (
        Tally(level * arms + evidence.arm, (levels + 1) * arms, it).sums().reshape(-1, arms)
        for it in (weight * evidence.outcome, weight)
    )
    means = ratio(outcome, count)
    net = np.nan_to_num((means - means[:, [setting.control]]) * setting.worth - setting.costs(), nan=-np.inf)
    net[:, setting.control] = 0
    preference = np.array([*setting.treatments, setting.control])
    best: Ints = preference[np.argmax(net[:, preference], axis=1)]
    best[levels] = setting.control
    return best


def level_actions(setting: Setting, levels: list[str], best: Ints) -> list[LevelAction]:
    return [LevelAction(level=level, arm=setting.arms[best[at]]) for at, level in enumerate(levels)]
