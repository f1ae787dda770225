"""One hypothesis's estimate, and those that stand beside it."""

from dataclasses import replace
from typing import Any

import numpy as np

from readout.analysis import rules
from readout.analysis.adjustments import UNADJUSTED
from readout.analysis.analyses import Analysis
from readout.analysis.arms import described
from readout.analysis.bounds import lee_bounds, over_baseline
from readout.analysis.estimate import Estimation, estimate, estimator_for
from readout.analysis.methods import Newcombe, Welch
from readout.analysis.model import Model
from readout.analysis.planned import Planned
from readout.analysis.questions import Question, finite
from readout.analysis.samples import Sample
from readout.analysis.survival import hazard_ratio
from readout.analysis.timing import Timing
from readout.data.units import Units
from readout.results import effects as results
from readout.results.effects import Agreement, Effect
from readout.results.estimates import Descriptive, Estimate, MaybeEstimate, NotEstimable
from readout.results.gates import Calibration, Removal, widening
from readout.stats.delta_method import gradient
from readout.stats.fits import Studentized
from readout.stats.floors import under
from readout.stats.moments import Array, divide
from readout.stats.statistics import cuped_theta, difference

WEAK_INSTRUMENT_F = 10


class FittedHypothesis:
    def __init__(
        self,
        planned: Planned,
        name: str,
        sample: Sample,
        analyses: dict[str, Analysis],
        timing: Timing,
        calibration: Calibration | None,
        dropped: Removal | None,
    ) -> None:
        self.planned, self.plan, self.units = planned, planned.plan, planned.units
        self.name, self.it, self.timing = name, self.plan.hypotheses[name], timing
        self.sample, self.analyses, self.calibration, self.dropped = sample, analyses, calibration, dropped
        self.widened_by = widening(calibration.of(name) if calibration else [])
        self.contrast, self.counted = planned.contrast(self.it), self._may_count()
        self.question = self._question(self.plan.alpha)
        # Regressions are made at once, so that they can share their second scans.
        self._made = {
            part: self._estimated(it) for part, it in analyses.items() if self.it.regressed or part == "adjusted"
        }

    def _may_count(self) -> bool:
        """A subgroup's counts, levels and lift, taken from the arms' own, would give away the rest if it is small."""
        if not self.it.where:
            return True
        whole, within = (self._with_an_outcome(it) for it in (self.planned.whole, self.units))
        return not under(whole - within, self.plan.privacy_floor).any()

    def _with_an_outcome(self, units: Units) -> Array:
        """By arm, of its own."""
        metric = self.plan.metrics[self.it.metric]
        present = [self.planned.whole.variable(it) for it in metric.needed if metric.missing == "drop"]
        counts = units.having(tuple(present)).counts(units.arm)
        return np.array([counts.get((arm,), 0) for arm in self.it.arms])

    def _too_revealing(self, found: Estimation) -> str | None:
        floor, it = self.plan.privacy_floor, self.it
        if (it.where or self.contrast.across) and under(
            [part.model.cells.n.sum(0) for part in found.parts], floor
        ).any():
            return f"a group that it compares has under {floor:,} outcomes, the privacy floor"
        if it.relative and not self.counted:
            return f"its lift would give away the few units that it leaves out, under the privacy floor of {floor:,}"
        return None

    def _question(self, alpha: float) -> Question:
        it, question = self.it, Question.of(self.plan, self.name, alpha, self.timing)
        question = replace(question, widened_by=self.widened_by, relative=it.relative, counted=self.counted)
        if it.interaction:
            question = replace(question, population=self._across())
        if not (self.dropped and self.counted):
            return question
        analysed = int(self.contrast.cells(self.sample.moments(self.analyses["main"].metric.variables)).n.sum())
        lost, where = (
            sum(self.dropped.by_arm[arm] for arm in it.arms),
            f" in {question.scope}" if question.scope else "",
        )
        return replace(question, scope=f"{analysed:,} of these arms' {analysed + lost:,}{where}")

    def _whose(self, words: object) -> str:
        whose = " and ".join(filter(None, [self.it.subgroup, str(words)]))
        return self.plan.population(self.it.metric, f"{self.plan.display.units} whose {whose}")

    def _across(self) -> str:
        """The population of an interaction."""
        if levels := self.planned.moderator(self.it.interaction).levels:
            return f"{self._whose(levels[0])}, less that among those whose {levels[1]}"
        return f"{self._whose(f'{self.it.interaction} is higher by 1')}, less that among the others"

    def _estimated(self, it: Analysis) -> Estimation:
        found = estimator_for(self.it)(self.sample, it.metric, self.contrast, it.adjustment, it.method)
        # With no block that holds both arms there is nothing to rank or resample. A t-test comes out as undefined.
        comparable = np.isfinite(found.model.design.block_weights(found.model.cells)).all()
        return found if comparable or self.contrast.across else Estimation(found.model, Welch())

    def _estimation(self, part: str) -> Estimation:
        if part not in self._made:
            self._made[part] = self._estimated(self.analyses[part])
        return self._made[part]

    def _sensitivity(self, part: str, **words: Any) -> MaybeEstimate:
        return self.question.sensitivity(part).answer(self._estimation(part), **words)

    def effect(self) -> Effect:
        it, found = self.it, self._main()
        if reason := self._too_revealing(found):
            return Effect(hypothesis=self.name, main=self.question.impossible(reason), rejected=False)
        main, kind = self.question.answer(found), found.model.metric.kind
        parts: dict[str, Any] = {
            part: self._sensitivity(part) for part in ("unadjusted", "adjusted") if part in self.analyses
        }
        if (family := rules.family_size(self.plan, self.name)) > 1:
            strict = replace(self._question(self.plan.alpha / family), relative=rules.on_lift(it))
            parts["simultaneous"] = strict.sensitivity("simultaneous").answer(found)
        if "adjusted" in parts:
            parts["adjusted_for"] = self.analyses["adjusted"].columns
        if self.dropped:
            parts["bounds"] = self._bounds(self.dropped, family if self.plan.decision.bounds == "simultaneous" else 1)
        if self.widened_by > 1:
            parts["widened_by"] = self.widened_by
        if it.relative:
            parts["absolute"] = self._absolute.sensitivity("absolute").answer(found)
        elif self.counted and not (kind.order_statistic or kind.standardized or self.plan.is_interaction(it)):
            parts["lift"] = self.question.sensitivity("lift").lift(found)
        if it.where and self.counted:
            parts["levels"] = self._levels()
        for end, level, within in zip(("higher", "lower"), self.contrast.across, found.parts, strict=False):
            parts[end] = (
                replace(self.question, population=self._whose(level)).sensitivity(f"{end}_level").answer(within)
            )
        if kind.censored:
            parts |= self._survival(found)
        if it.bootstrap:
            parts |= self._bootstrap(main)
        if it.cuped:
            parts |= self._cuped(parts["unadjusted"] if it.cuped_decides else main)
        if "uncapped" in self.analyses:
            parts["uncapped"] = self._sensitivity("uncapped", metric=f"uncapped {it.metric}")
        if it.received:
            parts |= self._compliers()
        if self.plan.design.block:
            parts["blocks_left_out"] = int(np.any([_left_out(part.model) for part in found.parts], 0).sum())
        return Effect(hypothesis=self.name, main=main, rejected=self._rejects(parts.get("simultaneous", main)), **parts)

    @property
    def _absolute(self) -> Question:
        return replace(self.question, relative=False)

    def _levels(self) -> list[Descriptive | NotEstimable]:
        metric = self.analyses["main"].metric
        found = [described(self.plan, self.sample, self.it.metric, metric, arm) for arm in self.contrast.arms]
        return [it.model_copy(update={"id": f"{self.name}.arm.{it.treatment}"}) for it in found]

    def _survival(self, found: Estimation) -> dict[str, Any]:
        words = {"unit": f"in the share without the event at {self.plan.metrics[self.it.metric].horizon:g}"}
        share = self._absolute.sensitivity("survival").answer(self._estimation("survival"), fraction=True, **words)
        if not rules.has_hazard_ratio(self.plan, self.it):
            return {"survival": share}
        checks = self.calibration.of_hazard_ratio(self.name) if self.calibration else []
        question = replace(self._absolute.sensitivity("hazard_ratio"), widened_by=widening(checks))
        ratio, test = hazard_ratio(self.planned, self.contrast, question)
        return {"survival": share, "hazard_ratio": question.with_counts(ratio, found), "log_rank": test}

    def _bounds(self, dropped: Removal, family: int) -> results.Bounds:
        """At the level that decides."""
        question = Question.of(self.plan, self.name, self.plan.alpha / family, self.timing)
        question = replace(question, widened_by=self.widened_by)
        bounds, model = (
            lee_bounds(self.units, self.analyses["main"].metric, question, flagged=dropped.flagged),
            self._estimation("main").model,
        )
        if rules.on_lift(self.it):
            return over_baseline(bounds, model.delta_method(model.baseline).plain(), question.alpha)
        return bounds

    def _main(self) -> Estimation:
        """Where no unit of either arm converts, or all do, blocks and covariates tell nothing. Counts give limits."""
        found = self._estimation("main")
        model, fit = found.model, found.fit
        if (
            not (model.metric.kind.binary and isinstance(fit, Studentized))
            or model.binomial
            or self.it.interaction
            or not self.contrast.plain
        ):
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

    def _bootstrap(self, main: MaybeEstimate) -> dict[str, Any]:
        resampled, question = self._estimation("bootstrap"), self.question.sensitivity("bootstrap")
        within_one = self.contrast.plain and resampled.model.metric.kind.binary
        name = resampled.method.name_for(resampled.model)
        found = (
            question.lift(resampled)
            if self.it.relative
            else question.estimate(resampled.fit, name, within_one=within_one)
        )
        if isinstance(main, NotEstimable) and resampled.model.metric.ends_early_in(self.contrast.arms):
            found = question.impossible(main.reason)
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
        if not (model.regression or self.contrast.across):
            arms = self.sample.moments(model.variables).pooled(0)
            theta, means = cuped_theta(arms.pooled(0)), np.tile(arms.pooled(0).offset[:-1], (2, 1))
            linear = gradient(difference(model.metric.kind.level), means, arms.origin[:-1])[0]
            with_it, without = (arms.along(np.append(linear, slope)).square for slope in (-(linear * theta).sum(), 0))
            cuts = zip(self.plan.design.arms, (1 - divide(with_it, without)).tolist(), strict=True)
            by_arm = {arm: cut for arm, cut in cuts if np.isfinite(cut)}
            fit = fit.model_copy(update={"theta": float(theta[0]), "variance_reduction": by_arm})
        return {"cuped": found, "cuped_fit": fit}

    def _compliers(self) -> dict[str, Any]:
        received, stage = self.it.received or "", self._estimation("first_stage")
        share = self.units.is_indicator(received)
        words = {"metric": received, "unit": f"per {self.plan.display.unit}"}
        first = replace(self._absolute.sensitivity("first_stage"), side=0).answer(stage, fraction=share, **words)
        uptake = stage.model.studentized()
        strength = finite(np.float64(uptake.estimate) ** 2 / uptake.se**2) if uptake.se > 0 else None
        who = "who take it up only if assigned" if share else f"whose {received} assignment moves"
        words = {"population": f"{self.plan.subgroup(self.it) or self.plan.display.units} {who}"} | (
            {} if share else {"unit": f"per 1 of {received}"}
        )
        cace, weak = (
            self._absolute.sensitivity("cace").answer(self._estimation("cace"), fraction=False, **words),
            uptake.estimate == 0,
        )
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


def _left_out(model: Model) -> Array:
    """By block, whether it has units that the estimate gives no weight."""
    weights = np.nan_to_num(model.design.block_weights(model.cells))
    return np.asarray((weights == 0) & model.design.by_block(model.cells.n).any(-1))
