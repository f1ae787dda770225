"""The study, or a subgroup as a study of its own, with the samples and estimators that its hypotheses share."""

from functools import cache, lru_cache, partial

import numpy as np
import pandas as pd

from readout.analysis.crosscheck import survival, variables
from readout.analysis.crosscheck.delta_method import Cuped, Estimator
from readout.analysis.crosscheck.neyman import Neyman
from readout.analysis.crosscheck.regression import Moderated, Regression
from readout.analysis.crosscheck.sample import Sample
from readout.analysis.crosscheck.variables import Array
from readout.plan.inference import Adjustable
from readout.plan.metrics import Metric
from readout.plan.schema import Plan

Weights = tuple[tuple[str, float], ...]


class Population:
    """The `rows` of the study's table of units. Caps and an index's scale are the whole study's."""

    def __init__(self, plan: Plan, study: pd.DataFrame, rows: Array | slice = slice(None)) -> None:
        self._plan, self._study, self._rows, design = plan, study, rows, plan.design
        self.units = units = study.iloc[rows]
        arm = pd.Index(design.arms).get_indexer(pd.Index(study[design.arm]))
        self.arm, self._control = arm[rows], arm == design.arms.index(design.control)
        self._block = pd.factorize(units[design.block])[0] if design.block else np.zeros(len(units), int)
        self._cluster = pd.factorize(units[design.error_groups])[0] if design.error_groups else None
        self._terms = lru_cache(2)(lambda *names: variables.covariate_terms(units, names))
        self.levels = cache(partial(variables.levels, units))
        self._incomplete = {name for name in units if units[name].hasnans}
        # Hypotheses on the same rows share these. Few are kept, since each is as large as the sample.
        self.outcomes, self._present = lru_cache(4)(self._new_outcomes), lru_cache(4)(self._new_present)
        self._sample = lru_cache(len(design.arms))(lambda empty, weights: self.sample_of(self._present(empty), weights))
        self._estimator = lru_cache(3 * len(design.treatments))(self._new_estimator)

    def _new_outcomes(self, name: str, *, capped: bool = True) -> list[Array]:
        metric = self._plan.metrics[name]
        outcomes = variables.outcomes(self._study, metric, self._control)
        return [it[self._rows] for it in (map(variables.capped, outcomes, metric.caps) if capped else outcomes)]

    def _dropping(self, metric: Metric) -> tuple[str, ...]:
        """The columns in which an empty cell leaves a unit out."""
        return tuple(it for it in metric.needed if it in self._incomplete and metric.missing != "zero")

    def _new_present(self, dropping: tuple[str, ...]) -> Array:
        return np.flatnonzero(self.units[list(dropping)].notna().all(axis="columns"))

    def present(self, metric: Metric) -> Array:
        """The positions of the units that have a value of it."""
        return self._present(self._dropping(metric))

    def sample(self, metric: Metric, weights: Weights) -> Sample:
        return self._sample(self._dropping(metric), weights)

    def sample_of(self, among: Array, weights: Weights) -> Sample:
        design = self._plan.design
        numbered = {design.arms.index(arm): weight for arm, weight in weights}
        return Sample.of(among, self.arm, numbered, self._block, self._cluster, bool(design.block_allocation))

    def pseudo_values(self, name: str, *levels: Array) -> Array:
        """By (restricted mean or survival, unit). Each arm has a curve in each level, and in each stage of a ramp."""
        (time, event), design, horizon = self.outcomes(name), self._plan.design, self._plan.metrics[name].horizon
        found = np.full((2, len(time)), np.nan)
        for among in levels:
            curve = self.arm[among] + len(design.arms) * (self._block[among] if design.blocks_may_differ else 0)
            found[:, among] = survival.pseudo_values(time[among], event[among], curve, horizon or 0)
        return found

    def _covariates(self, names: tuple[str, ...], cuped: str | None) -> list[Array]:
        more = [variables.mean_imputed(self.units, cuped)] if cuped and cuped not in names else []
        return self._terms(*names) + more

    def _new_estimator(self, sample: Sample, covariates: tuple[str, ...], model: str, cuped: str | None) -> Estimator:
        design = self._plan.design
        if not (model or (design.block and design.cluster_errors)):
            return Neyman(sample)
        return Regression(sample, self._covariates(covariates, cuped), model or "lin")

    def estimator(
        self, sample: Sample, it: Adjustable, method: str, among: Array, *, cuped: bool, censored: bool
    ) -> Estimator:
        """By the adjustment that a method's name begins with, since a regression may have fallen back."""
        model = method.removeprefix("relative ").partition(" ")[0]
        if model in ("lin", "additive", "common-slopes"):
            return self._estimator(sample, tuple(it.adjust), model, it.cuped if cuped else None)
        plain = self._estimator(sample, (), "", None)
        if model == "cuped":
            return Cuped(plain, variables.mean_imputed(self.units, it.cuped or ""), among)
        greenwood = censored and self._cluster is None and not self._block.any()
        return Neyman(sample, greenwood=True) if greenwood else plain

    def moderated(self, sample: Sample, moderator: Array, adjust: list[str], cuped: str | None) -> Estimator:
        return Moderated(sample, self._covariates(tuple(adjust), cuped), moderator)
