"""Downloading the data files that a plan pins."""

import os
from collections.abc import Iterator
from pathlib import Path

from readout.data import files
from readout.errors import DataMissingError, ReadoutError
from readout.study.stages import Stages


def fetch(stages: Stages) -> Iterator[Path]:
    """Each of the plan's files, once it is at hand."""
    for _, source in files.sources(stages.plan):
        try:
            file = files.locate(source, stages.folder, stages.data_folders)
        except DataMissingError:
            if not (source.url and source.path):
                raise
            files.fetch(source, file := _target(stages, source.path))
        if file:
            yield file


def _target(stages: Stages, path: str) -> Path:
    """A plan may come from a stranger, so it does not choose where on this machine a download lands."""
    if stages.data_folders:
        return stages.data_folders[0] / Path(path).name
    if not Path(os.path.normpath(stages.folder / path)).is_relative_to(stages.folder):
        remedy = "Name a path inside it, or download the file yourself."
        raise ReadoutError.at(path, expected="a path in the plan's folder", found="one outside", remedy=remedy)
    return stages.folder / path
