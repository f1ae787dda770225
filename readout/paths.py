"""Paths as messages and locks spell them."""

import os
from pathlib import Path


def relative(path: Path, start: Path | str = os.curdir) -> str:
    """The path from `start`, or the whole path where Windows has the two on different drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return str(path.absolute())
