"""The estimates in full: the table for a paper, the intervals that stand beside them, and each arm on its own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from readout.report import findings, numbers, paper
from readout.report.blocks import Block, Fold, Paragraph, Section, Table
from readout.report.formatting import Formatter
from readout.report.numbers import PLAIN
from readout.report.phrases import Text, joined, listed, say
from readout.report.sections import drawing
from readout.report.sections.effects import MOST_HYPOTHESES, drawn
from readout.results.effects import Effect, Effects
from readout.results.estimates import Estimate


def section(fmt: Formatter) -> Section | None:
    if not (effects := fmt.shown.effects):
        return (
            Section("estimates", "Baseline", "The arms before treatment", tables)
            if (tables := paper.blocks(fmt))
            else None
        )
    found = drawn(fmt)
    notes = joined([*_remarks(fmt, found), *(it for effect in found for it in _details(fmt, effect))])
    blocks = [*paper.blocks(fmt), *_beside(fmt, found), Paragraph(notes, "note")]
    blocks += _arms(fmt, effects, list(dict.fromkeys(it.main.metric for it in found)))
    return Section("estimates", "Tables", "The sample and each estimate in full", blocks)


def _beside(fmt: Formatter, effects: list[Effect]) -> Iterator[Block]:
    rows: list[list[Text]] = []
    for it in effects:
        reason = (
            findings.why_this_level(fmt, it.hypothesis, it.simultaneous)
            if isinstance(it.simultaneous, Estimate)
            else ""
        )
        beside = [
            (joined(["adjusted for imbalance", listed(it.adjusted_for or [], 12)], " in "), it.adjusted),
            (reason or "for its whole family", it.simultaneous),
            ("bucketed bootstrap" if fmt.plan.bootstrap.buckets else "bootstrap", it.bootstrap),
        ]
        rows += [
            [
                say("{}, {}", it.hypothesis, words),
                fmt.interval(figure),
                fmt.coverage(figure) if isinstance(figure, Estimate) else "",
            ]
            for words, figure in beside
            if figure
        ]
    if rows:
        yield Table("The same effects by other intervals", ["Hypothesis and method", "Effect", "Level"], rows)


def _remarks(fmt: Formatter, effects: list[Effect]) -> Iterator[Text]:
    """Each said once, of all the hypotheses of which it holds."""
    names: dict[Text, list[str]] = {}
    for effect in effects:
        planned = fmt.plan.hypotheses[effect.hypothesis]
        method = getattr(effect.main, "method", "")
        unadjusted = planned.max_leverage and method and not method.startswith(("lin", "common-slopes"))
        remarks: dict[Text, object] = {
            "the covariates leave too little for an interval, so the estimate is unadjusted": unadjusted,
            "the arms share their slopes, since the smaller is too thin for its own": method.startswith(
                "common-slopes"
            ),
            "the interval is widened, so that it holds its level on outcomes like these": effect.widened_by,
            "the estimate is a regression’s with block fixed effects": planned.adjustment == "additive"
            and fmt.plan.design.block,
            "the bootstrap and analytic intervals disagree": effect.agreement and not effect.agreement.holds,
        }
        for remark in (it for it, holds in remarks.items() if holds):
            names.setdefault(remark, []).append(effect.hypothesis)
    for remark, found in names.items():
        whom = "each" if len(found) == len(effects) > 1 else listed(found, len(found))
        yield say("In {}, {}.", whom, remark)


def _details(fmt: Formatter, effect: Effect) -> Iterator[Text]:
    name, planned = effect.hypothesis, fmt.plan.hypotheses[effect.hypothesis]
    if (fit := effect.cuped_fit) and (arm := effect.main.treatment) in fit.variance_reduction:
        cut = fmt.number(fit, "variance_reduction", arm, form=numbers.rate)
        yield say("In {}, CUPED on {} takes {} off the treated arm’s variance.", name, fit.covariate, cut)
    if effect.first_stage:
        strength = say(", with F = {}", fmt.number(effect, "first_stage_f", form=PLAIN)) if effect.first_stage_f else ""
        sentence = "{} is by assignment. Compliers take the treatment only if assigned: assignment moved “{}” by {}{}."
        yield say(sentence, name, planned.received or "", fmt.interval(effect.first_stage), strength)
    if effect.bounds and effect.bounds.trimmed_arm and effect.bounds.trimmed_share is not None:
        share = fmt.number(effect.bounds, "trimmed_share", form=numbers.rate)
        sentence = "{} leaves out those with no value. Lee’s bounds trim {} of {}, which kept more, from either end."
        yield say(sentence, name, share, fmt.arm(effect.bounds.trimmed_arm))
    if effect.blocks_left_out:
        yield say("Blocks left out of {} for lack of an arm: {}.", name, fmt.number(effect, "blocks_left_out"))


def _arms(fmt: Formatter, effects: Effects, charted: list[str]) -> Iterator[Block]:
    metrics = [*charted, *(name for name in fmt.plan.metrics if name not in charted)][:MOST_HYPOTHESES]
    arms = fmt.plan.design.arms
    metrics = metrics[: max(2 * MOST_HYPOTHESES // len(arms), 1)]
    cells = {(it.metric, it.treatment): it for it in effects.arms}

    def name(metric: str) -> Text:
        among = fmt.plan.metrics[metric].among
        return say("{}, among those selected by {}", metric, listed(it.column for it in among)) if among else metric

    def cell(metric: str, arm: str) -> Text:
        return fmt.interval(cells[metric, arm]) if (metric, arm) in cells else ""

    title = joined(["Each arm on its own", drawing.DESCRIPTIVE])
    if len(arms) <= max(len(metrics), 3):
        table = Table(
            title, ["Metric", *map(fmt.arm, arms)], [[name(it), *map(partial(cell, it), arms)] for it in metrics]
        )
    else:
        table = Table(
            title, ["Arm", *map(name, metrics)], [[fmt.arm(arm), *(cell(it, arm) for it in metrics)] for arm in arms]
        )
    yield Fold(title, [replace(table, title="")])
    if any(fmt.plan.metrics[it].among for it in metrics):
        yield Paragraph(
            "A metric among selected units compares different units in each arm, so its differences are not effects.",
            "note",
        )
