"""One simulated data set, as a study that goes through the whole plan and records nothing."""

from pathlib import Path
from typing import TypeVar

from readout.analysis.methods import RandomizationInference, method_named
from readout.data.split import MOST_RESAMPLED_UNITS
from readout.errors import PlanError
from readout.plan import roles
from readout.plan.schema import Plan
from readout.plan.targeting import Model, Ranking, Targeting
from readout.workflow.runner import Runner
from readout.worlds.allocation import Allocation
from readout.worlds.population import Population
from readout.worlds.tables import tables

# The second is for learners, resampling and many blocks, which would take minutes on the first.
MOST_UNITS, MOST_UNITS_SLOWLY, MANY_BLOCKS = 1_000_000, 100_000, 10_000
# Units times their columns and events.
MOST_CELLS = 10_000_000
MOST_EVENTS_A_UNIT = 5_000
MOST_SEEDS = 20
FAR_PAST, FAR_FUTURE = "1900-01-01", "9000-01-01"
Learner = TypeVar("Learner", bound=Model)


def example_runner(population: Population, planned: Allocation, folder: Path) -> tuple[Runner, list[str]]:
    """Its runner, and notes of where it departs from the plan."""
    plan, allocation, notes = population.plan, planned, []
    slow = plan.targeting or any(
        it.bootstrap or isinstance(method_named(it.method, plan), RandomizationInference)
        for it in plan.hypotheses.values()
    )
    most = MOST_UNITS_SLOWLY if slow or planned.block_count > MANY_BLOCKS else MOST_UNITS
    cells = population.control.shape[1] + _events_a_unit(population)
    if planned.units > (most := min(most, round(MOST_CELLS // cells, -3))):
        allocation = planned.thinned(most)
        notes.append(f"The one simulated study has {allocation.units:,} {plan.display.units}, to save time.")
    sizes = {key: allocation.units for key in ("rows", "min_units") if getattr(plan.gates, key)}
    if planned.units < (least := plan.gates.min_units or 0):
        notes.append(f"The plan's gates wait for {least:,} {plan.display.units}, which is more than were rehearsed.")
    if allocation.units >= least:
        sizes.pop("min_units", None)
    # Simulated times are in UTC, and every simulated unit came in time and has been followed to the end.
    plain = {"timezone": "UTC", "missing_values": []}
    complete = plain | {"complete_from": FAR_PAST, "complete_through": FAR_FUTURE}
    changes = {
        "data": plan.data.model_copy(update=plain),
        "gates": plan.gates.model_copy(update=sizes),
        "looks": plan.looks and plan.looks.model_copy(update={"units": allocation.units, "ends": None}),
        "events": {name: it.model_copy(update=complete) for name, it in plan.events.items()},
        "targeting": plan.targeting and _untuned(plan.targeting),
    }
    if (it := plan.targeting) and not it.buckets and planned.units * it.holdout.share > MOST_RESAMPLED_UNITS:
        notes.append(f"A holdout of over {MOST_RESAMPLED_UNITS:,} is refused unless [targeting] names `buckets`.")
    if changes["targeting"] != plan.targeting:
        notes.append("The one simulated study fits fewer models than the plan would, and tunes none.")
    example: Plan = plan.model_copy(update=changes)
    return Runner(example, folder, None, frames=tables(population, allocation)), notes


def _events_a_unit(population: Population) -> int:
    """About how many rows the simulated logs have for each unit, in the arm that has most."""
    counts = [name for name, it in roles.event_rules(population.plan).items() if it.take in ("count", "distinct")]
    events = round(max(sum(rows[name].fillna(0).mean() for name in counts) for rows in population.arms.values()))
    if events > MOST_EVENTS_A_UNIT:
        expected = f"counts of at most {MOST_EVENTS_A_UNIT:,} events a unit in all"
        remedy = 'Rehearse a copy of the plan that has take = "sum" in place of the count.'
        raise PlanError.at("[rehearsal.columns]", expected=expected, found=f"{events:,}", remedy=remedy)
    return int(events)


def _untuned(targeting: Targeting) -> Targeting:
    rankings: dict[str, Ranking] = {
        name: _first(it).model_copy(update={"effect": it.effect and _first(it.effect)})
        for name, it in targeting.rankings.items()
    }
    outcome_model = targeting.outcome_model and _first(targeting.outcome_model)
    card = targeting.card and targeting.card.model_copy(update={"seeds": min(targeting.card.seeds, MOST_SEEDS)})
    return targeting.model_copy(update={"rankings": rankings, "outcome_model": outcome_model, "card": card})


def _first(model: Learner) -> Learner:
    return model.model_copy(update={"settings": model.untuned_settings, "grid": {}})
