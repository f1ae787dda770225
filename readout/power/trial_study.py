"""A small simulated study for any plan, whatever its [rehearsal] states. It has the real one's shape, and no more."""

from pathlib import Path

from readout.errors import PlanError
from readout.plan import roles
from readout.plan.rehearsal import Rehearsal
from readout.plan.schema import Plan
from readout.power.example_study import example_runner
from readout.workflow.runner import Runner
from readout.worlds.allocation import Allocation
from readout.worlds.placeholders import options, subgroup_columns
from readout.worlds.population import Population, as_simulated, named_blocks

FEWEST_UNITS, MOST_UNITS, UNITS_IN_SMALLEST_ARM = 2_000, 50_000, 400
CLUSTER_SIZE, ICC, BLOCKS = 10, 0.05, 4
RESAMPLES = 200


def trial_runner(plan: Plan, folder: Path) -> Runner:
    """On placeholders, since a rare outcome as stated would leave a small sample with nothing to estimate."""
    plan = _with_fewer_resamples(plan)
    design = _design(plan)
    try:
        population = Population.of(plan, design, None, size=2 * (design.units or 0))
    except PlanError:
        if not plan.rehearsal:
            raise
        # No placeholders pass this plan's gates, but the columns that it states may.
        described = {name: it for name, it in plan.rehearsal.columns.items() if it.described}
        design = design.model_copy(update={"columns": described})
        population = Population.of(as_simulated(plan.model_copy(update={"rehearsal": design})), design, None)
    return example_runner(population, Allocation.of(population, design, None), folder)[0]


def _design(plan: Plan) -> Rehearsal:
    design, stated = plan.design, plan.rehearsal or Rehearsal()
    blocks = named_blocks(plan, stated) if design.block else {}
    if design.block and not blocks and design.block in roles.inputs(plan, subgroup_columns(plan)):
        levels = options(design.block, "text", roles.conditions(plan)).dropna()
        two = any(it.interaction == design.block for it in plan.hypotheses.values())
        blocks = dict.fromkeys(levels[: 2 if two else None], 1.0)
    shares = design.shares()
    smallest = min(shares.values()) if shares else 1 / len(design.arms)
    needed = max(UNITS_IN_SMALLEST_ARM, 2 * CLUSTER_SIZE * len(blocks)) / smallest
    units = min(max(FEWEST_UNITS, round(needed)), MOST_UNITS)
    return Rehearsal(
        units=units,
        clusters=units // CLUSTER_SIZE if design.error_groups else None,
        icc=ICC if design.cluster else None,
        blocks=(blocks or BLOCKS) if design.block else None,
    )


def _with_fewer_resamples(plan: Plan) -> Plan:
    fewer = {"resamples": RESAMPLES}
    targeting = plan.targeting and plan.targeting.model_copy(update=fewer | {"folds": 2})
    return plan.model_copy(update={"bootstrap": plan.bootstrap.model_copy(update=fewer), "targeting": targeting})
