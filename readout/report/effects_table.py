"""The table of effects in readout.md, and the marks and notes that go with it."""

from collections.abc import Sequence

from readout.analysis import rules
from readout.report.blocks import Table
from readout.report.formatting import Formatter
from readout.report.phrases import Tag, Text, joined, listed, say
from readout.report.story import by_importance, contrast, doubt
from readout.results.effects import Effect
from readout.results.estimates import Estimate, NotEstimable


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
        for it in by_importance(fmt)
        if it.adjusted
    ]


def _per_amount(fmt: Formatter, cace: Estimate | NotEstimable) -> str:
    unit = cace.estimand.unit if isinstance(cace, Estimate) else ""
    return "" if unit in (f"per {fmt.plan.display.unit}", fmt.plan.metrics[cace.metric].unit) else unit


def effects_table(fmt: Formatter, effects: Sequence[Effect]) -> Table:
    rows = [
        [
            joined([it.hypothesis, fmt.label(it.main), doubt(fmt, it.hypothesis), attrited(fmt, it)]),
            it.main.metric + " (lower is better)" * (fmt.plan.metrics[it.main.metric].better == "lower"),
            contrast(fmt, it.main),
            fmt.with_truth(it.main),
            bounds(fmt, it),
            joined([fmt.interval(it.cace), _per_amount(fmt, it.cace)]) if it.cace else "",
            "" if attrited(fmt, it) else fmt.p_is(it.main),
            it.main.confidence if isinstance(it.main, Estimate) and not attrited(fmt, it) else "",
        ]
        for it in effects
    ]
    levels = {it.main.level: fmt.coverage(it.main) for it in effects if isinstance(it.main, Estimate)}
    effect = say("Effect ({} interval)", joined(levels.values(), " or ")) if levels else "Effect"
    head: list[Text] = ["Hypothesis", "Metric", "Arms", effect, "Lee bounds", "Among compliers"]
    return Table("Effects", [*head, "Test", "Confidence"], rows).filled()
