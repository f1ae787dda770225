"""Mistakes in [rehearsal]."""

from collections.abc import Iterator

from readout.errors import listed, nearest
from readout.plan import roles
from readout.plan.base import Mistake
from readout.plan.rehearsal import Assumed, Rehearsal
from readout.plan.schema import Plan


def mistakes(plan: Plan, rehearsal: Rehearsal) -> Iterator[Mistake]:
    for place, message in _design(plan, rehearsal):
        yield ("rehearsal", *place), message
    for name, assumed in rehearsal.columns.items():
        for keys, message in _column(plan, name, assumed):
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
    for key, (need, present) in needs.items():
        if not present and getattr(rehearsal, key) != Rehearsal.model_fields[key].get_default(
            call_default_factory=True
        ):
            yield (key,), f"expected it only with {need}. Remove it."
    if rehearsal.blocks and rehearsal.block_size:
        yield ("block_size",), "expected either `blocks` or `block_size`, found both. Keep one."
    if rehearsal.block_size and design.block_allocation:
        yield ("block_size",), "blocks with allocations of their own have names. Give `blocks` instead."
    if rehearsal.allocation and set(rehearsal.allocation) != set(design.arms):
        found = listed(rehearsal.allocation)
        yield ("allocation",), f"expected a weight for each of {listed(design.arms)}, found {found}."


def _column(plan: Plan, name: str, assumed: Assumed) -> Iterator[Mistake]:
    types = roles.to_read(plan)
    made = [name for name, rule in plan.derived.items() if not (rule.cross or rule.cases)]
    numeric = [name for name, kind in types.items() if kind in ("number", "auto")] + made + roles.event_columns(plan)
    if name not in numeric:
        hint = f'It is a metric: name its column, "{plan.metrics[name].columns[0]}".' if name in plan.metrics else ""
        yield (), f'expected a numeric column that the plan reads, found "{name}". {hint or nearest(name, numeric)}'
        return
    for other in assumed.correlation:
        if other == name or other not in numeric:
            advice = nearest(other, [column for column in numeric if column != name])
            yield ("correlation",), f'expected another numeric column that the plan reads, found "{other}". {advice}'
    if assumed.mean is not None and name in roles.binary(plan):
        yield ("mean",), f'"{name}" is 0 or 1. Give `rate` in place of `mean` and `sd`.'
    if assumed.missing and name in roles.required(plan):
        yield ("missing",), f'an empty cell in "{name}" halts this plan. Give its metric `missing`, or remove this.'
    for key in ("effect", "lift"):
        given = getattr(assumed, key)
        if given is not None and name not in roles.outcomes(plan):
            yield (key,), f'"{name}" is fixed before assignment, so no treatment can change it. Remove this.'
        for arm in given if isinstance(given, dict) else ():
            if arm not in (treatments := plan.design.treatments):
                yield (key,), f'expected one of the plan\'s treatments, found "{arm}". {nearest(arm, treatments)}'
