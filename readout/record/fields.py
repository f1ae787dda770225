"""The fields that results had when a plan was locked. One that a later release adds stays out of that record."""

from functools import cache
from typing import Any, get_args

from readout.results.estimates import Result
from readout.results.gates import Gates
from readout.results.sections import SECTION_TYPES


@cache
def result_fields() -> dict[str, list[str]]:
    """This release's, by type."""
    kinds: set[type[Result]] = set()
    pending: list[Any] = list(SECTION_TYPES.values())
    while pending:
        kind = pending.pop()
        pending += get_args(kind)
        if isinstance(kind, type) and issubclass(kind, Result) and kind not in kinds:
            kinds.add(kind)
            pending += [field.annotation for field in kind.model_fields.values()]
    return {
        name: sorted({field for kind in kinds if kind.__name__ == name for field in kind.model_fields})
        for name in sorted(kind.__name__ for kind in kinds)
    }


def as_locked(result: Result, fields: dict[str, list[str]], commitments: dict[str, str]) -> Result:
    """Without what is newer than the lock. A newer gate that fails is kept: bad data halts under any release."""
    if isinstance(result, Gates):
        result = result.model_copy(
            update={"checks": [check for check in result.checks if check.faults or check.key in commitments]}
        )
    if fields == result_fields():
        return result
    trimmed: Result = _trimmed(result, fields)
    return trimmed


def _trimmed(value: Any, fields: dict[str, list[str]]) -> Any:
    if isinstance(value, Result):
        kind = type(value)
        known = fields.get(kind.__name__, kind.model_fields)
        newer = {name for name, field in kind.model_fields.items() if name not in known and field.default is None}
        return value.model_copy(update={name: None if name in newer else _trimmed(it, fields) for name, it in value})
    if isinstance(value, dict):
        return {key: _trimmed(item, fields) for key, item in value.items()}
    return type(value)(_trimmed(item, fields) for item in value) if isinstance(value, list | tuple) else value
