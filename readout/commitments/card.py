"""The model card. A check that fails lowers the model's standing, and so is flagged and never broken."""

from collections.abc import Iterator
from functools import partial

from readout.commitments.commitment import Commitment, Finding, flagged_if, recomputes
from readout.results.audience import CHECKS, Card
from readout.study.stages import Stages


def commitments(stages: Stages) -> Iterator[Commitment]:
    if not (stated := stages.plan.targeting and stages.plan.targeting.card):
        return
    for name, words in CHECKS.items():
        sentence = f"the card of {stated.ranking}: {words}"
        yield Commitment(f"card:{name}", "targeting", sentence, partial(_check, stages, name))
    sentence = "the model is out of the sandbox, or has a named approver"
    yield Commitment("card-approver", "targeting", sentence, partial(_approver, stages))
    if stages.record:
        yield recomputes(stages, "card", "targeting", "the model card comes out")


def _check(stages: Stages, name: str) -> Finding:
    card: Card = stages.result("card")
    check = next(it for it in card.checks if it.name == name)
    return flagged_if(not check.passed, check.found)


def _approver(stages: Stages) -> Finding:
    card: Card = stages.result("card")
    note = "it is experimental, so a release will need --approver NAME"
    return flagged_if(card.status == "sandbox" and not card.approver, note)
