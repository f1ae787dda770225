"""Whether the gates of a study's earlier plans may have shown one of its outcomes by arm."""

from collections.abc import Iterator
from contextlib import suppress

from readout.errors import DataError
from readout.record.disclosure import Disclosure, disclosures
from readout.record.ledger import LEDGER
from readout.record.store import Record
from readout.workflow.workspace import Workspace


def outcomes_shown_by_gates(workspace: Workspace, record: Record) -> bool:
    """Whether an outcome of today's plan may have been compared between the arms, under any name or role."""
    # This ledger, and each one that it supersedes or has merged.
    for home in ("", *(name.removesuffix(LEDGER) for name in record.hashes if name.endswith(f"/{LEDGER}"))):
        for disclosure in _disclosures(record, home):
            with suppress(DataError):
                if disclosure.reveals(workspace.plan, lambda: workspace.computation.tables.identity):
                    return True
    return False


def _disclosures(record: Record, home: str) -> Iterator[Disclosure]:
    return disclosures(
        record.entries_in(home), lambda name: record.found[home + name] if record.intact(home + name) else None
    )
