"""The plan's hypotheses on many simulated studies: their confidence intervals, p-values and rejections."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from readout.analysis import rules
from readout.analysis.contrasts import Contrast
from readout.analysis.methods import method_named
from readout.analysis.questions import Question
from readout.analysis.timing import ONE_LOOK, Timing
from readout.plan import roles
from readout.plan.schema import Plan
from readout.power.cells import Cells
from readout.power.covariates import Covariates
from readout.power.outcomes import Outcomes
from readout.power.replications import Replications
from readout.power.subgroups import NoPowerError, subgroups
from readout.stats.fits import Fit, Studentized, p_value
from readout.stats.interaction import EffectDifference
from readout.stats.moments import Array
from readout.stats.multiplicity import CORRECTIONS
from readout.worlds import constraints
from readout.worlds.allocation import Allocation
from readout.worlds.population import Population

CHUNK = 2_000
# Hypotheses whose p-values bear on each other: a family, or one alone.
Family = tuple[str, ...]
# By subgroup that is fitted apart, and then by arm in the order of the hypothesis's weights.
Compared = list[list[Outcomes]]


class Reading(NamedTuple):
    """What a hypothesis reads. Those that read the same share the work of sampling it."""

    metric: str
    covariates: tuple[str, ...]
    split: str


@dataclass(frozen=True)
class Inferences:
    """One hypothesis, by (look, replication), on the scale that decides. NaN is what could not be estimated."""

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
        adjusted = dict.fromkeys(self._read_by(name).covariates for name in plan.hypotheses)
        self._covariates = {columns: Covariates.of(population, allocation, columns) for columns in adjusted}
        self._family_size = cache(lambda name: rules.family_size(plan, name))
        self._cells = lru_cache(256)(lambda units, contrast: Cells.of(self._at(units), self.fractions, contrast))
        self._readers = {self._read_by(name): it for name, it in plan.hypotheses.items()}
        self.obstacle = cache(self._obstacle)
        self._outcomes = lru_cache(max(len(set(map(self._read_by, it))) for it in self.families))(self._by_arm)
        self.assumed = lru_cache(max(map(len, self.families)) + 1)(self._as_assumed)
        self.with_effect = lru_cache(8)(Outcomes.with_effect)
        self._ranked = lru_cache(1)(self._rank)
        self._rejected_as_assumed = lru_cache(256)(lambda names, units: self.rejected(self._of(names, units)))

    def _at(self, units: int) -> Allocation:
        return self.allocation if units == self.allocation.units else self.allocation.at(units)

    def _read_by(self, name: str) -> Reading:
        it = self.plan.hypotheses[name]
        split = repr((it.where, it.interaction, it.interaction and it.adjustment))
        return Reading(it.metric, tuple(column for column in it.covariates if column != it.interaction), split)

    def _by_arm(self, reading: Reading) -> list[dict[str, Outcomes]]:
        given = (self.population, self.allocation)
        metric, covariates = self.plan.metrics[reading.metric], self._covariates[reading.covariates]
        return [Outcomes.by_arm(*given, metric, covariates, it) for it in subgroups(*given, self._readers[reading])]

    def outcomes(self, name: str, all_as: str | None = None) -> Compared:
        """With `all_as`, every arm has that one's."""
        it = self.plan.hypotheses[name]
        if it.interaction and not (all_as or self._bears_on_outcomes(it.interaction)):
            # The population's own noise would pass for an interaction in a large study.
            all_as = self.plan.design.control
        return [[by_arm[all_as or arm] for arm in it.arms] for by_arm in self._outcomes(self._read_by(name))]

    def _bears_on_outcomes(self, column: str) -> bool:
        plan, stated = self.population.plan, self.stated.columns
        linked = [other for it in stated.values() for other in (*it.correlation, *it.interaction)]
        linked += [name for name, it in stated.items() if it.correlation]
        linked += [name for rule in constraints.implications(plan) for name in rule.columns]
        linked += [name for metric in plan.metrics.values() for name in metric.columns]
        return bool(self.stated.earlier or {*roles.inputs(plan, [column])} & {*roles.inputs(plan, linked)})

    def _obstacle(self, name: str) -> str | None:
        """Why a hypothesis has no true figures, if it has none."""
        it = self.plan.hypotheses[name]
        metric = self.plan.metrics[it.metric]
        try:
            compared = self.outcomes(name)
        except NoPowerError as error:
            return str(error)
        if metric.time and {(metric.time, metric.event)} != {
            (other.time, other.event)
            for other in self.plan.metrics.values()
            if other.time == metric.time or other.event == metric.event
            if other.event in self.stated.columns or other.event == metric.event
        }:
            return "its time or its event also belongs to another pair, and competing events are not simulated."
        if metric.time and any(arm.event_times.curve.ends_early for arms in compared for arm in arms):
            return "the simulated follow-up ends before the horizon. Shorten `horizon`."
        if it.relative and not self.baseline(name):
            return "its baseline is zero, so it has no lift."
        return None

    def contrast(self, name: str, compared: Compared) -> float:
        """The true value of what the hypothesis estimates, on these outcomes."""
        weights = list(self.plan.hypotheses[name].weights.values())
        levels = np.array([[it.level for it in arms] for arms in compared])
        effect = float((levels @ weights) @ [1, -1][: len(levels)])
        # Two columns moved to one mean differ by rounding.
        scale = np.abs(levels).max() + np.nanstd(compared[0][0].values[:, 0])
        return 0.0 if abs(effect) <= 1e-12 * scale else effect

    def effect(self, name: str) -> float:
        return self.contrast(name, self.outcomes(name))

    def baseline(self, name: str) -> float:
        """What a lift is a share of."""
        arms = zip(self.plan.hypotheses[name].weights.values(), self.outcomes(name)[-1], strict=True)
        return sum(-weight * it.level for weight, it in arms if weight < 0)

    def without_effect(self, name: str) -> Inferences:
        if self.obstacle(name):
            return self._as_assumed(name, self.allocation.units)
        return self.read(name, self.outcomes(name, all_as=self.plan.design.control), self.allocation.units)

    def _as_assumed(self, name: str, units: int) -> Inferences:
        if self.obstacle(name):
            return Inferences(*np.full((6, len(self.fractions), self.stated.replications), np.nan))
        return self.read(name, self.outcomes(name), units)

    def _of(self, names: Family, units: int) -> dict[str, Inferences]:
        read = self.assumed if units == self.allocation.units else self._as_assumed
        return {name: read(name, units) for name in names}

    def read(self, name: str, compared: Compared, units: int) -> Inferences:
        plan, it, joint = self.plan, self.plan.hypotheses[name], self._family_size(name)
        cells, chunks = self._cells(units, Contrast.tested(plan.design, it)), []
        floor = max(plan.privacy_floor, 2) if it.where or it.interaction else 0
        for chunk, done in enumerate(range(0, self.stated.replications, CHUNK)):
            count, looks = min(CHUNK, self.stated.replications - done), []
            by_level = (Replications(it, self.methods[name], arms, cells, count, chunk).fits() for arms in compared)
            for look, levels in enumerate(zip(*by_level, strict=True)):
                fit, lift, _ = levels[0]
                if len(levels) > 1:
                    fit = EffectDifference.of(*(it.effect for it in levels if isinstance(it.effect, Studentized)))
                fractions = tuple(self.fractions[: look + 1])
                own, shared = (Question.of(plan, name, plan.alpha / by, Timing(fractions)) for by in (1, joint))
                limits = fit.limits(own.alpha)
                p = np.full(count, np.nan) if plan.looks else self._p_values(name, fit, own.side)
                of_lift = lift.limits(own.alpha) if lift else limits
                p = np.where(np.isfinite(limits).all(0) & np.isfinite(of_lift).all(0), p, np.nan)
                fit, limits = (lift, of_lift) if lift and rules.on_lift(it) else (fit, limits)
                found = [fit.estimate, *limits, *(fit.limits(shared.alpha) if joint > 1 else limits), p]
                looks.append(np.where(np.min([it.fewest for it in levels], 0) < floor, np.nan, found))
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
