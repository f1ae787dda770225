"""From a rule and scores to each unit's arm."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from readout.results.targeting import LevelAction, Rule
from readout.stats.ranking import places, tie_groups, top_sizes
from readout.stats.resampling import Floats, Ints, Tally, ratio
from readout.targeting.features import codes
from readout.targeting.setting import Setting
from readout.targeting.value import Evidence

# By ranking and treatment, a score for each unit. The highest is treated first.
Scores = Mapping[str, Mapping[int, Floats]]


def actions(
    setting: Setting, rule: Rule, covariates: pd.DataFrame, key: Ints, scores: Scores, cost: float | None = None
) -> Ints:
    """Each unit's arm, by position. `cost` replaces the plan's, for the one rule that reacts to it."""
    arm = setting.position(rule.arm)
    match rule.rule:
        case "segment":
            table = rule.actions or []
            level = codes(covariates, rule.dimension or "", [it.level for it in table])
            return np.array([*(setting.position(it.arm) for it in table), setting.control])[level]
        case "top":
            return top(setting, ranked(setting, scores[rule.ranking or ""][arm], key), arm, rule.k or 0)
        case "best-arm":
            return _best_arm(setting, scores[rule.ranking or ""], key, setting.costs(cost))
    return np.full(len(key), arm)


def ranked(setting: Setting, score: Floats, key: Ints) -> Ints:
    return places(tie_groups(score), setting.tie_break(key))


def top(setting: Setting, place: Ints, arm: int, k: int) -> Ints:
    return np.where(place < top_sizes(len(place), [k]), arm, setting.control)


def _best_arm(setting: Setting, benefit: Mapping[int, Floats], key: Ints, costs: Floats) -> Ints:
    chosen, gain = np.full(len(key), setting.control), np.zeros(len(key))
    for arm in setting.treatments:
        net = benefit[arm] * abs(setting.worth) - costs[arm]
        chosen, gain = np.where(net > gain, arm, chosen), np.maximum(net, gain)
    budget, paid = setting.targeting.budget, np.flatnonzero(costs[chosen] > 0)
    if budget and len(paid):
        # Spend where a unit of money returns the most, until it runs out.
        price = costs[chosen[paid]]
        order = np.argsort(ranked(setting, gain[paid] / price, key[paid]), kind="stable")
        covered = np.cumsum(price[order]) <= budget.per_unit * len(key) * (1 + 1e-10)
        chosen[paid[order[~covered]]] = setting.control
    return chosen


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
