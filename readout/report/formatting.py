"""Recorded values in the plan's own words, units and currency. A number gets into a report only through here."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from readout.plan.schema import Plan
from readout.report import numbers
from readout.report.numbers import PERCENT, PLAIN, POINTS, Format
from readout.report.phrases import Number, Phrase, Tag, Text, joined, listed, say
from readout.report.run import Run
from readout.report.sources import DERIVED, Sources, step
from readout.results.estimates import Curve, Descriptive, Estimate, Figure, NotEstimable
from readout.results.gates import Gates

UNLABELLED = ("primary", "secondary")
# An arm called this does not read as the subject of a sentence.
CODED = re.compile(r"-?[\d.]+|yes|no|true|false", re.IGNORECASE)


class Formatter:
    def __init__(self, run: Run, plan: Plan | None = None, sources: Sources | None = None) -> None:
        self.run, self.shown = run, run.shown
        self.plan = plan or run.contents.plan
        self.sources = sources or Sources(run)
        self.unit, self.units = self.plan.display.unit, self.plan.display.units
        self.money = numbers.money(self.plan.display.currency)
        self.respelled: dict[tuple[str, str], str] = {}
        """By column and level, the display labels used so far."""

    def under(self, plan: Plan) -> "Formatter":
        """For results that were recorded under an earlier plan."""
        other = Formatter(self.run, plan, self.sources)
        other.respelled = self.respelled
        return other

    def level(self, column: str, level: str) -> str:
        label = self.plan.display.labels.get(column, {}).get(level, level)
        if label != level:
            self.respelled[column, level] = label
        return label

    def arm(self, arm: str) -> str:
        design = self.plan.design
        if (label := self.level(design.arm, arm)) == arm and CODED.fullmatch(arm):
            label = "the control" if arm == design.control else f"arm {arm}" if design.arms[2:] else "the treatment"
            self.respelled[design.arm, arm] = label
        return label

    def name(self, name: str) -> str:
        """A column, a metric or a ranking, with spaces for the underscores between its words."""
        return name.replace("_", " ") if re.fullmatch(r"[^\W_]+(_[^\W_]+)+", name) else name

    def singular(self, column: str) -> str:
        """What a column counts, such as "order" for n_orders."""
        counted = self.name(re.sub(r"^(n|num|total)_(?=.)|(?<=.)_count$", "", column))
        return re.sub(r"(?<=[^aisu])s$", "", re.sub(r"(?<=[rt])ies$", "y", re.sub(r"(?<=[cs]h)es$", "", counted)))

    def outcome(self, metric: str) -> str:
        """What goes up where an effect on this metric is above zero."""
        censored = metric in self.plan.metrics and self.plan.metrics[metric].definition.censored
        return f"event-free time ({self.name(metric)})" if censored else self.name(metric)

    def spellings(self) -> list[Text]:
        by_column: dict[str, list[Text]] = {}
        for (column, level), label in self.respelled.items():
            by_column.setdefault(column, []).append(say("“{}” is “{}”", label, level))
        return [say("In the data’s {}, {}.", column, listed(found, len(found))) for column, found in by_column.items()]

    def number(self, holder: BaseModel, *path: str | int, form: Callable[[Any], str] = numbers.count) -> Number:
        """The value at this path below a result or a table of the plan."""
        value: Any = holder
        for key in path:
            value = getattr(value, str(key)) if isinstance(value, BaseModel) else value[key]
        return self.sources.quote(form(value), self.sources.of(holder), "".join(map(step, path)))

    def derived(self, text: str, how: str) -> Number:
        """A supplementary figure, worked out from recorded ones."""
        return self.sources.quote(text, DERIVED + how)

    def metric_format(self, metric: str, *, difference: bool = True) -> Format:
        it = self.plan.metrics.get(metric)
        if it and it.definition.binary:
            return POINTS if difference else PERCENT
        return self.money if it and it.money else PLAIN

    def format_of(self, figure: Estimate | Descriptive | Curve) -> Format:
        metric = self.plan.decision.metric if isinstance(figure, Curve) else figure.metric
        if figure.scale == "fraction" and figure.id.endswith((".first_stage", ".survival")):
            return POINTS
        if figure.scale not in ("metric", "per-1000"):
            return {"money": self.money, "fraction": PERCENT}.get(figure.scale, PLAIN)
        form = self.metric_format(metric, difference=not isinstance(figure, Descriptive) or bool(figure.versus))
        summed = isinstance(figure, Estimate) and figure.is_total
        return form if form.cents or not (summed or figure.scale == "per-1000") else PLAIN

    def field(self, figure: Estimate | Descriptive, name: str, *, line: float = 0, signed: bool = False) -> Number:
        """To as many digits as the interval warrants."""
        form, lower, upper = self.format_of(figure), figure.lower, figure.upper
        line += figure.scale == "ratio"
        decimals = None if lower is None or upper is None else form.interval_decimals(lower, upper, line)
        return self.number(figure, name, form=lambda value: form(value, decimals, signed=signed))

    def point(self, figure: Estimate | Descriptive, line: float = 0) -> Number:
        if isinstance(figure, Descriptive):
            return self.field(figure, "value", signed=bool(figure.versus))
        return self.field(figure, "estimate", line=line, signed=figure.scale != "ratio")

    def limits(self, figure: Estimate | Descriptive, line: float = 0) -> Phrase:
        if figure.lower is None:
            return say("")
        return say("{} to {}", self.field(figure, "lower", line=line), self.field(figure, "upper", line=line))

    def coverage(self, figure: Estimate | Descriptive | Curve) -> Number:
        return self.number(figure, "level", form=lambda level: f"{level * 100:.4g}%")

    def interval(self, figure: Estimate | Descriptive | NotEstimable, line: float = 0) -> Text:
        """Such as "+$0.77 ($0.49 to $1.05)"."""
        if isinstance(figure, NotEstimable):
            return say("not estimable: {}", figure.reason)
        limits = self.limits(figure, line)
        return joined([self.point(figure, line), limits and say("({})", limits)])

    def truth(self, figure: Figure) -> Text:
        if isinstance(figure, Estimate) and figure.truth is not None:
            return say("truth {}", self.field(figure, "truth", signed=True))
        return ""

    def with_truth(self, figure: Estimate | NotEstimable) -> Text:
        return joined([self.interval(figure), self.truth(figure)], "; ")

    def p(self, holder: BaseModel, name: str = "p_value") -> Text:
        if getattr(holder, name, None) is None:
            return ""
        return self.number(holder, name, form=lambda value: numbers.p_value(value, self.plan.alpha))

    def p_is(self, holder: BaseModel) -> Text:
        """Such as "adjusted p = 0.03"."""
        name = "p_value" if getattr(holder, "p_adjusted", None) is None else "p_adjusted"
        if not (p := self.p(holder, name)):
            return ""
        return joined(["adjusted p" if name == "p_adjusted" else "p", "" if "<" in str(p) else "=", p])

    def label(self, figure: Figure | Curve) -> Text:
        return joined(["" if figure.role in UNLABELLED else Tag(figure.role), self.post_hoc(figure)])

    def post_hoc(self, figure: Figure | Curve) -> Text:
        how = self.run.contents.post_hoc.get(figure.id)
        return Tag(f"post hoc: {how}") if how and self.plan is self.run.contents.plan else ""

    def analysed(self, gates: Gates) -> Number:
        return self.derived(numbers.count(gates.units), f"the sum of {self.sources.of(gates)}/arms")
