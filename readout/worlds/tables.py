"""One data set drawn from a population, as the tables that its plan reads."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from readout.data.files import HOLDOUT_TABLE
from readout.stats.moments import Array
from readout.worlds import constraints
from readout.worlds.allocation import Allocation, apportioned
from readout.worlds.logs import event_log
from readout.worlds.population import Population

MOST_CROSSED_BLOCKS = 100


def tables(population: Population, allocation: Allocation) -> dict[str, pd.DataFrame]:
    """By the name of the plan's section that describes each."""
    plan, rng = population.plan, np.random.default_rng([population.plan.seed, 1])
    rows = _units(population, allocation, rng)
    found = {f"events.{name}": event_log(plan, events, rows) for name, events in plan.events.items()}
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
