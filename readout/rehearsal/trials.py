"""The plan's hypotheses on many simulated studies: their limits, and which are rejected."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from readout.analysis import rules
from readout.analysis.questions import Question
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
# Hypotheses whose p-values bear on each other: a family, or one alone.
Rivals = tuple[str, ...]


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


class Trials:
    """It remembers only as much as one set of rivals needs, so ask about `groups` in their order."""

    def __init__(self, plan: Plan, population: Population, allotment: Allotment) -> None:
        self.plan, self.population, self.allotment, self.stated = plan, population, allotment, allotment.stated
        anytime = [(at + 1) / self.stated.looks for at in range(self.stated.looks)]
        self.looks = (plan.looks.at or anytime) if plan.looks else [1.0]
        families = {} if plan.looks else {family: tuple(plan.family(family)) for family in plan.families}
        self.rivals = {name: families.get(it.family) or (name,) for name, it in plan.hypotheses.items()}
        self.groups = sorted(dict.fromkeys(self.rivals.values()), key=lambda names: self._read_by(names[0]))
        self._terms = cache(lambda columns: covariate_terms(population, list(columns)) if columns else None)
        self._sharing = cache(lambda name: rules.family_size(plan, name))
        self._cells = lru_cache(8)(lambda units: Cells.of(self._at(units), self.looks))
        self._pools = lru_cache(max(len(set(map(self._read_by, it))) for it in self.groups))(self._make_pools)
        self.assumed = lru_cache(max(map(len, self.groups)) + 1)(self._as_assumed)
        self.moved = lru_cache(8)(Pool.moved)
        self._ranked = lru_cache(1)(self._rank)
        self._rejected_as_assumed = lru_cache(256)(lambda names, units: self.rejected(self._of(names, units)))
        for it in plan.hypotheses.values():
            self._terms(tuple(it.adjust))  # too many are refused before anything runs

    def _at(self, units: int) -> Allotment:
        return self.allotment if units == self.allotment.units else self.allotment.at(units)

    def _read_by(self, name: str) -> tuple[str, tuple[str, ...]]:
        return self.plan.hypotheses[name].metric, tuple(self.plan.hypotheses[name].adjust)

    def _make_pools(self, metric: str, adjust: tuple[str, ...]) -> dict[str, Pool]:
        return Pool.by_arm(self.population, self.allotment, self.plan.metrics[metric], self._terms(adjust))

    def pools(self, name: str) -> tuple[Pool, Pool]:
        it, by_arm = self.plan.hypotheses[name], self._pools(*self._read_by(name))
        return by_arm[it.treatment], by_arm[it.versus]

    def effect(self, name: str) -> float:
        treated, other = self.pools(name)
        effect = treated.level - other.level
        # Two columns planted to one mean differ by rounding.
        return 0.0 if abs(effect) <= 1e-12 * abs(other.level) else effect

    def without_effect(self, name: str) -> Readings:
        control = self._pools(*self._read_by(name))[self.plan.design.control]
        return self.read(name, (control, control), self.allotment.units)

    def _as_assumed(self, name: str, units: int) -> Readings:
        return self.read(name, self.pools(name), units)

    def _of(self, names: Rivals, units: int) -> dict[str, Readings]:
        read = self.assumed if units == self.allotment.units else self._as_assumed
        return {name: read(name, units) for name in names}

    def read(self, name: str, pools: tuple[Pool, Pool], units: int) -> Readings:
        plan, it, cells, joint = self.plan, self.plan.hypotheses[name], self._cells(units), self._sharing(name)
        chunks = []
        for chunk, done in enumerate(range(0, self.stated.replications, CHUNK)):
            count, looks = min(CHUNK, self.stated.replications - done), []
            for look, fit in enumerate(
                Replications(it, pools, self._terms(tuple(it.adjust)), cells, count, chunk).fits()
            ):
                shares = tuple(self.looks[: look + 1])
                own, shared = (Question.of(plan, name, plan.alpha / by, shares) for by in (1, joint))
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
        count, p = len(self.rivals[name]), np.ones_like(fit.estimate)
        shares = {share for rank in range(1, count + 1) for share in (1 / rank, rank / count)}
        for level in self.plan.alpha * np.array(sorted(shares, reverse=True)):
            limits = fit.limits(Question.of(self.plan, name, level, ()).alpha)
            p = np.where(rules.clear_of_zero(*limits, side), level * (1 - 1e-9), p)
        return p

    def side(self, name: str) -> int:
        return Question.of(self.plan, name, self.plan.alpha, tuple(self.looks)).side

    def _corrected(self, names: Rivals, p: Array) -> Array:
        """Whether each is rejected, from p-values by (replication, rival)."""
        if len(names) > 1:
            p = CORRECTIONS[self.plan.families[self.plan.hypotheses[names[0]].family].correction](p)
        return np.asarray(p <= self.plan.alpha)

    def rejected(self, rivals: dict[str, Readings]) -> dict[str, Array]:
        """By replication, at any look."""
        if self.plan.looks:
            return {
                name: rules.clear_of_zero(it.family_lower, it.family_upper, self.side(name)).any(0)
                for name, it in rivals.items()
            }
        found = self._corrected(tuple(rivals), np.stack([it.p[0] for it in rivals.values()], -1))
        return dict(zip(rivals, found.T, strict=True))

    def _rank(self, names: Rivals, units: int) -> tuple[Array, Array]:
        """By (replication, rank), whose p-value it is and its value. With one changed, they sort again quickly."""
        p = np.stack([it.p[0] for it in self._of(names, units).values()], -1)
        whose = np.argsort(p, -1, kind="stable")
        return whose, np.take_along_axis(p, whose, -1)

    def gains(self, name: str, own: Readings) -> Array:
        """By (look, replication), the estimate and the limits that decide, signed so that more is better."""
        plan, joint = self.plan, self.plan.decision.bounds == "simultaneous"
        limits = (own.family_lower, own.family_upper) if joint else (own.lower, own.upper)
        return np.stack(rules.signed(plan.metrics[plan.hypotheses[name].metric].direction, own.estimate, *limits), -1)

    def worst_harm(self, name: str, own: Readings) -> Array:
        """By replication, the harm that a guardrail's limits still allow, at its best look."""
        harm = -self.gains(name, own)[..., 1]
        return np.asarray(np.where(np.isnan(harm), np.inf, harm).min(0))

    def succeeded(self, name: str, units: int, own: Readings | None = None) -> Array:
        """By replication: rejected, or for a guardrail shown safe. The other hypotheses have their assumed effects."""
        names = self.rivals[name]
        if (margin := self.plan.hypotheses[name].harm_margin) is not None:
            return np.asarray(self.worst_harm(name, own or self._of((name,), units)[name]) < margin)
        if own is None:
            return self._rejected_as_assumed(names, units)[name]
        if len(names) == 1:
            return self.rejected({name: own})[name]
        whose, p = self._ranked(names, units)
        ours = whose == names.index(name)
        return np.asarray(self._corrected(names, np.where(ours, own.p[0][:, None], p))[ours])
