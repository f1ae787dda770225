"""The chance of each decision and of stopping at each look, from the plan's decision rule on every replication."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from readout.analysis import rules
from readout.analysis.decision import separate_factors, taken_together
from readout.plan.schema import Plan
from readout.power.sample_size import chance
from readout.power.simulation import Simulation
from readout.results.decision import Option, Safety, Verdict
from readout.results.rehearsal import DecisionChance, Stop
from readout.stats.moments import Array

# An arm's sort key, and the verdict that it earns.
Judged = tuple[tuple[int, float], Verdict]


class Ending(NamedTuple):
    verdict: Verdict
    treatment: str | None
    look: int


def endings(simulation: Simulation, gains: dict[str, Array]) -> list[Ending]:
    """A replication ends at the first look whose verdict is not to continue. `gains` are from `Simulation.gains`."""
    arms, found = rules.candidates(simulation.plan), dict[int, Ending]()
    going = list(range(simulation.stated.replications))
    if not arms:
        return [Ending("no recommendation", None, len(simulation.fractions))] * len(going)
    options = {arm: Option(treatment=arm, hypothesis=name, verdict="ship") for arm, name in arms.items()}
    together = cache(lambda one, other: separate_factors(simulation.plan, options[one], options[other]))
    for look, fraction in enumerate(simulation.fractions):
        now = {name: it[look, going] for name, it in gains.items()}
        by_arm = [_judged(simulation.plan, arm, name, now, interim=fraction < 1) for arm, name in arms.items()]
        for replication, *judged in zip(going, *by_arm, strict=True):
            by_merit = sorted(zip(judged, arms, strict=True), key=lambda it: it[0][0])
            ranked = [(arm, verdict) for (_, verdict), arm in by_merit]
            verdict, chosen = ranked[0][1], taken_together(ranked, together)
            found[replication] = Ending(verdict, " and ".join(arm for arm in arms if arm in chosen) or None, look + 1)
        going = [replication for replication in going if found[replication].verdict == "continue"]
    return list(found.values())


def _each(gains: Array) -> list[rules.Gain | None]:
    return [it if it[1] <= it[2] else None for it in gains.tolist()]


def _judged(plan: Plan, arm: str, name: str | None, gains: dict[str, Array], *, interim: bool) -> Iterator[Judged]:
    worth, cost = plan.decision.worth, None if plan.decision.cost is None else plan.decision.cost_of(arm)
    guardrails: list[list[Safety]] = [
        [rules.non_inferiority(gain, it.harm_margin) for gain in _each(gains[key])]
        for key, it in plan.hypotheses.items()
        if it.harm_margin is not None and rules.guards(plan, key, arm)
    ]
    for gain, *statuses in zip(_each(gains[name]) if name else [None] * len(guardrails[0]), *guardrails, strict=True):
        if name:
            verdict = rules.verdict(gain, worth, cost, statuses, interim=interim)
        else:
            verdict = rules.guarded("ship", statuses, interim=interim)
        yield rules.merit(verdict, gain, worth, cost), verdict


def decision_chances(assumed: list[Ending], no_effect: list[Ending]) -> list[DecisionChance]:
    runs = [[(it.verdict, it.treatment) for it in run] for run in (assumed, no_effect)]
    likeliest = dict.fromkeys(key for run in runs for key, _ in Counter(run).most_common())
    found = []
    for key in likeliest:
        first, second = (chance(np.array([it == key for it in run])) for run in runs)
        found.append(DecisionChance(verdict=key[0], treatment=key[1], assumed=first, no_effect=second))
    return found


def stops(simulation: Simulation, assumed: list[Ending], no_effect: list[Ending]) -> list[Stop]:
    found = []
    for look, fraction in enumerate(simulation.fractions, 1):
        first, second = (chance(np.array([it.look == look for it in run])) for run in (assumed, no_effect))
        found.append(
            Stop(look=look, units=round(fraction * simulation.allocation.units), assumed=first, no_effect=second)
        )
    return found
