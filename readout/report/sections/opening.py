"""The first screen: the decision, its number, the audit's state, and whatever should give a reader pause."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from readout.report import auditing, changes, handover, story
from readout.report.blocks import Block, Paragraph
from readout.report.formatting import Formatter
from readout.report.phrases import Tag, Text, capital, counted, joined, listed, say
from readout.report.sections import drawing, policies
from readout.results.decision import Decision
from readout.results.estimates import Estimate

MOST_NOTICES, MOST_LINES = 8, 12
NEXT_STEPS = {
    "blind": "Until the study is recorded, only the plan and the gates are checked. No outcome by arm is shown.",
    "incomplete": "Some stages are recorded, but not the decision. A run with every test selected finishes it.",
    "halted": "No result should be read from this study until what is listed here is mended or amended.",
}


@dataclass(frozen=True)
class Lead:
    """The one number."""

    value: Text
    unit: Text
    interval: Text
    tone: str
    meaning: Text
    estimand: str


@dataclass(frozen=True)
class Notice:
    status: Tag
    text: Text
    details: list[Text]


@dataclass(frozen=True)
class Opening:
    state: str
    sentence: Text
    tone: str
    lead: Lead | None
    blocks: list[Block]
    audit: Text
    notices: list[Notice]


def opening(fmt: Formatter) -> Opening:
    run = fmt.run
    state, sentence = story.opening(fmt)
    decision = None if run.rehearsal else fmt.shown.decision
    blocks = list(_evidence(fmt, decision)) if decision else []
    if run.state in NEXT_STEPS:
        blocks.append(Paragraph(NEXT_STEPS[run.state]))
    lead = _lead(fmt, decision) if decision else None
    tone = decision.recommendation.verdict if decision else "rehearsal" if run.rehearsal else run.state
    audit = (
        say("Commitments: {}.", auditing.tally(run.audit.outcomes)) if run.audit.outcomes else "No commitment has run."
    )
    return Opening(state, capital(sentence), tone, lead, blocks, audit, list(_notices(fmt)))


def _lead(fmt: Formatter, decision: Decision) -> Lead | None:
    holdout, chosen = fmt.shown.holdout, decision.recommendation
    if holdout and chosen.targeted:
        net = next(it.net for it in holdout.policies if it.policy == chosen.policy)
        meaning = say("The {} on the holdout, spread over every {}, targeted or not.", net.estimand.metric, fmt.unit)
        return _number(fmt, net, joined([meaning, fmt.label(net)]))
    option = story.ranked(fmt, decision)[0]
    if not option.effect:
        return None
    finding = say("{}.", capital(story.finding(fmt, option.effect)))
    count = len(decision.options)
    first = say("It ranks first of {}.", counted(count, "treatment")) if count > 2 else ""
    meaning = joined([finding, story.meaning(fmt, option), first, story.doubt(fmt, option.hypothesis or "")])
    return _number(fmt, option.effect, meaning, story.judged_at(fmt, option))


def _number(fmt: Formatter, it: Estimate, meaning: Text, line: float = 0) -> Lead:
    limits = say("{} interval {}", fmt.coverage(it), fmt.limits(it, line))
    interval = joined([limits, drawing.confidence(it), fmt.truth(it)], " · ")
    return Lead(fmt.point(it, line), it.estimand.unit, interval, story.tone(fmt, it), meaning, it.estimand.sentence)


def _evidence(fmt: Formatter, decision: Decision) -> Iterator[Block]:
    options = story.ranked(fmt, decision)[: story.MOST_IN_FULL]
    if fmt.shown.holdout and decision.recommendation.targeted:
        yield replace(policies.against_blankets(fmt, fmt.shown.holdout), style="stacked")
    elif effects := [it.effect for it in options if it.effect]:
        rows = [
            drawing.row(
                fmt,
                joined([fmt.arm(it.treatment), Tag(it.verdict, "status")]),
                it.effect,
                mark=story.judged_at(fmt, it) or None,
            )
            for it in options
            if it.effect
        ]
        metric, control = effects[0].metric, fmt.arm(fmt.plan.design.control)
        notes = [
            "Lower is better." * (story.direction(fmt, effects[0]) < 0),
            "The dashed line is where the cost is covered." * any(row.mark for row in rows),
        ]
        title = say("{} against {}", capital(metric), control)
        yield replace(drawing.forest(fmt, title, rows, effects, joined(notes)), style="stacked")
    for option in options:
        if not option.effect:
            yield Paragraph(joined([story.evidence(fmt, option), story.meaning(fmt, option)]))
    asides = [*story.runners_up(fmt, decision), story.winners_curse(fmt, decision)]
    yield from (Paragraph(text, "small") for text in asides if text)
    for guardrail in sorted(decision.guardrails, key=lambda it: it.status == "safe")[:MOST_NOTICES]:
        yield Paragraph(story.guardrail(fmt, guardrail), "small")
    if winner := story.winner(fmt, in_figures=False):
        yield Paragraph(winner, "small")
    if look := story.look(fmt):
        yield Paragraph(look, "small")
    yield from (Paragraph(text, "small") for text in handover.summary(fmt))


def _notices(fmt: Formatter) -> Iterator[Notice]:
    run = fmt.run
    urgent = [*run.audit.having("broken"), *run.audit.having("flagged")]
    found = [it for it in changes.every(fmt) if not it.maintenance]
    # The notices below say what this flag says, and more.
    if fmt.plan.retrospective or found:
        urgent = [it for it in urgent if (it.key, it.status) != ("unamended", "flagged")]
    told = auditing.alike(urgent)
    for it, others in told[:MOST_NOTICES]:
        details: list[Text] = list((it.note or "").splitlines()[:MOST_LINES])
        yield Notice(Tag(it.status, "status"), say("The commitment that {}{}.", it.sentence, others), details)
    if rest := told[MOST_NOTICES:]:
        yield Notice(Tag(rest[0][0].status, "status"), "There are more, listed with the plan.", [])
    if harms := [] if run.rehearsal else story.harms(fmt):
        more = [say("{} more are under Effects.", counted(len(harms) - MOST_NOTICES))] * bool(harms[MOST_NOTICES:])
        yield Notice(Tag("harmful", "status"), harms[0], [*harms[1:MOST_NOTICES], *more])
    for caveat in auditing.caveats(run):
        yield Notice(Tag("this run", "status"), caveat, [])
    if fmt.plan.retrospective:
        yield Notice(Tag("retrospective", "status"), "The results were known before the plan was locked.", [])
    for change in changes.logged(fmt)[:1]:
        if change.kind == changes.SUPERSEDED:
            yield Notice(Tag("superseded", "status"), change.sentence(), [])
    if found:
        late, sections = sum(it.late for it in found), changes.set_late(fmt)
        when = say("{} made with effects already seen", counted(late)) if late else "made before any effect was seen"
        rules = say("That covers the rules for {}.", listed(sections, 5)) if sections else ""
        text = joined([say("{} to the plan, {}.", counted(len(found), "change"), when), rules])
        yield Notice(Tag("changed" if late else "noted", "status"), text, changes.conclusions(fmt))
