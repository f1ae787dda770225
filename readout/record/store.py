"""A record's folder. The ledger is the authority on what belongs in it, and appending to the ledger is the commit.

New files are first written to .pending/, then the ledger is replaced, and then they move into place.
So a reader finds a whole record whenever a writer stopped, and the next writer finishes the moves.
"""

import os
import shutil
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pydantic import ValidationError

from readout.errors import RecordError
from readout.paths import relative
from readout.record import ledger
from readout.record.canonical import json_bytes, result_bytes, sha256
from readout.record.formats import FORMAT, UPGRADE, NewerFormatError
from readout.record.history import History, head
from readout.record.ledger import LEDGER, MERGE, RESTORE, Entry, Event
from readout.record.lock import LOCK, Lock
from readout.record.manifest import MANIFEST, Environment, Manifest, this_environment, versions
from readout.record.writing import content_of, plain_write_errors, write_atomically
from readout.results.estimates import Result

if TYPE_CHECKING:
    from filelock import BaseFileLock

Typed = TypeVar("Typed", bound=Result)
Derived = TypeVar("Derived")
PENDING, SUPERSEDED, MERGED = ".pending", "superseded/", "merged/"
CROWDED = "A record needs a folder to itself. Move those files, or name another folder with `record` in plan.toml."
MARKDOWN, PAGE = "readout.md", "readout.html"
# "!*" takes back whatever the repository's own rules ignore, such as *.csv.
GIT_SETTINGS = {".gitattributes": ["* -text"], ".gitignore": ["!*", PAGE, ".*", "!.git*"]}
RECORDING_EVENTS = ("recording", "seal", "selection")


def is_kept_ledger(name: str) -> bool:
    """Whether this file of a record is a ledger that it supersedes or has merged, at any depth."""
    return name.startswith((SUPERSEDED, MERGED)) and name.endswith(LEDGER)


class Record:
    """The folder as it stood when it was last read."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.normpath(folder))
        self.refresh()

    def refresh(self) -> None:
        self._derived: dict[Hashable, Any] = {}
        while True:
            self.ledger = content_of(self.folder / LEDGER)
            self.ledger_fault: RecordError | None = None
            self.entries: list[Entry] = []
            try:
                self.entries = [] if self.ledger is None else ledger.parse(self.ledger, self.shown(LEDGER))
            except NewerFormatError:
                raise
            except RecordError as error:
                self.ledger_fault = error
            self.hashes = ledger.files_of(self.entries)
            self.found = {name: self._find(name, digest) for name, digest in self.hashes.items()}
            digests = {name: sha256(content) for name, content in self.found.items() if content is not None}
            self._intact = {name for name, digest in digests.items() if digest == self.hashes[name]}
            self.strays = self._strays()
            if content_of(self.folder / LEDGER) == self.ledger:  # else a writer came between
                return

    def once(self, key: Hashable, derive: Callable[[], Derived]) -> Derived:
        """What follows from the folder as it was last read, worked out once."""
        if key not in self._derived:
            self._derived[key] = derive()
        return cast(Derived, self._derived[key])

    @property
    def history(self) -> History | None:
        return self.once("history", lambda: History.of(self.folder))

    @cached_property
    def _turn(self) -> "BaseFileLock":
        from filelock import FileLock  # a run that only checks need not import it

        return FileLock(self.folder / ".writing")

    def _pending(self, name: str, digest: str) -> Path:
        return self.folder / PENDING / sha256(f"{name} {digest}".encode())

    def _find(self, name: str, digest: str) -> bytes | None:
        moving = content_of(self._pending(name, digest)) if name in self.entries[-1].files else None
        return content_of(self.folder / name) if moving is None else moving

    def _strays(self) -> list[str]:
        leaving = self.entries[-1].files if self.entries and (self.folder / PENDING).exists() else {}
        known = {*self.hashes, *leaving, LEDGER, MARKDOWN, PAGE}
        names = []
        for root, folders, files in os.walk(self.folder):
            folders[:] = [name for name in folders if not name.startswith(".")]
            within = Path(root).relative_to(self.folder).parts
            names += ["/".join((*within, name)) for name in files if name[0] != "."]
        return sorted(set(names) - known)

    def shown(self, name: str) -> str:
        return relative(self.folder / name)

    @property
    def revision(self) -> int:
        return self.entries[-1].revision if self.entries else 1

    @property
    def look(self) -> int:
        return self.entries[-1].look if self.entries else 1

    @property
    def ledgers(self) -> list[bytes]:
        """The ledger, and those that it supersedes or has merged."""
        kept = self.once("kept ledgers", lambda: list(filter(is_kept_ledger, self.hashes)))
        return [self.ledger or b"", *(self.found[name] or b"" for name in kept)]

    def logged(self, event: Event) -> list[Entry]:
        """Each such entry of `ledgers`, once. Neither an amendment nor a new start undoes what happened outside."""
        chains = [self.entries or ledger.salvaged(self.ledger or b""), *map(ledger.salvaged, self.ledgers[1:])]
        return list({it.hash: it for chain in chains for it in chain if it.event == event}.values())

    def entries_in(self, home: str) -> list[Entry]:
        """Of the ledger that is kept in this folder of the record, if it is sound. The record's own has no folder."""
        return ledger.readable(self.found.get(home + LEDGER) or b"") if home else self.entries

    @property
    def begun(self) -> bool:
        """Whether the folder holds a record, or what is left of one."""
        return self.ledger is not None or LOCK in self.strays or MANIFEST in self.strays

    def intact(self, name: str) -> bool:
        return name in self._intact

    def fault(self, name: str) -> str:
        return f"{self.shown(name)} was {'deleted' if self.found[name] is None else 'changed'} after it was recorded."

    def faults(self) -> list[str]:
        if self.ledger_fault:
            return [str(self.ledger_fault).splitlines()[0]]
        if self.ledger is None and self.begun:
            return [f"{self.shown(LEDGER)} was deleted."]
        with suppress(ValidationError):
            written = Manifest.model_validate_json(self.found.get(MANIFEST) or b"").entries
            if written > len(self.entries):
                return [f"{self.shown(LEDGER)} was cut short, to {len(self.entries)} of its {written} entries."]
        logged = [it.number for it in self.entries if it.event == "redaction"]
        if any(it.redacted and it.number > max(logged, default=0) for it in self.entries):
            return [f"{self.shown(LEDGER)} has a line that was redacted with no entry to say so."]
        altered = [self.fault(name) for name in self.hashes if not self.intact(name)]
        return altered + [f"{self.shown(name)} is not in the ledger." for name in self.strays]

    def read(self, name: str) -> bytes:
        if not self.intact(name):
            raise RecordError(f"{self.fault(name)}\n{RESTORE}")
        return self.found[name] or b""

    def typed(self, name: str, kind: type[Typed]) -> Typed:
        try:
            return self.once((name, kind), lambda: kind.model_validate_json(self.read(name)))
        except ValidationError as error:
            found = f"one that it cannot, at {'.'.join(map(str, error.errors()[0]['loc'])) or 'its start'}"
            raise RecordError.at(
                self.shown(name), expected="a file that this release reads", found=found, remedy=UPGRADE
            ) from None

    @property
    def lock(self) -> Lock | None:
        return self.typed(LOCK, Lock) if LOCK in self.hashes else None

    @property
    def manifest(self) -> Manifest | None:
        return self.typed(MANIFEST, Manifest) if MANIFEST in self.hashes else None

    def environment_of(self, name: str) -> Environment:
        """The one in which this file was recorded."""
        entry = max(it.number for it in self.entries if name in it.files)
        return self.typed(MANIFEST, Manifest).environment(entry)

    def check(self) -> None:
        if faults := self.faults():
            raise RecordError("\n".join([*faults, self.remedy]))

    @property
    def remedy(self) -> str:
        """For a record that has faults, or that has lost a committed entry."""
        past = self.history
        return MERGE if past and past.branches() else RESTORE if self.begun or (past and past.versions) else CROWDED

    @contextmanager
    def writing(self, *, afresh: bool = False) -> Iterator[None]:
        """Wait for any other writer. A damaged record is refused, unless it is to be started afresh."""
        with ExitStack() as held:
            with plain_write_errors(self.folder):
                held.enter_context(self._turn)
                self.refresh()
                if not afresh:
                    self.check()
                self._settle()
            yield

    def append(self, event: Event, files: Mapping[str, bytes | None], **fields: Any) -> None:
        """Within `writing`. None removes a file. A lock begins a new ledger; `data` is the data files' hashes."""
        earlier = [] if event == "lock" else self.entries
        lines = (self.ledger or b"").splitlines(keepends=True) if earlier else []
        lines = [ledger.redacted(it) for it in lines] if event == "redaction" else lines
        lock = Lock.model_validate_json(files.get(LOCK) or self.read(LOCK))
        commit, data = head(self.folder), fields.pop("data", None)
        manifest = Manifest(
            entries=len(earlier) + 1,
            commit=commit,
            plan_sha256=sha256(json_bytes(lock.plan)),
            data_sha256=self.typed(MANIFEST, Manifest).data_sha256 if earlier and data is None else data or {},
            seed=lock.plan["seed"],
            **self._environments(event),
        )
        contents = {**files, MANIFEST: result_bytes(manifest)}
        entry = {
            "format": FORMAT,
            "number": len(earlier) + 1,
            "event": event,
            "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "commit": commit,
            "revision": self.revision if earlier else 1,
            "look": self.look if earlier else 1,
            "files": {name: None if content is None else sha256(content) for name, content in contents.items()},
            "previous": earlier[-1].hash if earlier else None,
        }
        line, drafts = ledger.line_of(entry | fields), self.folder / PENDING
        with plain_write_errors(self.folder):
            self.write_git_settings(drafts)
            for name, content in contents.items():
                if content is not None:
                    write_atomically(self._pending(name, sha256(content)), content)
            write_atomically(self.folder / LEDGER, b"".join([*lines, line]), drafts)
            self.refresh()
            self._settle()

    def _environments(self, event: Event) -> dict[str, Any]:
        """The manifest's fields for them. An event that records no result leaves them as they are."""
        if event == "lock":
            return {"versions": versions()}
        manifest = self.typed(MANIFEST, Manifest)
        latest, earlier = manifest.environment(), manifest.earlier
        if event in RECORDING_EVENTS and this_environment() != latest:
            if any(entry.event in RECORDING_EVENTS for entry in self.entries):
                earlier = (earlier or {}) | {manifest.entries: latest}
            latest = this_environment()
        return dict(latest) | {"earlier": earlier}

    def write_git_settings(self, drafts: Path | None = None) -> None:
        """Lines that are missing go first, so that any which the user added still have the last word."""
        for name, lines in GIT_SETTINGS.items():
            present = content_of(self.folder / name) or b""
            if missing := [line for line in lines if line.encode() not in present.splitlines()]:
                write_atomically(self.folder / name, "\n".join([*missing, ""]).encode() + present, drafts)

    def _settle(self) -> None:
        if not (self.folder / PENDING).exists():
            return
        for name, digest in self.entries[-1].files.items() if self.entries else ():
            if digest is None:
                (self.folder / name).unlink(missing_ok=True)
            elif self._pending(name, digest).exists():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                self._pending(name, digest).replace(self.folder / name)
        shutil.rmtree(self.folder / PENDING)
