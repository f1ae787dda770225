"""That each test holds its level on re-randomized outcomes."""

from collections.abc import Iterator, Sequence
from functools import partial

from readout.analysis import rules
from readout.commitments.commitment import KEPT, Commitment, Finding
from readout.results.gates import Calibrated, Calibration, unmended
from readout.workflow.runner import Runner

WHERE = {
    None: "with no true effect it lies",
    "family-wide": "at its family's level, with no true effect, it lies",
    "interim": "at this look's level, with no true effect, it lies",
    "refitted": "with the regression fitted again each time, and no true effect, it lies",
    "at the margin": "where the harm equals the margin, it lies",
    "levels": "with no true effect, a level's interval lies",
    "promotion": "with no true gain, its interval lies",
}
STANDS = "The locked plan has this method, so it stands."


def commitments(runner: Runner) -> Iterator[Commitment]:
    plan = runner.plan
    if plan.segments and plan.segments.dimensions:
        sentence = "segments and their interaction tests hold their level on re-randomized outcomes"
        yield Commitment("segments-calibrated", "segments", sentence, partial(_of_part, runner, "segments"))
    if plan.targeting and any(it.targeted for it in plan.targeting.policies.values()):
        sentence = "the test that promotes a targeted policy holds its level on re-randomized outcomes"
        yield Commitment("promotion-calibrated", "targeting", sentence, partial(_of_part, runner, "promotion"))


def of_hypothesis(runner: Runner, name: str) -> Finding:
    calibration: Calibration = runner.result("calibration")
    withheld = rules.withheld(runner.plan, calibration, name)
    own = _finding(calibration.of(name), "It is withheld from the decision." if withheld else STANDS, named=False)
    ratios = calibration.of_hazard_ratio(name)
    if own.status != "kept" or (of_ratio := _finding(ratios, "It does not decide.", named=False)) == KEPT:
        return own
    return Finding(of_ratio.status, "\n".join(filter(None, [own.note, f"Of its log hazard ratio: {of_ratio.note}"])))


def _of_part(runner: Runner, part: str) -> Finding:
    checks: list[Calibrated] | None = getattr(runner.result("calibration"), part)
    if checks is None and runner.absent_data:
        raise runner.absent_data
    return _finding(checks or [], "What it calls significant may be chance.", named=True)


def _finding(checks: Sequence[Calibrated], consequence: str, *, named: bool) -> Finding:
    """Widening mends the fault, so it raises no flag."""

    def told(it: Calibrated) -> str:
        return f"{it.hypothesis}: {_rates(it)}" if named else _rates(it)

    if failing := unmended(checks):
        return Finding("flagged", "\n".join(f"{told(it)}. {consequence}" for it in failing))
    if worst := max((it for it in checks if it.widened_by), key=lambda it: it.widened_by or 0, default=None):
        return Finding("kept", f"{told(worst)}. So its critical value is multiplied by {worst.widened_by:g}.")
    return KEPT


def _rates(it: Calibrated) -> str:
    due = f"where {it.nominal * 100:.2g}% is due"
    if it.check == "interaction":
        return f"with no true effect, the interaction test rejects {it.false_above:.1%} of the time, {due}"
    truth = "the truth" if it.check == "at the margin" else "zero"
    return f"{WHERE[it.check]} above {truth} {it.false_above:.1%} of the time and below it {it.false_below:.1%}, {due}"
