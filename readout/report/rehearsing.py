"""A rehearsal's tables, for the terminal and the page."""

from collections.abc import Iterator

from pydantic import BaseModel

from readout.report.blocks import Block, Bullets, Fold, Paragraph, Section, Table
from readout.report.numbers import PERCENT, PLAIN, TOP, Format
from readout.report.phrases import Tag, Text, counted, joined, say
from readout.report.voice import Voice
from readout.results.rehearsal import Rehearsal, Simulated

PAGE = "rehearsal.html"
MOST_OPEN = 20
REHEARSAL = Tag("rehearsal")


def chance(voice: Voice, it: Simulated) -> Text:
    """With its simulation error, in points."""
    fine = it.error < 0.001
    decimals = (0 < min(it.value, 1 - it.value) < 0.1) * (1 + fine)
    value = voice.number(it, "value", form=lambda share: PERCENT(share, decimals))
    return say("{} ± {}", value, voice.number(it, "error", form=lambda error: Format(factor=100)(error, 1 + fine)))


def _amount(voice: Voice, it: Simulated | None, form: Format, absent: str = "out of reach") -> Text:
    if it is None:
        return absent
    decimals = form.interval_decimals(it.value - it.error, it.value + it.error) if it.error else None
    value, error = (voice.number(it, name, form=lambda size: form(size, decimals)) for name in ("value", "error"))
    return say("{} ± {}", value, error)


def _duration(voice: Voice, it: Rehearsal) -> Text:
    def days(name: str) -> Text:
        return say("{} day" if getattr(it, name) == 1 else "{} days", voice.number(it, name, form=PLAIN.exact))

    follow_up = say(", and follow-up {} more", days("follow_up_days")) if it.follow_up_days else ""
    return say("Enrolment takes {}{}. ", days("days"), follow_up) if it.days else ""


def summary(voice: Voice, it: Rehearsal) -> Text:
    clusters = say(" in {} clusters", voice.number(it, "clusters")) if it.clusters else ""
    sentence = "{} simulated studies of {} {}{}, from {}. {}± is the simulation’s error."
    source = "the plan’s assumptions" if it.source == "assumptions" else it.source
    sizes = (voice.number(it, name) for name in ("replications", "units"))
    return say(sentence, *sizes, voice.units, clusters, source, _duration(voice, it))


def _chances(voice: Voice, it: BaseModel) -> list[Text]:
    return [chance(voice, getattr(it, name)) for name in ("assumed", "no_effect")]


def _power(voice: Voice, rehearsal: Rehearsal) -> Table:
    rows: list[list[Text]] = []
    deciding = set(voice.plan.deciding.values())
    for it in sorted(rehearsal.hypotheses, key=lambda it: it.hypothesis not in deciding):
        form = voice.metric_format(it.metric)
        marks = [Tag("guardrail") if it.role == "guardrail" else "", Tag("withheld") if it.withheld else ""]
        rows.append(
            [
                joined([it.hypothesis, *marks]),
                voice.number(it, "effect", form=form),
                chance(voice, it.power),
                chance(voice, it.false_positive),
                _amount(voice, it.mde, form),
                _amount(voice, it.mde_among_compliers, form, ""),
                _amount(voice, it.units_needed, PLAIN, "out of reach" if it.effect else "no effect to find"),
                _amount(voice, it.days_needed, PLAIN, ""),
            ]
        )
    wanted = voice.number(rehearsal, "wanted_power", form=PERCENT.exact)
    title = say("Power, and the minimum detectable effect (MDE) and sample size for {} power", wanted)
    head = ["Hypothesis", "Assumed effect", "Power", "False positive", "MDE", "Among compliers", "Units needed"]
    return Table(title, [*head, "Days to enrol"], rows)


def _tables(voice: Voice, rehearsal: Rehearsal) -> Iterator[Table]:
    worlds = ["As assumed", "With no effect"]
    yield _power(voice, rehearsal)
    rows = [
        [joined([it.verdict, it.treatment and voice.arm(it.treatment)]), *_chances(voice, it)]
        for it in rehearsal.decisions
    ]
    yield Table("The chance of each decision", ["Decision", *worlds], rows)
    rows = [[it.family, chance(voice, it.any_false_positive)] for it in rehearsal.families]
    yield Table("The chance of any false positive in a family", ["Family", "With no effect"], rows)
    rows = [[voice.number(it, "look"), voice.number(it, "units"), *_chances(voice, it)] for it in rehearsal.stops or []]
    yield Table("The chance of ending at each look", ["Look", "Units", *worlds], rows)
    rows = [
        [
            voice.arm(it.treatment),
            voice.number(it, "top", form=TOP.exact),
            voice.number(it, "units"),
            chance(voice, it.power),
            _amount(voice, it.mde, voice.metric_format(it.metric)),
        ]
        for it in rehearsal.holdout or []
    ]
    yield Table("What the holdout could detect", ["Arm", "Top", "Units", "Power", "MDE"], rows)


def blocks(voice: Voice, rehearsal: Rehearsal) -> list[Block]:
    tables = [table.filled() for table in _tables(voice, rehearsal) if table.rows]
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


def section(voice: Voice) -> Section | None:
    if not (rehearsal := voice.run.rehearsal):
        return None
    likeliest = rehearsal.decisions[0]
    decision = joined([likeliest.verdict, likeliest.treatment and voice.arm(likeliest.treatment)])
    finding = say("As assumed, the likeliest decision is “{}”, at {}", decision, chance(voice, likeliest.assumed))
    example = Paragraph(
        "The sections below show one simulated study, as an example of what the readout will hold.", "flag"
    )
    parts = [part for block in blocks(voice, rehearsal) for part in _folded(block)]
    found = [Paragraph(summary(voice, rehearsal)), *parts, example]
    return Section("rehearsal", "Power", finding, found)
