"""The standard commitments: a sentence and a check each. One list serves pytest, `verify` and rehearsal."""

from readout.commitments import card, decision, effects, gates, plan, segments, targeting
from readout.commitments.commitment import Commitment, held_to
from readout.study.stages import Stages

SECTIONS = (plan, gates, effects, segments, targeting, card, decision)


def of_plan(stages: Stages) -> list[Commitment]:
    """All that this release makes of the plan."""
    return [commitment for section in SECTIONS for commitment in section.commitments(stages)]


def of_study(stages: Stages) -> list[Commitment]:
    """Those that the study is held to. A lock fixes them, so one that a later release adds does not run."""
    return held_to(stages, of_plan(stages))
