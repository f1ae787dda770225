"""The deciding metric's effect over time, where a novelty effect or a changing population would show."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from readout.analysis.adjustments import UNADJUSTED
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import estimate
from readout.analysis.methods import ScoreHull
from readout.analysis.planned import Planned
from readout.analysis.questions import Question
from readout.analysis.segments import level_samples, under_floor, within_level
from readout.analysis.timing import Timing
from readout.data import periods
from readout.data.clocks import date_of
from readout.data.periods import PERIOD
from readout.data.units import Units
from readout.plan import roles
from readout.plan.schema import Plan
from readout.results.effects import Period, Trend
from readout.results.estimates import Descriptive, Estimate, MaybeEstimate, NotEstimable

# Days from the start of a window.
STEPS = (1, 2, 3, 7, 14, 28, 56, 91, 182, 365)
MOST_WEEKS = 105


def trends(units: Units, timing: Timing, caps: Mapping[str, float]) -> list[Trend]:
    plan, metric = units.plan, units.plan.metrics[units.plan.decision.metric]
    kind = metric.definition
    if not (units.assembled.assigned and _treatments(plan)) or kind.order_statistic or kind.composite:
        return []
    found: list[Trend] = []
    if len(days := _days(units)) > 1:
        labels = {str(at): f"{day:g}" for at, day in enumerate(days)}
        found += _trends(periods.cut_short(units, metric.columns, days), "day", labels, timing, caps)
    enrolled = [day for (day,) in units.counts(units.enrolment_day)]
    weeks = {str((day - enrolled[0]) // 7): date_of(day - (day - enrolled[0]) % 7).isoformat() for day in enrolled}
    if 1 < len(weeks) <= MOST_WEEKS:
        found += _trends(periods.by_week(units, metric.columns, enrolled[0]), "week", weeks, timing, caps)
    return found


def _treatments(plan: Plan) -> list[str]:
    """Those that are decided on against the control, among all units."""
    deciding = (plan.hypotheses[name] for name in plan.deciding.values())
    return [it.treatment for it in deciding if not (it.contrast or it.where or it.interaction)]


def _days(units: Units) -> list[float]:
    """Where to cut the metric's windows short. Nowhere, unless all of its outcomes come from windows with an end."""
    plan, rules = units.plan, roles.event_rules(units.plan)
    outcomes = roles.outcomes(plan).intersection(roles.inputs(plan, plan.metrics[plan.decision.metric].columns))
    if not outcomes or not all(name in rules and rules[name].days for name in outcomes):
        return []
    start, end = max(min(rules[it].start for it in outcomes), 0), max(rules[it].end for it in outcomes)
    return [*(start + step for step in STEPS if start + step < end), end]


def _trends(
    units: Units, by: Period, labels: dict[str, str], timing: Timing, caps: Mapping[str, float]
) -> Iterator[Trend]:
    plan, name = units.plan, units.plan.decision.metric
    metric = Planned(units, caps).metric(name)
    scan = units.moments([metric.variables], units.level(PERIOD), *units.design_keys)
    samples = dict(level_samples(units, scan, [metric.variables], PERIOD, scan.keys[0], scan.keys[1:]))
    hidden = under_floor(plan, np.array([it.moments(metric.variables).n.sum(0) for it, _ in samples.values()]))
    for treatment in _treatments(plan):
        contrast, effects = Contrast.of(plan.design, treatment, plan.design.control), []
        alpha = timing.nominal_alpha(plan, plan.alpha)
        question = Question(plan, "", name, treatment, plan.design.control, "descriptive", alpha, plan.level)
        for (period, (sample, _)), is_hidden in zip(samples.items(), hidden, strict=True):
            found = estimate(sample, metric, contrast, UNADJUSTED, ScoreHull())
            asked = replace(question, id=f"trend.{treatment}.{by}.{labels[period]}")
            effects.append(_described(within_level(asked, found, hidden=is_hidden), int(found.model.cells.n.sum())))
        yield Trend(treatment=treatment, by=by, labels=[labels[it] for it in samples], effects=effects)


def _described(found: MaybeEstimate, units: int) -> Descriptive | NotEstimable:
    if not isinstance(found, Estimate):
        return found
    shared = found.model_dump(include={"id", "metric", "treatment", "versus", "lower", "upper", "level"})
    return Descriptive(**shared, units=units, value=found.estimate)
