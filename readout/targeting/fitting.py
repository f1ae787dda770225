"""One fit of one learner. This is all that a worker process imports of readout's targeting."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from readout.errors import PlanError
from readout.stats.resampling import Floats, Mask

# Boosters whose first n trees are the model of n trees, with the setting that counts them.
TREE_COUNTS = {
    "GradientBoostingClassifier": "n_estimators",
    "GradientBoostingRegressor": "n_estimators",
    "HistGradientBoostingClassifier": "max_iter",
    "HistGradientBoostingRegressor": "max_iter",
}
# These work mostly without Python's lock, so threads serve as well as processes and copy nothing.
UNLOCKED = ("DecisionTree", "ExtraTree", "GradientBoosting", "RandomForest", "LinearRegression", "Logistic", "Ridge")

LARGEST_PREDICTION = 1e60


def suits_threads(reference: str) -> bool:
    return reference.startswith("sklearn.") and reference.partition(":")[2].startswith(UNLOCKED)


@dataclass(frozen=True)
class Learner:
    reference: str
    kind: Any
    seed: int
    classifier: bool
    native_categories: bool
    """Whether it takes a category as one column of codes, rather than as a 0/1 column for each level."""
    categorical: tuple[int, ...] = ()

    @property
    def from_sklearn(self) -> bool:
        return bool(self.kind.__module__.startswith("sklearn."))

    @property
    def tree_count(self) -> str | None:
        return TREE_COUNTS.get(self.kind.__name__) if self.from_sklearn else None

    def build(self, settings: Mapping[str, Any]) -> Any:
        estimator = self.kind(**deepcopy(dict(settings)))
        ours: dict[str, Any] = {}
        for name, value in estimator.get_params().items():
            own_name = name.rpartition("__")[2]
            if own_name in ("random_state", "seed", "random_seed") and settings.get(name) is None:
                ours[name] = self.seed
            elif own_name == "n_jobs" and value is not None:
                ours[name] = 1
            elif own_name == "early_stopping" and value == "auto" and name not in settings:
                ours[name] = False
        if self.native_categories and self.categorical:
            ours["categorical_features"] = list(self.categorical)
        estimator.set_params(**ours)
        return estimator


@contextmanager
def blamed_on(reference: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise PlanError.at(
            f'The learner "{reference}"',
            expected="it to fit and predict",
            found=f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0].rstrip('.')}",
            remedy="Check its settings under [targeting], and that it accepts these features and any empty cells.",
        ) from error


@dataclass(frozen=True)
class Fitted:
    learner: Learner
    estimator: Any
    """None where the target never varied, which a classifier would refuse."""
    constant: float = 0.0

    def predict(self, features: Floats) -> Floats:
        if self.estimator is None:
            return np.full(len(features), self.constant)
        with blamed_on(self.learner.reference), _global_seed(self.learner):
            method = self.estimator.predict_proba if self.learner.classifier else self.estimator.predict
            return self._checked(method(features), len(features))

    def predict_stages(self, features: Floats, stages: tuple[int, ...]) -> list[Floats]:
        """What the models of these numbers of trees, in rising order, would predict. The last is this model."""
        found = []
        if self.estimator is not None and len(stages) > 1:
            staged = self.estimator.staged_predict_proba if self.learner.classifier else self.estimator.staged_predict
            with blamed_on(self.learner.reference):
                for trees, predicted in enumerate(staged(features), start=1):
                    if trees in stages:
                        found.append(self._checked(predicted, len(features)))
        # Early stopping may have left fewer trees than a stage asks for.
        missing = max(len(stages), 1) - len(found)
        return found + [self.predict(features)] * missing if missing else found

    def _checked(self, predicted: Any, units: int) -> Floats:
        values = np.array(predicted, dtype=np.float64)
        values = (values[:, 1] if self.learner.classifier else values).reshape(units)
        if not (np.abs(values) <= LARGEST_PREDICTION).all():
            raise ValueError(f"it predicted a value that is not a finite number within ±{LARGEST_PREDICTION:g}")
        return values


@dataclass(frozen=True)
class Job:
    """Fit on some rows and predict others. The rows are copied out only when the job runs."""

    learner: Learner
    settings: Mapping[str, Any]
    features: Floats
    target: Floats
    fit_on: Mask
    predict_on: Mask | None
    """None for every row."""
    stages: tuple[int, ...] = ()
    keep: bool = False

    def trimmed(self) -> "Job":
        """The same job without the rows that it does not read, to send to another process."""
        if self.predict_on is None:
            return self
        read = self.fit_on | self.predict_on
        rows = self.features[read], self.target[read], self.fit_on[read], self.predict_on[read]
        return Job(self.learner, self.settings, *rows, self.stages, self.keep)


@dataclass(frozen=True)
class Done:
    predictions: list[Floats]
    """One for each stage, or just one."""
    fitted: Fitted | None


def run(job: Job) -> Done:
    target = job.target[job.fit_on]
    if np.ptp(target) == 0:
        fitted = Fitted(job.learner, None, float(target[0]))
    else:
        known = job.features[job.fit_on]
        if np.isnan(known[0]).any():
            # scikit-learn's boosters cannot bin a feature that is empty in all these rows. A constant says as little.
            known[:, np.isnan(known).all(0)] = 0
        with blamed_on(job.learner.reference), _global_seed(job.learner):
            estimator = job.learner.build(job.settings)
            estimator.fit(known, target.astype(np.int64) if job.learner.classifier else target)
        fitted = Fitted(job.learner, estimator)
    features = job.features if job.predict_on is None else job.features[job.predict_on]
    return Done(fitted.predict_stages(features, job.stages), fitted if job.keep else None)


@contextmanager
def _global_seed(learner: Learner) -> Iterator[None]:
    """Seed the global generators for a learner that may draw from them. scikit-learn's own take `random_state`."""
    if learner.from_sklearn:
        yield
        return
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(learner.seed)
    np.random.seed(learner.seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
