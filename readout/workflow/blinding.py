"""What may be seen when. No outcome is shown by arm before the gates have passed and its stage is recorded."""

from readout.errors import DataError, HaltError, NotYetDueError, ReadoutError
from readout.plan import roles
from readout.plan.schema import Plan
from readout.results.gates import Gates
from readout.workflow.workspace import Workspace

BLIND = ("data", "gates", "calibration")
OPENED_ONCE = "A variant cannot open the study's holdout again. Give it other units or other arms, or no [targeting]."


def unblinding_stage(plan: Plan) -> str:
    """The stage after which the rows, with their outcomes by arm, may be seen."""
    return "holdout" if plan.targeting else "effects"


def while_blind(plan: Plan, gates: Gates) -> Gates:
    """Without the counts by arm that follow from which units have an outcome."""
    steps, first = [it for it in gates.flow if not it.metric], roles.first_exclusion_by_outcome(plan)
    if first is None:
        return gates.model_copy(update={"flow": steps}) if steps != gates.flow else gates
    arms = {arm: count - sum(it.by_arm[arm] for it in steps[:first]) for arm, count in gates.loaded.items()}
    return gates.model_copy(update={"flow": steps[:first], "arms": arms, "sample_ratio": None})


def require_due(workspace: Workspace, stage: str) -> None:
    if workspace.record and not workspace.recorded(stage) and stage not in (*BLIND, *workspace.due):
        raise NotYetDueError(f"the {stage} stage is not recorded yet")
    if stage == "holdout" and workspace.origin:
        _require_other_units(workspace, workspace.origin)


def require_passed(workspace: Workspace, gates: Gates) -> None:
    if any(not check.waiting or workspace.recording or not workspace.record for check in gates.failed):
        raise HaltError("blocked by a broken gate: " + "; ".join(check.found or "" for check in gates.failed))
    if gates.failed:
        raise NotYetDueError("the sample is not complete")


def _require_other_units(variant: Workspace, study: Workspace) -> None:
    """Any holdout that is drawn from the study's own units would evaluate them with no line in its ledger."""
    from readout.data.linkage import same_experiment

    try:
        own = bool(study.plan.targeting) and same_experiment(study.computation.units, variant.computation.units)
    except DataError:  # a study whose data is absent or unreadable has no holdout to give away
        return
    if own:
        raise ReadoutError(OPENED_ONCE)
