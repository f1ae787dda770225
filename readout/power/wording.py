"""A rehearsal's assumptions and departures, in sentences. The figures are those of the simulated units."""

from collections.abc import Iterator

import numpy as np

from readout.analysis.methods import RandomizationInference
from readout.errors import listed
from readout.plan import roles
from readout.plan.rehearsal import Assumed
from readout.power.outcomes import Outcomes
from readout.power.replications import MOST_RANDOMIZED, MOST_RANDOMIZED_CLUSTERS
from readout.power.requirements import linked
from readout.power.simulation import Simulation
from readout.worlds.assumed_columns import shape_of
from readout.worlds.placeholders import splitting
from readout.worlds.population import timed_events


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
    timed = {event: time for event, (time, _) in timed_events(plan).items() if event in stated.columns}
    for name in dict.fromkeys(it for it in [*measured, *stated.columns] if it not in timed.values()):
        yield (_event if name in timed else _column)(simulation, name)
        if (it := stated.columns.get(name)) and it.interaction:
            yield _interaction(name, it)


def _event(simulation: Simulation, name: str) -> str:
    plan, it = simulation.population.plan, simulation.stated.columns[name]
    facts = "as in that file"
    if it.rate is not None:
        facts = f"a risk of {it.rate * 100:.4g}% by {timed_events(plan)[name][1]:g}, at a constant hazard,"
    ratios = [f"{ratio:g} in {arm}" for arm in plan.design.treatments if (ratio := it.size(arm))]
    effects = f"a hazard ratio of {', '.join(ratios)}" if ratios else "no effect"
    lost = f" In every arm, {it.censored * 100:.4g}% would be censored before then." if it.censored else ""
    return f"{name}: {facts} in {plan.design.control}; {effects}.{lost}"


def _interaction(name: str, it: Assumed) -> str:
    steps = [
        f"{size:g} " + (f"for each 1 of {column}" if level is None else f"where {column} is {level}")
        for column, by in it.interaction.items()
        for level, size in (by.items() if isinstance(by, dict) else [(None, by)])
    ]
    what = "hazard ratio is multiplied" if it.hazard_ratio else "effect changes" if it.lift is None else "lift changes"
    return f"{name}: its {what} by {', and by '.join(steps)}."


def _column(simulation: Simulation, name: str) -> str:
    plan, population, it = simulation.population.plan, simulation.population, simulation.stated.columns.get(name)
    values = population.control[name]
    if it and it.shares:
        shares = (f"{level} {100 * weight / sum(it.shares.values()):.3g}%" for level, weight in it.shares.items())
        return f"{name}: {', '.join(shares)}."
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
    most, things = (MOST_RANDOMIZED_CLUSTERS, "clusters") if plan.design.cluster else (MOST_RANDOMIZED, "units")
    if randomized and simulation.allocation.assigned > most:
        yield f"Above {most} {things}, the skew-corrected test stands in for the randomization test."
    for name, metric in plan.metrics.items():
        stated = [it for it in metric.parts or [] if simulation.stated.columns.get(it, Assumed()).described]
        if any(it != other and not linked(simulation.stated, it, other) for it in stated for other in metric.columns):
            yield f"Some parts of {name} have no `correlation` stated. If they go together, its power is lower."
    if plan.targeting:
        yield "The decisions' chances are for treating everyone or no one: no learner runs in the replications."
    if plan.targeting and not any(it.interaction for it in simulation.stated.columns.values()):
        yield "No effect is made to depend on a feature, so a ranking has nothing planted to find."


def caveats(simulation: Simulation, name: str) -> Iterator[str]:
    """What one hypothesis's figures rest on."""
    plan, stated, it = simulation.plan, simulation.stated, simulation.plan.hypotheses[name]
    compared, design = simulation.outcomes(name), plan.design
    if splitting(it) and (stated.icc is not None or design.cluster_errors):
        yield f"{name}'s subgroup is taken to cut across the clusters. If it is made of whole ones, its power is lower."
    if splitting(it) and stated.block_size:
        yield f"{name}'s subgroup is taken to cut across the blocks. If it is made of whole ones, its power is higher."
    columns = roles.inputs(simulation.population.plan, plan.metrics[it.metric].columns)
    planted = any(stated.columns.get(column, Assumed()).interaction for column in columns)
    if it.interaction and simulation.effect(name) and not planted:
        yield f"No `interaction` is stated for {name}, so its effect may be mere chance among the simulated units."
    if plan.metrics[it.metric].definition.censored:
        counts = simulation.allocation.counts().sum(0)
        sizes = (counts / counts.sum() * simulation.allocation.units)[list(map(design.arms.index, it.arms))]
        chances = [_chance_short(arm, size) for arms in compared for arm, size in zip(arms, sizes, strict=True)]
        if (chance := 1 - np.prod(1 - np.array(chances))) >= 0.01:
            yield (
                f"{name}: in up to {chance:.0%} of studies no unit of some arm is followed to the horizon, and there "
                "is then no estimate. Its power does not count that loss."
            )


def _chance_short(outcomes: Outcomes, units: float) -> float:
    """That none of an arm's units reaches the horizon, where some are censored before it."""
    times = outcomes.event_times
    reaching = outcomes.present & (times.time >= times.horizon)
    return float((1 - reaching.mean()) ** units) if (times.event[~reaching] == 0).any() else 0
