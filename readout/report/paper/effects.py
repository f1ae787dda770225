"""The table of effects: each hypothesis's estimate, and under it its arms and the estimates that a paper cites."""

from collections.abc import Iterable, Iterator
from functools import partial

from readout.analysis import rules
from readout.report.blocks import Block, Paragraph, Table
from readout.report.formatting import Formatter
from readout.report.numbers import PLAIN, POINTS
from readout.report.phrases import Small, Tag, Text, joined, listed, say
from readout.results.effects import Effect, Effects
from readout.results.estimates import Descriptive, Estimate, MaybeEstimate, NotEstimable

CORRECTIONS = {"holm": "Holm’s method", "benjamini-hochberg": "Benjamini and Hochberg’s method"}
COLUMNS = ("name", "n", "level", "estimate", "se", "interval", "p", "adjusted")
Line = dict[str, Text]


def effects_blocks(fmt: Formatter, most: int | None = None) -> list[Block]:
    """Of the first `most` hypotheses, with the primary ones first."""
    if not (effects := fmt.shown.effects):
        return []
    roles = ("primary", "secondary", "guardrail")
    ordered = sorted(effects.hypotheses, key=lambda it: roles.index(fmt.plan.hypotheses[it.hypothesis].role))[:most]
    estimates = [it for effect in ordered for _, it in _estimates(fmt, effect) if isinstance(it, Estimate)]
    # The heading has the first interval's level, and any other stands in its own cell.
    level = estimates[0].level if estimates else None
    interval = say("{} CI", fmt.coverage(estimates[0])) if estimates else "CI"
    head = ["Outcome and arm", "N", "Level", "Estimate", "SE", interval, "p", "Adjusted p"]
    lines = [line for effect in ordered for line in _lines(fmt, effects, effect, level)]
    table = Table("Effects", head, [[line.get(column, "") for column in COLUMNS] for line in lines]).filled()
    return [table, Paragraph(joined(_notes(fmt, effects, ordered)), "note")]


def _estimates(fmt: Formatter, effect: Effect) -> Iterator[tuple[Text, MaybeEstimate]]:
    """The hypothesis's own, and then those beside it, each with its name."""
    yield _title(fmt, effect), effect.main
    bounds, planned = effect.bounds, fmt.plan.hypotheses[effect.hypothesis]
    beside: list[tuple[Text, MaybeEstimate | None]] = [
        (_among(effect.higher, "higher"), effect.higher),
        (_among(effect.lower, "lower"), effect.lower),
        ("Absolute difference", effect.absolute),
        ("Unadjusted", effect.unadjusted),
        ("With CUPED", None if planned.cuped_decides else effect.cuped),
        ("Without the cap", effect.uncapped),
        ("Among compliers", effect.cace),
        ("Lower Lee bound", bounds.lower if bounds else None),
        ("Upper Lee bound", bounds.upper if bounds else None),
        ("Event-free at the horizon", effect.survival),
        ("Hazard ratio", effect.hazard_ratio),
    ]
    yield from ((Small(name), figure) for name, figure in beside if figure)


def _among(figure: MaybeEstimate | None, end: str) -> Text:
    return say("Among {}", figure.estimand.population) if isinstance(figure, Estimate) else f"At the {end} level"


def _title(fmt: Formatter, effect: Effect) -> Text:
    name, it = effect.hypothesis, fmt.plan.hypotheses[effect.hypothesis]
    metric, calibration = fmt.plan.metrics[it.metric], fmt.shown.calibration
    if it.contrast:
        arms = "contrast" if it.treatment == it.side(1) else say("contrast “{}”", it.treatment)
    else:
        arms = say("{} vs {}", fmt.arm(it.treatment), fmt.arm(it.versus))
    parts = [
        joined([it.metric, "(RMST)" if metric.definition.censored else ""]),
        arms,
        it.subgroup and say("where {}", it.subgroup),
        it.interaction and say("interaction with {}", it.interaction),
        "relative change" if it.relative else "",
    ]
    marks = {
        it.role: it.role != "primary",
        "withheld" if rules.withheld(fmt.plan, calibration, name) else "miscalibrated": calibration
        and calibration.failing(name),
        "unequal attrition": rules.on_bounds(fmt.plan, effect),
    }
    tags = [Tag(mark) for mark, applies in marks.items() if applies]
    return joined([say("{}: {}", name, joined(parts, ", ")), *tags, fmt.post_hoc(effect.main)])


def _lines(fmt: Formatter, effects: Effects, effect: Effect, level: float | None) -> Iterator[Line]:
    for name, figure in _estimates(fmt, effect):
        line = {"name": name} | _numbers(fmt, figure, level)
        if isinstance(figure, Estimate) and figure in (effect.higher, effect.lower) and figure.n_treatment:
            line["n"] = say("{} vs {}", fmt.number(figure, "n_treatment"), fmt.number(figure, "n_versus"))
        yield line
        if figure is effect.main:
            yield from _arms(fmt, effects, effect)
    if test := effect.log_rank:
        name = say("Log-rank test, chi-square {}", fmt.number(test, "chi2", form=partial(PLAIN, decimals=2)))
        yield {"name": Small(name), "p": fmt.p(test)}


def _numbers(fmt: Formatter, figure: MaybeEstimate, level: float | None) -> Line:
    if isinstance(figure, NotEstimable):
        return {"interval": "not estimable"}
    form = POINTS if figure.scale == "fraction" and figure.id.endswith(".survival") else fmt.format_of(figure)
    decimals = form.interval_decimals(figure.lower, figure.upper, figure.null)
    digits = partial(form, decimals=decimals)
    limits = say("{} to {}", fmt.number(figure, "lower", form=digits), fmt.number(figure, "upper", form=digits))
    # Rounded as the interval is, a standard error may keep only one digit.
    error = partial(form, decimals=max(decimals, form.interval_decimals(0, 2 * (figure.se or 0))))
    return {
        "estimate": fmt.number(figure, "estimate", form=digits),
        "se": fmt.number(figure, "se", form=error) if figure.se else "",
        "interval": limits if figure.level == level else say("{} ({})", limits, fmt.coverage(figure)),
        "p": fmt.p(figure),
        "adjusted": fmt.p(figure, "p_adjusted"),
    }


def _arms(fmt: Formatter, effects: Effects, effect: Effect) -> Iterator[Line]:
    it = fmt.plan.hypotheses[effect.hypothesis]
    # A subgroup has its own levels, or under the privacy floor none.
    levels = {own.treatment: own for own in ((effect.levels or []) if it.where else effects.levels(it.metric))}
    counted = [own for own in (effect.main, effect.hazard_ratio) if isinstance(own, Estimate) and own.n_treatment]
    for at, arm in enumerate(it.arms):
        weight = say("weight {}", fmt.number(it, "contrast", arm, form=PLAIN.exact)) if it.contrast else ""
        line: Line = {"name": Small(joined([fmt.arm(arm), weight], ", "))}
        if isinstance(own := levels.get(arm), Descriptive):
            line |= {"n": fmt.number(own, "units"), "level": _level(fmt, own, levels.values())}
        elif counted and len(it.arms) == 2:
            line["n"] = fmt.number(counted[0], ("n_treatment", "n_versus")[at])
        elif not own:
            line["n"] = "withheld"
        yield line


def _level(fmt: Formatter, own: Descriptive, every: Iterable[Descriptive | NotEstimable]) -> Text:
    """To the same digits in every arm."""
    form = fmt.format_of(own)
    limits = [(it.lower, it.upper) for it in every if isinstance(it, Descriptive)]
    digits = [form.interval_decimals(low, high) for low, high in limits if low is not None and high is not None]
    return fmt.number(own, "value", form=partial(form, decimals=max(digits, default=None)))


def _notes(fmt: Formatter, effects: Effects, ordered: list[Effect]) -> Iterator[Text]:
    yield say("N counts the {} analysed, and Level is the arm’s own unadjusted value.", fmt.units)
    yield "SE is the standard error, and CI the confidence interval."
    if any(fmt.plan.metrics[it.main.metric].definition.binary or it.survival for it in ordered):
        yield "pp is percentage points."
    if look := effects.look:
        sentence = "This is look {}, {}. Its intervals allow for repeated looks, and it has no p-values."
        yield say(sentence, fmt.number(look, "number"), "the last" if look.final else "an interim one")
    for name in dict.fromkeys(it.main.metric for it in ordered):
        metric = fmt.plan.metrics[name]
        if metric.unit:
            yield say("The effect on {} is {}.", name, metric.unit)
    if any(it.survival for it in ordered):
        yield "RMST is the restricted mean survival time."
    if any(it.hazard_ratio for it in ordered):
        yield "A hazard ratio is Cox’s, with no covariates, and its SE is that of its logarithm."
    subjects: dict[Text, list[str]] = {}
    for effect in ordered:
        for remark in filter(None, _remarks(fmt, effect)):
            subjects.setdefault(remark, []).append(effect.hypothesis)
    remarks: dict[tuple[str, ...], list[Text]] = {}
    for remark, alike in subjects.items():
        remarks.setdefault(tuple(alike), []).append(remark)
    for names, said in remarks.items():
        whom = "Each hypothesis" if len(names) == len(ordered) > 1 else listed(names, len(names))
        yield say("{}: {}.", whom, joined(said, "; "))


def _remarks(fmt: Formatter, effect: Effect) -> Iterator[Text]:
    it, main = fmt.plan.hypotheses[effect.hypothesis], effect.main
    for name, figure in _estimates(fmt, effect):
        if isinstance(figure, NotEstimable):
            yield say("{}not estimable: {}", "" if figure is main else say("“{}” is ", str(name)), figure.reason)
    if not isinstance(main, Estimate):
        return
    yield main.estimand.interval
    # Where the covariates use up the sample, the estimate falls back to the unadjusted one.
    if it.covariates and main.method != getattr(effect.unadjusted, "method", None):
        yield say("adjusted for {}", listed(it.covariates, len(it.covariates)))
    if it.interaction:
        yield say("the effect among {}", main.estimand.population)
    if main.p_value is not None:
        yield "one-sided p" if it.alternative != "two-sided" else ""
        yield "p is that of the difference" if it.relative else ""
        yield "p tests for no effect, and not for non-inferiority" if it.role == "guardrail" else ""
    if main.p_adjusted is not None:
        method = CORRECTIONS[fmt.plan.families[it.family].correction]
        yield say("p adjusted by {} within the family “{}”", method, it.family)
    if effect.blocks_left_out:
        yield "N includes blocks that lack an arm, which the estimate leaves out"
    if isinstance(effect.cace, Estimate):
        yield say("the effect among compliers is {}", effect.cace.estimand.unit)
