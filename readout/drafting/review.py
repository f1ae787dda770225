"""`readout plan`: a plan and its commitments as Markdown, for a reviewer. It reads no data."""

import re
from collections.abc import Iterator

from readout import commitments
from readout.analysis.balance import rebalanced, rebalancing_kind
from readout.analysis.rules import has_hazard_ratio
from readout.errors import RecordError
from readout.plan.columns import Derived, EventColumn, in_words, spelled
from readout.plan.inference import Hypothesis
from readout.plan.locked_files import own_tests
from readout.plan.metrics import Metric
from readout.plan.outline import outline, section_of, sentence_of
from readout.plan.schema import Plan
from readout.record.contents import Contents
from readout.record.lock import LOCK, Lock
from readout.record.store import Record
from readout.report.changes import SEEN
from readout.workflow.runner import Runner

EMPTY = {"halt": "halts the study", "drop": "drops the unit from this metric", "zero": "counts as zero"}
REPEATS = {
    "keep-first": "every row of an id but its first",
    "drop-crossovers": "every row of an id that is in two arms, and of any other id every row but its first",
    "drop-all": "every row of an id that has several",
}
TAKES = {
    "count": "the number of",
    "sum": "the sum of {} over",
    "any": "whether there are any",
    "first": "the first {} among",
    "last": "the last {} among",
    "mean": "the mean of {} over",
    "min": "the smallest {} among",
    "max": "the largest {} among",
    "distinct": "the number of distinct values of {} among",
    "days-to-first": "the days until the first of",
}
REGRESSIONS = {"lin": "Lin's regression", "additive": "the additive model (ANCOVA)"}
MISCALIBRATED = {
    "widen": "widened if miscalibrated",
    "withhold": "withheld if miscalibrated",
    "flag": "flagged if miscalibrated",
}
REBALANCING = {
    "common-slopes": "a regression with common slopes on the flagged covariates",
    "lin": "Lin's regression on the flagged covariates",
    "cuped": "CUPED on the covariate with the largest SMD",
}
SIGNS = {"sum": " + ", "product": " × ", "difference": " − ", "quotient": " / ", "cross": " by "}


def document(runner: Runner) -> str:
    """Of the plan as it stands beside its record."""
    sentences = [(it.section, it.sentence) for it in commitments.of_plan(runner)]
    sentences += [
        (section_of(it.file), f"{sentence_of(it.name, it.docstring)} ({it.file})") for it in own_tests(runner.folder)
    ]
    blocks = [*_described(runner.plan, _lock_status(runner)), "## Commitments"]
    for section, heading in outline(runner.folder).items():
        blocks.append(_section(f"### {_plain(heading)}", [sentence for it, sentence in sentences if it == section]))
    return "\n\n".join(filter(None, blocks))


def registered(record: Record, revision: int) -> str:
    """Of one revision, from the record alone."""
    record.check()
    contents = Contents.of(record)
    entry = next((it for it in record.entries if it.revision == revision), None)
    if not (contents and entry):
        found = f"revisions 1 to {record.revision}" if contents else "no lock"
        remedy = "Name one of those." if contents else "Run `readout lock` first."
        raise RecordError.at(record.shown(""), expected=f"revision {revision}", found=found, remedy=remedy)
    lock = record.typed(next((it.folder for it in contents.earlier if it.revision == revision), "") + LOCK, Lock)
    when = f"Locked on {entry.time.replace('T', ' at ').removesuffix('Z')} UTC, {SEEN[entry.seen or 'nothing']}"
    registration = [when, f"SHA-256 of its lock.json: {entry.files[LOCK]}", f"Its entry in the ledger: {entry.hash}"]
    registration += [f"Locked with it: {name}, SHA-256 {digest}" for name, digest in lock.files.items()]
    changes = [*contents.changes(entry), *([f"Why: {entry.why}"] if entry.why else [])]
    status = f"This is revision {revision} of {record.revision}."
    head, described = [_section("## Registration", registration)], _described(lock.locked_plan, status)
    tail = [
        _section("## Changes from the one before", changes),
        _section("## Commitments", [*lock.commitments.values()]),
    ]
    return "\n\n".join(filter(None, [*described[:3], *head, *described[3:], *tail]))


def _described(plan: Plan, status: str) -> list[str]:
    parts = {
        "Design": list(_design(plan)),
        "Columns that the plan makes": list(_made_columns(plan)),
        "Exclusions, in order": [
            f"{it.name}: {REPEATS[it.repeats] if it.repeats else in_words(it.when or [])}" for it in plan.exclusions
        ],
        "Metrics": [f"{name}: {_metric(metric)}" for name, metric in plan.metrics.items()],
        "Hypotheses": list(_hypotheses(plan)),
        "Covariates and segments": list(_covariates(plan)),
        "Decision": list(_decision(plan)),
        "If a gate flags": list(_contingencies(plan)),
    }
    head = [f"# {_plain(plan.title)}", _plain(plan.question), status]
    return head + [_section(f"## {heading}", lines) for heading, lines in parts.items()]


def _plain(text: str) -> str:
    """The plan's words stay text, on one line, in Markdown and in a terminal."""
    printable = "".join(letter for letter in " ".join(text.split()) if letter.isprintable())
    return re.sub(r"[\\`*\[\]]|<(?=\S)|(?<!\w)_", r"\\\g<0>", printable)


def _section(heading: str, lines: list[str]) -> str:
    return "\n".join([heading, "", *(f"- {_plain(line)}" for line in lines)]) if lines else ""


def _lock_status(runner: Runner) -> str:
    if not runner.lock:
        return "This plan is not locked."
    changed = runner.lock.changes_to(runner.plan, runner.folder)
    return "This plan **differs from the locked one**." if changed else "This is the locked plan."


def _design(plan: Plan) -> Iterator[str]:
    data, design, shares = plan.data, plan.design, plan.design.shares()
    origin = data.path or data.function or data.table or data.query
    yield f"Data: {origin}, with one {plan.display.unit} for each {data.unit or 'row'}"
    arms = [f"{arm} ({shares[arm] * 100:.4g}%)" if shares else arm for arm in design.arms]
    yield f"Arms, in {design.arm}: {', '.join(arms)}{'' if shares else ', in unknown shares'}"
    yield f"Control: {design.control}"
    groupings = {"Assigned whole": design.cluster, "Errors clustered by": design.cluster_errors, "Blocks": design.block}
    yield from (f"{words}: {column}" for words, column in groupings.items() if column)
    zones = {"the data": data.timezone} | {name: it.timezone for name, it in plan.events.items()}
    yield from (f"Time zone of {name}: {zone}" for name, zone in zones.items() if zone)
    if size := plan.looks.units if plan.looks else plan.gates.min_units or plan.gates.rows:
        yield f"Planned sample: {size:,} {plan.display.units}"
    if looks := plan.looks:
        when = f"at {', '.join(f'{it * 100:.4g}%' for it in looks.at)} of it" if looks.at else "at any size"
        yield f"Looks: {when} ({looks.method})" + (f", with enrolment ending on {looks.ends}" if looks.ends else "")
    yield f"Alpha {plan.alpha:g}, seed {plan.seed}"


def _made_columns(plan: Plan) -> Iterator[str]:
    for table, events in plan.events.items():
        yield from (f"{name}: {_from_events(table, rule)}" for name, rule in events.columns.items())
    yield from (f"{name}: {_derivation(rule)}" for name, rule in plan.derived.items())


def _from_events(table: str, rule: EventColumn) -> str:
    words = TAKES[rule.take].format(rule.of) + f" {table}" + (f" where {in_words(rule.where)}" if rule.where else "")
    if rule.start:
        return f"{words}, from day {rule.start:g} until day {rule.end:g}, counted from assignment"
    return f"{words}, within {rule.end:g} days of assignment" if rule.days else words


def _derivation(rule: Derived) -> str:
    if rule.cases:
        cases = "; ".join(f"{case.label} if {in_words(case.when)}" for case in rule.cases)
        return f"{cases}; otherwise {rule.otherwise or 'empty'}"
    if rule.when:
        return f"whether {in_words(rule.when)}"
    return next(sign.join(names) for key, sign in SIGNS.items() if (names := getattr(rule, key)))


def _metric(metric: Metric) -> str:
    words = [_measure(metric)]
    words += [f"among units whose {in_words(metric.among)}"] if metric.among else []
    for column, (cap, quantile) in zip(metric.columns, metric.caps, strict=True):
        capped = f"{column} capped" if len(metric.columns) > 1 else "capped"
        words += [f"{capped} at {spelled(cap)}"] if cap is not None else []
        words += [f"{capped} at the {quantile:g} quantile of non-zero values"] if quantile else []
    cell = f"cell of {metric.event}" if metric.event else "cell in any part" if metric.parts else "cell"
    return f"{', '.join(words)}. {metric.better.capitalize()} is better, and an empty {cell} {EMPTY[metric.missing]}."


def _measure(metric: Metric) -> str:
    if metric.horizon:
        return (
            f"the restricted mean survival time: the mean of {metric.time} without {metric.event}, up to "
            f"{metric.horizon:g}. Follow-up is censored there, and so is an empty time without the event"
        )
    if metric.parts:
        parts = ", ".join(f"{name} (reversed)" if name in metric.reverse else name for name in metric.parts)
        return f"the mean of the z-scores of {parts}, each on the control's mean and standard deviation"
    kind = f"{metric.quantile:g} quantile" if metric.quantile else metric.kind
    return f"the {kind} of {' to '.join(metric.columns)}"


def _compared(plan: Plan, it: Hypothesis) -> str:
    words = f"{it.treatment} against {it.versus}"
    if it.contrast:
        weights = ", ".join(f"{weight:+g} × {arm}" for arm, weight in it.weights.items())
        words = f"the contrast {weights}" + (f", called {it.treatment}" if it.treatment != it.side(1) else "")
    words += f", among {plan.subgroup(it)}" if it.where else ""
    if it.interaction and it.adjustment == "additive":
        return f"{words}, as the coefficient of its product with {it.interaction}"
    if it.interaction:
        slope = "for a number with more values, its slope in the additive model"
        return f"{words}, as the effect at the higher level of {it.interaction} less that at the lower ({slope})"
    return f"{words}, as a share of the baseline" if it.relative else words


def _method(plan: Plan, it: Hypothesis) -> str:
    if it.interaction and plan.design.error_groups and it.method != "cr2":
        return "cr2" if it.adjustment == "additive" else f"{it.method} (cr2 for a slope)"
    return "randomization of whole clusters" if it.method == "randomization" and plan.design.cluster else it.method


def _hypotheses(plan: Plan) -> Iterator[str]:
    for name, it in plan.hypotheses.items():
        words = [_method(plan, it), "two-sided" if it.alternative == "two-sided" else f"one-sided ({it.alternative})"]
        words += [REGRESSIONS[it.adjustment]] if it.regressed else []
        words += [f"adjusted for {', '.join(it.adjust)}"] if it.adjust else []
        words += [f"with common slopes above a leverage of {it.max_leverage:g}"] if it.max_leverage else []
        words += [f"with the complier effect of {it.received}"] if it.received else []
        if it.cuped:
            words.append(f"with CUPED on {it.cuped}" + ("" if it.cuped_decides else " beside it"))
        words.append(MISCALIBRATED[it.if_miscalibrated])
        words += ["with Cox's hazard ratio and the log-rank test beside it"] if has_hazard_ratio(plan, it) else []
        if (margin := it.harm_margin) is not None:
            words.append(f"harm margin {margin * 100:.10g}%" if it.relative else f"harm margin {margin:g}")
        if it.family in plan.families:
            words.append(f"{plan.families[it.family].correction} within the {it.family} family")
        yield f"{name} ({it.role}): {it.metric}, {_compared(plan, it)}; {', '.join(words)}"


def _covariates(plan: Plan) -> Iterator[str]:
    cuts, targeting = plan.segments, plan.targeting
    uses = {
        "Checked for balance": plan.gates.balance,
        f"Segments, on {', '.join(cuts.metrics) if cuts else ''}": cuts.dimensions if cuts else [],
        "Exploratory segments": cuts.exploratory if cuts else [],
        "Segments are adjusted for": [*cuts.adjust, *filter(None, [cuts.cuped])] if cuts else [],
        f"Targeting on {targeting.metric if targeting else ''} uses": targeting.covariates if targeting else [],
    }
    return (f"{use}: {', '.join(names)}" for use, names in uses.items() if names)


def _decision(plan: Plan) -> Iterator[str]:
    it = plan.decision
    if it.rule == "none":
        yield "None: the study reports its findings, and recommends nothing."
        return
    yield f"The metric that decides: {it.metric}"
    for treatment, name in plan.deciding.items():
        if it.rule == "interaction":
            yield f"{name} decides on {treatment}, for the higher level: it must gain, and more than the lower."
        elif subgroup := plan.subgroup(plan.hypotheses[name]):
            yield f"{name} decides on {treatment}, for {subgroup} alone."
    if it.cost is not None:
        costs = ", ".join(f"{spelled(it.cost_of(arm))} for {arm}" for arm in plan.costed)
        yield f"Cost per {plan.display.unit}: {costs}. One unit of the metric is worth {spelled(float(it.worth))}."


def _contingencies(plan: Plan) -> Iterator[str]:
    if names := [name for name, it in plan.hypotheses.items() if rebalanced(plan, it)]:
        how = f"{REBALANCING[rebalancing_kind(plan).name]}, of {', '.join(plan.gates.balance)}"
        yield f"Balance: an estimate adjusted by {how}, is reported beside {', '.join(names)}. It never decides."
    if names := [name for name, it in plan.metrics.items() if it.missing == "drop"]:
        role = "are reported" if plan.first_defaults else "decide"
        yield f"Attrition: Lee's bounds on {', '.join(names)} {role}."
