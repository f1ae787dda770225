"""The first screen's four answers, and under them the choices side by side and whatever should give a reader pause."""

from collections.abc import Iterator
from dataclasses import dataclass

from readout.report import answers, audiences, auditing, changes, findings, story
from readout.report.answers import Answer
from readout.report.blocks import Block, Bullets, Facts, Fold, Paragraph
from readout.report.formatting import Formatter
from readout.report.phrases import Small, Tag, Text, capital, counted, joined, say
from readout.report.sections import drawing
from readout.report.sureness import sureness
from readout.report.worth import worth
from readout.results.decision import Decision

MOST_NOTICES, MOST_LINES = 8, 12
NEXT_STEPS = {
    "blind": "Until the study is recorded, only the plan and the gates are checked. No outcome by arm is shown.",
    "incomplete": "Some stages are recorded, but not the decision. A run with every test selected finishes it.",
    "halted": "No result should be read from this study until what is listed here is mended or amended.",
}
QUESTIONS = {"Recommendation": "What to do", "Finding": "What was found"}


@dataclass(frozen=True)
class Opening:
    state: str
    question: str
    sentence: Text
    tone: str
    why: Text
    answers: list[Answer]
    blocks: list[Block]


def opening(fmt: Formatter) -> Opening:
    run = fmt.run
    state, sentence = story.opening(fmt)
    found, blocks = [auditing.answer(fmt)], list[Block]()
    why: Text = NEXT_STEPS.get(run.state, "")
    tone: str = "rehearsal" if run.rehearsal else run.state
    if not run.rehearsal and (decision := fmt.shown.decision):
        found[:0] = worth(fmt, decision), sureness(fmt, decision)
        why = joined([answers.why(fmt, decision), story.look(fmt), audiences.simulated(fmt)])
        tone, blocks = decision.recommendation.verdict, list(_grounds(fmt, decision))
    if notices := list(_notices(fmt)):
        blocks.append(Facts(notices, "statuses notices"))
    blocks.append(Paragraph(joined(fmt.spellings()), "note"))
    return Opening(state, QUESTIONS.get(state, state), capital(sentence), tone, why, found, blocks)


def _grounds(fmt: Formatter, decision: Decision) -> Iterator[Block]:
    options = story.ranked(fmt, decision)[: story.MOST_IN_FULL]
    if not decision.recommendation.targeted and (
        figures := [(it, own) for it in options if (own := it.net or it.effect)]
    ):
        rows = [
            drawing.row(
                fmt,
                joined(
                    [
                        capital(fmt.arm(it.treatment)),
                        Tag(story.standing(decision, it), "status"),
                        Small(findings.among(fmt, it.hypothesis or "")),
                    ]
                ),
                own,
            )
            for it, own in figures
        ]
        first = figures[0][1]
        outcome = first.estimand.metric if figures[0][0].net else fmt.outcome(first.metric)
        note = "Lower is better." * (findings.direction(fmt, first) < 0)
        title = say("{}, against {}", capital(outcome), fmt.arm(fmt.plan.design.control))
        if len(rows) > 1:
            yield drawing.forest(fmt, title, rows, [own for _, own in figures], note)
    guardrails = [story.guardrail(fmt, it) for it in story.guardrails(decision)[:MOST_NOTICES]]
    lesson = audiences.lesson(fmt)[0] if decision.recommendation.targeted else ""
    asides = [
        lesson and say("{}.", lesson),
        *story.runners_up(fmt, decision),
        story.winners_curse(fmt, decision),
        *guardrails,
    ]
    yield from (Paragraph(it, "aside") for it in asides if it)
    if options:
        yield Fold("The grounds for each verdict", [Bullets(story.options(fmt, decision)[: len(options)])])


def _notices(fmt: Formatter) -> Iterator[tuple[Text, Text]]:
    run = fmt.run
    urgent = [*run.audit.having("broken"), *run.audit.having("flagged")]
    # The answer above and the notice of changes say what this flag says, and more.
    if fmt.plan.retrospective or changes.summary(fmt):
        urgent = [it for it in urgent if (it.key, it.status) != ("unamended", "flagged")]
    told = auditing.alike(urgent)
    for it, others in told[:MOST_NOTICES]:
        note = Small(joined((it.note or "").splitlines()[:MOST_LINES], "\n"))
        yield Tag(it.status, "status"), joined([say("{}{}.", auditing.reason(fmt, it), others), note])
    if rest := told[MOST_NOTICES:]:
        yield Tag(rest[0][0].status, "status"), "There are more, listed under Checks."
    if harms := [] if run.rehearsal else story.harms(fmt):
        more = [say("{} more are under Effects.", counted(len(harms) - MOST_NOTICES))] * bool(harms[MOST_NOTICES:])
        yield Tag("harmful", "status"), joined([*harms[:MOST_NOTICES], *more], "\n")
    yield from ((Tag("this run", "status"), caveat) for caveat in auditing.caveats(run))
    for change in changes.logged(fmt)[:1]:
        if change.kind == changes.SUPERSEDED:
            yield Tag("superseded", "status"), change.sentence()
    if summary := changes.summary(fmt):
        late = any(it.late for it in changes.every(fmt))
        yield Tag("changed" if late else "noted", "status"), joined([summary, *changes.conclusions(fmt)])
