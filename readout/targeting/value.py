"""The value of plain actions on randomized rows, against sending nothing. No learner is involved."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from readout.data.views import Rows
from readout.plan.targeting import ValueEstimator
from readout.stats.resampling import Drawn, Floats, Ints, Key, Mask, Resampling, Tallied, Tally, ratio, resample, total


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

    @property
    def weight(self) -> Floats:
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
class Ladder:
    """Policies that each treat whom the one before did, and more. A single policy is a ladder of one rung."""

    actions: Ints
    """Each unit's arm on the last rung."""
    estimators: Sequence[ValueEstimator]
    joins: Ints | None = None
    """The rung from which each unit gets that arm, and not the control."""
    rungs: int = 1


@dataclass(frozen=True)
class Valued:
    """Per unit, treated or not. Numbers for a single policy, and curves for a ladder that has `joins`."""

    effect: dict[ValueEstimator, Drawn]
    share_sent: Drawn
    spent: Drawn

    def net(self, estimator: ValueEstimator, worth: float) -> Drawn:
        return self.effect[estimator] * worth - self.spent


def value(
    ladders: Mapping[Key, Ladder], evidence: Evidence, costs: Floats, resampling: Resampling
) -> dict[Key, Valued]:
    """Value every ladder on the same resamples, so that any two can be subtracted. `costs` is by arm."""
    return valued(ladders, dict(tallies(ladders.items(), evidence)), costs, resampling)


def tallies(
    ladders: Iterable[tuple[Key, Ladder]], evidence: Evidence
) -> Iterator[tuple[tuple[Key | None, str], Tally]]:
    """What these units add to the sums that value each ladder."""
    units, arms = evidence.chance.shape
    yield (None, "units"), Tally(np.zeros(units, dtype=np.int64), 1, np.ones(units))
    yield (None, "weight"), Tally(evidence.arm, arms, evidence.weight)
    for key, ladder in ladders:
        row = 0 if ladder.joins is None else np.minimum(ladder.joins, ladder.rungs - 1) * arms
        sent = (ladder.actions != evidence.control).astype(np.float64)
        yield (key, "sent"), Tally(row + ladder.actions, ladder.rungs * arms, sent)
        for basis in _bases(ladder):
            yield (key, basis), Tally(row + evidence.arm, ladder.rungs * arms, evidence.effects(ladder.actions, basis))


def valued(
    ladders: Mapping[Key, Ladder],
    tallied: Mapping[tuple[Key | None, str], Tallied],
    costs: Floats,
    resampling: Resampling,
) -> dict[Key, Valued]:
    """From the sums of `tallies`. Only the shapes of the ladders are read, so they need hold no units."""
    arms = len(costs)
    needed: list[tuple[Key | None, str]] = [(None, "units"), (None, "weight")]
    needed += [(key, it) for key, ladder in ladders.items() for it in ("sent", *_bases(ladder))]

    def statistic(sums: Mapping[tuple[Key | None, str], Floats]) -> dict[tuple[Key, str], Floats]:
        count, arm_weight = sums[None, "units"][:, None], sums[None, "weight"][:, None]
        found = {}
        for key, ladder in ladders.items():
            shape = len(count), ladder.rungs, arms
            sent = ratio(sums[key, "sent"].reshape(shape), count, 0)
            by_arm = {"share_sent": sent, "spent": sent * costs}
            for estimator in ladder.estimators:
                divisor = arm_weight if estimator == "hajek" else count
                by_arm[estimator] = ratio(sums[key, _basis(estimator)].reshape(shape), divisor, 0)
            for figure, cells in by_arm.items():
                running = np.cumsum(total(cells), axis=1)
                found[key, figure] = running[:, 0] if ladder.joins is None else running
        return found

    drawn = resample({key: tallied[key] for key in needed}, statistic, resampling)
    return {
        key: Valued({it: drawn[key, it] for it in ladder.estimators}, drawn[key, "share_sent"], drawn[key, "spent"])
        for key, ladder in ladders.items()
    }


def _basis(estimator: ValueEstimator) -> ValueEstimator:
    """Hájek's value has the nominal terms, divided by each resample's own weight of their arm."""
    return "nominal" if estimator == "hajek" else estimator


def _bases(ladder: Ladder) -> list[ValueEstimator]:
    return list(dict.fromkeys(map(_basis, ladder.estimators)))
