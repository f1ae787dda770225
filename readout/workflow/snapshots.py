"""A study's own snapshots: values that its tests record with its results, under the same blinding and hashes."""

import json
import re
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from readout.errors import ChangedError, NotYetDueError, ReadoutError
from readout.record.canonical import json_bytes, rounded
from readout.record.comparison import compare, listing
from readout.record.layout import OWN, file_of
from readout.record.manifest import this_environment
from readout.workflow.blinding import unblinding_stage
from readout.workflow.runner import Runner
from readout.workflow.verification import Agreement
from readout.workflow.workspace import record_of


def file_named(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,99}", name):
        expected, remedy = "lower-case letters, digits, - and _", "It becomes a file's name."
        raise ReadoutError.at("snapshot", expected=expected, found=f'"{name}"', remedy=remedy)
    return OWN + file_of(name)


def plain(name: str, value: object) -> Any:
    """The value as JSON would have it."""

    def converted(other: Any) -> Any:
        if hasattr(other, "to_json"):
            return json.loads(other.to_json(orient="split", double_precision=15, date_format="iso"))
        return other.tolist()

    try:
        found = to_jsonable_python(_in_order(value), exclude_none=True, inf_nan_mode="null", fallback=converted)
        json_bytes(found)
    except (PydanticSerializationError, AttributeError, ValueError):
        expected, remedy = "finite numbers, text, lists, dicts or a DataFrame", "Convert it first."
        where = f'snapshot "{name}"'
        raise ReadoutError.at(where, expected=expected, found=type(value).__name__, remedy=remedy) from None
    return found


def _in_order(value: object) -> object:
    """A set's own order changes from run to run."""
    if isinstance(value, set | frozenset):
        return sorted(map(_in_order, value), key=str)
    if isinstance(value, dict):
        return {key: _in_order(item) for key, item in value.items()}
    return [_in_order(item) for item in value] if isinstance(value, list | tuple) else value


def snapshot_bytes(name: str, value: object) -> bytes:
    return json_bytes(rounded(plain(name, value)))


def require_due(runner: Runner, name: str) -> None:
    """A snapshot may hold outcomes by arm, so it waits for every stage that reads them."""
    if not runner.record:
        raise ReadoutError("A variant has no record to keep a snapshot in. Call `snapshot` on the study itself.")
    file = file_named(name)
    runner.result(unblinding_stage(runner.plan))
    if runner.absent_data:
        raise runner.absent_data
    if file not in runner.record.hashes and "decision" not in runner.due and not runner.recorded("decision"):
        raise NotYetDueError(f'the snapshot "{name}" is not recorded yet')


def check(runner: Runner, name: str, content: bytes) -> None:
    """Record these canonical bytes if the study is being recorded, and raise unless they are the recorded ones."""
    record, file = record_of(runner), file_named(name)
    if file not in record.hashes and "decision" in runner.due:
        with record.writing():
            if file not in record.hashes and not runner.recorded("decision"):
                record.append("recording", {file: content})
    if file not in record.hashes:
        raise ChangedError(f'The snapshot "{name}" was not recorded with the study. Adding one takes an amendment.')
    if content == (recorded := record.read(file)):
        return
    environment = record.environment_of(file)
    found = compare(json.loads(recorded), json.loads(content), environment.release, path=name)
    moved = environment.changes_to(this_environment())
    if all(it.negligible and moved for it in found):
        runner.agreements[file] = Agreement(moved, found)
    elif runner.corrections:
        runner.agreements[file] = Agreement(corrections=runner.corrections, corrected=found)
    else:
        raise ChangedError("\n".join([f'The snapshot "{name}" changed:', *listing(found)]))
