"""The units by period, for an effect over time: by week of enrolment, or with their windows cut short."""

from collections.abc import Sequence
from dataclasses import replace

import narwhals as nw

from readout.data.assembly import derived
from readout.data.columns import Columns
from readout.data.engines import Frame
from readout.data.units import Units
from readout.plan import roles

# No column of a plan has an empty name.
PERIOD = ""


def _with_period(units: Units, frame: Frame, needed: Sequence[str], most: int) -> Units:
    """`frame` numbers its periods in `_period`. Other columns than the needed ones are left out of every scan."""
    plan, columns = units.plan, units.columns
    names = [*roles.design_columns(plan), *needed]
    kept = Columns({it: columns.aliases[it] for it in names} | {PERIOD: "_period"}, columns.types | {PERIOD: "text"})
    return replace(units, columns=kept, frame=frame.with_columns(nw.col("_period").cast(nw.String)), most=most)


def by_week(units: Units, needed: Sequence[str], first_day: int) -> Units:
    week = ((units.enrolment_day - first_day) / 7).floor().cast(nw.Int64)
    return _with_period(units, units.frame.with_columns(_period=week), needed, units.size)


def cut_short(units: Units, needed: Sequence[str], days: Sequence[float]) -> Units:
    """Each unit once for each of these days, with the needed columns made from its events before that day."""
    plan, frame, columns = units.plan, units.frame, units.columns
    sources = roles.inputs(plan, needed)
    rules = {name: it for name, it in roles.event_rules(plan).items() if name in sources and not it.pre_period}
    for log in units.assembled.logs.values():
        shorter = {
            f"{columns.aliases[name]}_by{at}": it.model_copy(update={"days": [it.start, min(it.end, day)]})
            for name, it in rules.items()
            for at, day in enumerate(days)
            if name in log.events.columns and day < it.end
        }
        if shorter:
            frame = log.added_again(frame, shorter)
    used = {*roles.design_columns(plan), *needed, *sources}
    stored = units.engine.stored(frame.drop(alias for name, alias in columns.aliases.items() if name not in used))
    copies = [
        stored.with_columns(
            **{columns.aliases[name]: f"{columns.aliases[name]}_by{at}" for name, it in rules.items() if day < it.end},
            _period=nw.lit(at),
        )
        for at, day in enumerate(days)
    ]
    on_the_way = [name for name in plan.derived if not roles.made_from(plan, [name]).isdisjoint(needed)]
    stacked = derived(plan, nw.concat(copies), columns.copy(), on_the_way)
    return _with_period(units, stacked, needed, units.size)
