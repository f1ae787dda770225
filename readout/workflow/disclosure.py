"""Whether the gates of a study's earlier plans may have shown one of its outcomes by arm."""

from collections.abc import Iterator
from contextlib import suppress

from readout.errors import DataError
from readout.record.exposure import Exposure, exposures
from readout.record.ledger import LEDGER, readable
from readout.record.store import Record
from readout.workflow.workspace import Workspace


def outcomes_shown_by_gates(workspace: Workspace, record: Record) -> bool:
    """Whether an outcome of today's plan may have been compared between the arms, under any name or role."""
    # This ledger, and each one that it supersedes or has merged.
    for home in ("", *(name.removesuffix(LEDGER) for name in record.hashes if name.endswith(f"/{LEDGER}"))):
        for exposure in _exposures(record, home):
            with suppress(DataError):
                if exposure.reveals(workspace.plan, lambda: workspace.computation.tables.identity):
                    return True
    return False


def _exposures(record: Record, home: str) -> Iterator[Exposure]:
    entries = readable(record.found.get(home + LEDGER) or b"") if home else record.entries
    return exposures(entries, lambda name: record.found[home + name] if record.intact(home + name) else None)
