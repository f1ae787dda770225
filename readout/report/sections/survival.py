"""Kaplan-Meier curves, with the numbers at risk."""

from collections.abc import Iterator, Sequence

from readout.report.blocks import Block, Table
from readout.report.charts import Axis, Plot, Series
from readout.report.formatting import Formatter
from readout.report.numbers import PERCENT, PLAIN
from readout.report.phrases import Text, capital, say
from readout.results.effects import SurvivalCurve

MOST_CURVES, MOST_TIMES = 4, 5


def _steps(values: Sequence[float] | None) -> list[float]:
    return [value for value in values or () for _ in range(2)]


def plot(fmt: Formatter, metric: str, every: list[SurvivalCurve]) -> Iterator[Block]:
    if not (curves := [it for it in every if it.times][:MOST_CURVES]):
        return
    series = [
        Series(fmt.arm(it.arm), _steps(it.times)[1:], _steps(it.survival), _steps(it.lower), _steps(it.upper))
        for it in curves
    ]
    longest = max(curves, key=lambda it: len(it.times))
    places = sorted({round(at * (len(longest.times) - 1) / (MOST_TIMES - 1)) for at in range(MOST_TIMES)})
    rows: list[list[Text]] = [
        [fmt.arm(it.arm), *(fmt.number(it, "at_risk", at) if at < len(it.times) else "" for at in places)]
        for it in curves
    ]
    time = capital(fmt.name(fmt.plan.metrics[metric].time or ""))
    head = [time, *(fmt.number(longest, "times", at, form=PLAIN.exact) for at in places)]
    title = say("The share of {} still without the event ({})", fmt.units, fmt.name(metric))
    bands = ", with pointwise intervals" * bool(curves[0].lower)
    subtitle = say(
        "Kaplan-Meier curves of everyone{}.{}",
        bands,
        " The other arms are in effects.json." * bool(every[MOST_CURVES:]),
    )
    x = Axis.over([0, *longest.times], PLAIN, margin=0)
    y = Axis.over([1, *(value for it in curves for value in it.lower or it.survival)], PERCENT, margin=0.02, room=100)
    yield Plot(
        title,
        subtitle,
        say("{}: a step curve for each arm.", title),
        series,
        x,
        y,
        time,
        Table("Number at risk", head, rows),
    )
