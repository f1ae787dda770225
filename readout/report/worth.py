"""What acting is worth: net of cost, per unit and in total."""

from collections.abc import Iterator

from readout.plan.schema import Display
from readout.report import findings, numbers, story
from readout.report.answers import Answer, Subject, guarded_by, obstacle, subject_of, tone_of
from readout.report.formatting import Formatter
from readout.report.numbers import PLAIN
from readout.report.phrases import Text, capital, joined, say
from readout.report.sources import DERIVED
from readout.results.decision import ACCEPTED, Decision
from readout.results.effects import Effect
from readout.results.gates import Gates


def worth(fmt: Formatter, decision: Decision) -> Answer:
    acting = decision.recommendation.verdict in ACCEPTED
    question = "What it is worth" if acting else "What it would be worth" if decision.options else "How large it is"
    question = "How large it is" if fmt.plan.decision.rule == "interaction" else question
    if not (it := subject_of(fmt, decision)):
        measured = not decision.options or any(option.hypothesis for option in decision.options)
        reason = "No estimate can be relied on." if measured else "The plan asks only whether it does harm."
        return Answer("worth", question, "Not known.", [reason])
    details = [_total(fmt, it), joined(_notes(fmt, decision, it))]
    return Answer(
        "worth", question, _per(fmt, it), list(filter(None, details)), tone_of(fmt, it), fmt.point(it.estimate)
    )


def _per(fmt: Formatter, it: Subject) -> Text:
    if it.kind == "net":
        return say("per {}, net of cost.", fmt.unit)
    unit = findings.unit(fmt, it.estimate)
    if it.effect and it.effect.survival and it.estimate.scale == "metric":
        return say("{}.", unit)
    outcome = fmt.outcome(it.estimate.metric) if it.effect else it.estimate.estimand.metric
    return say("in {}{} {}.", outcome, "" if unit.startswith("per ") else ",", unit)


def _notes(fmt: Formatter, decision: Decision, it: Subject) -> Iterator[Text]:
    chosen = decision.recommendation
    if not it.effect:
        yield say("Both figures count every {}, targeted or not.", fmt.unit)
    else:
        yield findings.across(fmt, it.effect.hypothesis, it.estimate)
        if decision.options[1:] and (len(chosen.treatments) > 1 or chosen.verdict not in ACCEPTED):
            yield say("This is for {} alone.", fmt.arm(it.estimate.treatment))
        for other in story.ranked(fmt, decision)[1 : len(chosen.treatments)]:
            if own := other.net or other.effect:
                yield say("{} adds {}.", capital(fmt.arm(other.treatment)), fmt.point(own))
    if it.bounded and decision.options:
        yield "It takes the worse case for the missing outcomes."
    if unsafe := obstacle(fmt, decision):
        yield say("It leaves out any harm to {}.", guarded_by(fmt, unsafe))
    if fmt.format_of(it.estimate) is numbers.POINTS:
        yield "pp is percentage points."
    if it.kind == "effect":
        yield "The plan gives no cost, so none is taken off."
    elif it.kind == "net" and not fmt.plan.decision.margin:
        yield "It is revenue less cost, and not profit."


def _total(fmt: Formatter, it: Subject) -> Text:
    estimate, gates, plan = it.estimate, fmt.run.gates, fmt.plan
    metric = plan.metrics[plan.decision.metric]
    if it.kind == "finding" or not gates:
        return ""
    if not metric.definition.unit_average or metric.definition.standardized:
        return "A figure of this kind does not add up to a total."
    if not (reach := _reach(fmt, gates, it.effect)):
        return "The subgroup’s size is withheld, so there is no total."
    (units, whom, how), form = reach, fmt.format_of(estimate)
    what: Text = ""
    if not form.cents:
        form, what = (
            PLAIN,
            say(" in {}", fmt.name(metric.time or estimate.metric) if it.effect else estimate.estimand.metric),
        )

    def scaled(name: str) -> Text:
        text = form.rounded(getattr(estimate, name) * units, signed=name == "estimate")
        return fmt.derived(text, f"{fmt.sources.of(estimate)}/{name} × {how}")

    if plan.display.horizon != Display.model_fields["horizon"].default:
        whom = say("{}, over {}", whom, plan.display.horizon)
    return say(
        "In total about {}{} ({} to {}) for {}.", scaled("estimate"), what, scaled("lower"), scaled("upper"), whom
    )


def _reach(fmt: Formatter, gates: Gates, effect: Effect | None) -> tuple[float, Text, str] | None:
    """How many units a total is for: as a number, in words, and as a source. A subgroup has its share of them."""
    rule = fmt.plan.decision
    count = fmt.number(rule, "population") if rule.population else fmt.analysed(gates)
    whom = say("a rollout to {} {}" if rule.population else "the study’s {} {}", count, fmt.units)
    units, how = rule.population or gates.units, count.source.removeprefix(DERIVED)
    if not effect:
        return units, whom, how
    planned, levels = fmt.plan.hypotheses[effect.hypothesis], findings.levels(fmt, effect)
    share = sum(it.units for it in levels) / sum(gates.arms[arm] for arm in planned.arms)
    if not 0 < share < 1:
        return None if planned.where and not levels else (units, whom, how)
    counts = " + ".join(f"{fmt.sources.of(it)}/units" for it in levels)
    part = fmt.derived(numbers.share(share), f"{counts}, over the same arms in {fmt.sources.of(gates)}/arms")
    which = f"whose {planned.subgroup}" if planned.where else "that have a value"
    return units * share, say("the {} of {} {}", part, whom, which), f"{how} × the share of them {which}"
