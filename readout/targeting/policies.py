"""Value every policy on the holdout, along k and along cost, and name the winner."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from readout.plan.targeting import Targeting, ValueEstimator
from readout.results.estimates import Curve, Scale
from readout.results.targeting import Challenge, NetByK, PolicyValue, Rule, Winner
from readout.stats.resampling import Floats, Replicates
from readout.stats.samples import Sample
from readout.targeting.figures import Question, ranking_stem
from readout.targeting.nested_policies import ESTIMATORS, SweepKey, Sweeps
from readout.targeting.setting import Setting
from readout.targeting.value import valued
from readout.targeting.winner import Events, Field, Verdict, highest_value, simultaneous

SIMPLEST_FIRST = {"nothing": 0, "everyone": 1}


class Policies:
    """The frozen rules on the holdout, all valued on the same resamples."""

    def __init__(self, setting: Setting, rules: Mapping[str, Rule], holdout: Sample) -> None:
        self.setting, self.rules, self.units, self.estimator = setting, rules, len(holdout), setting.targeting.value
        sweeps = Sweeps.among(setting, rules, holdout)
        self.grid, self.swept, self.tallied = sweeps.grid, list(sweeps.by_k), holdout.tallied(sweeps.tallies)
        self.order = sorted(rules, key=lambda name: SIMPLEST_FIRST.get(rules[name].rule, 2))
        marks = {name: self.tallied[("policy", name, 0), "marks"].sums().tolist() for name in rules}
        self.original = {name: next(other for other in self.order if marks[other] == marks[name]) for name in rules}
        shapes = dict(sweeps.of(holdout.empty))
        distinct = [*map(self._key, rules), *(key for key in shapes if key[0] != "policy")]
        self.sweeps = {key: shapes[key] for key in distinct}
        resampling = setting.resampling(holdout.cluster)
        self.valued = valued(self.sweeps, self.tallied, setting.costs(), resampling, setting.control, sweeps.shape)
        self.events = None
        if sweeps.shape:
            given = {name: np.array(it) > 0 for name, it in marks.items()}
            counts = {name: self.tallied[("policy", name, 0), "events"].sums() for name in rules}
            self.events = Events(sweeps.shape, setting.worth, self.units, given, counts)

    def _key(self, name: str) -> SweepKey:
        return "policy", self.original[name], 0

    def _net(self, name: str, estimator: ValueEstimator) -> Replicates:
        return self.valued[self._key(name)].net(estimator, self.setting.worth)

    def _true_effect(self, key: SweepKey) -> Floats | None:
        if (key, "truth") not in self.tallied:
            return None
        by_step = np.cumsum(self.tallied[key, "truth"].sums()[:-1]) / self.units
        return by_step[0] if self.sweeps[key].joins is None else by_step

    def _true_net(self, key: SweepKey) -> Floats | None:
        effect = self._true_effect(key)
        return None if effect is None else effect * self.setting.worth - self.valued[key].spent.point

    def _question(self, stem: str, treatment: str) -> Question:
        """About net value: in money where the plan gives a cost or a value, and else in the metric."""
        setting, decision = self.setting, self.setting.plan.decision
        metric = setting.targeting.metric
        priced = decision.cost is not None or decision.worth != 1
        gain = metric if setting.direction > 0 else f"{metric} avoided"
        net = f"{'profit' if decision.margin else 'value'} of {gain} net of cost" if priced else gain
        words = {"metric": net, "baseline": "sending nothing"}
        scale: Scale = "money" if priced else "metric"
        return Question(setting, stem, treatment, setting.arms[setting.control], scale=scale, words=words)

    def _policy_question(self, name: str) -> Question:
        return self._question(f"policy.{name}", name).worded(intervention=f"policy {name}")

    def _sends(self, name: str) -> dict[str, float]:
        shares = self.tallied[self._key(name), "sent"].sums() / self.units
        return {self.setting.arms[arm]: float(shares[arm]) for arm in self.setting.treatments if shares[arm] > 0}

    def _targeted(self, name: str) -> bool:
        return self.rules[self.original[name]].rule not in SIMPLEST_FIRST

    def _affordable(self, name: str) -> bool:
        # These two rules keep to the budget by construction, but for rounding to whole units.
        within = self.rules[name].rule in ("top", "best-arm")
        return within or self.setting.affords(float(self.valued[self._key(name)].spent.point))

    def policy_value(self, name: str) -> PolicyValue:
        question, key, estimator = self._policy_question(name), self._key(name), self.estimator
        net, truth = self._net(name, estimator), self._true_net(key)
        gross = replace(question, scale="metric").worded(metric=self.setting.targeting.metric)
        summed = replace(question, factor=self.units).worded(unit="in total")
        check = self._net(name, "nominal" if estimator == "hajek" else "hajek")
        return PolicyValue(
            policy=name,
            rule=self.rules[name].rule,
            targeted=self._targeted(name),
            sends=self._sends(name),
            affordable=self._affordable(name),
            same_as=None if self.original[name] == name else self.original[name],
            net=question.estimate("net", estimator, net, truth),
            incremental=gross.estimate(
                "incremental", estimator, self.valued[key].effect[estimator], self._true_effect(key)
            ),
            total=summed.estimate("total", estimator, net, truth),
            checks=[
                question.estimate(f"net.{it}", it, self._net(name, it), truth) for it in ESTIMATORS if it != estimator
            ],
            signs_disagree=bool(np.sign(net.point) != np.sign(check.point)),
            by_cost=self._cost_curve(name) if self.grid else None,
        )

    def _cost_curve(self, name: str) -> Curve:
        reacts = ("cost", name, 0) in self.sweeps
        key = ("cost", name, 0) if reacts else self._key(name)
        effect, sent = (
            it[::-1] if reacts else it.along(len(self.grid))
            for it in (self.valued[key].effect[self.estimator], self.valued[key].share_sent)
        )
        spent, truth = sent * np.array(self.grid), self._true_effect(key)
        if truth is not None:
            truth = (truth[::-1] if reacts else truth) * self.setting.worth - spent.point
        question = replace(self._policy_question(name), role="descriptive", scale="money")
        return question.curve("by_cost", self.grid, effect * self.setting.worth - spent, truth)

    def net_by_k(self, ranking: str, arm: int) -> NetByK:
        setting, key, treatment = self.setting, ("k", ranking, arm), self.setting.arms[arm]
        net, sweep = self.valued[key].net(self.estimator, setting.worth), setting.targeting.sweep
        question = replace(self._question(ranking_stem(setting, ranking, arm), treatment), role="descriptive")
        question = question.worded(intervention=f"{treatment} for the top k% by {ranking}")
        by_k = zip(sweep, net.point.tolist(), strict=True)
        gains = {0: 0.0} | {k: gain for k, gain in by_k if setting.affords(setting.costs()[arm] * k / 100)}
        curve = question.curve("net_by_k", sweep, net, self._true_net(key))
        return NetByK(ranking=ranking, arm=treatment, curve=curve, best_k=max(gains, key=gains.__getitem__))

    def winner(self, accepted: Sequence[str], widened_by: float) -> Winner:
        named = self.setting.targeting.winner, self.estimator
        default = Targeting.model_fields["winner"].default, Targeting.model_fields["value"].default
        verdict = self._verdict(*named, accepted, widened_by)
        challenges = []
        for name, numbers in verdict.differences.items():
            question = replace(self._policy_question(name), versus=verdict.incumbent)
            joint = "simultaneous " if named[0] == "simultaneous" else ""
            question = question.worded(baseline=f"policy {verdict.incumbent}", method=joint + question.bootstrap)
            ours, theirs = (self._true_net(self._key(it)) for it in (name, verdict.incumbent))
            truth = None if ours is None or theirs is None else ours - theirs
            difference = question.between("challenge", f"paired {self.estimator}", numbers, truth)
            thin = self.events and self.events.too_few(name, verdict.incumbent)
            challenges.append(Challenge(policy=name, difference=difference, too_few_events=thin or None))
        return Winner(
            policy=verdict.policy,
            rule=named[0],
            branch=verdict.branch,
            incumbent=verdict.incumbent,
            challenges=challenges,
            sends=self._sends(verdict.policy),
            targeted=self._targeted(verdict.policy),
            by_default=None if named == default else self._verdict(*default, accepted, widened_by).policy,
        )

    def _verdict(self, rule: str, estimator: ValueEstimator, accepted: Sequence[str], widened_by: float) -> Verdict:
        names = [name for name in self.order if self._affordable(name)]
        blankets = [name for name in names if self.rules[name].rule == "everyone"]
        targeted = [name for name in names if self.rules[name].rule not in SIMPLEST_FIRST]
        field = Field({name: self._net(name, estimator) for name in names}, names[0], blankets, targeted, self.events)
        if rule == "highest-value":
            return highest_value(field, self.setting.plan.level, widened_by)
        preferred = [name for arm in accepted for name in blankets if self.rules[name].arm == arm]
        return simultaneous(field, preferred, self.setting.plan.level, widened_by)
