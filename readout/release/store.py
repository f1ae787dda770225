"""Who was released: kept beside the record and out of git, with each release's hash in the ledger."""

import csv
import io
import json
import re
import secrets
from contextlib import suppress
from pathlib import Path

import pandas as pd

from readout.errors import RecordError
from readout.record.canonical import sha256
from readout.record.export import as_text
from readout.record.ledger import Entry
from readout.record.store import Record, write_atomically
from readout.study.standing import ledgers

STORE, MEMBERS = ".released", "members.json"
SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def _logged(record: Record) -> dict[int, str]:
    """By number, the hash of each release's members. An amendment or a new start calls no audience back."""
    found = {}
    for line in (line for content in ledgers(record) for line in content.splitlines()):
        with suppress(ValueError):  # A ledger may have been superseded because it was damaged.
            if (entry := Entry.model_validate_json(line)).event == "release" and entry.details:
                found[int(str(entry.details["release"]))] = str(entry.details["members_sha256"])
    return found


def earlier(record: Record) -> dict[int, pd.DataFrame]:
    """The members of every release, including one that a rolled-back ledger no longer lists."""
    files = (record.folder / STORE).glob(f"*/{MEMBERS}")
    kept = {int(file.parent.name): file.read_bytes() for file in files if file.parent.name.isdecimal()}
    for number, digest in _logged(record).items():
        if number not in kept or sha256(kept[number]) != digest:
            raise RecordError.at(
                record.shown(f"{STORE}/{number}/{MEMBERS}"),
                expected=f"the members of release {number}",
                found="a file that was changed" if number in kept else "no such file",
                remedy=f"Nothing can be checked against that release. Copy {STORE}/ from where it was made.",
            )
    return {number: _members(record, number, kept[number]) for number in sorted(kept)}


def carried(record: Record | None) -> tuple[list[str], set[str]]:
    """The columns that earlier releases suppressed by, and the ids that they held back."""
    columns: set[str] = set()
    held: set[str] = set()
    if record:
        for number, members in earlier(record).items():
            columns.update(json.loads((record.folder / STORE / str(number) / MEMBERS).read_bytes()).get("suppress", []))
            held.update(members["id"][members["held_back"]])
    return sorted(columns), held


def _members(record: Record, number: int, content: bytes) -> pd.DataFrame:
    try:
        return pd.DataFrame(json.loads(content)["members"])
    except (ValueError, KeyError, TypeError):
        where, remedy = record.shown(f"{STORE}/{number}/{MEMBERS}"), "Restore it from where the release was made."
        raise RecordError.at(where, expected="a release's members", found="something else", remedy=remedy) from None


def keep(record: Record, number: int, members: pd.DataFrame, suppress_by: list[str]) -> str:
    """Returns the hash. The salt stops a reader of the ledger from testing guesses at who is in it."""
    kept = {"salt": secrets.token_hex(16), "members": members.to_dict("list"), "suppress": suppress_by}
    content = json.dumps(kept).encode()
    (record.folder / STORE).mkdir(mode=0o700, exist_ok=True)
    write_atomically(record.folder / STORE / ".gitignore", b"*\n")
    write_atomically(record.folder / STORE / str(number) / MEMBERS, content)
    return sha256(content)


def export(record: Record, number: int, name: str, members: pd.DataFrame, id_column: str) -> Path:
    """A CSV. Escaping an id would change it, so if a spreadsheet would run one, the file is JSON Lines."""
    columns = [id_column if id_column not in ("segment", "treatment") else "id", "segment", "treatment"]
    rows = list(zip(*(members[column].tolist() for column in ("id", "segment", "treatment")), strict=True))
    text = io.StringIO()
    if unsafe := any(as_text(unit) != unit and not SIGNED_NUMBER.fullmatch(unit) for unit, _, _ in rows):
        text.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
    else:
        writer = csv.writer(text)
        writer.writerow(map(as_text, columns))
        writer.writerows((unit, as_text(segment), as_text(arm)) for unit, segment, arm in rows)
    path = record.folder / STORE / str(number) / f"{name}.{'jsonl' if unsafe else 'csv'}"
    write_atomically(path, text.getvalue().encode())
    return path
