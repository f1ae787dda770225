"""How far the decision depends on the cost and the margin."""

from collections.abc import Callable, Iterator
from itertools import groupby

from readout.analysis import rules
from readout.report import numbers, story
from readout.report.blocks import Block, Fold, Paragraph, Section, Table
from readout.report.formatting import Formatter
from readout.report.phrases import Text, joined, say
from readout.report.sections import drawing, what_if
from readout.results.decision import ACCEPTED, BreakEven, Decision, Option

MOST_OPTIONS = 20
VERDICTS = (
    "A choice passes where even the low end of its gain covers the cost. It is promising where the estimate covers "
    "the cost, but a loss or a harm is not ruled out, so it is worth testing again."
)


def section(fmt: Formatter) -> Section | None:
    decision = fmt.shown.decision
    if not (decision and (costed := [it for it in story.ranked(fmt, decision) if it.net])):
        return None
    options = costed[:MOST_OPTIONS]
    blocks = [
        what_if.control(fmt, decision, options),
        Paragraph(joined([VERDICTS, *what_if.notes(fmt, options)]), "note"),
        Fold("Break-even costs and margins", [*_break_evens(fmt, options), *_grid(fmt, decision, options)]),
        *drawing.left_out(len(costed) - MOST_OPTIONS, "treatments", "decision.json"),
    ]
    finding = (
        "What if the cost or the margin were different?"
        if decision.recommendation.targeted
        else _finding(fmt, options[0])
    )
    return Section("decision", "What if", finding, blocks, [drawing.SENSITIVITY])


def _fine(fmt: Formatter) -> Callable[[float], str]:
    """A break-even of $0.485 must not read as $0.49, at which the verdict differs."""
    return lambda value: fmt.money(value, fmt.money.interval_decimals(0, value / 5))


def _finding(fmt: Formatter, option: Option) -> Text:
    even, arm = option.break_even_cost or BreakEven(), say("Sending {}", what_if.sent(fmt, option))
    if even.at_bound is not None:
        cost = fmt.number(even, "at_bound", form=_fine(fmt))
        return say("{} is shown to cover a cost of up to {} per {}", arm, cost, fmt.unit)
    if even.at_estimate is not None:
        cost = fmt.number(even, "at_estimate", form=_fine(fmt))
        return say("{} may cover a cost of up to {} per {}, but is not shown to cover any", arm, cost, fmt.unit)
    return say("{} is not expected to pay, even if it were free", arm)


def _break_evens(fmt: Formatter, options: list[Option]) -> Iterator[Block]:
    def pair(even: BreakEven | None, form: Callable[[float], str]) -> list[Text]:
        names = ("at_estimate", "at_bound")
        return [fmt.number(even, it, form=form) if even and getattr(even, it) is not None else "none" for it in names]

    rows = [
        [
            what_if.sent(fmt, it),
            fmt.number(it, "cost", form=fmt.money.exact),
            fmt.with_truth(it.net) if it.net else "",
            *pair(it.break_even_cost, _fine(fmt)),
        ]
        for it in options
    ]
    net = "Profit less cost" if fmt.plan.decision.margin else "Revenue less cost"
    head = ["Send", "Cost", net, "Break-even cost at the estimate", "At the low end"]
    yield Table(say("Net value and break-even cost, per {}", fmt.unit), head, rows)
    rows = [[what_if.sent(fmt, it), *pair(it.break_even_margin, numbers.share)] for it in options]
    title = joined(["The share of revenue that must be profit, to cover the cost", drawing.SUPPLEMENTARY])
    yield Table(title, ["Send", "At the estimate", "At the low end"], rows)


def _grid(fmt: Formatter, decision: Decision, options: list[Option]) -> Iterator[Block]:
    if not decision.costs:
        return
    verdicts = [it for it in rules.PREFERENCE if any(it in (option.by_cost or []) for option in options)]
    rows = []
    for option in options:
        spans: dict[str, Text] = {}
        for verdict, run in groupby(enumerate(option.by_cost or []), key=lambda it: it[1]):
            places = [at for at, _ in run]
            ends = (fmt.number(decision, "costs", at, form=fmt.money.exact) for at in sorted({places[0], places[-1]}))
            spans[verdict] = joined(ends, " to ")
        rows.append([what_if.sent(fmt, option), *(spans.get(it, "at none") for it in verdicts)])
    title = joined(["The status at each cost of the plan’s grid", drawing.SENSITIVITY])
    yield Table(title, ["Send", *("Passes" if it in ACCEPTED else it.capitalize() for it in verdicts)], rows)
