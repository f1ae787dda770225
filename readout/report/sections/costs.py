"""How far the decision depends on the cost and the margin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from readout.analysis.rules import PREFERENCE
from readout.report import numbers, story
from readout.report.blocks import Block, Heading, Panels, Section, Table
from readout.report.formatting import Formatter
from readout.report.numbers import PERCENT
from readout.report.phrases import Tag, Text, joined, say
from readout.report.sections import drawing, policies
from readout.results.decision import BreakEven, Decision, Option

MOST_OPTIONS, MOST_CURVES = 20, 8


@dataclass(frozen=True)
class Control(Block):
    """Lets a reader try another cost and margin. No record can hold every pair, so control.js repeats the rule."""

    registered: Text
    unit: str
    options: list[tuple[str, Tag]]
    rule: dict[str, Any]


def section(fmt: Formatter) -> Section | None:
    decision = fmt.shown.decision
    if not (decision and (costed := [it for it in story.ranked(fmt, decision) if it.net])):
        return None
    options = costed[:MOST_OPTIONS]
    blocks = [
        *_break_evens(fmt, options),
        *drawing.left_out(len(costed) - MOST_OPTIONS, "treatments", "decision.json"),
        _control(fmt, decision, options),
        *_grid(fmt, decision, options),
        *_by_cost(fmt),
    ]
    return Section("decision", "Costs", _finding(fmt, options[0]), blocks)


def _fine(fmt: Formatter) -> Callable[[float], str]:
    """A break-even of $0.485 must not read as $0.49, at which the verdict differs."""
    return lambda value: fmt.money(value, fmt.money.interval_decimals(0, value / 5))


def _finding(fmt: Formatter, option: Option) -> Text:
    even, arm = option.break_even_cost or BreakEven(), say("Sending {} to everyone", fmt.arm(option.treatment))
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
            fmt.arm(it.treatment),
            fmt.number(it, "cost", form=fmt.money.exact),
            fmt.with_truth(it.net) if it.net else "",
            *pair(it.break_even_cost, _fine(fmt)),
        ]
        for it in options
    ]
    net = "Profit less cost" if fmt.plan.decision.margin else "Revenue less cost"
    head = ["Sent to everyone", "Cost", net, "Break-even cost at the estimate", "At the low end"]
    yield Table(say("Net value and break-even cost, per {}", fmt.unit), head, rows)
    rows = [[fmt.arm(it.treatment), *pair(it.break_even_margin, numbers.share)] for it in options]
    title = joined(["The share of revenue that must be profit, to cover the cost", drawing.SUPPLEMENTARY])
    yield Table(title, ["Sent to everyone", "At the estimate", "At the low end"], rows)


def _control(fmt: Formatter, decision: Decision, options: list[Option]) -> Control:
    rule, effects = fmt.plan.decision, fmt.shown.effects
    arms = []
    for option in options:
        assert option.effect
        guardrails = sorted({it.status for it in decision.guardrails if it.treatment == option.treatment})
        gain = dict(zip(("estimate", "low", "high"), story.gain(fmt, option.effect), strict=True))
        arms.append(gain | {"cost": option.cost, "guardrails": guardrails})
    evens = [it.break_even_cost.at_estimate or 0 for it in options if it.break_even_cost]
    settings = {
        "arms": arms,
        "value": rule.value,
        "margin": rule.margin or 1,
        "interim": bool(effects and effects.look and not effects.look.final),
        "currency": fmt.money.prefix,
        "reach": 1.25 * max(*evens, *(it.cost or 0 for it in options), *(decision.costs or [0])) or 1,
    }
    basis = say("at a margin of {}", fmt.number(rule, "margin", form=PERCENT.exact)) if rule.margin else "on revenue"
    registered = say("The registered decision, {}, stays as it is: {}", basis, story.recommendation(fmt, decision))
    return Control(
        registered, fmt.unit, [(fmt.arm(it.treatment), Tag(it.verdict, "status")) for it in options], settings
    )


def _grid(fmt: Formatter, decision: Decision, options: list[Option]) -> Iterator[Block]:
    if not decision.costs:
        return
    verdicts = [it for it in PREFERENCE if any(it in (option.by_cost or []) for option in options)]
    rows = []
    for option in options:
        spans: dict[str, Text] = {}
        for verdict, run in groupby(enumerate(option.by_cost or []), key=lambda it: it[1]):
            places = [at for at, _ in run]
            ends = (fmt.number(decision, "costs", at, form=fmt.money.exact) for at in sorted({places[0], places[-1]}))
            spans[verdict] = joined(ends, " to ")
        rows.append([fmt.arm(option.treatment), *(spans.get(it, "at none") for it in verdicts)])
    title = joined(["The status at each cost of the plan’s grid", drawing.SENSITIVITY])
    yield Table(title, ["Sent to everyone", *(it.capitalize() for it in verdicts)], rows)


def _by_cost(fmt: Formatter) -> Iterator[Block]:
    if not (holdout := fmt.shown.holdout):
        return
    distinct = [it for it in policies.drawn(holdout) if it.rule != "nothing" and not it.same_as]
    if not (found := [(it.policy, it.by_cost) for it in distinct if it.by_cost][:MOST_CURVES]):
        return
    y, cost = drawing.shared_axis(fmt, [curve for _, curve in found]), fmt.plan.decision.cost
    mark = cost if isinstance(cost, float) and found[0][1].x[0] <= cost <= found[0][1].x[-1] else None
    yield Heading(joined(["Each policy’s net value by cost", drawing.SENSITIVITY]))
    how = say("Per {}, on the holdout alone, so less precise than the figures above.", fmt.unit)
    yield drawing.key(fmt, found[0][1], joined([how, "The dashed line is the registered cost." * (mark is not None)]))
    rules = story.policy_rules(fmt)
    titles = {name: say("{}: {}", name, policies.described(fmt, rules[name])) for name, _ in found}
    yield Panels([drawing.plot(fmt, titles[name], it, y, fmt.money, "Cost", mark=mark) for name, it in found])
