"""plan.toml in, a filled Plan out; or every mistake at once, each with its line."""

import copy
import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from readout.errors import PlanError, ReadoutError, closest, nearest
from readout.paths import relative
from readout.plan import extending
from readout.plan.base import MOST_NESTING, MOST_PLAN_BYTES, MOST_SHARED_FILES, Mistake, Place
from readout.plan.encoding import encoding_of, refuse_stray_bytes
from readout.plan.extending import Layer, Tables
from readout.plan.json_schema import keys_at
from readout.plan.lines import KEY, Lines
from readout.plan.mistakes import mistakes
from readout.plan.schema import Plan

PLAN_FILE = "plan.toml"
FORMAT = 1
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
# What a line that is not TOML may hold, and what to do about it.
SLIPS = {
    r"[“”‘’„]": 'Replace the curly quotes with "straight ones".',
    r"[\xa0\u200b\ufeff]": "Type the line again: it holds an invisible character.",
    r"\\": 'Write a path with forward slashes, as in "data/customers.csv".',
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
}
# tomllib's time and memory grow with the square of a dotted key's parts, so it must not be given one of these.
DEEP_KEY = re.compile(rf"(?<![^\n\[{{,])[ \t]*+(?:{KEY}[ \t]*+\.[ \t]*+){{{MOST_NESTING}}}")
Fault = tuple[Place, ErrorDetails]


def plan_file(path: Path) -> Path:
    """The plan that a user means by a file or a folder."""
    file = path / PLAN_FILE if path.is_dir() else path
    if not file.is_file():
        remedy = "Name a plan or its folder, or draft one with `readout init DATA`."
        if Path(f"{file}.txt").is_file():
            remedy = f"An editor saved it as {file.name}.txt. Rename it."
        raise PlanError.at(str(file), expected="a plan", found="no such file", remedy=remedy)
    return file.absolute()


def plan_text(file: Path) -> str:
    where = relative(file)
    if (size := file.stat().st_size) > MOST_PLAN_BYTES:
        expected = f"a plan of at most {MOST_PLAN_BYTES:,} bytes"
        raise PlanError.at(where, expected=expected, found=f"{size:,}", remedy="Split the study.")
    raw = file.read_bytes()
    encoding = encoding_of(raw, where, PlanError, "Save it as UTF-8.")
    text = raw.decode(encoding, errors="surrogateescape")
    refuse_stray_bytes(text, encoding, where, PlanError)
    text = re.sub(r"\r+\n?", "\n", text)
    if DEEP_KEY.search(text):
        raise _too_deep(where)
    return text


def _too_deep(where: str) -> ReadoutError:
    expected = f"tables and lists nested at most {MOST_NESTING} deep"
    return PlanError.at(where, expected=expected, found="deeper", remedy="Flatten them.")


def _nesting(node: object) -> int:
    if not isinstance(node, dict | list):
        return 0
    return 1 + max(map(_nesting, node.values() if isinstance(node, dict) else node), default=0)


def load(file: Path, defaults: str | None = None, inherited: Tables | None = None) -> Plan:
    """`defaults` is the lock's, which holds unless the plan names its own. So is `inherited`, which stands in for the
    files that the plan extends."""
    own, locked = read(file), {"defaults": defaults} if defaults else {}
    if "extends" not in own.tables:
        return from_tables(locked | own.tables, relative(file), own.text)
    if inherited is not None:
        # A plan that no longer fits them was edited, and may need more of the shared file than it did.
        with suppress(PlanError):
            return from_tables(locked | extending.merged(own.tables, inherited)).inheriting(inherited)
    _refuse_later_format(own.tables, relative(file))
    layers, shared = _chain(own)
    inherited = extending.inherited_by(own.tables, shared)
    tables = locked | extending.merged(own.tables, inherited)
    plan, found = _salvaged(tables)
    found += _first(extending.mistakes(layers, shared, tables))
    if plan and not found:
        return plan.inheriting(inherited)
    raise _listed([(*extending.origin(layers, tables, place), why) for place, why in found])


def read(file: Path) -> Layer:
    """A file's tables, unchecked."""
    where, text = relative(file), plan_text(file)
    try:
        if _nesting(tables := tomllib.loads(text)) > MOST_NESTING:
            raise _too_deep(where)
    except RecursionError:
        raise _too_deep(where) from None
    except ValueError as error:
        raise _not_toml(where, text, str(error)) from None
    return Layer(file, text, tables)


def _chain(own: Layer) -> tuple[list[Layer], Tables]:
    """The plan and the files that it extends, nearest first; and all that those files share."""
    layers, home, folder = [own], "", own.file.parent
    shared: Tables = {}
    above = []
    while (named := layers[-1].tables.get("extends")) is not None:
        if why := _why_not_extended(named, layers):
            raise _listed([(layers[-1], ("extends",), why)])
        path = posixpath.join(home, named.replace("\\", "/"))
        home, layer = posixpath.dirname(path), read(folder / path)
        _refuse_later_format(layer.tables, relative(layer.file))
        if found := [(layer, place, why) for place, why in extending.misplaced(layer.tables)]:
            raise _listed(found)
        layers.append(layer)
        above.append(extending.rebased(layer.tables, folder, home))
    for tables in reversed(above):
        shared = extending.overlaid(shared, tables)
    return layers, {key: it for key, it in shared.items() if key not in ("format", "extends")}


def _why_not_extended(named: object, layers: list[Layer]) -> str | None:
    if not isinstance(named, str) or not named.isprintable():
        return 'expected one path in quotes, with forward slashes, as in extends = "../team.toml". Change it.'
    file = layers[-1].file.parent / named.replace("\\", "/")
    if not file.is_file():
        return f"expected a file of shared tables, found none at {relative(file)}. Give its path from this file."
    if any(file.samefile(it.file) for it in layers):
        circle = " → ".join(relative(it) for it in (*(layer.file for layer in layers), file))
        return f"expected a chain that ends, found a cycle: {circle}. Remove one `extends`."
    if len(layers) > MOST_SHARED_FILES:
        return f"expected a chain of at most {MOST_SHARED_FILES} shared files, found more. Merge some of them."
    return None


def _not_toml(where: str, text: str, error: str) -> ReadoutError:
    remedy = 'Put text in "straight quotes", write decimals with a point, and give each key once.'
    if position := re.search(r" \(at line (\d+), (column \d+)\)", error):
        line = text.split("\n")[int(position[1]) - 1]
        where, error = f"{where}, line {position[1]}", f"{error[: position.start()]} at {position[2]}"
        remedy = next((advice for sign, advice in SLIPS.items() if re.search(sign, line)), remedy)
    return PlanError.at(where, expected="TOML", found=f"this: {error}", remedy=remedy)


def from_tables(given: Tables, where: str = PLAN_FILE, text: str = "") -> Plan:
    _refuse_later_format(given, where)
    plan, found = _salvaged(given)
    if plan and not found:
        return plan
    layer = Layer(Path(where), text, given)
    raise _listed([(layer, place, why) for place, why in found])


def _refuse_later_format(given: Tables, where: str) -> None:
    if isinstance(version := given.get("format"), int) and version > FORMAT:
        remedy = "It was written for a later release of pytest-readout. Install that one."
        raise PlanError.at(where, expected=f"format {FORMAT}", found=f"format {version}", remedy=remedy)


def _listed(found: list[tuple[Layer, Place, str]]) -> PlanError:
    lines = {text: Lines(text) for text in {layer.text for layer, _, _ in found}}
    located = {
        (relative(layer.file), lines[layer.text].of(place) if layer.text else 0, ".".join(map(str, place)), why)
        for layer, place, why in found
    }
    shown = [f"{where}{f', line {line}' if line else ''}, {key}: {why}" for where, line, key, why in sorted(located)]
    more = ["And more."] if len(found) > MOST_MISTAKES_SHOWN else []
    return PlanError("\n".join(shown[:MOST_MISTAKES_SHOWN] + more))


def _first(found: Iterator[Mistake]) -> list[Mistake]:
    """One more than are shown. Each takes a search for the nearest name, so the rest are not worked out."""
    return list(islice(found, MOST_MISTAKES_SHOWN + 1))


def _validated(given: dict[str, Any]) -> tuple[Plan | None, list[Fault]]:
    try:
        return Plan.of(given), []
    except ValidationError as invalid:
        return None, [(_place(given, error), error) for error in invalid.errors()]


def _salvaged(given: dict[str, Any]) -> tuple[Plan | None, list[Mistake]]:
    """Validate, and go on past the faulty entries so that mistakes between the others are found in the same run."""
    plan, faults = _validated(given)
    given = copy.deepcopy(given) if faults else given
    found: list[Mistake] = []
    guessed: set[Place] = set()
    # A misspelled key is one mistake, and not also a missing key.
    while slips := [it for it in faults if it[1]["type"] == "extra_forbidden"]:
        found += _first(_explained(slips))
        if len(found) > MOST_MISTAKES_SHOWN:
            return None, found
        for place, _ in sorted(slips, key=lambda fault: -len(fault[0])):
            table = _walk(given, place[:-1])
            value = table.pop(place[-1])
            if (meant := closest(str(place[-1]), keys_at(place[:-1]))) and meant not in table:
                table[meant] = value
                guessed.add((*place[:-1], meant))
        plan, faults = _validated(given)
    found += _first(_explained([fault for fault in faults if fault[0] not in guessed]))
    dropped: set[Place] = set()
    while not plan:
        # Without its margin, a guardrail would pass for a primary hypothesis.
        culprits = {
            at[:-1] if error["type"] == "missing" or at[-1:] == ("harm_margin",) else at for at, error in faults
        }
        # Dropping an item of a list would renumber the rest.
        culprits = {tuple(_before_index(place)) for place in culprits}
        if () in culprits or len(found) > MOST_MISTAKES_SHOWN:
            return None, found
        for place in sorted(culprits, key=len, reverse=True):
            _walk(given, place[:-1]).pop(place[-1])
        dropped |= culprits
        plan, faults = _validated(given)
    echoes = [f'"{place[-1]}"' for place in dropped]
    around = {gone[:depth] for gone in dropped for depth in range(len(gone) + 1)}
    between = ((place, why) for place, why in mistakes(plan) if place not in around)
    return plan, found + _first((place, why) for place, why in between if not any(echo in why for echo in echoes))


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


def _explained(faults: list[Fault]) -> Iterator[Mistake]:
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
            yield place, f'expected a known key, found "{key}". {nearest(key, keys_at(place[:-1]))}'
        elif error["type"] == "missing":
            yield place, f"expected `{place[-1]}`, found none. Add it."
        elif error["type"] == "value_error":
            yield place, error["msg"].removeprefix("Value error, ")
        else:
            expected = " or ".join(dict.fromkeys(map(_expectation, errors)))
            value = json.dumps(error["input"], default=str, ensure_ascii=False)
            value = f"{len(error['input']):,}" if error["type"] == "too_long" else value
            options = re.findall(r'"([^"]+)"', expected) if error["type"] == "literal_error" else []
            advice = nearest(error["input"], options) if options and isinstance(error["input"], str) else "Change it."
            if place[-1] in ("alpha", "margin") and error["type"] == "less_than_equal" and 1 <= error["input"] <= 100:
                advice = f"For {error['input']:g}%, write {error['input'] / 100:g}."
            yield place, f"expected {expected}, found {value[:80]}. {advice}"


def _expectation(error: ErrorDetails) -> str:
    wording = re.sub(r"^\w+ should (be |have )?|( after validation)?, not \d+$", "", error["msg"])
    return EXPECTED.get(error["type"], wording.replace("'", '"'))
