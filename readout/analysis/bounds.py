"""Lee's (2009) bounds, for a metric whose units without an outcome are dropped.

The arm that kept more of its units has some that the other arm would have lost. At worst they are its highest or its
lowest, so trimming each end in turn bounds the effect. It assumes that assignment moves every unit's chance of staying
the same way.
"""

from dataclasses import replace

import narwhals as nw
import numpy as np

from readout.analysis.adjustments import UNADJUSTED
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import estimate
from readout.analysis.methods import Newcombe, ScoreHull
from readout.analysis.metrics import Metric
from readout.analysis.questions import Question
from readout.analysis.study_sample import StudySample
from readout.data.ranks import Ranks
from readout.data.summing import Variable
from readout.data.units import Units
from readout.data.variables import indicator
from readout.results.effects import Bounds
from readout.results.estimates import Estimate, Figure, MaybeEstimate, NotEstimable
from readout.stats.attrition import lee_bound, trimming
from readout.stats.fits import Proportions, Studentized


def lee_bounds(units: Units, metric: Metric, question: Question, *, flagged: bool) -> Bounds:
    plan, outcome = units.plan, metric.variables[0]
    it = plan.hypotheses[question.id]
    population = f"{plan.subgroup(it) or plan.display.units} that would have a value of {question.metric} in either arm"
    question = replace(question, population=population, side=0, counted=False, relative=False)
    questions = [question.sensitivity(f"bounds.{end}") for end in ("lower", "upper")]

    def impossible(reason: str) -> Bounds:
        return Bounds(lower=questions[0].impossible(reason), upper=questions[1].impossible(reason), flagged=flagged)

    if not metric.kind.unit_average or metric.kind.censored:
        return impossible("Lee's bounds are for a mean or a proportion")
    if it.contrast or it.interaction:
        return impossible("Lee's bounds are for one arm against another")
    contrast = Contrast.of(plan.design, question.treatment, question.versus)
    present = indicator(f"{outcome.name} is present", ~outcome.values.is_null())
    sample = StudySample.of(units, [(present,)])
    all_arms = sample.moments((present,))
    cells = contrast.cells(all_arms)
    rates, observed = sample.design.over(all_arms).arm_offsets(cells)[:, 0], np.rint(cells.pooled(0).sums[:, 1])
    if not (rates > 0).all():
        return impossible("an arm has no outcome")

    fuller, share, count = trimming(rates, observed)
    arm, size = contrast.arms[fuller], int(observed[fuller])
    # Trimming the lowest raises an arm's mean. That gives the upper bound if it is the treatment.
    ends = bool(fuller == 1), bool(fuller == 0)
    variables = [_trimmed(units, outcome, arm, int(count), size, lowest=lowest) for lowest in ends]
    sample = StudySample.of(units, [(it, present) for it in variables])
    statistic = lee_bound(fuller, (size - count) / (size * (1 - share)))

    def answer(asked: Question, variable: Variable, *, lowest: bool) -> MaybeEstimate:
        bound = Metric(metric.kind, (variable, present), statistic=statistic, estimator="lee")
        found = estimate(sample, bound, contrast, UNADJUSTED, ScoreHull())
        if not metric.kind.binary or found.model.studentized().se > 0:
            return asked.answer(found)
        # What is kept of each arm is all alike, which only the counts can give limits for.
        whole = estimate(StudySample.of(units, [metric.variables]), metric, contrast, UNADJUSTED, Newcombe()).model
        (successes, n), gone = whole.counts, (np.arange(2) == fuller) * count / size
        rates = np.clip((successes / n - (0 if lowest else gone)) / (1 - gone), 0, 1)
        return asked.estimate(Proportions(rates * n * (1 - gone), n * (1 - gone)), found.name, within_one=True)

    lower, upper = (
        answer(asked, variable, lowest=lowest)
        for asked, variable, lowest in zip(questions, variables, ends, strict=True)
    )
    return Bounds(
        lower=lower, upper=upper, trimmed_arm=plan.design.arms[arm], trimmed_share=float(share), flagged=flagged
    )


def over_baseline(bounds: Bounds, baseline: Studentized, alpha: float) -> Bounds:
    """As shares of the baseline. Each limit is divided by whichever of the baseline's own takes it further out."""
    sizes = np.array(baseline.limits(alpha)) * np.sign(baseline.estimate)

    def relative(it: MaybeEstimate) -> MaybeEstimate:
        if not isinstance(it, Estimate):
            return it
        if not sizes.min() > 0:
            return NotEstimable(**it.model_dump(include=set(Figure.model_fields)), reason="the baseline may be zero")
        ends = {"lower": float((it.lower / sizes).min()), "upper": float((it.upper / sizes).max())}
        words = {"scale": "fraction", "estimand": it.estimand.model_copy(update={"unit": "as a share of the baseline"})}
        return it.model_copy(
            update={"estimate": it.estimate / abs(float(baseline.estimate)), "se": None} | ends | words
        )

    return bounds.model_copy(update={"lower": relative(bounds.lower), "upper": relative(bounds.upper)})


def _trimmed(units: Units, outcome: Variable, arm: int, count: int, size: int, *, lowest: bool) -> Variable:
    """Each outcome less the last one that is kept, and zero where it is missing or trimmed."""
    rank = count if lowest else size - 1 - count
    cut = float(Ranks(units.of_arm(arm), outcome, rank / size).take(np.array(rank)))
    beyond = (outcome.values < cut) if lowest else (outcome.values > cut)
    gone = outcome.values.is_null() | (beyond & (units.arm == units.plan.design.arms[arm]))
    values = nw.when(gone).then(nw.lit(0.0, nw.Float64())).otherwise(outcome.values - cut)
    name = f"{outcome.name} without those {'below' if lowest else 'above'} {cut!r} in arm {arm}"
    return Variable(name, values, min(outcome.low - cut, 0.0), max(outcome.high - cut, 0.0))
