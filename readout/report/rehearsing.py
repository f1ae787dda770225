"""A rehearsal's tables, for the terminal and the page."""

from collections.abc import Iterator

from pydantic import BaseModel

from readout.report.blocks import Block, Bullets, Fold, Paragraph, Section, Table
from readout.report.formatting import Formatter
from readout.report.numbers import PERCENT, PLAIN, TOP, Format
from readout.report.phrases import Tag, Text, counted, joined, say
from readout.results.rehearsal import Rehearsal, Simulated

PAGE = "rehearsal.html"
MOST_OPEN = 20
REHEARSAL = Tag("rehearsal")


def chance(fmt: Formatter, it: Simulated) -> Text:
    """With its simulation error, in points."""
    fine = it.error < 0.001
    decimals = (0 < min(it.value, 1 - it.value) < 0.1) * (1 + fine)
    value = fmt.number(it, "value", form=lambda share: PERCENT(share, decimals))
    return say("{} ± {}", value, fmt.number(it, "error", form=lambda error: Format(factor=100)(error, 1 + fine)))


def _amount(fmt: Formatter, it: Simulated | None, form: Format, absent: str = "out of reach") -> Text:
    if it is None:
        return absent
    decimals = form.interval_decimals(it.value - it.error, it.value + it.error) if it.error else None
    value, error = (fmt.number(it, name, form=lambda size: form(size, decimals)) for name in ("value", "error"))
    return say("{} ± {}", value, error)


def _duration(fmt: Formatter, it: Rehearsal) -> Text:
    def days(name: str) -> Text:
        return say("{} day" if getattr(it, name) == 1 else "{} days", fmt.number(it, name, form=PLAIN.exact))

    follow_up = say(", and follow-up {} more", days("follow_up_days")) if it.follow_up_days else ""
    return say("Enrolment takes {}{}. ", days("days"), follow_up) if it.days else ""


def summary(fmt: Formatter, it: Rehearsal) -> Text:
    clusters = say(" in {} clusters", fmt.number(it, "clusters")) if it.clusters else ""
    sentence = "{} simulated studies of {} {}{}, from {}. {}± is the simulation’s error."
    source = "the plan’s assumptions" if it.source == "assumptions" else it.source
    sizes = (fmt.number(it, name) for name in ("replications", "units"))
    return say(sentence, *sizes, fmt.units, clusters, source, _duration(fmt, it))


def _chances(fmt: Formatter, it: BaseModel) -> list[Text]:
    return [chance(fmt, getattr(it, name)) for name in ("assumed", "no_effect")]


def _power(fmt: Formatter, rehearsal: Rehearsal) -> Table:
    rows: list[list[Text]] = []
    deciding = set(fmt.plan.deciding.values())
    for it in sorted(rehearsal.hypotheses, key=lambda it: it.hypothesis not in deciding):
        form = PERCENT if it.relative else fmt.metric_format(it.metric)
        marks = [Tag("guardrail") if it.role == "guardrail" else "", Tag("withheld") if it.withheld else ""]
        rows.append(
            [
                joined([it.hypothesis, *marks]),
                fmt.number(it, "effect", form=form),
                chance(fmt, it.power),
                chance(fmt, it.false_positive),
                _amount(fmt, it.mde, form),
                _amount(fmt, it.mde_among_compliers, form, ""),
                _amount(fmt, it.units_needed, PLAIN, "out of reach" if it.effect else "no effect to find"),
                _amount(fmt, it.days_needed, PLAIN, ""),
            ]
        )
    wanted = fmt.number(rehearsal, "wanted_power", form=PERCENT.exact)
    title = say("Power, and the minimum detectable effect (MDE) and sample size for {} power", wanted)
    head = ["Hypothesis", "Assumed effect", "Power", "False positive", "MDE", "Among compliers", "Units needed"]
    return Table(title, [*head, "Days to enrol"], rows)


def _tables(fmt: Formatter, rehearsal: Rehearsal) -> Iterator[Table]:
    worlds = ["As assumed", "With no effect"]
    yield _power(fmt, rehearsal)
    rows = [
        [joined([it.verdict, it.treatment and fmt.arm(it.treatment)]), *_chances(fmt, it)] for it in rehearsal.decisions
    ]
    yield Table("The chance of each decision", ["Decision", *worlds], rows)
    rows = [[it.family, chance(fmt, it.any_false_positive)] for it in rehearsal.families]
    yield Table("The chance of any false positive in a family", ["Family", "With no effect"], rows)
    rows = [[fmt.number(it, "look"), fmt.number(it, "units"), *_chances(fmt, it)] for it in rehearsal.stops or []]
    yield Table("The chance of ending at each look", ["Look", "Units", *worlds], rows)
    rows = [
        [
            fmt.arm(it.treatment),
            fmt.number(it, "top", form=TOP.exact),
            fmt.number(it, "units"),
            chance(fmt, it.power),
            _amount(fmt, it.mde, fmt.metric_format(it.metric)),
        ]
        for it in rehearsal.holdout or []
    ]
    yield Table("What the holdout could detect", ["Arm", "Top", "Units", "Power", "MDE"], rows)


def blocks(fmt: Formatter, rehearsal: Rehearsal) -> list[Block]:
    tables = [table.filled() for table in _tables(fmt, rehearsal) if table.rows]
    notes = [Bullets(rehearsal.notes)] if rehearsal.notes else []
    return [Bullets(rehearsal.assumptions), *tables, *notes]


def _folded(block: Block) -> list[Block]:
    """A long list or table, as its start and a fold of the rest."""
    if isinstance(block, Bullets) and (items := block.items[MOST_OPEN:]):
        return [Bullets(block.items[:MOST_OPEN]), Fold(say("{} more", counted(len(items))), [Bullets(items)])]
    if isinstance(block, Table) and (rows := block.rows[MOST_OPEN:]):
        rest = Fold(counted(len(rows), "more row"), [Table("", block.head, rows)])
        return [Table(block.title, block.head, block.rows[:MOST_OPEN]), rest]
    return [block]


def section(fmt: Formatter) -> Section | None:
    if not (rehearsal := fmt.run.rehearsal):
        return None
    finding: Text = "The power of each hypothesis, as assumed"
    for likeliest in rehearsal.decisions[:1]:
        decision = joined([likeliest.verdict, likeliest.treatment and fmt.arm(likeliest.treatment)])
        finding = say("As assumed, the likeliest decision is “{}”, at {}", decision, chance(fmt, likeliest.assumed))
    example = Paragraph(
        "The sections below show one simulated study, as an example of what the readout will hold.", "flag"
    )
    parts = [part for block in blocks(fmt, rehearsal) for part in _folded(block)]
    found = [Paragraph(summary(fmt, rehearsal)), *parts, example]
    return Section("rehearsal", "Power", finding, found)
