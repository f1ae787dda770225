"""A changed number, as a reader needs it: which estimate, old and new, whether the decision moves, and why."""

import csv
import io
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from readout.errors import ReadoutError
from readout.record.canonical import differences, result_bytes
from readout.record.comparison import Difference, compare, listing
from readout.record.export import COLUMNS, ESTIMATES, estimates_csv
from readout.record.layout import conclusion, file_of, sections_of
from readout.record.lock import LOCK, Lock
from readout.record.store import Record
from readout.results.estimates import Result
from readout.results.gates import DataIdentity
from readout.results.sections import SECTION_TYPES, Sections
from readout.workflow.integrity import AMEND
from readout.workflow.workspace import Workspace, record_of


def listed(old: Any, new: Any) -> list[str]:
    return listing([Difference(*change) for change in differences(old, new)])


def _seen_already(workspace: Workspace, recorded: DataIdentity) -> bool:
    """Whether today's data is the recorded units in the recorded arms. Numbers from any other would be a new look."""
    before, after, plan = recorded.tables["data"], workspace.computation.tables.identity.tables["data"], workspace.plan
    return all(before.columns.get(name) == after.columns.get(name) for name in (plan.data.unit or "", plan.design.arm))


def _final(workspace: Workspace) -> Sections | None:
    """The recorded results, once no look is still to come."""
    with suppress(ReadoutError):
        old = sections_of(workspace.record) if workspace.record else Sections()
        if old.decision and old.decision.recommendation.verdict != "continue":
            return old
    return None


def _redone(workspace: Workspace) -> tuple[Sections, Sections] | None:
    """Under the locked plan, the recorded results and those of today's data. The holdout is not opened again."""
    if workspace.absent_data or not (old := _final(workspace)):
        return None
    try:
        if not (old.data and _seen_already(workspace, old.data)):
            return None
        new = old
        for stage in ("gates", "calibration", "effects", "decision"):
            new = new.model_copy(update={stage: workspace.computed(stage, new)})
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


def of_plan(workspace: Workspace) -> list[str]:
    """No row is read under a plan that the ledger does not hold, or plans could be tried until one pleased.

    What another [decision] makes of the recorded estimates is shown, since any reader of the record can work it out.
    """
    if not (old := _final(workspace)):
        return []
    lock = workspace.lock
    if lock and not lock.changes_to(
        workspace.plan.model_copy(update={"decision": lock.locked_plan.decision}), workspace.folder
    ):
        with suppress(ReadoutError, LookupError):  # the recorded holdout may name what today's rule lacks
            return _decision_line(old, old.model_copy(update={"decision": workspace.computed("decision", old)}))
    return ["Nothing is recomputed until the change is logged. The readout then gives the old results beside the new."]


def of_data(workspace: Workspace, changes: list[str]) -> str:
    lines = ["The data is not the data that was recorded:", *(f"  {it}" for it in changes), "Likely cause: the data."]
    if redone := _redone(workspace):
        old, new = (side.figures() for side in redone)
        release = record_of(workspace).environment_of(file_of("data")).release
        moved = listing([it for name in old if name in new for it in compare(old[name], new[name], release)])
        lines += [*_decision_line(*redone), *(["Recorded → recomputed:", *moved] if moved else [])]
    return "\n".join([*lines, AMEND])


def of_environment(moved: list[str]) -> str:
    if moved:
        return f"Likely cause: the environment ({', '.join(moved)}). The difference is too large to pass as rounding."
    return "Likely cause: patched code or a forged record: plan, data, versions and platform are as recorded."


def of_stage(
    workspace: Workspace, stage: str, found: list[Difference], overturned: list[str], causes: list[str]
) -> str:
    """For a result that differs although the plan and the data do not."""
    lines = [f"{file_of(stage)} does not recompute.", "Recorded → recomputed:", *listing(found)]
    if overturned:
        lines.append(f"This changes a verdict: {', '.join(overturned)}.")
    if stage in ("selection", "holdout"):
        lines.append("The policy that wins may change with it.")
    elif redone := _redone(workspace):
        lines += _decision_line(*redone)
    return "\n".join([*lines, *causes, "To accept the new numbers, run `readout amend --why TEXT` and record again."])


def _by_id(table: bytes) -> dict[str, dict[str, str]]:
    """The columns that every release writes."""
    rows = csv.DictReader(io.StringIO(table.decode(errors="replace"), newline=""))
    return {row.get("id", ""): {name: row.get(name, "") for name in COLUMNS[: COLUMNS.index("role")]} for row in rows}


def of_estimates(record: Record, stages: Iterable[str] = SECTION_TYPES) -> tuple[Any, Any]:
    """The figures as these stages' files now have them, and all the figures as estimates.csv now has them."""
    found = {stage: content for stage in stages if (content := record.found.get(file_of(stage)))}
    sections = Sections.model_validate({it: SECTION_TYPES[it].model_validate_json(found[it]) for it in found})
    expected = estimates_csv(record.typed(LOCK, Lock).locked_plan, sections, {})
    return _by_id(expected), _by_id(record.found.get(ESTIMATES) or b"")


def of_edits(workspace: Workspace, record: Record, recomputed: Callable[[str], Result]) -> list[str]:
    """Which numbers were edited in the record's files: by recomputing them, or else from the files that are intact."""
    edited = {name: content for name, content in record.found.items() if content and not record.intact(name)}
    lines = []
    for stage in (stage for stage in workspace.order if file_of(stage) in edited):
        with suppress(ReadoutError, ValueError, LookupError):
            try:
                lines += listed(json.loads(result_bytes(recomputed(stage))), json.loads(edited[file_of(stage)]))
            except ReadoutError:
                now, table = of_estimates(record, ["calibration", stage])
                lines += listed({name: table.get(name) for name in now}, now)
    if list(edited) == [ESTIMATES]:
        with suppress(ReadoutError, ValueError, csv.Error):
            lines = listed(*of_estimates(record))
    return ["Recorded → now in the file:", *lines] if lines else []
