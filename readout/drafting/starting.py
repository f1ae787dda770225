"""`readout init`: a draft plan, and the git settings that keep its record intact and its rows private."""

import os
import re
import secrets
import tomllib
from collections.abc import Iterator
from pathlib import Path

from readout.drafting import choices
from readout.drafting.choices import EVENTS, Ask, Choices, Flags
from readout.drafting.draft import plan_text
from readout.errors import ReadoutError, listed
from readout.paths import relative
from readout.plan.load import PLAN_FILE, from_tables

ATTRIBUTES = ["# readout: the record is checked byte for byte.", "snapshots/** -text"]
IGNORED = [
    "# readout: rows stay out of git, and the record goes in.",
    *(f"*.{suffix}" for suffix in ("csv", "tsv", "csv.gz", "tsv.gz", "parquet", "xlsx", "dta")),
    *("!estimates.csv", "readout.html", ".venv/", "__pycache__/"),
]


def start(flags: Flags, folder: Path, title: str | None, ask: Ask | None) -> Iterator[str]:
    """Write the files, and say what was chosen. Nothing is written unless the draft is a valid plan."""
    file = folder / PLAN_FILE
    if os.path.lexists(file):
        raise ReadoutError(f"{file} exists, and was left as it is. Edit it, or draft into another folder with --into.")
    data = flags.data or folder / "data.csv"
    if flags.data and not data.is_file() and (data.exists() or not flags.arm):
        remedy = "Check the name. To draft a plan before that file exists, give --arm and --control."
        raise ReadoutError.at(str(data), expected="a data file", found="none", remedy=remedy)
    chosen = choices.from_file(flags, data, ask) if flags.data and data.exists() else choices.without_data(flags, ask)
    path = Path(relative(data, folder)).as_posix()
    text = plan_text(chosen, path, flags.sheet, title, secrets.randbelow(1_000_000))
    from_tables(tomllib.loads(text), "the draft")
    folder.mkdir(parents=True, exist_ok=True)
    by_name = [] if path.startswith("../") else ["/" + re.sub(r"([*?\[\\ ])", r"\\\1", path)]
    _add_lines(folder / ".gitignore", [*IGNORED, *by_name])
    _add_lines(folder / ".gitattributes", ATTRIBUTES)
    with file.open("x", encoding="utf-8", newline="\n") as stream:
        stream.write(text)
    yield f"Drafted {file}, with .gitignore and .gitattributes."
    yield from _account(chosen, path)
    yield "Check the draft, read it back with `readout plan`, and then run `readout lock`."


def _account(chosen: Choices, path: str) -> Iterator[str]:
    from readout.drafting.survey import named_like_control, named_like_outcome

    yield f'  Arms in "{chosen.arm}": {listed(chosen.arms)}. The control is "{chosen.control}".'
    if (alike := named_like_control(chosen.arms)) and chosen.control not in alike:
        yield f'  Warning: {listed(alike)} is named like a control, and "{chosen.control}" is not. Check --control.'
    yield f'  Metrics: {listed(chosen.metrics)}. "{chosen.metrics[0]}" decides.'
    if chosen.guessed:
        yield "  That is a guess. Check it, or name the outcome with --metric."
        if not named_like_outcome(chosen.metrics[0]):
            yield f"  No column is named like an outcome. {EVENTS}"
    for name in chosen.clusters:
        yield f'  Each "{name}" lies within one arm. Was it assigned whole? If so, keep `cluster` in the draft.'
    yield f'  Units are identified by "{chosen.unit}".' if chosen.unit else "  Each row is a unit: no id is named."
    if not chosen.weights:
        yield "  The allocation is unknown, so the sample ratio is unchecked. Put the planned weights in the draft."
    if not chosen.survey:
        yield f"  {path} was not read, so these names are unchecked."
    if path.startswith("../"):
        yield f"  {path} is outside this folder, where its .gitignore does not keep it out of git."


def _add_lines(file: Path, lines: list[str]) -> None:
    """What the file already says stays."""
    before = file.read_bytes() if file.exists() else b""
    if new := [line for line in map(str.encode, lines) if line not in before.splitlines()]:
        with file.open("ab") as stream:
            stream.write(b"\n" * bool(before) + b"\n".join(new) + b"\n")
