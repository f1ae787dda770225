"""The ledger: one line of JSON an event, each holding the hash of the line before it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue

from readout.errors import RecordError
from readout.record.canonical import sha256
from readout.record.formats import FORMAT, refuse_newer
from readout.results.estimates import Result

LEDGER = "ledger.jsonl"
RESTORE = "Restore it from version control, or start again with `readout lock --supersede --why TEXT`."
MERGE = "Two branches each added to the record. Resolve plan.toml, run `readout amend --why TEXT`, and commit."
REDACTED = "What was found has been redacted."
Event = Literal[
    "lock",
    "assignment",
    "halt",
    "seal",
    "selection",
    "opening",
    "recording",
    "look",
    "amendment",
    "release",
    "certification",
    "redaction",
]
Seen = Literal["nothing", "gates", "training", "effects", "holdout"]
SEEN_IN_ORDER: tuple[Seen, ...] = ("nothing", "gates", "training", "effects", "holdout")
REVEALS: dict[str | None, Seen] = {
    "gates": "gates",
    "selection": "training",
    "effects": "effects",
    "holdout": "holdout",
}


def _inside(name: str) -> str:
    """A ledger may come from a stranger, and a writer moves and removes the files that it names."""
    if any(part in ("", ".", "..") for part in re.split(r"[/\\]", name)) or re.search(r"^\w:|\0", name):
        raise ValueError("a file outside the record")
    return name


class Entry(Result):
    format: int = FORMAT
    """Of this line, and of the files that it wrote."""
    number: int
    event: Event
    time: str
    commit: str | None = None
    revision: int
    look: int
    stage: str | None = None
    why: str | None = None
    seen: Seen | None = None
    """The most that had been seen before an amendment, or before a lock that supersedes."""
    changes: list[str] | None = None
    """An amendment's difference, what a halt found, or how a look's old rows differ."""
    commitments: list[str] | None = None
    """The sentences of those that a halt broke, one for each finding."""
    supersedes: str | None = None
    """The last hash of the ledger that this one replaces."""
    units: int | None = None
    details: dict[str, JsonValue] | None = None
    files: dict[Annotated[str, AfterValidator(_inside)], Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None]
    """The SHA-256 of each file that this event wrote; null for one that it removed."""
    previous: str | None = None
    hash: str
    redacted: str | None = None
    """Where a halt's findings were taken out, the hash of the line as it now stands. `hash` stays the chain's link."""

    @property
    def revises(self) -> bool:
        """Whether it is an amendment, or a lock that supersedes another ledger."""
        return self.event == "amendment" or bool(self.supersedes)


def _json(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()


def line_of(fields: dict[str, Any]) -> bytes:
    present = {name: fields[name] for name in Entry.model_fields if fields.get(name) is not None}
    return _json(present | {"hash": sha256(_json(present))}) + b"\n"


def _matches_its_hash(fields: dict[str, Any]) -> bool:
    if "redacted" in fields and (fields["event"] != "halt" or set(fields.get("changes", ())) != {REDACTED}):
        return False
    return bool(fields.pop("redacted" if "redacted" in fields else "hash") == sha256(_json(fields)))


def redacted(line: bytes) -> bytes:
    """The line with a halt's findings taken out. Any other stays as it is."""
    fields = json.loads(line)
    if fields["event"] != "halt" or not fields.get("changes"):
        return line
    fields = {key: it for key, it in fields.items() if key != "redacted"}
    fields["changes"] = [REDACTED] * len(fields["changes"])
    return _json(fields | {"redacted": sha256(_json(fields))}) + b"\n"


def continues(new: bytes, old: bytes) -> bool:
    """Whether one ledger begins with all of another, but for what it has redacted."""
    if new.startswith(old) or b',"redacted":"' not in new:
        return new.startswith(old)
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    try:
        return len(before) <= len(after) and all(b in (a, redacted(a)) for a, b in zip(before, after, strict=False))
    except (ValueError, LookupError, TypeError):
        return False


def readable(content: bytes) -> list[Entry]:
    """The entries of a sound ledger, and none of any other."""
    try:
        return parse(content)
    except RecordError:
        return []


@lru_cache(maxsize=65_536)
def _entry(line: bytes, where: str) -> Entry | None:
    """None for a line that was edited. A run reads each line again at every write."""
    fields = json.loads(line)
    refuse_newer(fields, where)
    entry = Entry.model_validate(fields)
    return entry if line == _json(fields) + b"\n" and _matches_its_hash(fields) else None


def chained(content: bytes, where: str = LEDGER) -> Iterator[Entry]:
    """The entries, up to the first that breaks the chain, where it raises."""
    previous = None
    for number, line in enumerate(content.splitlines(keepends=True) or [b""], 1):
        place = f"{where}, line {number}"
        try:
            entry = _entry(line, place)
        except (ValueError, RecursionError):
            raise _broken(place, "a line that this release cannot read") from None
        if not entry:
            raise _broken(place, "an entry that was edited")
        if (entry.number, entry.previous) != (number, previous):
            raise _broken(place, "an entry that does not follow the one before it")
        previous = entry.hash
        yield entry


def _broken(where: str, found: str) -> Exception:
    return RecordError.at(where, expected="an unbroken chain", found=found, remedy=RESTORE)


def parse(content: bytes, where: str = LEDGER) -> list[Entry]:
    return list(chained(content, where))


def salvaged(content: bytes) -> Iterator[Entry]:
    """Each line that reads as an entry, chained or not. A ledger may have been superseded because it was damaged."""
    for line in content.splitlines():
        with suppress(ValueError):
            yield Entry.model_validate_json(line)


def files_of(entries: Sequence[Entry]) -> dict[str, str]:
    """The hash of each file that these entries leave in the record."""
    named = {name: digest for entry in entries for name, digest in entry.files.items()}
    return {name: digest for name, digest in named.items() if digest}


def seen(entries: Sequence[Entry]) -> Seen:
    """The most that readout has shown by the end of these entries."""
    shown = [REVEALS.get(entry.stage, "nothing") for entry in entries]
    shown += [entry.seen or ("gates" if entry.event == "halt" else "nothing") for entry in entries]
    return max(shown, key=SEEN_IN_ORDER.index, default="nothing")
