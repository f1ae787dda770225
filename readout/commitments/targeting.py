"""The holdout's discipline, and the checks on policy values."""

from collections.abc import Iterator
from functools import partial

from readout.commitments.commitment import KEPT, Commitment, Finding, broken_if, flagged_if, recomputes
from readout.commitments.history import deviations
from readout.record.store import Record
from readout.results.targeting import Evaluation
from readout.workflow.runner import Runner


def commitments(runner: Runner) -> Iterator[Commitment]:
    if not (targeting := runner.plan.targeting):
        return
    if record := runner.record:
        yield recomputes(runner, "seal", "targeting", "the holdout's members are")
        sentence = "the holdout was sealed before any model was trained"
        yield Commitment("sealed", "targeting", sentence, partial(_before, runner, record, "seal", "selection"))
        yield recomputes(
            runner, "selection", "targeting", "models and policies, chosen on training rows alone, come out"
        )
        sentence = "the selection was frozen before any full-sample effect was shown"
        yield Commitment("frozen", "targeting", sentence, partial(_before, runner, record, "selection", "effects"))
        yield Commitment(
            "opened-once", "targeting", "the holdout was opened for one analysis only", partial(_once, runner, record)
        )
        yield recomputes(
            runner, "holdout", "targeting", f"the holdout's {len(targeting.policies)} policy values come out"
        )
    sentence = "each policy's value keeps its sign under a second estimator"
    yield Commitment("policy-signs", "targeting", sentence, partial(_signs, runner))
    if (targeting.value, targeting.winner) != ("doubly-robust", "simultaneous"):
        sentence = "the default value estimator and winner rule would pick the same policy"
        yield Commitment("default-winner", "targeting", sentence, partial(_default, runner))


def _before(runner: Runner, record: Record, first: str, second: str) -> Finding:
    runner.result(second)
    order = [entry.stage for entry in record.entries if entry.revision == record.revision]
    in_order = second in order and first in order[: order.index(second)]
    return broken_if(not in_order, f"The ledger has the {second} stage with no {first} before it.")


def _once(runner: Runner, record: Record) -> Finding:
    runner.result("holdout")
    now = [entry.event for entry in record.entries if entry.revision == record.revision and entry.stage == "holdout"]
    if now != ["opening", "recording"]:
        return Finding("broken", f"Expected one opening and then its recording in the ledger, found {', '.join(now)}.")
    if again := [entry for entry in deviations(record, runner.concluding)[0] if entry.seen == "holdout"]:
        what = "it was evaluated again" if len(record.logged("opening")) > 1 else "the selection was made again"
        return Finding("flagged", f"{what}, with the holdout seen: {again[-1].why}")
    return KEPT


def _signs(runner: Runner) -> Finding:
    holdout: Evaluation = runner.result("holdout")
    flipped = [policy.policy for policy in holdout.policies if policy.signs_disagree]
    return flagged_if(flipped, f"the estimators disagree on the sign of {', '.join(flipped)}")


def _default(runner: Runner) -> Finding:
    holdout: Evaluation = runner.result("holdout")
    winner = holdout.winner
    note = f"they would pick {winner.by_default}, where the plan's pick {winner.policy}"
    return flagged_if(winner.by_default not in (None, winner.policy), note)
