"""Marks each row with the reason, if any, for which it is not analysed."""

from collections.abc import Collection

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


def steps_without(plan: Plan, names: Collection[str]) -> int:
    """How many exclusions come before the first that tests one of these columns."""
    tests = [any(it.column in names for it in rule.when or []) for rule in plan.exclusions]
    return [*tests, True].index(True)


def excluded(plan: Plan, frame: Frame, columns: Columns, steps: range, *, repeated: bool) -> Frame:
    """Apply the exclusions at these places in the plan. `repeated` is whether any id has several rows."""
    unit = columns.aliases.get(plan.data.unit or "", "")
    has_id, rules = ~nw.col(unit).is_null(), plan.exclusions
    # After this step, one row stands for each id.
    settling = next((index for index, it in enumerate(rules) if it.repeats), len(rules) - 1)
    # Conditions in a row are applied in one step, since DuckDB plans a long chain of steps slowly.
    reasons = []
    for index in steps:
        if when := rules[index].when:
            reasons.append(nw.when(columns.holds(when)).then(nw.lit(index, nw.Int32())))
            if index == steps[-1] or not rules[index + 1].when:
                frame, reasons = frame.with_columns(_removed=nw.coalesce(REMOVED, *reasons)), []
        elif repeated and rules[index].repeats == "drop-all":
            counted = _during_the_test(plan, columns, REMOVED.is_null()).cast(nw.Int32)
            frame = marked(frame, has_id & (counted.sum().over(unit) > 1), index)
        elif repeated and rules[index].repeats == "drop-crossovers":
            arm = planned_arm(plan, columns)
            frame = marked(frame, has_id & (arm.min().over(unit) != arm.max().over(unit)), index)
        if repeated and index == settling:
            # With no rule for repeats, the rows that remain are left for the gate on ids to find.
            may_go = has_id if rules[index].repeats else has_id & ~REMOVED.is_null()
            frame = _with_repeats(frame, unit, _first_to_last(plan, columns), may_go)
    return frame


def _with_repeats(frame: Frame, unit: str, order: list[str], may_go: nw.Expr) -> Frame:
    """How often a unit came back is an outcome, so it is counted once, by the row that lasted longest."""
    frame = frame.with_columns(_lasted=-1 * REMOVED.fill_null(LATE))
    frame = frame.with_columns(_first=nw.col(unit).is_first_distinct().over(order_by=["_lasted", *order]))
    removed = nw.when(may_go & ~nw.col("_first")).then(nw.lit(REPEAT, nw.Int32())).otherwise(REMOVED)
    return frame.with_columns(_removed=removed).drop("_lasted", "_first")


def planned_arm(plan: Plan, columns: Columns) -> nw.Expr:
    """The arm, or nothing where it is not one of the plan's, or is of a rollout after the test."""
    arm = columns[plan.design.arm]
    return nw.when(_during_the_test(plan, columns, arm.is_in(plan.design.arms))).then(arm)


def _during_the_test(plan: Plan, columns: Columns, test: nw.Expr) -> nw.Expr:
    after = roles.after_the_test(plan)
    return test & ~columns.holds(after).fill_null(False) if after else test


def _first_to_last(plan: Plan, columns: Columns) -> list[str]:
    """By time and then by position. Where rows have no position, their cells break a tie."""
    time = [columns.aliases[plan.data.assigned_at]] if plan.data.assigned_at else []
    return [*time, "_row"] if plan.data.ordered else [*time, *(it for it in columns.aliases.values() if it not in time)]
