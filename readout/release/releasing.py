"""A release: verify the study, draw the audience, stop or write, and log it."""

from pathlib import Path

import numpy as np

from readout import progress
from readout.errors import ReadoutError
from readout.lifecycle import concluding, verifying
from readout.record import maintenance
from readout.record.canonical import result_bytes
from readout.record.layout import CERTIFICATE, RELEASE
from readout.record.store import Record
from readout.record.writing import plain_write_errors
from readout.release import lists, store
from readout.release.audience import Audience, Request, drawn
from readout.release.stops import stops
from readout.results.audience import Card, Release, ReleasedSegment
from readout.stats.floors import under
from readout.targeting.setting import Setting
from readout.workflow.runner import Runner
from readout.workflow.workspace import record_of


def verified(runner: Runner, what: str) -> Record:
    """The record, once every result in it has been recomputed."""
    run = verifying.verify(runner)
    if faults := run.audit.having("broken") or run.audit.having("blocked"):
        raise ReadoutError(f"{what} does not verify: {faults[0].sentence}.\n{faults[0].note}")
    if run.state != "complete":
        raise ReadoutError(f"{what} is not recorded to its end. Run `pytest --record` on it first.")
    return record_of(runner)


def release(runner: Runner, request: Request) -> tuple[Release, list[Path]]:
    floor = Setting(runner.plan).targeting.floor
    if not (destination := _text(request.destination)):
        raise _stopped(["It has no destination. Say where the audience goes with --to NAME."])
    record = verified(runner, "The study")
    revision = record.revision
    with record.writing(), progress.task("Releasing the audience"):
        if record.revision != revision:
            raise _stopped(["The study was amended during this run. Run it again."])
        earlier = store.earlier(record)
        audience = drawn(runner, request, list(earlier.values()))
        card = _card(runner, audience)
        approver = _text(request.approver) or (_text(card.approver) if card else None)
        found = list(stops(audience, request, floor, earlier))
        if card and card.status == "sandbox" and not approver:
            found.append(
                f'The ranking "{card.ranking}" is in the sandbox. Say who answers for it with --approver NAME.'
            )
        if found:
            raise _stopped(found)
        number = max(earlier, default=0) + 1
        made = Release(
            number=number,
            destination=destination,
            policy=audience.rule.policy,
            ranking=audience.rule.ranking,
            scores_sha256=runner.result("selection").scores_sha256,
            aggregate=audience.aggregate,
            floor=floor,
            merged={name: list(parts) for name, parts in request.merge.items()},
            status=card.status if card else None,
            labels=list(card.labels) if card else ["unvalidated"] if audience.rule.ranking else [],
            approver=approver,
            segments=[],
        ).model_copy(update=_counts(audience, floor))
        # The audience's file comes last, so that none exists which the ledger and the store do not know of.
        with plain_write_errors(record.folder):
            digest = store.keep(record, number, audience.roster.members(), audience.suppress_by)
            details = {"release": number, "destination": destination, "policy": made.policy, "members_sha256": digest}
            record.append("release", {f"{RELEASE}{number}.json": result_bytes(made)}, details=details)
            folder, unit = store.folder_of(record, number), runner.plan.data.unit or "row_position"
            controls = [None, runner.plan.design.control] if audience.held_back else [None]
            files = [lists.write(folder, audience.roster.members, unit, control) for control in controls]
    concluding.report(record)
    return made, files


def _text(given: str | None) -> str | None:
    return (given or "").strip().encode(errors="replace").decode() or None


def _stopped(reasons: list[str]) -> ReadoutError:
    return ReadoutError("\n".join(["The release is stopped, and nothing was written.", *(f"  {it}" for it in reasons)]))


def _card(runner: Runner, audience: Audience) -> Card | None:
    """Where the plan has a card, a ranking other than the card's has passed no check, and so is in the sandbox."""
    if "card" not in runner.order or not audience.rule.ranking:
        return None
    card: Card = runner.result("card")
    if audience.rule.ranking != card.ranking or audience.rule.arm not in (None, card.arm):
        unchecked = {"ranking": audience.rule.ranking, "status": "sandbox", "labels": ["unvalidated", "experimental"]}
        return card.model_copy(update=unchecked | {"approver": None})
    return card.certified() if CERTIFICATE in maintenance.in_force(record_of(runner)) else card


def _counts(audience: Audience, floor: int) -> dict[str, object]:
    """The policy's own size is known, so a few suppressed units could be had from the others by subtraction."""
    sizes, few = audience.sizes, bool(under(audience.suppressed, floor))
    hidden = list(sizes)[np.argmin(list(sizes.values()))] if few else None
    return {
        "segments": [
            ReleasedSegment(name=cell[0], treatment=cell[1], size=None if cell == hidden else size)
            for cell, size in sizes.items()
        ],
        "units": None if few else sum(sizes.values()),
        "held_back": audience.held_back,
        "suppressed": None if few else audience.suppressed,
    }
