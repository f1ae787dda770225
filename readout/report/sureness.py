"""How sure the result is: its interval, its precision, the chance of a gain and the expected loss."""

from readout.analysis import rules
from readout.report import findings, numbers
from readout.report.answers import Answer, Subject, guarded_by, obstacle, safety, subject_of, tone_of
from readout.report.formatting import Formatter
from readout.report.phrases import Tag, Text, joined, say
from readout.results.decision import ACCEPTED, Decision
from readout.stats.posterior import odds

SUPPLEMENTARY = Tag("supplementary")
# By what the figure is, for an interval that is a gain, unclear, or a harm.
SURENESS = {
    "net": ("Confident that it pays.", "Not sure that it pays.", "Confident that it does not pay."),
    "effect": ("Confident that it helps.", "Not sure whether it helps or harms.", "Confident that it does harm."),
    "finding": ("Confident that it is real.", "It could be chance.", "Confident that it is real."),
}


def sureness(fmt: Formatter, decision: Decision) -> Answer:
    question = "How sure that is"
    if not (it := subject_of(fmt, decision)):
        safe = decision.recommendation.verdict in ACCEPTED
        return Answer("sure", question, "Confident that any harm is within the limit." if safe else "Not sure.", [])
    estimate, tone = it.estimate, tone_of(fmt, it)
    short = SURENESS[it.kind][{"unclear": 1, "harm": 2}.get(tone, 0)]
    reason = findings.why_this_level(fmt, it.effect.hypothesis, estimate) if it.effect else ""
    level = joined([say("{} interval", fmt.coverage(estimate)), reason], ", ")
    bounded = bool(it.effect and rules.on_bounds(fmt.plan, it.effect))
    details: list[Text] = [
        say(
            "The true {} is likely to lie between {} and {} ({}).",
            say("effect on {}", fmt.outcome(fmt.plan.decision.metric))
            if obstacle(fmt, decision) and it.kind != "net"
            else "net value"
            if it.kind == "net"
            else "figure",
            fmt.field(estimate, "lower"),
            fmt.field(estimate, "upper"),
            level,
        ),
        say("Precision is {}: {}.", estimate.confidence, findings.PRECISION[estimate.confidence]),
        "The arms lost outcomes unequally, which could bias it." if bounded else "",
        "Allowing for the other comparisons, it is not clear." if tone == "unclear" and estimate.sign else "",
        "On outcomes like these the interval may mislead."
        if it.effect and findings.doubt(fmt, it.effect.hypothesis)
        else "",
    ]
    if unsafe := obstacle(fmt, decision):
        harmful = safety(fmt, decision, unsafe) == "harmful"
        words = "Confident that it harms {}." if harmful else "Not sure that it is safe for {}."
        return Answer(
            "sure", question, say(words, guarded_by(fmt, unsafe)), [joined(details)], "harm" if harmful else "unclear"
        )
    chances = "" if bounded or it.kind == "finding" else _chances(fmt, it)
    return Answer("sure", question, short, list(filter(None, [joined(details), chances])), tone)


def _chances(fmt: Formatter, it: Subject) -> Text:
    estimate, form = it.estimate, fmt.format_of(it.estimate)
    if not (found := odds(*findings.gain(fmt, estimate), estimate.level)):
        return ""
    how = f"a normal posterior under a flat prior, with its spread read off the interval of {fmt.sources.of(estimate)}"
    decimals = form.interval_decimals(estimate.lower, estimate.upper)
    least = 10**-decimals / form.factor
    lost = form(found.expected_loss, decimals) if found.expected_loss >= least else f"under {form(least, decimals)}"
    sentence = (
        "Chance that it {}: {}. Expected loss from acting: {} {}. "
        "Both assume a flat prior: no view before the study. {}"
    )
    chance = fmt.derived(numbers.chance(found.chance_of_gain), f"the chance of a gain, by {how}")
    loss = fmt.derived(lost, f"the mean loss, counting a gain as none, by {how}")
    return say(
        sentence, "pays" if it.kind == "net" else "helps", chance, loss, findings.unit(fmt, estimate), SUPPLEMENTARY
    )
