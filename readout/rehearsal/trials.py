"""The plan's hypotheses on many simulated studies: their limits, and which are rejected."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from readout.analysis.effects import contrast_of
from readout.plan.schema import Plan
from readout.rehearsal.cells import Cells
from readout.rehearsal.fitting import Replications
from readout.rehearsal.pools import Pool, covariate_terms
from readout.stats.fits import Fit, p_value
from readout.stats.moments import Array
from readout.stats.multiplicity import CORRECTIONS
from readout.worlds.allotment import Allotment
from readout.worlds.population import Population

CHUNK = 2_000


@dataclass(frozen=True)
class Readings:
    """One hypothesis, by (look, replication). NaN is what could not be estimated."""

    estimate: Array
    lower: Array
    upper: Array
    family_lower: Array
    family_upper: Array
    """The simultaneous limits where a study gives them, and else the plain ones."""
    p: Array


def _clear_of_zero(lower: Array, upper: Array, side: int) -> Array:
    return np.asarray(((lower > 0) & (side >= 0)) | ((upper < 0) & (side <= 0)))


class Trials:
    def __init__(self, plan: Plan, population: Population, allotment: Allotment) -> None:
        self.plan, self.population, self.allotment, self.stated = plan, population, allotment, allotment.stated
        anytime = [(at + 1) / self.stated.looks for at in range(self.stated.looks)]
        self.looks = (plan.looks.at or anytime) if plan.looks else [1.0]
        self._terms = cache(lambda columns: covariate_terms(population, list(columns)) if columns else None)
        self._pool = cache(self._make_pool)
        self.assumed = cache(lambda name, units: self.read(name, self.pools(name), units))
        for it in plan.hypotheses.values():
            self._terms(tuple(it.adjust))  # too many are refused before anything runs

    def _make_pool(self, metric: str, adjust: tuple[str, ...], arm: str) -> Pool:
        at = self.plan.design.arms.index(arm)
        return Pool.of(self.population, self.allotment, self.plan.metrics[metric], at, self._terms(adjust))

    def pools(self, name: str) -> tuple[Pool, Pool]:
        it = self.plan.hypotheses[name]
        return self._pool(it.metric, tuple(it.adjust), it.treatment), self._pool(it.metric, tuple(it.adjust), it.versus)

    def effect(self, name: str) -> float:
        treated, other = self.pools(name)
        effect = treated.level - other.level
        # Two columns planted to one mean differ by rounding.
        return 0.0 if abs(effect) <= 1e-12 * abs(other.level) else effect

    def without_effect(self, name: str) -> Readings:
        it = self.plan.hypotheses[name]
        control = self._pool(it.metric, tuple(it.adjust), self.plan.design.control)
        first, second = (control.as_arm(pool.arm) for pool in self.pools(name))
        return self.read(name, (first, second), self.allotment.units)

    def read(self, name: str, pools: tuple[Pool, Pool], units: int) -> Readings:
        plan, it = self.plan, self.plan.hypotheses[name]
        allotment = self.allotment if units == self.allotment.units else self.allotment.at(units)
        cells, family = Cells.of(allotment, self.looks), len(plan.family(it.family))
        joint = family if family > 1 and (plan.looks or name in plan.deciding.values()) else 1
        chunks = []
        for chunk, done in enumerate(range(0, self.stated.replications, CHUNK)):
            count, looks = min(CHUNK, self.stated.replications - done), []
            for look, fit in enumerate(
                Replications(it, pools, self._terms(tuple(it.adjust)), cells, count, chunk).fits()
            ):
                shares = tuple(self.looks[: look + 1])
                own, shared = (contrast_of(plan, name, plan.alpha / by, shares) for by in (1, joint))
                limits = fit.limits(own.alpha)
                p = np.full(count, np.nan) if plan.looks else self._p_values(name, fit, own.side)
                p = np.where(np.isfinite(limits).all(0), p, np.nan)
                looks.append([fit.estimate, *limits, *(fit.limits(shared.alpha) if joint > 1 else limits), p])
            chunks.append(np.array(looks))
        return Readings(*np.concatenate(chunks, -1).swapaxes(0, 1))

    def _p_values(self, name: str, fit: Fit, side: int) -> Array:
        """A quantile's take a search each, so they are only placed among the levels that a correction can test."""
        if self.plan.hypotheses[name].method != "order-statistic":
            return p_value(fit, side)
        count, p = len(self.rivals(name)), np.ones_like(fit.estimate)
        shares = {share for rank in range(1, count + 1) for share in (1 / rank, rank / count)}
        for level in self.plan.alpha * np.array(sorted(shares, reverse=True)):
            p = np.where(_clear_of_zero(*fit.limits(min(level * (1 + abs(side)), 0.99)), side), level * (1 - 1e-9), p)
        return p

    def side(self, name: str) -> int:
        return contrast_of(self.plan, name, self.plan.alpha, tuple(self.looks)).side

    def rivals(self, name: str) -> list[str]:
        """The hypotheses whose p-values bear on this one's, and itself."""
        return (not self.plan.looks and self.plan.family(self.plan.hypotheses[name].family)) or [name]

    def rejected(self, name: str, readings: dict[str, Readings]) -> Array:
        """By replication, at any look. `readings` holds the hypothesis's rivals."""
        plan, own, side = self.plan, readings[name], self.side(name)
        if plan.looks:
            return np.asarray(_clear_of_zero(own.family_lower, own.family_upper, side).any(0))
        rivals, p = self.rivals(name), own.p[0]
        if len(rivals) > 1:
            correct = CORRECTIONS[plan.families[plan.hypotheses[name].family].correction]
            p = correct(np.stack([readings[it].p[0] for it in rivals], -1))[:, rivals.index(name)]
        return np.asarray(p <= plan.alpha)

    def worst_harm(self, name: str, own: Readings) -> Array:
        """By replication, the harm that a guardrail's limits still allow, at its best look."""
        plan, joint = self.plan, self.plan.decision.bounds == "simultaneous"
        lower, upper = (own.family_lower, own.family_upper) if joint else (own.lower, own.upper)
        harm = -lower if plan.metrics[plan.hypotheses[name].metric].direction > 0 else upper
        return np.asarray(np.where(np.isnan(harm), np.inf, harm).min(0))

    def succeeded(self, name: str, units: int, own: Readings | None = None) -> Array:
        """By replication: rejected, or for a guardrail shown safe. The other hypotheses have their assumed effects."""
        own = own or self.assumed(name, units)
        if (margin := self.plan.hypotheses[name].harm_margin) is not None:
            return np.asarray(self.worst_harm(name, own) < margin)
        return self.rejected(name, {it: own if it == name else self.assumed(it, units) for it in self.rivals(name)})
