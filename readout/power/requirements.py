"""What a plan must assume before it can be rehearsed, as the lines to add."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from readout.errors import PlanError
from readout.plan import roles
from readout.plan.rehearsal import Assumed, Rehearsal
from readout.plan.schema import Plan
from readout.plan.spellings import toml_key
from readout.worlds.allocation import planned_units
from readout.worlds.assumed_columns import shape_of
from readout.worlds.placeholders import options, subgroup_columns
from readout.worlds.population import as_simulated, column_types, named_blocks, timed_events

# What to write, and what it means.
Line = tuple[str, str]


def check(plan: Plan, earlier: pd.DataFrame | None) -> Rehearsal:
    stated, had = plan.rehearsal or Rehearsal(), set() if earlier is None else set(earlier.columns)
    tables = {
        "[rehearsal]": list(_design(plan, stated, had)),
        "[rehearsal.columns]": [line for of in (_columns, _subgroups) for line in of(as_simulated(plan), stated, had)],
    }
    if not any(tables.values()):
        return stated
    text = ["plan.toml states too little to rehearse. Add these lines, with your own figure for each N:"]
    for table, lines in tables.items():
        text += ["", table, *(f"{line}  # {meaning}" for line, meaning in lines)] if lines else []
    if stated.earlier:
        text += ["", f'Or add the columns to "{stated.earlier}".']
    else:
        text += ["", 'Or draw the units from a file of earlier ones: earlier = "last_month.csv" under [rehearsal].']
    raise PlanError("\n".join(text))


def _design(plan: Plan, stated: Rehearsal, had: set[str]) -> Iterator[Line]:
    design = plan.design
    if not (planned_units(plan, stated) or had):
        yield "units = N", f"the {plan.display.units} in all arms together"
    if design.error_groups and not (stated.clusters or design.error_groups in had):
        yield "clusters = N", f"how many values of {design.error_groups} there will be"
    if design.cluster and stated.icc is None and design.cluster not in had:
        yield "icc = N", f"the correlation of two {plan.display.units} of one {design.cluster}, such as 0.05"
    if design.block and not (stated.blocks or stated.block_size or named_blocks(plan, stated) or design.block in had):
        yield "blocks = N", f"how many values of {design.block} there will be; or block_size = 2 for pairs"


def _columns(plan: Plan, stated: Rehearsal, had: set[str]) -> Iterator[Line]:
    had = had | {name for name, it in stated.columns.items() if it.described}
    received = [it.received for it in plan.hypotheses.values() if it.received]
    measured = [name for metric in plan.metrics.values() for name in metric.columns]
    ratios = {it.numerator: it.denominator for it in plan.metrics.values() if it.denominator}
    outcomes = roles.outcomes(plan)
    timed = timed_events(plan)
    for event, (time, horizon) in timed.items():
        described = stated.columns.get(event, Assumed()).described
        if not (described or set(roles.inputs(plan, [time, event])) <= had):
            meaning = f"the risk by {horizon:g} in {plan.design.control}, and the change that treatment makes"
            yield f"{toml_key(event)} = {{ rate = N, hazard_ratio = N }}", meaning
    done = {*timed, *(it.time for it in plan.metrics.values())}
    for name in dict.fromkeys(it for it in [*measured, *received, *stated.columns] if it not in done):
        it, key, other = stated.columns.get(name, Assumed()), toml_key(name), ratios.get(name)
        binary = shape_of(plan, name, it) == "binary"
        figures = "rate = N" if binary else "mean = N, sd = N"
        link = f", correlation = {{ {toml_key(other)} = N }}" if other else ""
        if not set(roles.inputs(plan, [name])) <= had:
            effect = ", effect = N" if name in outcomes and name not in ratios.values() else ""
            change = ", and the change that treatment makes" if effect else ""
            meaning = "the share of 1s" if binary else "over all units"
            yield f"{key} = {{ {figures}{link}{effect} }}", f"{meaning} in {plan.design.control}{change}"
        elif it.mean is not None and it.sd is None and shape_of(plan, name, it) != "count":
            yield f"{key} = {{ ..., sd = N }}", "its standard deviation over all units"
        elif other and it.described and not linked(stated, name, other):
            yield f"{key} = {{ ...{link} }}", "a ratio's precision turns on it"


def _subgroups(plan: Plan, stated: Rehearsal, had: set[str]) -> Iterator[Line]:
    """How large a subgroup is, or how widely a moderator varies, decides its power."""
    had = had | {*stated.columns, *roles.design_columns(plan)}
    moderators = [name for it in stated.columns.values() for name in it.interaction]
    types, conditions = column_types(plan), list(roles.conditions(plan))
    for name in roles.inputs(plan, [*subgroup_columns(plan), *moderators]):
        if name in had:
            continue
        key, found = toml_key(name), options(name, types[name], conditions, plan.columns.get(name))
        if found.dtype.kind == "f":
            meaning = "or { rate = N } if it is 0 or 1, or { shares = { LEVEL = N, LEVEL = N } }"
            yield f"{key} = {{ mean = N, sd = N }}", f"for a subgroup or an interaction; {meaning}"
        else:
            levels = np.datetime_as_string(found[[0, 28]], "D") if found.dtype.kind == "M" else found.dropna()
            shares = ", ".join(f"{toml_key(str(level))} = N" for level in levels)
            yield f"{key} = {{ shares = {{ {shares} }} }}", "each value's share, for a subgroup or an interaction"


def linked(stated: Rehearsal, first: str, second: str) -> bool:
    one, other = (stated.columns.get(name, Assumed()) for name in (first, second))
    return second in one.correlation or first in other.correlation
