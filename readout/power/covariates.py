"""A hypothesis's covariates in the simulated population, and what blocks leave of any column's variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from readout.analysis.planned import MOST_TERMS
from readout.errors import PlanError, listed
from readout.plan.rehearsal import Rehearsal
from readout.stats.moments import Array, sum_by
from readout.stats.whitening import solved, whitener
from readout.worlds import constraints
from readout.worlds.allocation import Allocation
from readout.worlds.population import Population


@dataclass(frozen=True, eq=False)
class Covariates:
    terms: Array
    """By (unit, term), within blocks and centred. There may be no term."""
    per_draw: float
    """For estimating slopes, how many independent units one assigned unit or cluster is worth."""
    absorbed: float
    """The degrees of freedom between clusters that a slope takes beyond what CR2 restores, which assumes no ICC."""
    overfit: float
    """New units' residual variance over that of the earlier file, which the slopes were fitted to."""

    @classmethod
    def of(cls, population: Population, allocation: Allocation, columns: tuple[str, ...]) -> "Covariates":
        terms = _terms(population, columns)
        if not terms.size:
            return cls(terms, 1, 0, 1)
        terms = within_blocks(population, allocation.stated, terms - terms.mean(0))
        per_draw, absorbed, known, icc = 1.0, 0.0, float(population.distinct), allocation.stated.icc
        if icc is not None:
            # A slope's design effect is 1 + (n − 1) times the product of two ICCs (Scott and Holt 1982).
            per_draw = allocation.cluster_size / (1 + (allocation.cluster_size - 1) * icc * icc)
            absorbed = icc * (1 - icc) * (1 - 1 / allocation.cluster_size)
        elif (clusters := population.clusters) is not None:
            # The inverse of the terms' mean share of variance between clusters: 1 where they describe whole ones.
            sums = sum_by(clusters, terms, 0)
            between = sums.T @ (sums / np.bincount(clusters)[:, None])
            share = np.trace(solved(whitener(terms.T @ terms), between)) / terms.shape[1]
            per_draw = 1 / max(share, len(sums) / len(terms))
            known *= per_draw * len(sums) / len(terms)
        if population.blocks is not None and not allocation.stated.between_blocks:
            known -= (population.blocks.max() + 1) * population.distinct / len(terms)
        return cls(terms, per_draw, absorbed, max(known, 1) / max(known - terms.shape[1], 1))


def _terms(population: Population, columns: tuple[str, ...]) -> Array:
    """As in a study, levels and being missing get indicators, and a missing number is the mean."""
    terms: list[Any] = []
    for name in columns:
        values = constraints.column(population.plan, population.control, name)
        if values.dtype.kind == "f":
            terms += [values.fillna(values.mean()), *([values.isna()] if values.hasnans else [])]
        else:
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            terms += [codes == level for level in range(1, min(len(levels), MOST_TERMS + 2))]
    if len(terms) > MOST_TERMS:
        expected, remedy = f"at most {MOST_TERMS} numeric columns and levels in all", "Adjust for fewer."
        raise PlanError.at(f"the adjustment for {listed(columns)}", expected=expected, found="more", remedy=remedy)
    return np.array(terms, float).reshape(len(terms), len(population.control)).T


def within_blocks(population: Population, stated: Rehearsal, values: Array) -> Array:
    """Values by (unit, variable), less what their blocks explain, which a stratified estimate never sees."""
    if not stated.between_blocks and population.blocks is None:
        return values
    absent = np.asarray(np.isnan(values).any(-1))
    mean, blocks = values[~absent].mean(0), population.blocks
    if stated.between_blocks or blocks is None:
        return np.asarray(mean + np.sqrt(1 - stated.between_blocks) * (values - mean))
    centred = pd.DataFrame(np.where(absent[:, None], np.nan, values - mean))
    assigned = np.arange(len(blocks)) if population.clusters is None else population.clusters
    first = np.unique(assigned[~absent], return_index=True)[1]
    count = np.bincount(blocks[~absent][first], minlength=blocks.max() + 1)[blocks, None]
    # Deviations from a small block's own mean understate its spread.
    left = (centred - centred.groupby(blocks).transform("mean")).to_numpy() * np.sqrt(count / np.maximum(count - 1, 1))
    return np.asarray(mean + np.where(count > 1, left, centred))
