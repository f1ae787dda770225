"""Exploratory results as a table: in text, and in HTML with an interval plot."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape

from readout.plan.schema import Plan
from readout.report import numbers
from readout.report.numbers import PERCENT, PLAIN, POINTS, Format
from readout.results.effects import Effect, Interaction
from readout.results.estimates import Descriptive, Estimate, Figure
from readout.results.sections import Sections

NUMERIC = range(2, 8)
WIDTH, HEIGHT, MARGIN = 160, 16, 6
# Both can be told from each other, and from grey, on a light page or a dark one.
COLOURS = {"better": "#2b7bd6", "worse": "#d9631e"}


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    estimate: Estimate | None = None
    verdict: str = ""


def rows(plan: Plan, sections: Sections) -> list[Row]:
    """The header, and then each comparison with its segments under it."""
    assert sections.effects
    figures = sections.figures()
    level = next((it.level for it in figures.values() if isinstance(it, Estimate)), plan.level)
    header = ("metric", "arm", "control", "treated", "effect", f"{level * 100:.4g}% interval", "lift", "p", "verdict")
    found = [Row(header)]
    for effect in sections.effects.hypotheses:
        main = effect.main
        estimate = main if isinstance(main, Estimate) else None
        form, own = (POINTS, PERCENT) if plan.metrics[main.metric].definition.binary else (PLAIN, PLAIN)
        decimals = form.interval_decimals(estimate.lower, estimate.upper) if estimate else None
        arms = [figures[f"arm.{main.metric}.{it}"] for it in (main.versus, main.treatment)]
        values = [own(it.value, decimals) if isinstance(it, Descriptive) else "" for it in arms]
        lift = PERCENT(effect.lift.estimate, 1, signed=True) if isinstance(effect.lift, Estimate) else ""
        p, verdict = _p(plan, estimate), _verdict(plan, sections, effect)
        found.append(
            Row((main.metric, main.treatment, *values, *_interval(main, form), lift, p, verdict), estimate, verdict)
        )
        for cut in sections.segments.interactions if sections.segments else ():
            if (cut.metric, cut.treatment) == (main.metric, main.treatment):
                found += _segment_rows(plan, cut, form)
    return found


def _segment_rows(plan: Plan, cut: Interaction, form: Format) -> Iterator[Row]:
    yield Row((f"  by {cut.dimension}", *[""] * 6, _p(plan, cut), "differs" if cut.rejected else ""))
    levels: list[tuple[str, Figure]] = [(it.level, it.effect) for it in cut.segments if isinstance(it.effect, Estimate)]
    if others := [it for it in cut.segments if not isinstance(it.effect, Estimate)]:
        levels.append((f"({len(others):,} levels)" if others[1:] else others[0].level, others[0].effect))
    for level, effect in levels:
        cells = (f"    {level}", "", "", "", *_interval(effect, form), "", "", "")
        yield Row(cells, effect if isinstance(effect, Estimate) else None)


def _interval(figure: Figure, form: Format) -> tuple[str, str]:
    if not isinstance(figure, Estimate):
        return "", "not estimable"
    decimals = form.interval_decimals(figure.lower, figure.upper)
    limits = f"{form(figure.lower, decimals).removesuffix(form.suffix)} to {form(figure.upper, decimals)}"
    return form(figure.estimate, decimals, signed=True), limits


def _p(plan: Plan, test: Estimate | Interaction | None) -> str:
    p = None if test is None else test.p_value if test.p_adjusted is None else test.p_adjusted
    return "" if p is None else numbers.p_value(p, plan.alpha)


def _verdict(plan: Plan, sections: Sections, effect: Effect) -> str:
    main = effect.main
    if not isinstance(main, Estimate) or (sections.calibration and sections.calibration.failing(effect.hypothesis)):
        return ""
    if not (effect.rejected and main.sign):
        return "unclear"
    return "better" if main.sign == plan.metrics[main.metric].direction else "worse"


def _printable(words: str) -> str:
    """A cell of the data must not drive the terminal."""
    return "".join(it if it.isprintable() else ascii(it)[1:-1] for it in words)


def text(heading: str, checks: Iterable[str], table: Sequence[Row], notes: Iterable[str]) -> str:
    cells = [[_printable(cell) for cell in row.cells] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(cell.rjust(widths[at]) if at in NUMERIC else cell.ljust(widths[at]) for at, cell in enumerate(row))
        for row in cells
    ]
    wrapped = [textwrap.fill(_printable(it), 100, initial_indent="- ", subsequent_indent="  ") for it in notes]
    above = [textwrap.fill(_printable(it), 100) for it in (heading, *checks)]
    return "\n".join([*above, "", *map(str.rstrip, lines), "", *wrapped])


def html(heading: str, checks: Iterable[str], table: Sequence[Row], notes: Iterable[str]) -> str:
    """A metric's intervals share one axis, with no effect at its middle."""
    reach: dict[str, float] = {}
    for it in (row.estimate for row in table if row.estimate):
        reach[it.metric] = max(reach.get(it.metric, 0), abs(it.lower), abs(it.upper), abs(it.estimate))

    def line(row: Row, tag: str, plot: str) -> str:
        cells = (
            f'<{tag} style="white-space:pre;text-align:{"right" if at in NUMERIC else "left"}">{escape(cell)}</{tag}>'
            for at, cell in enumerate(row.cells)
        )
        return f'<tr>{"".join(cells)}<{tag} style="text-align:center">{plot}</{tag}></tr>'

    body = "".join(line(row, "td", _plot(row, reach)) for row in table[1:])
    above = "".join(f"<p>{escape(it)}</p>" for it in checks)
    items = "".join(f"<li>{escape(it)}</li>" for it in notes)
    return (
        f"<div><strong>{escape(heading)}</strong>{above}<table><thead>{line(table[0], 'th', '− 0 +')}</thead>"
        f"<tbody>{body}</tbody></table><ul>{items}</ul></div>"
    )


def _plot(row: Row, reach: dict[str, float]) -> str:
    if not (it := row.estimate):
        return ""
    middle, y, colour = WIDTH // 2, HEIGHT // 2, COLOURS.get(row.verdict, "#888")
    scale = (middle - MARGIN) / (reach[it.metric] or 1)
    lower, point, upper = (f"{middle + value * scale:.1f}" for value in (it.lower, it.estimate, it.upper))
    return (
        f'<svg width="{WIDTH}" height="{HEIGHT}" style="vertical-align:middle" aria-hidden="true">'
        f'<path d="M{middle} 0V{HEIGHT}" stroke="currentColor" opacity=".5"/>'
        f'<line x1="{lower}" x2="{upper}" y1="{y}" y2="{y}" stroke="{colour}" stroke-width="2"/>'
        f'<circle cx="{point}" cy="{y}" r="3.5" fill="{colour}"/></svg>'
    )
