"""Mistakes that lie between a plan's tables, and combinations that readout refuses rather than get wrong."""

import re
from collections.abc import Collection, Iterable, Iterator
from graphlib import CycleError

from readout.errors import listed, nearest
from readout.plan import roles
from readout.plan.base import Mistake, Place
from readout.plan.columns import spelled
from readout.plan.inference import Hypothesis, Metric
from readout.plan.schema import Plan
from readout.plan.source import ColumnType
from readout.plan.spellings import cells_equal_to, same_cells, spellings_of_arms

COMPANIONS = ("bootstrap", "lift", "cuped", "cace", "first_stage", "uncapped", "unadjusted", "adjusted", "simultaneous")


def mistakes(plan: Plan) -> Iterator[Mistake]:
    yield from _design(plan)
    yield from _columns(plan)
    yield from _condition_values(plan)
    yield from _events(plan)
    yield from _engine(plan)
    for name, hypothesis in plan.hypotheses.items():
        yield from _hypothesis(plan, name, hypothesis)
    yield from _segments(plan)
    yield from _decision(plan)
    if plan.targeting:
        yield from plan.targeting.mistakes(plan)
    if plan.rehearsal:
        yield from plan.rehearsal.mistakes(plan)


def _one_of(place: Place, name: str, valid: Collection[str], kind: str) -> Iterator[Mistake]:
    if name not in valid:
        yield place, f'expected one of the plan\'s {kind}, found "{name}". {nearest(name, valid)}'


def _design(plan: Plan) -> Iterator[Mistake]:
    design = plan.design
    if len(set(design.arms)) != len(design.arms) or len(design.arms) < 2:
        yield ("design", "allocation"), 'expected two or more distinct arms. List them: arms = ["control", "offer"].'
        return
    yield from _one_of(("design", "control"), design.control, design.arms, "arms")
    if isinstance(design.allocation, dict) and design.arms != list(design.allocation):
        yield ("design", "arms"), "expected no `arms` beside a known allocation, which names them. Remove it."
    if design.cluster and design.cluster_errors:
        yield ("design", "cluster_errors"), "expected `cluster` or `cluster_errors`, found both. Keep one."
    if design.cluster_errors and design.block:
        yield ("design", "cluster_errors"), "clustered errors in a blocked design are not supported. Remove one."
    if design.block_allocation and not design.block:
        yield ("design", "block_allocation"), "expected `block` beside it. Name the column of blocks."
    for block, weights in design.block_allocation.items():
        if set(weights) != set(design.arms):
            place = ("design", "block_allocation", block)
            yield place, f"expected a weight for each of {listed(design.arms)}, found {listed(weights)}."


def _columns(plan: Plan) -> Iterator[Mistake]:
    try:
        outcomes = roles.outcomes(plan)
    except CycleError as cycle:
        circle = cycle.args[1]
        yield ("derived", circle[0]), f"expected columns that come before it, found a circle: {listed(circle)}."
        return
    for place, column in roles.covariates(plan):
        if column in outcomes or column == plan.design.arm:
            what = "an outcome" if column in outcomes else "the arm"
            yield place, f'expected a column fixed before assignment, found "{column}", which is {what}. Remove it.'
    for key in ("arm", "block", "cluster", "cluster_errors"):
        if getattr(plan.design, key) in outcomes:
            yield ("design", key), "expected a column fixed at assignment, found an outcome. Name another column."
    yield from _selection_on_outcomes(plan, outcomes)
    made = {name: rule.makes for name, rule in plan.derived.items()}
    made |= dict.fromkeys(roles.event_columns(plan), "number")
    for key in (key for key in ("unit", "assigned_at") if getattr(plan.data, key) in made):
        yield ("data", key), "expected a column of the data, found one that the plan makes. Name another."
    for column, why in _type_clashes([*roles.uses(plan), *made.items()]):
        yield _first_mention(plan.as_written, column) or ("columns", column), why


def _selection_on_outcomes(plan: Plan, outcomes: set[str]) -> Iterator[Mistake]:
    """Removing units by their outcome biases the effect, and the count of them by arm would unblind the study."""
    telling = roles.emptied_by_outcome(plan)
    for index, exclusion in enumerate(plan.exclusions):
        if exclusion.repeats and not plan.data.unit:
            yield ("exclusions", index, "repeats"), "expected `unit` under [data]. Name the column of unit ids."
        for condition in exclusion.when or []:
            if condition.column in (outcomes if condition.missing is None else telling):
                advice = "Excluding on an outcome biases the effect; give the metric a `cap` instead."
                found = f'found the outcome "{condition.column}"'
                yield ("exclusions", index, "when"), f"expected a column fixed before assignment, {found}. {advice}"
    for name, metric in plan.metrics.items():
        if metric.missing == "drop" and (columns := telling.intersection(metric.columns)):
            why = f"{listed(sorted(columns))} is empty for some values of its inputs, so dropping would select on them."
            yield ("metrics", name, "missing"), f'{why} Use kind = "ratio", or exclude units by the inputs themselves.'


def _condition_values(plan: Plan) -> Iterator[Mistake]:
    """An exclusion may name a stray arm or level in order to remove it, so the data judges those."""
    known = {name: it.levels for name, it in plan.columns.items() if it.levels} | {plan.design.arm: plan.design.arms}
    removing = [it for rule in plan.exclusions for it in rule.when or [] if it.test[0] in ("is_", "one_of")]
    for condition in roles.conditions(plan):
        levels = known.get(condition.column)
        if not levels or not condition.named_values or any(condition is it for it in removing):
            continue
        cells = {cell for level in levels for cell in same_cells(level)}
        if condition.column == plan.design.arm:
            cells.update(*spellings_of_arms(levels).values())
        for value in (it for it in condition.named_values if cells.isdisjoint(cells_equal_to(it))):
            place = _first_mention(plan.as_written, spelled(value)) or ("columns", condition.column)
            expected = f'expected a value of "{condition.column}"'
            yield place, f'{expected}, found "{spelled(value)}". {nearest(spelled(value), levels)}'


def _type_clashes(uses: Iterable[tuple[str, ColumnType]]) -> Iterator[tuple[str, str]]:
    needs: dict[str, set[str]] = {}
    for column, needed in uses:
        needs.setdefault(column, set()).update({needed} - {"auto"})
    for column, types in needs.items():
        if len(types) > 1:
            yield column, f'"{column}" is used as {" and as ".join(sorted(types))}. Give it one use.'


def _first_mention(node: object, column: str) -> Place | None:
    entries = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, value in entries:
        if (inner := () if value == column else _first_mention(value, column)) is not None:
            return (key, *inner)
    return None


def _events(plan: Plan) -> Iterator[Mistake]:
    made = [*plan.derived, *roles.event_columns(plan)]
    for name, events in plan.events.items():
        if not plan.data.unit:
            yield ("events", name), "expected `unit` under [data], by which events find their unit. Add it."
        yield from ((("events", name), why) for _, why in _type_clashes(roles.uses_of_events(plan, events)))
        if events.same_day and not (events.time and plan.data.assigned_at):
            yield ("events", name, "same_day"), "expected `time` beside it, and `assigned_at` under [data]. Add them."
        for column, rule in events.columns.items():
            place = ("events", name, "columns", column)
            if made.count(column) > 1:
                yield place, f'expected a new column\'s name, found "{column}" made twice. Rename one.'
            if rule.days and not (events.time and plan.data.assigned_at):
                yield place, f"a window needs `assigned_at` under [data] and `time` under [events.{name}]. Add them."


def _engine(plan: Plan) -> Iterator[Mistake]:
    engine = plan.data.engine
    for place, source in [(("data",), plan.data), *((("events", name), it) for name, it in plan.events.items())]:
        if engine == "duckdb" and (source.table or source.query):
            yield place, 'a `table` or `query` needs an engine. Add engine = "sql" or "spark" under [data].'
        parquet = engine == "spark" and (source.path or "").lower().endswith(".parquet")
        if engine != "duckdb" and not (source.table or source.query or parquet):
            also = " or a Parquet file" if engine == "spark" else ""
            yield place, f'expected a `table` or `query`{also} where engine = "{engine}". Name one.'
    if engine == "duckdb":
        return
    if not plan.data.unit:
        yield ("data", "engine"), "rows have no order in this engine, so it needs `unit`. Name the column of unit ids."
    if plan.targeting and plan.targeting.holdout.path:
        yield ("targeting", "holdout"), "a holdout's file needs the embedded engine. Mark the holdout with a `column`."
    for index, exclusion in enumerate(plan.exclusions):
        if exclusion.repeats == "keep-first":
            yield ("exclusions", index, "repeats"), "rows have no order in this engine. Keep the first in a `query`."


def _hypothesis(plan: Plan, name: str, it: Hypothesis) -> Iterator[Mistake]:
    place = ("hypotheses", name)
    stem, _, suffix = name.rpartition(".")
    if stem in plan.hypotheses and suffix in COMPANIONS:
        yield place, f"expected a name of its own, found the id of one of {stem}'s estimates. Rename it."
    yield from _one_of((*place, "metric"), it.metric, plan.metrics, "metrics")
    yield from _one_of((*place, "treatment"), it.treatment, plan.design.arms, "arms")
    if it.versus != plan.design.control:
        yield from _one_of((*place, "versus"), it.versus, plan.design.arms, "arms")
    if it.treatment == it.versus:
        yield (*place, "treatment"), f'expected two arms, found "{it.versus}" against itself. Change one.'
    if it.harm_margin is not None and (it.versus != plan.design.control or it.alternative == "worse"):
        yield (*place, "harm_margin"), 'a guardrail is against the control, and its alternative is not "worse".'
    if not (metric := plan.metrics.get(it.metric)):
        return
    if it.harm_margin is not None and "better" not in plan.as_written["metrics"][it.metric]:
        advice = 'Add better = "lower" or better = "higher", so that a harm is not read as a gain.'
        yield ("metrics", it.metric), f"expected `better` on a guardrail's metric, found none. {advice}"
    if metric.kind == "proportion" and (margin := it.harm_margin or 0) >= 1:
        advice = f"For {margin:g} point{'s' * (margin != 1)}, write {margin / 100:g}."
        yield (*place, "harm_margin"), f"expected less than 1 on a proportion, found {margin:g}. {advice}"
    if metric.among:
        yield (*place, "metric"), f'"{it.metric}" has `among`, so it is descriptive. Test a metric of all units.'
    if it.method not in (methods := _methods(plan, it, metric)):
        yield (*place, "method"), f'expected {listed(methods)} for this metric and design, found "{it.method}".'
    for key, clash in _clashes(plan, it, metric):
        yield (*place, key), f"{clash} is not supported. Remove one of the two."


def _methods(plan: Plan, it: Hypothesis, metric: Metric) -> list[str]:
    if metric.kind == "quantile":
        return ["order-statistic"]
    if plan.design.error_groups:
        return ["cr2"]
    methods = ["skew-corrected", "welch"]
    if metric.kind != "ratio" and not it.adjust:
        methods.append("randomization")
    if metric.kind == "proportion" and not (it.adjust or plan.design.block):
        methods.append("newcombe")
    return methods


def _clashes(plan: Plan, it: Hypothesis, metric: Metric) -> Iterator[tuple[str, str]]:
    design = plan.design
    present = {
        "`adjust`": it.adjust,
        "`cuped`": it.cuped,
        "`received`": it.received,
        "`bootstrap`": it.bootstrap,
        "a ratio": metric.kind == "ratio",
        "a quantile": metric.kind == "quantile",
        "clusters": design.error_groups,
        "`cluster_errors`": design.cluster_errors,
        "blocks": design.block,
        "[looks]": plan.looks,
        "`block_allocation` over three or more arms": design.block_allocation and len(design.arms) > 2,
        "randomization inference": it.method == "randomization",
    }
    refused = {
        ("adjust", "`adjust`"): ("a ratio", "a quantile", "clusters", "blocks", "`cuped`", "`bootstrap`"),
        ("cuped", "`cuped`"): ("a ratio", "a quantile"),
        ("received", "`received`"): ("a ratio", "a quantile"),
        ("bootstrap", "`bootstrap`"): ("a quantile", "blocks", "`cluster_errors`"),
        ("metric", "a quantile"): ("clusters", "blocks"),
        ("method", "randomization inference"): ("[looks]", "`block_allocation` over three or more arms"),
    }
    for (key, feature), others in refused.items():
        yield from ((key, f"{feature} with {other}") for other in others if present[feature] and present[other])


def _segments(plan: Plan) -> Iterator[Mistake]:
    if not (segments := plan.segments):
        return
    yield from _one_of(("segments", "metric"), segments.metric, plan.metrics, "metrics")
    metric = plan.metrics.get(segments.metric)
    if metric and (metric.kind == "quantile" or metric.among):
        yield ("segments", "metric"), "expected a mean, proportion or ratio of all units. Name another metric."
    cuts = segments.dimensions + segments.exploratory
    if not cuts or len(set(cuts)) < len(cuts):
        yield ("segments",), "expected one or more columns in `dimensions` and `exploratory`, each named once."
    if plan.design.error_groups:
        yield ("segments",), "segments with clusters are not supported. Remove [segments]."
    if segments.method == "hc3" and (plan.design.block or (metric and metric.kind == "ratio")):
        yield ("segments", "method"), '"hc3" with blocks or a ratio is not supported. Remove `method`.'


def _deciding(plan: Plan) -> Iterator[Mistake]:
    tests = {name: it for name, it in plan.hypotheses.items() if it.role != "guardrail"}
    if not plan.deciding and (tests or plan.decision.cost is not None):
        yield ("hypotheses",), f'expected a hypothesis on "{plan.decision.metric}" against the control, to decide on.'
    for name in plan.deciding.values():
        if plan.hypotheses[name].alternative == "worse":
            advice = "A test for harm alone cannot show a gain. Remove it, or make this a guardrail with `harm_margin`."
            yield ("hypotheses", name, "alternative"), f'expected no "worse" on a hypothesis that decides. {advice}'
    # The order of keys means nothing, so only numbered names such as H1 and H2 say which hypothesis is first.
    leading = {name: it for name, it in tests.items() if it.role == "primary"} or tests
    stems = {re.sub(r"\d+(\D.*)?$", "", name) if re.search(r"\d", name) else name for name in leading}
    metrics = {it.metric for it in leading.values()}
    if len(metrics) > 1 and len(stems) > 1 and "metric" not in plan.as_written.get("decision", {}):
        advice = "Name it as `metric` under [decision], or number the hypotheses H1, H2."
        yield ("decision", "metric"), f"expected one metric that decides, found {listed(sorted(metrics))}. {advice}"


def _decision(plan: Plan) -> Iterator[Mistake]:
    decision = plan.decision
    used = {hypothesis.family for hypothesis in plan.hypotheses.values()} - {"none"}
    for family in plan.families:
        yield from _one_of(("families", family), family, used, "families")
    tested = {hypothesis.metric for hypothesis in plan.hypotheses.values()}
    if "metric" in decision.model_fields_set and decision.metric not in tested:
        yield from _one_of(("decision", "metric"), decision.metric, tested, "tested metrics")
    elif all({it.treatment, it.versus} <= set(plan.design.arms) for it in plan.hypotheses.values()):
        yield from _deciding(plan)
    if isinstance(decision.cost, dict) and set(decision.cost) != set(plan.design.treatments):
        expected = listed(plan.design.treatments)
        yield ("decision", "cost"), f"expected a cost for each of {expected}, found {listed(decision.cost)}."
    if decision.cost is None and (decision.cost_grid or decision.margin):
        yield ("decision",), "expected `cost` beside `cost_grid` or `margin`. Add the cost of treating one unit."
    metric = plan.metrics.get(decision.metric)
    if decision.cost is not None and metric and metric.kind in ("ratio", "quantile"):
        yield ("decision", "cost"), f"a cost per unit cannot be set against a {metric.kind}. Decide on a mean."
