"""Taking private text out of a record: what its halts found, and the cells that its notes quote."""

import re
from collections.abc import Iterable, Sequence

from readout.errors import RecordError
from readout.lifecycle.locking import reason
from readout.lifecycle.merging import Branch
from readout.record import ledger
from readout.record.layout import AUDIT
from readout.record.ledger import LEDGER
from readout.record.store import Record, is_kept_ledger
from readout.workflow import integrity

# In a note of commitments.json, as JSON spells it.
NEAREST_CELL = re.compile(rb'; the nearest is \\".*?\\"(?=\\n|",?$)', re.MULTILINE)


def redact(record: Record, why: str | None) -> list[str]:
    """Returns the files that changed. No result, reason or hash of the chain does."""
    why = reason(why)
    with record.writing():
        integrity.check_growth(record, record.history)
        if not (changed := _take_out(record, why)):
            raise RecordError(
                "The record holds no finding of a halt and no quoted cell, so there is nothing to redact."
            )
    return changed


def carry_over(record: Record, merged: Sequence[Branch]) -> list[str]:
    """After a merge, redact again if one branch had and another had not. Returns the files that changed."""
    if not merged:
        return []
    with record.writing():
        # Ours are those that the amendment did not bring in.
        own = [name for name in record.hashes if is_kept_ledger(name) and name not in record.entries[-1].files]
        sides = [_redactions([record.ledger or b"", *map(record.read, own)])]
        sides += [_redactions(it.ledgers) for it in merged]
        whys = [why for side in sides for key, why in side.items() if not all(key in other for other in sides)]
        return _take_out(record, f"Carried over a merge: {whys[-1]}") if whys else []


def _redactions(ledgers: Iterable[bytes]) -> dict[str, str | None]:
    """The reason for each, by its entry's hash."""
    return {it.hash: it.why for content in ledgers for it in ledger.readable(content) if it.event == "redaction"}


def _take_out(record: Record, why: str) -> list[str]:
    found = {name: _redacted(name, record.read(name)) for name in record.hashes}
    files = {name: content for name, content in found.items() if content != record.read(name)}
    halts = [it.number for it in record.entries if it.event == "halt" and it.changes and not it.redacted]
    if files or halts:
        record.append("redaction", files, why=why, details={"lines": halts})
    return [*([LEDGER] if halts else []), *files]


def _redacted(name: str, content: bytes) -> bytes:
    if name.endswith(LEDGER) and ledger.readable(content):
        return b"".join(map(ledger.redacted, content.splitlines(keepends=True)))
    return NEAREST_CELL.sub(b"", content) if name.endswith(AUDIT) else content
