"""The gates, which read no outcome by arm."""

from collections.abc import Iterator
from dataclasses import replace

import narwhals as nw
import numpy as np

from readout.analysis.balance import balance
from readout.analysis.baseline import baseline
from readout.analysis.enrolment import enrolment
from readout.analysis.flow import event_counts, flow
from readout.data.exclusions import IMMATURE, REMOVED, REPEAT, planned_arm
from readout.data.units import Units
from readout.errors import closest, listed
from readout.plan import roles
from readout.plan.spellings import same_cells
from readout.results.gates import Check, Crossovers, Gates, SampleRatio
from readout.stats.sample_ratio import sample_ratio_by_block


def gates(units: Units, needed: int | None, *, described: bool = True) -> Gates:
    """`needed` is the fewest units on which results may be recorded. `described` adds the baseline table."""
    plan, arms, enrolled = units.plan, units.plan.design.arms, units.enrolled
    counts = units.counts(units.arm, REMOVED, excluded_too=True)
    rows = sum(counts.values())
    repeats = sum(counts.pop(key) for key in list(counts) if key[1] == REPEAT)
    loaded = {arm: sum(count for (found, _), count in counts.items() if found == arm) for arm in arms}
    sizes = list(_sizes(units, rows, needed))
    growing = any(check.waiting for check in sizes)
    # A planned arm must be in the look that is due. Any other is a fault as soon as it has enrolled.
    present = dict.fromkeys(
        arm for arm, removed in counts if removed is None or (removed == IMMATURE and (growing or arm not in arms))
    )
    identity, crossovers = _identity(enrolled)
    found = [*sizes, _arms(units, list(present), growing), *identity, *_cells(units, growing), *_levels(enrolled)]
    result = Gates(
        rows=rows,
        loaded=loaded,
        arms={arm: counts.get((arm, None), 0) for arm in arms},
        checks=found,
        flow=[],
        repeats=repeats or None,
        crossovers=crossovers,
        enrolment=enrolment(units),
    )
    if unsound(result):
        return result
    # Until the sample is complete this is read again and again, which only the anytime test allows.
    ratio, check = _sample_ratio_gate(units, anytime=bool(result.failed or plan.looks))
    compared = enrolled if growing else units
    differences, joint, summed = balance(compared) if plan.gates.balance else (None, None, {})
    later = {"sample_ratio": ratio, "balance": differences, "joint_balance": joint}
    table = {"baseline": baseline(compared, summed, loaded) if described else None}
    accounts = {"flow": list(flow(units, counts, loaded)), "events": list(event_counts(units)) or None}
    return result.model_copy(update={"checks": found + check} | later | table | accounts)


def unsound(found: Gates) -> bool:
    """Whether a gate on the rows themselves failed, so that no test between the arms is taken."""
    return any(it.key == "arms" or not (it.waiting or it.key == "sample-ratio") for it in found.failed)


def _check(key: str, faults: int, found: str, waiting: bool = False, public: str | None = None) -> Check:
    if not faults:
        return Check(key=key, faults=0)
    return Check(key=key, faults=faults, found=found, public=public, waiting=waiting or None)


def _sizes(units: Units, rows: int, needed: int | None) -> Iterator[Check]:
    if planned := units.plan.gates.rows:
        yield _check("rows", abs(rows - planned), f"{rows:,} rows", waiting=rows < planned)
    reach = {log.where: log.through or 0 for log in units.assembled.logs.values() if log.events.follow_up}
    shortest = f" ({min(reach, key=reach.__getitem__)} reaches least far)" if len(reach) > 1 else ""
    if needed is not None:
        mature = f" whose windows have ended{shortest}" if units.enrolled is not units else ""
        yield _check("size", max(needed - units.size, 0), f"{units.size:,} of {needed:,} units{mature}", waiting=True)
    if units.plan.follow_up:
        count, _ = units.enrolled.offenders({"open": nw.col("_unfinished")})["open"]
        found = f"{count:,} units whose window ends after the events do, or after `complete_through`{shortest}"
        yield _check("windows", 0 if units.plan.looks and units.size else count, found, waiting=True)


def _arms(units: Units, present: list[str | None], growing: bool) -> Check:
    planned = units.plan.design.arms
    absent = [arm for arm in planned if arm not in present]
    strange = [arm for arm in present if arm not in planned and arm is not None]
    found = f"{listed(arm for arm in present if arm is not None) or 'no rows'}"
    lacking = f", with no rows for {listed(absent)}" if absent else ""
    public = f"values that are no planned arm ({len(strange):,} different){lacking}" if strange else None
    return _check("arms", len(absent) + len(strange), found + lacking, growing and not strange, public)


def _identity(units: Units) -> tuple[list[Check], Crossovers | None]:
    plan, design, checks = units.plan, units.plan.design, []
    crossed, ids = 0, 0
    if unit := plan.data.unit:
        repeated = units.repeats(unit)
        if repeated or units.assembled.repeated:
            crossed, ids = replace(units, frame=units.loaded).spread_over(unit, planned_arm(plan, units.columns))
        too_many = crossed > plan.gates.max_crossover * ids
        checks.append(_check("unique", repeated, f"{repeated:,} ids with more than one row"))
        checks.append(_check("one-arm", crossed * too_many, f"{crossed:,} ids in more than one arm, of {ids:,}"))
    if design.cluster:
        broken = _broken_clusters(units)
        checks.append(_check("whole-clusters", broken, f"{broken:,} clusters that span arms or blocks"))
    return checks, Crossovers(units=crossed, among=ids) if crossed else None


def _broken_clusters(units: Units) -> int:
    """Those in several arms or blocks."""
    *_, cluster, _arm, _size = units.crosstab(units.plan.design.block, units.plan.design.cluster).drop_null().columns
    return int((cluster.value_counts().field("counts").to_numpy() > 1).sum())


def _cells(units: Units, growing: bool) -> Iterator[Check]:
    plan, columns = units.plan, units.columns
    # The gates on the design also read the units whose windows are open.
    among = dict.fromkeys(roles.required(plan), units) | dict.fromkeys(roles.design_columns(plan), units.enrolled)
    empty = {name: count for name, it in among.items() if (count := it.profile(name).missing)}
    found = ", ".join(f'{count:,} empty in "{name}"' for name, count in empty.items())
    yield _check("complete", sum(empty.values()), found, waiting=growing and empty.keys() <= roles.outcomes(plan))
    tests = {f"binary:{name}": (~columns[name].is_in([0.0, 1.0]), [name]) for name in roles.binary(plan)}
    for name, column in plan.columns.items():
        beyond = [columns[name] < column.min] if column.min is not None else []
        beyond += [columns[name] > column.max] if column.max is not None else []
        if beyond:
            tests[f"range:{name}"] = nw.any_horizontal(*beyond, ignore_nulls=False), [name]
    for name, metric in plan.metrics.items():
        if metric.time and metric.event:
            time, event = columns[metric.time], columns[metric.event]
            tests[f"times:{name}"] = (time < 0).fill_null(event == 1), metric.columns
    for index, it in enumerate(plan.gates.implications, 1):
        named = [condition.column for condition in it.if_ + it.then]
        tests[f"implication:{index}"] = columns.holds(it.if_) & ~columns.holds(it.then), named
    for key, (count, first) in units.offenders({key: test for key, (test, _) in tests.items()}).items():
        if count and roles.unblinding(plan, tests[key][1]):
            yield _check(key, 1, "rows that break it, whose number would be an outcome by arm")
        else:
            yield _check(key, count, f"{count:,} rows that break it, first data row {(first or 0) + 1:,}")


def _levels(units: Units) -> Iterator[Check]:
    planned = {name: column.levels for name, column in units.plan.columns.items() if column.levels}
    outside = {
        name: ~units.columns.label(name).is_in([cell for level in levels for cell in same_cells(level)])
        for name, levels in planned.items()
    }
    for name, (rows, _) in units.offenders(outside).items():
        if not rows:
            yield _check(f"levels:{name}", 0, "")
        elif roles.unblinding(units.plan, [name]):
            yield _check(f"levels:{name}", 1, "other levels, which would show an outcome by arm")
        else:
            strange = [value for (value,) in units.where(outside[name]).counts(units.columns.label(name))]
            meant = closest(strange[0], planned[name])
            advice = f' (the nearest level is "{meant}")' if meant else ""
            yield _check(
                f"levels:{name}",
                rows,
                f"{listed(strange)} in {rows:,} rows{advice}",
                public=f"other levels in {rows:,} rows",
            )


def _sample_ratio_gate(units: Units, *, anytime: bool) -> tuple[SampleRatio | None, list[Check]]:
    """On all who have enrolled, and on those whom a look takes: later units could hide a mismatch among these."""
    samples = [units.enrolled, *([units] if 0 < units.size < units.enrolled.size else [])]
    tested = [(it.anytime_p_value if anytime else it.p_value, it) for it in map(_sample_ratio, samples) if it]
    if not tested:
        return None, []
    failing = [it for it in tested if it[0] < units.plan.gates.sample_ratio_p]
    p, ratio = (failing or tested)[0]
    counts = ", ".join(f"{arm} {n:,} (expected {ratio.expected[arm]:,.0f})" for arm, n in ratio.counts.items())
    if roles.first_exclusion_by_outcome(units.plan) is not None:
        counts = "the arms' sizes, which an exclusion has made an outcome"
    return ratio, [_check("sample-ratio", int(bool(failing)), f"p = {p:.2g} for {counts}")]


def _sample_ratio(units: Units) -> SampleRatio | None:
    design = units.plan.design
    if design.shares() is None:
        return None
    cells = units.census(design.block, design.cluster)
    sizes = cells.moments[()].n
    blocks, block = np.unique(cells.keys[0] if design.block else np.full(len(sizes), ""), return_inverse=True)
    counts = np.zeros((len(blocks), len(design.arms)))
    np.add.at(counts, block, sizes > 0 if design.cluster else sizes)
    distinct = blocks if design.block_allocation else blocks[:1]
    shares = np.broadcast_to([list((design.shares(label) or {}).values()) for label in distinct], counts.shape)
    chi2, p, anytime = sample_ratio_by_block(counts, shares)
    return SampleRatio(
        counts=dict(zip(design.arms, counts.sum(0).astype(int).tolist(), strict=True)),
        expected=dict(zip(design.arms, (counts.sum(1, keepdims=True) * shares).sum(0).tolist(), strict=True)),
        chi2=float(chi2),
        p_value=float(p),
        anytime_p_value=float(anytime),
    )
