"""Whether each test holds its level at this study's sizes and on its outcomes, found without reading an arm's.

The pooled outcomes are given to the arms at random, so that the truth is known, and the errors are counted.
"""

from readout.analysis.calibration import hazard_ratios, hypotheses, margins, refits, subgroups
from readout.analysis.calibration.checks import REPLICATIONS
from readout.analysis.calibration.residuals import Residuals
from readout.analysis.planned import Planned
from readout.analysis.segments import refuse_too_many_effects
from readout.analysis.timing import ONE_LOOK, Timing
from readout.data.units import Units
from readout.results.gates import Calibrated, Calibration


def calibration(units: Units, timing: Timing = ONE_LOOK) -> Calibration:
    if units.plan.segments:
        # Now, while the study is blind and an amendment raises no flag.
        refuse_too_many_effects(units, units.plan.segments)
    found, ratios, leverages = list[Calibrated](), list[Calibrated](), dict[str, float]()
    parts = [Residuals(it) for it in Planned(units, pooled=True).subgroups()]
    for residuals in parts:
        planned = residuals.planned
        leverages |= refits.leverages(residuals)
        found += hypotheses.of_moments(residuals, timing)
        found += hypotheses.of_ranks(planned, timing)
        found += margins.at_margins(planned, timing)
        found += refits.refitted(planned, leverages, timing)
        ratios += hazard_ratios.of_hazard_ratios(planned, timing)
    residuals = parts[0]
    position = {name: at for at, name in enumerate(units.plan.hypotheses)}
    found.sort(key=lambda it: position[it.hypothesis])
    return Calibration(
        replications=REPLICATIONS,
        intervals=[it for it in found if not it.check],
        further=[it for it in found if it.check],
        segments=subgroups.of_segments(residuals, timing) or None,
        hazard_ratios=ratios or None,
        promotion=subgroups.of_promotion(residuals.planned) or None,
        leverages=leverages or None,
        segment_leverages=refits.segment_leverages(residuals) or None,
    )
