"""Whether a study may run at all: an unbroken ledger, a plan that is the locked one, and the pinned data."""

import os
from collections.abc import Iterable
from pathlib import Path

from readout.data import files
from readout.errors import ChangedError, DataError, RecordError
from readout.paths import relative
from readout.plan.settings import record_folder
from readout.record.history import History
from readout.record.ledger import LEDGER
from readout.record.lock import LOCK
from readout.record.store import Record
from readout.workflow.workspace import Workspace

AMEND = "Undo the change, or log it with `readout amend --why TEXT`."
UNLOCKED = "Nothing is recorded before the plan is locked. Run `readout lock`, and commit the lock."


def check_growth(record: Record, history: History | None, merging: Iterable[bytes] = ()) -> None:
    if lost := history and history.lost([*record.ledgers, *merging]):
        expected = f"it to continue the ledger of commit {list(lost)[-1][:10]}"
        found = "it rewritten or cut short" if record.ledger else "it deleted"
        found = "another branch of it" if history and history.branches() else found
        raise RecordError.at(record.shown(LEDGER), expected=expected, found=found, remedy=record.remedy)


def check_record(record: Record, *, whole: bool) -> None:
    """Short of `whole`, a damaged result is let by, so that recomputing it can say which number was changed."""
    if whole or not record.intact(LOCK) or record.strays:
        record.check()


def check_home(folder: Path, record: Record) -> None:
    """A record's folder is its own: every file in it is the ledger's to list, move or remove."""
    remedy = "Name a folder for this record alone with `record` in plan.toml."
    if folder.resolve().is_relative_to(record.folder.resolve()):
        raise RecordError.at("record", expected="a folder of its own", found="one that holds the plan", remedy=remedy)
    if not record.begun and (record.folder.parent / LEDGER).exists() and (record.folder.parent / LOCK).exists():
        raise RecordError.at("record", expected="a folder of its own", found="one in another record", remedy=remedy)
    lock = record.lock if record.intact(LOCK) else None
    owner = Path(os.path.normpath(record.folder / lock.plan_file)) if lock else None
    if owner and owner.is_file() and not owner.parent.samefile(folder) and record_folder(owner) == record.folder:
        found = f"that of {relative(owner)}"
        raise RecordError.at(record.shown(""), expected="this plan's record", found=found, remedy=remedy)


def unlike_the_lock(changes: list[str], *diagnosis: str) -> str:
    return "\n".join(["The plan is not the one that was locked:", *(f"  {it}" for it in changes), *diagnosis, AMEND])


def check_lock(workspace: Workspace) -> None:
    lock = workspace.record.lock if workspace.record else None
    if lock and (changes := lock.changes_to(workspace.plan, workspace.folder)):
        raise ChangedError(unlike_the_lock(changes))
    if workspace.recording and not lock:
        raise RecordError(UNLOCKED)


def check(workspace: Workspace) -> None:
    if record := workspace.record:
        check_record(record, whole=workspace.recording)
        check_growth(record, record.history)
        check_lock(workspace)


def check_pins(workspace: Workspace) -> None:
    """Until a recording binds the study to the data's values, a pinned file must be that very file."""
    for section, source in files.sources(workspace.plan):
        if (
            source.sha256
            and (found := workspace.computation.tables.hashes.get(section, source.sha256)) != source.sha256
        ):
            remedy = "Use the pinned file, or change `sha256` in plan.toml."
            raise DataError.at(source.path or "", expected=f"SHA-256 {source.sha256}", found=found, remedy=remedy)
