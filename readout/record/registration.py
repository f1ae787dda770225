"""Which estimates are post hoc: those whose own rule is not the one that was locked before any result was seen."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

from readout.errors import RecordError
from readout.plan import roles
from readout.plan.schema import Plan
from readout.record.layout import file_of, folders_of
from readout.record.lock import LOCK, Lock
from readout.record.maintenance import FACT_KEYS, RESULTS_SEEN, SOURCE_KEYS
from readout.record.store import SUPERSEDED, Record
from readout.results.estimates import Figure, Result
from readout.results.gates import DataIdentity
from readout.results.sections import Sections

# The locked files that no source runs.
NO_SOURCE = re.compile(r"plan\.md|conftest\.py|test_[^/]*\.py|[^/]*_test\.py")
# By the suffix of its id, the keys that concern only an estimate that stands beside a hypothesis's own.
BESIDE = {
    "bootstrap": {"bootstrap"},
    "cuped": {"cuped", "cuped_role"},
    "cace": {"received", "complier_interval"},
    "first_stage": {"received"},
}
# In the details of the ledger's entry for the gates.
LOOKED_AT = "looked_at"
AFTER_A_LOOK = "retrospective, planned after a quick look at these units"


@dataclass(frozen=True)
class _Version:
    """One look under one lock."""

    name: str
    """Of what locked it."""
    late: bool
    look: int
    lock: Lock
    digests: dict[tuple[str, str], str]
    """Of the recorded data, by table and column."""
    altered: dict[tuple[str, str], str] = field(default_factory=dict)
    """The digests that a change to a source's keys or code has altered since the last blind lock."""

    @property
    def plan(self) -> Plan:
        return self.lock.locked_plan


# All that determines an estimate, as plain values. None where the plan has no such estimate.
Rule = Callable[[_Version], Any]


def post_hoc(record: Record, sections: Sections) -> dict[str, str]:
    """By id, such as "added by amendment 2"."""
    versions = _since_unblinding(record)
    found = dict.fromkeys(sections.figures() if looked_at(record) else (), AFTER_A_LOOK)
    if len(versions) > 1:
        for rule, figures in _rules(versions[0].plan, sections):
            rules = [(it.name, rule(it)) for it in versions]
            if (registered := rules[0][1]) != rules[-1][1]:
                last = [name for (_, old), (name, new) in pairwise(rules) if old != new][-1]
                found |= dict.fromkeys((it.id for it in figures), f"{'changed' if registered else 'added'} by {last}")
    return found


def looked_at(record: Record) -> bool:
    """Whether the recorded units are ones that a quick look had seen."""
    return any(it.details and it.details.get(LOOKED_AT) and it.revision == record.revision for it in record.entries)


def locked_plans(record: Record) -> list[Plan]:
    """Every one that this release can read, with those of superseded ledgers."""
    plans = []
    for version in _every_version(record):
        with suppress(RecordError):
            plans.append(version.plan)
    return plans


def _every_version(record: Record) -> list[_Version]:
    numbers = [int(match[1]) for name in record.hashes if (match := re.fullmatch(rf"{SUPERSEDED}(\d+)/{LOCK}", name))]
    homes = [*(f"{SUPERSEDED}{it}/" for it in sorted(numbers)), ""]
    return [it for home in homes for it in _versions(record, home)]


def _since_unblinding(record: Record) -> list[_Version]:
    """The last version that was locked blind, and each one after it. A new start clears nothing."""
    if not (any(it.seen in RESULTS_SEEN for it in record.entries) and record.lock):
        return []
    versions = _every_version(record)
    first_late = next((at for at, it in enumerate(versions) if it.late), 0)
    return list(_with_altered_columns(versions[max(first_late - 1, 0) :]))


def _versions(record: Record, home: str) -> Iterator[_Version]:
    """Of one ledger, oldest first. A damaged one has only its last lock to give."""
    for folder, written in (folders_of(record.entries_in(home)) or {"": []}).items():
        revision, look = (written[0].revision, written[0].look) if written else (1, 1)
        name = f"amendment {revision - 1}" if revision > 1 else "the new start"
        name += " of a superseded ledger" if home else ""
        with suppress(RecordError, KeyError):
            lock, data = record.typed(home + folder + LOCK, Lock), home + folder + file_of("data")
            tables = record.typed(data, DataIdentity).tables if data in record.hashes else {}
            digests = {(table, column): digest for table, it in tables.items() for column, digest in it.columns.items()}
            yield _Version(name, any(it.seen in RESULTS_SEEN for it in written), look, lock, digests)


def _with_altered_columns(versions: list[_Version]) -> Iterator[_Version]:
    """A source is judged by the values that it gives, so a moved file or tidied code changes no rule."""
    last, altered = None, dict[tuple[str, str], str]()
    for it in versions:
        if it.digests:
            if last and _source_changed(last, it):
                altered = altered | {key: new for key, new in it.digests.items() if last.digests.get(key, new) != new}
            altered = {key: new for key, new in altered.items() if it.digests.get(key) != versions[0].digests.get(key)}
            last = it
        yield replace(it, altered=altered)


def _source_changed(old: _Version, new: _Version) -> bool:
    files = old.lock.changed_files(new.lock.files, new.lock.syntax)
    runs_code = any(it.function or it.query for it in (new.plan.data, *new.plan.events.values()))
    if runs_code and not all(map(NO_SOURCE.fullmatch, files)):
        return True
    # A new look moves every digest, and its export may well have a new name.
    keys = [key for key, _, _ in old.lock.changed_keys(new.plan)] if new.look <= old.look else []
    return any(SOURCE_KEYS.fullmatch(key) or FACT_KEYS.fullmatch(key) for key in keys)


def _rules(registered: Plan, sections: Sections) -> Iterable[tuple[Rule, Iterable[Figure]]]:
    def figures(*results: Result | None) -> list[Figure]:
        return [figure for it in results if it for figure in it.every(Figure)]

    effects, of_decision = sections.effects, figures(sections.decision)
    for effect in effects.hypotheses if effects else ():
        # The decision holds some of a hypothesis's figures, such as its bounds.
        deciding = [it for it in of_decision if it.id.startswith(f"{effect.hypothesis}.")]
        for figure in figures(effect) + deciding:
            part = figure.id.removeprefix(f"{effect.hypothesis}.")
            yield partial(_hypothesis, registered, effect.hypothesis, part), [figure]
    for figure in figures(*effects.arms, *(effects.trends or ())) if effects else ():
        yield partial(_metric, figure.metric), [figure]
    for test in sections.segments.interactions if sections.segments else ():
        for metric in {it.effect.metric for it in test.segments}:
            yield partial(_segment, metric, test.dimension), figures(test)
    yield _targeting, figures(sections.selection, sections.holdout, sections.card)
    yield partial(_decision, registered), [it for it in of_decision if it.id.startswith("decision.")]


def _columns(version: _Version, names: Iterable[str | None]) -> dict[str, Any]:
    """How the plan reads and makes these columns."""
    plan, found = version.plan, dict[str, Any]()
    for name in filter(None, names):
        if digest := version.altered.get(("data", name)):
            found[name] = digest
        if rule := plan.derived.get(name):
            found |= {name: rule} | _columns(version, (column for column, _ in rule.inputs))
        for table, events in plan.events.items():
            if name in events.columns:
                altered = {key: it for key, it in version.altered.items() if key[0] == f"events.{table}"}
                found[name] = events.columns[name], events.unit, events.time, events.same_day, altered
    return found


def _metric(name: str, version: _Version) -> Any:
    """With the units and the level, which every estimate shares."""
    plan = version.plan
    if not (metric := plan.metrics.get(name)):
        return None
    tests = [test for it in plan.exclusions for test in it.when or []] + (metric.among or [])
    columns = _columns(
        version, [*metric.columns, *roles.design_columns(plan), plan.data.assigned_at, *(it.column for it in tests)]
    )
    units = plan.data.unit, plan.data.assigned_at, [(it.when, it.repeats) for it in plan.exclusions]
    return metric.model_dump(exclude={"money"}), columns, units, plan.design, plan.looks, plan.alpha


def _hypothesis(registered: Plan, name: str, part: str, version: _Version) -> Any:
    plan = version.plan
    if not (it := plan.hypotheses.get(name)):
        return None
    others = {key for keys in BESIDE.values() for key in keys} - BESIDE.get(part, set())
    cuts = [it.interaction, *(test.column for test in it.where or [])]
    columns = _columns(version, [*it.covariates, *cuts, *(getattr(it, key) for key in {"cuped", "received"} - others)])
    # A family that gains a member only asks more of the others. One that loses a member asks less.
    family = plan.families.get(it.family), set(plan.family(it.family)) & set(registered.family(it.family))
    drawn = (plan.seed, plan.bootstrap) if part == "bootstrap" or it.method == "randomization" else None
    rebalanced = plan.gates.balance if part == "adjusted" else None
    return it.model_dump(exclude=others), it.covariates, columns, family, drawn, rebalanced, _metric(it.metric, version)


def _segment(metric: str, dimension: str, version: _Version) -> Any:
    plan = version.plan
    if not ((cuts := plan.segments) and metric in cuts.metrics and dimension in cuts.columns):
        return None
    keys = cuts.model_dump(exclude={"metric", "dimensions", "exploratory"})
    columns = _columns(version, [dimension, cuts.cuped, *cuts.adjust])
    return keys, dimension in cuts.exploratory, columns, _metric(metric, version)


def _targeting(version: _Version) -> Any:
    plan = version.plan
    if not (it := plan.targeting):
        return None
    keys = it.model_dump(exclude={"audience": True, "card": {"approver", "assumptions"}})
    return keys, plan.seed, plan.decision, _columns(version, it.covariates), _metric(it.metric, version)


def _decision(registered: Plan, version: _Version) -> Any:
    plan = version.plan
    return plan.decision, [_hypothesis(registered, name, "", version) for name in plan.deciding.values()]
