"""Finding the studies under a folder."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from readout.errors import ReadoutError
from readout.paths import relative
from readout.plan import load
from readout.plan.settings import record_folder
from readout.record.ledger import LEDGER
from readout.record.lock import LOCK
from readout.record.manifest import MANIFEST

NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


@dataclass(frozen=True)
class Place:
    """Where a study is."""

    folder: Path
    """Its plan's, or its record's where no plan names that."""
    record: Path | None = None
    """None where the plan cannot say."""

    @property
    def plan(self) -> Path:
        return self.folder / load.PLAN_FILE

    @property
    def name(self) -> str:
        return Path(relative(self.folder)).as_posix()


def studies_under(root: Path) -> list[Place]:
    """By path. A record whose plan is gone is among them, and so is a folder that cannot be read."""
    if not root.is_dir():
        remedy = "Name the folder that holds the studies."
        raise ReadoutError.at(
            str(root), expected="a folder", found="a file" if root.exists() else "none", remedy=remedy
        )
    found = list(_walk(Path(os.path.normpath(root.absolute()))))
    named = {it.record.resolve() for it in found if it.record and it.record != it.folder}
    plans = [it for it in found if it.record != it.folder]
    records = [_of_record(it) for it in found if it.record == it.folder and it.folder.resolve() not in named]
    return sorted(plans + records, key=lambda it: it.folder.parts)


def _of_record(place: Place) -> Place:
    """Its plan may lie outside the folder that was searched."""
    with suppress(ReadoutError, OSError, ValueError, LookupError, TypeError):
        file = Path(os.path.normpath(place.folder / json.loads((place.folder / LOCK).read_bytes())["plan_file"]))
        if file.is_file() and record_folder(file) == place.folder:
            return Place(file.parent, place.folder)
    return place


def _walk(root: Path) -> Iterator[Place]:
    unread: list[OSError] = []
    for path, folders, files in os.walk(root, onerror=unread.append):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in NOT_SEARCHED]
        if load.PLAN_FILE in files and (place := _of_plan(Path(path))):
            yield place
        elif len({LEDGER, LOCK, MANIFEST}.intersection(files)) > 1:
            folders.clear()  # what it has superseded or merged is no study of its own
            yield Place(Path(path), Path(path))
    yield from (Place(Path(error.filename)) for error in unread)


def _of_plan(folder: Path) -> Place | None:
    """None for another program's plan.toml, or shared tables under that name. One that cannot be read is a study."""
    file, record = folder / load.PLAN_FILE, None
    with suppress(ReadoutError, OSError, ValueError):
        record = record_folder(file)
        if not record.exists():
            keys = load.read(file).tables.keys()
            if not (keys & {"title", "seed"} and keys & {"design", "hypotheses", "extends"}):
                return None
    return Place(folder, record)
