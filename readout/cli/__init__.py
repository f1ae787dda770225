"""The `readout` command. Each module here adds its commands to the app, and imports what they need when they run."""

import sys

from readout.cli import drafting, life, releasing
from readout.cli.app import app
from readout.errors import ReadoutError
from readout.lifecycle.garbage import collect_rarely
from readout.progress import on_terminal

__all__ = ["drafting", "life", "main", "releasing"]


def main() -> None:
    collect_rarely()
    try:
        with on_terminal():
            app()
    except (ReadoutError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(1)
