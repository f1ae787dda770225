"""plan.toml in, a filled Plan out; or every mistake at once, each with its line."""

import copy
import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from readout.errors import PlanError, nearest
from readout.plan.base import MOST_PLAN_BYTES, Mistake
from readout.plan.lines import Lines
from readout.plan.mistakes import mistakes
from readout.plan.roles import Place
from readout.plan.schema import Plan

PLAN_FILE = "plan.toml"
MOST_MISTAKES_SHOWN = 50
EXPECTED = {
    "string_type": "text in quotes",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list in [brackets]",
    "dict_type": "a table",
    "model_type": "a table",
}


def plan_file(path: Path) -> Path:
    """The plan that a user means by a file or a folder."""
    file = path / PLAN_FILE if path.is_dir() else path
    if not file.is_file():
        remedy = "Name a plan or its folder, or draft one with `readout init DATA`."
        raise PlanError.at(str(file), expected="a plan", found="no such file", remedy=remedy)
    return file.absolute()


def load(file: Path) -> Plan:
    where = os.path.relpath(file)
    if (size := file.stat().st_size) > MOST_PLAN_BYTES:
        expected = f"a plan of at most {MOST_PLAN_BYTES:,} bytes"
        raise PlanError.at(where, expected=expected, found=f"{size:,}", remedy="Split the study.")
    try:
        text = file.read_bytes().decode("utf-8-sig")
        given = tomllib.loads(text)
    except UnicodeDecodeError:
        raise PlanError.at(where, expected="UTF-8 text", found="other bytes", remedy="Save it as UTF-8.") from None
    except RecursionError:
        raise PlanError.at(where, expected="a plan", found="brackets nested too deep", remedy="Flatten them.") from None
    except ValueError as error:
        remedy = 'Put text in "straight quotes", write decimals with a point, and give each key once.'
        raise PlanError.at(where, expected="TOML", found=f"this: {error}", remedy=remedy) from None
    return from_tables(given, where, text)


def from_tables(given: dict[str, Any], where: str = PLAN_FILE, text: str = "") -> Plan:
    plan, found = _salvaged(given)
    if plan and not found:
        return plan
    lines = Lines(text)
    located = sorted({(lines.of(place), ".".join(map(str, place)), why) for place, why in found})
    shown = [f"{where}{f', line {line}' if text else ''}, {key}: {why}" for line, key, why in located]
    more = [f"And {len(shown) - MOST_MISTAKES_SHOWN:,} more."] if len(shown) > MOST_MISTAKES_SHOWN else []
    raise PlanError("\n".join(shown[:MOST_MISTAKES_SHOWN] + more))


def _salvaged(given: dict[str, Any]) -> tuple[Plan | None, list[Mistake]]:
    """Validate, and go on without the faulty entries so that mistakes between the others are found in the same run."""
    found: list[Mistake] = []
    dropped: set[Place] = set()
    while True:
        try:
            plan = Plan.of(given)
            break
        except ValidationError as invalid:
            faults = [(_place(given, error), error) for error in invalid.errors()]
        found = found or list(_explained(faults))
        culprits = {place[:-1] if error["type"] == "missing" else place for place, error in faults}
        # Dropping an item of a list would renumber the rest.
        culprits = {tuple(_before_index(place)) for place in culprits}
        if () in culprits:
            return None, found
        given = copy.deepcopy(given)
        for place in sorted(culprits, key=len, reverse=True):
            _walk(given, place[:-1]).pop(place[-1])
        dropped |= culprits
    echoes = [f'"{place[-1]}"' for place in dropped]
    return plan, found + [
        (place, why)
        for place, why in mistakes(plan)
        if not any(echo in why for echo in echoes) and not any(gone[: len(place)] == place for gone in dropped)
    ]


def _before_index(place: Place) -> Iterator[str]:
    for key in place:
        if isinstance(key, int):
            return
        yield key


def _walk(node: Any, place: Place) -> Any:
    for key in place:
        node = node[key]
    return node


def _place(given: Any, error: ErrorDetails) -> Place:
    """The error's path in the file: pydantic's, less the names that it gives to a union's branches."""
    place: list[str | int] = []
    for key in error["loc"]:
        if (isinstance(given, dict) and key in given) or (isinstance(given, list) and isinstance(key, int)):
            place.append(key)
            given = _walk(given, (key,))
    return (*place, error["loc"][-1]) if error["type"] == "missing" else tuple(place)


def _explained(faults: list[tuple[Place, ErrorDetails]]) -> Iterator[Mistake]:
    by_place: dict[Place, list[ErrorDetails]] = {}
    for place, error in faults:
        by_place.setdefault(place, []).append(error)
    parents = {place[:depth] for place in by_place for depth in range(len(place))}
    for place, errors in by_place.items():
        error = errors[0]
        if place in parents and error["type"] != "value_error":
            continue  # the branch of a union that came closest speaks for it
        if error["type"] == "extra_forbidden":
            key = str(place[-1])
            yield place, f'expected a known key, found "{key}". {nearest(key, _keys_at(place[:-1]))}'
        elif error["type"] == "missing":
            yield place, f"expected `{place[-1]}`, found none. Add it."
        elif error["type"] == "value_error":
            yield place, error["msg"].removeprefix("Value error, ")
        else:
            expected = " or ".join(dict.fromkeys(map(_expectation, errors)))
            value = json.dumps(error["input"], default=str, ensure_ascii=False)
            options = re.findall(r'"([^"]+)"', expected) if error["type"] == "literal_error" else []
            advice = nearest(error["input"], options) if options and isinstance(error["input"], str) else "Change it."
            yield place, f"expected {expected}, found {value[:80]}. {advice}"


def _expectation(error: ErrorDetails) -> str:
    wording = re.sub(r"^\w+ should (be |have )?|( after validation)?, not \d+$", "", error["msg"])
    return EXPECTED.get(error["type"], wording.replace("'", '"'))


def _keys_at(place: Place) -> list[str]:
    """The keys that the table at this place may have, by the JSON Schema."""
    schema = Plan.model_json_schema()

    def tables(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if "$ref" in node:
            yield schema["$defs"][node["$ref"].rpartition("/")[2]]
        for inner in [*node.get("anyOf", []), *([node["items"]] if "items" in node else [])]:
            yield from tables(inner)
        yield node

    nodes = [schema]
    for key in (key for key in place if isinstance(key, str)):
        inner = [node.get("properties", {}).get(key) or node.get("additionalProperties") for node in nodes]
        nodes = [table for node in inner if node for table in tables(node)]
    return [key for node in nodes for key in node.get("properties", {})]
