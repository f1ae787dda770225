"""The index as one page that needs no network and has no script."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from readout.report import page
from readout.report.blocks import Block, Fold, Table
from readout.report.charts import Intervals, Row
from readout.report.phrases import Small, Text, counted, joined, say
from readout.team import tables
from readout.team.effects import Finding, Measure
from readout.team.listing import Listing
from readout.team.pooling import Forest, Mean, forests


def render(listings: Sequence[Listing], start: Path) -> bytes:
    """Its links lead from the folder `start`."""
    template = page.environment().from_string((files(__package__) / "index.html").read_text(encoding="utf-8"))
    newest_first = sorted(listings, key=lambda it: (it.red, it.updated), reverse=True)
    text = template.render(
        tally=tables.tally(listings),
        studies=[(it, tables.url(it, start), tables.note_lines(it)) for it in newest_first],
        plots=[block for it in forests(listings) for block in _plot(it)],
        style=page.joined_files(page.STYLES),
    )
    return text.encode(errors="replace")


def _plot(forest: Forest) -> Iterator[Block]:
    measure, left_out = forest.measure, [(study, it) for study, it in forest.rows if it.unpooled]
    rows = [_row(*it) for it in sorted(forest.rows, key=lambda it: it[0].decided) if not it[1].unpooled]
    last = _mean(measure, mean) if (mean := forest.mean) else Row("No mean", "It needs two studies", style="absent")
    yield Intervals(measure.metric, f"{measure.description}.", [*rows, last], measure.form)
    if left_out:
        # These get no mark on the axis: a slope, for one, is in another unit.
        cells: list[list[Text]] = [[_label(study, it), it.value, it.unpooled or ""] for study, it in left_out]
        yield Fold(say("{} not pooled", counted(len(cells))), [Table("", ["Study", "Effect", "Why"], cells)])


def _label(study: Listing, finding: Finding) -> Text:
    return joined([study.title, Small(say("{} · {}", study.place.name, finding.what))])


def _tone(measure: Measure, lower: float, upper: float) -> str:
    return ("unclear", "gain", "harm")[((lower > 0) - (upper < 0)) * measure.direction]


def _row(study: Listing, finding: Finding) -> Row:
    it = finding.estimate
    assert it
    tone = _tone(finding.measure, it.lower, it.upper)
    return Row(_label(study, finding), finding.value, points=[it.estimate], span=(it.lower, it.upper), style=tone)


def _mean(measure: Measure, mean: Mean) -> Row:
    form, decimals = measure.form, measure.form.interval_decimals(mean.lower, mean.upper)
    limits = f"{form(mean.lower, decimals)} to {form(mean.upper, decimals)}"
    value = f"{form(mean.estimate, decimals, signed=True)} ({limits})"
    spread = f"τ = {mean.tau:.2g} in the log ratio" if measure.relative else f"τ = {form(mean.tau, decimals)}"
    label = joined(["Random-effects mean", Small(say("of {} studies", counted(mean.studies)))])
    style = f"mean {_tone(measure, mean.lower, mean.upper)}"
    return Row(label, value, spread, points=[mean.estimate], span=(mean.lower, mean.upper), style=style)
