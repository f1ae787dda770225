"""Effects on the whole sample."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from readout.report import findings
from readout.report.blocks import Block, Fold, Paragraph, Section
from readout.report.charts import Row
from readout.report.effects_table import attrited
from readout.report.formatting import Formatter
from readout.report.numbers import PERCENT, PLAIN
from readout.report.phrases import Small, Tag, Text, capital, counted, joined, listed, say
from readout.report.sections import drawing, survival
from readout.results.effects import Effect, Effects, cap_keys
from readout.results.estimates import Estimate

MOST_HYPOTHESES, MOST_OPEN_METRICS, MOST_OPEN_ROWS = 100, 6, 18
KEY = "A filled dot is a clear gain, a diamond a clear harm, and a hollow dot neither. The line is its interval."


def drawn(fmt: Formatter) -> list[Effect]:
    """Of very many, those that decide, then harms, then gains."""
    ordered, deciding = findings.by_importance(fmt), set(fmt.plan.deciding.values())
    tones = {it.hypothesis: findings.shows(fmt, it) for it in ordered}
    urgent = sorted(tones, key=lambda name: (name not in deciding, tones[name] != "harm", tones[name] != "gain"))
    kept = set(urgent[:MOST_HYPOTHESES])
    return [it for it in ordered if it.hypothesis in kept]


def section(fmt: Formatter) -> Section | None:
    if not (effects := fmt.shown.effects):
        return None
    by_metric: dict[str, list[Effect]] = {}
    for effect in drawn(fmt):
        by_metric.setdefault(effect.main.metric, []).append(effect)
    charts = [list(_of_metric(fmt, effects, metric, found)) for metric, found in by_metric.items()]
    folded = _folded([[findings.shows(fmt, it) for it in found] for found in by_metric.values()])
    blocks = [block for at, chart in enumerate(charts) if at not in folded for block in chart]
    if folded:
        blocks.append(Fold(counted(len(folded), "more metric"), [block for at in folded for block in charts[at]]))
    blocks += drawing.left_out(len(effects.hypotheses) - MOST_HYPOTHESES, "hypotheses", "estimates.csv")
    blocks.append(Paragraph(joined([KEY, findings.KEY]), "note"))
    return Section("effects", "Effects", _finding(fmt, findings.by_importance(fmt)), blocks)


def _folded(tones: list[list[str]]) -> list[int]:
    """Of metrics, by their hypotheses' tones. The first and any harm stay open, and then gains before others."""
    wanted = sorted(range(len(tones)), key=lambda at: (at > 0, "gain" not in tones[at]))
    before = accumulate((len(tones[at]) for at in wanted), initial=0)
    opened = {at for at, rows in zip(wanted[:MOST_OPEN_METRICS], before, strict=False) if rows < MOST_OPEN_ROWS}
    return [at for at, found in enumerate(tones) if at not in opened and "harm" not in found]


def _finding(fmt: Formatter, effects: list[Effect]) -> Text:
    if len(effects) == 1:
        return findings.found(fmt, effects[0])
    tones = Counter(findings.shows(fmt, it) for it in effects)
    words = {
        "gain": "a gain",
        "harm": "a harm",
        "differs": "an interaction",
        "unclear": "no clear effect",
        "absent": "no usable estimate",
    }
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
    return say("Of {}, {}", subject, listed(parts, len(parts)))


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
    # A lift and a difference cannot share an axis.
    by_scale: dict[bool, list[Effect]] = {}
    for effect in found:
        by_scale.setdefault(fmt.plan.hypotheses[effect.hypothesis].relative, []).append(effect)
    for alike in by_scale.values():
        rows = [row for effect in alike for row in _rows(fmt, effect)]
        margin = "The dashed line is the guardrail’s margin." * any(row.mark is not None for row in rows)
        figures = [it.main for it in alike]
        yield drawing.forest(fmt, capital(fmt.outcome(metric)), rows, figures, joined([*notes, margin]))
    if remarks := joined(remark for effect in found for remark in findings.remarks(fmt, effect)):
        yield Paragraph(remarks, "note")
    yield from survival.plot(fmt, metric, [curve for curve in effects.curves or [] if curve.metric == metric])


def _rows(fmt: Formatter, effect: Effect) -> Iterator[Row]:
    name, main, tone = effect.hypothesis, effect.main, findings.shows(fmt, effect)
    planned, decision = fmt.plan.hypotheses[name], fmt.shown.decision
    safety = [Tag(it.status, "status") for it in decision.guardrails if it.hypothesis == name] if decision else []
    marks = [fmt.label(main), *safety, findings.doubt(fmt, name), attrited(fmt, effect)]
    under = joined([findings.side_by_side(fmt, effect), name], " · ")
    label = joined([capital(findings.contrast(fmt, name)), *marks, Small(under)])
    uncorrected = isinstance(main, Estimate) and main.sign != 0 and main.p_adjusted is not None
    asides: list[Text] = [
        say("lift {}", fmt.interval(effect.lift)) if isinstance(effect.lift, Estimate) else "",
        say("difference {}", fmt.interval(effect.absolute)) if effect.absolute else "",
        "one-sided" * (planned.alternative != "two-sided"),
        "not significant after correction" * (uncorrected and tone == "unclear"),
        "" if attrited(fmt, effect) else drawing.precision(main),
    ]
    margin = planned.harm_margin
    mark = None if margin is None else -margin * fmt.plan.metrics[main.metric].direction
    row = drawing.row(fmt, label, main, joined(asides, " · "), mark=mark)
    yield replace(row, style="unclear" if tone == "absent" else tone) if row.span else row
    for end in (it for it in (effect.higher, effect.lower) if isinstance(it, Estimate)):
        yield drawing.row(fmt, say("among {}", end.estimand.population), end, style="beside")
    if effect.bounds and attrited(fmt, effect):
        for words, bound in {"lower Lee bound": effect.bounds.lower, "upper Lee bound": effect.bounds.upper}.items():
            yield drawing.row(fmt, words, bound, style="beside")
