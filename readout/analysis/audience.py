"""Guardrails among the units that a targeted policy treats. A harm to them can cancel in the average over everyone."""

from dataclasses import replace

import narwhals as nw

from readout.analysis.effects import effects
from readout.analysis.timing import ONE_LOOK
from readout.data.engines import Frame
from readout.data.units import Units
from readout.results.effects import Effect
from readout.results.estimates import Estimate, MaybeEstimate
from readout.results.sections import Sections
from readout.results.targeting import Winner


def on_audience(units: Units, treated: Frame, winner: Winner, done: Sections) -> list[Effect]:
    """`treated` has the `_key` and `arm` of the holdout's units that the policy treats.

    Training rows are left out, since their own outcomes helped to choose the audience.
    """
    plan, found = units.plan, []
    lost = [it for it in done.flow if it.metric]
    for arm in (arm for arm in plan.guarded if arm in winner.sends):
        keys = treated.filter(nw.col("arm") == plan.design.arms.index(arm)).select("_key")
        audience = replace(units, frame=units.engine.stored(units.frame.join(keys, on="_key", how="semi")))
        part = effects(units, done.gates, ONE_LOOK, done.calibration, lost, (audience, _guardrails_of(units, arm)))
        found += [
            _relabelled(it, f"{plan.display.units} that policy {winner.policy} gives {arm} to")
            for it in part.hypotheses
        ]
    return found


def _guardrails_of(units: Units, arm: str) -> list[str]:
    return [name for name, it in units.plan.hypotheses.items() if it.role == "guardrail" and it.treatment == arm]


def _relabelled(effect: Effect, population: str) -> Effect:
    """Only what decides is kept, under ids of its own."""
    name = effect.hypothesis

    def within(it: MaybeEstimate) -> MaybeEstimate:
        update: dict[str, object] = {"id": f"{name}.audience{it.id.removeprefix(name)}"}
        if isinstance(it, Estimate):
            update["estimand"] = it.estimand.model_copy(update={"population": population, "scope": "the holdout"})
        return it.model_copy(update=update)

    bounds = effect.bounds
    return Effect(
        hypothesis=name,
        main=within(effect.main),
        rejected=effect.rejected,
        simultaneous=effect.simultaneous and within(effect.simultaneous),
        bounds=bounds and bounds.model_copy(update={"lower": within(bounds.lower), "upper": within(bounds.upper)}),
    )
