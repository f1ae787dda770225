"""A rehearsal's assumptions and departures, in sentences. The figures are those of the simulated units."""

from collections.abc import Iterator

from readout.analysis.methods import RandomizationInference
from readout.errors import listed
from readout.plan import roles
from readout.power.replications import MOST_RANDOMIZED
from readout.power.simulation import Simulation
from readout.worlds.assumed_columns import shape_of


def assumptions(simulation: Simulation) -> Iterator[str]:
    plan, stated, allocation = simulation.population.plan, simulation.stated, simulation.allocation
    if stated.note:
        yield stated.note
    if stated.earlier:
        yield f"The {plan.display.units} are drawn from the {simulation.population.distinct:,} in {stated.earlier}."
    if plan.design.error_groups:
        size = f"{allocation.clusters:,} clusters of {allocation.cluster_size:,.4g} {plan.display.units} on average"
        yield size + ("." if stated.icc is None else f", with an intracluster correlation of {stated.icc:g}.")
    if plan.design.block:
        own = simulation.population.blocks is not None and not stated.between_blocks
        share = "as much of the variance as in that file" if own else f"{stated.between_blocks:.0%} of the variance"
        yield f"{allocation.block_count:,} blocks, which explain {share}."
    measured = [name for metric in plan.metrics.values() for name in roles.inputs(plan, metric.columns)]
    yield from (_column(simulation, name) for name in dict.fromkeys([*measured, *stated.columns]))


def _column(simulation: Simulation, name: str) -> str:
    plan, population, it = simulation.population.plan, simulation.population, simulation.stated.columns.get(name)
    values = population.control[name]
    if values.dtype.kind != "f":
        return f"{name}: the same in every arm."
    mean = values.mean()
    if values.dropna().isin((0, 1)).all():
        facts = [f"a rate of {mean * 100:.4g}%"]
    else:
        facts = [f"mean {_figure(mean)}", f"sd {_figure(values.std(ddof=0))}"]
        facts += [shape_of(plan, name, it)] if it and it.described else []
        facts += [f"not zero for {it.rate * 100:.4g}%"] if it and it.rate else []
    facts += [f"{values.isna().mean():.0%} missing"] if values.hasnans else []
    facts += [f"correlated {size:g} with {other}" for other, size in it.correlation.items()] if it else []
    if name not in roles.outcomes(plan):
        return f"{name}: {', '.join(facts)}."
    arms: dict[str, list[str]] = {}
    for arm in plan.design.treatments:
        if abs(size := population.arms[arm][name].mean() - mean) > 1e-12 * abs(mean):
            arms.setdefault("+" * int(size > 0) + _figure(size), []).append(arm)
    moved = [
        f"{size} in {'every treatment' if len(some) == len(plan.design.treatments) > 1 else ' and '.join(some)}"
        for size, some in arms.items()
    ]
    return f"{name}: {', '.join(facts)} in {plan.design.control}; {', '.join(moved) or 'no effect'}."


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{round(value, 12) + 0:,.4g}"


def notes(simulation: Simulation) -> Iterator[str]:
    plan, population = simulation.plan, simulation.population
    yield from population.notes
    if dropped := sorted(plan.derived.keys() - population.plan.derived.keys()):
        yield f"{listed(dropped)}: simulated directly, and not derived."
    partners = {other for it in simulation.stated.columns.values() for other in it.correlation}
    adjusted = {name for it in plan.hypotheses.values() for name in roles.inputs(population.plan, it.covariates)}
    if idle := sorted(adjusted & set(population.placeholders) - partners):
        yield f"No correlation is stated for {listed(idle)}, so adjusting gains nothing from that here."
    if any(it.cuped and not it.cuped_decides for it in plan.hypotheses.values()):
        yield "CUPED stands beside a hypothesis's estimate and does not decide, so it adds no power here."
    randomized = any(isinstance(it, RandomizationInference) for it in simulation.methods.values())
    if randomized and simulation.allocation.units > MOST_RANDOMIZED:
        yield f"Above {MOST_RANDOMIZED} units, the skew-corrected test stands in for the randomization test."
    if plan.targeting:
        yield "The decisions' chances are for treating everyone or no one: no learner runs in the replications."
        yield "No effect is made to depend on a feature, so a ranking has nothing planted to find."
