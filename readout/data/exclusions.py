"""Marks each row with the reason, if any, for which it is not analysed."""

import narwhals as nw

from readout.data.columns import Columns
from readout.data.engines import Frame
from readout.plan import roles
from readout.plan.schema import Plan

# In `_removed`, beside an exclusion's index: a removed row of an id that another row stands for.
REPEAT = -1
# A unit that no exclusion removes, but which came after enrolment ended, or whose windows are still open at a look.
LATE, IMMATURE = 1_000_001, 1_000_002
REMOVED = nw.col("_removed")


def marked(frame: Frame, applies: nw.Expr, reason: int) -> Frame:
    """A row keeps the first reason that applies to it."""
    frame = frame.with_columns(_applies=applies & REMOVED.is_null())
    removed = nw.when("_applies").then(nw.lit(reason, nw.Int32())).otherwise(REMOVED)
    return frame.with_columns(_removed=removed).drop("_applies")


def excluded(plan: Plan, frame: Frame, columns: Columns, *, repeated: bool) -> Frame:
    """Apply the plan's exclusions in order. `repeated` is whether any id has several rows."""
    unit = columns.aliases.get(plan.data.unit or "", "")
    has_id, remains = ~nw.col(unit).is_null(), REMOVED.is_null().cast(nw.Int32)
    order = _first_to_last(plan, columns)
    for index, exclusion in enumerate(plan.exclusions):
        if exclusion.when:
            frame = marked(frame, columns.holds(exclusion.when), index)
        elif repeated and exclusion.repeats == "drop-all":
            frame = marked(frame, has_id & (remains.sum().over(unit) > 1), index)
        elif repeated:
            applies = remains.cum_sum().over(unit, order_by=order) > 1
            if exclusion.repeats == "drop-crossovers":
                arm = planned_arm(plan, columns)
                applies |= arm.min().over(unit) != arm.max().over(unit)
            frame = marked(frame, has_id & applies, index)
    if not repeated:
        return frame
    # How often a unit came back is an outcome, so it is counted once, by the row that lasted longest.
    frame = frame.with_columns(_lasted=-1 * REMOVED.fill_null(LATE), _one=nw.lit(1))
    frame = frame.with_columns(_place=nw.col("_one").cum_sum().over(unit, order_by=["_lasted", *order]))
    is_repeat = has_id & (nw.col("_place") > 1) & ~REMOVED.is_null()
    removed = nw.when(is_repeat).then(nw.lit(REPEAT, nw.Int32())).otherwise(REMOVED)
    return frame.with_columns(_removed=removed).drop("_lasted", "_one", "_place")


def planned_arm(plan: Plan, columns: Columns) -> nw.Expr:
    """The arm, or nothing where it is not one of the plan's, or is of a rollout after the test."""
    arm, after = columns[plan.design.arm], roles.after_the_test(plan)
    planned = arm.is_in(plan.design.arms)
    return nw.when(planned & ~columns.holds(after).fill_null(False) if after else planned).then(arm)


def _first_to_last(plan: Plan, columns: Columns) -> list[str]:
    """By time and then by position. Where rows have no position, their cells break a tie."""
    time = [columns.aliases[plan.data.assigned_at]] if plan.data.assigned_at else []
    return [*time, "_row"] if plan.data.ordered else [*time, *(it for it in columns.aliases.values() if it not in time)]
