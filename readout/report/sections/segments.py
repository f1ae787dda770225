"""Effects within segments."""

from dataclasses import replace

from readout.report import findings, story
from readout.report.blocks import Block, Fold, Panels, Paragraph, Section
from readout.report.charts import Intervals, Row
from readout.report.formatting import Formatter
from readout.report.phrases import Tag, Text, capital, counted, joined, say
from readout.report.sections import drawing
from readout.results.effects import Interaction

MOST_LEVELS, MOST_SEGMENTS, MOST_OPEN_PANELS = 30, 300, 4


def section(fmt: Formatter) -> Section | None:
    if not (fmt.shown.segments and (interactions := fmt.shown.segments.interactions)):
        return None
    options = story.ranked(fmt, fmt.shown.decision) if fmt.shown.decision else []
    rank = {it.treatment: at for at, it in enumerate(options)}
    metrics = fmt.plan.segments.metrics if fmt.plan.segments else []
    by_panel: dict[tuple[str, str], list[Interaction]] = {}
    drawn = 0
    for it in sorted(interactions, key=lambda it: (it.exploratory, not it.rejected, rank.get(it.treatment, len(rank)))):
        if drawn < MOST_SEGMENTS:
            by_panel.setdefault((it.metric or metrics[0], it.treatment), []).append(it)
            drawn += len(it.segments[:MOST_LEVELS])
    # Among many, those that differ and those that rank highest come first.
    first = list(by_panel)[: MOST_OPEN_PANELS if len(by_panel) <= MOST_OPEN_PANELS else 2]
    opened, folded = list[Block](), list[Block]()
    for metric in metrics:
        panels = [(metric, arm) for arm in fmt.plan.design.treatments if (metric, arm) in by_panel]
        charts = {panel: _chart(fmt, *panel, by_panel[panel]) for panel in panels}
        reach = [limit for chart in charts.values() for row in chart.rows for limit in row.span or ()]
        reach = [min(reach, default=0), max(reach, default=0)]
        for panel, chart in charts.items():
            shown = panel in first or any(it.rejected for it in by_panel[panel])
            (opened if shown else folded).append(replace(chart, reach=reach, style="compact narrow"))
    advice = (
        "Segments always differ a little by chance. Only a group that is marked “differs” differs by more than that."
    )
    blocks: list[Block] = [
        Paragraph(advice),
        Panels(opened),
        *[Fold(counted(len(folded), "more treatment" if len(metrics) == 1 else "more chart"), [Panels(folded)])]
        * bool(folded),
        *drawing.left_out(sum(len(it.segments) for it in interactions) - drawn, "segments", "estimates.csv"),
    ]
    return Section("segments", "Segments", findings.of_segments(fmt, interactions), blocks)


def _test(fmt: Formatter, it: Interaction) -> Text:
    if not (p := fmt.p_is(it)):
        return "no test"
    return p if it.rejected or it.exploratory else say("no clear difference ({})", p)


def _chart(fmt: Formatter, metric: str, arm: str, interactions: list[Interaction]) -> Intervals:
    rows = []
    for it in interactions:
        marks: list[Text] = [
            Tag("exploratory") if it.exploratory else "",
            Tag("differs", "status") if it.rejected else "",
        ]
        marks += [fmt.post_hoc(cell.effect) for cell in it.segments[:1]]
        rows.append(Row(joined([capital(fmt.name(it.dimension)), *marks]), _test(fmt, it), style="group"))
        rows += [
            drawing.row(fmt, fmt.level(it.dimension, cell.level), cell.effect) for cell in it.segments[:MOST_LEVELS]
        ]
    figures = [cell.effect for it in interactions for cell in it.segments]
    return drawing.forest(fmt, say("{}: effect on {}", capital(fmt.arm(arm)), fmt.outcome(metric)), rows, figures)
