"""Which stages a plan has, and which needs which."""

from readout.plan.schema import Plan

# Full-sample effects read the holdout's rows too, so the selection is frozen before them.
NEEDS = {
    "data": (),
    "gates": ("data",),
    "calibration": ("gates",),
    "seal": ("gates", "calibration"),
    "selection": ("seal",),
    "effects": ("gates", "calibration", "selection"),
    "segments": ("effects",),
    "holdout": ("selection", "effects", "segments"),
    "card": ("holdout",),
    "decision": ("effects", "segments", "holdout", "card"),
}


def stages_of(plan: Plan) -> list[str]:
    absent = [] if plan.targeting else ["seal", "selection", "holdout"]
    absent += [] if plan.targeting and plan.targeting.card else ["card"]
    return [stage for stage in NEEDS if stage not in absent and (stage != "segments" or plan.segments)]
