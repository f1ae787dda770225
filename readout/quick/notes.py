"""The sentences under an exploratory table."""

from collections.abc import Iterator

from readout.errors import listed
from readout.plan.schema import Plan
from readout.report import numbers
from readout.results.estimates import NotEstimable
from readout.results.gates import SampleRatio, unmended
from readout.results.sections import Sections


def p_is(value: float) -> str:
    shown = numbers.p_value(value)
    return f"p {shown}" if shown.startswith("<") else f"p = {shown}"


def _by_arm(counts: dict[str, int]) -> str:
    return ", ".join(f"{arm} {count:,}" for arm, count in counts.items())


def uneven(ratio: SampleRatio) -> str:
    return (
        f"Sample ratio mismatch (SRM), if an equal split was planned: {_by_arm(ratio.counts)} ({p_is(ratio.p_value)}). "
        "No effect can then be trusted. If another split was planned, pass its weights as allocation=."
    )


def of_sample_ratio(plan: Plan, sections: Sections, misfit: SampleRatio | None, *, stated: bool) -> list[str]:
    if misfit:
        return [uneven(misfit)]
    if not (ratio := sections.gates and sections.gates.sample_ratio):
        return ["The allocation is unknown, so the sample ratio is unchecked."]
    split = "the allocation" if stated else "an equal split, which was assumed"
    return [f"No sample ratio mismatch (SRM) was found against {split} ({p_is(ratio.p_value)})."]


def of_results(plan: Plan, sections: Sections, metrics: list[str]) -> Iterator[str]:
    effects, calibration = sections.effects, sections.calibration
    assert effects
    assert calibration
    for step in (it for it in effects.dropped or [] if it.metric in metrics):
        unequal = f" The arms lose unequal shares ({p_is(step.p_value or 0)}), so its verdict rests on Lee's bounds."
        yield f"{step.rule}: {_by_arm(step.by_arm)}." + (unequal if step.flagged and not plan.first_defaults else "")
    if zeros := [name for name in metrics if plan.metrics[name].missing == "zero"]:
        yield f"Any empty cell of {listed(zeros)} counts as zero."
    for effect in effects.hypotheses:
        subject = f"{effect.main.metric}, {effect.main.treatment}"
        if isinstance(effect.main, NotEstimable):
            yield f"{subject} cannot be estimated: {effect.main.reason}."
        elif calibration.failing(effect.hypothesis):
            yield f"{subject}: its interval cannot hold its level on these outcomes, so it has no verdict."
        elif effect.widened_by:
            yield f"{subject}: to hold its level, its critical value is multiplied by {effect.widened_by:g}."
        if effect.blocks_left_out:
            yield f"{subject}: blocks that lack an arm are left out ({effect.blocks_left_out:,})."
    if cuts := list(dict.fromkeys(it.hypothesis for it in unmended(calibration.segments or []))):
        yield f"The tests of {listed(cuts)} cannot hold their level on these outcomes."
    yield from _adjustments(plan)
    if plan.segments and (uncut := [name for name in metrics if name not in plan.segments.metrics]):
        yield f"A quantile has no segments: {listed(uncut)}."
    tests = sections.segments.interactions if sections.segments else []
    gaps = {(it.dimension, gap.reason): None for it in tests for gap in it.every(NotEstimable)}
    yield from (f"Where a level of {column} is not estimable, {reason}." for column, reason in gaps)
    lower = [name for name in metrics if plan.metrics[name].better == "lower"]
    yield f"Lower is taken as better for {listed(lower)}." if lower else "Higher is taken as better."
    if plan.looks:
        yield "The intervals allow for the study's looks, so the overall effects have no p-value."
    elif len(plan.hypotheses) > 1:
        yield f"The {len(plan.hypotheses):,} overall p-values are corrected together by Holm. The intervals are not."
    if plan.segments:
        yield "Beside a segment's column is the p-value that its levels' effects differ, corrected by Holm."
    yield "No locked plan asked these questions. Confirm what you find in a new experiment."


def _adjustments(plan: Plan) -> Iterator[str]:
    by_covariates: dict[tuple[str, ...], dict[str, None]] = {}
    for it in plan.hypotheses.values():
        by_covariates.setdefault(tuple(it.covariates), {})[it.metric] = None
    if plan.design.block:
        yield f"Effects are taken within each {plan.design.block}, and the arms' own values are raw."
    for covariates, metrics in by_covariates.items():
        if covariates:
            which = f" on {listed(metrics)}" if len(by_covariates) > 1 else ""
            unlike = ", and segments are not" if plan.segments and not plan.segments.adjusted else ""
            yield f"Effects{which} are adjusted for {listed(covariates)}{unlike}. The arms' own values are raw."
