"""readout.md: the story, short enough for a pull request. It depends on the record alone."""

import re
from collections.abc import Iterator, Sequence

from readout.report import answers, audiences, auditing, changes, effects_table, enrolment, handover, own, story
from readout.report.blocks import Block, Bullets, Facts, Heading, Paragraph, Table
from readout.report.formatting import Formatter
from readout.report.phrases import Code, Number, Phrase, Tag, Text, counted, joined, listed, one_line, say
from readout.report.run import Run
from readout.report.sources import Sources
from readout.report.sureness import sureness
from readout.report.worth import worth

MOST_ITEMS, MOST_ROWS = 12, 20
# What could begin markup, mathematics, an entity, a mention or a link. An underscore within a word cannot.
MARKUP = re.compile(r"[\\`*\[\]<>|$&~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# What could begin a list or underline a heading.
OPENER = re.compile(r"^(\d*)((?<!\d)[-+=]|(?<=\d)[.)](?=\s|$))")


def render(run: Run) -> str:
    fmt = Formatter(run, sources=Sources())
    head = [f"# {as_line(fmt.plan.title)}", f"**{as_line(say('{}: {}', *story.opening(fmt)))}**"]
    return "\n\n".join([*head, *map(_block, _blocks(fmt))]) + "\n"


def without_audit(text: str) -> str:
    return re.sub(r"(?s)## Audit\n.*?(?=\n## )", "", text)


def _blocks(fmt: Formatter) -> Iterator[Block]:
    run, plan = fmt.run, fmt.plan
    yield from _answers(fmt)
    yield from _audit(fmt)
    yield from _decision(fmt)
    yield from effects_table.blocks(fmt)
    yield from effects_table.segments(fmt)
    if targeting := [*audiences.summary(fmt), *handover.summary(fmt)]:
        yield from (Heading("Targeting"), *map(Paragraph, targeting))
    yield from own.blocks(fmt)
    if plan.limitations:
        yield from (Heading("Limitations"), Bullets(plan.limitations))
    yield from _sample(fmt)
    for heading, upkeep in (("Changes to the plan", False), ("Maintenance", True)):
        found = [it for it in changes.timeline(fmt) if it.maintenance == upkeep]
        if any(it.kind != changes.LOCKED for it in found):
            yield Heading(heading)
            yield Bullets([say("{}. {}", it.date, it.sentence()) for it in reversed(found)])
    if table := changes.comparison(fmt, run.contents.earlier):
        yield table
    if notes := [*fmt.spellings(), *plan.credits]:
        yield Paragraph(joined(notes))
    if entries := run.contents.entries:
        sentence = "The ledger ends at {}. {} checks this record, and {} builds its full page."
        yield Paragraph(say(sentence, Code(entries[-1].hash[:12]), Code("readout verify"), Code("readout report")))


def _answers(fmt: Formatter) -> Iterator[Block]:
    question = fmt.plan.question and say("The question: {}", fmt.plan.question)
    if not (decision := fmt.shown.decision):
        yield from map(Paragraph, filter(None, [question]))
        return
    yield Paragraph(joined([answers.why(fmt, decision), story.look(fmt), audiences.simulated(fmt)]))
    yield Facts([(say("{}:", it.question), it.in_full) for it in (worth(fmt, decision), sureness(fmt, decision))])
    yield from map(Paragraph, filter(None, [question]))


def _decision(fmt: Formatter) -> Iterator[Block]:
    if not (decision := fmt.shown.decision):
        return
    grounds = [
        *story.options(fmt, decision)[: story.MOST_IN_FULL],
        *story.runners_up(fmt, decision),
        *(story.guardrail(fmt, it) for it in story.guardrails(decision)),
        *story.harms(fmt),
    ]
    if grounds:
        yield from (Heading("The grounds" if decision.options else "Guardrails and harms"), Bullets(grounds))
    yield from map(Paragraph, filter(None, [story.winners_curse(fmt, decision)]))


def _sample(fmt: Formatter) -> Iterator[Block]:
    if not (gates := fmt.run.gates):
        return
    arms = [say("{} in {}", fmt.number(gates, "arms", arm), fmt.arm(arm)) for arm in gates.arms]
    rows, excluded = fmt.number(gates, "rows"), counted(gates.rows - gates.units - (gates.repeats or 0))
    repeats = say("{} of them repeats, ", fmt.number(gates, "repeats")) if gates.repeats else ""
    dropped = [
        say("{} have no {}, and are left out of it.", counted(sum(it.by_arm.values())), it.metric)
        for it in fmt.run.flow
        if it.metric
    ]
    sample = say("{} rows, {}{} excluded, leaving {}.", rows, repeats, excluded, listed(arms))
    yield from (Heading("The sample"), Paragraph(joined([sample, *dropped])))
    yield from enrolment.events_table(fmt, gates)


def _audit(fmt: Formatter) -> Iterator[Block]:
    audit, answer = fmt.run.audit, auditing.answer(fmt)
    yield Heading("Audit")
    yield Paragraph(joined([answer.question, answer.in_full, *auditing.caveats(fmt.run), *changes.conclusions(fmt)]))
    if urgent := [*audit.having("broken"), *audit.having("flagged"), *audit.having("not checked")]:
        yield Bullets(
            [
                joined([say("{}: {}{}", it.status.capitalize(), it.told, more), it.note and _note(it.note)], " — ")
                for it, more in auditing.alike(urgent)
            ]
        )


def _note(note: str) -> Text:
    return joined(note.splitlines()[:3], " / ")


def inline(text: Text) -> str:
    if isinstance(text, Phrase):
        # Adjacent words are escaped together, so that no markup forms across a join.
        return "".join(map(inline, text.parts)) if _marked(text) else inline(str(text))
    if isinstance(text, Tag):
        return f"*({text.text})*"
    if isinstance(text, Code) and not re.search(r"[`|]", text.text):
        return f"`{one_line(text)}`"
    return MARKUP.sub(r"\\\g<0>", one_line(text))


def _marked(text: Text) -> bool:
    return any(map(_marked, text.parts)) if isinstance(text, Phrase) else not isinstance(text, str | Number)


def as_line(text: Text) -> str:
    return OPENER.sub(r"\1\\\2", inline(text).strip())


def _more(items: Sequence[object], most: int) -> list[str]:
    return [f"\n… and {counted(len(items) - most)} more, on the page."] * (len(items) > most)


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"## {as_line(text)}"
        case Bullets(items):
            return "\n".join([*(f"- {as_line(item)}" for item in items[:MOST_ITEMS]), *_more(items, MOST_ITEMS)])
        case Facts(pairs):
            return "\n".join(f"- **{as_line(name)}** {inline(value)}" for name, value in pairs)
        case Table(title, head, rows):
            cells = [map(inline, head), ["---"] * len(head), *(map(inline, row) for row in rows[:MOST_ROWS])]
            lines = [f"| {' | '.join(row)} |" for row in cells]
            return "\n".join([f"## {as_line(title)}\n", *lines, *_more(rows, MOST_ROWS)])
        case Paragraph(text):
            return as_line(text)
    raise TypeError(f"Markdown has no form for a {block.shape}")
