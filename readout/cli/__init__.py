"""The `readout` command. Each module here adds its commands to the app, and imports what they need when they run."""

import codecs
import io
import sys

from readout.cli import drafting, life, releasing
from readout.cli.app import app
from readout.errors import ReadoutError
from readout.progress import on_terminal

__all__ = ["drafting", "life", "main", "releasing"]


IN_ASCII = str.maketrans(
    {"−": "-", "→": "->", "≥": ">=", "≤": "<=", "×": "x", "…": "...", "—": "--"} | dict.fromkeys("“”", '"')
)


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    """For a pipe whose encoding lacks a sign. A question mark in place of a minus would change the number."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(IN_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def main() -> None:
    codecs.register_error("readout-ascii", _in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="readout-ascii")
    try:
        with on_terminal():
            app()
    except (ReadoutError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(1)
