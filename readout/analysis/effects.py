"""Each hypothesis's average treatment effect, the sensitivity estimates beside it, and its family's correction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from readout import progress
from readout.analysis import rules
from readout.analysis.adjustments import UNADJUSTED, Adjustment, Cuped, Lin
from readout.analysis.arms import described
from readout.analysis.bootstrap import Bootstrap
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import Estimation, estimate
from readout.analysis.methods import Delta, Method, Newcombe, Welch, method_named
from readout.analysis.metrics import Metric
from readout.analysis.planned import MOST_TERMS, Planned
from readout.analysis.questions import Question, finite, nominal_alpha
from readout.analysis.samples import Sample
from readout.analysis.study_sample import StudySample
from readout.data import variables
from readout.data.units import Units
from readout.plan.inference import Hypothesis
from readout.plan.schema import Plan
from readout.results import effects as results
from readout.results.effects import Agreement, Effect, Effects, Look
from readout.results.estimates import Estimate, MaybeEstimate
from readout.results.gates import Difference
from readout.stats.delta_method import gradient
from readout.stats.fits import Studentized
from readout.stats.moments import divide
from readout.stats.multiplicity import CORRECTIONS
from readout.stats.statistics import cuped_theta

WEAK_INSTRUMENT_F = 10


@dataclass(frozen=True)
class _Analysis:
    metric: Metric
    adjustment: Adjustment
    method: Method


def effects(units: Units, imbalance: Sequence[Difference] = (), fractions: tuple[float, ...] = ()) -> Effects:
    """`imbalance` is what the balance gate flagged, and `fractions` is the information fraction at each look so far."""
    plan, planned, design = units.plan, Planned(units), units.plan.design
    buckets = None if design.cluster_errors else plan.bootstrap.buckets
    bootstrap = Bootstrap(plan.bootstrap.resamples, plan.seed, buckets, not (design.block or design.cluster_errors))
    metrics = {name: planned.metric(name) for name in plan.metrics}
    analyses = {
        name: _analyses(planned, it, metrics[it.metric], bootstrap, imbalance) for name, it in plan.hypotheses.items()
    }
    groups = [it.metric.variables + it.adjustment.covariates for parts in analyses.values() for it in parts.values()]
    sample = StudySample.of(units, list(dict.fromkeys([*(it.variables for it in metrics.values()), *groups])))
    hypotheses = [_Hypothesis(plan, name, sample, parts, fractions) for name, parts in analyses.items()]
    found = {}
    with progress.task("Estimating effects", len(hypotheses)) as task:
        while hypotheses:
            effect = hypotheses.pop(0).effect()
            found[effect.hypothesis] = effect
            task.advance()
    for family in plan.families:
        found |= _corrected(plan, family, found)
    look = None
    if plan.looks:
        alpha = nominal_alpha(plan.looks.method, fractions, plan.alpha)
        look = Look(number=len(fractions), shares=list(fractions), nominal_alpha=alpha, final=fractions[-1] >= 1)
    arms = [described(plan, sample, name, it, arm) for name, it in metrics.items() for arm in range(len(design.arms))]
    caps = {name: cap for name in plan.metrics if (cap := planned.cap(name)) is not None}
    return Effects(hypotheses=list(found.values()), arms=arms, caps=caps, look=look)


def _analyses(
    planned: Planned, it: Hypothesis, metric: Metric, bootstrap: Bootstrap, imbalance: Sequence[Difference]
) -> dict[str, _Analysis]:
    """A hypothesis's main analysis and those beside it, by their fields in `Effect`."""
    plan, method, adjustment = planned.plan, method_named(it.method, planned.plan), planned.adjustment(it)
    found = {"main": _Analysis(metric, adjustment, method)}
    if it.regressed:
        found["unadjusted"] = _Analysis(metric, UNADJUSTED, method)
    elif rebalancing := _rebalancing(planned, it, imbalance):
        found["adjusted"] = _Analysis(metric, rebalancing, method.t_based)
    if it.bootstrap:
        found["bootstrap"] = _Analysis(metric, adjustment, bootstrap)
    if it.cuped:
        found["cuped"] = _Analysis(metric, planned.with_cuped(it), method.t_based)
    if plan.metrics[it.metric].capped:
        found["uncapped"] = _Analysis(planned.metric(it.metric, capped=False), UNADJUSTED, method)
    if it.received:
        compliers = planned.among_compliers(metric, it.received)
        covariates = UNADJUSTED if plan.defaults == "0.1" else adjustment
        found["cace"] = _Analysis(compliers, covariates, method.t_based)
        found["first_stage"] = _Analysis(compliers.first_stage(), covariates, Delta())
    return found


def _rebalancing(planned: Planned, it: Hypothesis, imbalance: Sequence[Difference]) -> Adjustment | None:
    """For what the balance gate flagged: Lin's regression, or in blocks or clusters CUPED on the worst."""
    plan = planned.plan
    flags = [flag for flag in imbalance if flag.treatment in (it.treatment, it.versus)]
    if not (flags and it.role == "primary" and plan.metrics[it.metric].definition.unit_average):
        return None
    flags.sort(key=lambda flag: -abs(flag.smd or 0))
    terms = variables.terms(planned.units, list(dict.fromkeys(flag.column for flag in flags)))
    by_name = {(term.column, term.level): term.variable for term in terms}
    flagged = tuple(dict.fromkeys(by_name[flag.column, flag.level] for flag in flags))
    return Cuped(flagged[:1]) if plan.design.block or plan.design.error_groups else Lin(flagged[:MOST_TERMS])


class _Hypothesis:
    def __init__(
        self, plan: Plan, name: str, sample: Sample, analyses: dict[str, _Analysis], fractions: tuple[float, ...]
    ) -> None:
        self.plan, self.name, self.it, self.fractions = plan, name, plan.hypotheses[name], fractions
        self.sample, self.analyses = sample, analyses
        self.question = Question.of(plan, name, plan.alpha, fractions)
        self.contrast = Contrast.of(plan.design, self.it.treatment, self.it.versus)
        # Regressions are made at once, so that they can share their second scans.
        self._made = {
            part: self._estimated(it) for part, it in analyses.items() if self.it.regressed or part == "adjusted"
        }

    def _estimated(self, it: _Analysis) -> Estimation:
        found = estimate(self.sample, it.metric, self.contrast, it.adjustment, it.method)
        # With no block that holds both arms there is nothing to rank or resample. A t-test comes out as undefined.
        comparable = np.isfinite(found.model.design.block_weights(found.model.cells)).all()
        return found if comparable else Estimation(found.model, Welch())

    def _estimation(self, part: str) -> Estimation:
        if part not in self._made:
            self._made[part] = self._estimated(self.analyses[part])
        return self._made[part]

    def _sensitivity(self, part: str, **words: Any) -> MaybeEstimate:
        return self.question.sensitivity(part).answer(self._estimation(part), **words)

    def effect(self) -> Effect:
        it, found = self.it, self._main()
        main = self.question.answer(found)
        parts: dict[str, Any] = {
            part: self._sensitivity(part) for part in ("unadjusted", "adjusted") if part in self.analyses
        }
        if (family := rules.family_size(self.plan, self.name)) > 1:
            question = Question.of(self.plan, self.name, self.plan.alpha / family, self.fractions)
            parts["simultaneous"] = question.sensitivity("simultaneous").answer(found)
        if not found.model.metric.kind.order_statistic:
            parts["lift"] = self._lift(found)
        if it.bootstrap:
            parts |= self._bootstrap(main)
        if it.cuped:
            parts |= self._cuped(main)
        if "uncapped" in self.analyses:
            parts["uncapped"] = self._sensitivity("uncapped", metric=f"uncapped {it.metric}")
        if it.received:
            parts |= self._compliers()
        if self.plan.design.block:
            sizes = found.model.design.by_block(found.model.cells.n)
            parts["blocks_left_out"] = int(((sizes.min(-1) == 0) & (sizes.max(-1) > 0)).sum())
        return Effect(hypothesis=self.name, main=main, rejected=self._rejects(parts.get("simultaneous", main)), **parts)

    def _main(self) -> Estimation:
        """Where no unit of a blocked study converts, or all do, blocks tell nothing, and the counts give limits."""
        found = self._estimation("main")
        model, fit = found.model, found.fit
        plain = model.metric.kind.binary and not (model.design.clustered or model.regression)
        unvarying = isinstance(fit, Studentized) and fit.se == 0 and fit.estimate == 0
        return Estimation(model, Newcombe()) if plain and unvarying else found

    def _rejects(self, found: MaybeEstimate) -> bool:
        if not isinstance(found, Estimate):
            return False
        if self.plan.looks:
            return bool(rules.clear_of_zero(found.lower, found.upper, self.question.side))
        return found.p_value is not None and found.p_value <= self.plan.alpha

    def _lift(self, found: Estimation) -> MaybeEstimate:
        question = self.question.sensitivity("lift")
        base = found.model.delta_method(found.model.metric.baseline).plain()
        reach = np.nan_to_num(base.limits(question.alpha)[1] - base.estimate)
        if not abs(base.estimate) > reach:
            return question.impossible("the baseline's interval includes zero")
        lift = question.estimate(*found.lift(), fraction=True, unit="as a share of the baseline")
        # The test is the difference's: a second p-value for the same null would only invite a choice.
        return lift.model_copy(update={"p_value": None}) if isinstance(lift, Estimate) else lift

    def _bootstrap(self, main: MaybeEstimate) -> dict[str, Any]:
        resampled = self._estimation("bootstrap")
        found = self.question.sensitivity("bootstrap").estimate(
            resampled.fit, resampled.method.name_for(resampled.model)
        )
        if not (isinstance(found, Estimate) and isinstance(main, Estimate)):
            return {"bootstrap": found}
        ratio, same = (found.upper - found.lower) / (main.upper - main.lower), found.sign == main.sign
        low, high = self.plan.bootstrap.width_ratio
        agreement = Agreement(same_sign=same, width_ratio=ratio, holds=same and low <= ratio <= high)
        return {"bootstrap": found, "agreement": agreement}

    def _cuped(self, main: MaybeEstimate) -> dict[str, Any]:
        found, model = self._sensitivity("cuped"), self._estimation("cuped").model
        opposed = isinstance(found, Estimate) and isinstance(main, Estimate) and found.estimate * main.estimate < 0
        fit = results.Cuped(covariate=self.it.cuped or "", variance_reduction={}, same_sign=not opposed)
        if not model.regression:
            arms = self.sample.moments(model.variables).pooled(0)
            theta, means = cuped_theta(arms.pooled(0)), np.tile(arms.pooled(0).offset[:-1], (2, 1))
            linear = gradient(model.metric.effect, means, arms.origin[:-1])[0]
            with_it, without = (arms.along(np.append(linear, slope)).square for slope in (-(linear * theta).sum(), 0))
            cuts = zip(self.plan.design.arms, (1 - divide(with_it, without)).tolist(), strict=True)
            by_arm = {arm: cut for arm, cut in cuts if np.isfinite(cut)}
            fit = fit.model_copy(update={"theta": float(theta[0]), "variance_reduction": by_arm})
        return {"cuped": found, "cuped_fit": fit}

    def _compliers(self) -> dict[str, Any]:
        received, stage = self.it.received or "", self._estimation("first_stage")
        first = replace(self.question.sensitivity("first_stage"), side=0).answer(stage, fraction=True, metric=received)
        uptake = stage.model.studentized()
        strength = finite(np.float64(uptake.estimate) ** 2 / uptake.se**2) if uptake.se > 0 else None
        if uptake.estimate == 0 or (strength is not None and strength < WEAK_INSTRUMENT_F):
            reason = f'assignment barely moves "{received}": its F statistic is under {WEAK_INSTRUMENT_F}'
            cace: MaybeEstimate = self.question.sensitivity("cace").impossible(reason)
        else:
            cace = self._sensitivity("cace", population=f"{self.plan.display.units} who take it up only if assigned")
        return {"cace": cace, "first_stage": first, "first_stage_f": strength}


def _corrected(plan: Plan, family: str, found: dict[str, Effect]) -> dict[str, Effect]:
    members = [found[name] for name in plan.family(family)]
    p = np.array([getattr(effect.main, "p_value", None) for effect in members], dtype=float)
    return {
        effect.hypothesis: effect.model_copy(
            update={"main": effect.main.model_copy(update={"p_adjusted": value}), "rejected": value <= plan.alpha}
        )
        for effect, value in zip(members, CORRECTIONS[plan.families[family].correction](p).tolist(), strict=True)
        if np.isfinite(value)
    }
