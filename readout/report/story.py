"""The decision and what it rests on, in the sentences that every rendering shares. Recorded values choose each."""

from readout.analysis import rules
from readout.report import audiences, findings, numbers
from readout.report.formatting import Formatter
from readout.report.numbers import PERCENT
from readout.report.phrases import Phrase, Text, capital, counted, joined, listed, say
from readout.report.run import Run
from readout.report.sources import Sources
from readout.results.decision import ACCEPTED, Decision, Guardrail, Option, Safety
from readout.results.effects import Effect
from readout.results.estimates import Estimate

WATERMARK = "Rehearsal: simulated data, not a result"
STATES = {
    "halted": ("Halted", "a commitment is broken, so no effect is shown."),
    "blind": ("Blind", "no outcome is recorded, so no effect is shown."),
    "incomplete": ("Incomplete", "no decision is recorded, so no effect is shown."),
}
ON_BOUNDS = "The arms lost outcomes unequally, so this is the worse of Lee’s bounds, with limits that hold both."
MOST_IN_FULL = 5


def headline(run: Run) -> str:
    return str(say("{}: {}", *opening(Formatter(run, sources=Sources()))))


def opening(fmt: Formatter) -> tuple[str, Text]:
    """The word for the study's state, and the sentence that follows it."""
    if fmt.run.rehearsal and fmt.run.state == "complete":
        return "Rehearsal", "simulated data, not a result."
    if decision := fmt.shown.decision:
        if not decision.options:
            return "Finding", say("{}.", findings.found(fmt, findings.by_importance(fmt)[0]))
        return "Recommendation", recommendation(fmt, decision)
    if any(it.kind in ("recomputes", "ledger") for it in fmt.run.audit.having("broken")):
        return "Halted", "a commitment is broken, so no figure, recorded or recomputed, stands as a result."
    return STATES.get(fmt.run.state, STATES["incomplete"])


def recommendation(fmt: Formatter, decision: Decision) -> Text:
    chosen, every = decision.recommendation, decision.options
    given = listed(map(fmt.arm, chosen.treatments))
    whom: Text = say("to {}", chosen.among) if chosen.among else ""
    if chosen.verdict == "continue":
        return "continue to the next look, as the evidence does not decide yet."
    if chosen.verdict == "withheld":
        return "withheld, as the estimate that would decide cannot be relied on."
    if chosen.verdict in ("do not send", "do not ship"):
        several = "any of the treatments" if len(every) > 2 else "either treatment"
        return say(
            "{}.",
            joined([chosen.verdict, given or (fmt.arm(every[0].treatment) if len(every) == 1 else several), whom]),
        )
    if rule := audiences.rules(fmt).get(chosen.policy or "") if chosen.targeted else None:
        whom = audiences.audience(fmt, rule)
    if chosen.verdict == "promising":
        return say("promising, but not proven: test {} again before sending it.", joined([given, whom]))
    return say(
        "{}.", joined([chosen.verdict, given, whom or (f"to every {fmt.unit}" if chosen.verdict == "send" else "")])
    )


def ranked(fmt: Formatter, decision: Decision) -> list[Option]:
    """The recommended treatments first, and then from the best to the worst."""

    def merit(it: Option) -> tuple[bool, tuple[int, float]]:
        own = rules.merit(
            it.verdict, findings.gain(fmt, it.effect) if it.effect else None, fmt.plan.decision.worth, it.cost, it.share
        )
        return it.treatment not in decision.recommendation.treatments, own

    return sorted(decision.options, key=merit)


def standing(decision: Decision, option: Option) -> str:
    """Its verdict. Only what is recommended is told to be sent or shipped."""
    chosen = decision.recommendation
    if option.verdict not in ACCEPTED or (option.treatment in chosen.treatments and not chosen.targeted):
        return option.verdict
    return "passes, but not chosen"


def judged_at(fmt: Formatter, option: Option) -> float:
    """The effect at which the option's verdict turns, so that no limit is rounded onto it."""
    return (
        (option.cost or 0) / fmt.plan.decision.worth * (findings.direction(fmt, option.effect) if option.effect else 1)
    )


def valued(fmt: Formatter) -> Text:
    """How the metric becomes money, such as ", valued at $40 each"."""
    rule = fmt.plan.decision
    value = say(", valued at {} each", fmt.number(rule, "value", form=fmt.money.exact)) if rule.value != 1 else ""
    return say(
        "{}{}", value, say(", at a margin of {}", fmt.number(rule, "margin", form=PERCENT.exact)) if rule.margin else ""
    )


def meaning(fmt: Formatter, option: Option) -> Text:
    """Why the option has its verdict."""
    if option.effect is None:
        if option.hypothesis is None:
            return say("Guardrails alone decide: {}.", option.reason or "every one is safe")
        return say("Its estimate is withheld: {}.", option.reason or "")
    if option.net and option.cost is not None:
        cost = say("its cost of {} per {}", fmt.number(option, "cost", form=fmt.money.exact), fmt.unit)
        if option.net.sign > 0:
            why = say("Even the low end of the gain covers {}.", cost)
        elif option.net.estimate > 0:
            why = say("The estimate covers {}, but the low end of the gain does not.", cost)
        elif option.net.sign == 0:
            why = say("The estimate does not cover {}, though the high end of the gain would.", cost)
        else:
            why = say("Even at best it does not cover {}.", cost)
    elif option.effect.lower == option.effect.upper == 0:
        why = say("The arms tie, so there is no gain.")
    else:
        why = say(
            {
                "gain": "The whole interval is a gain.",
                "unclear": "The interval holds both a gain and a harm, so neither is shown or ruled out.",
                "harm": "No part of the interval is a gain.",
            }[findings.tone(fmt, option.effect)]
        )
    return joined([why, ON_BOUNDS if on_bounds(fmt, option) else "", option.reason and say("But {}.", option.reason)])


def effect_of(fmt: Formatter, option: Option) -> Effect | None:
    return fmt.shown.effects[option.hypothesis] if fmt.shown.effects and option.hypothesis else None


def on_bounds(fmt: Formatter, option: Option) -> bool:
    return bool((effect := effect_of(fmt, option)) and rules.on_bounds(fmt.plan, effect))


def winners_curse(fmt: Formatter, decision: Decision) -> Text:
    """Where the recommended treatment was picked as the best of several."""
    chosen, count = decision.recommendation, len(decision.options)
    if chosen.targeted or len(chosen.treatments) != 1 or count < 2:
        return ""
    best = decision[next(iter(chosen.treatments))]
    if not (effect := effect_of(fmt, best)):
        return ""
    sentence = (
        "{} was picked as the best of {}, so its estimate is more likely too good than too poor (the winner’s curse)."
    )
    limits: Text = ""
    if isinstance(joint := effect.simultaneous, Estimate) and not on_bounds(fmt, best):
        words = "Allowing for the choice takes a wider, {} interval: {} {}{}."
        limits = say(
            words, fmt.coverage(joint), fmt.limits(joint), findings.unit(fmt, joint), ", before cost" * bool(best.net)
        )
    return joined([say(sentence, capital(fmt.arm(best.treatment)), counted(count, "treatment")), limits])


def evidence(fmt: Formatter, option: Option) -> Text:
    if not (option.hypothesis and (effect := option.effect)):
        return say("{}.", fmt.arm(option.treatment))
    size = findings.size(fmt, effect, judged_at(fmt, option))
    words = say("{}: {}{}.", findings.finding(fmt, option.hypothesis, effect), size, valued(fmt) if option.net else "")
    return joined([words, findings.across(fmt, option.hypothesis, effect)])


def options(fmt: Formatter, decision: Decision) -> list[Text]:
    """Each treatment's verdict and its grounds."""
    whom = "If sent to everyone, " * decision.recommendation.targeted
    return [
        say("{}: {} {}", capital(whom + standing(decision, it)), evidence(fmt, it), meaning(fmt, it))
        for it in ranked(fmt, decision)
    ]


def runners_up(fmt: Formatter, decision: Decision) -> list[Text]:
    """The verdicts of the treatments that rank too low to be told in full."""
    by_verdict: dict[str, list[Text]] = {}
    for it in ranked(fmt, decision)[MOST_IN_FULL:]:
        by_verdict.setdefault(standing(decision, it), []).append(fmt.arm(it.treatment))
    whom = " if sent to everyone" * decision.recommendation.targeted
    return [
        say("Ranked lower, with the verdict “{}”{}: {}.", verdict, whom, listed(arms, len(arms)))
        for verdict, arms in by_verdict.items()
    ]


def margin(fmt: Formatter, it: Guardrail) -> Text:
    planned = fmt.plan.hypotheses[it.hypothesis]
    return fmt.number(
        it, "harm_margin", form=(PERCENT if planned.relative else fmt.metric_format(planned.metric)).exact
    )


def guardrail(fmt: Formatter, it: Guardrail) -> Text:
    planned = fmt.plan.hypotheses[it.hypothesis]
    why = {
        "safe": "any harm from {} to {}{} is smaller than the margin of {}",
        "harmful": "the harm from {} to {}{} is larger than the margin of {}",
        "not shown safe": "the harm from {} to {}{} could be larger than the margin of {}",
    }

    def told(status: Safety, whom: str) -> Phrase:
        subgroup = findings.among(fmt, it.hypothesis)
        reason = say(why[status], fmt.arm(it.treatment), fmt.outcome(planned.metric), subgroup, margin(fmt, it))
        return say("Guardrail {} is {}{}: {}.", it.hypothesis, status, whom, reason)

    if not it.on_audience:
        return told(it.status, "")
    return say("{} For everyone it is {}.", told(it.on_audience, " among those whom the policy treats"), it.status)


def guardrails(decision: Decision) -> list[Guardrail]:
    """The most alarming first."""
    return sorted(
        decision.guardrails, key=lambda it: ("harmful", "not shown safe", "safe").index(it.on_audience or it.status)
    )


def harms(fmt: Formatter) -> list[Text]:
    return [capital(findings.in_figures(fmt, it)) for it in findings.harms(fmt)]


def look(fmt: Formatter) -> Text:
    if not (fmt.shown.effects and (it := fmt.shown.effects.look)):
        return ""
    share = fmt.number(it, "shares", len(it.shares) - 1, form=numbers.share)
    sentence = "This is look {}, {}, at {} of the planned sample. Its intervals allow for repeated looks."
    began = [entry for entry in fmt.run.contents.entries if entry.event == "look"][-1:]
    late = [fmt.number(entry, "details", "late_events") for entry in began if (entry.details or {}).get("late_events")]
    words = say(sentence, fmt.number(it, "number"), "the last" if it.final else "an interim one", share)
    return joined([words, *(say("Late events for the time of the look before: {}.", count) for count in late)])
