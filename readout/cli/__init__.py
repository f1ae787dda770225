"""The `readout` command. Each module here adds its commands to the app, and imports what they need when they run."""

import io
import sys

from readout.cli import assigning, drafting, life, paper, releasing, team
from readout.cli.app import app
from readout.cli.collector import collect_seldom
from readout.console import IN_ASCII
from readout.errors import ReadoutError
from readout.progress import on_terminal

__all__ = ["assigning", "drafting", "life", "main", "paper", "releasing", "team"]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=IN_ASCII)
    collect_seldom()
    try:
        with on_terminal():
            app()
    except (ReadoutError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(1)
