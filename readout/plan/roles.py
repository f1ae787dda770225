"""The part that each column plays in a plan, and so how it is read."""

from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter

from readout.plan.base import Place
from readout.plan.columns import Condition, Events
from readout.plan.schema import Plan
from readout.plan.source import ColumnType


def event_columns(plan: Plan) -> list[str]:
    return [name for events in plan.events.values() for name in events.columns]


def derivation_order(plan: Plan) -> list[str]:
    inputs = {name: [column for column, _ in rule.inputs] for name, rule in plan.derived.items()}
    return [name for name in TopologicalSorter(inputs).static_order() if name in plan.derived]


def outcomes(plan: Plan) -> set[str]:
    """Columns measured after assignment: those that the plan says are, their makings, and all made from them."""
    found = {*plan.data.outcomes, *event_columns(plan)}
    found |= {column for metric in plan.metrics.values() for column in metric.columns}
    found |= {hypothesis.received for hypothesis in plan.hypotheses.values() if hypothesis.received}
    order = derivation_order(plan)
    for name in reversed(order):
        rule = plan.derived[name]
        # A gain score is an outcome minus a baseline, and the baseline stays a covariate.
        if name in found:
            inputs = [column for column, _ in rule.inputs]
            found.update(inputs[:1] if rule.difference or rule.quotient else inputs)
    return made_from(plan, found)


def made_from(plan: Plan, columns: Iterable[str]) -> set[str]:
    """These columns, and every derived one that depends on them."""
    found = set(columns)
    for name in derivation_order(plan):
        if any(column in found for column, _ in plan.derived[name].inputs):
            found.add(name)
    return found


def emptied_by_outcome(plan: Plan) -> set[str]:
    """Derived outcomes whose being empty tells of their inputs' values: a zero denominator, or no case that holds."""
    rules = {name: plan.derived[name] for name in outcomes(plan) & plan.derived.keys()}
    return made_from(plan, (name for name, it in rules.items() if it.quotient or (it.cases and not it.otherwise)))


def unblinding(plan: Plan, columns: Iterable[str]) -> bool:
    """Whether a count of the rows that meet a test of these columns would be an outcome by arm."""
    named = set(columns)
    return bool(named & outcomes(plan) and named & made_from(plan, [plan.design.arm]))


def covariates(plan: Plan) -> Iterator[tuple[Place, str]]:
    """Each column that must have been fixed before assignment, with where the plan uses it."""
    yield from ((("gates", "balance"), column) for column in plan.gates.balance)
    for name, hypothesis in plan.hypotheses.items():
        yield from ((("hypotheses", name, "adjust"), column) for column in hypothesis.adjust)
        if hypothesis.cuped:
            yield ("hypotheses", name, "cuped"), hypothesis.cuped
    if plan.segments:
        yield from ((("segments", "adjust"), column) for column in plan.segments.adjust)
        if plan.segments.cuped:
            yield ("segments", "cuped"), plan.segments.cuped
        yield from ((("segments", "dimensions"), column) for column in plan.segments.dimensions)
        yield from ((("segments", "exploratory"), column) for column in plan.segments.exploratory)
    if plan.targeting:
        yield from ((("targeting", "features"), column) for column in plan.targeting.covariates)


def design_columns(plan: Plan) -> list[str]:
    design = plan.design
    return [name for name in (plan.data.unit, design.arm, design.error_groups, design.block) if name]


def required(plan: Plan) -> list[str]:
    """Columns in which an empty cell halts the study."""
    strict = {column for metric in plan.metrics.values() if metric.missing == "halt" for column in metric.columns}
    lenient = {column for metric in plan.metrics.values() for column in metric.columns} - strict
    names = [*design_columns(plan), *strict]
    names += [name for name, column in plan.columns.items() if column.required and name not in lenient]
    names += [hypothesis.received for hypothesis in plan.hypotheses.values() if hypothesis.received]
    names += [plan.data.assigned_at] if plan.data.assigned_at else []
    if plan.targeting and plan.targeting.holdout.column:
        names.append(plan.targeting.holdout.column)
    return sorted(set(names))


def binary(plan: Plan) -> list[str]:
    """Columns that may hold only 0 and 1."""
    names = [metric.column for metric in plan.metrics.values() if metric.definition.binary]
    # Any function of means but a plain one needs to know who the compliers are.
    names += [
        it.received
        for it in plan.hypotheses.values()
        if plan.first_defaults or (it.metric in plan.metrics and not plan.metrics[it.metric].definition.unit_average)
    ]
    names += [plan.targeting.holdout.column] if plan.targeting else []
    return sorted({name for name in names if name})


def conditions(plan: Plan) -> Iterator[Condition]:
    for exclusion in plan.exclusions:
        yield from exclusion.when or []
    for implication in plan.gates.implications:
        yield from implication.if_ + implication.then
    for metric in plan.metrics.values():
        yield from metric.among or []
    for rule in plan.derived.values():
        yield from rule.conditions


def event_conditions(events: Events) -> list[Condition]:
    return [condition for column in events.columns.values() for condition in column.where or []]


def uses(plan: Plan) -> Iterator[tuple[str, ColumnType]]:
    """Each use of a column of the unit table, with the type that it needs."""
    yield from ((name, "text") for name in design_columns(plan))
    if plan.data.assigned_at:
        yield plan.data.assigned_at, "time"
    yield from ((name, "number") for metric in plan.metrics.values() for name in metric.columns)
    yield from ((name, "number") for name in binary(plan))
    yield from ((it.received, "number") for it in plan.hypotheses.values() if it.received)
    yield from ((it.cuped, "number") for it in (*plan.hypotheses.values(), plan.segments) if it and it.cuped)
    for name, column in plan.columns.items():
        yield name, column.type
        if column.min is not None or column.max is not None:
            yield name, "number"
    yield from ((condition.column, condition.column_type) for condition in conditions(plan))
    yield from (use for rule in plan.derived.values() for use in rule.inputs)
    yield from ((name, "auto") for _, name in covariates(plan))
    if plan.targeting and (truth := plan.targeting.truth):
        yield truth.effect, "number"
        if truth.type:
            yield truth.type, "text"


def _settled(needs: Iterator[tuple[str, ColumnType]], tests: Iterable[Condition]) -> dict[str, ColumnType]:
    types: dict[str, ColumnType] = {}
    for name, needed in needs:
        if types.get(name, "auto") == "auto":
            types[name] = needed
    dated: dict[str, ColumnType] = {it.column: "time" for it in tests if it.names_times and types[it.column] == "auto"}
    return dict(sorted((types | dated).items()))


def to_read(plan: Plan) -> dict[str, ColumnType]:
    """The columns to take from the unit table's source."""
    made = {*plan.derived, *event_columns(plan)}
    types = _settled(uses(plan), conditions(plan))
    # Documented levels are matched exactly, so they are read as text unless a number is needed.
    documented = {name for name, column in plan.columns.items() if column.levels and types[name] == "auto"}
    return {name: "text" if name in documented else kind for name, kind in types.items() if name not in made}


def uses_of_events(plan: Plan, events: Events) -> Iterator[tuple[str, ColumnType]]:
    yield events.unit or plan.data.unit or "", "text"
    if events.time:
        yield events.time, "time"
    yield from ((column.of, "number") for column in events.columns.values() if column.of)
    yield from ((condition.column, condition.column_type) for condition in event_conditions(events))


def to_read_of_events(plan: Plan, events: Events) -> dict[str, ColumnType]:
    return _settled(uses_of_events(plan, events), event_conditions(events))


def named_code(plan: Plan) -> list[str]:
    sources = [plan.data, *plan.events.values()]
    return [source.function for source in sources if source.function] + (
        plan.targeting.code() if plan.targeting else []
    )
