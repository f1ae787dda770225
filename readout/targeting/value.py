"""The value of plain actions on randomized rows, against sending nothing. No learner is involved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from readout.data.views import Rows
from readout.plan.targeting import ValueEstimator
from readout.stats.resampling import (
    Floats,
    Ints,
    Key,
    Mask,
    Replicates,
    Resampling,
    Tallied,
    Tally,
    ratio,
    resample,
    total,
)
from readout.stats.shape import Shape


@dataclass(frozen=True)
class Evidence:
    """What a policy is judged on."""

    arm: Ints
    chance: Floats
    outcome: Floats
    control: int
    predicted: Floats | None = None
    """By unit and arm, the outcome that a model fitted on other rows expects. The doubly robust value needs it."""

    @classmethod
    def of(cls, rows: Rows, control: int, predicted: Floats | None = None) -> Self:
        return cls(rows.arm, rows.chance, rows.outcome, control, predicted)

    def among(self, units: Mask) -> "Evidence":
        predicted = None if self.predicted is None else self.predicted[units]
        return Evidence(self.arm[units], self.chance[units], self.outcome[units], self.control, predicted)

    @cached_property
    def weight(self) -> Floats:
        """The inverse of each unit's chance of its own arm."""
        return np.asarray(1 / self.chance[np.arange(len(self.arm)), self.arm])

    def effects(self, actions: Ints, estimator: ValueEstimator) -> Floats:
        """For each unit, a term whose mean over the units estimates the effect of these actions."""
        weight = self.weight
        if estimator == "hajek":
            weight = weight * len(weight) / np.bincount(self.arm, weight)[self.arm]
        signed = weight * ((self.arm == actions).astype(np.float64) - (self.arm == self.control))
        if estimator != "doubly-robust":
            return np.asarray(signed * self.outcome)
        if self.predicted is None:
            raise ValueError("the doubly robust value needs predicted outcomes")
        units = np.arange(len(actions))
        expected = self.predicted[units, actions] - self.predicted[:, self.control]
        return np.asarray(expected + signed * (self.outcome - self.predicted[units, self.arm]))


@dataclass(frozen=True)
class NestedPolicies:
    """Policies that each treat whom the one before did, and more. A single policy has one step."""

    actions: Ints
    """Each unit's arm on the last step."""
    estimators: Sequence[ValueEstimator]
    joins: Ints | None = None
    """The step from which each unit gets that arm, and not the control."""
    steps: int = 1


@dataclass(frozen=True)
class Valued:
    """Per unit, treated or not. Numbers for a single policy, and curves for nested ones that have `joins`."""

    effect: dict[ValueEstimator, Replicates]
    share_sent: Replicates
    spent: Replicates

    def net(self, estimator: ValueEstimator, worth: float) -> Replicates:
        return self.effect[estimator] * worth - self.spent


def value(
    sweeps: Mapping[Key, NestedPolicies],
    evidence: Evidence,
    costs: Floats,
    resampling: Resampling,
    shape: Shape | None = None,
) -> dict[Key, Valued]:
    """Value all of them on the same resamples, so that any two can be subtracted. `costs` is by arm."""
    own = (it for key, nested in sweeps.items() for it in own_tallies(key, nested, evidence))
    return valued(sweeps, dict([*shared_tallies(evidence), *own]), costs, resampling, evidence.control, shape)


def shared_tallies(evidence: Evidence) -> Iterator[tuple[tuple[None, str], Tally]]:
    """What these units add to the sums that every value is divided by."""
    units, arms = evidence.chance.shape
    yield (None, "units"), Tally(np.zeros(units, dtype=np.int64), 1, np.ones(units))
    yield (None, "weight"), Tally(evidence.arm, arms, evidence.weight)


def own_tallies(key: Key, nested: NestedPolicies, evidence: Evidence) -> Iterator[tuple[tuple[Key, str], Tally]]:
    """What these units add to the sums that value one sweep."""
    arms = evidence.chance.shape[1]
    row = 0 if nested.joins is None else np.minimum(nested.joins, nested.steps - 1) * arms
    sent = (nested.actions != evidence.control).astype(np.float64)
    yield (key, "sent"), Tally(row + nested.actions, nested.steps * arms, sent)
    for basis in _bases(nested):
        yield (key, basis), Tally(row + evidence.arm, nested.steps * arms, evidence.effects(nested.actions, basis))


def valued(
    sweeps: Mapping[Key, NestedPolicies],
    tallied: Mapping[tuple[Key | None, str], Tallied],
    costs: Floats,
    resampling: Resampling,
    control: int,
    outcomes: Shape | None,
) -> dict[Key, Valued]:
    """From the tallies' sums. Only the shapes of the sweeps are read, so they need hold no units."""
    arms = len(costs)
    needed: list[tuple[Key | None, str]] = [(None, "units"), (None, "weight")]
    needed += [(key, it) for key, nested in sweeps.items() for it in ("sent", *_bases(nested))]

    def statistic(sums: Mapping[tuple[Key | None, str], Floats]) -> dict[tuple[Key, str], Floats]:
        count, arm_weight = sums[None, "units"][:, None], sums[None, "weight"][:, None]
        found = {}
        for key, nested in sweeps.items():
            shape = len(count), nested.steps, arms
            sent = ratio(sums[key, "sent"].reshape(shape), count, 0)
            by_arm = {"share_sent": sent, "spent": sent * costs}
            for estimator in nested.estimators:
                divisor = arm_weight if estimator == "hajek" else count
                by_arm[estimator] = ratio(sums[key, _basis(estimator)].reshape(shape), divisor, 0)
            for figure, cells in by_arm.items():
                running = np.cumsum(total(cells), axis=1)
                found[key, figure] = running[:, 0] if nested.joins is None else running
        return found

    drawn = resample({key: tallied[key] for key in needed}, statistic, resampling)
    if outcomes:
        for key, nested in sweeps.items():
            given = tallied[key, "sent"].sums().reshape(-1, arms).any(0)
            slopes = outcomes.slopes(outcomes.weights[given].max(initial=0), outcomes.weights[control] * given.any())
            drawn |= {(key, it): replace(drawn[key, it], slopes=slopes) for it in nested.estimators}
    return {
        key: Valued({it: drawn[key, it] for it in nested.estimators}, drawn[key, "share_sent"], drawn[key, "spent"])
        for key, nested in sweeps.items()
    }


def _basis(estimator: ValueEstimator) -> ValueEstimator:
    """Hájek's value has the nominal terms, divided by each resample's own weight of their arm."""
    return "nominal" if estimator == "hajek" else estimator


def _bases(nested: NestedPolicies) -> list[ValueEstimator]:
    return list(dict.fromkeys(map(_basis, nested.estimators)))
