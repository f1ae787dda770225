"""Streams a text file, plain or gzipped, in chunks of whole lines."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from readout.data.reading.request import Request
from readout.errors import DataError, ReadoutError
from readout.plan.encoding import encoding_of, line_ends, refuse_stray_bytes

LONGEST_LINE = 2_000_000
# A spreadsheet may end its export with up to a million.
MOST_BLANK_LINES = 2_000_000
# Tables shrink 5- to 30-fold. One that shrank far more could take minutes, however small it looks.
MOST_EXPANSION, FREE_BYTES = 200, 20_000_000
_CHUNK = 2**20
_BEYOND_ASCII = re.compile(rb"[\x80-\xff].{0,256}[\x80-\xff]*", re.DOTALL)


class TextFile:
    """A file of text in any encoding that readout reads. Memory does not grow with its size."""

    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._request = path, request

    def place(self, line: int) -> str:
        return f"{self._request.origin}, line {line:,}"

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first."""
        line, blank = 1, 0
        for start, end in self._texts():
            chunk = start + end
            if not _is_sound(chunk):
                refuse_stray_bytes(chunk, self._encoding, self._request.origin, DataError, line)
            if len(chunk) > LONGEST_LINE + max(start.rfind("\n"), start.rfind("\r")) + 1:
                remedy = "Check that this is a table with one row to a line, or save it as Parquet."
                raise self._past_limit(line + line_ends(start), f"{LONGEST_LINE:,} characters on a line", remedy)
            lines = line_ends(chunk)
            blank = 0 if chunk.lstrip(' \t\r\n,;|"') else blank + lines
            if blank > MOST_BLANK_LINES:
                raise self._past_limit(
                    line + lines - blank, f"{MOST_BLANK_LINES:,} blank lines in a row", "Delete them."
                )
            yield line, chunk
            line += lines

    def _texts(self) -> Iterator[tuple[str, str]]:
        """A file that is all ASCII reads the same in UTF-8 and Windows-1252, so it is not searched for its encoding."""
        for at, texts in enumerate(self._decoded("ascii")):
            if not all(map(_is_ascii, texts)):
                yield from islice(self._decoded(self._encoding), at, None)
                return
            yield texts

    def _decoded(self, encoding: str) -> Iterator[tuple[str, str]]:
        """So many characters at a time, and the rest of their last line."""
        with self._opened() as stream:
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
            while start := text.read(_CHUNK):
                self._refuse_expansion(stream)
                yield start, text.readline(LONGEST_LINE + 1)

    @cached_property
    def _encoding(self) -> str:
        remedy = "Save it as CSV in UTF-8, or as Parquet, xlsx or Stata."
        return encoding_of(self._sample(), self._request.origin, DataError, remedy)

    def _past_limit(self, line: int, limit: str, remedy: str) -> ReadoutError:
        return DataError.at(self.place(line), expected=f"at most {limit}", found="more", remedy=remedy)

    def _refuse_expansion(self, stream: Any) -> None:
        if stream.tell() > max(FREE_BYTES, MOST_EXPANSION * os.lseek(stream.fileno(), 0, os.SEEK_CUR)):
            expected, remedy = f"a gzip that expands at most {MOST_EXPANSION}-fold", "Unzip it, or save it as Parquet."
            raise DataError.at(self._request.origin, expected=expected, found="more", remedy=remedy)

    def _sample(self) -> bytes:
        """The file's start, and some of each later chunk that is not ASCII: the only accent may be on the last line."""
        with self._opened() as stream:
            start: bytes = stream.read(_CHUNK)
            if b"\0" in start:  # UTF-16 cannot be cut at a line's end, and shows itself at once
                return start
            parts = [start + stream.readline(LONGEST_LINE)]
            while chunk := stream.read(_CHUNK) + stream.readline(LONGEST_LINE):
                self._refuse_expansion(stream)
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


def _is_ascii(text: str) -> bool:
    return text.isascii() and "\0" not in text


def _is_sound(text: str) -> bool:
    """Whether it has no zero byte and no byte that was left undecoded, which is quicker to tell than where."""
    try:
        return _is_ascii(text) or b"\0" not in text.encode()
    except UnicodeEncodeError:
        return False
