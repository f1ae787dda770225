"""The decision and what it rests on, in the sentences that every rendering shares. Recorded values choose each."""

from collections.abc import Sequence

from readout.analysis import rules
from readout.report import numbers
from readout.report.blocks import Table
from readout.report.numbers import PERCENT, TOP
from readout.report.phrases import Phrase, Tag, Text, capital, joined, listed, say
from readout.report.run import Run
from readout.report.voice import Voice
from readout.results.decision import Decision, Guardrail, Option, Verdict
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
MOST_IN_FULL = 5


def headline(run: Run) -> str:
    return str(say("{}: {}", *opening(Voice(run))))


def opening(voice: Voice) -> tuple[str, Text]:
    """The word for the study's state, and the sentence that follows it."""
    if voice.run.rehearsal and voice.run.state == "complete":
        return "Rehearsal", "simulated data, not a result."
    if decision := voice.shown.decision:
        return "Recommendation", recommendation(voice, decision)
    if voice.run.state == "halted" and any("Recorded → " in (it.note or "") for it in voice.run.audit.outcomes):
        return "Halted", "a commitment is broken, so neither the old nor the new figures stand as a result."
    return STATES.get(voice.run.state, STATES["incomplete"])


def recommendation(voice: Voice, decision: Decision) -> Text:
    chosen, every = decision.recommendation, decision.options
    given = listed(map(voice.arm, chosen.treatments))
    if chosen.verdict == "continue":
        return "continue to the next look, as the evidence does not decide yet."
    if chosen.verdict == "withheld":
        return "withheld, as the estimate that would decide cannot be relied on."
    if chosen.verdict in ("do not send", "do not ship"):
        several = "any of the treatments" if len(every) > 2 else "either treatment"
        which = given or (voice.arm(every[0].treatment) if len(every) == 1 else several)
        return say("{} {}.", chosen.verdict, which)
    rule = policy_rules(voice).get(chosen.policy or "") if chosen.targeted else None
    whom = audience(voice, rule) if rule else None
    if chosen.verdict == "promising":
        return say("promising, but not proven: test {} again before sending it.", joined([given, whom]))
    return say(
        "{}.", joined([chosen.verdict, given, whom or (chosen.verdict == "send" and f"to every {voice.unit}") or ""])
    )


def policy_rules(voice: Voice) -> dict[str, Rule]:
    return {it.policy: it for it in voice.shown.selection.rules} if voice.shown.selection else {}


def audience(voice: Voice, rule: Rule) -> Text:
    """Whom a policy reaches."""
    if rule.rule == "top" and rule.k is not None:
        return say("to the top {} by {}", voice.number(rule, "k", form=TOP.exact), rule.ranking or "")
    if rule.rule == "segment":
        return say("by {}", rule.dimension or "segment")
    if rule.rule == "best-arm":
        return say("wherever {} predicts a gain", rule.ranking or "")
    return f"to every {voice.unit}"


def ranked(voice: Voice, decision: Decision) -> list[Option]:
    """The recommended treatments first, and then from the best to the worst."""

    def merit(it: Option) -> tuple[bool, tuple[int, float]]:
        own = rules.merit(it.verdict, gain(voice, it.effect) if it.effect else None, voice.plan.decision.worth, it.cost)
        return it.treatment not in decision.recommendation.treatments, own

    return sorted(decision.options, key=merit)


def direction(voice: Voice, estimate: Estimate) -> int:
    return voice.plan.metrics[estimate.metric].direction if estimate.metric in voice.plan.metrics else 1


def gain(voice: Voice, it: Estimate) -> rules.Gain:
    return rules.signed(direction(voice, it), it.estimate, it.lower, it.upper)


def tone(voice: Voice, estimate: Estimate) -> str:
    # A net value is signed so that more is better.
    net = estimate.scale == "money" or estimate.estimand.metric == f"{estimate.metric} avoided"
    sign = estimate.sign * (1 if net else direction(voice, estimate))
    return ("unclear", "gain", "harm")[sign]


def finding(voice: Voice, estimate: Estimate) -> Phrase:
    """Such as "offer raised revenue"."""
    verb = ("had no clear effect on", "raised", "lowered")[estimate.sign]
    aside = ", which is a harm" if tone(voice, estimate) == "harm" else ""
    aside = ", which is a gain" if estimate.sign < 0 and not aside else aside
    return say("{} {} {}{}", voice.arm(estimate.treatment), verb, estimate.metric, aside)


def judged_at(voice: Voice, option: Option) -> float:
    """The effect at which the option's verdict turns, so that no limit is rounded onto it."""
    return (option.cost or 0) / voice.plan.decision.worth * (direction(voice, option.effect) if option.effect else 1)


def size(voice: Voice, estimate: Estimate, line: float = 0) -> Phrase:
    spread = say("{} interval {}", voice.coverage(estimate), voice.limits(estimate, line))
    return say(
        "{} {} ({})", voice.point(estimate, line), estimate.estimand.unit, joined([spread, voice.truth(estimate)], "; ")
    )


def meaning(voice: Voice, option: Option) -> Text:
    """Why the option has its verdict."""
    if option.effect is None:
        if option.hypothesis is None:
            return say("Guardrails alone decide: {}.", option.reason or "every one is safe")
        return say("Its estimate is withheld: {}.", option.reason or "")
    if option.net and option.cost is not None:
        cost = say("its cost of {} per {}", voice.number(option, "cost", form=voice.money.exact), voice.unit)
        if voice.plan.decision.margin:
            cost = say("{}, at a margin of {}", cost, voice.number(voice.plan.decision, "margin", form=PERCENT.exact))
        if option.net.sign > 0:
            why = say("Even the low end of the gain covers {}.", cost)
        elif option.net.estimate > 0:
            why = say("The estimate covers {}, but the low end of the gain does not.", cost)
        elif option.net.sign == 0:
            why = say("The estimate does not cover {}, though the high end of the gain would.", cost)
        else:
            why = say("Even at best it does not cover {}.", cost)
    else:
        why = say(
            {
                "gain": "The whole interval is a gain.",
                "unclear": "The interval holds both a gain and a harm, so neither is shown or ruled out.",
                "harm": "No part of the interval is a gain.",
            }[tone(voice, option.effect)]
        )
    adjusted = voice.shown.effects[option.hypothesis].adjusted if voice.shown.effects and option.hypothesis else None
    rebalanced = say("Adjusted for the flagged imbalance, it is {}.", voice.interval(adjusted)) if adjusted else ""
    return joined([why, rebalanced, option.reason and say("But {}.", option.reason)])


def shows(voice: Voice, effect: Effect) -> str:
    """A tone after the family's correction, or "absent". A one-sided test cannot hide a harm on its other side."""
    if not isinstance(effect.main, Estimate) or doubt(voice, effect.hypothesis) == WITHHELD:
        return "absent"
    found, untested = tone(voice, effect.main), voice.plan.hypotheses[effect.hypothesis].alternative == "better"
    return found if effect.rejected or (untested and found == "harm") else "unclear"


def harms(voice: Voice) -> list[Text]:
    """Those that the decision's own estimates do not tell of."""
    deciding = set(voice.plan.deciding.values())
    mains = [it.main for it in by_importance(voice) if it.hypothesis not in deciding and shows(voice, it) == "harm"]
    return [
        say("Against {}, {}: {}.", voice.arm(it.versus or ""), finding(voice, it), size(voice, it))
        for it in mains
        if isinstance(it, Estimate)
    ]


def evidence(voice: Voice, option: Option) -> Text:
    if not (effect := option.effect):
        return say("{}.", voice.arm(option.treatment))
    return say("{}: {}.", finding(voice, effect), size(voice, effect, judged_at(voice, option)))


def options(voice: Voice, decision: Decision) -> list[Text]:
    """Each treatment's verdict and its grounds."""
    whom = "If sent to everyone, " * decision.recommendation.targeted
    return [
        say("{}: {} {}", capital(whom + it.verdict), evidence(voice, it), meaning(voice, it))
        for it in ranked(voice, decision)
    ]


def runners_up(voice: Voice, decision: Decision) -> list[Text]:
    """The verdicts of the treatments that rank too low to be told in full."""
    by_verdict: dict[Verdict, list[Text]] = {}
    for it in ranked(voice, decision)[MOST_IN_FULL:]:
        by_verdict.setdefault(it.verdict, []).append(voice.arm(it.treatment))
    whom = " if sent to everyone" * decision.recommendation.targeted
    return [
        say("Ranked lower, with the verdict “{}”{}: {}.", verdict, whom, listed(arms, len(arms)))
        for verdict, arms in by_verdict.items()
    ]


def guardrail(voice: Voice, it: Guardrail) -> Text:
    metric = voice.plan.hypotheses[it.hypothesis].metric
    margin = voice.number(it, "harm_margin", form=voice.metric_format(metric).exact)
    why = {
        "safe": "any harm from {} to {} is smaller than the margin of {}",
        "harmful": "the harm from {} to {} is larger than the margin of {}",
        "not shown safe": "the harm from {} to {} could be larger than the margin of {}",
    }[it.status]
    return say("Guardrail {} is {}: {}.", it.hypothesis, it.status, say(why, voice.arm(it.treatment), metric, margin))


def choice(voice: Voice, policy: str) -> Text:
    """A policy as what it does, such as "sending offer to the top 30% by uplift"."""
    if not (rule := policy_rules(voice).get(policy)):
        return say("policy {}", policy)
    if rule.rule == "nothing":
        return "sending nothing"
    return joined(["sending", voice.arm(rule.arm) if rule.arm else "", audience(voice, rule)])


def winner(voice: Voice, *, in_figures: bool = True) -> Text:
    if not voice.shown.holdout:
        return ""
    it = voice.shown.holdout.winner
    net = next(policy.net for policy in voice.shown.holdout.policies if policy.policy == it.policy)
    worth = say("Its {} is {}.", net.estimand.metric, size(voice, net)) if it.targeted and in_figures else ""
    named = [it.policy, it.incumbent] if it.branch == "challenger-ahead" else [it.policy]
    return joined(
        [say("{}.", say(BRANCHES[it.branch], *(choice(voice, name) for name in named))), worth, voice.label(net)]
    )


def look(voice: Voice) -> Text:
    if not (voice.shown.effects and (it := voice.shown.effects.look)):
        return ""
    share = voice.number(it, "shares", len(it.shares) - 1, form=numbers.share)
    sentence = "This is look {}, {}, at {} of the planned sample. Its intervals allow for repeated looks."
    return say(sentence, voice.number(it, "number"), "the last" if it.final else "an interim one", share)


def doubt(voice: Voice, hypothesis: str) -> Text:
    """A mark for an estimate whose interval failed its calibration."""
    if not (voice.shown.calibration and voice.shown.calibration.failing(hypothesis)):
        return ""
    return WITHHELD if rules.withheld(voice.plan, voice.shown.calibration, hypothesis) else Tag("miscalibrated")


def contrast(voice: Voice, figure: Estimate | NotEstimable) -> Text:
    return say("{} vs {}", voice.arm(figure.treatment), voice.arm(figure.versus or ""))


def by_importance(voice: Voice) -> list[Effect]:
    """Hypotheses that decide come first, and the secondary ones last."""
    deciding, order = set(voice.plan.deciding.values()), ("primary", "guardrail", "secondary")
    effects = voice.shown.effects.hypotheses if voice.shown.effects else []
    roles = {name: order.index(it.role) for name, it in voice.plan.hypotheses.items()}
    return sorted(effects, key=lambda it: (it.hypothesis not in deciding, roles[it.hypothesis]))


def effects_table(voice: Voice, effects: Sequence[Effect]) -> Table:
    rows = [
        [
            joined([it.hypothesis, voice.label(it.main), doubt(voice, it.hypothesis)]),
            it.main.metric + " (lower is better)" * (voice.plan.metrics[it.main.metric].better == "lower"),
            contrast(voice, it.main),
            voice.with_truth(it.main),
            voice.interval(it.adjusted) if it.adjusted else "",
            voice.interval(it.cace) if it.cace else "",
            voice.p_is(it.main),
            it.main.confidence if isinstance(it.main, Estimate) else "",
        ]
        for it in effects
    ]
    levels = {it.main.level: voice.coverage(it.main) for it in effects if isinstance(it.main, Estimate)}
    effect = say("Effect ({} interval)", joined(levels.values(), " or ")) if levels else "Effect"
    head: list[Text] = ["Hypothesis", "Metric", "Arms", effect, "Adjusted for imbalance", "Among compliers"]
    return Table("Effects", [*head, "Test", "Confidence"], rows).filled()
