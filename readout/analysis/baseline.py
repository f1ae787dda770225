"""Baseline characteristics: each covariate's mean and standard deviation, or its levels' counts, by arm."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from readout.data import variables
from readout.data.columns import MISSING_LEVEL
from readout.data.exclusions import REMOVED, REPEAT
from readout.data.units import Units
from readout.errors import DataError
from readout.plan import roles
from readout.plan.schema import Plan
from readout.results.baseline import Baseline, Characteristic
from readout.stats.floors import under, withheld
from readout.stats.moments import Array, Moments

# For a column that the balance gate has not already summed.
MOST_LEVELS = 50
# By column and level, a term's moments by arm.
Summed = Mapping[tuple[str, str | None], Moments]


def baseline(units: Units, summed: Summed, loaded: Mapping[str, int]) -> Baseline:
    """`summed` is what the balance gate took of these units, and `loaded` the arms' sizes before exclusions."""
    plan, design = units.plan, units.plan.design
    if (first := roles.first_exclusion_by_outcome(plan)) is not None:
        # Who is left after it is an outcome, which a blind study must not show by arm.
        units, summed = _reaching(units, first), {}
    named = dict.fromkeys(column for _, column in roles.covariates(plan) if column != plan.data.unit)
    known = {column for column, _ in summed}
    summed = {**summed, **_summed(units, [it for it in named if it not in known and _listable(units, it)])}
    sizes = (next(iter(summed.values())).n if summed else _census(units)[1].sum(0)).astype(int)
    by_column: dict[str, dict[str | None, Moments]] = {column: {} for column in named}
    for (column, level), moments in summed.items():
        by_column.get(column, {})[level] = moments
    clusters = _clusters(units) if design.error_groups else None
    return Baseline(
        units=sizes.tolist(),
        clusters=clusters,
        assigned_clusters=(
            (clusters if sizes.sum() == sum(loaded.values()) else _clusters(_reaching(units, 0)))
            if design.cluster
            else None
        ),
        characteristics=[it for column, terms in by_column.items() for it in _lines(units, column, terms, sizes)],
    )


def _reaching(units: Units, exclusion: int) -> Units:
    """The planned arms' units that no earlier exclusion removed."""
    removed = REMOVED.fill_null(exclusion)
    kept = (removed != REPEAT) & (removed >= exclusion) & units.arm.is_in(units.plan.design.arms)
    return replace(units, frame=units.loaded.filter(kept))


def _census(units: Units) -> tuple[list[Array], Array]:
    cells = units.census(units.plan.design.block, units.plan.design.error_groups)
    return cells.keys, cells.moments[()].n


def _clusters(units: Units) -> list[int]:
    keys, sizes = _census(units)
    return [len(set(keys[-1][arm > 0].tolist()) - {None}) if arm.any() else 0 for arm in sizes.T]


def _listable(units: Units, column: str) -> bool:
    if units.columns.types[column] == "number":
        return True
    with suppress(DataError):  # a column of ids or times, which a subgroup's condition may well read
        return len(units.levels(column)) <= MOST_LEVELS
    return False


def _summed(units: Units, columns: list[str]) -> Summed:
    terms = variables.terms(units, [it for it in columns if units.columns.types[it] == "number"])
    found = units.moments([(it.variable,) for it in terms]).moments if terms else {}
    summed = {(it.column, it.level): found[it.variable,].pooled(0) for it in terms}
    # Counting takes one scan however many the levels, where summing their indicators tests each row against each.
    for column in (it for it in columns if units.columns.types[it] != "number"):
        cells = units.moments([()], units.level(column))
        counts = dict(zip(cells.keys[0], cells.moments[()].n, strict=False))
        sizes = cells.moments[()].n.sum(0)
        for level in units.levels(column):
            summed[column, level] = Moments(np.stack([sizes, *[counts[level]] * 3], -1), np.zeros(1))
    return summed


def _lines(units: Units, column: str, terms: dict[str | None, Moments], sizes: Array) -> Iterator[Characteristic]:
    floor = units.plan.privacy_floor
    counts = {level: np.rint(it.mean[:, 0] * it.n) for level, it in terms.items() if level is not None}
    if None not in terms:
        yield from (
            _levels(units.plan, column, counts, sizes) if terms else [Characteristic(column=column, kind="unlisted")]
        )
        return
    missing, ends = counts.get(MISSING_LEVEL, 0 * sizes), units.profile(column)
    present = sizes - missing
    means, squares = _observed(terms[None], present)
    # Only a column with nothing between its ends reaches Bhatia and Davis's (2000) bound on the variance.
    bound = present * (ends.high - means) * (means - ends.low)
    two_valued = ends.low < ends.high and np.allclose(squares, bound, 1e-9, 1e-9 * (ends.high - ends.low) ** 2)
    high = np.rint(present * (means - ends.low) / (ends.high - ends.low)) if two_valued else present
    if two_valued and (ends.low, ends.high) == (0, 1):
        lines = list(_levels(units.plan, column, {"0": present - high, "1": high} | counts, sizes))
        yield from lines[1:] if [it.level for it in lines[:2]] == ["0", "1"] else lines
        return
    # The mean of a column with two values gives away how many units have each.
    hidden = present.min() < max(floor, 2) or under([high, present - high], floor).any()
    hidden = hidden or (not two_valued and _has_small_segment(units, column))
    deviations = np.sqrt(squares / np.maximum(present - 1, 1))
    numbers: dict[str, Any] = {} if hidden else {"means": means.tolist(), "deviations": deviations.tolist()}
    yield Characteristic(column=column, kind="mean", **numbers)
    if missing.any():
        numbers = {} if under([missing, present], floor).any() else _counted(missing, sizes)
        yield Characteristic(column=column, kind="missing", **numbers)


def _has_small_segment(units: Units, column: str) -> bool:
    """With the other segments' counts, the mean of a few values would give away those that the floor withholds."""
    if units.plan.segments and column in units.plan.segments.columns:
        with suppress(DataError):  # too many levels, which a later stage explains
            units.levels(column)
            return bool(under([*units.counts(units.arm, units.level(column)).values()], units.plan.privacy_floor).any())
    return False


def _observed(filled: Moments, present: Array) -> tuple[Array, Array]:
    """By arm, the mean and the centred sum of squares without the empty cells, which hold the mean of all arms."""
    fill = filled.pooled(0).offset[0]
    gap = filled.offset[:, 0] - fill
    own = gap * filled.n / np.maximum(present, 1)
    squares = filled.squares[:, 0] + (filled.n * gap**2 - present * own**2)
    means = np.where(present == filled.n, filled.mean[:, 0], filled.origin[0] + fill + own)
    # What is left of an exact cancellation is rounding.
    return means, np.where(squares > 1e-13 * filled.n * filled.offset[:, 0] ** 2, squares, 0)


def _levels(plan: Plan, column: str, counts: dict[str, Array], sizes: Array) -> Iterator[Characteristic]:
    levels = sorted(counts, key=lambda level: level == MISSING_LEVEL)
    table = np.array([counts[level] for level in levels])
    hidden, design = withheld(table, plan.privacy_floor), plan.design
    if plan.segments and column in plan.segments.columns:
        # Segments withhold by pairs of arms, and neither list may fill the other's gaps.
        for arm in design.treatments:
            hidden |= withheld(table[:, [design.arms.index(it) for it in (arm, design.control)]], plan.privacy_floor)
    for level in (level for level, gone in zip(levels, hidden, strict=True) if not gone):
        if level == MISSING_LEVEL:
            yield Characteristic(column=column, kind="missing", **_counted(counts[level], sizes))
        else:
            yield Characteristic(column=column, kind="level", level=level, **_counted(counts[level], sizes))
    if hidden.any():
        yield Characteristic(
            column=column, kind="pooled", **({} if hidden.all() else _counted(table[hidden].sum(0), sizes))
        )


def _counted(counts: Array, sizes: Array) -> dict[str, Any]:
    return {"counts": counts.astype(int).tolist(), "shares": (counts / np.maximum(sizes, 1)).tolist()}
