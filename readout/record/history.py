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


def file_at(commit: str, folder: Path, name: str) -> bytes | None:
    return _git(folder, "cat-file", "blob", "--end-of-options", f"{commit}:./{name}")


def would_commit(file: Path) -> bool:
    """Whether the file is in a repository that tracks it, or does not ignore it."""
    listing = ("--literal-pathspecs", "ls-files", "--cached", "--others", "--exclude-standard")
    return file.is_file() and bool(_git(file.parent, *listing, "--", file.name))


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

    def came_first(self, folder: Path, before: str, after: str) -> bool:
        """Whether the entry with the first hash was committed without the entry with the second."""
        first, second = (f'"hash":"{entry}"'.encode() for entry in (before, after))
        if any(first in content and second not in content for content in self.versions.values()):
            return True
        # The record may have been moved since, so look in every ledger that the repository has had.
        search = ("log", "--format=%H", "--topo-order", "--reverse")
        found = [_git(folder, *search, f"-S{it.decode()}", "--", f":(top)*{LEDGER}") for it in (first, second)]
        earlier, later = ((commits or b"").split()[:1] for commits in found)
        return bool(earlier) and earlier != later

    def lost(self, ledgers: list[bytes]) -> dict[str, bytes]:
        """The committed versions that none of these ledgers continues."""
        return {at: old for at, old in self.versions.items() if not any(new.startswith(old) for new in ledgers)}
