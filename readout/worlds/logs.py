"""A table of events from which a plan makes the columns that were drawn for its units."""

from typing import Any

import numpy as np
import pandas as pd

from readout.errors import PlanError
from readout.plan import roles
from readout.plan.columns import EventColumn, Events, in_words
from readout.plan.schema import Plan
from readout.stats.moments import Array
from readout.worlds import constraints
from readout.worlds.placeholders import START, options


def event_log(plan: Plan, events: Events, rows: pd.DataFrame) -> pd.DataFrame:
    """Rules with one `where` and one start share their events, which lie at that start."""
    types, unit = roles.to_read_of_events(plan, events), events.unit or plan.data.unit or ""
    assigned = rows[plan.data.assigned_at].to_numpy() if plan.data.assigned_at else np.full(len(rows), START)
    kinds: dict[tuple[float, str], dict[str, EventColumn]] = {}
    for name, rule in events.columns.items():
        kinds.setdefault((rule.start, in_words(rule.where or [])), {})[name] = rule
    parts, made = [], dict[tuple[float, str], Array]()
    # A rule that starts earlier, or has no `where`, comes later, since it also counts other rules' events.
    for (start, words), columns in sorted(kinds.items(), reverse=True):
        end = min(it.end for it in columns.values())
        counted = sum(it for (since, other), it in made.items() if since < end and words in ("", other))
        needs = [_events_for(rule, rows[name], counted) for name, rule in columns.items()]
        made[start, words] = count = np.max(needs, axis=0).clip(0).astype(np.int64)
        owner = np.repeat(np.arange(len(rows)), count)
        part = pd.DataFrame(_template(plan, events, types, words), index=range(len(owner)))
        part[unit], days = rows[plan.data.unit].to_numpy()[owner], np.full(len(owner), start)
        for name, rule in sorted(columns.items(), key=lambda it: it[1].take == "sum"):
            values = rows[name].to_numpy()[owner]
            if rule.take == "days-to-first":
                days = np.nan_to_num(values, nan=start).clip(start, end - 1e-3)
            elif rule.take == "distinct" and rule.of not in (events.time, unit):
                part[rule.of] = (np.arange(len(owner)) % np.nan_to_num(values).clip(1)).astype(float)
            elif rule.amount:
                part[rule.of] = values / count[owner] if rule.take == "sum" else values
        if events.time:
            part[events.time] = assigned[owner] + (days * 86_400).round().astype("timedelta64[s]")
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


def _events_for(rule: EventColumn, values: "pd.Series[float]", counted: Array | int) -> Array:
    """How many more events each unit needs for this value, beside those that it has already."""
    filled = values.fillna(0).to_numpy()
    if rule.take in ("count", "any"):
        return filled - counted
    return filled if rule.take == "distinct" else filled != 0 if rule.take == "sum" else values.notna().to_numpy()


def _template(plan: Plan, events: Events, types: dict[str, Any], words: str) -> dict[str, Any]:
    """Cells for an event that meets the `where` of these words, and as few others as can be."""
    wheres = {in_words(rule.where): rule.where for rule in events.columns.values() if rule.where}
    conditions, rng = [it for where in wheres.values() for it in where], np.random.default_rng(0)
    choices = {it.column: options(it.column, types[it.column], conditions) for it in conditions}
    tries = pd.DataFrame({name: it.take(rng.integers(0, len(it), 2_000)) for name, it in choices.items()})
    summed = {it.of for it in events.columns.values() if it.take == "sum"}
    cells: dict[str, Any] = {it.of: 0.0 if it.of in summed else np.nan for it in events.columns.values() if it.of}
    if not wheres:
        return cells
    plain = plan.model_copy(update={"derived": {}})
    met = {key: constraints.holding(plain, tries, where) for key, where in wheres.items()}
    if words and not met[words].any():
        remedy = "Check that its conditions can all hold at once."
        raise PlanError.at("[events]", expected=f"an event where {words}", found="none to simulate", remedy=remedy)
    best = int(np.argmax(met.get(words, 0) * (len(met) + 1) - np.sum(list(met.values()), axis=0)))
    return cells | {name: tries[name].iloc[best] for name in choices}
