"""The fitted models and chosen rules, which can score and assign any units."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from math import frexp, ldexp
from threading import Lock

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from readout.data.engines import Frame
from readout.data.streamed_rows import Streamed
from readout.data.views import Rows
from readout.errors import ReadoutError, nearest
from readout.results.targeting import Rule
from readout.stats.hashing import PRIME, seeded_hash
from readout.stats.ranking import settled
from readout.stats.resampling import Floats, Ints
from readout.stats.samples import Columns
from readout.targeting.features import Features, numbers
from readout.targeting.fitting import Fitted
from readout.targeting.parts import Part, Terms, outcome_parts
from readout.targeting.rules import Applied, has_cut, rule_columns
from readout.targeting.setting import Setting

Predict = Callable[[Part], Floats]
# Two models that agree but for rounding must give a tie, so a score keeps this many bits of the outcome's spread.
SCORE_BITS = 36
# A learner from outside scikit-learn may not be safe in threads, and is given the process's one global seed.
_ONE_AT_A_TIME = Lock()


def rounded(values: Floats, spread: float, bits: int) -> Floats:
    step = ldexp(1, frexp(spread)[1] - bits)
    return np.rint(values / step) * step + 0.0


@dataclass(frozen=True, repr=False)
class Scorer:
    """How predictions become scores, whether they come from the final models or from out of fold."""

    setting: Setting
    terms: Mapping[str, Mapping[int, Terms]]
    arm_means: Floats
    spread: float
    usual_sizes: Mapping[str, float]
    """Of each column of scores, on the training rows."""

    def scores(
        self, rankings: Iterable[str], predict: Predict, covariates: pd.DataFrame, key: Ints
    ) -> dict[str, dict[int, Floats]]:
        return {
            name: {arm: self._score(name, arm, predict, covariates, key) for arm in self.setting.treatments}
            for name in rankings
        }

    def outcomes(self, predict: Predict, units: int) -> Floats:
        """By unit and arm, the expected outcome. Without features it is each arm's mean on the training rows."""
        parts = outcome_parts(self.setting)
        return np.column_stack([predict(part) for part in parts]) if parts else np.tile(self.arm_means, (units, 1))

    def _score(self, name: str, arm: int, predict: Predict, covariates: pd.DataFrame, key: Ints) -> Floats:
        ranking = self.setting.targeting.rankings[name]
        if ranking.column:
            return settled(numbers(covariates, ranking.column, complete=True), self.usual_sizes[ranking.column])
        if ranking.method == "random":
            return np.asarray(seeded_hash(key, self.setting.plan.seed, f"ranking {name}") / PRIME)
        if ranking.method == "oracle":
            raise ReadoutError(f'The ranking "{name}" reads the truth, so it cannot score units. Name another.')
        score = np.zeros(len(key))
        for weight, part in self.terms[name][arm]:
            score += weight * predict(part)
        return rounded(score * (self.setting.direction if ranking.predicts_uplift else 1), self.spread, SCORE_BITS)


@dataclass(frozen=True, repr=False)
class Frozen:
    scorer: Scorer
    features: Features
    models: Mapping[Part, Fitted]
    rules: Mapping[str, Rule]

    def score(self, ranking: str, covariates: pd.DataFrame, key: Ints) -> dict[str, Floats]:
        """By treatment, each unit's score. The highest is treated first. `key` is as in `Rows`."""
        setting = self.scorer.setting
        _known("ranking", ranking, setting.targeting.rankings)
        by_arm = self.scorer.scores([ranking], self.predictor(covariates), covariates, key)[ranking]
        return {setting.arms[arm]: score for arm, score in by_arm.items()}

    def treated(self, policy: str, units: Streamed) -> Frame:
        """In the engine, `_key` and `arm` of those who get a treatment. A top k% is taken among these units."""
        _known("policy", policy, self.rules)
        setting = self.scorer.setting
        with threadpool_limits(1):
            scored = units.mapped(lambda rows: {**self.columns(policy, rows.covariates, rows.key), "key": rows.key})
        applied = Applied.among(setting, self.rules[policy], scored)

        def assigned(batch: Columns) -> Columns:
            arm = applied(batch)
            return {"_key": batch["key"][arm != setting.control], "arm": arm[arm != setting.control]}

        treated = scored.mapped(assigned)
        return treated.frame.select(**{name: treated[name] for name in treated.aliases})

    def cut(self, policy: str, units: Rows | Streamed) -> Applied:
        """The policy with its threshold set among these units, to be applied to any."""
        _known("policy", policy, self.rules)
        setting, rule = self.scorer.setting, self.rules[policy]
        if not has_cut(setting, rule):
            return Applied(setting, rule, None)
        with threadpool_limits(1):
            scored = units.mapped(lambda rows: self.columns(policy, rows.covariates, rows.key))
        return Applied.among(setting, rule, scored)

    def columns(self, policy: str, covariates: pd.DataFrame, key: Ints) -> Columns:
        """What the policy's rule reads of these units."""
        rule = self.rules[policy]
        scores = self.scorer.scores([rule.ranking] if rule.ranking else [], self.predictor(covariates), covariates, key)
        return rule_columns(self.scorer.setting, [rule], covariates, key, scores)

    def predictor(self, covariates: pd.DataFrame) -> Predict:
        """Predictions for these units, each made once."""

        @cache
        def matrix(native_categories: bool) -> Floats:
            return self.features.matrix(covariates, native_categories)

        @cache
        def predict(part: Part) -> Floats:
            model = self.models[part]
            with nullcontext() if model.learner.from_sklearn else _ONE_AT_A_TIME, threadpool_limits(1):
                return model.predict(matrix(model.learner.native_categories))

        return predict


def _known(kind: str, name: str, valid: Mapping[str, object]) -> None:
    if name not in valid:
        raise ReadoutError(f'There is no {kind} "{name}". {nearest(name, valid)}')
