"""Interim looks: when grown data is the next look, and what the earlier looks have spent."""

from readout.plan.schema import Plan
from readout.record.layout import earlier_of, file_of, fingerprints_of, sections_of
from readout.record.store import Record
from readout.results.fingerprints import Fingerprints
from readout.results.gates import DataIdentity


def outgrown(plan: Plan, record: Record, found: DataIdentity) -> DataIdentity | None:
    """The last look's data, if `found` has grown past it and the study may look again."""
    if not plan.looks:
        return None
    last = sections_of(record)
    if last.data:
        may_look = bool(last.decision and last.decision.recommendation.verdict == "continue")
    else:
        # An amendment does not give back the error rate that a look spent.
        seen = [it.sections for it in earlier_of(record) if it.look == record.look and it.sections.effects]
        last = seen[-1] if seen else last
        look = last.effects and last.effects.look
        by_date = bool(look and look.final and look.shares[-1] < 1)
        may_look = bool(last.gates and last.gates.units < plan.looks.units and not by_date)
    return last.data if may_look and last.data and last.data.grew_to(found) else None


def last_fingerprints(record: Record) -> Fingerprints:
    """Those of the look that `outgrown` speaks of."""
    earlier = [it.folder for it in earlier_of(record) if it.look == record.look and it.sections.effects]
    return fingerprints_of(record, "" if file_of("data") in record.hashes or not earlier else earlier[-1])


def sizes_before(record: Record, look: int) -> list[int]:
    """The number of units at each earlier look."""
    sizes = {entry.look: entry.units for entry in record.entries if entry.units}
    return [size for number, size in sizes.items() if number < look]
