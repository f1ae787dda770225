"""One data set drawn from a population, as the tables that its plan reads."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from readout.data.files import HOLDOUT_TABLE
from readout.errors import PlanError
from readout.plan import roles
from readout.plan.columns import EventColumn, Events, in_words
from readout.plan.schema import Plan
from readout.stats.moments import Array
from readout.worlds import constraints
from readout.worlds.allocation import Allocation, apportioned
from readout.worlds.placeholders import START, options
from readout.worlds.population import Population

MOST_CROSSED_BLOCKS = 100


def tables(population: Population, allocation: Allocation) -> dict[str, pd.DataFrame]:
    """By the name of the plan's section that describes each."""
    plan, rng = population.plan, np.random.default_rng([population.plan.seed, 1])
    rows = _units(population, allocation, rng)
    found = {f"events.{name}": _log(plan, events, rows) for name, events in plan.events.items()}
    if targeting := plan.targeting:
        holdout, cluster = targeting.holdout, plan.design.cluster
        group = pd.factorize(rows[cluster])[0] if cluster else np.arange(len(rows))
        held = (rng.permutation(group.max() + 1) < holdout.share * (group.max() + 1))[group]
        if holdout.column:
            rows[holdout.column] = held.astype(float)
        if holdout.path:
            found[HOLDOUT_TABLE], rows = rows[held], rows[~held]
    return {"data": rows, **found}


def _units(population: Population, allocation: Allocation, rng: Generator) -> pd.DataFrame:
    plan, design = population.plan, population.plan.design
    counts = allocation.counts(most=allocation.block_count)
    block, arm = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    if design.cluster:
        picks, owner = _clustered(population, allocation, rng)
        owner = np.unique(owner, return_inverse=True)[1]
    else:
        picks, owner = _picks(len(population.control), len(arm), rng), np.arange(len(arm))
    parts = [population.arms[name].take(picks[arm[owner] == at]) for at, name in enumerate(design.arms)]
    owner = owner[np.argsort(arm[owner], kind="stable")]
    rows = pd.concat(parts, ignore_index=True)
    if design.block:
        named = len(allocation.blocks) == len(counts)
        rows[design.block] = pd.array(list(allocation.blocks), "str").take(block[owner]) if named else block[owner] + 1
    if design.cluster:
        rows[design.cluster] = owner + 1
    if design.cluster_errors not in (None, design.block):
        # Clusters cross a few large blocks. Among many, they hold whole blocks or lie within one.
        spread = rng.permutation(len(rows))
        if len(counts) >= min(allocation.clusters, MOST_CROSSED_BLOCKS):
            spread = block[owner] + len(counts) * (spread % -(-allocation.clusters // len(counts)))
        rows[design.cluster_errors] = spread % allocation.clusters + 1
    if plan.targeting and (truth := plan.targeting.truth):
        name = plan.metrics[plan.targeting.metric].columns[0]
        treated, control = (population.arms[it] for it in (design.treatments[0], design.control))
        rows[truth.effect] = (
            constraints.column(plan, treated, name).mean() - constraints.column(plan, control, name).mean()
        )
    rows = rows.take(rng.permutation(len(rows))).reset_index(drop=True)
    if plan.data.unit:
        rows[plan.data.unit] = np.arange(1, len(rows) + 1)
    return rows


def _picks(size: int, count: int, rng: Generator) -> Array:
    """No unit comes twice until all have come once."""
    return np.concatenate([rng.permutation(size) for _ in range(-(-count // size))])[:count]


def _clustered(population: Population, allocation: Allocation, rng: Generator) -> tuple[Array, Array]:
    """Each unit's row of the population, and its cluster. The clusters' sizes add up to the planned units."""
    count, real = allocation.clusters, population.clusters
    if real is not None and allocation.stated.icc is None:
        members, have = np.argsort(real, kind="stable"), np.bincount(real)
        drawn = _picks(len(have), count, rng)
        sizes = 1 + apportioned(allocation.units - count, have[drawn] - 1 + 1e-9)
        starts, kinds = (np.cumsum(have) - have)[drawn], have[drawn]
    else:
        sizes = allocation.cluster_sizes(count, rng)
        kinds = allocation.independent_units(sizes, rng)
        members, starts = _picks(len(population.control), int(kinds.sum()), rng), np.cumsum(kinds) - kinds
    owner = np.repeat(np.arange(count), sizes)
    return members[starts[owner] + np.arange(len(owner)) % kinds[owner]], owner


def _log(plan: Plan, events: Events, rows: pd.DataFrame) -> pd.DataFrame:
    """Events at the moment of assignment that add up to each unit's columns. Rules with one `where` share events."""
    types, unit = roles.to_read_of_events(plan, events), events.unit or plan.data.unit or ""
    kinds: dict[str, dict[str, EventColumn]] = {}
    for name, rule in events.columns.items():
        kinds.setdefault(in_words(rule.where or []), {})[name] = rule
    parts, counted = [], np.zeros(len(rows), np.int64)
    # A rule with no `where` comes last, since it also counts every other rule's events.
    for words, columns in sorted(kinds.items(), reverse=True):
        values = {name: rows[name].fillna(0).to_numpy() for name in columns}
        tallies = [values[name] if rule.take == "count" else values[name] != 0 for name, rule in columns.items()]
        count = np.maximum(np.max(tallies, axis=0).astype(np.int64) - (0 if words else counted), 0)
        count = np.maximum(count, np.any([0 * count, *(values[name] for name, it in columns.items() if it.of)], axis=0))
        owner = np.repeat(np.arange(len(rows)), count)
        part = pd.DataFrame(_template(plan, events, types, words), index=range(len(owner)))
        part[unit] = rows[plan.data.unit].to_numpy()[owner]
        if events.time:
            part[events.time] = rows[plan.data.assigned_at].to_numpy()[owner] if plan.data.assigned_at else START
        for name, rule in columns.items():
            if rule.of:
                part[rule.of] = (rows[name].to_numpy() / np.maximum(count, 1))[owner]
        parts.append(part)
        counted += count
    return pd.concat(parts, ignore_index=True)


def _template(plan: Plan, events: Events, types: dict[str, Any], words: str) -> dict[str, Any]:
    """Cells for an event that meets the `where` of these words, and as few others as can be."""
    wheres = {in_words(rule.where): rule.where for rule in events.columns.values() if rule.where}
    conditions, rng = [it for where in wheres.values() for it in where], np.random.default_rng(0)
    choices = {it.column: options(it.column, types[it.column], conditions) for it in conditions}
    tries = pd.DataFrame({name: it.take(rng.integers(0, len(it), 2_000)) for name, it in choices.items()})
    cells: dict[str, Any] = {name: 0.0 for name, kind in types.items() if kind == "number"}
    if not wheres:
        return cells
    plain = plan.model_copy(update={"derived": {}})
    met = {key: constraints.breaking(plain, tries, [constraints.matching(key, where)]) for key, where in wheres.items()}
    if words and not met[words].any():
        remedy = "Check that its conditions can all hold at once."
        raise PlanError.at("[events]", expected=f"an event where {words}", found="none to simulate", remedy=remedy)
    best = int(np.argmax(met.get(words, 0) * (len(met) + 1) - np.sum(list(met.values()), axis=0)))
    return cells | {name: tries[name].iloc[best] for name in choices}
