"""What a ledger's gates may have shown by arm. A covariate's balance is its effect, once it is an outcome."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from readout.errors import RecordError
from readout.plan import roles
from readout.plan.schema import Plan
from readout.record import ledger
from readout.record.layout import file_of, folders_of
from readout.record.ledger import Entry
from readout.record.lock import LOCK, Lock
from readout.record.maintenance import RESULTS_SEEN
from readout.record.store import Record
from readout.results.gates import DataIdentity


@dataclass(frozen=True)
class Disclosure:
    """The columns that could be seen by arm from this entry on."""

    entry: Entry
    lock: Lock
    columns: set[str]
    data: DataIdentity | None

    def reveals(self, plan: Plan, identity: Callable[[], DataIdentity]) -> bool:
        """Whether one is an outcome of this plan: by its name, or else by the digest of its values."""
        # A derived column is known by its inputs, since its name may have been given to another rule.
        outcomes = roles.outcomes(plan) & (roles.to_read(plan).keys() | roles.event_rules(plan).keys())
        if self.columns & outcomes:
            return True
        if not (self.columns and self.data):
            return False
        before, now = (it.tables["data"].columns for it in (self.data, identity()))
        return bool({before[it] for it in self.columns if it in before} & {now[it] for it in outcomes if it in now})


def disclosures(entries: Sequence[Entry], read: Callable[[str], bytes | None]) -> Iterator[Disclosure]:
    """Of every lock, since a blind run shows the gates and leaves no trace. `read` gives a file of that record."""
    for folder, written in folders_of(entries).items():
        with suppress(ValidationError, RecordError):
            lock, stored = Lock.model_validate_json(read(folder + LOCK) or b""), read(folder + file_of("data"))
            plan, data = lock.locked_plan, DataIdentity.model_validate_json(stored) if stored else None
            pre_period = {name for name, it in roles.event_rules(plan).items() if it.pre_period}
            shown = {*roles.inputs(plan, roles.shown_by_arm(plan))} - pre_period
            # A blind run withholds what its own plan calls an outcome. The record does not.
            yield Disclosure(written[0], lock, shown - roles.outcomes(plan), data)
            if gated := next((it for it in written if it.stage == "gates" or it.event == "halt"), None):
                yield Disclosure(gated, lock, shown, data)


def only_by_gates(record: Record, entry: Entry) -> bool:
    """Whether results count as seen before this entry though none was recorded, for what the gates may have shown."""
    ledgers = [record.entries[: entry.number], *map(ledger.readable, record.ledgers[1:])]
    recorded = any(ledger.REVEALS.get(it.stage) in RESULTS_SEEN for entries in ledgers for it in entries)
    return entry.seen in RESULTS_SEEN and all(ledgers) and not recorded
