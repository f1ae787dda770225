"""Downloading the data files that a plan pins."""

import os
from collections.abc import Iterator
from pathlib import Path

from readout.data import files
from readout.errors import DataMissingError, ReadoutError
from readout.workflow.runner import Runner


def fetch(runner: Runner) -> Iterator[Path]:
    """Each of the plan's files, once it is at hand."""
    for _, source in files.sources(runner.plan):
        try:
            file = files.locate(source, runner.folder, runner.data_folders)
        except DataMissingError:
            if not (source.url and source.path):
                raise
            files.fetch(source, file := _target(runner, source.path))
        if file:
            yield file


def _target(runner: Runner, path: str) -> Path:
    """A plan may come from a stranger, so it does not choose where on this machine a download lands."""
    if runner.data_folders:
        return runner.data_folders[0] / Path(path).name
    if not Path(os.path.normpath(runner.folder / path)).is_relative_to(runner.folder):
        remedy = "Name a path inside it, or download the file yourself."
        raise ReadoutError.at(path, expected="a path in the plan's folder", found="one outside", remedy=remedy)
    return runner.folder / path
