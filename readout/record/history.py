"""What git can say about a record."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from readout.record.ledger import LEDGER


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    """None where there is no git, no repository or no such commit."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, input=given, capture_output=True, check=False)
    except OSError:
        return None
    return done.stdout if done.returncode == 0 else None


def _nearest(folder: Path) -> Path:
    return next(place for place in (folder, *folder.parents) if place.is_dir())


def head(folder: Path) -> str | None:
    commit = _git(_nearest(folder), "rev-parse", "--verify", "--quiet", "HEAD")
    return commit.decode().strip() if commit else None


def holds(folder: Path) -> bool:
    """Whether everything in the folder that git does not ignore is committed as it stands."""
    tracked = _git(folder, "ls-files", "--", LEDGER)
    return bool(tracked) and _git(folder, "status", "--porcelain", "--untracked-files=all", "--", ".") == b""


@dataclass(frozen=True)
class History:
    versions: dict[str, bytes]
    """The ledger at each commit that changed it, oldest first."""
    shallow: bool

    @classmethod
    def of(cls, folder: Path) -> "History | None":
        start = _nearest(folder)
        path = f"./{(folder / LEDGER).relative_to(start).as_posix()}"
        shallow = _git(start, "rev-parse", "--is-shallow-repository")
        if shallow is None:
            return None
        log = _git(
            start, "--literal-pathspecs", "rev-list", "--full-history", "--topo-order", "--reverse", "HEAD", "--", path
        )
        commits = (log or b"").decode().split()
        blobs = _git(start, "cat-file", "--batch", given="".join(f"{commit}:{path}\n" for commit in commits).encode())
        versions, rest = {}, blobs or b""
        for commit in commits:
            header, _, rest = rest.partition(b"\n")
            if not header.endswith(b" missing"):
                size = int(header.split()[-1])
                versions[commit], rest = rest[:size], rest[size + 1 :]
        return cls(versions, shallow.strip() == b"true")

    def first_with(self, entry_hash: str) -> str | None:
        needle = f'"hash":"{entry_hash}"'.encode()
        return next((commit for commit, content in self.versions.items() if needle in content), None)

    def lost(self, ledgers: list[bytes]) -> dict[str, bytes]:
        """The committed versions that none of these ledgers continues."""
        return {at: old for at, old in self.versions.items() if not any(new.startswith(old) for new in ledgers)}
