"""The decision and what it rests on, in the sentences that every rendering shares. Recorded values choose each."""

from readout.analysis import rules
from readout.report import numbers
from readout.report.formatting import Formatter
from readout.report.numbers import PERCENT, TOP
from readout.report.phrases import Phrase, Tag, Text, capital, counted, joined, listed, say
from readout.report.run import Run
from readout.results.decision import ACCEPTED, Decision, Guardrail, Option, Safety, Verdict
from readout.results.effects import Effect
from readout.results.estimates import Estimate, NotEstimable
from readout.results.targeting import Rule

WATERMARK = "Rehearsal: simulated data, not a result"
WITHHELD = Tag("withheld")
STATES = {
    "halted": ("Halted", "a commitment is broken, so no effect is shown."),
    "blind": ("Blind", "no outcome is recorded, so no effect is shown."),
    "incomplete": ("Incomplete", "no decision is recorded, so no effect is shown."),
}
BRANCHES = {
    "challenger-ahead": "Targeting pays: on the holdout, {} is shown to beat {}",
    "targeted-ahead": "Targeting pays: on the holdout, {} is ahead of the best blanket choice",
    "incumbent-kept": "No targeted policy is shown to beat {} on the holdout",
    "nothing-accepted": "No policy is shown to beat {}",
    "nothing-highest": "On the holdout no policy scored above {}",
    "blanket-highest": "Targeting shows no gain: on the holdout no policy scored above {}",
    "targeted-within-noise": "A targeted policy leads on the holdout, but within noise, so {} stands",
}
ON_BOUNDS = "The arms lost outcomes unequally, so this is the worse of Lee’s bounds, with limits that hold both."
MOST_IN_FULL = 5


def headline(run: Run) -> str:
    return str(say("{}: {}", *opening(Formatter(run))))


def opening(fmt: Formatter) -> tuple[str, Text]:
    """The word for the study's state, and the sentence that follows it."""
    if fmt.run.rehearsal and fmt.run.state == "complete":
        return "Rehearsal", "simulated data, not a result."
    if decision := fmt.shown.decision:
        return "Recommendation", recommendation(fmt, decision)
    if any(it.kind in ("recomputes", "ledger") for it in fmt.run.audit.having("broken")):
        return "Halted", "a commitment is broken, so no figure, recorded or recomputed, stands as a result."
    return STATES.get(fmt.run.state, STATES["incomplete"])


def recommendation(fmt: Formatter, decision: Decision) -> Text:
    chosen, every = decision.recommendation, decision.options
    given = listed(map(fmt.arm, chosen.treatments))
    if chosen.verdict == "continue":
        return "continue to the next look, as the evidence does not decide yet."
    if chosen.verdict == "withheld":
        return "withheld, as the estimate that would decide cannot be relied on."
    if chosen.verdict in ("do not send", "do not ship"):
        several = "any of the treatments" if len(every) > 2 else "either treatment"
        which = given or (fmt.arm(every[0].treatment) if len(every) == 1 else several)
        return say("{} {}.", chosen.verdict, which)
    rule = policy_rules(fmt).get(chosen.policy or "") if chosen.targeted else None
    whom = audience(fmt, rule) if rule else None
    if chosen.verdict == "promising":
        return say("promising, but not proven: test {} again before sending it.", joined([given, whom]))
    return say(
        "{}.", joined([chosen.verdict, given, whom or (chosen.verdict == "send" and f"to every {fmt.unit}") or ""])
    )


def policy_rules(fmt: Formatter) -> dict[str, Rule]:
    return {it.policy: it for it in fmt.shown.selection.rules} if fmt.shown.selection else {}


def audience(fmt: Formatter, rule: Rule) -> Text:
    """Whom a policy reaches."""
    if rule.rule == "top" and rule.k is not None:
        return say("to the top {} by {}", fmt.number(rule, "k", form=TOP.exact), rule.ranking or "")
    if rule.rule == "segment":
        return say("by {}", rule.dimension or "segment")
    if rule.rule == "best-arm":
        return say("wherever {} predicts a gain", rule.ranking or "")
    return f"to every {fmt.unit}"


def ranked(fmt: Formatter, decision: Decision) -> list[Option]:
    """The recommended treatments first, and then from the best to the worst."""

    def merit(it: Option) -> tuple[bool, tuple[int, float]]:
        own = rules.merit(it.verdict, gain(fmt, it.effect) if it.effect else None, fmt.plan.decision.worth, it.cost)
        return it.treatment not in decision.recommendation.treatments, own

    return sorted(decision.options, key=merit)


def direction(fmt: Formatter, estimate: Estimate) -> int:
    return fmt.plan.metrics[estimate.metric].direction if estimate.metric in fmt.plan.metrics else 1


def gain(fmt: Formatter, it: Estimate) -> rules.Gain:
    return rules.signed(direction(fmt, it), it.estimate, it.lower, it.upper)


def tone(fmt: Formatter, estimate: Estimate) -> str:
    net = estimate.scale == "money" or estimate.is_net_value
    sign = estimate.sign * (1 if net else direction(fmt, estimate))
    return ("unclear", "gain", "harm")[sign]


def finding(fmt: Formatter, estimate: Estimate) -> Phrase:
    """Such as "offer raised revenue"."""
    verb = ("had no clear effect on", "raised", "lowered")[estimate.sign]
    aside = ", which is a harm" if tone(fmt, estimate) == "harm" else ""
    aside = ", which is a gain" if estimate.sign < 0 and not aside else aside
    return say("{} {} {}{}", fmt.arm(estimate.treatment), verb, estimate.metric, aside)


def judged_at(fmt: Formatter, option: Option) -> float:
    """The effect at which the option's verdict turns, so that no limit is rounded onto it."""
    return (option.cost or 0) / fmt.plan.decision.worth * (direction(fmt, option.effect) if option.effect else 1)


def size(fmt: Formatter, estimate: Estimate, line: float = 0) -> Phrase:
    spread = say("{} interval {}", fmt.coverage(estimate), fmt.limits(estimate, line))
    return say(
        "{} {} ({})", fmt.point(estimate, line), estimate.estimand.unit, joined([spread, fmt.truth(estimate)], "; ")
    )


def meaning(fmt: Formatter, option: Option) -> Text:
    """Why the option has its verdict."""
    if option.effect is None:
        if option.hypothesis is None:
            return say("Guardrails alone decide: {}.", option.reason or "every one is safe")
        return say("Its estimate is withheld: {}.", option.reason or "")
    if option.net and option.cost is not None:
        cost = say("its cost of {} per {}", fmt.number(option, "cost", form=fmt.money.exact), fmt.unit)
        if fmt.plan.decision.margin:
            cost = say("{}, at a margin of {}", cost, fmt.number(fmt.plan.decision, "margin", form=PERCENT.exact))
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
            }[tone(fmt, option.effect)]
        )
    effect = fmt.shown.effects[option.hypothesis] if fmt.shown.effects and option.hypothesis else None
    bounded = ON_BOUNDS if effect and rules.on_bounds(fmt.plan, effect) else ""
    return joined([why, bounded, option.reason and say("But {}.", option.reason)])


def winners_curse(fmt: Formatter, decision: Decision) -> Text:
    """Where the recommended treatment was picked as the best of several."""
    chosen, count = decision.recommendation, len(decision.options)
    if chosen.targeted or len(chosen.treatments) != 1 or count < 2 or not fmt.shown.effects:
        return ""
    best = decision[next(iter(chosen.treatments))]
    if not best.hypothesis:
        return ""
    sentence = (
        "{} was picked as the best of {}, so its estimate is more likely too good than too poor (the winner’s curse)."
    )
    effect = fmt.shown.effects[best.hypothesis]
    joint = None if rules.on_bounds(fmt.plan, effect) else effect.simultaneous
    limits = say("Allowing for the choice, it is {}.", fmt.limits(joint)) if isinstance(joint, Estimate) else ""
    return joined([say(sentence, fmt.arm(best.treatment), counted(count, "treatment")), limits])


def shows(fmt: Formatter, effect: Effect) -> str:
    """A tone after the family's correction, or "absent". A one-sided test cannot hide a harm on its other side."""
    if not isinstance(effect.main, Estimate) or doubt(fmt, effect.hypothesis) == WITHHELD:
        return "absent"
    found, untested = tone(fmt, effect.main), fmt.plan.hypotheses[effect.hypothesis].alternative == "better"
    return found if effect.rejected or (untested and found == "harm") else "unclear"


def harms(fmt: Formatter) -> list[Text]:
    """Those that the decision's own estimates do not tell of."""
    deciding = set(fmt.plan.deciding.values())
    mains = [it.main for it in by_importance(fmt) if it.hypothesis not in deciding and shows(fmt, it) == "harm"]
    return [
        say("Against {}, {}: {}.", fmt.arm(it.versus or ""), finding(fmt, it), size(fmt, it))
        for it in mains
        if isinstance(it, Estimate)
    ]


def evidence(fmt: Formatter, option: Option) -> Text:
    if not (effect := option.effect):
        return say("{}.", fmt.arm(option.treatment))
    return say("{}: {}.", finding(fmt, effect), size(fmt, effect, judged_at(fmt, option)))


def options(fmt: Formatter, decision: Decision) -> list[Text]:
    """Each treatment's verdict and its grounds."""
    whom = "If sent to everyone, " * decision.recommendation.targeted
    return [
        say("{}: {} {}", capital(whom + it.verdict), evidence(fmt, it), meaning(fmt, it))
        for it in ranked(fmt, decision)
    ]


def runners_up(fmt: Formatter, decision: Decision) -> list[Text]:
    """The verdicts of the treatments that rank too low to be told in full."""
    by_verdict: dict[Verdict, list[Text]] = {}
    for it in ranked(fmt, decision)[MOST_IN_FULL:]:
        by_verdict.setdefault(it.verdict, []).append(fmt.arm(it.treatment))
    whom = " if sent to everyone" * decision.recommendation.targeted
    return [
        say("Ranked lower, with the verdict “{}”{}: {}.", verdict, whom, listed(arms, len(arms)))
        for verdict, arms in by_verdict.items()
    ]


def guardrail(fmt: Formatter, it: Guardrail) -> Text:
    metric = fmt.plan.hypotheses[it.hypothesis].metric
    margin = fmt.number(it, "harm_margin", form=fmt.metric_format(metric).exact)
    why = {
        "safe": "any harm from {} to {} is smaller than the margin of {}",
        "harmful": "the harm from {} to {} is larger than the margin of {}",
        "not shown safe": "the harm from {} to {} could be larger than the margin of {}",
    }

    def told(status: Safety, whom: str) -> Phrase:
        reason = say(why[status], fmt.arm(it.treatment), metric, margin)
        return say("Guardrail {} is {}{}: {}.", it.hypothesis, status, whom, reason)

    if not it.on_audience:
        return told(it.status, "")
    return say("{} For everyone it is {}.", told(it.on_audience, " among those whom the policy treats"), it.status)


def choice(fmt: Formatter, policy: str) -> Text:
    """A policy as what it does, such as "sending offer to the top 30% by uplift"."""
    if not (rule := policy_rules(fmt).get(policy)):
        return say("policy {}", policy)
    if rule.rule == "nothing":
        return "sending nothing"
    return joined(["sending", fmt.arm(rule.arm) if rule.arm else "", audience(fmt, rule)])


def winner(fmt: Formatter, *, in_figures: bool = True) -> Text:
    if not fmt.shown.holdout:
        return ""
    it = fmt.shown.holdout.winner
    net = next(policy.net for policy in fmt.shown.holdout.policies if policy.policy == it.policy)
    worth = say("Its {} is {}.", net.estimand.metric, size(fmt, net)) if it.targeted and in_figures else ""
    named = [it.policy, it.incumbent] if it.branch == "challenger-ahead" else [it.policy]
    chosen = fmt.shown.decision.recommendation if fmt.shown.decision else None
    if it.targeted and chosen and not (chosen.targeted and chosen.verdict in ACCEPTED):
        fate = "proven" if chosen.targeted and chosen.verdict == "promising" else "recommended"
        sentence = "On the holdout, {} is ahead of {}, but that policy is not {}."
        return joined([say(sentence, choice(fmt, it.policy), choice(fmt, it.incumbent), fate), fmt.label(net)])
    return joined([say("{}.", say(BRANCHES[it.branch], *(choice(fmt, name) for name in named))), worth, fmt.label(net)])


def look(fmt: Formatter) -> Text:
    if not (fmt.shown.effects and (it := fmt.shown.effects.look)):
        return ""
    share = fmt.number(it, "shares", len(it.shares) - 1, form=numbers.share)
    sentence = "This is look {}, {}, at {} of the planned sample. Its intervals allow for repeated looks."
    began = [entry for entry in fmt.run.contents.entries if entry.event == "look"][-1:]
    late = [fmt.number(entry, "details", "late_events") for entry in began if (entry.details or {}).get("late_events")]
    words = say(sentence, fmt.number(it, "number"), "the last" if it.final else "an interim one", share)
    return joined([words, *(say("Late events for the time of the look before: {}.", count) for count in late)])


def doubt(fmt: Formatter, hypothesis: str) -> Text:
    """A mark for an estimate whose interval failed its calibration."""
    if not (fmt.shown.calibration and fmt.shown.calibration.failing(hypothesis)):
        return ""
    return WITHHELD if rules.withheld(fmt.plan, fmt.shown.calibration, hypothesis) else Tag("miscalibrated")


def contrast(fmt: Formatter, figure: Estimate | NotEstimable) -> Text:
    return say("{} vs {}", fmt.arm(figure.treatment), fmt.arm(figure.versus or ""))


def by_importance(fmt: Formatter) -> list[Effect]:
    """Hypotheses that decide come first, and the secondary ones last."""
    deciding, order = set(fmt.plan.deciding.values()), ("primary", "guardrail", "secondary")
    effects = fmt.shown.effects.hypotheses if fmt.shown.effects else []
    roles = {name: order.index(it.role) for name, it in fmt.plan.hypotheses.items()}
    return sorted(effects, key=lambda it: (it.hypothesis not in deciding, roles[it.hypothesis]))
