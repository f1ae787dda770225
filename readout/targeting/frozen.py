"""The fitted models and chosen rules, which can score and assign any units."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from math import frexp, ldexp

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from readout.errors import ReadoutError, nearest
from readout.results.targeting import Rule
from readout.stats.hashing import PRIME, seeded_hash
from readout.stats.resampling import Floats, Ints
from readout.targeting.features import Features, numbers
from readout.targeting.fitting import Fitted
from readout.targeting.parts import Part, Terms, outcome_parts
from readout.targeting.rules import actions, ranked
from readout.targeting.setting import Setting

Predict = Callable[[Part], Floats]
# Two models that agree but for rounding must give a tie, so a score keeps this many bits of the outcome's spread.
SCORE_BITS = 36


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
            return numbers(covariates, ranking.column, complete=True)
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

    def assign(self, policy: str, covariates: pd.DataFrame, key: Ints) -> Ints:
        """Each unit's arm, as a position in the plan's list. A top k% is taken among these units."""
        return self.assign_in_order(policy, covariates, key)[0]

    def assign_in_order(self, policy: str, covariates: pd.DataFrame, key: Ints) -> tuple[Ints, Ints]:
        """Each unit's arm, and the units' positions from the top of the policy's ranking down."""
        _known("policy", policy, self.rules)
        if not len(key):
            return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64)
        setting, rule, order = self.scorer.setting, self.rules[policy], np.arange(len(key))
        scores = self.scorer.scores([rule.ranking] if rule.ranking else [], self.predictor(covariates), covariates, key)
        for by_arm in scores.values():
            score = by_arm[setting.position(rule.arm)] if rule.arm else np.max(list(by_arm.values()), axis=0)
            order = np.argsort(ranked(setting, score, key), kind="stable")
        return actions(setting, rule, covariates, key, scores), order

    def predictor(self, covariates: pd.DataFrame) -> Predict:
        """Predictions for these units, each made once."""

        @cache
        def matrix(native_categories: bool) -> Floats:
            return self.features.matrix(covariates, native_categories)

        @cache
        def predict(part: Part) -> Floats:
            model = self.models[part]
            with threadpool_limits(1):
                return model.predict(matrix(model.learner.native_categories))

        return predict


def _known(kind: str, name: str, valid: Mapping[str, object]) -> None:
    if name not in valid:
        raise ReadoutError(f'There is no {kind} "{name}". {nearest(name, valid)}')
