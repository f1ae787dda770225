"""Certification: all four checks, and a verified second randomized flight on a released audience."""

from collections.abc import Iterator

import pyarrow as pa

from readout.commitments.history import deviations
from readout.data.audience import Flight, Overlap
from readout.errors import ReadoutError
from readout.lifecycle import concluding
from readout.record import maintenance
from readout.record.canonical import result_bytes
from readout.record.layout import CERTIFICATE, RELEASE
from readout.release import store
from readout.release.earlier import earlier_releases
from readout.release.releasing import verified
from readout.results.audience import CHECKS, Card, Certificate, Release
from readout.results.estimates import Estimate
from readout.workflow.runner import Runner
from readout.workflow.workspace import record_of

LEAST_FLOWN = 0.5


def certify(runner: Runner, flight: Runner) -> Certificate:
    if "card" not in runner.order:
        raise ReadoutError("This plan has no model card to certify. Add [targeting.card].")
    record = verified(runner, "The study")
    card: Card = runner.result("card")
    faults = [f"The card fails a check, that {CHECKS[it.name]}: {it.found}." for it in card.failed]
    if any(entry.seen == "holdout" for entry in deviations(record, runner.concluding)[0]):
        faults.append("The plan was changed with the holdout seen, so the holdout no longer validates the model.")
    if not (runner.plan.data.unit and flight.plan.data.unit):
        faults.append("Both plans need `unit` under [data], by which the flight's units are matched to the audience.")
    _refuse(faults)
    flown, assigned = verified(flight, "The flight"), Flight(_assignment(flight))
    with record.writing():
        if CERTIFICATE in maintenance.in_force(record):
            raise ReadoutError("The model is certified already.")
        if not runner.recorded("decision"):
            raise ReadoutError("The study was amended during this run. Record it, and try again.")
        audiences = {at: assigned.overlap(it.members(), card.arm) for at, it in _releases(runner, card).items()}
        _refuse([] if audiences else [f'No audience of "{card.ranking}" has been released. Run `readout release`.'])
        number = max(audiences, key=lambda it: (audiences[it].flown, it))
        effect = _effect(runner, flight, card)
        _refuse(list(_flight_faults(runner, flight, assigned, audiences[number], effect)))
        assert effect is not None
        made = Certificate(release=number, flight=flight.plan.title, ledger=flown.entries[-1].hash, effect=effect)
        details = {"release": number, "flight": made.flight, "ledger": made.ledger}
        record.append("certification", {CERTIFICATE: result_bytes(made)}, details=details)
    concluding.report(record)
    return made


def _refuse(faults: list[str]) -> None:
    if faults:
        raise ReadoutError("\n".join(["The model is not certified.", *(f"  {it}" for it in faults)]))


def _releases(runner: Runner, card: Card) -> dict[int, store.Kept]:
    """Those of the card's ranking that no deviation has come after."""
    record = record_of(runner)
    files = maintenance.in_force(record)
    return {
        number: kept
        for number, kept in earlier_releases(runner).items()
        if (name := files.get(f"{RELEASE}{number}.json")) and record.typed(name, Release).ranking == card.ranking
    }


def _assignment(runner: Runner) -> Iterator[pa.RecordBatch]:
    units, plan = runner.computation.units, runner.plan
    frame = units.frame.select(id=units.columns[plan.data.unit or ""], treated=units.arm != plan.design.control)
    return units.engine.batches(frame)


def _effect(runner: Runner, flight: Runner, card: Card) -> Estimate | None:
    """The estimate on which the flight decides, if it is of the card's arm and the study's metric."""
    options = [it for it in flight.result("decision").options if it.treatment == card.arm and it.verdict != "withheld"]
    effect: Estimate | None = options[0].effect if options else None
    return effect if effect and effect.metric == runner.plan.decision.metric else None


def _flight_faults(
    runner: Runner, flight: Runner, assigned: Flight, overlap: Overlap, effect: Estimate | None
) -> Iterator[str]:
    if flight.plan.design.allocation == "unknown":
        yield "The flight's plan does not know its chances of assignment, so it cannot show that it was randomized."
    if overlap.flown < assigned.size:
        yield "The flight has units from outside the released audience."
    elif assigned.size < LEAST_FLOWN * overlap.audience:
        yield f"The flight has under {LEAST_FLOWN:.0%} of the released audience."
    elif assigned.repeats(_assignment(runner)):
        yield "The flight repeats the study's own assignment, so it is not a second one."
    changed, _ = deviations(record_of(flight), None)
    if flight.retrospective or any(it.seen in ("effects", "holdout") for it in changed):
        yield "The flight's plan was fixed or changed with its effects seen."
    metric = runner.plan.decision.metric
    if effect is None:
        yield f'The flight decides on no estimate of the card\'s arm on "{metric}". Name both as the study does.'
    elif effect.sign != runner.plan.metrics[metric].direction:
        yield f"The flight shows no benefit: its interval runs from {effect.lower:.4g} to {effect.upper:.4g}."
