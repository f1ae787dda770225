"""The plan's hypotheses on many simulated studies: their confidence intervals, p-values and rejections."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from readout.analysis import rules
from readout.analysis.contrasts import Contrast
from readout.analysis.methods import method_named
from readout.analysis.questions import Question
from readout.analysis.timing import ONE_LOOK, Timing
from readout.plan.schema import Plan
from readout.power.cells import Cells
from readout.power.covariates import Covariates
from readout.power.outcomes import Outcomes
from readout.power.replications import Replications
from readout.stats.fits import Fit, p_value
from readout.stats.moments import Array
from readout.stats.multiplicity import CORRECTIONS
from readout.worlds.allocation import Allocation
from readout.worlds.population import Population

CHUNK = 2_000
# Hypotheses whose p-values bear on each other: a family, or one alone.
Family = tuple[str, ...]


@dataclass(frozen=True)
class Inferences:
    """One hypothesis, by (look, replication). NaN is what could not be estimated."""

    estimate: Array
    lower: Array
    upper: Array
    family_lower: Array
    family_upper: Array
    """The simultaneous limits where a study gives them, and else the plain ones."""
    p: Array


class Simulation:
    """Monte Carlo replications of a plan. It caches only what one family needs, so take `families` in their order."""

    def __init__(self, plan: Plan, population: Population, allocation: Allocation) -> None:
        self.plan, self.population, self.allocation, self.stated = plan, population, allocation, allocation.stated
        anytime = [(at + 1) / self.stated.looks for at in range(self.stated.looks)]
        self.fractions = (plan.looks.at or anytime) if plan.looks else [1.0]
        families = {} if plan.looks else {family: tuple(plan.family(family)) for family in plan.families}
        self.family_of = {name: families.get(it.family) or (name,) for name, it in plan.hypotheses.items()}
        self.families = sorted(dict.fromkeys(self.family_of.values()), key=lambda names: self._read_by(names[0]))
        self.methods = {name: method_named(it.method, plan) for name, it in plan.hypotheses.items()}
        # Made at once, so that too many terms are refused before anything runs.
        adjusted = dict.fromkeys(tuple(it.covariates) for it in plan.hypotheses.values())
        self._covariates = {columns: Covariates.of(population, allocation, columns) for columns in adjusted}
        self._family_size = cache(lambda name: rules.family_size(plan, name))
        self._cells = lru_cache(256)(lambda units, *arms: Cells.of(self._at(units), self.fractions, list(arms)))
        self._outcomes = lru_cache(max(len(set(map(self._read_by, it))) for it in self.families))(self._by_arm)
        self.assumed = lru_cache(max(map(len, self.families)) + 1)(self._as_assumed)
        self.with_effect = lru_cache(8)(Outcomes.with_effect)
        self._ranked = lru_cache(1)(self._rank)
        self._rejected_as_assumed = lru_cache(256)(lambda names, units: self.rejected(self._of(names, units)))

    def _at(self, units: int) -> Allocation:
        return self.allocation if units == self.allocation.units else self.allocation.at(units)

    def _read_by(self, name: str) -> tuple[str, tuple[str, ...]]:
        return self.plan.hypotheses[name].metric, tuple(self.plan.hypotheses[name].covariates)

    def _by_arm(self, metric: str, adjust: tuple[str, ...]) -> dict[str, Outcomes]:
        return Outcomes.by_arm(self.population, self.allocation, self.plan.metrics[metric], self._covariates[adjust])

    def outcomes(self, name: str) -> tuple[Outcomes, Outcomes]:
        it, by_arm = self.plan.hypotheses[name], self._outcomes(*self._read_by(name))
        return by_arm[it.treatment], by_arm[it.versus]

    def effect(self, name: str) -> float:
        treated, other = self.outcomes(name)
        effect = treated.level - other.level
        # Two columns moved to one mean differ by rounding.
        return 0.0 if abs(effect) <= 1e-12 * abs(other.level) else effect

    def without_effect(self, name: str) -> Inferences:
        control = self._outcomes(*self._read_by(name))[self.plan.design.control]
        return self.read(name, (control, control), self.allocation.units)

    def _as_assumed(self, name: str, units: int) -> Inferences:
        return self.read(name, self.outcomes(name), units)

    def _of(self, names: Family, units: int) -> dict[str, Inferences]:
        read = self.assumed if units == self.allocation.units else self._as_assumed
        return {name: read(name, units) for name in names}

    def read(self, name: str, arms: tuple[Outcomes, Outcomes], units: int) -> Inferences:
        plan, it, joint = self.plan, self.plan.hypotheses[name], self._family_size(name)
        cells, chunks = self._cells(units, *Contrast.of(plan.design, it.treatment, it.versus).arms), []
        for chunk, done in enumerate(range(0, self.stated.replications, CHUNK)):
            count, looks = min(CHUNK, self.stated.replications - done), []
            for look, fit in enumerate(Replications(it, self.methods[name], arms, cells, count, chunk).fits()):
                fractions = tuple(self.fractions[: look + 1])
                own, shared = (Question.of(plan, name, plan.alpha / by, Timing(fractions)) for by in (1, joint))
                limits = fit.limits(own.alpha)
                p = np.full(count, np.nan) if plan.looks else self._p_values(name, fit, own.side)
                p = np.where(np.isfinite(limits).all(0), p, np.nan)
                looks.append([fit.estimate, *limits, *(fit.limits(shared.alpha) if joint > 1 else limits), p])
            chunks.append(np.array(looks))
        return Inferences(*np.concatenate(chunks, -1).swapaxes(0, 1))

    def _p_values(self, name: str, fit: Fit, side: int) -> Array:
        """A quantile's take a search each, so they are only placed among the levels that a correction can test."""
        if not self.plan.metrics[self.plan.hypotheses[name].metric].definition.order_statistic:
            return p_value(fit, side)
        count, p = len(self.family_of[name]), np.ones_like(fit.estimate)
        shares = {share for rank in range(1, count + 1) for share in (1 / rank, rank / count)}
        for level in self.plan.alpha * np.array(sorted(shares, reverse=True)):
            limits = fit.limits(Question.of(self.plan, name, level, ONE_LOOK).alpha)
            p = np.where(rules.clear_of_zero(*limits, side), level * (1 - 1e-9), p)
        return p

    def side(self, name: str) -> int:
        return Question.of(self.plan, name, self.plan.alpha, ONE_LOOK).side

    def _corrected(self, names: Family, p: Array) -> Array:
        """Whether each is rejected, from p-values by (replication, member of the family)."""
        if len(names) > 1:
            p = CORRECTIONS[self.plan.families[self.plan.hypotheses[names[0]].family].correction](p)
        return np.asarray(p <= self.plan.alpha)

    def rejected(self, family: dict[str, Inferences]) -> dict[str, Array]:
        """By replication, after the family's correction and at any look."""
        if self.plan.looks:
            return {
                name: rules.clear_of_zero(it.family_lower, it.family_upper, self.side(name)).any(0)
                for name, it in family.items()
            }
        found = self._corrected(tuple(family), np.stack([it.p[0] for it in family.values()], -1))
        return dict(zip(family, found.T, strict=True))

    def _rank(self, names: Family, units: int) -> tuple[Array, Array]:
        """By (replication, rank), whose p-value it is and its value. With one changed, they sort again quickly."""
        p = np.stack([it.p[0] for it in self._of(names, units).values()], -1)
        whose = np.argsort(p, -1, kind="stable")
        return whose, np.take_along_axis(p, whose, -1)

    def gains(self, name: str, own: Inferences) -> Array:
        """By (look, replication), the estimate and the limits that decide, signed so that more is better."""
        plan, joint = self.plan, self.plan.decision.bounds == "simultaneous"
        limits = (own.family_lower, own.family_upper) if joint else (own.lower, own.upper)
        return np.stack(rules.signed(plan.metrics[plan.hypotheses[name].metric].direction, own.estimate, *limits), -1)

    def worst_harm(self, name: str, own: Inferences) -> Array:
        """By replication, the harm that a guardrail's limits still allow, at its best look."""
        harm = -self.gains(name, own)[..., 1]
        return np.asarray(np.where(np.isnan(harm), np.inf, harm).min(0))

    def succeeded(self, name: str, units: int, own: Inferences | None = None) -> Array:
        """By replication: rejected, or for a guardrail shown safe. The other hypotheses have their assumed effects."""
        names = self.family_of[name]
        if (margin := self.plan.hypotheses[name].harm_margin) is not None:
            return np.asarray(self.worst_harm(name, own or self._of((name,), units)[name]) < margin)
        if own is None:
            return self._rejected_as_assumed(names, units)[name]
        if len(names) == 1:
            return self.rejected({name: own})[name]
        whose, p = self._ranked(names, units)
        ours = whose == names.index(name)
        return np.asarray(self._corrected(names, np.where(ours, own.p[0][:, None], p))[ours])
