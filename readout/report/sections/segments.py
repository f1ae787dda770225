"""Effects within segments."""

from collections.abc import Iterator
from dataclasses import replace

from readout.report import story
from readout.report.blocks import Block, Fold, Panels, Paragraph, Section, Table
from readout.report.charts import Intervals, Row
from readout.report.formatting import Formatter
from readout.report.phrases import Tag, Text, capital, counted, joined, listed, say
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
    return Section("segments", "Segments", _finding(fmt, interactions), blocks)


def tables(fmt: Formatter) -> Iterator[Block]:
    """The planned segments for readout.md: a row a level, and a column for each of the best treatments."""
    if not (
        planned := [it for it in (fmt.shown.segments.interactions if fmt.shown.segments else []) if not it.exploratory]
    ):
        return
    columns = list(
        dict.fromkeys(
            (it.treatment, it.segments[0].effect.metric)
            for it in sorted(planned, key=lambda it: not it.rejected)
            if it.segments
        )
    )
    rows: dict[tuple[str, str], dict[tuple[str, str], Text]] = {}
    for it in planned:
        for cell in it.segments:
            marks = [Tag("differs") if it.rejected else "", fmt.post_hoc(cell.effect)]
            rows.setdefault((it.dimension, cell.level), {})[it.treatment, cell.effect.metric] = joined(
                [fmt.interval(cell.effect), *marks]
            )
    shown = columns[:MOST_OPEN_PANELS]
    head = [say("{}: effect on {}", fmt.arm(arm), fmt.outcome(metric)) for arm, metric in shown]
    body = [
        [say("{}: {}", fmt.name(key[0]), fmt.level(*key)), *(cells.get(it, "") for it in shown)]
        for key, cells in rows.items()
    ]
    yield Table("Segments", ["Segment", *head], body)
    more = say("{} more columns are on the page.", counted(len(columns) - len(shown))) if columns[len(shown) :] else ""
    yield Paragraph(joined([say("{}.", _finding(fmt, planned)), more]))


def _finding(fmt: Formatter, interactions: list[Interaction]) -> Text:
    planned = [it for it in interactions if not it.exploratory]
    if not planned:
        return "These cuts are exploratory, and cannot reach the decision"
    several = len({it.metric for it in planned}) > 1
    if found := [
        say(
            "{} by {}",
            fmt.arm(it.treatment),
            f"{fmt.name(it.dimension)} on {fmt.name(it.metric or '')}" if several else fmt.name(it.dimension),
        )
        for it in planned
        if it.rejected
    ]:
        return say("The effect differs between segments: {}", listed(found))
    if all(it.p_value is None for it in planned):
        return "The segments are too small to compare"
    return "No planned segment is shown to respond differently"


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
