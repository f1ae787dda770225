"""What targeting found, in the sentences that every rendering shares. A policy is told by what it does."""

from readout.plan.targeting import UPLIFT_METHODS
from readout.report import findings
from readout.report.formatting import Formatter
from readout.report.numbers import TOP
from readout.report.phrases import Text, joined, say
from readout.results.decision import ACCEPTED
from readout.results.estimates import Estimate
from readout.results.targeting import PolicyValue, RankingReadout, Rule

BRANCHES = {
    "challenger-ahead": "Targeting pays: on the holdout, {} is shown to beat {}",
    "targeted-ahead": "Targeting pays: on the holdout, {} is ahead of the best blanket choice",
    "incumbent-kept": "No targeted policy is shown to beat {} on the holdout",
    "nothing-accepted": "No policy is shown to beat {}",
    "nothing-highest": "On the holdout no policy scored above {}",
    "blanket-highest": "Targeting shows no gain: on the holdout no policy scored above {}",
    "targeted-within-noise": "A targeted policy leads on the holdout, but within noise, so {} stands",
}


def rules(fmt: Formatter) -> dict[str, Rule]:
    return {it.policy: it for it in fmt.shown.selection.rules} if fmt.shown.selection else {}


def audience(fmt: Formatter, rule: Rule) -> Text:
    """Whom a policy reaches."""
    if rule.rule == "top" and rule.k is not None:
        return say("to the top {} by {}", fmt.number(rule, "k", form=TOP.exact), fmt.name(rule.ranking or ""))
    if rule.rule == "segment":
        return say("by {}", fmt.name(rule.dimension or "segment"))
    if rule.rule == "best-arm":
        return say("wherever {} predicts a gain", fmt.name(rule.ranking or ""))
    return f"to every {fmt.unit}"


def described(fmt: Formatter, policy: str) -> Text:
    """Such as "offer to the top 30% by uplift"."""
    if not (rule := rules(fmt).get(policy)):
        return say("policy {}", policy)
    if rule.rule == "nothing":
        return "nothing"
    return joined([fmt.arm(rule.arm) if rule.arm else "the best arm", audience(fmt, rule)])


def sending(fmt: Formatter, policy: str) -> Text:
    return say("sending {}", described(fmt, policy))


def recommended(fmt: Formatter) -> PolicyValue | None:
    """The targeted policy that the recommendation is about."""
    holdout, decision = fmt.shown.holdout, fmt.shown.decision
    if not (holdout and decision and decision.recommendation.targeted):
        return None
    return next(it for it in holdout.policies if it.policy == decision.recommendation.policy)


def winner(fmt: Formatter) -> Text:
    if not fmt.shown.holdout:
        return ""
    it, chosen = fmt.shown.holdout.winner, fmt.shown.decision and fmt.shown.decision.recommendation
    if it.targeted and chosen and not (chosen.targeted and chosen.verdict in ACCEPTED):
        fate = "proven" if chosen.targeted and chosen.verdict == "promising" else "recommended"
        sentence = "On the holdout, {} is ahead of {}, but that policy is not {}."
        return say(sentence, sending(fmt, it.policy), sending(fmt, it.incumbent), fate)
    named = [it.policy, it.incumbent] if it.branch == "challenger-ahead" else [it.policy]
    return say("{}.", say(BRANCHES[it.branch], *(sending(fmt, name) for name in named)))


def near_miss(fmt: Formatter) -> Text:
    """The targeted policy that led the best blanket choice by most, where none won."""
    if not fmt.shown.holdout or (it := fmt.shown.holdout.winner).targeted:
        return ""
    values = {value.policy: value for value in fmt.shown.holdout.policies}
    ahead = [rival for rival in it.challenges if rival.difference.estimate > 0 and values[rival.policy].targeted]
    if not (best := max(ahead, key=lambda rival: rival.difference.estimate, default=None)):
        return ""
    why = "is not enough to rule out chance"
    if best.too_few_events or not values[best.policy].affordable:
        why = "rests on too few events" if best.too_few_events else "would overrun the budget"
    sentence = "The nearest miss is {}. It leads {} by {}, which {}."
    return say(
        sentence, sending(fmt, best.policy), sending(fmt, it.incumbent), findings.size(fmt, best.difference), why
    )


def rivals(fmt: Formatter) -> tuple[RankingReadout, RankingReadout] | None:
    """An uplift ranking and a propensity ranking of one arm. The winning policy's goes first."""
    if not (holdout := fmt.shown.holdout):
        return None
    won = rules(fmt).get(holdout.winner.policy)
    ordered = sorted(
        holdout.rankings, key=lambda it: (not won or it.ranking != won.ranking, it.arm not in holdout.winner.sends)
    )
    pairs = ((it, other) for it in ordered for other in ordered if it.arm == other.arm)
    return next(
        ((it, other) for it, other in pairs if it.method in UPLIFT_METHODS and other.method == "propensity"), None
    )


def lesson(fmt: Formatter) -> tuple[Text, Text]:
    """Which of the two kinds of ranking won, and why they differ. Both are empty unless a study has both."""
    if not (fmt.shown.holdout and (pair := rivals(fmt))):
        return "", ""
    uplift, propensity = pair
    lead = 0
    for it in fmt.shown.holdout.comparisons:
        if (
            it.arm == uplift.arm
            and {it.ranking, it.other} == {uplift.ranking, propensity.ranking}
            and isinstance(it.per_unit, Estimate)
        ):
            lead = it.per_unit.sign * findings.direction(fmt, it.per_unit) * (1 if it.ranking == uplift.ranking else -1)
    welcome = fmt.plan.metrics[uplift.top.metric].direction > 0
    anyway = "would buy or respond anyway" if welcome else "would have the outcome anyway"
    verdict = (
        f"Uplift is not shown to beat propensity here, though propensity favours those who {anyway}",
        f"Propensity loses to uplift, because it finds those who {anyway}",
        f"Propensity beats uplift here, though it favours those who {anyway}",
    )[lead]
    sentence = (
        "A propensity ranking predicts {} whether or not the {} gets {}, so it cannot tell who needs persuading. "
        "An uplift ranking predicts the difference that {} would make, so it looks for those who can be persuaded."
    )
    arm = fmt.arm(uplift.arm)
    why = say(sentence, fmt.outcome(uplift.top.metric), fmt.unit, arm, arm)
    if isinstance(uplift.top, Estimate) and isinstance(propensity.top, Estimate):
        sentence = "{} In the top {} of each, the effect is {} by uplift and {} by propensity, {}."
        tops = fmt.point(uplift.top), fmt.point(propensity.top)
        why = say(sentence, why, fmt.number(uplift, "k", form=TOP.exact), *tops, uplift.top.estimand.unit)
    return verdict, why


def simulated(fmt: Formatter) -> Text:
    known = fmt.plan.targeting and fmt.plan.targeting.truth
    return say("The {} are simulated, so the true effect on each is known.", fmt.units) if known else ""


def summary(fmt: Formatter) -> list[Text]:
    if not (holdout := fmt.shown.holdout):
        return []
    verdict, why = lesson(fmt)
    label = fmt.label(holdout.policies[0].net)
    return [it for it in (joined([winner(fmt), label]), near_miss(fmt), verdict and say("{}. {}", verdict, why)) if it]
