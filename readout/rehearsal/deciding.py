"""Each replication's estimates, put before the plan's own decision rule."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from readout.analysis.decision import decide
from readout.analysis.effects import contrast_of
from readout.rehearsal.searching import chance
from readout.rehearsal.trials import Readings, Trials
from readout.results.decision import Verdict
from readout.results.effects import Attempt, Effect, Effects, Look
from readout.results.estimates import Estimate
from readout.results.gates import Calibration
from readout.results.rehearsal import DecisionChance, Stop


@dataclass(frozen=True)
class Ending:
    verdict: Verdict
    treatment: str | None
    look: int


class _Figures:
    """One hypothesis's readings as the results that a study records."""

    def __init__(self, trials: Trials, name: str, readings: Readings) -> None:
        plan, it = trials.plan, trials.plan.hypotheses[name]
        self.name, self.rows = name, np.stack(list(vars(readings).values())[:5], -1).tolist()
        self.impossible = contrast_of(plan, name, plan.alpha, tuple(trials.looks)).impossible("it has no interval")
        self.blank = Estimate(
            **self.impossible.model_dump(exclude={"reason"}),
            estimand=plan.estimand(it.metric, it.treatment, it.versus, it.method),
            method=it.method,
            estimate=0,
            lower=0,
            upper=0,
            level=plan.level,
        )

    def _attempt(self, estimate: float, lower: float, upper: float) -> Attempt:
        if not lower <= upper:
            return self.impossible
        return self.blank.model_copy(update={"estimate": estimate, "lower": lower, "upper": upper})

    def effect(self, look: int, replication: int) -> Effect:
        estimate, *limits = self.rows[look][replication]
        joint = self._attempt(estimate, *limits[2:]) if limits[:2] != limits[2:] else None
        return Effect(
            hypothesis=self.name, main=self._attempt(estimate, *limits[:2]), simultaneous=joint, rejected=False
        )


def endings(trials: Trials, readings: dict[str, Readings], calibration: Calibration) -> list[Ending]:
    """A replication ends at the first look whose verdict is not to continue."""
    plan = trials.plan.model_copy(update={"decision": trials.plan.decision.model_copy(update={"cost_grid": None})})
    guardrails = [name for name, it in plan.hypotheses.items() if it.role == "guardrail"]
    figures = [_Figures(trials, name, readings[name]) for name in (*plan.deciding.values(), *guardrails)]
    looks = [
        Look(number=at + 1, shares=trials.looks[: at + 1], nominal_alpha=plan.alpha, final=share >= 1)
        for at, share in enumerate(trials.looks)
    ]
    found = []
    for replication in range(trials.stated.replications):
        for at, look in enumerate(looks):
            effects = Effects(hypotheses=[it.effect(at, replication) for it in figures], arms=[], caps={}, look=look)
            chosen = decide(plan, effects, calibration).recommendation
            if chosen.verdict != "continue":
                break
        found.append(Ending(chosen.verdict, next(iter(chosen.treatments), None), look.number))
    return found


def decision_chances(assumed: list[Ending], no_effect: list[Ending]) -> list[DecisionChance]:
    runs = [[(it.verdict, it.treatment) for it in run] for run in (assumed, no_effect)]
    likeliest = dict.fromkeys(key for run in runs for key, _ in Counter(run).most_common())
    found = []
    for key in likeliest:
        first, second = (chance(np.array([it == key for it in run])) for run in runs)
        found.append(DecisionChance(verdict=key[0], treatment=key[1], assumed=first, no_effect=second))
    return found


def stops(trials: Trials, assumed: list[Ending], no_effect: list[Ending]) -> list[Stop]:
    found = []
    for look, share in enumerate(trials.looks, 1):
        first, second = (chance(np.array([it.look == look for it in run])) for run in (assumed, no_effect))
        found.append(Stop(look=look, units=round(share * trials.allotment.units), assumed=first, no_effect=second))
    return found
