"""Power, error rates and decisions, from a plan's replications."""

from collections.abc import Iterator

import numpy as np

from readout import progress
from readout.analysis.calibration import judged
from readout.analysis.effects import contrast_of
from readout.rehearsal import deciding, wording
from readout.rehearsal.searching import Search, chance
from readout.rehearsal.trials import Readings, Trials
from readout.results.gates import Calibration
from readout.results.rehearsal import FamilyError, HoldoutPower, Power, Rehearsal, Simulated
from readout.stats.moments import Array
from readout.worlds import rules


def figures(trials: Trials, notes: list[str]) -> Rehearsal:
    plan, stated, units = trials.plan, trials.stated, trials.allotment.units
    with progress.task("Simulating the study"):
        assumed = {name: trials.assumed(name, units) for name in plan.hypotheses}
        no_effect = {name: trials.without_effect(name) for name in plan.hypotheses}
        calibration = _calibration(trials, no_effect)
        endings = [deciding.endings(trials, readings, calibration) for readings in (assumed, no_effect)]
    false = {name: trials.rejected(name, no_effect) for name in plan.hypotheses}
    powers = []
    with progress.task("Finding detectable effects and sample sizes", len(plan.hypotheses)) as task:
        for name in plan.hypotheses:
            powers.append(_power(trials, name, false[name], calibration))
            task.advance()
    return Rehearsal(
        source="earlier data" if stated.earlier else "assumptions",
        units=units,
        clusters=trials.allotment.clusters if plan.design.error_groups else None,
        replications=stated.replications,
        wanted_power=stated.power,
        assumptions=list(wording.assumptions(trials)),
        hypotheses=powers,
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


def _calibration(trials: Trials, no_effect: dict[str, Readings]) -> Calibration:
    """Over all the replications, since one data set's calibration can go either way near the pass mark."""
    plan, count, intervals = trials.plan, trials.stated.replications, []
    for name, it in no_effect.items():
        if plan.hypotheses[name].method != "randomization":
            misses = np.array([(it.lower > 0).any(0).sum(), (it.upper < 0).any(0).sum()])
            due = (1 - contrast_of(plan, name, plan.alpha, tuple(trials.looks)).level) / 2
            intervals.append(judged(name, misses, due, replications=count))
    return Calibration(replications=count, intervals=intervals)


def _power(trials: Trials, name: str, false: Array, calibration: Calibration) -> Power:
    it, units = trials.plan.hypotheses[name], trials.allotment.units
    search = Search(trials, name, units)
    detectable, among_compliers = search.detectable(), None
    if it.received and detectable and it.role != "guardrail":
        arms = (trials.population.arms[arm] for arm in (it.treatment, it.versus))
        treated, other = (float(rules.column(trials.population.plan, rows, it.received).mean()) for rows in arms)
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
        withheld=bool(calibration.failing(name) and it.if_miscalibrated == "withhold"),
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
