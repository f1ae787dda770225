"""Estimates and curves as charts."""

from collections.abc import Iterable, Sequence
from functools import partial

from readout.report import findings
from readout.report.blocks import Block, Fold, Paragraph, Table
from readout.report.charts import Axis, Intervals, Plot, Row, Series
from readout.report.formatting import Formatter
from readout.report.numbers import PLAIN, Format
from readout.report.phrases import Tag, Text, counted, joined, say
from readout.results.estimates import Curve, Estimate, MaybeEstimate

MOST_VALUES = 11


def row(
    fmt: Formatter, label: Text, figure: MaybeEstimate, aside: Text = "", style: str = "", mark: float | None = None
) -> Row:
    if not isinstance(figure, Estimate):
        return Row(label, fmt.interval(figure), style=f"{style} absent")
    value, aside = fmt.interval(figure, mark or 0), joined([fmt.truth(figure), aside], " · ")
    style = f"{style} {findings.tone(fmt, figure)}"
    return Row(label, value, aside, [figure.estimate], (figure.lower, figure.upper), figure.truth, mark, style)


def forest(
    fmt: Formatter, title: Text, rows: Sequence[Row], figures: Iterable[MaybeEstimate], note: Text = ""
) -> Intervals:
    """The first of the figures that could be estimated gives the unit, the level and the label."""
    estimates = [it for it in figures if isinstance(it, Estimate)]
    if not estimates:
        return Intervals(title, note, rows, PLAIN)
    first = estimates[0]
    levels = say(", with {} intervals", fmt.coverage(first)) if len({it.level for it in estimates}) == 1 else ""
    truth = "× marks the truth." * any(it.truth is not None for it in estimates)
    subtitle = joined([say("Difference {}{}.", findings.unit(fmt, first), levels), note, truth])
    return Intervals(title, subtitle, rows, fmt.format_of(first))


def shared_axis(fmt: Formatter, curves: Sequence[Curve]) -> Axis:
    values = (value for it in curves for value in (*it.lower, *it.estimate, *it.upper, *(it.truth or ())))
    return Axis.over([0, *values], fmt.format_of(curves[0]), room=100)


def values(fmt: Formatter, curve: Curve, x_form: Format, x_title: Text, title: Text = "") -> Table:
    form, count = fmt.format_of(curve), len(curve.x)
    widest = max(((high or 0) - (low or 0) for low, high in zip(curve.lower, curve.upper, strict=True)), default=0)
    shown = partial(form, decimals=form.interval_decimals(-widest / 2, widest / 2))
    rows: list[list[Text]] = []
    for at in sorted({*range(0, count, max(round(count / (MOST_VALUES - 1)), 1)), count - 1}):
        found: Text = "undefined"
        if curve.estimate[at] is not None:
            cells = (fmt.number(curve, name, at, form=shown) for name in ("estimate", "lower", "upper"))
            found = say("{} ({} to {})", *cells)
        truth = fmt.number(curve, "truth", at, form=shown) if curve.truth else ""
        rows.append([fmt.number(curve, "x", at, form=x_form.exact), found, truth])
    return Table(title, [x_title, "Estimate (interval)", "Truth"], rows).filled()


def plot(
    fmt: Formatter,
    title: Text,
    curve: Curve,
    y: Axis,
    x_form: Format,
    x_title: str,
    *,
    note: Text = "",
    chord: bool = False,
    mark: float | None = None,
) -> Plot:
    above = sum(low is not None and low > 0 for low in curve.lower)
    below = sum(high is not None and high < 0 for high in curve.upper)
    sentence = "{}: a curve over “{}”. Its band is above zero at {} of {}, and below zero at {}. Values follow."
    alternative = say(sentence, title, x_title, counted(above), counted(len(curve.x), "point"), counted(below))
    subtitle = joined([note, curve.reason and say("Gaps are undefined. {}", curve.reason)])
    x, table = Axis.over(curve.x, x_form, margin=0), Fold("Values", [values(fmt, curve, x_form, x_title)])
    series = [Series(title, curve.x, curve.estimate, curve.lower, curve.upper, curve.truth or ())]
    return Plot(joined([title, fmt.label(curve)]), subtitle, alternative, series, x, y, x_title, table, chord, mark)


def key(fmt: Formatter, curve: Curve, text: Text) -> Paragraph:
    truth = "The dotted line is the truth." if curve.truth else ""
    return Paragraph(joined([text, say("Bands are pointwise {} intervals.", fmt.coverage(curve)), truth]), "note")


def left_out(count: int, what: str, file: str) -> list[Block]:
    """A page has a size to keep to, and the record does not."""
    return [Paragraph(say("{} more {} are in {}.", counted(count), what, file), "note")] if count > 0 else []


def precision(figure: MaybeEstimate) -> Text:
    return (grade := findings.precision(figure)) and f"{grade} precision"


DESCRIPTIVE, SENSITIVITY, SUPPLEMENTARY = map(Tag, ("descriptive", "sensitivity", "supplementary"))
