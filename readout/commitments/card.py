"""The model card. A check that fails lowers the model's standing, and so is flagged and never broken."""

from collections.abc import Iterator
from functools import partial

from readout.commitments.commitment import Commitment, Finding, flagged_if, recomputes
from readout.results.audience import CHECKS, Card
from readout.workflow.runner import Runner


def commitments(runner: Runner) -> Iterator[Commitment]:
    if not (stated := runner.plan.targeting and runner.plan.targeting.card):
        return
    for name, words in CHECKS.items():
        sentence = f"the card of {stated.ranking}: {words}"
        yield Commitment(f"card:{name}", "targeting", sentence, partial(_check, runner, name))
    sentence = "the model is out of the sandbox, or has a named approver"
    yield Commitment("card-approver", "targeting", sentence, partial(_approver, runner))
    if runner.record:
        yield recomputes(runner, "card", "targeting", "the model card comes out")


def _check(runner: Runner, name: str) -> Finding:
    card: Card = runner.result("card")
    check = next(it for it in card.checks if it.name == name)
    return flagged_if(not check.passed, check.found)


def _approver(runner: Runner) -> Finding:
    card: Card = runner.result("card")
    note = "it is experimental, so a release will need --approver NAME"
    return flagged_if(card.status == "sandbox" and not card.approver, note)
