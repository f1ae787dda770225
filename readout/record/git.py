"""Asking git. Where there is a repository and git cannot read it, that is an error, and never "no history"."""

import io
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from readout.errors import RecordError
from readout.paths import relative

# A hook inherits these, and they would point git at another repository, or at this one from the wrong folder.
PLACING = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_NAMESPACE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_CEILING_DIRECTORIES", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE"),
    *(f"GIT_{kind}_PATHSPECS" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
)


@dataclass(frozen=True)
class Repository:
    root: Path
    apart: bool = False
    """Whether the environment names it, since its git folder lies elsewhere."""

    @classmethod
    def around(cls, place: Path) -> "Repository | None":
        place = place.resolve()
        if root := next((it for it in (place, *place.parents) if os.path.lexists(it / ".git")), None):
            return cls(root)
        tree = Path(os.environ.get("GIT_WORK_TREE", "")).resolve()
        return cls(tree, apart=True) if "GIT_WORK_TREE" in os.environ and place.is_relative_to(tree) else None

    def run(self, *arguments: str, given: bytes = b"", no: int | None = None) -> bytes | None:
        """None where git exits with the code `no`, by which some commands say so."""
        environment = {name: it for name, it in os.environ.items() if self.apart or name not in PLACING}
        command = ["git", "--no-replace-objects", *arguments]
        try:
            done = subprocess.run(
                command, cwd=self.root, env=environment, input=given, capture_output=True, check=False
            )
        except OSError:
            raise self._unreadable("no git to read it with", "Install git.") from None
        if done.returncode and done.returncode != no:
            fault, _, advice = done.stderr.decode(errors="replace").strip().partition("\n")
            remedy = " ".join(advice.split()) or "Mend the repository, or work in a fresh clone."
            raise self._unreadable(f"this: {fault.rstrip('.')}", remedy)
        return None if done.returncode else done.stdout

    def _unreadable(self, found: str, remedy: str) -> Exception:
        where = relative(self.root / ".git")
        return RecordError.at(where, expected="a repository that git can read", found=found, remedy=remedy)

    def text(self, *arguments: str, no: int | None = None) -> str:
        return os.fsdecode(self.run(*arguments, no=no) or b"")

    def commit(self, name: str) -> str | None:
        return (
            self.text("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", no=1).strip()
            or None
        )

    def path_of(self, file: Path) -> str:
        return file.resolve().relative_to(self.root).as_posix()

    def files(self, wanted: Sequence[tuple[str, str]]) -> list[bytes | None]:
        """Each path as it was at its commit, or None."""
        asked = os.fsencode("".join(f"{commit}:{path}\n" for commit, path in wanted))
        answers = io.BytesIO((self.run("cat-file", "--batch", given=asked) if wanted else None) or b"")
        found: list[bytes | None] = []
        for _ in wanted:
            header = answers.readline()
            found.append(None if header.endswith(b" missing\n") else answers.read(int(header.split()[-1]) + 1)[:-1])
        return found

    def precedes(self, commit: str, other: str | None) -> bool:
        """Whether a commit is the other, or among its ancestors. The other may be from a history that is gone."""
        known = other and self.commit(other)
        return bool(known) and self.run("merge-base", "--is-ancestor", commit, known or "", no=1) is not None
