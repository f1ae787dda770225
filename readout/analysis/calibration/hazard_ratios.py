"""Each hazard ratio's interval about no effect, with Cox's model fitted in each replication on a few spans of time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from readout.analysis import rules
from readout.analysis.calibration.checks import Check, calibrated, levels_of, misses
from readout.analysis.planned import Planned
from readout.analysis.rerandomization import Rerandomization
from readout.analysis.timing import Timing
from readout.data.survival import cut_at_horizon
from readout.data.variables import indicator
from readout.results.gates import Calibrated
from readout.stats.cox import Cox
from readout.stats.moments import Array

REPLICATIONS, SPANS = 2_000, 5
# Without clusters, Wald's interval needs no check where each arm expects this many events.
MANY_EVENTS = 300


def of_hazard_ratios(planned: Planned, timing: Timing) -> Iterator[Calibrated]:
    for name, it in planned.hypotheses.items():
        if rules.has_hazard_ratio(planned.plan, it):
            yield from _checked(planned, name, timing)


def _checked(planned: Planned, name: str, timing: Timing) -> list[Calibrated]:
    plan, units, it = planned.plan, planned.units, planned.hypotheses[name]
    counts, arms = planned.life_table(it.metric), planned.contrast(it).arms
    events = np.cumsum(counts.n[:, 0] * counts.event)
    expected = events.max(initial=0) * planned.fewest(it) / planned.size
    if not expected or (expected > MANY_EVENTS and not plan.design.error_groups):
        return []
    # Each span holds an equal share of the events, and those who leave before the next begins.
    starts = np.unique(
        counts.time[np.searchsorted(events, events[-1] * np.arange(SPANS) / SPANS, side="right")]
    ).tolist()
    time, event = cut_at_horizon(units, plan.metrics[it.metric])
    rows = [
        (start, end, outcome)
        for start, end in zip(starts, [*starts[1:], 2 * counts.horizon], strict=True)
        for outcome in (0, 1)
    ]
    groups = [
        (indicator(str(row), ((time >= row[0]) & (time < row[1]) & (event == row[2])).fill_null(False)),)
        for row in rows
    ]
    pooled, fits = Rerandomization.of(units, [*groups]), []
    for chunk in pooled.replications(REPLICATIONS, plan.seed):
        n = np.stack([chunk[group].sums[..., list(arms), 1] for group in groups], -2)
        cell, row = np.divmod(np.arange(n.shape[1] * len(rows)), len(rows))
        block, cluster = pooled.design.block_of(n.shape[1])[cell], cell if pooled.design.clustered else None
        fits.append(
            Cox(n.reshape(len(n), -1, 2), block, row // 2, row % 2, cluster, exact_ties=False).log_hazard_ratio()
        )

    def count(checks: Sequence[Check]) -> Iterator[tuple[Check, Array]]:
        return ((check, misses(fit, check.alpha)) for fit in fits for check in checks)

    # It stands outside its hypothesis's family.
    checks = [it for it in levels_of(plan, name, timing) if it.name != "family-wide"]
    return calibrated([replace(it, step=pooled.chance_of_an_assignment(arms)) for it in checks], count, REPLICATIONS)
