"""What stands beside a restricted mean survival time: the hazard ratio, the log-rank test and Kaplan-Meier curves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from readout.analysis.contrasts import Contrast
from readout.analysis.questions import Question, finite
from readout.data.survival import TimeCounts
from readout.data.units import Units
from readout.results.effects import LogRank, SurvivalCurve
from readout.results.estimates import MaybeEstimate
from readout.stats.cox import Cox
from readout.stats.fits import p_value

# A curve is read at this many even steps, so that the record holds no unit's own time.
STEPS = 60


def hazard_ratio(units: Units, contrast: Contrast, question: Question) -> tuple[MaybeEstimate, LogRank | None]:
    plan, design = units.plan, units.plan.design
    counts = TimeCounts.of(units, plan.metrics[question.metric], *units.design_keys)
    n = counts.n[:, list(contrast.arms)]
    rows = np.flatnonzero(n.any(-1))
    codes = [np.unique(key[rows], return_inverse=True)[1] for key in counts.keys]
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


def survival_curves(units: Units, name: str) -> Iterator[SurvivalCurve]:
    plan, counts = units.plan, TimeCounts.of(units, units.plan.metrics[name])
    if not len(counts.time):
        return
    curves, _ = counts.curves()
    times = np.linspace(0, counts.horizon, STEPS + 1)
    at_risk = np.pad(curves.at_risk, ((0, 0), (0, 1)))[:, np.searchsorted(curves.times, times)]
    survival, lower, upper = (
        np.pad(it, ((0, 0), (1, 0)), constant_values=1)[:, np.searchsorted(curves.times, times, side="right")]
        for it in (curves.survival, *curves.limits(plan.alpha))
    )
    for at, arm in enumerate(plan.design.arms):
        known = at_risk[at] >= plan.privacy_floor
        limits = {} if plan.design.error_groups else {"lower": lower, "upper": upper}
        values = {
            key: it[at, known].tolist() for key, it in (limits | {"survival": survival, "at_risk": at_risk}).items()
        }
        if known.any():
            yield SurvivalCurve(metric=name, arm=arm, times=times[known].tolist(), **values)
