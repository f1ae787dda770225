"""readout.html: one file that needs no network and reads fully without its script."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from readout.report import audiences, changes, handover, own, rehearsing, story
from readout.report.blocks import Paragraph, Section
from readout.report.formatting import Formatter
from readout.report.phrases import Code, Number, Phrase, Small, Tag, capital, joined
from readout.report.run import Run
from readout.report.sections import (
    audit,
    costs,
    effects,
    estimates,
    gates,
    opening,
    policies,
    rankings,
    segments,
    targeting,
    tracing,
    trends,
)

Builder = Callable[[Formatter], Section | None]
REPORT: tuple[Builder, ...] = (
    rehearsing.section,
    effects.section,
    trends.section,
    costs.section,
    segments.section,
    targeting.section,
    own.section,
    audit.limitations,
)
APPENDIX: tuple[Builder, ...] = (
    gates.section,
    estimates.section,
    rankings.section,
    policies.section,
    handover.card_section,
    handover.release_section,
    gates.calibration,
    audit.history,
    audit.commitments,
    audit.ledger,
    audit.manifest,
    tracing.section,
)
STYLES, SCRIPTS = ("page.css", "charts.css", "print.css"), ("control.js", "trace.js", "printing.js")
MARKED = (Phrase, Number, Tag, Code, Small)
LATE = Tag("rules set after effects were known", "status")


def render(run: Run) -> str:
    fmt = Formatter(replace(run, audit=run.audit.public))
    first = opening.opening(fmt)
    # Where a targeted policy is recommended, its evidence comes first.
    order = sorted(
        REPORT, key=lambda it: not (it is targeting.section and audiences.recommended(fmt) and not run.rehearsal)
    )
    script = joined_files(SCRIPTS)
    return (
        environment()
        .get_template("page.html")
        .render(
            plan=fmt.plan,
            opening=first,
            report=list(_sections(fmt, order)),
            appendix=list(_sections(fmt, APPENDIX)),
            watermark=story.WATERMARK if run.rehearsal else "",
            style=joined_files(STYLES),
            script=script,
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        )
    )


def _sections(fmt: Formatter, builders: Iterable[Builder]) -> Iterator[Section]:
    late = changes.wholly_late(fmt)
    late += ["rankings", "policies"] * ("targeting" in late)
    for build in builders:
        fmt.respelled.clear()
        if section := build(fmt):
            labels = [
                *section.labels,
                *[rehearsing.REHEARSAL] * bool(fmt.run.rehearsal),
                *[LATE] * (section.key in late),
            ]
            notes = [Paragraph(joined(found), "note")] if (found := fmt.spellings()) else []
            example = fmt.run.rehearsal and section.key != "rehearsal"
            name = f"{section.name} (example)" if example else section.name
            yield replace(
                section, name=name, finding=capital(section.finding), labels=labels, blocks=[*section.blocks, *notes]
            )


@cache
def joined_files(names: tuple[str, ...]) -> Markup:
    return Markup("".join((files(__package__) / "templates" / name).read_text(encoding="utf-8") for name in names))


@cache
def environment() -> Environment:
    return Environment(
        loader=PackageLoader("readout.report"),
        autoescape=True,
        finalize=lambda value: Markup(_html(value)) if isinstance(value, MARKED) else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )


def _html(text: object) -> str:
    match text:
        case Phrase(parts):
            return "".join(map(_html, parts))
        case Number(shown, source):
            return f'<span class="n" title="{escape(source or "counted")}">{escape(shown)}</span>'
        case Tag(shown, kind):
            return f'<span class="{kind}" data-is="{escape(shown)}">{escape(shown)}</span>'
        case Small(inner):
            return f"<small>{_html(inner)}</small>"
        case Code(shown):
            return f"<code>{escape(shown)}</code>"
    return escape(text)
