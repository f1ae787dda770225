"""Effects within segments."""

from collections.abc import Iterator
from functools import partial

from readout.commitments.commitment import Commitment, Finding, flagged_if, recomputes
from readout.commitments.effects import agreement, corrected, second_computation
from readout.results.effects import Segments
from readout.results.estimates import NotEstimable
from readout.workflow.runner import Runner


def commitments(runner: Runner) -> Iterator[Commitment]:
    if not (cuts := runner.plan.segments):
        return
    for name in cuts.columns:
        label = "" if name in cuts.dimensions else "exploratory: "
        sentence = f"{label}every level of {name} has its effect on {' and '.join(cuts.metrics)}, with an interval"
        yield Commitment(f"segment:{name}", "segments", sentence, partial(_estimable, runner, name))
    sentence = "segments and their interaction tests agree with a second computation"
    yield Commitment("segments-second", "segments", sentence, partial(_second, runner))
    if (tests := len(cuts.metrics) * len(cuts.dimensions) * len(runner.plan.design.treatments)) > 1:
        sentence = f"the {tests} planned interaction tests are corrected by Holm as one family"
        yield Commitment("segments-family", "segments", sentence, partial(_family, runner))
    if runner.record:
        yield recomputes(runner, "segments", "segments", "the segments come out")


def _estimable(runner: Runner, name: str) -> Finding:
    segments: Segments = runner.result("segments")
    gaps = [gap for it in segments.interactions if it.dimension == name for gap in it.every(NotEstimable)]
    return flagged_if(gaps, "\n".join(f"{gap.id}: {gap.reason}" for gap in gaps))


def _second(runner: Runner) -> Finding:
    segments: Segments = runner.result("segments")
    return agreement(second_computation(runner).of_segments(segments, runner.sections.calibration))


def _family(runner: Runner) -> Finding:
    segments: Segments = runner.result("segments")
    planned = [it for it in segments.interactions if not it.exploratory]
    return corrected([(f"{it.treatment} by {it.dimension}", it.p_value, it.p_adjusted) for it in planned], "holm")
