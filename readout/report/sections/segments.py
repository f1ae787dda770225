"""Effects within segments."""

from dataclasses import replace

from readout.report import story
from readout.report.blocks import Block, Fold, Panels, Paragraph, Section
from readout.report.charts import Intervals, Row
from readout.report.phrases import Tag, Text, counted, joined, listed, say
from readout.report.sections import drawing
from readout.report.voice import Voice
from readout.results.effects import Interaction

MOST_LEVELS, MOST_SEGMENTS, MOST_OPEN_ARMS = 30, 300, 4


def section(voice: Voice) -> Section | None:
    if not (voice.shown.segments and (interactions := voice.shown.segments.interactions)):
        return None
    options = story.ranked(voice, voice.shown.decision) if voice.shown.decision else []
    rank = {it.treatment: at for at, it in enumerate(options)}
    by_arm: dict[str, list[Interaction]] = {}
    drawn = 0
    for it in sorted(interactions, key=lambda it: (it.exploratory, not it.rejected, rank.get(it.treatment, len(rank)))):
        if drawn < MOST_SEGMENTS:
            by_arm.setdefault(it.treatment, []).append(it)
            drawn += len(it.segments[:MOST_LEVELS])
    charts = {arm: _chart(voice, arm, by_arm[arm]) for arm in voice.plan.design.treatments if arm in by_arm}
    reach = [limit for chart in charts.values() for row in chart.rows for limit in row.span or ()]
    reach = [min(reach, default=0), max(reach, default=0)]
    # Among many arms, those that differ and those that rank highest come first.
    first = list(by_arm)[: MOST_OPEN_ARMS if len(by_arm) <= MOST_OPEN_ARMS else 2]
    opened, folded = list[Block](), list[Block]()
    for arm, chart in charts.items():
        shown = arm in first or any(it.rejected for it in by_arm[arm])
        (opened if shown else folded).append(replace(chart, reach=reach, style="compact narrow"))
    advice = "Segments always differ a little by chance. The test beside each column says whether they differ by more."
    blocks: list[Block] = [
        Paragraph(advice),
        Panels(opened),
        *[Fold(counted(len(folded), "more treatment"), [Panels(folded)])] * bool(folded),
        *drawing.left_out(sum(len(it.segments) for it in interactions) - drawn, "segments", "estimates.csv"),
    ]
    return Section("segments", "Segments", _finding(voice, interactions), blocks)


def _finding(voice: Voice, interactions: list[Interaction]) -> Text:
    planned = [it for it in interactions if not it.exploratory]
    if not planned:
        return "These cuts are exploratory, and cannot reach the decision"
    if found := [say("{} by {}", voice.arm(it.treatment), it.dimension) for it in planned if it.rejected]:
        return say("The effect differs between segments: {}", listed(found))
    if all(it.p_value is None for it in planned):
        return "The segments are too small to compare"
    return "No planned segment is shown to respond differently"


def _chart(voice: Voice, arm: str, interactions: list[Interaction]) -> Intervals:
    rows = []
    for it in interactions:
        marks = [Tag("exploratory") if it.exploratory else "", Tag("differs", "status") if it.rejected else ""]
        rows.append(Row(joined([it.dimension, *marks]), voice.p_is(it) or "no test", style="group"))
        rows += [
            drawing.row(voice, voice.level(it.dimension, cell.level), cell.effect) for cell in it.segments[:MOST_LEVELS]
        ]
    figures = [cell.effect for it in interactions for cell in it.segments]
    metric = voice.plan.segments.metric if voice.plan.segments else ""
    return drawing.forest(voice, say("{}: effect on {}", voice.arm(arm), metric), rows, figures)
