"""A case of bad data, the remedies that its error offers, and a bench on which to follow them."""

import contextlib
import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from fixtures import offers
from fixtures.project import Project
from readout import Study
from readout.cli import app

ROWS = offers.customers(40)
CSV = "customers.csv"


def effect(rows, column="spend"):
    means = rows.groupby("group")[column].mean()
    return means["offer"] - means["control"]


def with_cell(value, column="spend", rows=ROWS, at=3):
    changed = rows.astype({column: object})
    changed.loc[at, column] = value
    return changed


def estimate(bench):
    return bench.variant()["H1"].estimate


@dataclass(frozen=True)
class Remedy:
    """What a user does on reading `says`, and the value that must come of it."""

    says: str
    """A regular expression. What its group matches stands in for PRINTED in `plan`."""
    plan: str = ""
    files: dict = field(default_factory=dict)
    right: float | None = None
    """Where it is not the case's."""
    ask: Callable | None = None


@dataclass(frozen=True)
class Case:
    """Its `plan` holds throughout, and its `mistake` until a remedy is followed. Both are TOML, over offers.PLAN."""

    name: str
    files: dict
    """By name: a table, text, bytes, a function that writes to a path, or None for no file."""
    remedies: list[Remedy]
    plan: str = ""
    mistake: str = ""
    right: float = effect(ROWS)
    ask: Callable = estimate
    provoke: Callable | None = None
    """Where `ask` does not show the error."""
    patches: dict = field(default_factory=dict)
    """Mostly limits, lowered so that a small file is past them."""


class Bench:
    """A recorded study, whose variants may read any file beside it, and a folder for a study that is not locked."""

    def __init__(self, recorded, folder, address):
        self.recorded, self.folder, self.address = recorded, folder, address
        self.files, self.tables = {}, {}

    def set_up(self, case):
        self._change({CSV: ROWS} | case.files, f"{case.plan}\n{case.mistake}")

    def follow(self, case, remedy, message):
        printed = re.search(remedy.says, message)
        assert printed, message
        plan = remedy.plan.replace("PRINTED", printed[1]) if "PRINTED" in remedy.plan else remedy.plan
        self._change(remedy.files, f"{case.plan}\n{plan}")

    def _change(self, files, plan):
        self.files |= files
        for name, content in files.items():
            _save(content, self.folder / name)
        self.tables = _merged(tomllib.loads(offers.PLAN), tomllib.loads(plan.replace("ADDRESS", self.address)))
        if self.tables["data"].keys() & {"query", "function"}:
            self.tables["data"]["path"] = None

    def contents(self):
        files = [self.folder / name for name in sorted(self.files)]
        return str(self.tables), *((file, file.read_bytes()) for file in files if file.exists())

    def variant(self, data=None):
        return self.recorded.variant(data, self.tables)

    def project(self):
        """The plan and its files in a folder of their own."""
        project = Project(self.folder / "own", "".join(f"{key} = {_toml(it)}\n" for key, it in self.tables.items()))
        for name, content in self.files.items():
            _save(content, project.folder / name)
        return project

    def study(self):
        return Study(self.project().folder)

    def readout(self, *arguments, within):
        """A command, in this process so that its error can be traced."""
        with contextlib.chdir(within):
            app(list(arguments), standalone_mode=False)


def _save(content, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        file.unlink(missing_ok=True)
    elif callable(content):
        content(file)
    elif not isinstance(content, pd.DataFrame):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    elif file.suffix == ".parquet":
        content.to_parquet(file, index=False)
    elif file.suffix == ".xlsx":
        content.to_excel(file, index=False)
    elif file.suffix == ".dta":
        content.to_stata(file, write_index=False)
    else:
        content.to_csv(file, index=False)


def _merged(base, changes):
    merged = dict(base)
    for key, value in changes.items():
        merged[key] = _merged(base[key], value) if isinstance(base.get(key), dict) and key != "allocation" else value
    return merged


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str)
