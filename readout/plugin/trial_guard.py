"""What a test may not touch in a trial run: the real data, the record, and for writing, the study's folder.

An audit hook (PEP 578) stops the test that tries. It sees what Python opens, and not what a library opens in C.
"""

import os
import sys
from pathlib import Path
from typing import Any

import pytest

from readout.data.files import sources
from readout.workflow.runner import Runner
from readout.workflow.workspace import record_of

# A function or a query may read any such file.
TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".xlsx", ".dta"}
# By audit event, which of its arguments are paths that it changes.
CHANGES = {"os.mkdir": [0], "os.remove": [0], "os.rmdir": [0], "os.rename": [0, 1], "shutil.rmtree": [0]}


class Guard:
    def __init__(self, real: Runner, scratch: Path) -> None:
        self._folder, self._record = real.folder.resolve(), record_of(real).folder.resolve()
        self._homes = [self._folder, *(folder.resolve() for folder in real.data_folders)]
        paths = [source.path for _, source in sources(real.plan) if source.path]
        self._data = [(self._folder / path).resolve() for path in paths]
        self._data += [(folder / Path(path).name).resolve() for path in paths for folder in real.data_folders]
        # The environment often lies within the study's folder.
        self._free = [scratch.resolve(), Path(sys.prefix).resolve()]
        self._up = True
        sys.addaudithook(self._hear)

    def lift(self) -> None:
        """An audit hook cannot be removed."""
        self._up = False

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._up:
            return
        if event == "open":
            self._check(arguments[0], writing=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event in CHANGES and arguments[-1] in (None, -1):  # or else the path is relative to a descriptor
            for at in CHANGES[event]:
                self._check(arguments[at], writing=True)

    def _check(self, name: Any, *, writing: bool) -> None:
        if isinstance(name, int):
            return
        path = Path(os.path.realpath(os.fsdecode(name)))
        if _within(path, self._free):
            return
        if writing and _within(path, [self._folder, self._record]):
            # As a read-only folder would, which plugins that keep a cache there allow for.
            raise PermissionError("A trial run writes nothing beside the plan.")
        table = not TABLE_SUFFIXES.isdisjoint(path.suffixes) and _within(path, self._homes)
        data = _within(path, self._data) or any(path.match(str(glob)) for glob in self._data)
        if table or data or _within(path, [self._record]):
            pytest.skip("it needs the real study", allow_module_level=True)


def _within(path: Path, places: list[Path]) -> bool:
    return any(path.is_relative_to(place) for place in places)
