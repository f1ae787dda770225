"""A design's operating characteristics: power, type I error, family-wise error and the chance of each decision."""

import math
from collections.abc import Iterator

import numpy as np

from readout import progress
from readout.analysis import rules
from readout.analysis.calibration.checks import Check, judged
from readout.analysis.questions import Question
from readout.analysis.timing import ONE_LOOK
from readout.errors import PlanError
from readout.power import decisions, wording
from readout.power.sample_size import Search, chance
from readout.power.simulation import Inferences, Simulation
from readout.results.gates import Calibration
from readout.results.rehearsal import FamilyError, HoldoutPower, Power, Rehearsal, Simulated
from readout.stats.moments import Array
from readout.worlds.constraints import column


def figures(simulation: Simulation, notes: list[str]) -> Rehearsal:
    plan, stated, units = simulation.plan, simulation.stated, simulation.allocation.units
    powers, false, deciding_ones = dict[str, Power](), dict[str, Array](), set(plan.deciding.values())
    gains: tuple[dict[str, Array], ...] = ({}, {})
    with progress.task("Finding power, minimum detectable effects and sample sizes", len(plan.hypotheses)) as task:
        for names in simulation.families:
            no_effect = {name: simulation.without_effect(name) for name in names}
            false |= simulation.rejected(no_effect)
            for name in names:
                if obstacle := simulation.obstacle(name):
                    notes = [*notes, _left_out(simulation, name, obstacle)]
                    task.advance()
                    continue
                notes = [*notes, *wording.caveats(simulation, name)]
                powers[name] = power = _power(simulation, name, false[name], no_effect[name])
                if name in deciding_ones or power.role == "guardrail":
                    for kept, inferences in zip(gains, (simulation.assumed(name, units), no_effect[name]), strict=True):
                        kept[name] = simulation.gains(name, inferences) * (np.nan if power.withheld else 1)
                task.advance()
    endings = [decisions.endings(simulation, it) for it in gains]
    followed = plan.decision.rule != "interaction" and len({plan.hypotheses[it].subgroup for it in deciding_ones}) < 2
    if not followed:
        notes.append(
            "The decision's chances are not given, since it weighs different groups of units against each other."
        )
    return Rehearsal(
        source="earlier data" if stated.earlier else "assumptions",
        units=units,
        clusters=simulation.allocation.clusters if plan.design.error_groups else None,
        days=_days(simulation, units) if stated.units_per_day else None,
        follow_up_days=plan.follow_up if stated.units_per_day and plan.follow_up else None,
        replications=stated.replications,
        wanted_power=stated.power,
        assumptions=list(wording.assumptions(simulation)),
        hypotheses=[powers[name] for name in plan.hypotheses if name in powers],
        families=[
            FamilyError(family=family, any_false_positive=chance(np.any([false[name] for name in members], axis=0)))
            for family in plan.families
            if (members := plan.family(family)) and powers.keys() >= set(members)
        ],
        decisions=decisions.decision_chances(*endings) if followed else [],
        stops=decisions.stops(simulation, *endings) if plan.looks and followed else None,
        holdout=list(_holdout(simulation)) or None,
        notes=[*wording.notes(simulation), *notes],
    )


def _left_out(simulation: Simulation, name: str, obstacle: str) -> str:
    plan, it = simulation.plan, simulation.plan.hypotheses[name]
    if name in plan.deciding.values() or (it.role == "guardrail" and rules.candidates(plan)):
        raise PlanError(f"{name} cannot be rehearsed, and the decision rests on it: {obstacle}")
    family = " Its family's power is found as if it were never rejected." * (len(simulation.family_of[name]) > 1)
    return f"{name} has no figures: {obstacle}{family}"


def _days(simulation: Simulation, units: float) -> int:
    """Whole days of enrolment. The rounding keeps a quotient such as 21 / 0.7 from passing 30."""
    return math.ceil(round(units / (simulation.stated.units_per_day or 1), 6))


def _withheld(simulation: Simulation, name: str, no_effect: Inferences) -> bool:
    """Whether it exceeds its nominal type I error over all the replications.

    Not by one data set's calibration, since that can go either way near the pass mark.
    """
    plan, count = simulation.plan, simulation.stated.replications
    if not simulation.methods[name].calibrated_on or plan.hypotheses[name].if_miscalibrated == "widen":
        return False
    misses = np.array([(no_effect.lower > 0).any(0).sum(), (no_effect.upper < 0).any(0).sum()])
    alpha = 1 - Question.of(plan, name, plan.alpha, ONE_LOOK).level
    found = judged(Check(name, None, alpha, widens=False), misses, count)
    return rules.withheld(plan, Calibration(replications=count, intervals=[found]), name)


def _power(simulation: Simulation, name: str, false: Array, no_effect: Inferences) -> Power:
    it, units = simulation.plan.hypotheses[name], simulation.allocation.units
    search = Search(simulation, name, units)
    mde, among_compliers = search.minimum_detectable_effect(), None
    baseline = simulation.baseline(name)
    if it.received and mde and it.role != "guardrail" and not it.relative:
        members = simulation.outcomes(name)[0][0].subgroup.members
        arms = (simulation.population.arms[arm][members] for arm in (it.treatment, it.versus))
        treated, other = (float(column(simulation.population.plan, rows, it.received).mean()) for rows in arms)
        if uptake := treated - other:
            among_compliers = Simulated(value=mde.value / uptake, error=mde.error / abs(uptake))
    needed, days_needed = search.units_needed(), None
    if needed and (per_day := simulation.stated.units_per_day):
        days_needed = Simulated(value=_days(simulation, needed.value), error=needed.error / per_day)
    return Power(
        hypothesis=name,
        metric=it.metric,
        treatment=it.treatment,
        versus=it.versus,
        role=it.role,
        relative=it.relative,
        baseline=baseline,
        effect=simulation.effect(name) / (abs(baseline) if it.relative else 1),
        power=chance(simulation.succeeded(name, units)),
        false_positive=chance(false),
        mde=mde,
        mde_among_compliers=among_compliers,
        units_needed=needed,
        days_needed=days_needed,
        withheld=_withheld(simulation, name, no_effect),
    )


def _holdout(simulation: Simulation) -> Iterator[HoldoutPower]:
    """Each deciding comparison alone, unadjusted and two-sided, on the holdout's share of the units."""
    plan = simulation.plan
    if not (targeting := plan.targeting):
        return
    alone: dict[str, object] = {
        "family": "none",
        "adjust": [],
        "adjustment": "lin",
        "cuped": None,
        "scale": "absolute",
        "alternative": "two-sided",
    }
    hypotheses = {name: plan.hypotheses[name].model_copy(update=alone) for name in plan.deciding.values()}
    held = Simulation(plan.model_copy(update={"hypotheses": hypotheses}), simulation.population, simulation.allocation)
    for name, it in hypotheses.items():
        for top in dict.fromkeys((100, targeting.top)):
            units = held.allocation.at(held.allocation.units * targeting.holdout.share * top / 100).units
            yield HoldoutPower(
                treatment=it.treatment,
                metric=it.metric,
                top=top,
                units=units,
                power=chance(held.succeeded(name, units)),
                mde=Search(held, name, units).minimum_detectable_effect(),
            )
