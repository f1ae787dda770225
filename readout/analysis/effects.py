"""Each hypothesis's average treatment effect, the sensitivity estimates beside it, and its family's correction."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from readout import progress
from readout.analysis import rules
from readout.analysis.adjustments import UNADJUSTED
from readout.analysis.analyses import Analysis, analyses_of
from readout.analysis.arms import described
from readout.analysis.bootstrap import Bootstrap
from readout.analysis.bounds import lee_bounds
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import Estimation, estimate, estimator_for
from readout.analysis.methods import Newcombe, Welch
from readout.analysis.metrics import Metric, Variables
from readout.analysis.planned import Planned
from readout.analysis.questions import Question, finite
from readout.analysis.samples import Sample
from readout.analysis.study_sample import StudySample
from readout.analysis.timing import ONE_LOOK, Timing
from readout.data.units import Units
from readout.data.variables import outcome
from readout.plan.schema import Plan
from readout.results import effects as results
from readout.results.effects import Agreement, Effect, Effects, Look
from readout.results.estimates import Descriptive, Estimate, MaybeEstimate, NotEstimable
from readout.results.gates import Calibration, Gates, Removal, widening
from readout.stats.delta_method import gradient
from readout.stats.fits import Studentized
from readout.stats.floors import under
from readout.stats.moments import divide
from readout.stats.multiplicity import CORRECTIONS
from readout.stats.statistics import cuped_theta

WEAK_INSTRUMENT_F = 10


def effects(
    units: Units,
    gates: Gates | None = None,
    timing: Timing = ONE_LOOK,
    calibration: Calibration | None = None,
    dropped: list[Removal] | None = None,
    only: Collection[str] | None = None,
    caps: Mapping[str, float] | None = None,
) -> Effects:
    """The last two are for a part of the units: `only` some hypotheses, uncorrected, under the whole study's `caps`."""
    plan, planned, design = units.plan, Planned(units, caps), units.plan.design
    buckets = None if design.cluster_errors else plan.bootstrap.buckets
    bootstrap = Bootstrap(plan.bootstrap.resamples, plan.seed, buckets, not (design.block or design.cluster_errors))
    metrics = {name: planned.metric(name) for name in plan.metrics}
    imbalance = [it for it in (gates.balance or [] if gates else []) if it.flagged]
    # In a part of the units, each has that much more.
    part = gates.units / max(units.size, 1) if gates else 1
    leverages = {name: it * part for name, it in ((calibration.leverages if calibration else None) or {}).items()}
    analyses = {
        name: analyses_of(planned, it, metrics[it.metric], bootstrap, imbalance, leverages.get(name, 0))
        for name, it in plan.hypotheses.items()
        if only is None or name in only
    }
    groups = [
        variables
        for parts in analyses.values()
        for it in parts.values()
        for variables in (it.metric.variables, it.metric.variables + it.adjustment.covariates)
    ]
    wholes = _wholes(planned)
    groups += wholes.values()
    sample = StudySample.of(units, list(dict.fromkeys([*(it.variables for it in metrics.values()), *groups])))
    lost = {it.metric: it for it in dropped or []}
    hypotheses = [
        _Hypothesis(
            units,
            name,
            sample,
            parts,
            timing,
            widening(calibration.of(name) if calibration else []),
            lost.get(plan.hypotheses[name].metric),
        )
        for name, parts in analyses.items()
    ]
    found = {}
    with progress.task("Estimating effects", len(hypotheses)) as task:
        while hypotheses:
            effect = hypotheses.pop(0).effect()
            found[effect.hypothesis] = effect
            task.advance()
    for family in plan.families if only is None else ():
        found |= _corrected(plan, family, found)
    found |= {name: _within_bounds(it) for name, it in found.items() if rules.on_bounds(plan, it)}
    look = None
    if plan.looks:
        alpha, shares = timing.nominal_alpha(plan, plan.alpha), list(timing.fractions)
        look = Look(number=len(shares), shares=shares, nominal_alpha=alpha, final=timing.final)
    arms = [figure for name, it in metrics.items() for figure in _by_arm(plan, sample, name, it, wholes.get(name))]
    found_caps = {key: cap for name in plan.metrics for key, cap in planned.caps(name).items() if cap is not None}
    return Effects(hypotheses=list(found.values()), arms=arms, caps=found_caps, look=look, dropped=dropped or None)


def _wholes(planned: Planned) -> dict[str, Variables]:
    """Each `among` metric's variables over all units, where another metric reports the total of its column."""
    metrics = planned.plan.metrics
    of_all = [it for it in metrics.values() if not (it.among or it.definition.order_statistic)]
    totalled = {column for it in of_all for column in it.columns}
    return {
        name: outcome(planned.units, it.model_copy(update={"among": None}), list(planned.caps(name).values()))
        for name, it in metrics.items()
        if it.among and it.column in totalled
    }


def _by_arm(
    plan: Plan, sample: Sample, name: str, metric: Metric, whole: Variables | None
) -> Iterator[Descriptive | NotEstimable]:
    """The `whole` less a subgroup is the units that it leaves out, so the privacy floor holds for those too."""
    sizes = sample.moments(metric.variables).n.sum(0)
    left_out = sample.moments(whole or metric.variables).n.sum(0) - sizes
    for arm, too_few in enumerate(under(left_out, plan.floor)):
        found = described(plan, sample, name, metric, arm)
        if too_few and isinstance(found, Descriptive):
            reason = f"it would give away the rest of the arm, which is under the privacy floor of {plan.floor:,}"
            found = NotEstimable(id=found.id, metric=name, treatment=found.treatment, role="descriptive", reason=reason)
        yield found


class _Hypothesis:
    def __init__(
        self,
        units: Units,
        name: str,
        sample: Sample,
        analyses: dict[str, Analysis],
        timing: Timing,
        widened_by: float,
        dropped: Removal | None,
    ) -> None:
        plan = self.plan = units.plan
        self.units, self.name, self.it, self.timing = units, name, plan.hypotheses[name], timing
        self.sample, self.analyses, self.widened_by, self.dropped = sample, analyses, widened_by, dropped
        self.contrast = Contrast.of(plan.design, self.it.treatment, self.it.versus)
        self.question = self._question(plan.alpha)
        # Regressions are made at once, so that they can share their second scans.
        self._made = {
            part: self._estimated(it) for part, it in analyses.items() if self.it.regressed or part == "adjusted"
        }

    def _question(self, alpha: float) -> Question:
        question = replace(Question.of(self.plan, self.name, alpha, self.timing), widened_by=self.widened_by)
        if not self.dropped:
            return question
        analysed = int(self.contrast.cells(self.sample.moments(self.analyses["main"].metric.variables)).n.sum())
        lost = self.dropped.by_arm[self.it.treatment] + self.dropped.by_arm[self.it.versus]
        where = f" in {question.scope}" if question.scope else ""
        return replace(question, scope=f"{analysed:,} of these arms' {analysed + lost:,}{where}")

    def _estimated(self, it: Analysis) -> Estimation:
        found = estimator_for(self.it)(self.sample, it.metric, self.contrast, it.adjustment, it.method)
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
            parts["simultaneous"] = self._question(self.plan.alpha / family).sensitivity("simultaneous").answer(found)
        if "adjusted" in parts:
            parts["adjusted_for"] = self.analyses["adjusted"].columns
        if self.dropped:
            parts["bounds"] = self._bounds(self.dropped, family if self.plan.decision.bounds == "simultaneous" else 1)
        if self.widened_by > 1:
            parts["widened_by"] = self.widened_by
        if not found.model.metric.kind.order_statistic:
            parts["lift"] = self._lift(found)
        if it.bootstrap:
            parts |= self._bootstrap(main)
        if it.cuped:
            parts |= self._cuped(parts["unadjusted"] if it.cuped_decides else main)
        if "uncapped" in self.analyses:
            parts["uncapped"] = self._sensitivity("uncapped", metric=f"uncapped {it.metric}")
        if it.received:
            parts |= self._compliers()
        if self.plan.design.block:
            sizes = found.model.design.by_block(found.model.cells.n)
            parts["blocks_left_out"] = int(((sizes.min(-1) == 0) & (sizes.max(-1) > 0)).sum())
        return Effect(hypothesis=self.name, main=main, rejected=self._rejects(parts.get("simultaneous", main)), **parts)

    def _bounds(self, dropped: Removal, family: int) -> results.Bounds:
        """At the level that decides."""
        question = Question.of(self.plan, self.name, self.plan.alpha / family, self.timing)
        question = replace(question, widened_by=self.widened_by)
        return lee_bounds(self.units, self.analyses["main"].metric, question, flagged=dropped.flagged)

    def _main(self) -> Estimation:
        """Where no unit of either arm converts, or all do, blocks and covariates tell nothing. Counts give limits."""
        found = self._estimation("main")
        model, fit = found.model, found.fit
        if not (model.metric.kind.binary and isinstance(fit, Studentized)) or model.binomial:
            return found
        if self.plan.first_defaults:
            unvarying = fit.se == 0 and fit.estimate == 0 and not (model.design.clustered or model.regression)
        else:
            unvarying = not model.outcome_by_arm.along(np.ones(1)).square.any()
        return estimate(self.sample, model.metric, self.contrast, UNADJUSTED, Newcombe()) if unvarying else found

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
        if found.method.too_few_events(found.model):
            return question.answer(found)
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
        share = self.units.is_indicator(received)
        words = {"metric": received, "unit": f"per {self.plan.display.unit}"}
        first = replace(self.question.sensitivity("first_stage"), side=0).answer(stage, fraction=share, **words)
        uptake = stage.model.studentized()
        strength = finite(np.float64(uptake.estimate) ** 2 / uptake.se**2) if uptake.se > 0 else None
        who = "who take it up only if assigned" if share else f"whose {received} assignment moves"
        words = {"population": f"{self.plan.display.units} {who}"} | ({} if share else {"unit": f"per 1 of {received}"})
        cace, weak = self._sensitivity("cace", **words), uptake.estimate == 0
        if self.it.complier_interval == "wald":
            weak, why = (
                weak or (strength or np.inf) < WEAK_INSTRUMENT_F,
                f"its F statistic is under {WEAK_INSTRUMENT_F}",
            )
        else:
            unbounded = isinstance(cace, NotEstimable) and self._estimation("cace").model.studentized().se > 0
            weak = weak or (unbounded and not self._estimation("cace").method.too_few_events(stage.model))
            why = "the Anderson-Rubin interval has no limits"
        if weak:
            cace = self.question.sensitivity("cace").impossible(f'assignment barely moves "{received}": {why}')
        return {"cace": cace, "first_stage": first, "first_stage_f": strength}


def _within_bounds(effect: Effect) -> Effect:
    """No effect is ruled out only if the bounds rule it out too."""
    ends = (effect.bounds.lower, effect.bounds.upper) if effect.bounds else ()
    signs = {it.sign if isinstance(it, Estimate) else 0 for it in ends}
    return effect.model_copy(update={"rejected": effect.rejected and signs in ({1}, {-1})})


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
