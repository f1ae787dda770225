"""A changed number, as a reader needs it: which estimate, old and new, whether the decision moves, and why."""

import csv
import io
import json
from typing import TYPE_CHECKING, Any

from readout.errors import ReadoutError
from readout.record.canonical import described, differences, result_bytes
from readout.record.contents import file_of, sections_of
from readout.record.export import ESTIMATES, estimates_csv
from readout.record.manifest import versions
from readout.record.store import Record
from readout.results.decision import Decision
from readout.results.sections import Sections
from readout.study.standing import AMEND

if TYPE_CHECKING:
    from readout.study.stages import Stages

MOST_SHOWN = 12


def _listed(old: Any, new: Any) -> list[str]:
    """Estimates first: their limits and p-values move with them."""
    found = sorted(differences(old, new), key=lambda change: not change[0].endswith(".estimate"))
    lines = list(dict.fromkeys(f"  {described(*change)}" for change in found))
    return lines[:MOST_SHOWN] + ([f"  and {len(lines) - MOST_SHOWN:,} more"] if len(lines) > MOST_SHOWN else [])


def conclusion(decision: Decision) -> str:
    chosen = decision.recommendation
    return " ".join([chosen.verdict, *([" and ".join(chosen.treatments)] if chosen.treatments else [])]) + (
        f" (policy {chosen.policy})" if chosen.policy else ""
    )


def _redone(stages: "Stages") -> tuple[Sections, Sections] | None:
    """The recorded results, and those of today's plan and data. The holdout is not opened again for this."""
    if not stages.record or stages.absent_data:
        return None
    try:
        old = new = sections_of(stages.record)
        if not old.decision or old.decision.recommendation.verdict == "continue":
            return None
        if old.gates and stages.plan.looks and stages.computing.units.size != old.gates.units:
            return None
        for stage in ("gates", "calibration", "effects", "decision"):
            new = new.model_copy(update={stage: stages.computing.stage(stage, new)})
            if new.gates and new.gates.failed:
                return None
    except ReadoutError:
        return None
    return old, new


def _decision_line(old: Sections, new: Sections) -> list[str]:
    if not (old.decision and new.decision):
        return []
    before, after = conclusion(old.decision), conclusion(new.decision)
    held = ", with the holdout as recorded" if old.holdout else ""
    if before != after:
        return [f'The decision would change from "{before}" to "{after}"{held}.']
    return [f'The decision would stay "{before}"{held}.']


def consequences(stages: "Stages") -> list[str]:
    """What a change to the plan or the data does to results that have been seen already."""
    if not (redone := _redone(stages)):
        return []
    old, new = ({name: json.loads(result_bytes(it)) for name, it in side.figures().items()} for side in redone)
    lines = _listed(*({name: side[name] for name in old if name in new} for side in (old, new)))
    return [*(["Recorded → recomputed:", *lines] if lines else []), *_decision_line(*redone)]


def of_data(stages: "Stages", changes: list[str]) -> str:
    lines = ["The data is not the data that was recorded:", *(f"  {change}" for change in changes)]
    return "\n".join([*lines, *consequences(stages), "Likely cause: the data.", AMEND])


def of_stage(stages: "Stages", stage: str, content: bytes) -> str:
    """For a result that differs although the plan and the data do not."""
    record = stages.record
    lines = [f"{file_of(stage)} does not recompute."]
    if record and record.intact(file_of(stage)):
        old, new = json.loads(record.read(file_of(stage))), json.loads(content)
        lines += ["Recorded → recomputed:", *_listed(old, new)]
    if stage in ("selection", "holdout"):
        lines.append("The policy that wins may change with it.")
    elif redone := _redone(stages):
        lines += _decision_line(*redone)
    recorded = record.manifest.versions if record and record.manifest else {}
    if moved := [f"{name} {old} → {new}" for name, old, new in differences(recorded, versions())]:
        lines.append(f"Likely cause: a library's version ({', '.join(moved)}). Install the recorded versions.")
    else:
        lines.append("Likely cause: patched code, since the plan, the data and the libraries' versions are the same.")
    return "\n".join([*lines, "To accept the new numbers, run `readout amend --why TEXT` and record again."])


def of_edits(stages: "Stages", record: Record) -> list[str]:
    """Which numbers were edited in the record's files, found by recomputing them."""
    lines = []
    for stage in stages.order:
        name = file_of(stage)
        if record.found.get(name) and not record.intact(name):
            try:
                lines += _listed(json.loads(result_bytes(stages.settle(stage))), json.loads(record.found[name] or ""))
            except (ReadoutError, ValueError):
                continue
    if not lines and record.found.get(ESTIMATES) and not record.intact(ESTIMATES):
        try:
            tables = [estimates_csv(stages.plan, sections_of(record)), record.found[ESTIMATES] or b""]
            readers = [csv.DictReader(io.StringIO(table.decode())) for table in tables]
            lines += _listed(*({row.get("id"): row for row in reader} for reader in readers))
        except (ReadoutError, ValueError, csv.Error):
            pass
    return ["Recorded → now in the file:", *lines] if lines else []
