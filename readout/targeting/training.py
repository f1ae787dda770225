"""Tune and fit the models, each once, on the training rows and on the folds that a choice needs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import product
from math import fsum
from pathlib import Path
from typing import Any

import numpy as np

from readout.data.views import Training
from readout.errors import DataError, PlanError
from readout.plan.targeting import Model
from readout.results.targeting import Trial
from readout.stats.resampling import Floats, Ints, Mask
from readout.targeting.features import Features
from readout.targeting.fitting import Fitted, Job, Learner
from readout.targeting.learners import learner_for
from readout.targeting.parts import Part
from readout.targeting.setting import Setting
from readout.targeting.value import Evidence
from readout.targeting.workers import Workers

MORE_TRAINING_ROWS = "Use fewer `folds` or a smaller holdout under [targeting], or collect more data."
SAMPLED_ROWS = 5_000
# Training rows times a learner's columns, at 8 bytes each.
MOST_CELLS = 250_000_000


def fold_of(units: int, cluster: Ints | None, folds: int, seed: int) -> Ints:
    """Each unit's fold, as scikit-learn's shuffled KFold gives it. A cluster stays whole."""
    from sklearn.model_selection import KFold  # late, since scikit-learn is slow to import

    member = np.arange(units) if cluster is None else np.unique(cluster, return_inverse=True)[1]
    fold = np.empty(member.max() + 1, dtype=np.int64)
    for number, (_, inside) in enumerate(KFold(folds, shuffle=True, random_state=seed).split(fold)):
        fold[inside] = number
    return fold[member]


def candidates(model: Model) -> list[dict[str, Any]]:
    """The grid in scikit-learn's order: names sorted, the last varying fastest."""
    names = sorted(model.grid)
    return [dict(zip(names, values, strict=True)) for values in product(*(model.grid[name] for name in names))]


class Trainer:
    def __init__(self, setting: Setting, folder: Path, rows: Training) -> None:
        self.setting, self.folder, self.rows = setting, folder, rows
        self.features = Features.of(rows.covariates, setting.targeting.features)
        self.trials: dict[Part, list[Trial]] = {}
        self.fitted: dict[Part, Fitted] = {}
        self.sampled: dict[Part, Floats] = {}
        """Each model's predictions on evenly spaced training rows, which are enough to tell that it changed."""
        self._sample = np.arange(len(rows)) % -(-len(rows) // SAMPLED_ROWS) == 0
        self._in_sample: dict[Part, Floats] = {}
        self.out_of_fold: dict[Part, Floats] = {}
        self._by_fold: dict[tuple[Part, int], Floats] = {}
        self._learners: dict[str, Learner] = {}
        self._matrices: dict[bool, Floats] = {}

    @cached_property
    def folds(self) -> list[Mask]:
        """One split of all the training rows, shared by every out-of-fold figure."""
        return self._split(np.ones(len(self.rows), dtype=bool))

    def train(self, wanted: Mapping[Part, bool]) -> None:
        """Fit these parts, and predict out of fold with those marked True."""
        crossed, everywhere = dict(wanted), set()
        feeding = {source for part in wanted for source in part.inputs(self.setting.control)}
        for part, out_of_fold in wanted.items():
            for source in part.inputs(self.setting.control):
                crossed[source] = crossed.get(source, False) or out_of_fold or part.target == "doubly-robust"
                if out_of_fold and part.target != "doubly-robust":
                    everywhere.add(source)
        for part in crossed:
            self._learner(part)
        with Workers() as workers:
            for second_stage in (False, True):
                if stage := {part: it for part, it in crossed.items() if bool(part.first_stage) == second_stage}:
                    self._tune(workers, [part for part in stage if len(candidates(part.model)) > 1])
                    self._fit(workers, stage, everywhere, feeding)

    def best_trial(self, part: Part) -> Trial:
        return min(self.trials[part], key=lambda trial: trial.cv_error)

    def _tune(self, workers: Workers, parts: list[Part]) -> None:
        planned = [(part, served, job) for part in parts for served, job in self._tuning_jobs(part)]
        errors: dict[tuple[Part, int], list[float]] = {}
        results = workers.run("Tuning models", [job for *_, job in planned]) if planned else []
        for (part, served, job), done in zip(planned, results, strict=True):
            actual = job.target[job.predict_on]
            for candidate, stage in served:
                error = float(np.mean((actual - done.predictions[stage]) ** 2))
                errors.setdefault((part, candidate), []).append(error)
        for part in parts:
            self.trials[part] = [
                Trial(settings=settings, cv_error=fsum(errors[part, at]) / len(errors[part, at]))
                for at, settings in enumerate(candidates(part.model))
            ]

    def _tuning_jobs(self, part: Part) -> Iterator[tuple[list[tuple[int, int]], Job]]:
        """Each fit, with the candidates that it serves and their stages. One booster serves all its tree counts."""
        job, model = self._job(part, None), part.model
        counter = job.learner.tree_count or ""
        counts = model.grid.get(counter, [])
        stages = tuple(sorted({count for count in counts if type(count) is int and count > 0}))
        staged = bool(stages) and len(stages) == len(counts)
        fits: dict[str, tuple[dict[str, Any], list[tuple[int, int]]]] = {}
        for at, candidate in enumerate(candidates(model)):
            settings = model.settings | candidate | ({counter: stages[-1]} if staged else {})
            stage = stages.index(candidate[counter]) if staged else 0
            fits.setdefault(repr(settings), (settings, []))[1].append((at, stage))
        for inside in self._split(job.fit_on):
            fold = replace(job, fit_on=job.fit_on & ~inside, predict_on=inside, stages=stages if staged else ())
            for settings, served in fits.values():
                yield served, replace(fold, settings=settings)

    def _fit(self, workers: Workers, stage: Mapping[Part, bool], everywhere: set[Part], feeding: set[Part]) -> None:
        jobs: dict[tuple[Part, int | None], Job] = {}
        for part in stage:
            jobs[part, None] = replace(
                self._job(part, None), keep=True, predict_on=None if part in feeding else self._sample
            )
        for part in filter(stage.get, stage):
            self.out_of_fold[part] = np.empty(len(self.rows))
            for fold, inside in enumerate(self.folds):
                jobs[part, fold] = replace(self._job(part, fold), predict_on=None if part in everywhere else inside)
        # The largest first, so that the cores finish together.
        order = sorted(jobs, key=lambda key: -int(jobs[key].fit_on.sum()))
        for (part, at), done in zip(order, workers.run("Fitting models", [jobs[key] for key in order]), strict=True):
            predicted = done.predictions[0]
            if done.fitted:
                if part in feeding:
                    self._in_sample[part], predicted = predicted, predicted[self._sample]
                self.fitted[part], self.sampled[part] = done.fitted, predicted
            elif at is not None:
                if part in everywhere:
                    self._by_fold[part, at], predicted = predicted, predicted[self.folds[at]]
                self.out_of_fold[part][self.folds[at]] = predicted

    def _job(self, part: Part, fold: int | None) -> Job:
        learner, model, rows = self._learner(part), part.model, self.rows
        fit_on = np.ones(len(rows), dtype=bool) if part.arm is None else np.isin(rows.arm, self._arms(part, part.arm))
        if fold is not None:
            fit_on &= ~self.folds[fold]
        if not fit_on.any():
            where = f'The training rows, arm "{self.setting.arms[part.arm or 0]}"'
            raise DataError.at(where, expected="units in several folds", found="one", remedy=MORE_TRAINING_ROWS)
        chosen = self.best_trial(part).settings if part in self.trials else candidates(model)[0]
        target = self._target(part, fold, fit_on)
        return Job(learner, model.settings | chosen, self._matrix(learner), target, fit_on, None)

    def _matrix(self, learner: Learner) -> Floats:
        native = learner.native_categories
        if native not in self._matrices:
            if len(self.rows) * (width := self.features.width(native)) > MOST_CELLS:
                raise PlanError.at(
                    f'The learner "{learner.reference}"',
                    expected=f"at most {MOST_CELLS:,} cells of features",
                    found=f"{len(self.rows):,} rows of {width:,}",
                    remedy="List fewer `features` under [targeting], or group their levels under [derived].",
                )
            self._matrices[native] = self.features.matrix(self.rows.covariates, native)
        return self._matrices[native]

    def _arms(self, part: Part, arm: int) -> list[int]:
        control = self.setting.control
        one_arm = {"outcome": [arm], "imputed-for-treated": [arm], "imputed-for-control": [control]}
        return one_arm.get(part.target, [arm, control])

    def _target(self, part: Part, fold: int | None, fit_on: Mask) -> Floats:
        rows, control = self.rows, self.setting.control
        if part.target == "outcome" or part.arm is None:
            return rows.outcome
        if part.target in ("imputed-for-treated", "imputed-for-control"):
            (source,) = part.inputs(control)
            other_arm = self._in_sample[source] if fold is None else self._by_fold[source, fold]
            return rows.outcome - other_arm if part.target == "imputed-for-treated" else other_arm - rows.outcome
        # The transformed outcome is the doubly robust one with a constant for its outcome model.
        predicted = np.full(rows.chance.shape, np.mean(rows.outcome[fit_on]))
        for source in part.inputs(control):
            predicted[:, source.arm] = self.out_of_fold[source]
        within_pair = rows.chance / (rows.chance[:, [part.arm]] + rows.chance[:, [control]])
        evidence = Evidence(rows.arm, within_pair, rows.outcome, control, predicted)
        return evidence.effects(np.full(len(rows), part.arm), "doubly-robust")

    def _learner(self, part: Part) -> Learner:
        if part.spec not in self._learners:
            self._learners[part.spec] = learner_for(part.model, self.folder, self.setting.plan.seed, self.features)
        learner = self._learners[part.spec]
        if learner.classifier and (part.target != "outcome" or not self._binary):
            what = "an effect" if part.target != "outcome" else "a metric that is not 0 or 1"
            raise PlanError.at(
                f'The learner "{learner.reference}"',
                expected=f"a regressor, to predict {what}",
                found="a classifier",
                remedy="Name a regressor under [targeting].",
            )
        return learner

    @cached_property
    def _binary(self) -> bool:
        return bool(np.isin(self.rows.outcome, (0, 1)).all())

    def _split(self, among: Mask) -> list[Mask]:
        rows, folds = self.rows, self.setting.targeting.folds
        self.setting.require(rows, folds, "The training rows", MORE_TRAINING_ROWS)
        fold = np.full(len(rows), -1)
        cluster = None if rows.cluster is None else rows.cluster[among]
        fold[among] = fold_of(int(among.sum()), cluster, folds, self.setting.plan.seed)
        return [fold == number for number in range(folds)]
