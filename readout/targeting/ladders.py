"""Every policy, sweep over k and sweep over cost as a ladder, and what a batch of the holdout adds to their sums."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np

from readout.plan.targeting import ValueEstimator
from readout.results.targeting import Rule
from readout.stats.ranking import top_sizes
from readout.stats.resampling import Tally
from readout.stats.samples import Columns, Cuts, Sample
from readout.targeting.observing import evidence_of
from readout.targeting.rules import Applied, best_arm, score_column
from readout.targeting.setting import Setting
from readout.targeting.value import Ladder, tallies

ESTIMATORS: tuple[ValueEstimator, ...] = get_args(ValueEstimator)
# "policy" or "cost" with a policy's name and 0; or "k" with a ranking's name and an arm.
LadderKey = tuple[str, str, int]


@dataclass(frozen=True)
class Ladders:
    setting: Setting
    policies: Mapping[str, Applied]
    by_k: Mapping[tuple[str, int], Cuts]
    by_cost: Mapping[str, Cuts | None]
    """For each policy that reacts to cost, where any budget runs out, from the highest cost down."""
    grid: list[float]

    @classmethod
    def among(cls, setting: Setting, rules: Mapping[str, Rule], sample: Sample) -> Self:
        targeting, units, stated = setting.targeting, len(sample), setting.plan.decision.cost_grid
        grid, budget, sizes = stated.costs if stated else [], targeting.budget, top_sizes(units, targeting.sweep)
        swept = [(name, arm) for name in targeting.rankings for arm in setting.treatments]
        covered = np.array([int(budget.covers(units, cost)) for cost in reversed(grid)]) if budget else None
        by_cost = {
            name: None if covered is None else sample.cuts(score_column(rule.ranking, None), covered)
            for name, rule in rules.items()
            if rule.rule == "best-arm" and grid
        }
        policies = {name: Applied.among(setting, rule, sample) for name, rule in rules.items()}
        return cls(setting, policies, {it: sample.cuts(score_column(*it), sizes) for it in swept}, by_cost, grid)

    def of(self, units: Columns) -> Iterator[tuple[LadderKey, Ladder]]:
        setting, rungs = self.setting, len(self.setting.targeting.sweep)
        for name, policy in self.policies.items():
            yield ("policy", name, 0), Ladder(policy(units), ESTIMATORS)
        for (name, arm), cuts in self.by_k.items():
            joins = cuts.passed(units[score_column(name, arm)], units["tie"])
            actions = np.where(joins < rungs, arm, setting.control)
            yield ("k", name, arm), Ladder(actions, [setting.targeting.value], joins, rungs)
        for name, budget in self.by_cost.items():
            yield ("cost", name, 0), self._by_cost(self.policies[name], budget, units)

    def _by_cost(self, policy: Applied, budget: Cuts | None, units: Columns) -> Ladder:
        """From the highest cost down. Every arm costs the same, so a unit's best arm does not change with it."""
        setting, rungs = self.setting, len(self.grid)
        chosen, gain = best_arm(setting, policy.rule, units, setting.costs(0))
        joins = rungs - np.searchsorted(self.grid, gain)
        if budget:
            joins = np.maximum(joins, budget.passed(policy.score(units), units["tie"]))
        return Ladder(np.where(joins < rungs, chosen, setting.control), [setting.targeting.value], joins, rungs)

    def tallies(self, units: Columns) -> Iterator[tuple[tuple[LadderKey | None, str], Tally]]:
        yield from tallies(self.of(units), evidence_of(self.setting, units))
        # Two policies give every unit the same arm only if the units' hashes have the same sums by arm.
        marks = units["tie"].astype(np.float64)
        for name, policy in self.policies.items():
            yield (("policy", name, 0), "marks"), Tally(policy(units), len(self.setting.arms), marks)
        for key, ladder in self.of(units) if "effect" in units else ():
            rung = np.zeros_like(ladder.actions) if ladder.joins is None else ladder.joins
            yield (
                (key, "truth"),
                Tally(rung, ladder.rungs + 1, units["effect"] * (ladder.actions != self.setting.control)),
            )
