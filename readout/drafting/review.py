"""`readout plan`: a plan and its commitments as Markdown, for a reviewer. It reads no data."""

import re
from collections.abc import Iterator

from readout import commitments
from readout.analysis.balance import rebalanced, rebalancing_kind
from readout.plan.columns import Derived, EventColumn, in_words, spelled
from readout.plan.locked_files import own_tests
from readout.plan.metrics import Metric
from readout.plan.outline import outline, section_of, sentence_of
from readout.plan.schema import Plan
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
    plan = runner.plan
    parts = {
        "Design": list(_design(plan)),
        "Columns that the plan makes": list(_made_columns(plan)),
        "Exclusions, in order": [
            f"{it.name}: {REPEATS[it.repeats] if it.repeats else in_words(it.when or [])}" for it in plan.exclusions
        ],
        "Metrics": [f"{name}: {_metric(metric)}" for name, metric in plan.metrics.items()],
        "Hypotheses": list(_hypotheses(plan)),
        "If a gate flags": list(_contingencies(plan)),
    }
    blocks = [f"# {_plain(plan.title)}", _plain(plan.question), _standing(runner)]
    blocks += [_section(f"## {heading}", lines) for heading, lines in parts.items()]
    sentences = [(it.section, it.sentence) for it in commitments.of_plan(runner)]
    sentences += [(section_of(it.file), f"{sentence_of(it.name)} ({it.file})") for it in own_tests(runner.folder)]
    blocks.append("## Commitments")
    for section, heading in outline(runner.folder).items():
        blocks.append(_section(f"### {_plain(heading)}", [sentence for it, sentence in sentences if it == section]))
    return "\n\n".join(filter(None, blocks))


def _plain(text: str) -> str:
    """The plan's words stay text, on one line, in Markdown and in a terminal."""
    printable = "".join(letter for letter in " ".join(text.split()) if letter.isprintable())
    return re.sub(r"[\\`*\[\]]|<(?=\S)|(?<!\w)_", r"\\\g<0>", printable)


def _section(heading: str, lines: list[str]) -> str:
    return "\n".join([heading, "", *(f"- {_plain(line)}" for line in lines)]) if lines else ""


def _standing(runner: Runner) -> str:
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
    if plan.looks and plan.looks.ends:
        yield f"Enrolment ends: {plan.looks.ends}"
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
    kind = f"{metric.quantile:g} quantile" if metric.quantile else metric.kind
    words = [f"the {kind} of {' to '.join(metric.columns)}"]
    words += [f"among units whose {in_words(metric.among)}"] if metric.among else []
    for column, (cap, quantile) in zip(metric.columns, metric.caps, strict=True):
        capped = f"{column} capped" if len(metric.columns) > 1 else "capped"
        words += [f"{capped} at {spelled(cap)}"] if cap is not None else []
        words += [f"{capped} at the {quantile:g} quantile of non-zero values"] if quantile else []
    return f"{', '.join(words)}. {metric.better.capitalize()} is better, and an empty cell {EMPTY[metric.missing]}."


def _hypotheses(plan: Plan) -> Iterator[str]:
    for name, it in plan.hypotheses.items():
        words = [it.method, "two-sided" if it.alternative == "two-sided" else f"one-sided ({it.alternative})"]
        words += [REGRESSIONS[it.adjustment]] if it.regressed else []
        words += [f"adjusted for {', '.join(it.adjust)}"] if it.adjust else []
        words += [f"with common slopes above a leverage of {it.max_leverage:g}"] if it.max_leverage else []
        if it.cuped:
            words.append(f"with CUPED on {it.cuped}" + ("" if it.cuped_decides else " beside it"))
        words.append(MISCALIBRATED[it.if_miscalibrated])
        words += [f"harm margin {it.harm_margin:g}"] if it.harm_margin is not None else []
        if it.family in plan.families:
            words.append(f"{plan.families[it.family].correction} within the {it.family} family")
        yield f"{name} ({it.role}): {it.metric}, {it.treatment} against {it.versus}; {', '.join(words)}"


def _contingencies(plan: Plan) -> Iterator[str]:
    if names := [name for name, it in plan.hypotheses.items() if rebalanced(plan, it)]:
        how = f"{REBALANCING[rebalancing_kind(plan).name]}, of {', '.join(plan.gates.balance)}"
        yield f"Balance: an estimate adjusted by {how}, is reported beside {', '.join(names)}. It never decides."
    if names := [name for name, it in plan.metrics.items() if it.missing == "drop"]:
        role = "are reported" if plan.first_defaults else "decide"
        yield f"Attrition: Lee's bounds on {', '.join(names)} {role}."
