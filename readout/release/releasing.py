"""A release: verify the study, draw the audience, stop or write, and log it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readout import progress
from readout.data import id_lists
from readout.data.files import file_sha256
from readout.errors import ReadoutError
from readout.lifecycle import concluding, verifying
from readout.record import maintenance
from readout.record.canonical import result_bytes
from readout.record.layout import CERTIFICATE, RELEASE
from readout.record.store import Record
from readout.record.writing import plain_write_errors
from readout.release import store
from readout.release.audience import Audience, drawn
from readout.release.earlier import earlier_releases
from readout.release.request import Request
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


def release(runner: Runner, request: Request) -> tuple[Release, list[Path], list[str]]:
    """What was logged, the lists to hand over and to keep untreated, and notes for the terminal."""
    floor = Setting(runner.plan).targeting.floor
    if not (destination := _text(request.destination)):
        raise _stopped(["It has no destination. Say where the audience goes with --to NAME."])
    record = verified(runner, "The study")
    revision = record.revision
    with record.writing(), progress.task("Releasing the audience"):
        if record.revision != revision:
            raise _stopped(["The study was amended during this run. Run it again."])
        earlier = earlier_releases(runner)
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
            data_sha256=file_sha256(request.data.absolute()) if request.data else None,
            opt_outs=bool(audience.suppress_by or next(audience.roster.opt_outs(), None)) or None,
        ).model_copy(update=_counts(audience, floor, earlier.values()))
        # The audience's file comes last, so that none exists which the ledger and the store do not know of.
        with plain_write_errors(record.folder):
            digest = store.keep(record, number, audience.roster, audience.suppress_by, new_units=bool(request.data))
            details = {"release": number, "destination": destination, "policy": made.policy, "members_sha256": digest}
            record.append("release", {f"{RELEASE}{number}.json": result_bytes(made)}, details=details)
            folder, unit = store.folder_of(record, number), runner.plan.data.unit
            controls = [None, runner.plan.design.control] if audience.held_back >= floor else [None]
            files = [_write_list(folder, audience, unit, control) for control in controls]
    concluding.report(record)
    return made, files, audience.notes


def _write_list(folder: Path, audience: Audience, unit: str | None, control: str | None) -> Path:
    """Those released; or, given the control's name, those held back."""

    def batches() -> Iterator[list[pa.Array]]:
        for members in audience.roster.members():
            batch = members.filter(
                pc.and_not(pc.equal(members["held_back"], control is not None), members["suppressed"])
            )
            yield [
                batch["id"],
                batch["segment"],
                batch["treatment"] if control is None else pa.repeat(control, len(batch)),
            ]

    unsafe, labels = any(id_lists.would_run(ids) for ids, _, _ in batches()), ["segment", "treatment"]
    path = folder / f"{'audience' if control is None else 'control'}.{'jsonl' if unsafe else 'csv'}"
    id_lists.write(path, pa.schema(dict.fromkeys([id_lists.id_column(unit, labels), *labels], pa.string())), batches())
    return path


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


def _counts(audience: Audience, floor: int, earlier: Iterable[store.Kept]) -> dict[str, object]:
    """A few opt-outs could be counted by subtraction, from the policy's own size or from an earlier release's."""
    sizes = audience.sizes
    late = any(under(audience.roster.fewest_left(it.audience()), floor) for it in earlier)
    few_held, few = (late or bool(under(it, floor)) for it in (audience.held_back, audience.suppressed))
    hidden = set(sizes) if late else {list(sizes)[np.argmin(list(sizes.values()))]} if few or few_held else set()
    return {
        "segments": [
            ReleasedSegment(name=cell[0], treatment=cell[1], size=None if cell in hidden else size)
            for cell, size in sizes.items()
        ],
        "units": None if hidden else sum(sizes.values()),
        "held_back": None if few_held and audience.held_back else audience.held_back,
        "suppressed": None if few else audience.suppressed,
    }
