"""The standard commitments: a sentence and a check each. One list serves pytest, `verify` and rehearsal."""

from readout.commitments import assignment, calibration, card, decision, effects, gates, plan, segments, targeting
from readout.commitments.commitment import Commitment, held_to
from readout.record.draws import DRAWN
from readout.workflow.runner import Runner

SECTIONS = (plan, assignment, gates, effects, segments, targeting, calibration, card, decision)


def of_plan(runner: Runner) -> list[Commitment]:
    """All that this release makes of the plan."""
    return [commitment for section in SECTIONS for commitment in section.commitments(runner)]


def of_study(runner: Runner) -> list[Commitment]:
    """Those that the study is held to. A lock fixes them, so one that a later release adds does not run."""
    made = of_plan(runner)
    held = held_to(runner, made)
    # A draw comes after the lock, and binds the study all the same.
    at = next((at for at, it in enumerate(held) if it.key == "readable"), 0)
    return held[:at] + [it for it in made if it.key == DRAWN and it not in held] + held[at:]
