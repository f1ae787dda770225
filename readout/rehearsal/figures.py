"""Power, error rates and decisions, from a plan's replications."""

from collections.abc import Iterator

import numpy as np

from readout import progress
from readout.analysis import rules
from readout.analysis.calibration import judged
from readout.analysis.questions import Question
from readout.rehearsal import deciding, wording
from readout.rehearsal.searching import Search, chance
from readout.rehearsal.trials import Readings, Trials
from readout.results.gates import Calibration
from readout.results.rehearsal import FamilyError, HoldoutPower, Power, Rehearsal, Simulated
from readout.stats.moments import Array
from readout.worlds.rules import column


def figures(trials: Trials, notes: list[str]) -> Rehearsal:
    plan, stated, units = trials.plan, trials.stated, trials.allotment.units
    powers, false, deciding_ones = dict[str, Power](), dict[str, Array](), set(plan.deciding.values())
    gains: tuple[dict[str, Array], ...] = ({}, {})
    with progress.task("Finding power, detectable effects and sample sizes", len(plan.hypotheses)) as task:
        for rivals in trials.groups:
            no_effect = {name: trials.without_effect(name) for name in rivals}
            false |= trials.rejected(no_effect)
            for name in rivals:
                powers[name] = power = _power(trials, name, false[name], no_effect[name])
                if name in deciding_ones or power.role == "guardrail":
                    for kept, readings in zip(gains, (trials.assumed(name, units), no_effect[name]), strict=True):
                        kept[name] = trials.gains(name, readings) * (np.nan if power.withheld else 1)
                task.advance()
    endings = [deciding.endings(trials, it) for it in gains]
    return Rehearsal(
        source="earlier data" if stated.earlier else "assumptions",
        units=units,
        clusters=trials.allotment.clusters if plan.design.error_groups else None,
        replications=stated.replications,
        wanted_power=stated.power,
        assumptions=list(wording.assumptions(trials)),
        hypotheses=[powers[name] for name in plan.hypotheses],
        families=[
            FamilyError(family=family, any_false_positive=chance(np.any([false[name] for name in members], axis=0)))
            for family in plan.families
            if (members := plan.family(family))
        ],
        decisions=deciding.decision_chances(*endings),
        stops=deciding.stops(trials, *endings) if plan.looks else None,
        holdout=list(_holdout(trials)) or None,
        notes=[*wording.notes(trials), *notes],
    )


def _withheld(trials: Trials, name: str, no_effect: Readings) -> bool:
    """Over all the replications, since one data set's calibration can go either way near the pass mark."""
    plan, count = trials.plan, trials.stated.replications
    if plan.hypotheses[name].method == "randomization":
        return False
    misses = np.array([(no_effect.lower > 0).any(0).sum(), (no_effect.upper < 0).any(0).sum()])
    due = (1 - Question.of(plan, name, plan.alpha, tuple(trials.looks)).level) / 2
    found = judged(name, misses, due, replications=count)
    return rules.withheld(plan, Calibration(replications=count, intervals=[found]), name)


def _power(trials: Trials, name: str, false: Array, no_effect: Readings) -> Power:
    it, units = trials.plan.hypotheses[name], trials.allotment.units
    search = Search(trials, name, units)
    detectable, among_compliers = search.detectable(), None
    if it.received and detectable and it.role != "guardrail":
        arms = (trials.population.arms[arm] for arm in (it.treatment, it.versus))
        treated, other = (float(column(trials.population.plan, rows, it.received).mean()) for rows in arms)
        if uptake := treated - other:
            among_compliers = Simulated(value=detectable.value / uptake, error=detectable.error / abs(uptake))
    return Power(
        hypothesis=name,
        metric=it.metric,
        treatment=it.treatment,
        versus=it.versus,
        role=it.role,
        baseline=trials.pools(name)[1].level,
        effect=trials.effect(name),
        power=chance(trials.succeeded(name, units)),
        false_positive=chance(false),
        detectable=detectable,
        detectable_among_compliers=among_compliers,
        units_needed=search.units_needed(),
        withheld=_withheld(trials, name, no_effect),
    )


def _holdout(trials: Trials) -> Iterator[HoldoutPower]:
    """Each deciding comparison alone, unadjusted and two-sided, on the holdout's share of the units."""
    plan = trials.plan
    if not (targeting := plan.targeting):
        return
    alone = {"family": "none", "adjust": [], "alternative": "two-sided"}
    hypotheses = {name: plan.hypotheses[name].model_copy(update=alone) for name in plan.deciding.values()}
    held = Trials(plan.model_copy(update={"hypotheses": hypotheses}), trials.population, trials.allotment)
    for name, it in hypotheses.items():
        for top in dict.fromkeys((100, targeting.top)):
            units = held.allotment.at(held.allotment.units * targeting.holdout.share * top / 100).units
            yield HoldoutPower(
                treatment=it.treatment,
                metric=it.metric,
                top=top,
                units=units,
                power=chance(held.succeeded(name, units)),
                detectable=Search(held, name, units).detectable(),
            )
