"""The effects stage: each hypothesis's estimates, its family's correction, and each metric in each arm."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from readout import progress
from readout.analysis import rules
from readout.analysis.analyses import analyses_of
from readout.analysis.arms import described
from readout.analysis.bootstrap import Bootstrap
from readout.analysis.flow import empty_cells
from readout.analysis.hypothesis import FittedHypothesis
from readout.analysis.metrics import Metric, Variables
from readout.analysis.planned import Planned
from readout.analysis.questions import Question
from readout.analysis.samples import Sample
from readout.analysis.study_sample import StudySample
from readout.analysis.survival import survival_curves
from readout.analysis.timing import ONE_LOOK, Timing
from readout.data.units import Units
from readout.data.variables import outcome
from readout.plan.schema import Plan
from readout.results.effects import Effect, Effects, Look
from readout.results.estimates import Descriptive, Estimate, NotEstimable
from readout.results.gates import Calibration, Gates, Removal
from readout.stats.floors import under
from readout.stats.multiplicity import CORRECTIONS


def effects(
    units: Units,
    gates: Gates | None = None,
    timing: Timing = ONE_LOOK,
    calibration: Calibration | None = None,
    dropped: list[Removal] | None = None,
    among: tuple[Units, Collection[str]] | None = None,
) -> Effects:
    """`among` is a part of the units, and the only hypotheses to estimate on it. They are not corrected."""
    plan, planned = units.plan, Planned(units)
    planned = planned.part(*among) if among else planned
    # In a part of the units, each has that much more leverage.
    crowding = gates.units / max(planned.units.size, 1) if gates else 1
    few = f"a group that it compares has under {max(plan.privacy_floor, 2):,} {plan.display.units}, the privacy floor"
    found = {
        name: Effect(hypothesis=name, main=Question.of(plan, name, plan.alpha, timing).impossible(few), rejected=False)
        for name in planned.hypotheses
    }
    everyone, *subgroups = planned.subgroups()
    metrics, wholes = {name: everyone.metric(name) for name in plan.metrics}, _wholes(everyone)
    described_too = [*(it.variables for it in metrics.values()), *wholes.values()]
    sample, hypotheses = _fitted(everyone, described_too, gates, timing, calibration, dropped or [], crowding)
    for part in subgroups:
        lost = [_within(part.units, it) for it in dropped or []]
        hypotheses += _fitted(part, [], gates, timing, calibration, list(filter(None, lost)), crowding)[1]
    with progress.task("Estimating effects", len(hypotheses)) as task:
        while hypotheses:
            effect = hypotheses.pop(0).effect()
            found[effect.hypothesis] = effect
            task.advance()
    for family in () if among else plan.families:
        found |= _corrected(plan, family, found)
    found |= {name: _within_bounds(it) for name, it in found.items() if rules.on_bounds(plan, it)}
    look = None
    if plan.looks:
        alpha, shares = timing.nominal_alpha(plan, plan.alpha), list(timing.fractions)
        look = Look(number=len(shares), shares=shares, nominal_alpha=alpha, final=timing.final)
    censored = [name for name, it in metrics.items() if it.kind.censored and not among]
    return Effects(
        hypotheses=list(found.values()),
        arms=[figure for name, it in metrics.items() for figure in _by_arm(plan, sample, name, it, wholes.get(name))],
        caps={key: cap for name in plan.metrics for key, cap in planned.caps(name).items() if cap is not None},
        look=look,
        dropped=dropped or None,
        curves=[curve for name in censored for curve in survival_curves(everyone, name)] or None,
    )


def _fitted(
    planned: Planned,
    groups: Sequence[Variables],
    gates: Gates | None,
    timing: Timing,
    calibration: Calibration | None,
    dropped: Sequence[Removal],
    crowding: float,
) -> tuple[Sample, list[FittedHypothesis]]:
    """One scan for the hypotheses on these units, and for some further groups of variables."""
    plan, design = planned.plan, planned.plan.design
    buckets = None if design.cluster_errors else plan.bootstrap.buckets
    bootstrap = Bootstrap(plan.bootstrap.resamples, plan.seed, buckets, not (design.block or design.cluster_errors))
    imbalance = [it for it in (gates.balance or [] if gates else []) if it.flagged]
    leverages, lost = (calibration.leverages if calibration else None) or {}, {it.metric: it for it in dropped}
    analyses, groups = {}, list(groups)
    for name, hypothesis in planned.hypotheses.items():
        analyses[name] = analyses_of(planned, hypothesis, bootstrap, imbalance, leverages.get(name, 0) * crowding)
        for it in analyses[name].values():
            parts = planned.contrast(hypothesis).parts(it.metric)
            groups += [
                it.metric.variables,
                *(part.variables + more for part in parts for more in ((), it.adjustment.covariates)),
            ]
    sample = StudySample.of(planned.units, list(dict.fromkeys(groups)))
    return sample, [
        FittedHypothesis(planned, name, sample, parts, timing, calibration, lost.get(plan.hypotheses[name].metric))
        for name, parts in analyses.items()
    ]


def _within(subgroup: Units, lost: Removal) -> Removal | None:
    """A subgroup's own missing outcomes. Unequal losses count whether they show there or in the whole study."""
    own = empty_cells(subgroup, lost.metric or "")
    return own and own.model_copy(update={"flagged": own.flagged or lost.flagged})


def _wholes(planned: Planned) -> dict[str, Variables]:
    """Each `among` metric's variables over all units, where another metric reports the total of its column."""
    metrics = planned.plan.metrics
    of_all = [it for it in metrics.values() if not (it.among or it.definition.order_statistic)]
    totalled = {column for it in of_all for column in it.columns}
    return {
        name: outcome(planned.units, it.model_copy(update={"among": None}), list(planned.caps(name).values()))
        for name, it in metrics.items()
        if it.among and it.column in totalled
    }


def _by_arm(
    plan: Plan, sample: Sample, name: str, metric: Metric, whole: Variables | None
) -> Iterator[Descriptive | NotEstimable]:
    """The `whole` less a subgroup is the units that it leaves out, so the privacy floor holds for those too."""
    sizes = sample.moments(metric.variables).n.sum(0)
    left_out = sample.moments(whole or metric.variables).n.sum(0) - sizes
    for arm, too_few in enumerate(under(left_out, plan.floor)):
        found = described(plan, sample, name, metric, arm)
        if too_few and isinstance(found, Descriptive):
            reason = f"it would give away the rest of the arm, which is under the privacy floor of {plan.floor:,}"
            found = NotEstimable(id=found.id, metric=name, treatment=found.treatment, role="descriptive", reason=reason)
        yield found


def _within_bounds(effect: Effect) -> Effect:
    """No effect is ruled out only if the bounds rule it out too."""
    ends = (effect.bounds.lower, effect.bounds.upper) if effect.bounds else ()
    signs = {it.sign if isinstance(it, Estimate) else 0 for it in ends}
    return effect.model_copy(update={"rejected": effect.rejected and signs in ({1}, {-1})})


def _corrected(plan: Plan, family: str, found: dict[str, Effect]) -> dict[str, Effect]:
    members = [found[name] for name in plan.family(family)]
    p = np.array([getattr(effect.main, "p_value", None) for effect in members], dtype=float)
    return {
        effect.hypothesis: effect.model_copy(
            update={"main": effect.main.model_copy(update={"p_adjusted": value}), "rejected": value <= plan.alpha}
        )
        for effect, value in zip(members, CORRECTIONS[plan.families[family].correction](p).tolist(), strict=True)
        if np.isfinite(value)
    }
