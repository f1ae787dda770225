"""The effect over time."""

from readout.report.blocks import Paragraph, Section
from readout.report.charts import Intervals, Row
from readout.report.formatting import Formatter
from readout.report.phrases import Text, say
from readout.report.sections import drawing
from readout.results.effects import Trend
from readout.results.estimates import Descriptive

MOST_CHARTS = 8
WORDS = {
    "day": ("By days since exposure", "to day {}", "The same {}, with their window cut short at each day."),
    "week": ("By week of enrolment", "from {}", "The {} who enrolled in each week."),
}
ADVICE = (
    "These differences are unadjusted, are not tested, and decide nothing. An effect that stops growing with the days, "
    "or that changes with the weeks, may not hold after a rollout."
)


def section(fmt: Formatter) -> Section | None:
    if not (fmt.shown.effects and (trends := fmt.shown.effects.trends)):
        return None
    blocks = [
        Paragraph(ADVICE),
        *(_chart(fmt, it) for it in trends[:MOST_CHARTS]),
        *drawing.left_out(len(trends) - MOST_CHARTS, "charts' values", "estimates.csv"),
    ]
    finding = say("The effect on {} over time", fmt.outcome(fmt.plan.decision.metric))
    return Section("trends", "Over time", finding, blocks, [drawing.DESCRIPTIVE])


def _chart(fmt: Formatter, trend: Trend) -> Intervals:
    title, label, note = WORDS[trend.by]
    rows = []
    for at, it in enumerate(trend.effects):
        name: Text = say(label, fmt.number(trend, "labels", at, form=str))
        if isinstance(it, Descriptive) and it.lower is not None and it.upper is not None:
            rows.append(Row(name, fmt.interval(it), points=[it.value], span=(it.lower, it.upper), style="plain"))
        else:
            rows.append(Row(name, fmt.interval(it), style="absent"))
    form = fmt.metric_format(fmt.plan.decision.metric)
    heading = say("{}: {}", title, fmt.arm(trend.treatment))
    return Intervals(heading, say(note, fmt.units), rows, form, style="compact")
