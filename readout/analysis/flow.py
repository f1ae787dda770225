"""The flow of units and of events: what each step kept and what it left, and the test for differential attrition."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import narwhals as nw
import numpy as np

from readout.data.events import TALLIES
from readout.data.exclusions import IMMATURE, LATE, REMOVED, REPEAT
from readout.data.units import Units
from readout.data.variables import indicator
from readout.results.gates import EventCounts, Removal
from readout.stats.attrition import design_effect, equal_rates, equal_rates_by_block

SET_ASIDE = {LATE: "came after enrolment ended", IMMATURE: "window still open"}


def flow(
    units: Units, counts: Mapping[tuple[str | None, int | None], int], loaded: dict[str, int]
) -> Iterator[Removal]:
    """`counts` is by arm and by the reason for removal."""
    plan, left = units.plan, dict(loaded)

    def lost_to(reason: int) -> dict[str | None, int]:
        return {arm: count for (arm, removed), count in counts.items() if removed == reason}

    for index, exclusion in enumerate(plan.exclusions):
        reached = replace(units, frame=units.loaded.filter(REMOVED.fill_null(index) >= index))
        step = _tested(
            reached, REMOVED.fill_null(REPEAT) == index, _removal(units, exclusion.name, lost_to(index)), left
        )
        left = {arm: count - step.by_arm[arm] for arm, count in left.items()}
        yield step
    yield from (_removal(units, words, lost) for reason, words in SET_ASIDE.items() if (lost := lost_to(reason)))


def dropped(units: Units) -> list[Removal]:
    """The units that each metric leaves out. An empty cell may mean "none", so their number by arm is an outcome."""
    names = [name for name, metric in units.plan.metrics.items() if metric.missing == "drop"]
    return [step for name in names if (step := empty_cells(units, name))]


def empty_cells(units: Units, metric: str) -> Removal | None:
    """By arm, the units that have no value of a metric. None if there are none."""
    columns = units.plan.metrics[metric].needed
    if not any(units.profile(column).missing for column in columns):
        return None
    absent = nw.any_horizontal(*(units.columns[column].is_null() for column in columns), ignore_nulls=True)
    counts = units.counts(units.arm, absent)
    lost = {arm: count for (arm, empty), count in counts.items() if empty}
    among = {arm: lost.get(arm, 0) + counts.get((arm, False), 0) for arm in units.plan.design.arms}
    fate = "dropped" if units.plan.metrics[metric].missing == "drop" else "counted as zero"
    return _tested(units, absent, _removal(units, f"{metric} missing, {fate}", lost, metric), among)


def _removal(units: Units, rule: str, lost: dict[str | None, int], metric: str | None = None) -> Removal:
    by_arm = {arm: lost.get(arm, 0) for arm in units.plan.design.arms}
    outside = sum(lost.values()) - sum(by_arm.values())
    return Removal(rule=rule, metric=metric, by_arm=by_arm, outside_arms=outside, flagged=False)


def _tested(units: Units, is_lost: nw.Expr, step: Removal, among: dict[str, int]) -> Removal:
    design, counts = units.plan.design, np.array([list(step.by_arm.values()), list(among.values())])
    by_block = units.plan.attrition_by_block and counts[0].any()
    if by_block:
        mark = indicator("lost", is_lost)
        planned = units.where(units.arm.is_in(design.arms) & ~units.columns[design.block or ""].is_null())
        cells = planned.moments([(mark,)], units.columns[design.block or ""]).moments[mark,]
        counts = np.array([cells.sums[..., 1], cells.n])
    if design.cluster and counts[0].any():
        # Units of a cluster tend to leave together, so they count for fewer.
        counts = counts / design_effect(*units.tally_by(design.cluster, is_lost))
    p = float((equal_rates_by_block if by_block else equal_rates)(*counts))
    return step.model_copy(update={"p_value": p, "flagged": p < units.plan.gates.attrition_p})


def event_counts(units: Units) -> Iterator[EventCounts]:
    """Each id must have one row by now, apart from its repeats."""
    for name, log in units.assembled.logs.items():
        sums = {it: nw.when(REMOVED.is_null()).then(log.tally(it)) for it in TALLIES}
        sums["known"] = nw.when(REMOVED.fill_null(0) != REPEAT).then(log.tally("joined"))
        totals = replace(units, frame=units.loaded).totals(list(sums.values()))
        joined, inside, counted, blank, unsummed, known = map(int, totals)
        yield EventCounts(
            table=name,
            read=log.rows,
            unknown=log.rows - known,
            not_analysed=known - joined,
            outside=joined - inside,
            unmatched=inside - counted,
            no_amount=blank,
            used=counted - blank,
            unsummed=unsummed,
        )
