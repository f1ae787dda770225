"""The wrong results that a release has put right. No code is kept to get the old values: the record has them."""

from collections.abc import Callable
from dataclasses import dataclass

from packaging.version import Version

from readout.plan.schema import Plan


@dataclass(frozen=True)
class Correction:
    name: str
    """As CHANGELOG.md has it."""
    release: str
    """The first release that gives the right result."""
    fault: str
    """What was wrong, as a clause."""
    covers: Callable[[Plan, str, str], bool]
    """Whether, under this plan, it can change this stage's value at this path, such as "H1.lower"."""

    def __str__(self) -> str:
        return f'Release {self.release} corrects "{self.name}": {self.fault}.'


CORRECTIONS: list[Correction] = []


def since(release: str) -> list[Correction]:
    """Those that a record of this release lacks."""
    return [it for it in CORRECTIONS if Version(release) < Version(it.release)]
