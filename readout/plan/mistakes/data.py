"""Mistakes in the tables about data: the roles of columns, conditions, events and engines."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError

from readout.errors import listed, nearest
from readout.plan import roles
from readout.plan.base import Mistake, Place
from readout.plan.columns import MOST_COLUMNS, MOST_TERMS, spelled
from readout.plan.inference import Adjustable
from readout.plan.schema import Plan
from readout.plan.source import ColumnType
from readout.plan.spellings import cells_equal_to, same_cells, spellings_of_arms


def mistakes(plan: Plan) -> Iterator[Mistake]:
    for check in (_sizes, _columns, _condition_values, _events, _engine):
        yield from check(plan)


def _sizes(plan: Plan) -> Iterator[Mistake]:
    """These are not in the schema, since a lock that is past them must still open."""
    if (count := len(roles.to_read(plan)) + len(roles.event_columns(plan)) + len(plan.derived)) > MOST_COLUMNS:
        expected = f"expected a plan that reads and makes at most {MOST_COLUMNS:,} columns"
        yield ("data",), f"{expected}, found {count:,}. Use fewer, or split the study."
    tables: dict[Place, Adjustable | None] = {("hypotheses", name): it for name, it in plan.hypotheses.items()}
    for place, table in (tables | {("segments",): plan.segments}).items():
        if table and (count := len(set(table.adjust))) > MOST_TERMS:
            yield (*place, "adjust"), f"expected at most {MOST_TERMS} columns, found {count:,}. Adjust for fewer."


def _columns(plan: Plan) -> Iterator[Mistake]:
    try:
        outcomes = roles.outcomes(plan)
    except CycleError as cycle:
        circle = cycle.args[1]
        yield ("derived", circle[0]), f"expected columns that come before it, found a circle: {listed(circle)}."
        return
    if not plan.first_defaults:
        yield from ((place, which_operand(plan, column)) for place, column in roles.assumed_baselines(plan))
        outcomes -= roles.unsettled(plan)
    for place, column in roles.covariates(plan):
        if column in outcomes or column == plan.design.arm:
            what = "an outcome" if column in outcomes else "the arm"
            yield place, f'expected a column fixed before assignment, found "{column}", which is {what}. Remove it.'
    for key in ("arm", "block", "cluster", "cluster_errors"):
        if getattr(plan.design, key) in outcomes:
            yield ("design", key), "expected a column fixed at assignment, found an outcome. Name another column."
    yield from _selection_on_outcomes(plan, outcomes)
    yield from _horizons(plan)
    made = {name: rule.makes for name, rule in plan.derived.items()}
    made |= dict.fromkeys(roles.event_columns(plan), "number")
    for key in (key for key in ("unit", "assigned_at") if getattr(plan.data, key) in made):
        yield ("data", key), "expected a column of the data, found one that the plan makes. Name another."
    for column, why in _type_clashes([*roles.uses(plan), *made.items()]):
        yield _first_mention(plan.as_written, column) or ("columns", column), why


def which_operand(plan: Plan, column: str) -> str:
    pairs = {name: pair for name, it in plan.derived.items() if (pair := it.difference or it.quotient)}
    doubtful = roles.unsettled(plan)
    open_pairs = [name for name, pair in pairs.items() if doubtful.intersection(pair)]
    name = next((it for it in open_pairs if column in pairs[it]), open_pairs[0])
    first, second = pairs[name]
    return (
        f'expected to be told that "{column}" was fixed before assignment, found that it may be part of the outcome '
        f'"{name}". Put whichever of "{first}" and "{second}" was measured afterwards in `outcomes` under [data].'
    )


def _selection_on_outcomes(plan: Plan, outcomes: set[str]) -> Iterator[Mistake]:
    """Removing units by their outcome biases the effect, and the count of them by arm would unblind the study."""
    telling, of_events = roles.emptied_by_outcome(plan), roles.made_from(plan, roles.event_columns(plan))
    for index, exclusion in enumerate(plan.exclusions):
        repeats = next((it for it in plan.exclusions[index:] if it.repeats in ("keep-first", "drop-crossovers")), None)
        if repeats and of_events.difference(outcomes).intersection(it.column for it in exclusion.when or []):
            why = "A later row's window holds events from after the unit's first exposure, so it would select on them."
            yield ("exclusions", index, "when"), f'expected the rule "{repeats.name}" first. {why} Move that rule up.'
        if exclusion.repeats and not plan.data.unit:
            yield ("exclusions", index, "repeats"), "expected `unit` under [data]. Name the column of unit ids."
        for condition in exclusion.when or []:
            if condition.column in (outcomes if condition.missing is None else telling):
                advice = "Excluding on an outcome biases the effect; give the metric a `cap` instead."
                found = f'found the outcome "{condition.column}"'
                yield ("exclusions", index, "when"), f"expected a column fixed before assignment, {found}. {advice}"
    for name, metric in plan.metrics.items():
        if metric.missing == "drop" and (columns := telling.intersection(metric.needed)):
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
            if rule.timed and not (events.time and plan.data.assigned_at):
                yield place, f"a window needs `assigned_at` under [data] and `time` under [events.{name}]. Add them."
            elif rule.take in ("first", "last") and not events.time:
                yield place, f"the {rule.take} event is found by its time. Add `time` under [events.{name}]."
    if plan.looks and plan.looks.ends and not plan.data.assigned_at:
        yield ("looks", "ends"), "expected `assigned_at` under [data], by which units are enrolled in time. Add it."


def _horizons(plan: Plan) -> Iterator[Mistake]:
    rules = roles.event_rules(plan)
    for name, metric in plan.metrics.items():
        for column in (it for it in roles.inputs(plan, metric.columns) if metric.horizon and it in rules):
            key, rule = ("metrics", name, "horizon"), rules[column]
            if not rule.days:
                why = "Without one, a unit that the log has not followed so far would pass for one with no event."
                yield key, f'expected a window on "{column}", found none. {why} Give it days = {metric.horizon:g}.'
            elif not rule.pre_period and rule.end < (metric.horizon or 0):
                found = f"found {metric.horizon:g}. No later event is seen, so shorten it or lengthen the window."
                yield key, f'expected at most {rule.end:g}, where the window of "{column}" ends, {found}'


def _engine(plan: Plan) -> Iterator[Mistake]:
    data = plan.data
    for place, source in [(("data",), data), *((("events", name), it) for name, it in plan.events.items())]:
        if data.engine == "duckdb" and source.table:
            yield place, 'a `table` needs an engine. Add engine = "sql" or "spark" under [data].'
    if data.ordered:
        return
    unordered = "a query's rows have no order" if data.engine == "duckdb" else "rows have no order in this engine"
    if not data.unit:
        yield ("data", "query" if data.query else "engine"), f"{unordered}, so it needs `unit`. Name the column of ids."
    if plan.targeting and plan.targeting.holdout.path:
        yield ("targeting", "holdout"), f"{unordered}, so no file can follow them. Mark the holdout with a `column`."
    for index, exclusion in enumerate(plan.exclusions):
        if exclusion.repeats in ("keep-first", "drop-crossovers") and not data.assigned_at:
            yield ("exclusions", index, "repeats"), f"{unordered}. Add `assigned_at` under [data], to find the first."
