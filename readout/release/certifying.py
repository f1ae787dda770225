"""Certification: all four checks, and a verified second randomized flight on a released audience."""

from collections.abc import Iterator

import pyarrow as pa

from readout.data.roster import Flight, Overlap
from readout.errors import ReadoutError
from readout.lifecycle import concluding
from readout.record.canonical import result_bytes
from readout.record.contents import CERTIFICATE, RELEASE
from readout.record.store import Record
from readout.release import store
from readout.release.releasing import verified
from readout.results.audience import CHECKS, Card, Certificate, Release
from readout.results.estimates import Estimate
from readout.study.stages import Stages, record_of

LEAST_FLOWN = 0.5


def certify(stages: Stages, flight: Stages) -> Certificate:
    if "card" not in stages.order:
        raise ReadoutError("This plan has no model card to certify. Add [targeting.card].")
    record = verified(stages, "The study")
    card: Card = stages.result("card")
    faults = [f"The card fails a check, that {CHECKS[it.name]}: {it.found}." for it in card.failed]
    if any(entry.seen == "holdout" for entry in record.entries):
        faults.append("The plan was changed with the holdout seen, so the holdout no longer validates the model.")
    if not (stages.plan.data.unit and flight.plan.data.unit):
        faults.append("Both plans need `unit` under [data], by which the flight's units are matched to the audience.")
    _refuse(faults)
    flown, assigned = verified(flight, "The flight"), Flight(_assignment(flight))
    with record.writing():
        if CERTIFICATE in record.hashes:
            raise ReadoutError("The model is certified already.")
        if not stages.recorded("decision"):
            raise ReadoutError("The study was amended during this run. Record it, and try again.")
        audiences = {at: assigned.overlap(it.members(), card.arm) for at, it in _releases(record, card).items()}
        _refuse([] if audiences else [f'No audience of "{card.ranking}" has been released. Run `readout release`.'])
        number = max(audiences, key=lambda it: (audiences[it].flown, it))
        effect = _effect(stages, flight, card)
        _refuse(list(_flight_faults(stages, flight, assigned, audiences[number], effect)))
        assert effect is not None
        made = Certificate(release=number, flight=flight.plan.title, ledger=flown.entries[-1].hash, effect=effect)
        details = {"release": number, "flight": made.flight, "ledger": made.ledger}
        record.append("certification", {CERTIFICATE: result_bytes(made)}, details=details)
    concluding.report(record)
    return made


def _refuse(faults: list[str]) -> None:
    if faults:
        raise ReadoutError("\n".join(["The model is not certified.", *(f"  {it}" for it in faults)]))


def _releases(record: Record, card: Card) -> dict[int, store.Kept]:
    """This revision's, of the card's ranking."""
    return {
        number: kept
        for number, kept in store.earlier(record).items()
        if (name := f"{RELEASE}{number}.json") in record.hashes and record.typed(name, Release).ranking == card.ranking
    }


def _assignment(stages: Stages) -> Iterator[pa.RecordBatch]:
    units, plan = stages.computing.units, stages.plan
    frame = units.frame.select(id=units.columns[plan.data.unit or ""], treated=units.arm != plan.design.control)
    return units.engine.batches(frame)


def _effect(stages: Stages, flight: Stages, card: Card) -> Estimate | None:
    """The estimate on which the flight decides, if it is of the card's arm and the study's metric."""
    options = [it for it in flight.result("decision").options if it.treatment == card.arm and it.verdict != "withheld"]
    effect: Estimate | None = options[0].effect if options else None
    return effect if effect and effect.metric == stages.plan.decision.metric else None


def _flight_faults(
    stages: Stages, flight: Stages, assigned: Flight, overlap: Overlap, effect: Estimate | None
) -> Iterator[str]:
    if flight.plan.design.allocation == "unknown":
        yield "The flight's plan does not know its chances of assignment, so it cannot show that it was randomized."
    if overlap.flown < assigned.size:
        yield "The flight has units from outside the released audience."
    elif assigned.size < LEAST_FLOWN * overlap.audience:
        yield f"The flight has under {LEAST_FLOWN:.0%} of the released audience."
    elif assigned.repeats(_assignment(stages)):
        yield "The flight repeats the study's own assignment, so it is not a second one."
    if flight.plan.retrospective or any(it.seen in ("effects", "holdout") for it in record_of(flight).entries):
        yield "The flight's plan was fixed or changed with its effects seen."
    metric = stages.plan.decision.metric
    if effect is None:
        yield f'The flight decides on no estimate of the card\'s arm on "{metric}". Name both as the study does.'
    elif effect.sign != stages.plan.metrics[metric].direction:
        yield f"The flight shows no benefit: its interval runs from {effect.lower:.4g} to {effect.upper:.4g}."
