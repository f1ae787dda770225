"""readout.md: the story, short enough for a pull request. It depends on the record alone."""

import re
from collections.abc import Iterator, Sequence

from readout.report import auditing, changes, enrolment, handover, story
from readout.report.blocks import Block, Bullets, Heading, Paragraph, Table
from readout.report.effects_table import effects_table, rebalanced
from readout.report.formatting import Formatter
from readout.report.phrases import Code, Number, Phrase, Tag, Text, counted, joined, listed, one_line, say
from readout.report.run import Run

MOST_ROWS = 12
# What could begin markup, mathematics, an entity, a mention or a link. An underscore within a word cannot.
MARKUP = re.compile(r"[\\`*\[\]<>|$&~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# What could begin a list or underline a heading.
OPENER = re.compile(r"^(\d*)((?<!\d)[-+=]|(?<=\d)[.)](?=\s|$))")


def render(run: Run) -> str:
    fmt = Formatter(run)
    head = [f"# {_line(fmt.plan.title)}", f"**{_line(say('{}: {}', *story.opening(fmt)))}**"]
    return "\n\n".join([*head, *map(_block, _blocks(fmt))]) + "\n"


def without_audit(text: str) -> str:
    return re.sub(r"(?s)## Audit\n.*?(?=\n## )", "", text)


def _blocks(fmt: Formatter) -> Iterator[Block]:
    run, plan = fmt.run, fmt.plan
    if plan.question:
        yield Paragraph(say("The question: {}", plan.question))
    yield from _decision(fmt)
    yield from _sample(fmt)
    yield from _audit(fmt)
    if effects := story.by_importance(fmt):
        yield effects_table(fmt, effects)
    if adjusted := rebalanced(fmt):
        yield Bullets(adjusted)
    for heading, upkeep in (("Changes to the plan", False), ("Maintenance", True)):
        if found := [it for it in changes.every(fmt) if it.maintenance == upkeep]:
            yield Heading(heading)
            yield Bullets([say("{}. {}", it.date, it.sentence()) for it in reversed(found)])
    if table := changes.comparison(fmt, run.contents.earlier):
        yield table
    if plan.limitations:
        yield Heading("Limitations")
        yield Bullets(plan.limitations)
    if notes := [*fmt.spellings(), *plan.credits]:
        yield Paragraph(joined(notes))
    if entries := run.contents.entries:
        sentence = "The ledger ends at {}. {} checks this record, and {} builds its full page."
        yield Paragraph(say(sentence, Code(entries[-1].hash[:12]), Code("readout verify"), Code("readout report")))


def _decision(fmt: Formatter) -> Iterator[Block]:
    if not (decision := fmt.shown.decision):
        return
    yield Bullets([*story.options(fmt, decision)[: story.MOST_IN_FULL], *story.runners_up(fmt, decision)])
    if decision.guardrails:
        ordered = sorted(decision.guardrails, key=lambda it: it.status == "safe")
        yield Bullets([story.guardrail(fmt, it) for it in ordered])
    if harms := story.harms(fmt):
        yield Bullets(harms)
    yield from map(Paragraph, filter(None, [story.winners_curse(fmt, decision), story.winner(fmt), story.look(fmt)]))
    yield from map(Paragraph, [*handover.summary(fmt), *changes.conclusions(fmt)])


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
    sample = say("The sample: {} rows, {}{} excluded, leaving {}.", rows, repeats, excluded, listed(arms))
    yield Paragraph(joined([sample, *dropped]))
    yield from enrolment.events_table(fmt, gates)


def _audit(fmt: Formatter) -> Iterator[Block]:
    audit = fmt.run.audit
    notes = [*auditing.caveats(fmt.run), *[changes.RETROSPECTIVE] * fmt.plan.retrospective]
    if audit.outcomes or notes:
        yield Heading("Audit")
        yield Paragraph(
            joined([(audit.outcomes and say("Commitments: {}.", auditing.tally(audit.outcomes))) or "", *notes])
        )
    if urgent := [*audit.having("broken"), *audit.having("flagged"), *audit.having("not checked")]:
        yield Bullets(
            [
                joined([say("{}: {}{}", it.status.capitalize(), it.sentence, more), it.note and _note(it.note)], " — ")
                for it, more in auditing.alike(urgent)
            ]
        )


def _note(note: str) -> Text:
    return joined(note.splitlines()[:3], " / ")


def _inline(text: Text) -> str:
    if isinstance(text, Phrase):
        # Adjacent words are escaped together, so that no markup forms across a join.
        return "".join(map(_inline, text.parts)) if _marked(text) else _inline(str(text))
    if isinstance(text, Tag):
        return f"*({text.text})*"
    if isinstance(text, Code) and not re.search(r"[`|]", text.text):
        return f"`{one_line(text)}`"
    return MARKUP.sub(r"\\\g<0>", one_line(text))


def _marked(text: Text) -> bool:
    return any(map(_marked, text.parts)) if isinstance(text, Phrase) else not isinstance(text, str | Number)


def _line(text: Text) -> str:
    return OPENER.sub(r"\1\\\2", _inline(text).strip())


def _more(items: Sequence[object]) -> list[str]:
    return [f"\n… and {counted(len(items) - MOST_ROWS)} more, on the page."] * (len(items) > MOST_ROWS)


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"## {_line(text)}"
        case Bullets(items):
            return "\n".join([*(f"- {_line(item)}" for item in items[:MOST_ROWS]), *_more(items)])
        case Table(title, head, rows):
            cells = [map(_inline, head), ["---"] * len(head), *(map(_inline, row) for row in rows[:MOST_ROWS])]
            return "\n".join([f"## {_line(title)}\n", *(f"| {' | '.join(row)} |" for row in cells), *_more(rows)])
        case Paragraph(text):
            return _line(text)
    raise TypeError(f"Markdown has no form for a {block.shape}")
