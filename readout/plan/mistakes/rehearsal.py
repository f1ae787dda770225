"""Mistakes in [rehearsal]."""

from collections.abc import Iterator

from readout.errors import listed, nearest
from readout.plan import roles
from readout.plan.base import Mistake
from readout.plan.rehearsal import EFFECTS, Assumed, Rehearsal
from readout.plan.schema import Plan


def mistakes(plan: Plan, rehearsal: Rehearsal) -> Iterator[Mistake]:
    for place, message in _design(plan, rehearsal):
        yield ("rehearsal", *place), message
    for name, assumed in rehearsal.columns.items():
        for keys, message in (_levels if assumed.shares else _column)(plan, name, assumed):
            yield ("rehearsal", "columns", name, *keys), message


def _design(plan: Plan, rehearsal: Rehearsal) -> Iterator[Mistake]:
    design = plan.design
    needs = {
        "clusters": ("`cluster` or `cluster_errors` under [design]", design.error_groups),
        "icc": ("`cluster` under [design]", design.cluster),
        "cluster_size_cv": ("`cluster` under [design]", design.cluster),
        "blocks": ("`block` under [design]", design.block),
        "block_size": ("`block` under [design]", design.block),
        "between_blocks": ("`block` under [design]", design.block),
        "allocation": ('allocation = "unknown" under [design]', design.allocation == "unknown"),
        "looks": ('method = "anytime" under [looks]', plan.looks and plan.looks.method == "anytime"),
    }
    defaults = Rehearsal()
    for key, (need, present) in needs.items():
        if not present and getattr(rehearsal, key) != getattr(defaults, key):
            yield (key,), f"expected it only with {need}. Remove it."
    if rehearsal.blocks and rehearsal.block_size:
        yield ("block_size",), "expected either `blocks` or `block_size`, found both. Keep one."
    if rehearsal.block_size and design.block_allocation:
        yield ("block_size",), "blocks with allocations of their own have names. Give `blocks` instead."
    if rehearsal.allocation and set(rehearsal.allocation) != set(design.arms):
        found = listed(rehearsal.allocation)
        yield ("allocation",), f"expected a weight for each of {listed(design.arms)}, found {found}."


def _covariates(plan: Plan) -> list[str]:
    """The columns that the plan reads or makes, and that are fixed before assignment."""
    known, outcomes = [*roles.to_read(plan), *plan.derived, *roles.event_columns(plan)], roles.outcomes(plan)
    return [name for name in known if name not in outcomes]


def _levels(plan: Plan, name: str, assumed: Assumed) -> Iterator[Mistake]:
    documented = plan.columns[name].levels if name in plan.columns else None
    if name in roles.design_columns(plan):
        yield (), f'"{name}" is part of the design. Give the weights of blocks as `blocks` under [rehearsal].'
    elif name not in (known := _covariates(plan)):
        expected = "expected a column that the plan reads and that is fixed before assignment"
        yield (), f'{expected}, found "{name}". {nearest(name, known)}'
    elif documented and (strays := [it for it in assumed.shares if it not in documented]):
        yield ("shares",), f"expected only its `levels`, found {listed(strays)}. {nearest(strays[0], documented)}"


def _time_to_event(plan: Plan, name: str, assumed: Assumed) -> Iterator[Mistake]:
    if event := next((it.event for it in plan.metrics.values() if it.time == name), None):
        yield (), f'"{name}" is the time of an event. Give `rate` and `hazard_ratio` for "{event}" in its place.'
    times = {it.time for it in plan.metrics.values() if it.event == name}
    if not times:
        for key in (key for key in ("hazard_ratio", "censored") if getattr(assumed, key)):
            yield (key,), "expected it only for the `event` of a time-to-event metric. Remove it."
        return
    for key in (key for key in ("effect", "lift") if getattr(assumed, key) is not None):
        yield (key,), f'"{name}" is an event with a time, so its effect is a `hazard_ratio`. Give that instead.'
    if assumed.rate in (0, 1):
        yield ("rate",), "expected a risk by the horizon above 0 and below 1. Change it."
    if assumed.censored and not times.isdisjoint(roles.event_columns(plan)):
        yield ("censored",), "a window of events follows every unit to its end, so none is censored. Remove this."
    ratios = [it for by in assumed.interaction.values() for it in (by.values() if isinstance(by, dict) else [by])]
    if min(ratios, default=1) <= 0:
        yield ("interaction",), "expected factors above 0, which multiply the hazard ratio. Change them."


def _column(plan: Plan, name: str, assumed: Assumed) -> Iterator[Mistake]:
    types = roles.to_read(plan)
    made = [name for name, rule in plan.derived.items() if not (rule.cross or rule.cases)]
    numeric = [name for name, kind in types.items() if kind in ("number", "auto")] + made + roles.event_columns(plan)
    if name not in numeric:
        hint = f'It is a metric: name its column, "{plan.metrics[name].columns[0]}".' if name in plan.metrics else ""
        hint = "For a column of text, give `shares`." if name in types else hint
        yield (), f'expected a numeric column that the plan reads, found "{name}". {hint or nearest(name, numeric)}'
        return
    yield from _time_to_event(plan, name, assumed)
    for other in assumed.interaction:
        if other not in (known := _covariates(plan)):
            expected = "expected a column that the plan reads and that is fixed before assignment"
            yield ("interaction",), f'{expected}, found "{other}". {nearest(other, known)}'
    for other in assumed.correlation:
        if other == name or other not in numeric:
            advice = nearest(other, [column for column in numeric if column != name])
            yield ("correlation",), f'expected another numeric column that the plan reads, found "{other}". {advice}'
    if assumed.mean is not None and name in roles.binary(plan):
        yield ("mean",), f'"{name}" is 0 or 1. Give `rate` in place of `mean` and `sd`.'
    if assumed.missing and name in roles.required(plan):
        yield ("missing",), f'an empty cell in "{name}" halts this plan. Give its metric `missing`, or remove this.'
    for key in EFFECTS:
        given = getattr(assumed, key)
        if given is not None and name not in roles.outcomes(plan):
            yield (key,), f'"{name}" is fixed before assignment, so no treatment can change it. Remove this.'
        for arm in given if isinstance(given, dict) else ():
            if arm not in (treatments := plan.design.treatments):
                yield (key,), f'expected one of the plan\'s treatments, found "{arm}". {nearest(arm, treatments)}'
