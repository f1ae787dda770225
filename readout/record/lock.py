"""The lock: everything that fixes a study's meaning."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, model_validator

from readout.errors import RecordError
from readout.paths import relative
from readout.plan.locked_files import locked_files, syntax_of, text_of
from readout.plan.schema import Plan
from readout.plan.spellings import toml_key
from readout.record.canonical import differences, json_bytes, sha256
from readout.record.formats import FORMAT, UPGRADE
from readout.results.estimates import Result

LOCK = "lock.json"


def file_digests(plan: Plan, folder: Path, reading: Callable[[Path], str] = text_of) -> dict[str, str]:
    files = {Path(relative(file, folder)).as_posix(): file for file in locked_files(plan, folder)}
    return {name: sha256(reading(file).encode()) for name, file in files.items()}


def in_full(path: str, old: Any, new: Any) -> str:
    """A change to a plan, with each value whole and as plan.toml would have it."""
    return f"{path}: {_as_toml(old)} → {_as_toml(new)}"


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        stated = [f"{toml_key(key)} = {_as_toml(it)}" for key, it in value.items() if it not in (None, [], {})]
        return f"{{ {', '.join(stated)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_toml, value))}]"
    return "nothing" if value is None else json.dumps(value, ensure_ascii=False)


class Lock(Result):
    format: int = FORMAT
    plan_file: str
    """Relative to the record, so that no other plan takes the record for its own."""
    plan: dict[str, Any]
    """With every default filled in."""
    inherited: dict[str, Any] = Field(default_factory=dict)
    """The shared tables that came into it. They stand in for the files that the plan extends, until an amendment."""
    files: dict[str, str]
    """A digest of each locked file's text."""
    syntax: dict[str, str] = Field(default_factory=dict)
    """A digest of each one without its layout, which no formatter changes."""
    headings: dict[str, str]
    """By section, in reading order."""
    stages: list[str]
    commitments: dict[str, str]
    """Each one's sentence, by its key. A later release's stages and commitments are not among them, and do not run."""

    @model_validator(mode="before")
    @classmethod
    def _without_result_types(cls, stored: Any) -> Any:
        """Locks of release 0.1.0 list them under "fields"."""
        return {key: it for key, it in stored.items() if key != "fields"} if isinstance(stored, dict) else stored

    @property
    def content(self) -> bytes:
        return json_bytes(self.model_dump())

    @property
    def defaults(self) -> str:
        """The release whose default methods the study keeps. The first one's locks do not say."""
        return str(self.plan.get("defaults", "0.1"))

    @cached_property
    def locked_plan(self) -> Plan:
        """Read by this release, which fills in any option that is newer than the lock."""
        try:
            return Plan.of({"defaults": self.defaults} | self.plan)
        except ValidationError as error:
            found = f"one that it cannot, at {'.'.join(map(str, error.errors()[0]['loc']))}"
            raise RecordError.at(LOCK, expected="a plan that this release reads", found=found, remedy=UPGRADE) from None

    def changes_to(self, plan: Plan, folder: Path) -> list[str]:
        found = [in_full(*change) for change in self.changed_keys(plan)]
        texts = file_digests(plan, folder)
        if texts != self.files:
            files = self.changed_files(texts, file_digests(plan, folder, syntax_of))
            found += [f"{name} was {what}" for name, what in files.items()]
        return found

    def changed_keys(self, plan: Plan) -> list[tuple[str, Any, Any]]:
        return list(differences(self.locked_plan.model_dump(mode="json"), plan.model_dump(mode="json")))

    def changed_files(self, texts: dict[str, str], syntax: dict[str, str]) -> dict[str, str]:
        """By name, "changed", "added" or "removed". One that was only reformatted is not among them."""
        return {
            name: "changed" if before and after else "added" if after else "removed"
            for name, before, after in differences(self.files, texts)
            if name not in syntax or syntax[name] != self.syntax.get(name)
        }
