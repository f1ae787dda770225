"""The simulated units that a hypothesis is about: all, a subgroup, or each level of a moderator."""

from dataclasses import dataclass

import numpy as np

from readout.plan import roles
from readout.plan.inference import Hypothesis
from readout.power.cells import LARGE_BLOCK
from readout.stats.moments import Array
from readout.worlds import constraints
from readout.worlds.allocation import Allocation
from readout.worlds.placeholders import splitting
from readout.worlds.population import Population, named_blocks

# Under this many units of the population, a subgroup's mean and variance are mostly chance.
FEWEST_MEMBERS = 100


class NoPowerError(Exception):
    """Why a rehearsal has no true figure for a hypothesis, and what would give it one."""


@dataclass(frozen=True, eq=False)
class Subgroup:
    members: Array
    """By unit of the population."""
    moderator: Array | None = None
    """By unit, centred, where it is the slope on this that the arms are compared in."""


def subgroups(population: Population, allocation: Allocation, it: Hypothesis) -> list[Subgroup]:
    """Those that are fitted apart. Of two, the hypothesis is about the first less the second."""
    plan, rows = population.plan, population.control
    members = constraints.holding(plan, rows, it.where) if it.where else np.ones(len(rows), bool)
    if not splitting(it):
        return [Subgroup(members)]
    _check_design(population, allocation, it)
    found = _across(population, allocation, it, members) if it.interaction else [Subgroup(members)]
    if min(part.members.sum() for part in found) < FEWEST_MEMBERS:
        raise NoPowerError("almost no simulated unit is in its subgroup. Check what [rehearsal] says of its columns.")
    return found


def _check_design(population: Population, allocation: Allocation, it: Hypothesis) -> None:
    """A replication spreads a subgroup over the blocks and clusters at random."""
    plan, design, stated = allocation.plan, allocation.plan.design, allocation.stated
    read = set(roles.inputs(plan, splitting(it))) & set(roles.design_columns(plan))
    special = design.error_groups or design.block_allocation or stated.block_size or population.blocks is not None
    if read - {design.block} or (read and special):
        raise NoPowerError("it picks whole blocks or clusters. Rehearse each group of them as a study of its own.")
    if read and list(allocation.blocks) != list(named_blocks(plan, stated)):
        raise NoPowerError("it picks blocks, so `blocks` under [rehearsal] must give each one's weight by name.")
    if it.interaction and stated.icc is not None:
        why = "its power turns on how the column varies within clusters, which `icc` does not say"
        raise NoPowerError(f"{why}. Rehearse from an `earlier` file that has the clusters, with no `icc`.")


def _across(population: Population, allocation: Allocation, it: Hypothesis, members: Array) -> list[Subgroup]:
    plan, name = population.plan, it.interaction or ""
    column = constraints.column(plan, population.control, name)
    numeric, levels = column.dtype.kind == "f", sorted(column.dropna().unique())
    if not numeric and name in plan.columns and (documented := plan.columns[name].levels):
        levels = [level for level in documented if level in levels]
    if len(levels) < 2 or (len(levels) > 2 and not numeric):
        raise NoPowerError(f'"{name}" needs two levels, or numbers, and its simulated values are neither.')
    values = (column if len(levels) > 2 else column == levels[1]).to_numpy(float)
    if len(levels) == 2 and it.adjustment != "additive":
        return [Subgroup(members & (values == level)) for level in (1, 0)]
    if not plan.metrics[it.metric].definition.unit_average or plan.design.block_allocation:
        raise NoPowerError("a slope is rehearsed only for a mean over units, under one allocation in all blocks.")
    if (allocation.stated.block_size or LARGE_BLOCK) < LARGE_BLOCK:
        raise NoPowerError(f'in small blocks, the power of a slope turns on how "{name}" varies within them.')
    if len(np.unique(values[members])) < 2:
        raise NoPowerError(f'"{name}" does not vary in its subgroup.')
    return [Subgroup(members, values - values[members].mean())]
