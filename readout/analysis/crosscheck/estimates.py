"""Each estimate of a hypothesis or a segment, as a function of the arms' means."""

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from readout.analysis.crosscheck import inference, survival, variables
from readout.analysis.crosscheck.delta_method import Estimator, Fit, Means
from readout.analysis.crosscheck.inference import Figures, standard_error
from readout.analysis.crosscheck.population import Population
from readout.analysis.crosscheck.regression import NearlyCollinearError
from readout.analysis.crosscheck.sample import Sample
from readout.analysis.crosscheck.unit_table import holds
from readout.analysis.crosscheck.variables import Array
from readout.plan.inference import Segments
from readout.plan.metrics import Kind, Metric
from readout.plan.schema import Plan
from readout.results.effects import Effect, LogRank, SurvivalCurve
from readout.results.estimates import Estimate, MaybeEstimate

SIDES = {"two-sided": 0, "better": 1, "worse": -1}
Formula = Callable[..., Means]
# Each kind of metric, from the means of its variables. A quantile comes from ranks instead.
FORMULAS: dict[Kind, Formula] = {
    "mean": lambda mean: mean,
    "proportion": lambda mean: mean,
    "quantile": lambda mean: mean,
    "time-to-event": lambda mean: mean,
    "index": lambda mean: mean,
    "ratio": operator.truediv,
}
Pairs = Iterator[tuple[Estimate | LogRank, Figures]]


class Estimates:
    def __init__(self, plan: Plan, units: pd.DataFrame) -> None:
        self._plan, self._study = plan, Population(plan, units)
        self._subgroup = lru_cache(1)(lambda met: Population(plan, units, np.frombuffer(met, bool)))

    def of_hypothesis(self, name: str, effect: Effect) -> Pairs:
        """Each of the first computation's estimates with its figures again. `effect` gives only their methods."""
        population = self._study
        if where := self._plan.hypotheses[name].where:
            met = holds(population.units, where, self._plan.data.timezone)
            population = self._subgroup(met.to_numpy(bool, na_value=False).tobytes())
        return _Hypothesis(self._plan, name, population).pairs(effect)

    def of_segment(
        self, cuts: Segments, metric: str, treatment: str, name: str, level: str, method: str
    ) -> tuple[Sample, Fit | None]:
        """A level as a study of its own rows. There is no fit without a method, or where covariates are collinear."""
        study, stated = self._study, self._plan.metrics[metric]
        outcomes, among = study.outcomes(metric), study.levels(name)(level)
        among = among[~np.isnan(sum(values[among] for values in outcomes))]
        sample = study.sample_of(among, ((treatment, 1.0), (self._plan.design.control, -1.0)))
        if not method:
            return sample, None
        if sample.n.sum(0).min() < 2 or not sample.complete.any():
            return sample, Fit(np.nan, np.nan, np.nan)
        if stated.definition.censored:
            outcomes = [study.pseudo_values(metric, among)[0]]
        if cuts.method == "hc3":
            return sample, inference.hc3(outcomes[0][sample.positions], sample.arm)
        with suppress(NearlyCollinearError):
            estimator = study.estimator(sample, cuts, method, among, cuped=True, censored=stated.definition.censored)
            return sample, _of_metric(estimator, stated, outcomes, method)
        return sample, None

    def of_curve(self, first: SurvivalCurve) -> dict[str, Array]:
        """An arm's Kaplan-Meier curve, at the times that the first computation read it."""
        time, event = self._study.outcomes(first.metric)
        own = (self._study.arm == self._plan.design.arms.index(first.arm)) & ~np.isnan(event)
        return survival.kaplan_meier(time[own], event[own], np.array(first.times), 1 - self._plan.alpha)


class _Asked(NamedTuple):
    """One of the first computation's estimates, and what it is an estimate of."""

    first: MaybeEstimate | None
    outcomes: list[Array]
    lift: bool = False
    adjusted: bool = False
    cuped: bool = False
    tests: int = 1
    """How many intervals hold at once."""


class _Hypothesis:
    def __init__(self, plan: Plan, name: str, population: Population) -> None:
        self._plan, self._population, self._it = plan, population, (it := plan.hypotheses[name])
        self._metric, self._weights = plan.metrics[it.metric], tuple(it.weights.items())
        self._present, self._sample = population.present(self._metric), population.sample(self._metric, self._weights)
        self._side = SIDES[it.alternative] * self._metric.direction
        self._moderator: Array | None = None
        # The positions of an interaction's higher and lower level, or else those of all units.
        self._levels = [self._present]
        if it.interaction and len(self._present):
            order = getattr(plan.columns.get(it.interaction), "levels", None)
            self._moderator = values = variables.moderator(population.units, it.interaction, order)
            if len(np.unique(values)) == 2:
                self._levels = [self._present[values[self._present] == level] for level in (1, 0)]

    def pairs(self, effect: Effect) -> Pairs:
        if not self._comparable():
            if isinstance(effect.main, Estimate):
                yield effect.main, {"estimate": np.nan}
            return
        it, metric, population = self._it, self._metric, self._population
        outcomes, reaching = population.outcomes(it.metric), []
        if metric.definition.censored:
            yield from self._of_hazards(effect, *(values[self._sample.positions] for values in outcomes))
            outcomes, reaching = ([values] for values in population.pseudo_values(it.metric, *self._levels))
        adjusted = it.adjusted and not getattr(effect.main, "method", "").endswith("newcombe")
        main = _Asked(effect.main, outcomes, it.relative, adjusted, it.cuped_decides)
        asked = [
            main,
            main._replace(first=effect.simultaneous, lift=it.relative and it.role == "guardrail", tests=self._family()),
            main._replace(first=effect.absolute, lift=False),
            main._replace(first=effect.lift, lift=True),
            main._replace(first=effect.cuped, adjusted=True, cuped=True),
            main._replace(first=effect.survival, outcomes=reaching, lift=False),
            _Asked(effect.unadjusted, outcomes, it.relative),
        ]
        if metric.capped:
            asked.append(_Asked(effect.uncapped, population.outcomes(it.metric, capped=False), it.relative))
        for one in asked:
            if isinstance(one.first, Estimate):
                with suppress(NearlyCollinearError):
                    yield one.first, self._figures(one, effect)
        with suppress(NearlyCollinearError):
            for first, among in zip((effect.higher, effect.lower), self._levels, strict=False):
                if isinstance(first, Estimate):
                    yield first, standard_error(self._within(among, main, first.method)[1])
            yield from self._of_compliers(effect, outcomes)
        simple = self._sample.is_difference and not (it.relative or it.interaction or self._plan.design.block)
        if effect.bounds and simple and metric.definition.unit_average and not metric.definition.censored:
            arms = [outcomes[0][population.arm == self._plan.design.arms.index(arm)] for arm in it.arms]
            bounds = zip((effect.bounds.lower, effect.bounds.upper), inference.lee_bounds(*arms), strict=True)
            yield from ((first, {"estimate": bound}) for first, bound in bounds if isinstance(first, Estimate))

    def _comparable(self) -> bool:
        """Whether some block holds every arm. Least squares can also link three arms through blocks of two."""
        held = self._sample.n > 0
        linked = self._it.adjustment == "additive" or (self._it.interaction and len(self._levels) == 1)
        return bool(self._sample.complete.any() or (linked and held.any(0).all() and held.sum(1).max() > 1))

    def _family(self) -> int:
        it, plan = self._it, self._plan
        arms = len(plan.guarded) if it.role == "guardrail" and not plan.first_defaults else 1
        return max(len(plan.family(it.family)) if plan.looks or it.role != "guardrail" else 1, arms)

    def _level(self, tests: int = 1) -> float:
        return 1 - min(self._plan.alpha * (1 + abs(self._side)) / tests, 0.99)

    def _estimator(self, sample: Sample, among: Array, method: str, *, cuped: bool) -> Estimator:
        censored = self._metric.definition.censored
        return self._population.estimator(sample, self._it, method, among, cuped=cuped, censored=censored)

    def _figures(self, asked: _Asked, effect: Effect) -> Figures:
        # A lift's own method names its limits, and the difference's names the adjustment.
        method = getattr(effect.main if asked.first is effect.lift else asked.first, "method", "")
        if self._moderator is not None:
            if len(self._levels) == 1 or method.startswith("moderated"):
                return self._of_slope(self._moderator, asked)
            return self._across_levels(asked, method, effect)
        metric, outcomes = self._metric, asked.outcomes
        estimator = self._estimator(self._sample, self._present, method, cuped=asked.cuped)
        if metric.quantile:
            rows = outcomes[0][self._sample.positions]
            control, treated = (np.quantile(rows[self._sample.arm == arm], metric.quantile) for arm in range(2))
            return {"estimate": (treated - control) / (abs(control) if asked.lift else 1)}
        if asked.lift:
            lift = FORMULAS[metric.kind](*estimator.means(outcomes)).lift(self._sample.contrast)
            # With a regression or a survival curve, a lift's se is scaled from its difference's, which is compared.
            known = (asked.adjusted and self._it.regressed) or metric.definition.censored
            return {"estimate": lift.value} | ({} if known else {"se": estimator.fit(lift, outcomes).se})
        if asked.adjusted:
            return standard_error(_contrast(estimator, FORMULAS[metric.kind], outcomes))
        return _unadjusted(estimator, metric, outcomes, method, self._level(asked.tests), self._side)

    def _within(self, among: Array, asked: _Asked, method: str) -> tuple[Sample, Fit]:
        sample = self._population.sample_of(among, self._weights)
        if not sample.complete.any():
            return sample, Fit(np.nan, np.nan, np.nan)
        estimator = self._estimator(sample, among, method, cuped=asked.cuped)
        return sample, _of_metric(estimator, self._metric, asked.outcomes, method)

    def _of_slope(self, moderator: Array, asked: _Asked) -> Figures:
        adjust, cuped = self._it.adjust if asked.adjusted else [], self._it.cuped if asked.cuped else None
        estimator = self._population.moderated(self._sample, moderator, adjust, cuped)
        return standard_error(_contrast(estimator, FORMULAS["mean"], asked.outcomes))

    def _across_levels(self, asked: _Asked, method: str, effect: Effect) -> Figures:
        it, methods = self._it, [method, method]
        if asked.adjusted and it.regressed and it.max_leverage:
            # Each level's regression falls back on its own, and only the main estimate's levels say to what.
            if asked.cuped != it.cuped_decides:
                return {}
            methods = [getattr(level, "method", method) for level in (effect.higher, effect.lower)]
        (one, higher), (other, lower) = map(self._within, self._levels, [asked, asked], methods)
        shared = one.cluster is not None and other.cluster is not None and np.isin(one.cluster, other.cluster).any()
        return inference.difference(higher, lower, bool(shared))

    def _of_hazards(self, effect: Effect, time: Array, event: Array) -> Pairs:
        sample = self._sample
        if isinstance(effect.hazard_ratio, Estimate):
            figures = survival.hazard_ratio(time, event, sample.arm, sample.block, self._level())
            yield effect.hazard_ratio, figures if sample.cluster is None else {"estimate": figures["estimate"]}
        if effect.log_rank and sample.cluster is None:
            yield effect.log_rank, {"chi2": survival.log_rank(time, event, sample.arm, sample.block)}

    def _of_compliers(self, effect: Effect, outcomes: list[Array]) -> Pairs:
        if not self._it.received:
            return
        received = self._population.units[self._it.received].to_numpy(float)

        def estimator(first: Estimate) -> Estimator:
            cuped = self._it.cuped_decides
            return self._population.estimator(
                self._sample, self._it, first.method, self._present, cuped=cuped, censored=False
            )

        if isinstance(first := effect.first_stage, Estimate):
            yield first, standard_error(_contrast(estimator(first), FORMULAS["proportion"], [received]))
        if isinstance(first := effect.cace, Estimate):
            formula = FORMULAS[self._metric.kind]
            yield first, standard_error(_complier_effect(estimator(first), formula, outcomes, received))


def _of_metric(estimator: Estimator, metric: Metric, outcomes: list[Array], method: str) -> Fit:
    fit, sample = _contrast(estimator, FORMULAS[metric.kind], outcomes), estimator.sample
    if method == "score-hull" and metric.definition.binary and len(sample.n) == 1 and sample.is_difference:
        return inference.as_binomial(fit, outcomes[0][sample.positions], sample.arm)
    return fit


def _contrast(estimator: Estimator, formula: Formula, outcomes: list[Array]) -> Fit:
    return estimator.fit(formula(*estimator.means(outcomes)).weighted(estimator.sample.contrast), outcomes)


def _unadjusted(
    estimator: Estimator, metric: Metric, outcomes: list[Array], method: str, level: float, side: int
) -> Figures:
    sample = estimator.sample
    if method == "newcombe":
        compared = sample.complete[sample.block]
        arms = [outcomes[0][sample.positions[compared & (sample.arm == arm)]] for arm in range(len(sample.contrast))]
        if sample.cluster is None and sample.is_difference:
            return inference.newcombe(arms[1], arms[0], level, side)
        return {"estimate": sample.contrast @ [it.mean() for it in arms]}
    fit = _of_metric(estimator, metric, outcomes, method)
    if method == "randomization":
        return {"estimate": fit.estimate}
    if method.endswith("score-hull"):
        figures = inference.score_hull(fit, level, side)
    else:
        figures = inference.t_interval(fit, method == "skew-corrected", level, side)
    two_means = sample.is_difference and len(sample.n) == len(outcomes) == 1 and not metric.definition.censored
    if method == "welch" and two_means:
        treated, control = (outcomes[0][sample.positions[sample.arm == arm]] for arm in (1, 0))
        figures |= inference.welch(treated, control, level, side)
    if metric.definition.binary:
        most = sample.contrast.clip(min=0).sum()
        figures |= {end: np.clip(figures[end], -most, most) for end in ("lower", "upper") if end in figures}
    return figures


def _complier_effect(estimator: Estimator, formula: Formula, outcomes: list[Array], received: Array) -> Fit:
    """The metric among treated compliers less untreated ones (Abadie 2003). For a mean, that is Wald's ratio."""
    parts = [received, *outcomes, *(values * (1 - received) for values in outcomes)]
    uptake, *moved = (it.gaps[0] for it in estimator.means(parts))
    pairs = zip(moved[: len(outcomes)], moved[len(outcomes) :], strict=True)
    means = (Means(untreated * -1 / uptake, [effect / uptake]) for effect, untreated in pairs)
    return estimator.fit(formula(*means).gaps[0], parts)
