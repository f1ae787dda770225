"""What acting is worth: net of cost, per unit and in total."""

from readout.plan.schema import Display
from readout.report import findings, numbers, story
from readout.report.answers import Answer, Subject, guarded_by, obstacle, subject_of, tone_of
from readout.report.formatting import Formatter
from readout.report.numbers import PLAIN
from readout.report.phrases import Text, capital, joined, say
from readout.report.sources import DERIVED
from readout.results.decision import ACCEPTED, Decision


def worth(fmt: Formatter, decision: Decision) -> Answer:
    acting = decision.recommendation.verdict in ACCEPTED
    question = "What it is worth" if acting else "What it would be worth" if decision.options else "How large it is"
    if not (it := subject_of(fmt, decision)):
        measured = not decision.options or any(option.hypothesis for option in decision.options)
        reason = "No estimate can be relied on." if measured else "The plan asks only whether it does harm."
        return Answer("worth", question, "Not known.", [reason])
    estimate, rule = it.estimate, fmt.plan.decision
    if it.kind == "net":
        short = say("per {}, net of cost.", fmt.unit)
    else:
        outcome = fmt.outcome(estimate.metric) if it.effect else estimate.estimand.metric
        unit = findings.unit(fmt, estimate)
        short = say("in {}{} {}.", outcome, "" if unit.startswith("per ") else ",", unit)
        short = say("{}.", unit) if it.effect and it.effect.survival and not it.effect.absolute else short
    chosen = story.ranked(fmt, decision)[1 : len(decision.recommendation.treatments)] if it.effect else []
    notes: list[Text] = [
        findings.across(fmt, it.effect.hypothesis, estimate) if it.effect else "",
        say("It leaves out any harm to {}.", guarded_by(fmt, unsafe)) if (unsafe := obstacle(fmt, decision)) else "",
        say("This is for {} alone.", fmt.arm(estimate.treatment))
        if it.effect and decision.options[1:] and (chosen or not acting)
        else "",
        *(
            say("{} adds {}.", capital(fmt.arm(other.treatment)), fmt.point(own))
            for other in chosen
            if (own := other.net or other.effect)
        ),
        "" if it.effect else say("Both figures count every {}, targeted or not.", fmt.unit),
        "pp is percentage points." if fmt.format_of(estimate) is numbers.POINTS else "",
        "The plan gives no cost, so none is taken off." if it.kind == "effect" else "",
        "It is revenue less cost, and not profit." if it.kind == "net" and not rule.margin else "",
    ]
    details = [_total(fmt, it), joined(notes)]
    return Answer("worth", question, short, list(filter(None, details)), tone_of(fmt, it), fmt.point(estimate))


def _total(fmt: Formatter, it: Subject) -> Text:
    """Over the plan's population, or else the study's units; and of these, the share that the estimate is about."""
    estimate, gates, rule = it.estimate, fmt.run.gates, fmt.plan.decision
    kind = fmt.plan.metrics[estimate.metric].definition if estimate.metric in fmt.plan.metrics else None
    if it.kind == "finding" or not gates:
        return ""
    if it.effect and not (kind and kind.unit_average and not kind.standardized):
        return "A figure of this kind does not add up to a total."
    count = fmt.number(rule, "population") if rule.population else fmt.analysed(gates)
    whom = say("a rollout to {} {}" if rule.population else "the study’s {} {}", count, fmt.units)
    units, how = float(rule.population or gates.units), count.source.removeprefix(DERIVED)
    if it.effect:
        planned, levels = fmt.plan.hypotheses[it.effect.hypothesis], findings.levels(fmt, it.effect)
        if planned.where and not levels:
            return "The subgroup’s size is withheld, so there is no total."
        share = sum(level.units for level in levels) / sum(gates.arms[arm] for arm in planned.arms) if levels else 1
        if share < 1:
            units, how = units * share, f"{how} × the share of them that the estimate is about"
            part = fmt.derived(
                numbers.share(share),
                f"the units of {fmt.sources.of(levels[0])} and the other arms, over those in gates.json#/arms",
            )
            whom = say(
                "the {} of {} {}", part, whom, f"whose {planned.subgroup}" if planned.where else "that have a value"
            )
    form = fmt.format_of(estimate) if fmt.format_of(estimate).cents else PLAIN
    value, lower, upper = (
        fmt.derived(
            form.rounded(getattr(estimate, name) * units, signed=name == "estimate"),
            f"{fmt.sources.of(estimate)}/{name} × {how}",
        )
        for name in ("estimate", "lower", "upper")
    )
    horizon = (
        say(", over {}", fmt.plan.display.horizon)
        if fmt.plan.display.horizon != Display.model_fields["horizon"].default
        else ""
    )
    metric = fmt.plan.metrics[rule.metric]
    what = (
        ""
        if form.cents
        else say(" in {}", fmt.name(metric.time or rule.metric) if it.effect else estimate.estimand.metric)
    )
    return say("In total about {}{} ({} to {}) for {}{}.", value, what, lower, upper, whom, horizon)
