"""A changed number, as a reader needs it: which estimate, old and new, whether the decision moves, and why."""

import csv
import io
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from readout.errors import ReadoutError
from readout.record.canonical import described, differences, result_bytes
from readout.record.contents import conclusion, file_of, sections_of
from readout.record.export import COLUMNS, ESTIMATES, estimates_csv
from readout.record.lock import LOCK, Lock
from readout.record.manifest import MANIFEST, versions
from readout.record.store import Record
from readout.results.gates import DataIdentity
from readout.results.sections import SECTION_TYPES, Sections
from readout.study.standing import AMEND

if TYPE_CHECKING:
    from readout.study.stages import Stages

MOST_SHOWN = 7


def listed(old: Any, new: Any) -> list[str]:
    """Estimates first: their limits and p-values move with them."""
    found = sorted(differences(old, new), key=lambda change: not change[0].endswith(".estimate"))
    lines = list(dict.fromkeys(f"  {described(*change)}" for change in found))
    return lines[:MOST_SHOWN] + ([f"  and {len(lines) - MOST_SHOWN:,} more"] if len(lines) > MOST_SHOWN else [])


def _seen_already(stages: "Stages", recorded: DataIdentity) -> bool:
    """Whether today's data is the recorded units in the recorded arms. Numbers from any other would be a new look."""
    before, after, plan = recorded.tables["data"], stages.computing.tables.identity.tables["data"], stages.plan
    return all(before.columns.get(name) == after.columns.get(name) for name in (plan.data.unit or "", plan.design.arm))


def _final(stages: "Stages") -> Sections | None:
    """The recorded results, once no look is still to come."""
    with suppress(ReadoutError):
        old = sections_of(stages.record) if stages.record else Sections()
        if old.decision and old.decision.recommendation.verdict != "continue":
            return old
    return None


def _redone(stages: "Stages") -> tuple[Sections, Sections] | None:
    """Under the locked plan, the recorded results and those of today's data. The holdout is not opened again."""
    if stages.absent_data or not (old := _final(stages)):
        return None
    try:
        if not (old.data and _seen_already(stages, old.data)):
            return None
        new = old
        for stage in ("gates", "calibration", "effects", "decision"):
            new = new.model_copy(update={stage: stages.computed(stage, new)})
            if new.gates and new.gates.failed:
                return None
    except ReadoutError:
        return None
    return old, new


def _decision_line(old: Sections, new: Sections) -> list[str]:
    if not (old.decision and new.decision):
        return []
    before, after = conclusion(old.decision), conclusion(new.decision)
    if old.holdout:
        moved = f'With the holdout as recorded, the decision would change from "{before}" to "{after}". '
        return [moved * (before != after) + "The winning policy may change once the holdout is evaluated again."]
    if before != after:
        return [f'The decision would change from "{before}" to "{after}".']
    return [f'The decision would stay "{before}".']


def of_plan(stages: "Stages", changes: list[str]) -> list[str]:
    """No row is read under a plan that the ledger does not hold, or plans could be tried until one pleased.

    What another [decision] makes of the recorded estimates is shown, since any reader of the record can work it out.
    """
    if not (old := _final(stages)):
        return []
    if all(change.startswith("decision.") for change in changes):
        with suppress(ReadoutError, LookupError):  # the recorded holdout may name what today's rule lacks
            return _decision_line(old, old.model_copy(update={"decision": stages.computed("decision", old)}))
    return ["Nothing is recomputed until the change is logged. The readout then gives the old results beside the new."]


def of_data(stages: "Stages", changes: list[str]) -> str:
    lines = ["The data is not the data that was recorded:", *(f"  {it}" for it in changes), "Likely cause: the data."]
    if redone := _redone(stages):
        old, new = ({name: json.loads(result_bytes(it)) for name, it in side.figures().items()} for side in redone)
        moved = listed(*({name: side[name] for name in old if name in new} for side in (old, new)))
        lines += [*_decision_line(*redone), *(["Recorded → recomputed:", *moved] if moved else [])]
    return "\n".join([*lines, AMEND])


def of_versions(record: Record) -> list[str]:
    recorded = record.manifest.versions if record.intact(MANIFEST) and record.manifest else {}
    return [f"{name} {old} → {new}" for name, old, new in differences(recorded, versions()) if old and new]


def of_stage(stages: "Stages", stage: str, content: bytes) -> str:
    """For a result that differs although the plan and the data do not."""
    record = stages.record
    lines = [f"{file_of(stage)} does not recompute."]
    if record and record.intact(file_of(stage)):
        old, new = json.loads(record.read(file_of(stage))), json.loads(content)
        lines += ["Recorded → recomputed:", *listed(old, new)]
    if stage in ("selection", "holdout"):
        lines.append("The policy that wins may change with it.")
    elif redone := _redone(stages):
        lines += _decision_line(*redone)
    if moved := of_versions(record) if record else []:
        lines.append(f"Likely cause: a library's version ({', '.join(moved)}). Install the recorded versions.")
    else:
        lines.append("Likely cause: patched code or a forged record: plan, data and versions are as recorded.")
    return "\n".join([*lines, "To accept the new numbers, run `readout amend --why TEXT` and record again."])


def _by_id(table: bytes) -> dict[str, dict[str, str]]:
    """The columns that every release writes."""
    rows = csv.DictReader(io.StringIO(table.decode(errors="replace"), newline=""))
    return {row.get("id", ""): {name: row.get(name, "") for name in COLUMNS[: COLUMNS.index("role")]} for row in rows}


def of_estimates(record: Record, stages: Iterable[str] = SECTION_TYPES) -> tuple[Any, Any]:
    """The figures as these stages' files now have them, and all the figures as estimates.csv now has them."""
    found = {stage: content for stage in stages if (content := record.found.get(file_of(stage)))}
    sections = Sections.model_validate({it: SECTION_TYPES[it].model_validate_json(found[it]) for it in found})
    expected = estimates_csv(record.typed(LOCK, Lock).locked_plan, sections)
    return _by_id(expected), _by_id(record.found.get(ESTIMATES) or b"")


def of_edits(stages: "Stages", record: Record) -> list[str]:
    """Which numbers were edited in the record's files: by recomputing them, or else from the files that are intact."""
    edited = {name: content for name, content in record.found.items() if content and not record.intact(name)}
    lines = []
    for stage in (stage for stage in stages.order if file_of(stage) in edited):
        with suppress(ReadoutError, ValueError, LookupError):
            if stages.absent_data:
                now, table = of_estimates(record, ["calibration", stage])
                lines += listed({name: table.get(name) for name in now}, now)
            else:
                lines += listed(json.loads(result_bytes(stages.settle(stage))), json.loads(edited[file_of(stage)]))
    if list(edited) == [ESTIMATES]:
        with suppress(ReadoutError, ValueError, csv.Error):
            lines = listed(*of_estimates(record))
    return ["Recorded → now in the file:", *lines] if lines else []
