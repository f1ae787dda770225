"""How sure the result is: its interval, its precision, the chance of a gain and the expected loss."""

from readout.report import findings, numbers
from readout.report.answers import Answer, Subject, guarded_by, obstacle, safety, subject_of, tone_of
from readout.report.formatting import Formatter
from readout.report.phrases import Tag, Text, joined, say
from readout.results.decision import ACCEPTED, Decision
from readout.stats.posterior import odds

QUESTION, SUPPLEMENTARY = "How sure that is", Tag("supplementary")
# By what the figure is, for an interval that is a gain, unclear, or a harm.
SURENESS = {
    "net": (
        "Confident that it covers its cost.",
        "Not sure that it covers its cost.",
        "Confident that it costs more than it brings.",
    ),
    "effect": ("Confident that it helps.", "Not sure whether it helps or harms.", "Confident that it does harm."),
    "finding": ("Confident that it is real.", "It could be chance.", "Confident that it is real."),
}


def sureness(fmt: Formatter, decision: Decision) -> Answer:
    it = subject_of(fmt, decision)
    # The odds of a gain say nothing of a harm to another metric.
    if unsafe := obstacle(fmt, decision):
        harmful = safety(fmt, decision, unsafe) == "harmful"
        words = "Confident that it harms {}." if harmful else "Not sure that it is safe for {}."
        details = [_interval(fmt, it, say("effect on {}", fmt.outcome(fmt.plan.decision.metric)))] if it else []
        return Answer("sure", QUESTION, say(words, guarded_by(fmt, unsafe)), details, "harm" if harmful else "unclear")
    if not it:
        safe = decision.recommendation.verdict in ACCEPTED
        return Answer("sure", QUESTION, "Confident that any harm is within the limit." if safe else "Not sure.", [])
    tone = tone_of(fmt, it)
    short = SURENESS[it.kind][{"unclear": 1, "harm": 2}.get(tone, 0)]
    return Answer("sure", QUESTION, short, list(filter(None, [_interval(fmt, it, "figure"), _chances(fmt, it)])), tone)


def _interval(fmt: Formatter, it: Subject, figure: Text) -> Text:
    estimate, name = it.estimate, it.effect.hypothesis if it.effect else ""
    level = joined(
        [say("{} interval", fmt.coverage(estimate)), name and findings.why_this_level(fmt, name, estimate)], ", "
    )
    limits = (fmt.field(estimate, end) for end in ("lower", "upper"))
    sentence = "The true {} is likely to lie between {} and {} ({})."
    cautions = {
        "The arms lost outcomes unequally, which could bias it.": it.bounded,
        "Allowing for the other comparisons, it is not clear.": estimate.sign
        and tone_of(fmt, it) == "unclear"
        and not it.bounded,
        "On outcomes like these the interval may mislead.": name and findings.doubt(fmt, name),
    }
    return joined(
        [
            say(sentence, "net value" if it.kind == "net" else figure, *limits, level),
            say("Precision is {}: {}.", estimate.confidence, findings.PRECISION[estimate.confidence]),
            *(caution for caution, applies in cautions.items() if applies),
        ]
    )


def _chances(fmt: Formatter, it: Subject) -> Text:
    estimate, form = it.estimate, fmt.format_of(it.estimate)
    if it.bounded or it.kind == "finding" or not (found := odds(*findings.gain(fmt, estimate), estimate.level)):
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
        sentence,
        "covers its cost" if it.kind == "net" else "helps",
        chance,
        loss,
        findings.unit(fmt, estimate),
        SUPPLEMENTARY,
    )
