"""The tables of effects in readout.md, and the marks and notes that go with them."""

from collections.abc import Iterator, Sequence

from readout.analysis import rules
from readout.report import findings
from readout.report.blocks import Block, Bullets, Paragraph, Table
from readout.report.formatting import Formatter
from readout.report.phrases import Tag, Text, counted, joined, listed, say
from readout.results.effects import Effect
from readout.results.estimates import Estimate, NotEstimable

MOST_COLUMNS = 4


def bounds(fmt: Formatter, effect: Effect) -> Text:
    if not (effect.bounds and isinstance(effect.bounds.lower, Estimate) and isinstance(effect.bounds.upper, Estimate)):
        return ""
    lower, upper = effect.bounds.lower, effect.bounds.upper
    return say("from {} up to {}, at {}", fmt.interval(lower), fmt.interval(upper), fmt.coverage(lower))


def attrited(fmt: Formatter, effect: Effect) -> Text:
    """A mark for an estimate that its bounds replace in the decision."""
    return Tag("unequal attrition") if rules.on_bounds(fmt.plan, effect) else ""


def rebalanced(fmt: Formatter) -> list[Text]:
    """The estimates that follow a flag on balance."""
    return [
        say(
            "{} adjusted for the imbalance{} is {}. It does not decide.",
            it.hypothesis,
            say(" in {}", listed(it.adjusted_for)) if it.adjusted_for else "",
            fmt.interval(it.adjusted),
        )
        for it in findings.by_importance(fmt)
        if it.adjusted
    ]


def _per_amount(fmt: Formatter, cace: Estimate | NotEstimable) -> str:
    unit = cace.estimand.unit if isinstance(cace, Estimate) else ""
    return "" if unit in (f"per {fmt.plan.display.unit}", fmt.plan.metrics[cace.metric].unit) else unit


def blocks(fmt: Formatter) -> Iterator[Block]:
    ordered = findings.by_importance(fmt)
    for title, within in (("Effects", False), ("Effects in pre-specified subgroups", True)):
        if effects := [it for it in ordered if bool(fmt.plan.hypotheses[it.hypothesis].where) == within]:
            yield _table(fmt, title, effects)
    if notes := [
        *rebalanced(fmt),
        *_by_level(fmt, ordered),
        *(note for it in ordered for note in findings.remarks(fmt, it)),
    ]:
        yield Bullets(notes)
    if ordered:
        yield Paragraph(findings.KEY)


def _by_level(fmt: Formatter, effects: Sequence[Effect]) -> Iterator[Text]:
    for it in effects:
        for end in (end for end in (it.higher, it.lower) if isinstance(end, Estimate)):
            yield say("{}, among {}: {}.", it.hypothesis, end.estimand.population, findings.size(fmt, end))


def _table(fmt: Formatter, title: str, effects: Sequence[Effect]) -> Table:
    levels = {it.main.level: fmt.coverage(it.main) for it in effects if isinstance(it.main, Estimate)}

    def difference(it: Effect) -> Text:
        figure = it.absolute or it.main
        if not isinstance(figure, Estimate):
            return fmt.interval(figure)
        unit = findings.unit(fmt, figure)
        level = say("at {}", fmt.coverage(figure)) if len(levels) > 1 else ""
        return joined([fmt.with_truth(figure), level, "" if unit == f"per {fmt.unit}" else unit])

    rows = [
        [
            joined([it.hypothesis, fmt.label(it.main), findings.doubt(fmt, it.hypothesis), attrited(fmt, it)]),
            fmt.outcome(it.main.metric) + " (lower is better)" * (fmt.plan.metrics[it.main.metric].better == "lower"),
            findings.contrast(fmt, it.hypothesis),
            findings.side_by_side(fmt, it),
            difference(it),
            fmt.interval(lift) if (lift := it.main if it.absolute else it.lift) else "",
            bounds(fmt, it),
            joined([fmt.interval(it.cace), _per_amount(fmt, it.cace)]) if it.cace else "",
            "" if attrited(fmt, it) else fmt.p_is(it.main),
            "" if attrited(fmt, it) else findings.precision(it.main),
        ]
        for it in effects
    ]
    effect = say("Effect ({} interval)", joined(levels.values(), " or ")) if levels else "Effect"
    head: list[Text] = ["Hypothesis", "Metric", "Comparison", "In each arm", effect, "Lift", "Lee bounds"]
    return Table(title, [*head, "Among compliers", "Test", "Precision"], rows).filled()


def segments(fmt: Formatter) -> Iterator[Block]:
    """The planned segments: a row a level, and a column for each of the best treatments."""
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
    shown = columns[:MOST_COLUMNS]
    head = [say("{}: effect on {}", fmt.arm(arm), fmt.outcome(metric)) for arm, metric in shown]
    body = [
        [say("{}: {}", fmt.name(key[0]), fmt.level(*key)), *(cells.get(it, "") for it in shown)]
        for key, cells in rows.items()
    ]
    yield Table("Segments", ["Segment", *head], body)
    more = say("{} more columns are on the page.", counted(len(columns) - len(shown))) if columns[len(shown) :] else ""
    yield Paragraph(joined([say("{}.", findings.of_segments(fmt, planned)), more]))
