"""Effects on the whole sample."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate

from readout.analysis import rules
from readout.report import numbers, story
from readout.report.blocks import Block, Fold, Paragraph, Section, Table
from readout.report.charts import Row
from readout.report.effects_table import attrited
from readout.report.formatting import Formatter
from readout.report.numbers import PERCENT, PLAIN
from readout.report.phrases import Small, Tag, Text, capital, counted, joined, listed, say
from readout.report.sections import drawing
from readout.results.effects import Effect, Effects, cap_keys
from readout.results.estimates import Estimate

MOST_HYPOTHESES, MOST_OPEN_METRICS, MOST_OPEN_ROWS = 100, 6, 18
# The estimates that are drawn beside a hypothesis's own.
BESIDE = {
    "adjusted": "adjusted for imbalance",
    "simultaneous": "family-wise",
    "bootstrap": "bootstrap",
    "cuped": "CUPED",
    "unadjusted": "unadjusted",
    "uncapped": "without the cap",
    "cace": "among compliers",
}
KEY = "A filled dot is a clear gain, a diamond a clear harm, and a hollow dot neither."


def section(fmt: Formatter) -> Section | None:
    if not (effects := fmt.shown.effects):
        return None
    ordered = story.by_importance(fmt)
    tones, deciding = {it.hypothesis: story.shows(fmt, it) for it in ordered}, set(fmt.plan.deciding.values())
    urgent = sorted(tones, key=lambda name: (name not in deciding, tones[name] != "harm", tones[name] != "gain"))
    drawn, by_metric = set(urgent[:MOST_HYPOTHESES]), dict[str, list[Effect]]()
    for effect in (it for it in ordered if it.hypothesis in drawn):
        by_metric.setdefault(effect.main.metric, []).append(effect)
    charts = [list(_of_metric(fmt, effects, metric, found)) for metric, found in by_metric.items()]
    folded = _folded([[tones[it.hypothesis] for it in found] for found in by_metric.values()])
    blocks: list[Block] = [Paragraph(KEY, "note")]
    blocks += [block for at, chart in enumerate(charts) if at not in folded for block in chart]
    if folded:
        blocks.append(Fold(counted(len(folded), "more metric"), [block for at in folded for block in charts[at]]))
    blocks += drawing.left_out(len(ordered) - MOST_HYPOTHESES, "hypotheses", "estimates.csv")
    blocks += _arms(fmt, effects, list(by_metric))
    return Section("effects", "Effects", _finding(fmt, ordered), blocks)


def _folded(tones: list[list[str]]) -> list[int]:
    """Of metrics, by their hypotheses' tones. The first and any harm stay open, and then gains before others."""
    wanted = sorted(range(len(tones)), key=lambda at: (at > 0, "gain" not in tones[at]))
    before = accumulate((len(tones[at]) for at in wanted), initial=0)
    opened = {at for at, rows in zip(wanted[:MOST_OPEN_METRICS], before, strict=False) if rows < MOST_OPEN_ROWS}
    return [at for at, found in enumerate(tones) if at not in opened and "harm" not in found]


def _finding(fmt: Formatter, effects: list[Effect]) -> Text:
    tones = Counter(story.shows(fmt, it) for it in effects)
    if len(effects) == 1:
        main = effects[0].main
        usable = isinstance(main, Estimate) and not tones["absent"]
        if usable and rules.on_bounds(fmt.plan, effects[0]) and not effects[0].rejected:
            return "The arms lost outcomes unequally, which could explain any difference"
        return story.finding(fmt, main) if usable and isinstance(main, Estimate) else "No estimate can be relied on"
    words = {"gain": "a gain", "harm": "a harm", "unclear": "no clear effect", "absent": "no usable estimate"}
    parts = [
        say("{} {} {}", counted(tones[tone]), "shows" if tones[tone] == 1 else "show", text)
        for tone, text in words.items()
        if tones[tone]
    ]
    late = sum(bool(fmt.post_hoc(it.main)) for it in effects)
    subject = counted(len(effects) - late, "planned comparison")
    if late:
        subject = say("{} comparisons, {} of them post hoc", counted(len(effects)), counted(late))
    if len(tones) == 1 and not late:
        return say("All {} show {}", subject, words[next(iter(tones))])
    return say("Of {}, {}", subject, listed(parts))


def _of_metric(fmt: Formatter, effects: Effects, metric: str, found: list[Effect]) -> Iterator[Block]:
    it, notes = fmt.plan.metrics[metric], list[Text]()
    if it.quantile:
        notes.append(say("At the {} quantile.", fmt.number(it, "quantile", form=PERCENT.exact)))
    if it.note:
        notes.append(it.note)
    for key, column, form in zip(cap_keys(metric), it.columns, (fmt.metric_format(metric), PLAIN), strict=False):
        if key in effects.caps:
            subject = say("{} is capped", capital(column)) if len(it.columns) > 1 else "Capped"
            notes.append(say("{} at {}.", subject, fmt.number(effects, "caps", key, form=form)))
    if it.better == "lower":
        notes.append("Lower is better.")
    rows = [row for effect in found for row in _rows(fmt, effect)]
    if any(row.mark is not None for row in rows):
        notes.append("The dashed line is the guardrail’s margin.")
    yield drawing.forest(fmt, capital(metric), rows, [effect.main for effect in found], joined(notes))
    if details := joined([*_remarks(fmt, found), *(it for effect in found for it in _details(fmt, effect))]):
        yield Paragraph(details, "note")


def _rows(fmt: Formatter, effect: Effect) -> Iterator[Row]:
    name, main = effect.hypothesis, effect.main
    planned, decision = fmt.plan.hypotheses[name], fmt.shown.decision
    safety = [Tag(it.status, "status") for it in decision.guardrails if it.hypothesis == name] if decision else []
    label = joined(
        [
            story.contrast(fmt, main),
            fmt.label(main),
            *safety,
            story.doubt(fmt, name),
            attrited(fmt, effect),
            Small(name),
        ]
    )
    sided = "one-sided" * (planned.alternative != "two-sided")
    uncorrected = isinstance(main, Estimate) and main.sign != 0 and main.p_adjusted is not None
    lost = "not significant after correction" * (uncorrected and story.shows(fmt, effect) == "unclear")
    aside = joined([joined([sided, fmt.p_is(main)]), lost, drawing.confidence(main)], " · ")
    aside = joined([say("relative lift {}", fmt.interval(effect.lift)) if effect.lift else "", Small(aside)])
    margin = planned.harm_margin
    mark = None if margin is None else -margin * fmt.plan.metrics[main.metric].direction
    row = drawing.row(fmt, label, main, aside, mark=mark)
    yield replace(row, style="unclear") if row.span and story.shows(fmt, effect) in ("unclear", "absent") else row
    for field, words in BESIDE.items():
        if (beside := getattr(effect, field)) and not (field == "cuped" and planned.cuped_decides):
            cut = _cut(fmt, effect) if field == "cuped" else ""
            words += f" in {', '.join(effect.adjusted_for)}" if field == "adjusted" and effect.adjusted_for else ""
            bucketed = "bucketed " * (field == "bootstrap" and bool(fmt.plan.bootstrap.buckets))
            yield drawing.row(fmt, joined([bucketed + words, cut], ", "), beside, style="beside")
    if effect.bounds:
        for words, bound in {"lower Lee bound": effect.bounds.lower, "upper Lee bound": effect.bounds.upper}.items():
            yield drawing.row(fmt, words, bound, style="beside")


def _cut(fmt: Formatter, effect: Effect) -> Text:
    fit, arm = effect.cuped_fit, effect.main.treatment
    if not (fit and arm in fit.variance_reduction):
        return ""
    return say("{} less variance", fmt.number(fit, "variance_reduction", arm, form=numbers.rate))


def _remarks(fmt: Formatter, effects: list[Effect]) -> Iterator[Text]:
    """Each said once, of all the hypotheses of which it holds."""
    names: dict[Text, list[str]] = {}
    for effect in effects:
        planned, doubt = fmt.plan.hypotheses[effect.hypothesis], story.doubt(fmt, effect.hypothesis)
        outcome = "it is withheld from the decision" if doubt == story.WITHHELD else "it may mislead"
        method = getattr(effect.main, "method", "")
        unadjusted = planned.max_leverage and method and not method.startswith(("lin", "common-slopes"))
        remarks: dict[Text, object] = {
            f"the interval cannot hold its level on outcomes like these, so {outcome}": doubt,
            say("the estimate is adjusted for {}", listed(planned.covariates)): planned.covariates and not unadjusted,
            "the covariates leave too little for an interval, so the estimate is unadjusted": unadjusted,
            "the arms share their slopes, since the smaller is too thin for its own": method.startswith(
                "common-slopes"
            ),
            "the interval is widened, so that it holds its level on outcomes like these": effect.widened_by,
            "the estimate is a regression’s with block fixed effects": planned.adjustment == "additive"
            and fmt.plan.design.block,
            "the bootstrap and analytic intervals disagree": effect.agreement and not effect.agreement.holds,
            say("CUPED is on {}, and its cut in variance is the treated arm’s", planned.cuped or ""): _cut(fmt, effect)
            and not planned.cuped_decides,
        }
        for remark in (it for it, holds in remarks.items() if holds):
            names.setdefault(remark, []).append(effect.hypothesis)
    for remark, found in names.items():
        whom = "each" if len(found) == len(effects) > 1 else listed(found, len(found))
        yield say("In {}, {}.", whom, remark)


def _details(fmt: Formatter, effect: Effect) -> Iterator[Text]:
    name, planned = effect.hypothesis, fmt.plan.hypotheses[effect.hypothesis]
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
    yield table if len(table.rows) <= 12 else Fold(title, [replace(table, title="")])
    if any(fmt.plan.metrics[it].among for it in metrics):
        yield Paragraph(
            "A metric among selected units compares different units in each arm, so its differences are not effects.",
            "note",
        )
