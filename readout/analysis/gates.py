"""The gates, which read no outcome by arm."""

from collections.abc import Iterator
from dataclasses import replace

import narwhals as nw
import numpy as np

from readout.analysis.balance import balance
from readout.data.summing import Variable
from readout.data.units import Units
from readout.errors import closest, listed
from readout.plan import roles
from readout.plan.spellings import same_cells
from readout.results.gates import Check, Gates, Removal, SampleRatio
from readout.stats.attrition import design_effect, equal_rates, equal_rates_by_block
from readout.stats.sample_ratio import sample_ratio_by_block


def gates(units: Units, needed: int | None) -> Gates:
    """`needed` is the fewest units on which results may be recorded."""
    plan, arms = units.plan, units.plan.design.arms
    flow = units.counts(units.arm, nw.col("_removed"), excluded_too=True)
    kept = {arm: count for (arm, removed), count in flow.items() if removed is None}
    rows = sum(flow.values())
    loaded = {arm: sum(count for (found, _), count in flow.items() if found == arm) for arm in arms}
    sizes = list(_sizes(units, rows, needed))
    growing = any(check.waiting for check in sizes)
    found = [*sizes, _arms(units, kept, growing), *_identity(units), *_cells(units, growing), *_levels(units)]
    result = Gates(rows=rows, loaded=loaded, arms={arm: kept.get(arm, 0) for arm in arms}, checks=found, flow=[])
    if unsound(result):
        return result
    ratio = _sample_ratio(units)
    if ratio:
        # Until the sample is complete this is read again and again, which only the anytime test allows.
        p = ratio.anytime_p_value if result.failed or plan.looks else ratio.p_value
        counts = ", ".join(f"{arm} {n:,} (expected {ratio.expected[arm]:,.0f})" for arm, n in ratio.counts.items())
        found.append(_check("sample-ratio", int(p < plan.gates.sample_ratio_p), f"p = {p:.2g} for {counts}"))
    differences, joint = balance(units) if plan.gates.balance else (None, None)
    later = {"sample_ratio": ratio, "balance": differences, "joint_balance": joint}
    return result.model_copy(update={"checks": found, "flow": list(_flow(units, flow, loaded))} | later)


def unsound(found: Gates) -> bool:
    """Whether a gate on the rows themselves failed, so that no test between the arms is taken."""
    return any(it.key == "arms" or not (it.waiting or it.key == "sample-ratio") for it in found.failed)


def _check(key: str, faults: int, found: str, waiting: bool = False) -> Check:
    return Check(key=key, faults=faults, found=found, waiting=waiting or None) if faults else Check(key=key, faults=0)


def _sizes(units: Units, rows: int, needed: int | None) -> Iterator[Check]:
    if planned := units.plan.gates.rows:
        yield _check("rows", abs(rows - planned), f"{rows:,} rows", waiting=rows < planned)
    if needed:
        yield _check("size", max(needed - units.size, 0), f"{units.size:,} of {needed:,} units", waiting=True)
    if any(rule.days for events in units.plan.events.values() for rule in events.columns.values()):
        count, _ = units.offenders({"open": nw.col("_unfinished")})["open"]
        found = f"{count:,} units whose window ends after the last event, or after `complete_through`"
        yield _check("windows", count, found, waiting=True)


def _arms(units: Units, kept: dict[str | None, int], growing: bool) -> Check:
    planned = units.plan.design.arms
    absent = [arm for arm in planned if arm not in kept]
    strange = [arm for arm in kept if arm not in planned and arm is not None]
    found = f"{listed(arm for arm in kept if arm is not None) or 'no rows'}"
    found += f", with no rows for {listed(absent)}" if absent else ""
    return _check("arms", len(absent) + len(strange), found, waiting=growing and not strange)


def _identity(units: Units) -> Iterator[Check]:
    plan, design = units.plan, units.plan.design
    if unit := plan.data.unit:
        repeated = units.repeats(unit)
        crossed = units.spread_over(unit, design.arm) if repeated else 0
        yield _check("unique", repeated, f"{repeated:,} ids with more than one row")
        yield _check("one-arm", crossed, f"{crossed:,} ids in more than one arm")
    if design.cluster:
        broken = sum(units.spread_over(design.cluster, other) for other in (design.arm, design.block) if other)
        yield _check("whole-clusters", broken, f"{broken:,} clusters that span arms or blocks")


def _cells(units: Units, growing: bool) -> Iterator[Check]:
    plan, columns = units.plan, units.columns
    empty = {name: count for name in roles.required(plan) if (count := units.profile(name).missing)}
    found = ", ".join(f'{count:,} empty in "{name}"' for name, count in empty.items())
    yield _check("complete", sum(empty.values()), found, waiting=growing and empty.keys() <= roles.outcomes(plan))
    tests = {f"binary:{name}": (~columns[name].is_in([0.0, 1.0]), [name]) for name in roles.binary(plan)}
    for name, column in plan.columns.items():
        beyond = [columns[name] < column.min] if column.min is not None else []
        beyond += [columns[name] > column.max] if column.max is not None else []
        if beyond:
            tests[f"range:{name}"] = nw.any_horizontal(*beyond, ignore_nulls=False), [name]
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
            yield _check(f"levels:{name}", rows, f"{listed(strange)} in {rows:,} rows{advice}")


def _sample_ratio(units: Units) -> SampleRatio | None:
    design = units.plan.design
    if design.shares() is None:
        return None
    cells = units.census(design.block, design.cluster)
    sizes = cells.moments[()].n
    blocks, block = np.unique(cells.keys[0] if design.block else np.full(len(sizes), ""), return_inverse=True)
    counts = np.zeros((len(blocks), len(design.arms)))
    np.add.at(counts, block, sizes > 0 if design.cluster else sizes)
    shares = np.array([list((design.shares(label) or {}).values()) for label in blocks])
    chi2, p, anytime = sample_ratio_by_block(counts, shares)
    return SampleRatio(
        counts=dict(zip(design.arms, counts.sum(0).astype(int).tolist(), strict=True)),
        expected=dict(zip(design.arms, (counts.sum(1, keepdims=True) * shares).sum(0).tolist(), strict=True)),
        chi2=float(chi2),
        p_value=float(p),
        anytime_p_value=float(anytime),
    )


def _flow(units: Units, counts: dict[tuple[str | None, int | None], int], loaded: dict[str, int]) -> Iterator[Removal]:
    plan, left = units.plan, dict(loaded)
    for index, exclusion in enumerate(plan.exclusions):
        lost = {arm: count for (arm, removed), count in counts.items() if removed == index}
        reached = replace(units, frame=units.loaded.filter(nw.col("_removed").fill_null(index) >= index))
        step = _removal(reached, nw.col("_removed").fill_null(-1) == index, exclusion.name, lost, left)
        left = {arm: count - step.by_arm[arm] for arm, count in left.items()}
        yield step
    # Empty cells that count as zero are outcomes, so their number by arm waits for the effects.
    for name in (name for name, metric in plan.metrics.items() if metric.missing == "drop"):
        if step_of_metric := empty_cells(units, name):
            yield step_of_metric


def empty_cells(units: Units, metric: str) -> Removal | None:
    """By arm, the units that have no value of a metric. None if there are none."""
    columns = units.plan.metrics[metric].columns
    if not any(units.profile(column).missing for column in columns):
        return None
    absent = nw.any_horizontal(*(units.columns[column].is_null() for column in columns), ignore_nulls=True)
    counts = units.counts(units.arm, absent)
    lost = {arm: count for (arm, empty), count in counts.items() if empty}
    among = {arm: lost.get(arm, 0) + counts.get((arm, False), 0) for arm in units.plan.design.arms}
    fate = "dropped" if units.plan.metrics[metric].missing == "drop" else "counted as zero"
    return _removal(units, absent, f"{metric} missing, {fate}", lost, among, metric)


def _removal(
    units: Units,
    is_lost: nw.Expr,
    rule: str,
    lost: dict[str | None, int],
    among: dict[str, int],
    metric: str | None = None,
) -> Removal:
    by_arm = {arm: lost.get(arm, 0) for arm in among}
    design, counts = units.plan.design, np.array([list(by_arm.values()), list(among.values())])
    by_block = units.plan.attrition_by_block and counts[0].any()
    if by_block:
        mark = Variable("lost", is_lost.cast(nw.Int32).cast(nw.Float64), 0.0, 1.0, binary=True)
        planned = units.where(units.arm.is_in(design.arms) & ~units.columns[design.block or ""].is_null())
        cells = planned.moments([(mark,)], units.columns[design.block or ""]).moments[mark,]
        counts = np.array([cells.sums[..., 1], cells.n])
    if design.cluster and counts[0].any():
        # Units of a cluster tend to leave together, so they count for fewer.
        counts = counts / design_effect(*units.tally_by(design.cluster, is_lost))
    p = float((equal_rates_by_block if by_block else equal_rates)(*counts))
    outside = sum(lost.values()) - sum(by_arm.values())
    flagged = p < units.plan.gates.attrition_p
    return Removal(rule=rule, metric=metric, by_arm=by_arm, outside_arms=outside, p_value=p, flagged=flagged)
