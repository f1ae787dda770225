"""The part that each column plays in a plan, and so how it is read."""

from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from graphlib import TopologicalSorter

from readout.plan.base import Place
from readout.plan.columns import Condition, EventColumn, Events
from readout.plan.schema import Plan
from readout.plan.source import ColumnType
from readout.plan.spellings import time_span


def event_rules(plan: Plan) -> dict[str, EventColumn]:
    return {name: rule for events in plan.events.values() for name, rule in events.columns.items()}


def event_columns(plan: Plan) -> list[str]:
    return [name for events in plan.events.values() for name in events.columns]


def derivation_order(plan: Plan) -> list[str]:
    inputs = {name: [column for column, _ in rule.inputs] for name, rule in plan.derived.items()}
    return [name for name in TopologicalSorter(inputs).static_order() if name in plan.derived]


def outcomes(plan: Plan) -> set[str]:
    """Columns that may have been measured after assignment: those that the plan says were, their makings, and all made
    from them."""
    return _outcomes(plan, lambda operands: operands[:1] if plan.first_defaults else operands)


def unsettled(plan: Plan) -> set[str]:
    """Columns that are outcomes or not, depending on which operand of a change score or a quotient is its baseline."""
    return _outcomes(plan, lambda operands: operands) - _outcomes(plan, lambda _: [])


def _outcomes(plan: Plan, if_unsaid: Callable[[list[str]], list[str]]) -> set[str]:
    rules = event_rules(plan)
    fixed = {name for name, rule in rules.items() if rule.pre_period} - {*plan.data.outcomes}
    found = {*plan.data.outcomes, *rules}
    found |= {column for metric in plan.metrics.values() for column in metric.columns}
    found |= {hypothesis.received for hypothesis in plan.hypotheses.values() if hypothesis.received}
    declared = made_from(plan, plan.data.outcomes)
    for name in (name for name in reversed(derivation_order(plan)) if name in found):
        rule = plan.derived[name]
        operands = [column for column, _ in rule.inputs]
        if (rule.difference or rule.quotient) and fixed.isdisjoint(operands):
            operands = [it for it in operands if it in declared] or if_unsaid(operands)
        found.update(operands)
    return made_from(plan, found - fixed)


def made_from(plan: Plan, columns: Iterable[str]) -> set[str]:
    """These columns, and every derived one that depends on them."""
    found = set(columns)
    for name in derivation_order(plan):
        if any(column in found for column, _ in plan.derived[name].inputs):
            found.add(name)
    return found


def inputs(plan: Plan, names: Iterable[str]) -> list[str]:
    """The columns that these are, or are derived from."""
    seen: dict[str, None] = {}
    pending = list(names)[::-1]
    while pending:
        name = pending.pop()
        if name in plan.derived and name not in seen:
            pending += [column for column, _ in reversed(plan.derived[name].inputs)]
        seen[name] = None
    return [name for name in seen if name not in plan.derived]


def strict_sums(plan: Plan) -> set[str]:
    """Sums of events after assignment, unless a metric says that an empty amount in them is zero."""
    lenient = inputs(plan, (column for it in plan.metrics.values() if it.missing == "zero" for column in it.columns))
    return {name for name, it in event_rules(plan).items() if it.take == "sum" and not it.pre_period} - {*lenient}


def emptied_by_outcome(plan: Plan) -> set[str]:
    """Derived outcomes whose being empty tells of their inputs' values: a zero denominator, or no case that holds."""
    rules = {name: plan.derived[name] for name in outcomes(plan) & plan.derived.keys()}
    telling = [name for name, it in rules.items() if it.quotient or (it.cases and not it.otherwise)]
    return made_from(plan, telling)


def unblinding(plan: Plan, columns: Iterable[str]) -> bool:
    """Whether a count of the rows that meet a test of these columns would be an outcome by arm."""
    named = set(columns)
    return bool(named & outcomes(plan) and named & made_from(plan, [plan.design.arm]))


def covariates(plan: Plan) -> Iterator[tuple[Place, str]]:
    """Each column that must have been fixed before assignment, with where the plan uses it."""
    yield from ((("gates", "balance"), column) for column in plan.gates.balance)
    for name, hypothesis in plan.hypotheses.items():
        yield from ((("hypotheses", name, "adjust"), column) for column in hypothesis.adjust)
        yield from ((("hypotheses", name, "where"), it.column) for it in hypothesis.where or [])
        if hypothesis.interaction:
            yield ("hypotheses", name, "interaction"), hypothesis.interaction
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


def assumed_baselines(plan: Plan) -> list[tuple[Place, str]]:
    """Each use of an `unsettled` column that needs it to have been fixed before assignment."""
    used = list(covariates(plan))
    used += [(("design", key), getattr(plan.design, key)) for key in ("block", "cluster", "cluster_errors")]
    for index, exclusion in enumerate(plan.exclusions):
        used += [(("exclusions", index, "when"), it.column) for it in exclusion.when or [] if it.missing is None]
    doubtful = unsettled(plan)
    return [(place, column) for place, column in used if column in doubtful]


def shown_by_arm(plan: Plan) -> list[str]:
    """The columns of which the gates show something by arm."""
    tested = [it.column for exclusion in plan.exclusions for it in exclusion.when or []]
    return [*(column for _, column in covariates(plan)), *tested, *([plan.design.block] if plan.design.block else [])]


def first_exclusion_by_outcome(plan: Plan) -> int | None:
    """From this rule on, the arms' sizes tell how many have an outcome, and so may tell which way it went."""
    found = outcomes(plan)
    return next(
        (at for at, it in enumerate(plan.exclusions) if any(test.column in found for test in it.when or [])), None
    )


def design_columns(plan: Plan) -> list[str]:
    design = plan.design
    return [name for name in (plan.data.unit, design.arm, design.error_groups, design.block) if name]


def required(plan: Plan) -> list[str]:
    """Columns in which an empty cell halts the study."""
    strict = {column for metric in plan.metrics.values() if metric.missing == "halt" for column in metric.needed}
    lenient = {column for metric in plan.metrics.values() for column in metric.columns} - strict
    names = [*design_columns(plan), *strict]
    names += [name for name, column in plan.columns.items() if column.required and name not in lenient]
    names += [hypothesis.received for hypothesis in plan.hypotheses.values() if hypothesis.received]
    names += [hypothesis.interaction for hypothesis in plan.hypotheses.values() if hypothesis.interaction]
    names += [plan.data.assigned_at] if plan.data.assigned_at else []
    if plan.targeting and plan.targeting.holdout.column:
        names.append(plan.targeting.holdout.column)
    return sorted(set(names))


def binary(plan: Plan) -> list[str]:
    """Columns that may hold only 0 and 1."""
    names = [metric.column for metric in plan.metrics.values() if metric.definition.binary]
    names += [metric.event for metric in plan.metrics.values()]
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
    for hypothesis in plan.hypotheses.values():
        yield from hypothesis.where or []
    for rule in plan.derived.values():
        yield from rule.conditions


def after_the_test(plan: Plan) -> list[Condition]:
    """Holds for a row from after `ends` and the last window, whose arm can have changed no outcome."""
    if not (plan.looks and plan.looks.ends and plan.data.assigned_at and plan.follow_up):
        return []
    last = time_span(plan.looks.ends)[1] + timedelta(plan.follow_up)
    return [Condition(column=plan.data.assigned_at, above=last.isoformat())]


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
    yield from ((name, "auto") for name in plan.data.outcomes)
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
    yield from ((it.of, "number" if it.amount else "auto") for it in events.columns.values() if it.of)
    yield from ((condition.column, condition.column_type) for condition in event_conditions(events))


def to_read_of_events(plan: Plan, events: Events) -> dict[str, ColumnType]:
    return _settled(uses_of_events(plan, events), event_conditions(events))


def named_code(plan: Plan) -> list[str]:
    functions = [source.function for source in (plan.data, *plan.events.values()) if source.function]
    return functions + (plan.targeting.code() if plan.targeting else [])
