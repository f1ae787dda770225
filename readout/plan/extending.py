"""`extends`: which of a team's shared tables a plan takes, and how they are merged under its own."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from readout.errors import closest, nearest
from readout.plan import roles
from readout.plan.base import Mistake, Place, as_list, unquoted_time
from readout.plan.code import local_file
from readout.plan.inference import Design
from readout.plan.methods import MethodName, obstacle
from readout.plan.schema import Plan

Tables = dict[str, Any]
OWN_KEYS = (
    "title",
    "seed",
    "question",
    "retrospective",
    "record",
    "abandoned",
    "deviations",
    "targeting",
    "rehearsal",
    "looked_at",
)
# Their entries come in only where the study has a use for them.
ON_DEMAND = ("metrics", "events", "derived", "columns", "families")
# An entry with its key is a new definition, and inherits nothing from a shared one of the same name.
DEFINING = {"metrics": "kind", "hypotheses": "metric", "columns": "take"}
# Inline tables that are one value.
WHOLE = ("allocation", "contrast", "cost", "where", "among", "cap", "cap_quantile")
# Begins the reason for going without a shared hypothesis, where nobody chose to.
UNFIT = "it cannot be tested here, since"
ORIGINS = ("path", "function", "table", "query")
# By table, keys that outdate shared ones: a plan that names any on the left inherits none on the right.
OUTDATING: dict[str, list[tuple[Sequence[str], Sequence[str]]]] = {
    "data": [(ORIGINS, (*ORIGINS, "sha256", "url", "sheet"))],
    "events": [(ORIGINS, (*ORIGINS, "sha256", "url", "sheet", "complete_from", "complete_through"))],
    "design": [(("allocation",), ("arms", "block_allocation"))],
    "display": [(("unit",), ("units",))],
    "metrics": [(("cap", "cap_quantile"), ("cap", "cap_quantile"))],
    "hypotheses": [(("treatment", "contrast"), ("treatment", "versus", "contrast"))],
}


@dataclass(frozen=True)
class Layer:
    """A plan's file, or one that it extends."""

    file: Path
    text: str
    tables: Tables


def _table(tables: object, *keys: str) -> Tables:
    """The table at this place, or an empty one. Whatever else stands there is for validation to report."""
    for key in keys:
        tables = tables.get(key) if isinstance(tables, dict) else None
    return tables if isinstance(tables, dict) else {}


def _sources(tables: Tables) -> Iterator[tuple[Place, Tables]]:
    yield ("data",), _table(tables, "data")
    yield from ((("events", name), _table(tables, "events", name)) for name in _table(tables, "events"))


def _rule_names(rules: object) -> list[str]:
    return [str(_table(rule).get("name")) for rule in as_list(rules or [])]


def rebased(given: Tables, folder: Path, home: str) -> Tables:
    """As JSON values, with paths that lead from the plan's `folder`. `home` leads from there to the shared file's."""
    tables: Tables = json.loads(json.dumps(given, default=lambda it: str(unquoted_time(it))))
    for _, source in _sources(tables):
        for key in (key for key in ("path", "query") if isinstance(source.get(key), str) and source[key].isprintable()):
            long = posixpath.join(home, source[key].replace("\\", "/"))
            short = posixpath.normpath(long)
            # After a symbolic link, ".." does not lead back.
            source[key] = short if (folder / short).resolve() == (folder / long).resolve() else long
    return tables


def overlaid(under: Any, over: Any, place: tuple[str, ...] = ()) -> Any:
    """Tables merge key by key, and exclusions by name. Any other value replaces the one under it."""
    if place == ("exclusions",) and isinstance(under, list) and isinstance(over, list):
        return [
            rule for rule, name in zip(under, _rule_names(under), strict=True) if name not in _rule_names(over)
        ] + over
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    section, named = (place or ("",))[0], len(place) % 2 == 0
    entry = len(place) > 1 and named
    if entry and (section == "derived" or DEFINING.get(place[-2]) in over):
        return over
    if place and place[-1] in WHOLE and len(place) == {"design": 2, "decision": 2, "events": 5}.get(section, 3):
        return over
    if len(place) == (1 if section in ("data", "design", "display") else 2):
        outdated = {key for keys, old in OUTDATING.get(section, []) if over.keys() & keys for key in old}
        under = {key: it for key, it in under.items() if key not in outdated}
    return under | {key: overlaid(under.get(key), it, (*place, key)) for key, it in over.items()}


def _treatments(tables: Tables) -> list[str]:
    try:
        return Design.model_validate(tables.get("design")).treatments
    except ValidationError:
        return []


def _copies(name: str, hypothesis: Tables, treatments: list[str]) -> Tables:
    """A shared hypothesis that names no arm is tested for each treatment."""
    if not hypothesis or not treatments or hypothesis.keys() & {"treatment", "contrast"}:
        return {name: hypothesis}
    return {f"{name}_{arm}" if len(treatments) > 1 else name: hypothesis | {"treatment": arm} for arm in treatments}


def merged(own: Tables, inherited: Tables) -> Tables:
    """The whole plan. It depends on no file, so a lock that holds `inherited` fixes it."""
    tables: Tables = overlaid(inherited, own)
    if shared := _table(inherited, "hypotheses").keys() & _table(tables, "hypotheses").keys():
        found = {name: it for name, it in tables["hypotheses"].items() if name not in shared}
        treatments = _treatments(tables)
        for name in sorted(shared):
            if isinstance(it := tables["hypotheses"][name], dict):
                for key, copy in _copies(name, it, treatments).items():
                    found[key] = overlaid(copy, found[key], ("hypotheses", key)) if key in found else copy
            else:
                found[name] = it
        tables["hypotheses"] = found
    # A plan may say where its copy of a shared table is, and then read none of it.
    if idle := [name for name, it in _table(inherited, "events").items() if not it]:
        tables["events"] = {name: it for name, it in _table(tables, "events").items() if name not in idle}
    notes = [f'This study goes without the shared "{name}": {why}' for name, why in _table(tables, "without").items()]
    if notes and isinstance(stated := tables.get("limitations", []), list):
        tables["limitations"] = stated + [f"{note.rstrip('.')}." for note in sorted(notes)]
    return tables


def inherited_by(own: Tables, shared: Tables) -> Tables:
    """The part of the shared tables that this plan uses and can apply."""
    waived = _table(shared, "without") | _table(own, "without")
    inherited = _used(own, shared, waived)
    try:
        plan = Plan.of(merged(own, inherited))
    except ValidationError:  # a mistake is no reason to go without: it is reported
        return inherited
    names = sorted(_table(inherited, "hypotheses").keys() - _table(own, "hypotheses").keys())
    unfit = {name: f"{UNFIT} {why}" for name in names if (why := _why_unfit(plan, name, inherited))}
    return overlaid(_used(own, shared, waived | unfit), {"without": unfit}) if unfit else inherited


def _shape(own: Tables, inherited: Tables) -> Plan | None:
    """The plan but for its events, which are still being chosen. None where it has a mistake."""
    with suppress(ValidationError):
        return Plan.of({key: it for key, it in merged(own, inherited).items() if key != "events"})
    return None


def _used(own: Tables, shared: Tables, waived: Tables) -> Tables:
    def pick(entries: Tables, names: set[str]) -> Tables:
        return {name: it for name, it in entries.items() if name in names and name not in waived}

    taken = {key: it for key, it in shared.items() if key not in ON_DEMAND or not isinstance(it, dict)}
    if hypotheses := _table(shared, "hypotheses"):
        taken["hypotheses"] = pick(hypotheses, set(hypotheses))
    if isinstance(rules := shared.get("exclusions"), list):
        taken["exclusions"] = [it for it, name in zip(rules, _rule_names(rules), strict=True) if name not in waived]
    tables = merged(own, taken)
    tests = [_table(it) for it in _table(tables, "hypotheses").values()]
    users = [*tests, *(_table(tables, key) for key in ("segments", "decision", "targeting"))]
    metrics = {str(name) for it in users for name in as_list(it.get("metric", []))}
    # A misspelled name brings in the nearest one, for the error to suggest.
    known = _table(shared, "metrics") | _table(own, "metrics")
    metrics |= {closest(name, known) or name for name in metrics - known.keys()}
    families = {str(it.get("family", "none" if "harm_margin" in it else "primary")) for it in tests}
    for key, names in {"metrics": metrics, "families": families}.items():
        if entries := {it: shared[key][it] for it in _table(shared, key) if it in names or it in _table(own, key)}:
            taken[key] = entries
    made = {*_table(own, "derived"), *(name for _, it in _sources(own) for name in _table(it, "columns"))}
    columns = set(_table(own, "columns"))
    while True:
        for key, names in {"derived": columns - made, "columns": columns}.items():
            if entries := pick(_table(shared, key), names):
                taken[key] = entries
        plan = _shape(own, taken)
        if not plan or columns >= (needed := {name for name, _ in roles.uses(plan)}):
            break
        columns |= needed
    for name in _table(shared, "events"):
        events, own_columns = _table(shared, "events", name), _table(own, "events", name, "columns")
        picked = pick(_table(events, "columns"), (columns - made) | own_columns.keys())
        if picked or own_columns:
            taken["events"] = _table(taken, "events") | {name: events | {"columns": picked}}
        elif name in _table(own, "events"):
            taken["events"] = _table(taken, "events") | {name: {}}
    return taken


def _why_unfit(plan: Plan, name: str, inherited: Tables) -> str | None:
    """Why this study's design rules out a shared hypothesis."""
    copies = _copies(name, _table(inherited, "hypotheses", name), plan.design.treatments)
    it = plan.hypotheses[next(iter(copies))]
    if not (metric := plan.metrics.get(it.metric)) or not it.treatment:
        return None
    if absent := [arm for arm in it.arms if arm not in plan.design.arms]:
        return f'it has no arm "{absent[0]}"'
    situation = plan.situation(it.metric, adjusted=it.adjusted)
    if all(obstacle(method, situation) for method in get_args(MethodName)):
        return f"its design allows no test of {metric.a_kind}"
    rules = [rule for column in roles.inputs(plan, metric.columns) if (rule := roles.event_rules(plan).get(column))]
    if rules and not plan.data.unit:
        return "it has no ids by which to find a unit's events"
    if any(rule.timed for rule in rules) and not plan.data.assigned_at:
        return "it has no times of assignment for a window to start from"
    return None


def misplaced(shared: Tables) -> Iterator[Mistake]:
    """A shared file's keys that belong to one study."""
    for key in (key for key in OWN_KEYS if key in shared):
        yield (key,), f"expected only what studies can share, found `{key}`. Move it to each study's own plan."


def mistakes(layers: Sequence[Layer], shared: Tables, tables: Tables) -> Iterator[Mistake]:
    """Those that only the files as a chain can show."""
    names = [
        *_rule_names(shared.get("exclusions")),
        *(it for _, source in _sources(shared) for it in _table(source, "columns")),
    ]
    names += [name for key in ("hypotheses", "derived", "columns") for name in _table(shared, key)]
    for name in _table(layers[0].tables, "without").keys() - names:
        yield (
            ("without", name),
            f'expected a shared hypothesis, exclusion or column, found "{name}". {nearest(name, names)}',
        )
    for place, source in _sources(tables):
        layer, _ = origin(layers, tables, (*place, "function"))
        if (
            isinstance(function := source.get("function"), str)
            and function.replace(":", ".").replace(".", "").isidentifier()
        ):
            here, there = (local_file(function, it.file.parent.resolve()) for it in (layers[0], layer))
            if here != there:
                found = f"found one beside {layer.file.name}" if there else "found one beside the plan that hides it"
                yield (
                    (*place, "function"),
                    f"expected an installed module, {found}. Install it, or name `function` in the plan.",
                )


def _depth(node: Any, place: Place) -> int:
    """How much of a place exists in these tables."""
    for depth, key in enumerate(place):
        if not (key in node if isinstance(node, dict) else isinstance(node, list) and key in range(len(node))):
            return depth
        node = node[key]
    return len(place)


def origin(layers: Sequence[Layer], tables: Tables, place: Place) -> tuple[Layer, Place]:
    """The file that gave the merged `tables` their value at a place, and the place in that file."""
    candidates = []
    for layer in layers:
        spellings = [place]
        match place:
            case ("exclusions", int(at), *rest):
                name, names = _rule_names(tables["exclusions"])[at], _rule_names(layer.tables.get("exclusions"))
                back = len(names) - len(tables["exclusions"]) + at if layer is layers[0] else -1
                found = back if back >= 0 else names.index(name) if name in names else None
                spellings = [] if found is None else [("exclusions", found, *rest)]
            case ("hypotheses", str(name), *rest):
                stems = [name.removesuffix(f"_{arm}") for arm in _treatments(tables)]
                spellings += [("hypotheses", stem, *rest) for stem in stems]
        candidates += [(layer, it) for it in spellings]
    stated = _depth(tables, place)
    return max(candidates, key=lambda it: min(_depth(it[0].tables, it[1]), stated))
