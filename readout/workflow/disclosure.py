"""What the gates of earlier plans have shown by arm. A covariate's balance is its effect, once it is an outcome."""

from collections.abc import Iterator
from contextlib import suppress

from readout.errors import DataError, RecordError
from readout.plan import roles
from readout.plan.schema import Plan
from readout.record import ledger
from readout.record.layout import earlier_folder, file_of
from readout.record.ledger import LEDGER
from readout.record.lock import LOCK, Lock
from readout.record.store import Record
from readout.results.gates import DataIdentity
from readout.workflow.workspace import Workspace


def outcomes_shown_by_gates(workspace: Workspace, record: Record) -> bool:
    """Whether a column that is an outcome of today's plan was compared between the arms, under any name or role."""
    outcomes = roles.outcomes(workspace.plan)
    # A derived column is known by its inputs, since its name may have been given to another rule.
    outcomes &= roles.to_read(workspace.plan).keys() | roles.event_rules(workspace.plan).keys()
    for plan, data in _gated(record):
        pre_period = {name for name, it in roles.event_rules(plan).items() if it.pre_period}
        shown = {*roles.inputs(plan, roles.shown_by_arm(plan))} - pre_period
        if shown & outcomes:
            return True
        if shown and data:
            with suppress(DataError):
                before, now = (it.tables["data"].columns for it in (data, workspace.computation.tables.identity))
                if {before[it] for it in shown if it in before} & {now[it] for it in outcomes if it in now}:
                    return True
    return False


def _gated(record: Record) -> Iterator[tuple[Plan, DataIdentity | None]]:
    """Each plan whose gates were recorded or halted: in this ledger, or in one that it supersedes or has merged."""
    for home in ("", *(name.removesuffix(LEDGER) for name in record.hashes if name.endswith(f"/{LEDGER}"))):
        entries = ledger.readable(record.found.get(home + LEDGER) or b"") if home else record.entries
        for place in {(it.revision, it.look) for it in entries if it.stage == "gates" or it.event == "halt"}:
            folder = home + ("" if place == (entries[-1].revision, entries[-1].look) else earlier_folder(*place))
            with suppress(RecordError, KeyError):
                data = folder + file_of("data")
                identity = record.typed(data, DataIdentity) if data in record.hashes else None
                yield record.typed(folder + LOCK, Lock).locked_plan, identity
