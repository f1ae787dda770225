"""The one way in which a result becomes bytes."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from readout.results.estimates import Result

DIGITS = 10
WIDTH = 120
_encoded = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def rounded(value: Any) -> Any:
    """Ten significant digits: beyond them lies the noise of processors and libraries."""
    if isinstance(value, float):
        return float(f"{value:.{DIGITS}g}") + 0.0  # adding zero turns -0.0 into 0.0
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    return [rounded(item) for item in value] if isinstance(value, list | tuple) else value


def _laid_out(value: Any, indent: str) -> str:
    """One key a line, so that a diff reads well; but a curve's points stay on one."""
    nested = isinstance(value, list) and any(isinstance(item, dict | list) for item in value)
    if not value or not (nested or isinstance(value, dict)):
        return _encoded(value)
    inner = indent + " "
    if nested:
        return "[\n" + ",\n".join(inner + _laid_out(item, inner) for item in value) + f"\n{indent}]"
    lines = (f"{inner}{_encoded(key)}: {_laid_out(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def json_bytes(value: Any) -> bytes:
    return (_laid_out(value, "") + "\n").encode()


def result_bytes(result: Result) -> bytes:
    return json_bytes(rounded(result.model_dump(mode="json", exclude_none=True)))


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each leaf that differs between two JSON values. An estimate is named by its id, and an absent leaf is None."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        if isinstance(old.get("id"), str) and old["id"] == new.get("id"):
            path = old["id"]
        for key in old | new:
            yield from differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and not _plain(old):
        for at, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from differences(before, after, f"{path}[{at + 1}]")
    else:
        yield path, old, new


def _plain(items: list[Any]) -> bool:
    return len(items) <= 12 and not any(isinstance(item, dict | list) for item in items)


def described(path: str, old: Any, new: Any) -> str:
    def shown(value: Any) -> str:
        text = "nothing" if value is None else json.dumps(value, ensure_ascii=False)
        return text if len(text) <= WIDTH else text[: WIDTH - 1] + "…"

    return f"{path}: {shown(old)} → {shown(new)}"
