"""What the answers that open a readout are about, and the first of them: why to act as it says."""

from dataclasses import dataclass

from readout.analysis import rules
from readout.report import audiences, findings, story
from readout.report.formatting import Formatter
from readout.report.phrases import Text, capital, counted, joined, listed, say
from readout.results.decision import ACCEPTED, Decision, Guardrail, Option
from readout.results.effects import Effect
from readout.results.estimates import Estimate


@dataclass(frozen=True)
class Answer:
    key: str
    question: str
    short: Text
    details: list[Text]
    tone: str = ""
    figure: Text = ""
    """A number that goes before the short answer."""

    @property
    def in_full(self) -> Text:
        return joined([self.figure, self.short, *self.details])


@dataclass(frozen=True)
class Subject:
    """The one estimate that the answers are about. It is net of cost wherever the plan has one."""

    estimate: Estimate
    kind: str
    """Either "net", "effect" where there is no cost, or "finding" where it is neither a gain nor a loss."""
    effect: Effect | None
    """None for a targeted policy."""
    bounded: bool = False
    """Whether the arms lost outcomes so unequally that only Lee's bounds can be trusted."""


def subject_of(fmt: Formatter, decision: Decision) -> Subject | None:
    if policy := audiences.recommended(fmt):
        return Subject(policy.net, "effect" if fmt.plan.decision.cost is None else "net", None)
    if not decision.options:
        first = findings.by_importance(fmt)[0]
        usable = findings.shows(fmt, first) != "absent"
        return (
            Subject(first.main, "finding", first, rules.on_bounds(fmt.plan, first))
            if usable and isinstance(first.main, Estimate)
            else None
        )
    option = story.ranked(fmt, decision)[0]
    if not (estimate := option.net or option.effect):
        return None
    kind = "finding" if fmt.plan.decision.rule == "interaction" else "net" if option.net else "effect"
    return Subject(estimate, kind, story.effect_of(fmt, option), story.on_bounds(fmt, option))


def why(fmt: Formatter, decision: Decision) -> Text:
    """The grounds of the recommendation, in a few sentences."""
    if not decision.options:
        primary = sum(it.role == "primary" for it in fmt.plan.hypotheses.values())
        first = say("This is the first of {}.", counted(primary, "primary comparison")) if primary > 1 else ""
        return joined([first, "The plan reports its findings, and recommends nothing.", _caution(fmt, decision)])
    chosen, (best, *others) = decision.recommendation, story.ranked(fmt, decision)
    if chosen.targeted or (fmt.shown.holdout and best.verdict != chosen.verdict):
        grounds = [_of_policy(fmt, best)]
    else:
        grounds = [_of_option(fmt, best)]
        if passing := [
            fmt.arm(it.treatment) for it in others if it.verdict in ACCEPTED and it.treatment not in chosen.treatments
        ]:
            grounds.append(
                say(
                    "{} would {} too, but seems to gain less.",
                    capital(listed(passing, 3)),
                    "cover its cost" if best.net else "help",
                )
            )
    if chosen.verdict == "promising":
        grounds.append("“Promising” means that the estimate covers the cost, but a loss or a harm is not ruled out.")
    return joined([*grounds, _caution(fmt, decision)])


def _of_option(fmt: Formatter, option: Option) -> Text:
    if not (option.hypothesis and (effect := option.effect)):
        return story.meaning(fmt, option)
    finding = capital(findings.finding(fmt, option.hypothesis, effect))
    if not option.net:
        return say("{}.", finding)
    gross = joined([fmt.point(effect, story.judged_at(fmt, option)), findings.unit(fmt, effect)])
    return say(
        "{}: {}{}, for a cost of {}.",
        finding,
        gross,
        story.valued(fmt),
        fmt.number(option, "cost", form=fmt.money.exact),
    )


def _of_policy(fmt: Formatter, blanket: Option) -> Text:
    policy = audiences.recommended(fmt)
    rule = audiences.rules(fmt).get(policy.policy) if policy else None
    ranking = fmt.plan.targeting and rule and fmt.plan.targeting.rankings.get(rule.ranking or "")
    if not (rule and ranking and ranking.predicts_uplift):
        return audiences.winner(fmt)
    sentence = "“{}” is a model’s prediction of how much {} would change each {}’s {}."
    whom = say(
        sentence,
        capital(fmt.name(rule.ranking or "")),
        fmt.arm(rule.arm) if rule.arm else "a treatment",
        fmt.unit,
        fmt.outcome(fmt.plan.decision.metric),
    )
    losing = blanket.net and blanket.net.sign < 0
    return joined([whom, say("Sending {} to everyone would lose money.", fmt.arm(blanket.treatment)) if losing else ""])


def _bearing(fmt: Formatter, decision: Decision) -> list[Guardrail]:
    """The guardrails of what is recommended, or of the best option, the most alarming first."""
    arms = decision.recommendation.treatments or [it.treatment for it in story.ranked(fmt, decision)[:1]]
    return [
        it
        for it in story.guardrails(decision)
        if not arms or any(rules.guards(fmt.plan, it.hypothesis, arm) for arm in arms)
    ]


def safety(fmt: Formatter, decision: Decision, it: Guardrail) -> str:
    return rules.deciding_status(fmt.plan, it) if decision.recommendation.targeted else it.status


def obstacle(fmt: Formatter, decision: Decision) -> Guardrail | None:
    """The guardrail that stands in the way of acting."""
    found = (it for it in _bearing(fmt, decision) if decision.options and safety(fmt, decision, it) != "safe")
    return next(found, None)


def guarded_by(fmt: Formatter, it: Guardrail) -> str:
    return fmt.outcome(fmt.plan.hypotheses[it.hypothesis].metric)


def _caution(fmt: Formatter, decision: Decision) -> Text:
    """The worst news that the deciding metric does not tell."""
    if unsafe := obstacle(fmt, decision):
        subject = subject_of(fmt, decision)
        pronoun = "But it" if subject and tone_of(fmt, subject) == "gain" else "It"
        verb = "harms" if safety(fmt, decision, unsafe) == "harmful" else "could harm"
        return say(
            "{} {} {} by more than the plan’s limit of {}.",
            pronoun,
            verb,
            guarded_by(fmt, unsafe),
            story.margin(fmt, unsafe),
        )
    told = None if decision.options else findings.by_importance(fmt)[0]
    guardrails = _bearing(fmt, decision)
    safe = {it.hypothesis: guarded_by(fmt, it) for it in guardrails if safety(fmt, decision, it) == "safe"}
    if harms := [it for it in findings.harms(fmt) if it is not told and it.hypothesis not in safe]:
        return say("Note that {}.", findings.found(fmt, harms[0]))
    if safe and len(safe) == len(guardrails):
        return say("Any harm to {} is within the plan’s limit.", listed(dict.fromkeys(safe.values()), 3))
    return ""


def tone_of(fmt: Formatter, it: Subject) -> str:
    if it.kind == "finding" and it.effect:
        return findings.shows(fmt, it.effect)
    return findings.tone(fmt, it.estimate)
