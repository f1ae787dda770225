"""Writing a stage's results into the record, once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from readout.errors import RecordError
from readout.record.canonical import result_bytes
from readout.record.export import ESTIMATES, estimates_csv
from readout.record.layout import FINGERPRINTS, archived, file_of, sections_of
from readout.record.ledger import Event
from readout.record.registration import LOOKED_AT, post_hoc
from readout.record.store import Record
from readout.results.estimates import Result
from readout.results.fingerprints import Fingerprints
from readout.results.gates import Gates
from readout.results.sections import Sections
from readout.workflow import integrity, looks, verification
from readout.workflow.stages import NEEDS
from readout.workflow.workspace import Workspace, record_of

EVENTS: dict[str, Event] = {"seal": "seal", "selection": "selection"}


@contextmanager
def turn(workspace: Workspace, stage: str) -> Iterator[Record]:
    """This run's turn to record a stage, if no other run has moved the record away from what this one read."""
    with (record := record_of(workspace)).writing():
        integrity.check_lock(workspace)
        verification.check_data(workspace)
        if not all(workspace.recorded(it) for it in NEEDS[stage] if it in workspace.order and it != "data"):
            raise RecordError("Another command changed the record during this run. Run it again.")
        yield record


def record_stage(workspace: Workspace, stage: str, done: Sections) -> Result | None:
    """Compute the stage and record it. None where another run has just done so."""
    # The turn is held while computing, so that of two runs only one opens the holdout.
    with turn(workspace, stage) as record:
        if workspace.recorded(stage):
            return None
        opened = any(entry.event == "opening" and entry.revision == record.revision for entry in record.entries)
        if stage == "holdout" and not opened:
            record.append("opening", {}, stage=stage)
        result = workspace.computed(stage, done)
        if not isinstance(result, Gates):
            write(workspace, stage, result)
        elif not result.failed:
            _write_gates(workspace, record, result)
        return result


def _write_gates(workspace: Workspace, record: Record, gates: Gates) -> None:
    """They bind the study to its data, and on data that has grown they begin the next look."""
    from readout.data import appends, linkage

    plan, tables, units = workspace.plan, workspace.computation.tables, workspace.computation.units
    if last := looks.outgrown(plan, record, tables.identity):
        growth = appends.growth_since(last, looks.last_fingerprints(record), tables)
        counted = plan.events or growth.late_events
        counts = {"late_events": growth.late_events, "unchecked": growth.unchecked} if counted else None
        record.append("look", archived(record), look=record.look + 1, changes=growth.changes or None, details=counts)
        workspace.grown = False
    interim = plan.looks and not workspace.computation.timing.final
    fingerprints = appends.fingerprints(tables, units) if interim else Fingerprints()
    fingerprints = fingerprints.model_copy(update={"assignment": linkage.assignment_sketch(units)})
    files = {file_of("data"): result_bytes(tables.identity)}
    if fingerprints != Fingerprints():
        files[FINGERPRINTS] = result_bytes(fingerprints)
    details = {LOOKED_AT: True} if workspace.recognises_units else None
    write(workspace, "gates", gates, files, units=gates.units, data=tables.hashes, details=details)


def write(
    workspace: Workspace, stage: str, result: Result, more: Mapping[str, bytes] | None = None, **fields: Any
) -> None:
    """Within a `turn`."""
    record, written = record_of(workspace), {**(more or {}), file_of(stage): result_bytes(result)}
    sections = sections_of(record).model_copy(update={stage: result})
    if sections.figures():
        written[ESTIMATES] = estimates_csv(workspace.plan, sections, post_hoc(record, sections))
    record.append(EVENTS.get(stage, "recording"), written, stage=stage, **fields)
