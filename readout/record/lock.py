"""The lock: everything that fixes a study's meaning."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from readout.errors import RecordError
from readout.plan.companions import locked_files, text_of
from readout.plan.schema import Plan
from readout.record.canonical import described, differences, json_bytes, sha256
from readout.record.formats import FORMAT, UPGRADE
from readout.results.estimates import Result

LOCK = "lock.json"


def file_digests(plan: Plan, folder: Path) -> dict[str, str]:
    files = {Path(os.path.relpath(file, folder)).as_posix(): file for file in locked_files(plan, folder)}
    return {name: sha256(text_of(file).encode()) for name, file in files.items()}


class Lock(Result):
    format: int = FORMAT
    plan_file: str
    """Relative to the record, so that no other plan takes the record for its own."""
    plan: dict[str, Any]
    """With every default filled in."""
    files: dict[str, str]
    headings: dict[str, str]
    """By section, in reading order."""
    stages: list[str]
    commitments: dict[str, str]
    """Each one's sentence, by its key. A later release's stages and commitments are not among them, and do not run."""
    fields: dict[str, list[str]]
    """The fields of each type of result."""

    @property
    def content(self) -> bytes:
        return json_bytes(self.model_dump())

    @property
    def locked_plan(self) -> Plan:
        """Read by this release, which fills in any option that is newer than the lock."""
        try:
            return Plan.of(self.plan)
        except ValidationError as error:
            found = f"one that it cannot, at {'.'.join(map(str, error.errors()[0]['loc']))}"
            raise RecordError.at(LOCK, expected="a plan that this release reads", found=found, remedy=UPGRADE) from None

    def changes_to(self, plan: Plan, folder: Path) -> list[str]:
        changes = differences(self.locked_plan.model_dump(mode="json"), plan.model_dump(mode="json"))
        found = [described(*change) for change in changes]
        for name, before, after in differences(self.files, file_digests(plan, folder)):
            found.append(f"{name} was {'changed' if before and after else 'added' if after else 'removed'}")
        return found
