"""Every policy, sweep over k and sweep over cost as nested policies, and the holdout's sums for each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np

from readout.plan.targeting import ValueEstimator
from readout.results.targeting import Rule
from readout.stats.ranking import top_sizes
from readout.stats.resampling import Tally
from readout.stats.samples import Columns, Cuts, Sample
from readout.stats.shape import Shape
from readout.targeting.observing import evidence_of
from readout.targeting.rules import Applied, best_arm, score_column
from readout.targeting.setting import Setting
from readout.targeting.value import NestedPolicies, own_tallies, shared_tallies

ESTIMATORS: tuple[ValueEstimator, ...] = get_args(ValueEstimator)
# "policy" or "cost" with a policy's name and 0; or "k" with a ranking's name and an arm.
SweepKey = tuple[str, str, int]


@dataclass(frozen=True)
class Sweeps:
    setting: Setting
    policies: Mapping[str, Applied]
    by_k: Mapping[tuple[str, int], Cuts]
    by_cost: Mapping[str, Cuts | None]
    """For each policy that reacts to cost, where any budget runs out, from the highest cost down."""
    grid: list[float]
    shape: Shape | None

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
        shape = Shape.of(sample, len(setting.arms)) if setting.score_hull else None
        by_k = {it: sample.cuts(score_column(*it), sizes) for it in swept}
        return cls(setting, policies, by_k, by_cost, grid, shape)

    def of(self, units: Columns) -> Iterator[tuple[SweepKey, NestedPolicies]]:
        setting, steps = self.setting, len(self.setting.targeting.sweep)
        for name, policy in self.policies.items():
            yield ("policy", name, 0), NestedPolicies(policy(units), ESTIMATORS)
        for (name, arm), cuts in self.by_k.items():
            joins = cuts.passed(units[score_column(name, arm)], units["tie"])
            actions = np.where(joins < steps, arm, setting.control)
            yield ("k", name, arm), NestedPolicies(actions, [setting.targeting.value], joins, steps)
        for name, budget in self.by_cost.items():
            yield ("cost", name, 0), self._by_cost(self.policies[name], budget, units)

    def _by_cost(self, policy: Applied, budget: Cuts | None, units: Columns) -> NestedPolicies:
        """From the highest cost down. Every arm costs the same, so a unit's best arm does not change with it."""
        setting, steps = self.setting, len(self.grid)
        chosen, gain = best_arm(setting, policy.rule, units, setting.costs(0))
        joins = steps - np.searchsorted(self.grid, gain)
        if budget:
            joins = np.maximum(joins, budget.passed(policy.score(units), units["tie"]))
        return NestedPolicies(np.where(joins < steps, chosen, setting.control), [setting.targeting.value], joins, steps)

    def tallies(self, units: Columns) -> Iterator[tuple[tuple[SweepKey | None, str], Tally]]:
        evidence, arms = evidence_of(self.setting, units), len(self.setting.arms)
        # Two policies give every unit the same arm only if the units' hashes have the same sums by arm.
        by_action = {"marks": units["tie"].astype(np.float64)}
        if self.shape:
            by_action["events"] = 1.0 * (units["outcome"] != self.shape.median)
        yield from shared_tallies(evidence)
        for key, nested in self.of(units):
            yield from own_tallies(key, nested, evidence)
            if key[0] == "policy":
                yield from (((key, name), Tally(nested.actions, arms, it)) for name, it in by_action.items())
            if "effect" in units:
                step = np.zeros_like(nested.actions) if nested.joins is None else nested.joins
                treated = nested.actions != self.setting.control
                yield (key, "truth"), Tally(step, nested.steps + 1, units["effect"] * treated)
