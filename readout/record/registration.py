"""Which estimates are post hoc: those whose own rule is not the one that was locked before any result was seen."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

from readout.errors import RecordError
from readout.plan import roles
from readout.plan.schema import Plan
from readout.record.layout import earlier_of
from readout.record.lock import LOCK, Lock
from readout.record.maintenance import FIRST_SUPERSEDED, RESULTS_SEEN
from readout.record.store import Record
from readout.results.estimates import Figure, Result
from readout.results.sections import Sections

# All of a plan that determines an estimate, as plain values. None where the plan has no such estimate.
Rule = Callable[[Plan], Any]
# By the suffix of its id, the keys that concern only an estimate that stands beside a hypothesis's own.
BESIDE = {
    "bootstrap": {"bootstrap"},
    "cuped": {"cuped", "cuped_role"},
    "cace": {"received", "complier_interval"},
    "first_stage": {"received"},
}


def post_hoc(record: Record, sections: Sections) -> dict[str, str]:
    """By id, such as "added by amendment 2"."""
    plans, found = _since_unblinding(record), dict[str, str]()
    if len(plans) > 1:
        for rule, figures in _rules(plans[0][1], sections):
            versions = [(name, rule(plan)) for name, plan in plans]
            if (registered := versions[0][1]) != versions[-1][1]:
                last = [name for (_, old), (name, new) in pairwise(versions) if old != new][-1]
                found |= dict.fromkeys((it.id for it in figures), f"{'changed' if registered else 'added'} by {last}")
    return found


def _since_unblinding(record: Record) -> list[tuple[str, Plan]]:
    """The last plan that was locked blind, and each one after it with what locked it."""
    late = [it for it in record.entries if it.seen in RESULTS_SEEN]
    if not (late and (lock := record.lock)):
        return []
    by_revision = {it.revision: it.plan for it in earlier_of(record)} | {record.revision: lock.locked_plan}
    if late[0].supersedes:
        with suppress(RecordError, KeyError):
            by_revision[0] = record.typed(FIRST_SUPERSEDED + LOCK, Lock).locked_plan
    since = sorted(number for number in by_revision if number >= late[0].revision - 1)
    return [(f"amendment {it - 1}" if it > 1 else "the new start", by_revision[it]) for it in since]


def _rules(registered: Plan, sections: Sections) -> Iterable[tuple[Rule, Iterable[Figure]]]:
    def figures(*results: Result | None) -> list[Figure]:
        return [figure for it in results if it for figure in it.every(Figure)]

    effects = sections.effects
    for effect in effects.hypotheses if effects else ():
        for figure in figures(effect):
            part = figure.id.removeprefix(f"{effect.hypothesis}.")
            yield partial(_hypothesis, registered, effect.hypothesis, part), [figure]
    for figure in figures(*effects.arms, *(effects.trends or ())) if effects else ():
        yield partial(_metric, figure.metric), [figure]
    for test in sections.segments.interactions if sections.segments else ():
        for metric in {it.effect.metric for it in test.segments}:
            yield partial(_segment, metric, test.dimension), figures(test)
    yield _targeting, figures(sections.selection, sections.holdout, sections.card)
    yield partial(_decision, registered), [it for it in figures(sections.decision) if it.id.startswith("decision.")]


def _columns(plan: Plan, names: Iterable[str | None]) -> dict[str, Any]:
    """How the plan makes these columns."""
    found: dict[str, Any] = {}
    for name in filter(None, names):
        if rule := plan.derived.get(name):
            found |= {name: rule} | _columns(plan, (column for column, _ in rule.inputs))
        for events in (it for it in plan.events.values() if name in it.columns):
            found[name] = events.columns[name], events.unit, events.time, events.same_day
    return found


def _metric(name: str, plan: Plan) -> Any:
    """With the units and the level, which every estimate shares."""
    if not (metric := plan.metrics.get(name)):
        return None
    tests = [test for it in plan.exclusions for test in it.when or []] + (metric.among or [])
    columns = _columns(plan, [*metric.columns, *roles.design_columns(plan), *(it.column for it in tests)])
    units = plan.data.unit, plan.data.assigned_at, [(it.when, it.repeats) for it in plan.exclusions]
    return metric.model_dump(exclude={"money"}), columns, units, plan.design, plan.looks, plan.alpha


def _hypothesis(registered: Plan, name: str, part: str, plan: Plan) -> Any:
    if not (it := plan.hypotheses.get(name)):
        return None
    others = {key for keys in BESIDE.values() for key in keys} - BESIDE.get(part, set())
    columns = _columns(plan, [*it.covariates, *(getattr(it, key) for key in {"cuped", "received"} - others)])
    # A family that gains a member only asks more of the others. One that loses a member asks less.
    family = plan.families.get(it.family), set(plan.family(it.family)) & set(registered.family(it.family))
    drawn = (plan.seed, plan.bootstrap) if part == "bootstrap" or it.method == "randomization" else None
    rebalanced = plan.gates.balance if part == "adjusted" else None
    return it.model_dump(exclude=others), it.covariates, columns, family, drawn, rebalanced, _metric(it.metric, plan)


def _segment(metric: str, dimension: str, plan: Plan) -> Any:
    if not ((cuts := plan.segments) and metric in cuts.metrics and dimension in cuts.columns):
        return None
    keys = cuts.model_dump(exclude={"metric", "dimensions", "exploratory"})
    columns = _columns(plan, [dimension, cuts.cuped, *cuts.adjust])
    return keys, dimension in cuts.exploratory, columns, _metric(metric, plan)


def _targeting(plan: Plan) -> Any:
    if not (it := plan.targeting):
        return None
    keys = it.model_dump(exclude={"audience": True, "card": {"approver", "assumptions"}})
    return keys, plan.seed, plan.decision, _columns(plan, it.covariates), _metric(it.metric, plan)


def _decision(registered: Plan, plan: Plan) -> Any:
    return plan.decision, [_hypothesis(registered, name, "", plan) for name in plan.deciding.values()]
