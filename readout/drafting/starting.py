"""`readout init`: a draft plan, and the git settings that keep its record intact and its rows private."""

import os
import re
import secrets
import tomllib
from collections.abc import Iterator
from pathlib import Path

from readout.data.files import parts_of
from readout.drafting import choices
from readout.drafting.account import account
from readout.drafting.draft import plan_text
from readout.drafting.questions import Ask, Flags
from readout.errors import ReadoutError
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
    refuse_existing(folder, "Edit it, or draft into another folder with --into.")
    flags.check()
    chosen = choices.from_files(flags, ask) if _data_exists(flags) else choices.without_data(flags, ask)
    files = flags.files or [folder / "data.csv"]
    paths = {it: Path(relative(it, folder)).as_posix() for it in files}
    text = plan_text(chosen, paths, flags.sheet, title, secrets.randbelow(1_000_000))
    file = save(folder, text, list(paths.values()))
    yield f"Drafted {file}, with .gitignore and .gitattributes."
    yield from (f"  {line}" for line in account(chosen))
    if not chosen.survey:
        yield f"  {paths[files[0]]} was not read, so these names are unchecked."
    for path in filter(_is_outside, paths.values()):
        yield f"  {path} is outside this folder, where its .gitignore does not keep it out of git."
    yield "Check the draft, read it back with `readout plan`, and then run `readout lock`."


def refuse_existing(folder: Path, remedy: str) -> None:
    if os.path.lexists(file := folder / PLAN_FILE):
        raise ReadoutError(f"{file} exists, and was left as it is. {remedy}")


def save(folder: Path, text: str, paths: list[str]) -> Path:
    """Write a draft that is a valid plan, and git's settings. `paths` are of its data files, as it spells them."""
    from_tables(tomllib.loads(text), "the draft")
    folder.mkdir(parents=True, exist_ok=True)
    by_name = ["/" + re.sub(r"([*?\[\\ ])", r"\\\1", path) for path in paths if not _is_outside(path)]
    _add_lines(folder / ".gitignore", [*IGNORED, *by_name])
    _add_lines(folder / ".gitattributes", ATTRIBUTES)
    with (file := folder / PLAN_FILE).open("x", encoding="utf-8", newline="\n") as stream:
        stream.write(text)
    return file


def _is_outside(path: str) -> bool:
    return path.startswith("../")


def _data_exists(flags: Flags) -> bool:
    absent = [it for it in flags.files if not parts_of(it)]
    if absent and len(flags.files) > 1:
        raise ReadoutError.at(str(absent[0]), expected="a data file", found="none", remedy="Check the name.")
    if absent and (absent[0].exists() or not flags.arm):
        remedy = "Check the name. To draft a plan before that file exists, give --arm and --control."
        raise ReadoutError.at(str(absent[0]), expected="a data file", found="none", remedy=remedy)
    return bool(flags.files) and not absent


def _add_lines(file: Path, lines: list[str]) -> None:
    """What the file already says stays."""
    before = file.read_bytes() if file.exists() else b""
    if new := [line for line in map(str.encode, lines) if line not in before.splitlines()]:
        with file.open("ab") as stream:
            stream.write(b"\n" * bool(before) + b"\n".join(new) + b"\n")
