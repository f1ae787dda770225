"""Streams a text file, plain or gzipped, in chunks of whole lines."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from readout.data.reading.request import Request
from readout.errors import DataError, ReadoutError
from readout.plan.encoding import encoding_of, line_ends, refuse_stray_bytes

LONGEST_LINE = 2_000_000
# A spreadsheet may end its export with up to a million.
MOST_BLANK_LINES = 2_000_000
_CHUNK = 2**20
_BEYOND_ASCII = re.compile(rb"[\x80-\xff].{0,256}[\x80-\xff]*", re.DOTALL)


class TextFile:
    """A file of text in any encoding that readout reads. Memory does not grow with its size."""

    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._request = path, request
        remedy = "Save it as CSV in UTF-8, or as Parquet, xlsx or Stata."
        self._encoding = encoding_of(self._sample(), request.origin, DataError, remedy)

    def place(self, line: int) -> str:
        return f"{self._request.origin}, line {line:,}"

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first."""
        line, blank = 1, 0
        with self._opened() as stream:
            text = io.TextIOWrapper(stream, self._encoding, errors="surrogateescape", newline="")
            while start := text.read(_CHUNK):
                chunk = start + text.readline(LONGEST_LINE + 1)
                refuse_stray_bytes(chunk, self._encoding, self._request.origin, DataError, line)
                last_line = max(start.rfind("\n"), start.rfind("\r")) + 1
                if len(chunk) - last_line > LONGEST_LINE:
                    remedy = "Check that this is a table with one row to a line, or save it as Parquet."
                    raise self._past_limit(line + line_ends(start), f"{LONGEST_LINE:,} characters on a line", remedy)
                lines = line_ends(chunk)
                blank = 0 if chunk.lstrip(' \t\r\n,;|"') else blank + lines
                if blank > MOST_BLANK_LINES:
                    limit = f"{MOST_BLANK_LINES:,} blank lines in a row"
                    raise self._past_limit(line + lines - blank, limit, "Delete them.")
                yield line, chunk
                line += lines

    def _past_limit(self, line: int, limit: str, remedy: str) -> ReadoutError:
        return DataError.at(self.place(line), expected=f"at most {limit}", found="more", remedy=remedy)

    def _sample(self) -> bytes:
        """The file's start, and some of each later chunk that is not ASCII: the only accent may be on the last line."""
        with self._opened() as stream:
            start: bytes = stream.read(_CHUNK)
            if b"\0" in start:  # UTF-16 cannot be cut at a line's end, and shows itself at once
                return start
            parts = [start + stream.readline(LONGEST_LINE)]
            while chunk := stream.read(_CHUNK) + stream.readline(LONGEST_LINE):
                if not chunk.isascii() and (found := _BEYOND_ASCII.search(chunk)):
                    parts.append(found[0])
        return b"\n".join(parts)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self._path.open("rb") as stream:
                yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
        except (OSError, EOFError, zlib.error, UnicodeError) as error:
            raise self._request.unreadable("a text file, plain or gzipped", error) from None
