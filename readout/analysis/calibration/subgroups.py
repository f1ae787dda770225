"""Tests within a part of the sample: each segment, their interaction test, and a policy's audience on the holdout."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from readout.analysis.adjustments import UNADJUSTED
from readout.analysis.calibration.checks import Check, calibrated, misses
from readout.analysis.calibration.residuals import Residuals
from readout.analysis.contrasts import Contrast, Level
from readout.analysis.estimate import estimate
from readout.analysis.methods import Delta, Method, ScoreHull, method_named
from readout.analysis.metrics import Metric
from readout.analysis.planned import Planned
from readout.analysis.rerandomization import Rerandomization
from readout.analysis.samples import GroupedSample
from readout.analysis.timing import Timing
from readout.data.split import held
from readout.data.units import Units
from readout.results.gates import Calibrated, cut_name
from readout.stats.fits import Studentized
from readout.stats.hashing import PRIME
from readout.stats.interaction import equal_effects, score_correlations
from readout.stats.moments import Array

REPLICATIONS = 2_000
# A test that holds on this many of the units holds on all of them.
ENOUGH_UNITS = 200_000
# Of a column with more levels, the smallest are checked. All columns and metrics share the second limit.
MOST_LEVELS, MOST_IN_ALL = 20, 200
# By subject, the metric within each of its parts.
Parts = dict[str, list[Metric]]


def of_segments(residuals: Residuals, timing: Timing) -> list[Calibrated]:
    plan, units, cuts = residuals.plan, residuals.units, residuals.plan.segments
    if not (cuts and cuts.dimensions):
        return []
    most = int(np.clip(MOST_IN_ALL // (len(cuts.metrics) * len(cuts.dimensions)), 2, MOST_LEVELS))
    parts: Parts = {}
    for dimension in cuts.dimensions:
        levels = units.levels(dimension)
        if len(levels) > most:
            sizes = units.counts(units.level(dimension))
            levels = sorted(levels, key=lambda level: sizes[level,])[:most]
        for name in cuts.metrics:
            metric = residuals.metric(name, residuals.of_segments.get(name))
            parts[cut_name(name, dimension)] = [
                Level(dimension, it, units.level(dimension) == it).of(metric) for it in levels
            ]
    alpha = timing.nominal_alpha(plan, plan.alpha)
    family, widens = len(parts) * len(plan.design.treatments), cuts.method == ScoreHull.name
    checks = [
        check
        for subject in parts
        for check in (
            Check(subject, "levels", alpha, widens),
            *(Check(subject, "interaction", level, widens) for level in dict.fromkeys([alpha, alpha / family])),
        )
    ]
    return _on_enough(residuals.units, partial(_checked, parts, checks, method_named(cuts.method, plan)))


def of_promotion(planned: Planned) -> list[Calibrated]:
    """On audiences drawn at random, since the policies are not chosen yet: the plan's smallest, and one of half."""
    plan, units, targeting = planned.plan, planned.units, planned.plan.targeting
    if not (targeting and (challengers := [it for it in targeting.policies.values() if it.targeted])):
        return []
    smallest = min(k for it in challengers for k in it.k or [50])
    units, is_held = held(units, targeting)
    units, lot = units.hashed("bootstrap")
    parts: Parts = {}
    for k in dict.fromkeys([smallest, max(smallest, 50)]):
        audience = is_held & (lot < PRIME * k // 100)
        parts[f"a policy for {k}%"] = [Level("the audience", f"{k}%", audience).of(planned.metric(targeting.metric))]
    alpha = plan.alpha / (len(challengers) if targeting.winner == "simultaneous" else 1)
    hull = targeting.interval == ScoreHull.name
    checks = [Check(subject, "promotion", alpha, hull) for subject in parts]
    return _on_enough(units, partial(_checked, parts, checks, ScoreHull() if hull else Delta()))


def _on_enough(units: Units, check: Callable[[Units], list[Calibrated]]) -> list[Calibrated]:
    found = check(units.subsample(ENOUGH_UNITS))
    return found if units.size <= ENOUGH_UNITS or all(it.holds for it in found) else check(units)


def _checked(parts: Parts, checks: list[Check], method: Method, units: Units) -> list[Calibrated]:
    """For the treatment that differs most from the control in size. The outcomes are the same for all."""
    design = units.plan.design
    pooled = Rerandomization.of(units, [it.variables for metrics in parts.values() for it in metrics])
    sizes, control = np.maximum(pooled.counts.sum(0), 1), design.arms.index(design.control)
    others = [at for at in range(len(sizes)) if at != control]
    contrast = Contrast((max(others, key=lambda at: (abs(1 / sizes[at] - 1 / sizes[control]), -sizes[at])), control))

    def count(wanted: Sequence[Check]) -> Iterator[tuple[Check, Array]]:
        by_level: dict[Check, Array | int] = {}
        for chunk in pooled.replications(REPLICATIONS, units.plan.seed):
            for subject in dict.fromkeys(it.subject for it in wanted):
                sample = GroupedSample(pooled.design, chunk)
                fits = [estimate(sample, it, contrast, UNADJUSTED, method).fit for it in parts[subject]]
                own = [it for it in wanted if it.subject == subject]
                if tests := [it for it in own if it.name == "interaction"]:
                    p = _interaction_p(
                        [it for it in fits if isinstance(it, Studentized)], max(it.alpha for it in tests)
                    )
                    yield from ((it, np.array([(p <= it.alpha).sum(), 0])) for it in tests)
                for it in (it for it in own if it.name != "interaction"):
                    by_level[it] = by_level.get(it, 0) + np.array([misses(fit, it.alpha) for fit in fits])
        yield from ((it, np.max(missed, 0)) for it, missed in by_level.items())

    step = pooled.chance_of_an_assignment(contrast.arms)
    return calibrated([replace(it, step=step) for it in checks], count, REPLICATIONS)


def _interaction_p(fits: list[Studentized], alpha: float) -> Array:
    """By replication. The search for the common effect is slow, so it is made only where it could matter."""
    scores = [it.scores for it in fits if it.scores is not None]
    correlations = score_correlations(scores, [np.arange(it.shape[-1]) for it in scores]) if scores else None
    levels = Studentized.stacked(fits)
    p = equal_effects(levels, correlations, rounds=0)[2]
    if (close := p <= alpha).any():
        p[close] = equal_effects(levels[close], None if correlations is None else correlations[close], rounds=3)[2]
    return p
