"""How many units or clusters a rehearsal's design gives each arm, in each block."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from readout.errors import PlanError
from readout.plan.rehearsal import Rehearsal
from readout.plan.schema import Plan
from readout.stats.moments import Array
from readout.worlds.population import Population, named_blocks


def planned_units(plan: Plan, stated: Rehearsal) -> int | None:
    return stated.units or (plan.looks and plan.looks.units) or plan.gates.rows or plan.gates.min_units


def apportioned(total: Array | int, weights: Array) -> Array:
    """Whole numbers along the last axis, in proportion to the weights, that add up to the total."""
    ends = np.cumsum(weights, -1) / weights.sum(-1, keepdims=True) * np.asarray(total)[..., None]
    return np.asarray(np.diff(np.floor(ends + 0.5 + 1e-9), prepend=0), np.int64)


@dataclass(frozen=True)
class Allocation:
    """A design at one sample size."""

    plan: Plan
    stated: Rehearsal
    units: int
    cluster_size: float
    """On average. 1 where the design has no clusters."""
    blocks: dict[str, float]
    """Each one's weight. With a `block_size`, one entry stands for them all."""

    @classmethod
    def of(cls, population: Population, stated: Rehearsal, groups: int | None) -> "Allocation":
        """`groups` is the number of clusters in the earlier file."""
        plan = population.plan
        usual = population.distinct / groups if groups else 1
        units = planned_units(plan, stated) or round((stated.clusters or 0) * usual) or population.distinct
        size = units / stated.clusters if stated.clusters else usual
        blocks = named_blocks(plan, stated) if not stated.block_size else {}
        if isinstance(stated.blocks, int):
            unnamed = (str(at) for at in range(1, stated.blocks + 1) if str(at) not in blocks)
            blocks = dict.fromkeys([*blocks, *unnamed][: stated.blocks], 1.0)
        elif population.blocks is not None and not blocks and not stated.block_size:
            first = np.unique(population.clusters, return_index=True)[1] if population.clusters is not None else None
            sizes = np.bincount(population.blocks if first is None else population.blocks[first])
            sizes = sizes[: round(len(sizes) * population.distinct / len(population.blocks))]
            if len(sizes) > 1 and sizes.min() == sizes.max() <= 2 * len(plan.design.arms):
                stated = stated.model_copy(update={"block_size": int(sizes[0])})
            else:
                blocks = {str(at): float(size) for at, size in enumerate(sizes, 1)}
        found = cls(plan, stated, units, size, blocks or {"1": 1.0})
        found._check()
        return found

    def _check(self) -> None:
        things = "clusters" if self.plan.design.cluster else "units"
        if self.cluster_size < 1:
            expected, found = f"at most {self.units:,} clusters, one a unit", f"{self.stated.clusters:,}"
            raise PlanError.at("[rehearsal]", expected=expected, found=found, remedy="Change `clusters` or `units`.")
        counts = self.counts()
        if counts.sum(0).min() < 2 or not (counts.min(1) > 0).any():
            expected = f"at least two {things} in each arm, and a block with every arm in it"
            found, remedy = f"{self.assigned:,} in all", f"Raise `{things}`, or make the blocks larger."
            raise PlanError.at("[rehearsal]", expected=expected, found=found, remedy=remedy)

    def at(self, units: float) -> "Allocation":
        """The same design at about another size: more clusters or pairs, not larger ones."""
        step = (self.stated.block_size or 1) * (self.cluster_size if self.plan.design.cluster else 1)
        return replace(self, units=round(max(round(units / step), 1) * step))

    def thinned(self, units: int) -> "Allocation":
        """With this many units, in as many clusters where those are large."""
        return replace(self, units=units, cluster_size=max(units / self.clusters, min(self.cluster_size, 20)))

    @property
    def clusters(self) -> int:
        return max(round(self.units / self.cluster_size), 1)

    @property
    def assigned(self) -> int:
        return self.clusters if self.plan.design.cluster else self.units

    @property
    def block_count(self) -> int:
        return max(self.assigned // self.stated.block_size, 1) if self.stated.block_size else len(self.blocks)

    def probabilities(self) -> Array:
        """The assignment probabilities, by (entry of `blocks`, arm)."""
        design = self.plan.design
        assumed = np.array([self.stated.allocation.get(arm, 1.0) for arm in design.arms])
        usual = list(shares.values()) if (shares := design.shares()) else assumed / assumed.sum()
        found = np.tile(usual, (len(self.blocks), 1))
        for at, name in enumerate(self.blocks if design.block_allocation else ()):
            if name in design.block_allocation:
                found[at] = list((design.shares(name) or {}).values())
        return found

    def counts(self, most: int = 1_000) -> Array:
        """By (block, arm). Blocks of a fixed size are listed up to `most` of them, and beyond that as one."""
        if self.stated.block_size and self.block_count <= most:
            sizes = apportioned(self.assigned, np.ones(self.block_count))
        else:
            sizes = apportioned(self.assigned, np.array(list(self.blocks.values())))
        # Each block's remainder starts where the last one's ended, so that odd blocks favour no arm.
        shares = np.broadcast_to(self.probabilities(), (len(sizes), len(self.plan.design.arms)))
        ends = np.cumsum(np.cumsum(shares, 1) / shares.sum(1, keepdims=True) * sizes[:, None], 0)
        reached = np.diff(np.floor(ends + 0.5 + 1e-7), axis=0, prepend=0)
        return np.diff(np.maximum.accumulate(reached, 1), prepend=0).astype(np.int64)

    def cluster_sizes(self, count: int, rng: Generator) -> Array:
        """Lognormal, with the stated mean and spread. No cluster is empty."""
        sigma = np.sqrt(np.log1p(self.stated.cluster_size_cv**2))
        weights = np.exp(sigma * rng.normal(size=count))
        return np.asarray(1 + apportioned(round(count * (self.cluster_size - 1)), weights))

    def independent_units(self, sizes: Array, rng: Generator) -> Array:
        """Each cluster's effective size: n over the design effect, 1 + (n − 1) ICC (Kish 1965).

        It is rounded at random, so that the variance of the cluster's mean is right on average.
        """
        effective = sizes / (1 + (sizes - 1) * (self.stated.icc or 0))
        fewer = np.floor(effective + 1e-9)
        chance = (1 / fewer - 1 / effective) * fewer * (fewer + 1)
        return np.asarray(fewer + (rng.random(len(sizes)) < chance)).astype(np.int64)
