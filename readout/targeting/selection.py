"""Make every choice on the training rows alone, and freeze it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from math import fsum
from pathlib import Path

import numpy as np

from readout.data.views import Training
from readout.plan.schema import Plan
from readout.plan.targeting import Policy
from readout.results.targeting import Option, Rule, Selection, Tuning
from readout.stats.ranking import top_sizes, usual_size
from readout.stats.resampling import Floats, Ints, Mask
from readout.stats.samples import InMemory, cuts_passed
from readout.targeting.features import codes, levels_of, numbers
from readout.targeting.frozen import Frozen, Scorer, rounded
from readout.targeting.observing import observed
from readout.targeting.parts import Part, outcome_parts, terms
from readout.targeting.rankings import out_of_fold_qini
from readout.targeting.rules import Scores, best_by_level, level_actions
from readout.targeting.setting import Setting
from readout.targeting.training import MORE_TRAINING_ROWS, Trainer
from readout.targeting.value import Evidence

# Coarse enough that the last digits of exp and log, which differ between processors, do not change the digest.
DIGEST_BITS = 16


def select(plan: Plan, folder: Path, training: Training, out_of: int = 0) -> tuple[Selection, Frozen]:
    """`out_of` is the number of training rows that these were drawn from."""
    setting = Setting(plan)
    targeting = setting.targeting
    setting.require(training, 2, "The training rows", MORE_TRAINING_ROWS)
    scorer = _scorer(setting, training)
    choosing = [policy for policy in targeting.policies.values() if len(_options(setting, policy)) > 1]
    crossed = [name for name in targeting.rankings if any(policy.ranking == name for policy in choosing)]
    needs_outcomes = bool(choosing) and targeting.value == "doubly-robust"

    users = _users(setting, scorer)
    wanted = dict.fromkeys(users, False)
    wanted |= {part: True for name in crossed for by_arm in scorer.terms[name].values() for _, part in by_arm}
    wanted |= dict.fromkeys(outcome_parts(setting) if needs_outcomes else [], True)
    trainer = Trainer(setting, folder, training)
    trainer.train(wanted)

    predict = trainer.out_of_fold.__getitem__
    scores = scorer.scores(crossed, predict, training.covariates, training.key)
    evidence = Evidence.of(
        training, setting.control, scorer.outcomes(predict, len(training)) if needs_outcomes else None
    )
    chooser = _Chooser(setting, training, evidence, scores, trainer.folds if choosing else [])
    rules = {name: chooser.rule(name, policy) for name, policy in targeting.policies.items()}
    selection = Selection(
        units=len(training),
        sampled_from=out_of if out_of > len(training) else None,
        tuning=[_tuning(setting, trainer, part, used_by) for part, used_by in users.items() if part in trainer.trials],
        rules=list(rules.values()),
        out_of_fold=out_of_fold_qini(setting, InMemory(observed(setting, training, [], scores)), crossed),
        scores_sha256=_digest((trainer.sampled[part] for part in users), scorer.spread),
    )
    return selection, Frozen(scorer, trainer.features, trainer.fitted, rules)


def _scorer(setting: Setting, training: Training) -> Scorer:
    counts, control = np.bincount(training.arm), setting.control
    treated_share = counts / (counts + counts[control])
    by_ranking = {
        name: {arm: terms(ranking, arm, control, float(treated_share[arm])) for arm in setting.treatments}
        for name, ranking in setting.targeting.rankings.items()
    }
    arm_means = np.bincount(training.arm, training.outcome) / counts
    given = [it.column for it in setting.targeting.rankings.values() if it.column]
    usual = {column: usual_size(numbers(training.covariates, column, complete=True)) for column in given}
    return Scorer(setting, by_ranking, arm_means, float(np.std(training.outcome)) or 1.0, usual)


def _users(setting: Setting, scorer: Scorer) -> dict[Part, list[str]]:
    """Every model to fit, with the rankings that rest on it."""
    uses = [(name, part) for name, by_arm in scorer.terms.items() for each in by_arm.values() for _, part in each]
    uses += [(name, source) for name, part in uses for source in part.inputs(setting.control)]
    uses += [("value", part) for part in outcome_parts(setting)]
    users: dict[Part, list[str]] = {}
    for name, part in sorted(dict.fromkeys(uses), key=lambda use: -1 if use[1].arm is None else use[1].arm):
        users.setdefault(part, []).append(name)
    return users


def _options(setting: Setting, policy: Policy) -> list[str] | list[int]:
    cost = setting.costs()[setting.position(policy.arm)]
    return policy.dimensions or [k for k in policy.k or [] if setting.affords(cost * k / 100)]


@dataclass(frozen=True)
class _Chooser:
    """Picks a policy's dimension or k by its mean net value over the folds. Ties go to the first."""

    setting: Setting
    rows: Training
    evidence: Evidence
    scores: Scores
    folds: list[Mask]

    def rule(self, name: str, policy: Policy) -> Rule:
        rule = Rule(policy=name, rule=policy.rule, arm=policy.arm, ranking=policy.ranking)
        choices = _options(self.setting, policy)
        if policy.rule == "top":
            sizes = [int(k) for k in choices]
            options = self._by_k(policy, sizes) if len(sizes) > 1 else None
            return rule.model_copy(update={"k": _best(options).k if options else sizes[0], "options": options})
        if policy.rule == "segment":
            options = [self._by_dimension(str(it)) for it in choices] if len(choices) > 1 else None
            dimension = str(_best(options).dimension if options else choices[0])
            levels, level = self._levels(dimension)
            table = level_actions(self.setting, levels, best_by_level(self.setting, self.evidence, level, len(levels)))
            return rule.model_copy(update={"dimension": dimension, "actions": table, "options": options})
        return rule

    def _by_k(self, policy: Policy, sizes: list[int]) -> list[Option]:
        arm = self.setting.position(policy.arm)
        score, tie = self.scores[policy.ranking or ""][arm], self.setting.tie_break(self.rows.key)
        passed = [cuts_passed(score[it], tie[it], top_sizes(int(it.sum()), sizes)) for it in self.folds]
        return [
            Option(k=k, cv_net=self._net(np.where(it <= at, arm, self.setting.control) for it in passed))
            for at, k in enumerate(sizes)
        ]

    def _by_dimension(self, dimension: str) -> Option:
        levels, level = self._levels(dimension)
        by_fold = (
            best_by_level(self.setting, self.evidence.among(~inside), level[~inside], len(levels))[level[inside]]
            for inside in self.folds
        )
        return Option(dimension=dimension, cv_net=self._net(by_fold))

    def _levels(self, dimension: str) -> tuple[list[str], Ints]:
        levels = levels_of(self.rows.covariates, dimension)
        return levels, codes(self.rows.covariates, dimension, levels)

    def _net(self, actions_by_fold: Iterable[Ints]) -> float:
        setting, nets = self.setting, []
        for inside, actions in zip(self.folds, actions_by_fold, strict=True):
            effects = self.evidence.among(inside).effects(actions, setting.targeting.value)
            nets.append(float(np.mean(effects * setting.worth - setting.costs()[actions])))
        return fsum(nets) / len(nets)


def _best(options: list[Option]) -> Option:
    return max(options, key=lambda option: option.cv_net)


def _tuning(setting: Setting, trainer: Trainer, part: Part, used_by: list[str]) -> Tuning:
    best = trainer.best_trial(part)
    return Tuning(
        used_by=used_by,
        target="outcome" if part.target == "outcome" else "effect",
        arm=None if part.arm is None else setting.arms[part.arm],
        learner=part.model.learner or "",
        chosen=best.settings,
        cv_error=best.cv_error,
        trials=trainer.trials[part],
    )


def _digest(predictions: Iterable[Floats], spread: float) -> str:
    digest = hashlib.sha256()
    for predicted in predictions:
        digest.update(rounded(predicted, spread, DIGEST_BITS).astype("<f8").tobytes())
    return digest.hexdigest()
