"""What git can say about a record."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import permutations
from pathlib import Path

from readout.record import ledger
from readout.record.canonical import sha256
from readout.record.git import Repository
from readout.record.ledger import LEDGER

EVERY_LEDGER = f":(top,glob)**/{LEDGER}"


def head(folder: Path) -> str | None:
    return repository.commit("HEAD") if (repository := Repository.around(folder)) else None


def file_at(commit: str, folder: Path, name: str) -> bytes | None:
    repository = Repository.around(folder)
    return repository.files([(commit, repository.path_of(folder / name))])[0] if repository else None


def would_commit(file: Path) -> bool:
    """Whether the file is in a repository that tracks it, or does not ignore it."""
    if not (file.exists() and (repository := Repository.around(file))):
        return False
    listing = ("--literal-pathspecs", "ls-files", "--cached", "--others", "--exclude-standard")
    return bool(repository.run(*listing, "--", repository.path_of(file)))


@dataclass(frozen=True)
class Version:
    """A ledger as a commit has it, or with no commit as it lies in the work tree."""

    commit: str | None
    path: str
    content: bytes


@dataclass(frozen=True)
class History:
    repository: Repository
    versions: dict[str, bytes]
    """The record's ledger at each commit that changed it, oldest first. A merge that is under way counts."""
    paths: dict[str, str]
    """Where the ledger lay at each of those commits, since a record may be moved."""
    shallow: bool

    @classmethod
    def of(cls, folder: Path) -> "History | None":
        if not (repository := Repository.around(folder)):
            return None
        asked = ("--is-shallow-repository", "--revs-only", "HEAD^{commit}", "MERGE_HEAD^{commit}")
        shallow, *tips = repository.text("rev-parse", *asked).split()
        found = _followed(repository, repository.path_of(folder / LEDGER), tuple(tips), shallow == "true")
        versions = {commit: it.content for commit, it in found.items()}
        return cls(repository, versions, {commit: it.path for commit, it in found.items()}, shallow == "true")

    @cached_property
    def everywhere(self) -> list[Version]:
        """Every ledger that the repository has or has had, in any folder and on any branch."""
        repository = self.repository
        found = _committed(repository, repository.text("rev-parse", "--revs-only", "--all", "HEAD"), self.shallow)
        live = repository.text("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", EVERY_LEDGER)
        files = {path: repository.root / path for path in live.split("\0")}
        return found + [Version(None, path, file.read_bytes()) for path, file in files.items() if file.is_file()]

    def had(self, commit: str | None, entry: str) -> bool:
        """Whether the entry with this hash had been committed by that commit."""
        holding = {it.commit for it in self.everywhere if it.commit and _holds(it.content, entry)}
        return any(self.repository.precedes(it, commit) for it in holding)

    def came_first(self, before: str, after: str) -> bool:
        """Whether the entry with the first hash was committed without the entry with the second."""
        if any(_holds(it, before) and not _holds(it, after) for it in self.versions.values()):
            return True
        # The record may have been copied from elsewhere. A branch that was squashed is no part of this history.
        alone = (it for it in self.everywhere if _holds(it.content, before) and not _holds(it.content, after))
        return any(it.commit and self.repository.precedes(it.commit, "HEAD") for it in alone)

    def lost(self, ledgers: list[bytes]) -> dict[str, bytes]:
        """The committed versions that none of these ledgers continues."""

        def kept(old: bytes) -> bool:
            if any(ledger.continues(new, old) for new in ledgers):
                return True
            # A merge may have committed two branches' lines in one file, which is no ledger.
            entries = [line for line in old.splitlines() if not line.startswith((b"<<<", b"===", b">>>", b"|||"))]
            return {line for it in ledgers for line in it.splitlines()}.issuperset(entries) and not ledger.readable(old)

        return {commit: old for commit, old in self.versions.items() if not kept(old)}

    def branches(self) -> dict[str, bytes]:
        """By commit, the ends of one record that branches added to apart, and that no amendment has joined yet."""
        sound = {commit: entries for commit, it in self.versions.items() if (entries := ledger.readable(it))}
        joined = {digest for entries in sound.values() for entry in entries for digest in entry.files.values()}
        contents = [self.versions[commit] for commit in reversed(sound)]
        ends = {
            content: commit
            for commit in reversed(sound)
            if sha256(content := self.versions[commit]) not in joined
            and not any(other != content and ledger.continues(other, content) for other in contents)
        }
        in_line = [pair for pair in permutations(ends.values(), 2) if self.repository.precedes(*pair)]
        # A new start takes the place of the ledgers before it, but not of one on another branch.
        replaced = {old for old, new in in_line if sound[old][0].hash != sound[new][0].hash}
        left = {commit: content for content, commit in ends.items() if commit not in replaced}
        # Where one end's commit follows another's, the ledger was rewritten and not merged.
        return left if len(left) > 1 and all(old in replaced for old, _ in in_line) else {}


# What is reachable from given commits never changes, so one process asks git for it once.
@lru_cache(maxsize=8)
def _followed(repository: Repository, path: str, tips: tuple[str, ...], _shallow: bool) -> dict[str, Version]:
    """The versions of the ledger at this path, and at each path that it was moved from."""
    paths = [path]
    found = _versions(repository, tips, paths)
    while found and (origin := _moved_from(repository, *next(iter(found.items())))) and origin not in paths:
        paths.append(origin)
        found = _versions(repository, tips, paths)
    return found


@lru_cache(maxsize=1)
def _committed(repository: Repository, _refs: str, _shallow: bool) -> list[Version]:
    places, commit = [], ""
    listing = ("log", "--all", "-m", "--no-renames", "--diff-filter=AM", "--format=%H", "--name-only", "-z")
    for word in filter(None, map(str.strip, repository.text(*listing, "--", EVERY_LEDGER).split("\0"))):
        if re.fullmatch("[0-9a-f]+", word):
            commit = word
        else:
            places.append((commit, word))
    return [Version(*place, it) for place, it in zip(places, repository.files(places), strict=True) if it]


def _versions(repository: Repository, tips: tuple[str, ...], paths: list[str]) -> dict[str, Version]:
    """By commit, oldest first, the ledger at the first of these paths that has one."""
    listing = ("--literal-pathspecs", "rev-list", "--full-history", "--topo-order", "--reverse")
    commits = repository.text(*listing, *tips, "--", *paths).split() if tips else []
    places = [(commit, path) for commit in commits for path in paths]
    found: dict[str, Version] = {}
    for (commit, path), content in zip(places, repository.files(places), strict=True):
        if content is not None:
            found.setdefault(commit, Version(commit, path, content))
    return found


def _moved_from(repository: Repository, commit: str, first: Version) -> str | None:
    """The path of a ledger that this commit removed, and that the one it added continues."""
    listing = ("diff-tree", "-r", "--no-commit-id", "--no-renames", "--diff-filter=D", "--name-only", "-z")
    removed = [it for it in repository.text(*listing, commit, "--", EVERY_LEDGER).split("\0") if it]
    contents = repository.files([(f"{commit}^", path) for path in removed])
    continued = (path for path, it in zip(removed, contents, strict=True) if it and ledger.continues(first.content, it))
    return next(continued, None)


def _holds(content: bytes, entry: str) -> bool:
    return f'"hash":"{entry}"'.encode() in content
