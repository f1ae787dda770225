"""syrupy over a study's record: `assert value == snapshot`, for its stages and in its own tests.

The ledger is the authority. syrupy is shown no folder to search, so it deletes nothing, and it may write nothing.
"""

import re
from typing import Any, ClassVar

import pytest
from syrupy.assertion import SnapshotAssertion
from syrupy.data import SnapshotCollections
from syrupy.extensions.single_file import SingleFileSnapshotExtension
from syrupy.location import PyTestLocation

from readout.errors import ReadoutError, RecordError
from readout.record.canonical import result_bytes, sha256
from readout.record.layout import file_of
from readout.workflow import snapshots, verification
from readout.workflow.runner import Runner
from readout.workflow.workspace import record_of

LONGEST_NAME = 90


class RecordExtension(SingleFileSnapshotExtension):
    """The snapshots of a study's own tests. `bound` gives it a study."""

    runner: ClassVar[Runner]
    name = ""
    """That of the snapshot which is being asserted."""

    @classmethod
    def bound(cls, runner: Runner) -> type["RecordExtension"]:
        return type(cls.__name__, (cls,), {"runner": runner})

    @classmethod
    def get_snapshot_name(cls, *, test_location: Any, index: Any = 0) -> str:
        parts = [test_location.basename, *test_location.nodeid.split("::")[1:], *([str(index)] if index else [])]
        name = "-".join(parts)
        safe = re.sub(r"[^a-z0-9_-]+", "_", name.lower()).strip("_-")[:LONGEST_NAME]
        # Two names must not become one.
        return safe if safe == name else f"{safe}-{sha256(name.encode())[:8]}"

    @classmethod
    def file(cls, name: str) -> str:
        return snapshots.file_named(name)

    @classmethod
    def get_location(cls, *, test_location: Any, index: Any) -> str:
        name = cls.get_snapshot_name(test_location=test_location, index=index)
        return str(record_of(cls.runner).folder / cls.file(name))

    def require_due(self, name: str) -> None:
        snapshots.require_due(self.runner, name)

    def discover_snapshots(self, **_: Any) -> SnapshotCollections:
        return SnapshotCollections()

    def read_snapshot_data_from_location(self, *, snapshot_name: str, **_: Any) -> bytes:
        self.name = snapshot_name
        return record_of(self.runner).found.get(self.file(snapshot_name)) or b""

    def serialize(self, data: Any, *, exclude: Any = None, include: Any = None, matcher: Any = None) -> bytes:
        def filtered(value: Any, path: tuple[tuple[Any, type], ...]) -> Any:
            value = matcher(data=value, path=path) if matcher else value
            if not isinstance(value, dict | list | tuple):
                value = snapshots.plain(self.name, value)
            if not isinstance(value, dict | list | tuple):
                return value
            kept = {
                key: filtered(item, (*path, (key, type(item))))
                for key, item in (value.items() if isinstance(value, dict) else enumerate(value))
                if not (exclude and exclude(prop=key, path=path)) and (not include or include(prop=key, path=path))
            }
            return kept if isinstance(value, dict) else list(kept.values())

        return snapshots.snapshot_bytes(self.name, filtered(data, ()))

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        snapshots.check(self.runner, self.name, serialized_data)
        return True

    @classmethod
    def write_snapshot_collection(cls, **_: Any) -> None:
        raise RecordError("A recorded result changes only by `readout amend --why TEXT`.")


class StageExtension(RecordExtension):
    """The stages' own files, by the stage's name."""

    @classmethod
    def get_snapshot_name(cls, *, test_location: Any, index: Any = 0) -> str:
        return str(index)

    @classmethod
    def file(cls, name: str) -> str:
        return file_of(name)

    def serialize(self, data: Any, **_: Any) -> bytes:
        return result_bytes(data)

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        verification.check(self.runner, self.name, serialized_data, self.runner.corrections)
        return True


class StudySnapshot(SnapshotAssertion):
    """syrupy turns any error into a failed comparison. A study's, such as "not yet due", must be raised."""

    # So that `array == snapshot` and `frame == snapshot` come here, and are not compared cell by cell.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __eq__(self, value: object) -> bool:
        extension = self.extension
        if not isinstance(extension, RecordExtension):
            raise ReadoutError("A study's snapshots are kept in its record. Leave out the extension class.")
        if not isinstance(extension, StageExtension):
            name = extension.get_snapshot_name(test_location=self.test_location, index=self.index)
            extension.require_due(name)
        matched = super().__eq__(value)
        if error := self.executions[self.num_executions - 1].exception:
            raise error
        return matched


def study_snapshot(plain: object, runner: Runner, extension: type[RecordExtension] = RecordExtension) -> object:
    """In place of syrupy's own fixture. Another plugin's fixture of that name is left as it is."""
    if not isinstance(plain, SnapshotAssertion):
        return plain
    return StudySnapshot(plain.session, extension.bound(runner), plain.test_location, update_snapshots=False)


def assert_stage(item: pytest.Item, runner: Runner, stage: str) -> None:
    """Not through the `snapshot` fixture, which a project's conftest.py may have replaced."""
    if session := getattr(item.config, "_syrupy", None):
        snapshot = StudySnapshot(session, StageExtension.bound(runner), PyTestLocation(item), update_snapshots=False)
        snapshot(name=stage).assert_match(runner.recomputed[stage])
