"""Adjusted estimates with the regression fitted again in each replication.

One pooled regression's residuals stand in well for that where no unit has much leverage, so it is done only where some
have, or where the clusters are few.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from readout.analysis.adjustments import Adjustment, at_leverage
from readout.analysis.calibration.checks import Check, calibrated, levels_of, misses, relabelled
from readout.analysis.calibration.residuals import Residuals
from readout.analysis.estimate import estimator_for
from readout.analysis.planned import Planned
from readout.analysis.rerandomization import Rerandomization, shuffled_rows
from readout.analysis.samples import GroupedSample, Sample
from readout.analysis.timing import Timing
from readout.results.gates import Calibrated
from readout.stats.moments import Array

NEGLIGIBLE_LEVERAGE = 0.03
MOST_CLUSTERS = 200
MOST_REFITS, FEWEST_REFITS = 2_000, 400
# Over all hypotheses: replications times `_work`. It is a few seconds.
BUDGET = 600_000_000
WORK_A_CHUNK = 2**24


def leverages(residuals: Residuals) -> dict[str, float]:
    """By hypothesis, the leverage in the smaller of its arms, where that is not negligible."""
    planned, regressions = residuals.planned, residuals.of_hypotheses
    fewest = {
        name: planned.fewest(it)
        for name, it in planned.hypotheses.items()
        if name in regressions and (it.regressed or planned.is_slope(it))
    }
    negligible = NEGLIGIBLE_LEVERAGE * min(fewest.values(), default=0)
    per_unit = {it: residuals.leverage(it, negligible) for it in dict.fromkeys(map(regressions.get, fewest)) if it}
    found = {name: per_unit[regressions[name]] / size for name, size in fewest.items()}
    return {name: leverage for name, leverage in found.items() if leverage > NEGLIGIBLE_LEVERAGE}


def segment_leverages(residuals: Residuals) -> dict[str, float]:
    cuts = residuals.plan.segments
    falls_back = cuts and cuts.regressed and cuts.max_leverage
    return {name: residuals.leverage(it, 0) for name, it in residuals.of_segments.items()} if falls_back else {}


def refitted(planned: Planned, leverage: dict[str, float], timing: Timing) -> Iterator[Calibrated]:
    plan, units, design = planned.plan, planned.units, planned.plan.design
    names = [
        name
        for name, it in planned.hypotheses.items()
        # Shuffled rows do not keep an interaction's two levels apart.
        if (it.adjust or planned.is_slope(it))
        and (design.error_groups or (name in leverage and not planned.contrast(it).across))
    ]
    draws = len(units.census(design.block, design.error_groups).moments[()].n) if names and design.error_groups else 0
    # Re-randomization cannot keep both blocks and error clusters.
    if draws > MOST_CLUSTERS or (design.block and design.cluster_errors):
        return
    for name in names:
        it = plan.hypotheses[name]
        adjustment = at_leverage(planned.tested(it), leverage.get(name, 0), it.max_leverage)
        work = _work(draws or units.size, adjustment, len(it.arms), clustered=bool(draws))
        if (replications := min(BUDGET // len(names) // work, MOST_REFITS)) < FEWEST_REFITS:
            continue
        yield from _refitted(planned, name, adjustment, timing, replications, max(WORK_A_CHUNK // work, 1))


def _refitted(
    planned: Planned, name: str, adjustment: Adjustment, timing: Timing, replications: int, chunk: int
) -> list[Calibrated]:
    plan, it = planned.plan, planned.plan.hypotheses[name]
    metric, method = planned.metric(it.metric), planned.method(it)
    contrast, variables = planned.contrast(it), metric.variables + adjustment.covariates
    samples: Iterator[Sample]
    if plan.design.error_groups:
        pooled = Rerandomization.of(
            planned.units,
            [part.variables + more for part in contrast.parts(metric) for more in ((), adjustment.covariates)],
        )
        step, chunks = (
            pooled.chance_of_an_assignment(contrast.arms),
            pooled.replications(replications, plan.seed, chunk),
        )
        samples = (GroupedSample(pooled.design, cells) for cells in chunks)
    else:
        step, samples = 0.0, shuffled_rows(planned.units, variables, replications, chunk)
    fits = [estimator_for(it)(sample, metric, contrast, adjustment, method).fit for sample in samples]

    def count(checks: Sequence[Check]) -> Iterator[tuple[Check, Array]]:
        return ((check, misses(fit, check.alpha)) for fit in fits for check in checks)

    checks = relabelled(levels_of(plan, name, timing), "refitted")
    return calibrated([replace(check, step=step) for check in checks], count, replications)


def _work(draws: int, adjustment: Adjustment, arms: int, *, clustered: bool) -> int:
    """About the arithmetic of one fit."""
    terms = arms + len(adjustment.covariates) * (arms if adjustment.name == "lin" else 1)
    return terms**3 + draws * terms**2 * (10 + terms if clustered else 1)
