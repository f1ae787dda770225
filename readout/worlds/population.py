"""A population that follows a plan's assumptions, with each unit's potential outcomes under every arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from readout.data.historical import read_historical
from readout.errors import PlanError
from readout.plan import roles
from readout.plan.rehearsal import Assumed, Rehearsal
from readout.plan.schema import Plan
from readout.plan.source import ColumnType
from readout.stats.moments import Array
from readout.worlds import constraints
from readout.worlds.assumed_columns import AssumedColumn, shape_of
from readout.worlds.event_times import EventTimes
from readout.worlds.placeholders import in_shares, subgroup_columns, with_placeholders

# Round numbers, so that round rates are met exactly. The larger is for rates and effects too fine for the smaller.
SIZE, FINE_SIZE = 100_000, 1_000_000
FEWEST_HITS, FEWEST_CHANGED = 200, 25
SHAPES = {"binary": 0, "count": 1}


def as_simulated(plan: Plan) -> Plan:
    """The plan without the derivation of any column that [rehearsal] speaks of directly."""
    stated = {*(plan.rehearsal.columns if plan.rehearsal else ())}
    stated |= {time for event, (time, _) in timed_events(plan).items() if event in stated}
    return plan.model_copy(update={"derived": {name: it for name, it in plan.derived.items() if name not in stated}})


def timed_events(plan: Plan) -> dict[str, tuple[str, float]]:
    """By the `event` of a time-to-event metric, its time and its longest horizon."""
    metrics = sorted(plan.metrics.values(), key=lambda it: it.horizon or 0)
    return {it.event: (it.time, it.horizon) for it in metrics if it.event and it.time and it.horizon}


def named_blocks(plan: Plan, stated: Rehearsal) -> dict[str, float]:
    """Each block's weight, where the plan gives its blocks names."""
    if isinstance(stated.blocks, dict):
        return stated.blocks
    documented = plan.columns.get(plan.design.block or "")
    return dict.fromkeys((documented and documented.levels) or plan.design.block_allocation, 1.0)


def column_types(plan: Plan) -> dict[str, ColumnType]:
    events: dict[str, ColumnType] = dict.fromkeys(roles.event_columns(plan), "number")
    return roles.to_read(plan) | events


def earlier_rows(plan: Plan, folder: Path, data_folders: Sequence[Path]) -> pd.DataFrame | None:
    """Without the columns that the plan describes itself, and with the derived ones that it plants an effect in."""
    if not (plan.rehearsal and plan.rehearsal.earlier):
        return None
    ours = {plan.design.arm, plan.data.unit, *(name for name, it in plan.rehearsal.columns.items() if it.described)}
    wanted = {name: kind for name, kind in column_types(plan).items() if name not in ours}
    rows = read_historical(plan, plan.rehearsal.earlier, folder, data_folders, wanted)
    moved = [name for name in plan.derived if name not in (*as_simulated(plan).derived, *ours)]
    ready = [name for name in moved if set(roles.inputs(plan, [name])) <= set(rows)]
    return rows.assign(**{name: constraints.column(plan, rows, name) for name in ready})


@dataclass(frozen=True)
class Population:
    plan: Plan
    arms: dict[str, pd.DataFrame]
    """The same units under each arm."""
    clusters: Array | None
    blocks: Array | None
    """Each unit's group in the earlier file, numbered from 0, where that has them."""
    distinct: int
    """How many of the units are not copies."""
    placeholders: list[str]
    """The columns of which nothing is assumed."""
    notes: list[str]

    @property
    def control(self) -> pd.DataFrame:
        return self.arms[self.plan.design.control]

    @classmethod
    def of(cls, plan: Plan, stated: Rehearsal, earlier: pd.DataFrame | None, size: int = SIZE) -> "Population":
        design, rng = plan.design, np.random.default_rng([plan.seed, 0])
        size = FINE_SIZE if _too_fine(plan, stated, earlier) else size
        given = pd.DataFrame(index=range(size)) if earlier is None else earlier
        copies = -(-size // len(given))
        rows = pd.concat([given] * copies, ignore_index=True)
        groups = [_numbered(given, name, copies) for name in (design.cluster, design.block)]
        # One data set gets real ids, clusters and blocks later. Until then rules only need the columns to exist.
        rows = rows.assign(**dict.fromkeys(roles.design_columns(plan), "1") | {design.arm: design.control})
        shares, types = {name: it.shares for name, it in stated.columns.items() if it.shares}, column_types(plan)
        splitting = [*subgroup_columns(plan), *(name for it in stated.columns.values() for name in it.interaction)]
        if design.block in roles.inputs(plan, splitting) and (named := named_blocks(plan, stated)):
            shares[design.block or ""] = named
        rows = rows.assign(**{name: in_shares(name, types[name], it, len(rows), rng) for name, it in shares.items()})
        described = [name for name, it in stated.columns.items() if it.described and not it.shares]
        timed = {event: it for event, it in timed_events(plan).items() if event in described}
        rows = rows.drop(columns=[time for time, _ in timed.values()], errors="ignore")
        made = (*rows, *described, *(time for time, _ in timed.values()))
        rest = {name: kind for name, kind in types.items() if name not in made}
        partners = {other for it in stated.columns.values() for other in it.correlation}
        rest |= {name: "number" for name, kind in rest.items() if name in partners}
        early = roles.inputs(plan, [*partners, *splitting])
        last = [name for name in roles.event_columns(plan) if name in rest and name not in (*early, *stated.columns)]
        rows = with_placeholders(plan, rows, {name: kind for name, kind in rest.items() if name not in last}, rng)
        for column in sorted((AssumedColumn(plan, it, stated.columns[it]) for it in described), key=_drawing_order):
            name = column.name
            linked = {other: it.correlation[name] for other, it in stated.columns.items() if name in it.correlation}
            linked |= column.it.correlation
            ready = {other: it for other, it in linked.items() if set(roles.inputs(plan, [other])) <= set(rows)}
            rows[name] = column.drawn(rows, ready, rng)
            if name in timed:
                happens, order = rows[name].to_numpy(), rng.random(len(rows))
                _record(plan, rows, name, EventTimes.exponential(happens, column.it.censored, timed[name][1], order))
        for name in last:
            rows[name] = AssumedColumn(plan, name, Assumed()).placeholder(rows, rng)
        priority, like = rng.random(len(rows)), _first_alike(plan, stated)
        arms = {design.control: rows}
        arms |= {
            arm: _treated(plan, stated, rows, arm, priority, last) for arm in design.treatments if like[arm] == arm
        }
        for name, it in stated.columns.items():
            if it.missing:
                absent = rng.permutation(len(rows)) < it.missing * len(rows)
                arms = {arm: frame.assign(**{name: frame[name].mask(absent)}) for arm, frame in arms.items()}
        kept, notes = _sound(plan, arms)
        if not kept.all():
            arms = {arm: frame[kept].reset_index(drop=True) for arm, frame in arms.items()}
        arms = {arm: arms[like[arm]].assign(**{design.arm: arm}) for arm in design.arms}
        clusters, blocks = (None if it is None else np.unique(it[kept], return_inverse=True)[1] for it in groups)
        return cls(plan, arms, clusters, blocks, round(kept.sum() / copies), list(rest), notes)


def _too_fine(plan: Plan, stated: Rehearsal, earlier: pd.DataFrame | None) -> bool:
    for name, it in stated.columns.items():
        rate = it.rate
        if earlier is not None and name in earlier and name in roles.binary(plan):
            rate = float(earlier[name].mean())
        changes = [abs(it.change(it.size(arm) or 0, rate or 0)) for arm in plan.design.treatments if it.mean is None]
        if rate and (rate * SIZE < FEWEST_HITS or any(0 < change * SIZE < FEWEST_CHANGED for change in changes)):
            return True
    return False


def _numbered(given: pd.DataFrame, name: str | None, copies: int) -> Array | None:
    if name not in given:
        return None
    codes, labels = pd.factorize(given[name], use_na_sentinel=False)
    return np.asarray((np.arange(copies)[:, None] * len(labels) + codes).ravel())


def _drawing_order(column: AssumedColumn) -> tuple[bool, float, int, float]:
    """Covariates first. Then the widest step of a funnel, since each is drawn within those before it.

    A column with no `rate` comes after those with one, and takes the rate that they leave it.
    """
    shape, it = shape_of(column.plan, column.name, column.it), column.it
    size = (it.mean or 0) if shape == "count" else 0
    return column.name in roles.outcomes(column.plan), 1 if it.rate is None else -it.rate, SHAPES.get(shape, 2), size


def _first_alike(plan: Plan, stated: Rehearsal) -> dict[str, str]:
    """For each arm, the first in which every column is the same. Arms that are alike share their work and memory."""
    design, first = plan.design, dict[tuple[float | None, ...], str]()
    read = {it.column for it in roles.conditions(plan)} | set(roles.inputs(plan, plan.derived))
    if design.arm in read:
        return {arm: arm for arm in design.arms}
    changes = {arm: tuple(it.size(arm) for it in stated.columns.values()) for arm in design.treatments}
    return {design.control: design.control} | {arm: first.setdefault(it, arm) for arm, it in changes.items()}


def _treated(
    plan: Plan, stated: Rehearsal, rows: pd.DataFrame, arm: str, priority: Array, last: list[str]
) -> pd.DataFrame:
    """0/1 columns move first and the widest of them first, since only their rates under a treatment are stated."""
    rows = rows.assign(**{plan.design.arm: arm})
    times = {time for event, (time, _) in timed_events(plan).items() if event in stated.columns}
    moving = [name for name in sorted(roles.outcomes(plan) - times) if name in rows and rows[name].dtype.kind == "f"]
    known, events = set(rows.columns) - set(moving), roles.event_columns(plan)

    def place(name: str) -> tuple[bool, int, float]:
        shape = shape_of(plan, name, stated.columns.get(name, Assumed()))
        return name in last, SHAPES.get(shape, 2), -float((rows[name].abs() > 0).mean())

    for at, name in enumerate(sorted(moving, key=place)):
        column = AssumedColumn(plan, name, stated.columns.get(name, Assumed()))
        if column.it.hazard_ratio is not None:
            _record(plan, rows, name, _at_hazard_ratio(column, rows, arm, priority))
        # Columns of events change in the same units first, so that their overlap grows with them.
        elif (moved := column.treated(rows, known, arm, np.roll(priority, -1 if name in events else at))) is not None:
            rows[name] = moved
        known.add(name)
    return rows


def _at_hazard_ratio(column: AssumedColumn, rows: pd.DataFrame, arm: str, priority: Array) -> EventTimes:
    name, horizon = timed_events(column.plan)[column.name]
    time, event = (rows[it].to_numpy(float, copy=True) for it in (name, column.name))
    # An earlier file's follow-up past the horizon is kept.
    end = float(np.nanmax(time, initial=horizon))
    for units, size in column.strata(rows, arm):
        if size:
            moved = EventTimes(time[units], event[units], end).at_hazard_ratio(np.exp(size), priority[units])
            time[units], event[units] = moved.time, moved.event
    return EventTimes(time, event, end)


def _record(plan: Plan, rows: pd.DataFrame, event: str, times: EventTimes) -> None:
    """A time that is taken from a table of events is empty where there is no event."""
    name = timed_events(plan)[event][0]
    empty = (times.event != 1) & (name in roles.event_columns(plan))
    rows[name], rows[event] = np.where(empty, np.nan, times.time), times.event


def _sound(plan: Plan, arms: dict[str, pd.DataFrame]) -> tuple[Array, list[str]]:
    """The units that no exclusion removes and that pass the gates, in every arm."""
    kept, notes = np.ones(len(arms[plan.design.control]), bool), []
    for rule in constraints.of_plan(plan):
        lost = kept & np.any([constraints.breaking(plan, rows, [rule]) for rows in arms.values()], axis=0)
        kept &= ~lost
        what = rule.words if rule.excludes else f'the gate "{rule.words}"'
        if kept.mean() < 0.02:
            remedy = "State the columns that it reads under [rehearsal.columns], with values that pass it."
            raise PlanError.at("[rehearsal]", expected=f"units that pass {what}", found="almost none", remedy=remedy)
        if lost.mean() >= 0.001:
            notes.append(f"{lost.mean():.1%} of the simulated units were left out for {what}.")
    return kept, notes
