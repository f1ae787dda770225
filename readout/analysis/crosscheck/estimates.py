"""Each estimate of a hypothesis or a segment, as a function of the arms' means."""

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial

import numpy as np
import pandas as pd

from readout.analysis.crosscheck import inference, variables
from readout.analysis.crosscheck.delta_method import Cuped, Estimator, Fit, Means
from readout.analysis.crosscheck.inference import Figures, standard_error
from readout.analysis.crosscheck.neyman import Neyman
from readout.analysis.crosscheck.regression import NearlyCollinearError, Regression
from readout.analysis.crosscheck.sample import Sample
from readout.analysis.crosscheck.variables import Array
from readout.plan.inference import Adjustable, Segments
from readout.plan.metrics import Kind, Metric
from readout.plan.schema import Plan
from readout.results.effects import Effect
from readout.results.estimates import Estimate, MaybeEstimate

SIDES = {"two-sided": 0, "better": 1, "worse": -1}
Formula = Callable[..., Means]
# Each kind of metric, from the means of its variables. A quantile comes from ranks instead.
FORMULAS: dict[Kind, Formula] = {
    "mean": lambda mean: mean,
    "proportion": lambda mean: mean,
    "quantile": lambda mean: mean,
    "ratio": operator.truediv,
}


class Estimates:
    def __init__(self, plan: Plan, units: pd.DataFrame) -> None:
        self._plan, self._units, design = plan, units, plan.design
        self._arm = pd.Index(design.arms).get_indexer(pd.Index(units[design.arm]))
        self._block = pd.factorize(units[design.block])[0] if design.block else np.zeros(len(units), int)
        self._cluster = pd.factorize(units[design.error_groups])[0] if design.error_groups else None
        self._terms = lru_cache(2)(lambda *names: variables.covariate_terms(units, names))
        self._levels = cache(partial(variables.levels, units))
        self._incomplete = {name for name in units if units[name].hasnans}
        # Hypotheses on the same rows share these. Few are kept, since each is as large as the sample.
        self._outcomes, self._present = lru_cache(4)(self._new_outcomes), lru_cache(4)(self._new_present)
        self._sample = lru_cache(len(design.arms))(lambda empty, *arms: self._new_sample(self._present(empty), *arms))
        self._estimator = lru_cache(3 * len(design.treatments))(self._new_estimator)

    def _new_outcomes(self, name: str) -> tuple[list[Array], tuple[str, ...]]:
        """A metric's variables, and the columns in which an empty cell leaves a unit out."""
        metric = self._plan.metrics[name]
        outcomes = variables.outcomes(self._units, metric)
        dropped = tuple(it for it in metric.columns if it in self._incomplete and metric.missing != "zero")
        return list(map(variables.capped, outcomes, metric.caps)), dropped

    def _new_present(self, dropped: tuple[str, ...]) -> Array:
        return np.flatnonzero(self._units[list(dropped)].notna().all(axis="columns"))

    def _new_sample(self, among: Array, treatment: str, versus: str) -> Sample:
        design = self._plan.design
        pair = [design.arms.index(versus), design.arms.index(treatment)]
        return Sample.of(among, self._arm, pair, self._block, self._cluster, bool(design.block_allocation))

    def _new_estimator(self, sample: Sample, covariates: tuple[str, ...], model: str, cuped: str | None) -> Estimator:
        design = self._plan.design
        if not (model or (design.block and design.cluster_errors)):
            return Neyman(sample)
        more = [variables.mean_imputed(self._units, cuped)] if cuped and cuped not in covariates else []
        return Regression(sample, self._terms(*covariates) + more, model or "lin")

    def _plain(self, sample: Sample) -> Estimator:
        return self._estimator(sample, (), "", None)

    def _adjusted(self, sample: Sample, it: Adjustable, method: str, among: Array, *, cuped: bool) -> Estimator:
        """By the adjustment that a method's name begins with, since a regression may have fallen back."""
        model = method.partition(" ")[0]
        if model == "cuped":
            return Cuped(self._plain(sample), variables.mean_imputed(self._units, it.cuped or ""), among)
        if model not in ("lin", "additive", "common-slopes"):
            return self._plain(sample)
        return self._estimator(sample, tuple(it.adjust), model, it.cuped if cuped else None)

    def of_hypothesis(self, name: str, effect: Effect) -> Iterator[tuple[MaybeEstimate | None, Figures]]:
        """Each of the first computation's estimates with its figures again. `effect` gives only their methods."""
        it = self._plan.hypotheses[name]
        metric = self._plan.metrics[it.metric]
        outcomes, dropped = self._outcomes(it.metric)
        sample = self._sample(dropped, it.treatment, it.versus)
        if not sample.complete.any():
            yield effect.main, {"estimate": np.nan}
            return
        side, plain = SIDES[it.alternative] * metric.direction, self._plain(sample)
        formula, present = FORMULAS[metric.kind], self._present(dropped)
        unadjusted = [(effect.unadjusted, outcomes)]
        unadjusted += [(effect.uncapped, variables.outcomes(self._units, metric))] if metric.capped else []
        adjusted = it.adjusted and getattr(effect.main, "method", "") != "newcombe"
        unadjusted += [] if adjusted else [(effect.main, outcomes), (effect.simultaneous, outcomes)]
        for first, values in unadjusted:
            if isinstance(first, Estimate):
                level = 1 - min(
                    self._plan.alpha * (1 + abs(side)) / self._tests(name, first is effect.simultaneous), 0.99
                )
                yield first, _unadjusted(plain, metric, values, first.method, level, side)
        if effect.bounds and metric.definition.unit_average and not self._plan.design.block:
            arms = [outcomes[0][self._arm == self._plan.design.arms.index(arm)] for arm in (it.treatment, it.versus)]
            for first, bound in zip(
                (effect.bounds.lower, effect.bounds.upper), inference.lee_bounds(*arms), strict=True
            ):
                yield first, {"estimate": bound}

        def estimator(first: Estimate, *, cuped: bool = it.cuped_decides) -> Estimator:
            return self._adjusted(sample, it, first.method, present, cuped=cuped)

        with suppress(NearlyCollinearError):
            if isinstance(effect.main, Estimate):
                if adjusted:
                    figures = standard_error(_difference(estimator(effect.main), formula, outcomes))
                    yield from ((first, figures) for first in (effect.main, effect.simultaneous))
                if isinstance(effect.lift, Estimate):
                    means = formula(*estimator(effect.main).means(outcomes))
                    lift = means.difference / means.baseline * np.sign(means.baseline.value)
                    error = {} if adjusted else {"se": plain.fit(lift, outcomes).se}
                    yield effect.lift, {"estimate": lift.value} | error
            received = self._units[it.received].to_numpy(float) if it.received else np.zeros(0)
            if isinstance(first := effect.first_stage, Estimate):
                yield first, standard_error(_difference(estimator(first), FORMULAS["proportion"], [received]))
            if isinstance(first := effect.cace, Estimate):
                yield first, standard_error(_complier_effect(estimator(first), formula, outcomes, received))
            if isinstance(first := effect.cuped, Estimate):
                yield first, standard_error(_difference(estimator(first, cuped=True), formula, outcomes))

    def _tests(self, name: str, simultaneous: bool) -> int:
        """How many intervals hold at once."""
        it = self._plan.hypotheses[name]
        arms = len(self._plan.guarded) if it.role == "guardrail" and not self._plan.first_defaults else 1
        family = len(self._plan.family(it.family)) if self._plan.looks or it.role != "guardrail" else 1
        return max(family, arms) if simultaneous else 1

    def of_segment(
        self, cuts: Segments, metric: str, treatment: str, name: str, level: str, method: str
    ) -> tuple[Sample, Fit | None]:
        """A level as a study of its own rows. There is no fit without a method, or where covariates are collinear."""
        (outcomes, _), among = self._outcomes(metric), self._levels(name)(level)
        among = among[~np.isnan(sum(values[among] for values in outcomes))]
        sample, stated = self._new_sample(among, treatment, self._plan.design.control), self._plan.metrics[metric]
        if not method:
            return sample, None
        if sample.n.sum(0).min() < 2 or not sample.complete.any():
            return sample, Fit(np.nan, np.nan, np.nan)
        if cuts.method == "hc3":
            return sample, inference.hc3(outcomes[0][sample.positions], sample.arm)
        with suppress(NearlyCollinearError):
            return sample, _of_metric(self._adjusted(sample, cuts, method, among, cuped=True), stated, outcomes, method)
        return sample, None


def _of_metric(estimator: Estimator, metric: Metric, outcomes: list[Array], method: str) -> Fit:
    fit, sample = _difference(estimator, FORMULAS[metric.kind], outcomes), estimator.sample
    binomial = method == "score-hull" and metric.definition.binary and len(sample.n) == 1
    return inference.as_binomial(fit, outcomes[0][sample.positions], sample.arm) if binomial else fit


def _difference(estimator: Estimator, formula: Formula, outcomes: list[Array]) -> Fit:
    return estimator.fit(formula(*estimator.means(outcomes)).difference, outcomes)


def _unadjusted(
    estimator: Estimator, metric: Metric, outcomes: list[Array], method: str, level: float, side: int
) -> Figures:
    sample = estimator.sample
    arms = (outcomes[0][sample.positions[sample.arm == arm]] for arm in (1, 0))
    if metric.quantile:
        return {"estimate": np.subtract(*(np.quantile(it, metric.quantile) for it in arms))}
    if method == "newcombe":
        compared = sample.complete[sample.block]
        treated, control = (outcomes[0][sample.positions[compared & (sample.arm == arm)]] for arm in (1, 0))
        figures = inference.newcombe(treated, control, level, side)
        return figures if sample.cluster is None else {"estimate": figures["estimate"]}
    fit = _of_metric(estimator, metric, outcomes, method)
    if method == "randomization":
        return {"estimate": fit.estimate}
    if method.endswith("score-hull"):
        figures = inference.score_hull(fit, level, side)
    else:
        figures = inference.t_interval(fit, method == "skew-corrected", level, side)
    if method == "welch" and len(sample.n) == len(outcomes) == 1:
        figures |= inference.welch(next(arms), next(arms), level, side)
    if metric.definition.binary:
        figures |= {end: np.clip(figures[end], -1, 1) for end in ("lower", "upper") if end in figures}
    return figures


def _complier_effect(estimator: Estimator, formula: Formula, outcomes: list[Array], received: Array) -> Fit:
    """The metric among treated compliers less untreated ones (Abadie 2003). For a mean, that is Wald's ratio."""
    parts = [received, *outcomes, *(values * (1 - received) for values in outcomes)]
    uptake, *moved = (it.difference for it in estimator.means(parts))
    effects, untreated = moved[: len(outcomes)], moved[len(outcomes) :]
    means = (Means(without * -1 / uptake, effect / uptake) for effect, without in zip(effects, untreated, strict=True))
    return estimator.fit(formula(*means).difference, parts)
