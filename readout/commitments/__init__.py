"""The standard commitments: a sentence and a check each. One list serves pytest, `verify` and rehearsal."""

from readout.commitments import decision, effects, gates, plan, segments, targeting
from readout.commitments.commitment import Commitment
from readout.record.lock import LOCK
from readout.study.stages import Stages

SECTIONS = (plan, gates, effects, segments, targeting, decision)


def of_plan(stages: Stages) -> list[Commitment]:
    """All that this release makes of the plan."""
    return [commitment for section in SECTIONS for commitment in section.commitments(stages)]


def of_study(stages: Stages) -> list[Commitment]:
    """Those that the study is held to. A lock fixes them, so one that a later release adds does not run."""
    found = of_plan(stages)
    lock = stages.record.lock if stages.record and stages.record.intact(LOCK) else None
    if not lock or lock.changes_to(stages.plan, stages.folder):
        return found
    return [commitment for commitment in found if commitment.key in lock.commitments]
