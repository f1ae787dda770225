"""A quick look's plan as a plan.toml for the next experiment."""

import json
import secrets
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from readout.data.linkage import assignment_sketch, outcome_marks
from readout.drafting.starting import refuse_existing, save
from readout.paths import relative
from readout.plan.spellings import toml_key, toml_text
from readout.quick.arguments import Table
from readout.workflow.runner import Runner

HEAD = "# Drafted from a quick look. Check every line, read it back with `readout plan`, and then run `readout lock`."
NESTED = ("metrics", "hypotheses")
# Above a table.
COMMENTS = {
    "data": "# Name the next experiment's file. With `unit`, the column of ids, the gates catch repeated units.",
    "design": '# Give the weights that are planned, not counted. With "unknown" the sample ratio is unchecked.',
    "hypotheses": "# These share one error rate, and H1's metric decides. Keep only what the decision needs.",
    "looked_at": "# Marks of the units that were looked at, by which a run on those is known to be retrospective.",
}


def write(runner: Runner, folder: Path, title: str | None) -> Path:
    refuse_existing(folder, "Edit it, or name another folder.")
    tables, units = runner.plan.as_written, runner.computation.units
    path = tables["data"]["path"]
    path = Path(relative(Path(path), folder)).as_posix() if runner.computation.tables.files else path
    marks = {"outcomes": outcome_marks(units), "assignment": assignment_sketch(units)}
    tables = tables | {
        "title": title or folder.resolve().name or "Experiment",
        # `readout assign` draws by it, and one seed would give the same ids the same arms in every experiment.
        "seed": secrets.randbelow(1_000_000),
        "data": tables["data"] | {"path": path},
        "looked_at": {key: it for key, it in marks.items() if it},
    }
    return save(folder, "\n".join(_lines(tables)) + "\n", [path])


def _lines(tables: Table) -> Iterator[str]:
    yield HEAD
    yield from _keys({key: it for key, it in tables.items() if not isinstance(it, dict)})
    for name, table in ((key, it) for key, it in tables.items() if isinstance(it, dict)):
        parts = {f"{name}.{toml_key(key)}": it for key, it in table.items()} if name in NESTED else {name: table}
        for at, (header, keys) in enumerate(parts.items()):
            yield f"\n{COMMENTS[name]}" if name in COMMENTS and not at else ""
            yield f"[{header}]"
            yield from (textwrap.fill(it, 120) for it in _keys(keys)) if name == "looked_at" else _keys(keys)


def _keys(table: Table) -> list[str]:
    return [f"{toml_key(key)} = {_value(it)}" for key, it in table.items() if it is not None]


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_keys(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return toml_text(value) if isinstance(value, str) else json.dumps(value)
