"""What each hypothesis found, in the sentences that every rendering shares. Recorded values choose each."""

from collections.abc import Iterator

from readout.analysis import rules
from readout.report.formatting import Formatter
from readout.report.phrases import Phrase, Tag, Text, counted, joined, listed, say
from readout.results.effects import Effect, Interaction
from readout.results.estimates import Descriptive, Estimate, Figure

WITHHELD = Tag("withheld")
PRECISION = {
    "high": "the interval stays within a quarter of the estimate",
    "medium": "the direction is clear, but the size is rough",
    "low": "even the direction is unclear",
}
KEY = (
    "An interval is the range in which the true figure is likely to lie. The lift is the effect as a share of the "
    "other arm’s level. Precision is low if the interval holds zero, high if it stays within a quarter of the "
    "estimate, and else medium."
)


def direction(fmt: Formatter, estimate: Estimate) -> int:
    """1 where more is better. A net value is signed so already."""
    net = estimate.scale == "money" or estimate.is_net_value
    return fmt.plan.metrics[estimate.metric].direction if estimate.metric in fmt.plan.metrics and not net else 1


def gain(fmt: Formatter, it: Estimate) -> rules.Gain:
    return rules.signed(direction(fmt, it), it.estimate, it.lower, it.upper)


def tone(fmt: Formatter, estimate: Estimate) -> str:
    return ("unclear", "gain", "harm")[estimate.sign * direction(fmt, estimate)]


def shows(fmt: Formatter, effect: Effect) -> str:
    """A tone after the family's correction, "differs" for an interaction, or "absent"."""
    if not isinstance(effect.main, Estimate) or doubt(fmt, effect.hypothesis) == WITHHELD:
        return "absent"
    found, planned = tone(fmt, effect.main), fmt.plan.hypotheses[effect.hypothesis]
    if fmt.plan.is_interaction(planned):
        return "differs" if effect.rejected else "unclear"
    # A one-sided test cannot hide a harm on its other side.
    return found if effect.rejected or (planned.alternative == "better" and found == "harm") else "unclear"


def doubt(fmt: Formatter, hypothesis: str) -> Text:
    """A mark for an estimate whose interval failed its calibration."""
    if not (fmt.shown.calibration and fmt.shown.calibration.failing(hypothesis)):
        return ""
    return WITHHELD if rules.withheld(fmt.plan, fmt.shown.calibration, hypothesis) else Tag("miscalibrated")


def by_importance(fmt: Formatter) -> list[Effect]:
    """Hypotheses that decide come first, and the secondary ones last."""
    deciding, order = set(fmt.plan.deciding.values()), ("primary", "guardrail", "secondary")
    effects = fmt.shown.effects.hypotheses if fmt.shown.effects else []
    roles = {name: order.index(it.role) for name, it in fmt.plan.hypotheses.items()}
    return sorted(effects, key=lambda it: (it.hypothesis not in deciding, roles[it.hypothesis]))


def among(fmt: Formatter, hypothesis: str) -> Text:
    """Such as " among customers whose region is north". Empty where the hypothesis is about everyone."""
    subgroup = fmt.plan.subgroup(fmt.plan.hypotheses[hypothesis])
    return subgroup and say(" among {}", subgroup)


def contrast(fmt: Formatter, hypothesis: str) -> Text:
    """What is compared, and among whom."""
    it = fmt.plan.hypotheses[hypothesis]
    arms = say(
        "{} vs {}",
        *(joined((fmt.arm(arm) for arm in it.arms if it.weights[arm] * sign > 0), " + ") for sign in (1, -1)),
    )
    if it.contrast and fmt.plan.is_interaction(it):
        arms = say("the interaction of the treatments ({})", arms)
    elif it.contrast and it.treatment != it.side(1):
        arms = say("{} ({})", it.treatment, arms)
    if it.interaction:
        arms = say("how {} depends on {}", arms, fmt.name(it.interaction))
    return say("{}{}", arms, among(fmt, hypothesis))


def finding(fmt: Formatter, hypothesis: str, estimate: Estimate, *, clear: bool = True) -> Phrase:
    """Such as "offer raised revenue". `clear` is false where a correction took the effect away."""
    it, sign = fmt.plan.hypotheses[hypothesis], estimate.sign * clear
    arm, outcome, whom = fmt.arm(it.treatment), fmt.outcome(it.metric), among(fmt, hypothesis)
    if it.interaction:
        verb = "depends" if sign else "is not shown to depend"
        return say("the effect of {} on {}{} {} on {}", arm, outcome, whom, verb, fmt.name(it.interaction))
    if fmt.plan.is_interaction(it):
        return say(
            "the treatments {} in their effect on {}{}",
            "interact" if sign else "are not shown to interact",
            outcome,
            whom,
        )
    verb, welcome = ("had no clear effect on", "raised", "lowered")[sign], sign * direction(fmt, estimate)
    aside = ", which is a harm" if welcome < 0 else ", which is a gain" if sign < 0 else ""
    return say("{} {} {}{}{}", arm, verb, outcome, whom, aside)


def unit(fmt: Formatter, estimate: Estimate) -> str:
    words, metric = estimate.estimand.unit, fmt.plan.metrics.get(estimate.metric)
    return (
        f"per {fmt.singular(metric.denominator)}" if metric and metric.denominator and words == metric.unit else words
    )


def across(fmt: Formatter, hypothesis: str, estimate: Estimate) -> Text:
    """What the figure of an interaction is, since it is no effect of a treatment."""
    it = fmt.plan.hypotheses[hypothesis]
    if it.interaction:
        return say("That is the effect among {}.", estimate.estimand.population)
    return "That is how far one treatment changes the effect of another." if fmt.plan.is_interaction(it) else ""


def size(fmt: Formatter, estimate: Estimate, line: float = 0) -> Phrase:
    spread = say("{} interval {}", fmt.coverage(estimate), fmt.limits(estimate, line))
    return say(
        "{} {} ({})", fmt.point(estimate, line), unit(fmt, estimate), joined([spread, fmt.truth(estimate)], "; ")
    )


def found(fmt: Formatter, effect: Effect) -> Text:
    """A hypothesis's result, without its figures."""
    if not isinstance(effect.main, Estimate) or shows(fmt, effect) == "absent":
        return say("no estimate of {} can be relied on", contrast(fmt, effect.hypothesis))
    if rules.on_bounds(fmt.plan, effect) and not effect.rejected:
        return "the arms lost outcomes unequally, which could explain any difference"
    words = finding(fmt, effect.hypothesis, effect.main, clear=shows(fmt, effect) != "unclear")
    planned = fmt.plan.hypotheses[effect.hypothesis]
    rival = not planned.contrast and planned.versus != fmt.plan.design.control
    return say("against {}, {}", fmt.arm(planned.versus), words) if rival else words


def in_figures(fmt: Formatter, effect: Effect) -> Text:
    if not isinstance(main := effect.main, Estimate):
        return say("{}: {}.", found(fmt, effect), main.reason)
    return joined([say("{}: {}.", found(fmt, effect), size(fmt, main)), across(fmt, effect.hypothesis, main)])


def harms(fmt: Formatter) -> list[Effect]:
    """Those that the decision's own estimates do not tell of."""
    deciding = set(fmt.plan.deciding.values())
    return [it for it in by_importance(fmt) if it.hypothesis not in deciding and shows(fmt, it) == "harm"]


def levels(fmt: Formatter, effect: Effect) -> list[Descriptive]:
    """The metric in each arm that is compared, within the hypothesis's subgroup. Empty unless all are recorded."""
    it = fmt.plan.hypotheses[effect.hypothesis]
    pool = (effect.levels or []) if it.where else fmt.shown.effects.levels(it.metric) if fmt.shown.effects else []
    by_arm = {level.treatment: level for level in pool if isinstance(level, Descriptive)}
    return [by_arm[arm] for arm in it.arms] if by_arm.keys() >= set(it.arms) else []


def side_by_side(fmt: Formatter, effect: Effect) -> Text:
    """Such as "$1.42 vs $0.65"."""
    it, known = fmt.plan.hypotheses[effect.hypothesis], levels(fmt, effect)
    if it.interaction or fmt.plan.metrics[it.metric].definition.standardized:
        return ""
    if it.contrast:
        return joined((say("{} {}", fmt.arm(level.treatment), fmt.point(level)) for level in known), ", ")
    return joined(map(fmt.point, known), " vs ")


def _survival(fmt: Formatter, effect: Effect) -> Text:
    """The figures that stand beside a difference in restricted mean survival time."""
    ratio = (
        say("hazard ratio {}, where one is no effect", fmt.interval(effect.hazard_ratio)) if effect.hazard_ratio else ""
    )
    test = say("log-rank {}", p) if effect.log_rank and (p := fmt.p_is(effect.log_rank)) else ""
    share = say("share without the event at the horizon {}", fmt.interval(effect.survival)) if effect.survival else ""
    return say("Beside {}: {}.", effect.hypothesis, joined([ratio, test, share], "; "))


def precision(figure: Figure) -> str:
    """A guardrail is judged by its margin, and not by how far it is from zero."""
    return figure.confidence if isinstance(figure, Estimate) and figure.role != "guardrail" else ""


def why_this_level(fmt: Formatter, hypothesis: str, estimate: Estimate) -> Text:
    """Where an interval's level is not the plan's."""
    family, own = rules.family_size(fmt.plan, hypothesis), fmt.shown.effects and fmt.shown.effects[hypothesis].main
    shared = family > 1 and isinstance(own, Estimate) and estimate.level > own.level + 1e-9
    reasons = [
        say("widened to allow for {}", counted(family, "comparison")) if shared else "",
        "for a one-sided test" if fmt.plan.hypotheses[hypothesis].alternative != "two-sided" else "",
    ]
    return listed(filter(None, reasons))


def remarks(fmt: Formatter, effect: Effect) -> Iterator[Text]:
    """What a reader needs beside a hypothesis's figures."""
    name, planned, joint = effect.hypothesis, fmt.plan.hypotheses[effect.hypothesis], effect.simultaneous
    if mark := doubt(fmt, name):
        fate = "it is withheld from the decision" if mark == WITHHELD else "it may mislead"
        yield say("The interval of {} cannot hold its level on outcomes like these, so {}.", name, fate)
    if isinstance(effect.main, Estimate) and (words := across(fmt, name, effect.main)):
        yield say("{} is an interaction. {}", name, words)
    elif (planned.adjusted or fmt.plan.design.block) and side_by_side(fmt, effect):
        yield say("{} is adjusted, so it need not equal the gap between its arms.", name)
    decides = name in fmt.plan.deciding.values() or planned.role == "guardrail"
    if decides and isinstance(joint, Estimate) and fmt.plan.decision.bounds == "simultaneous":
        sentence = "The verdict on {} rests on a {} interval, {}: {}."
        yield say(sentence, name, fmt.coverage(joint), why_this_level(fmt, name, joint), fmt.limits(joint))
    if effect.survival:
        yield _survival(fmt, effect)


def of_segments(fmt: Formatter, interactions: list[Interaction]) -> Text:
    planned = [it for it in interactions if not it.exploratory]
    if not planned:
        return "These cuts are exploratory, and cannot reach the decision"
    several = len({it.metric for it in planned}) > 1
    if found := [
        say(
            "{} by {}",
            fmt.arm(it.treatment),
            f"{fmt.name(it.dimension)} on {fmt.name(it.metric or '')}" if several else fmt.name(it.dimension),
        )
        for it in planned
        if it.rejected
    ]:
        return say("The effect differs between segments: {}", listed(found))
    if all(it.p_value is None for it in planned):
        return "The segments are too small to compare"
    return "No planned segment is shown to respond differently"
