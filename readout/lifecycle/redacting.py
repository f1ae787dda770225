"""Taking private text out of a record: what its halts found, and the cells that its notes quote."""

import re

from readout.errors import RecordError
from readout.lifecycle.locking import reason
from readout.record import ledger
from readout.record.history import History
from readout.record.layout import AUDIT
from readout.record.ledger import LEDGER
from readout.record.store import Record
from readout.workflow import integrity

# In a note of commitments.json, as JSON spells it.
NEAREST_CELL = re.compile(rb'; the nearest is \\".*?\\"(?=\\n|",?$)', re.MULTILINE)


def redact(record: Record, why: str | None) -> list[str]:
    """Returns the files that changed. No result, reason or hash of the chain does."""
    why = reason(why)
    with record.writing():
        integrity.check_growth(record, History.of(record.folder))
        found = {name: _redacted(name, record.read(name)) for name in record.hashes}
        files = {name: content for name, content in found.items() if content != record.read(name)}
        halts = [it.number for it in record.entries if it.event == "halt" and it.changes and not it.redacted]
        if not (files or halts):
            raise RecordError(
                "The record holds no finding of a halt and no quoted cell, so there is nothing to redact."
            )
        record.append("redaction", files, why=why, details={"lines": halts})
    return [*([LEDGER] if halts else []), *files]


def _redacted(name: str, content: bytes) -> bytes:
    if name.endswith(LEDGER) and ledger.readable(content):
        return b"".join(map(ledger.redacted, content.splitlines(keepends=True)))
    return NEAREST_CELL.sub(b"", content) if name.endswith(AUDIT) else content
