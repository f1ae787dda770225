"""What stands beside a restricted mean survival time: the hazard ratio, the log-rank test and Kaplan-Meier curves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from readout.analysis.contrasts import Contrast
from readout.analysis.planned import Planned
from readout.analysis.questions import Question, finite
from readout.data.survival import LifeTable
from readout.results.effects import LogRank, SurvivalCurve
from readout.results.estimates import MaybeEstimate
from readout.stats.cox import Cox
from readout.stats.fits import p_value
from readout.stats.moments import sum_by

# A curve is read at this many even steps, so that the record holds no unit's own time.
STEPS = 60


def hazard_ratio(planned: Planned, contrast: Contrast, question: Question) -> tuple[MaybeEstimate, LogRank | None]:
    plan, design = planned.plan, planned.plan.design
    counts = planned.life_table(question.metric, design.block, design.error_groups)
    n = counts.n[:, list(contrast.arms)]
    rows = np.flatnonzero(n.any(-1))
    codes = [np.unique(key[rows], return_inverse=True)[1] for key in counts.levels.values()]
    block, cluster = codes[0] if design.block else np.zeros_like(rows), codes[-1] if design.error_groups else None
    if not counts.event[rows].any():
        return question.impossible("neither arm has an event"), None
    cox = Cox(n[rows], block, counts.time[rows], counts.event[rows], cluster)
    fit, test = cox.log_hazard_ratio(), cox.log_rank()
    # A higher hazard is a shorter time.
    question, name = replace(question, side=-question.side), "cox" if cluster is None else "cluster-robust cox"
    found = question.estimate(fit, name, "ratio", unit="as a ratio of hazards")
    if np.isnan(fit.estimate):
        found = question.impossible("an arm has no event while the other is at risk, so the ratio is zero or infinite")
    chi2, p = finite(test.statistic() ** 2), p_value(test, question.side, question.widened_by)
    return found, None if chi2 is None else LogRank(chi2=chi2, p_value=None if plan.looks else finite(p))


def survival_curves(planned: Planned, name: str) -> Iterator[SurvivalCurve]:
    plan, design = planned.plan, planned.plan.design
    counts = planned.life_table(name, design.block if design.blocks_may_differ else None)
    if not len(counts.time):
        return
    counted, curves = counts.curves()[0], _standardized(counts).curves()[0]
    # Rounded as the record is, so that a step falls on the time that it names.
    times = np.array([float(f"{it:.10g}") for it in np.linspace(0, counts.horizon, STEPS + 1)])
    figures = {"at_risk": np.pad(counted.at_risk, ((0, 0), (0, 1)))[:, np.searchsorted(curves.times, times)]}
    limits = () if design.error_groups or design.blocks_may_differ else curves.limits(plan.alpha)
    for key, values in zip(("survival", "lower", "upper"), (curves.survival, *limits), strict=False):
        figures[key] = np.pad(values, ((0, 0), (1, 0)), constant_values=1)[
            :, np.searchsorted(curves.times, times, "right")
        ]
    for at, arm in enumerate(design.arms):
        if (known := figures["at_risk"][at] >= plan.privacy_floor).any():
            shown = {key: it[at, known].tolist() for key, it in figures.items()}
            yield SurvivalCurve(metric=name, arm=arm, times=times[known].tolist(), **shown)


def _standardized(counts: LifeTable) -> LifeTable:
    """Where blocks favour different arms, each unit stands for its share of its whole block (Xie and Liu 2005)."""
    if not counts.levels:
        return counts
    (blocks,) = counts.levels.values()
    block = np.unique(blocks, return_inverse=True)[1]
    sizes = sum_by(block, counts.n, 0)
    return replace(counts, n=counts.n * (sizes.sum(-1, keepdims=True) / np.maximum(sizes, 1))[block])
