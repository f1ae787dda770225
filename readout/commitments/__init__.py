"""The standard commitments: a sentence and a check each. One list serves pytest, `verify` and rehearsal."""

from readout.commitments import assignment, calibration, card, decision, effects, gates, plan, segments, targeting
from readout.commitments.commitment import Commitment, held_to
from readout.workflow.runner import Runner

SECTIONS = (plan, assignment, gates, effects, segments, targeting, calibration, card, decision)


def of_plan(runner: Runner) -> list[Commitment]:
    """All that this release makes of the plan."""
    return [commitment for section in SECTIONS for commitment in section.commitments(runner)]


def of_study(runner: Runner) -> list[Commitment]:
    """Those that the study is held to. A lock fixes them, so one that a later release adds does not run."""
    return held_to(runner, of_plan(runner))
