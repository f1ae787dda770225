"""Turns a text file's bytes, gzipped or not, into UTF-8."""

import codecs
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from readout.errors import DataError
from readout.plan.encoding import decoded

LONGEST_LINE = 2_000_000


@dataclass(frozen=True)
class Utf8File:
    path: Path
    gzipped: bool
    size: int = 0
    """In bytes, once unpacked."""
    regular: bool = False
    """No mixed line ends and no padding before quotes: DuckDB misreads both without complaint."""

    def binary(self) -> gzip.GzipFile | io.BufferedReader:
        return gzip.GzipFile(self.path) if self.gzipped else self.path.open("rb")

    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.binary(), encoding="utf-8-sig", newline="")


@contextmanager
def as_utf8(file: Path, origin: str) -> Iterator[Utf8File]:
    with file.open("rb") as stream:
        stored = Utf8File(file, gzipped=stream.read(2) == b"\x1f\x8b")
    if surveyed := _surveyed(stored):
        yield surveyed
        return
    with TemporaryDirectory() as folder:
        copy = Utf8File(Path(folder, "utf8.csv"), gzipped=False)
        with stored.binary() as packed:
            remedy = "Save it as CSV in UTF-8, or as Parquet, xlsx or Stata."
            copy.path.write_bytes(decoded(packed.read(), origin, DataError, remedy).encode())
        yield _surveyed(copy) or copy


def _surveyed(file: Utf8File) -> Utf8File | None:
    """Stream through a file that is UTF-8 already. This also checks a gzip's checksum, which DuckDB ignores."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    line_ends: set[bytes] = set()
    padded = False
    with file.binary() as stream:
        try:
            while block := stream.read(1 << 20) + stream.readline(LONGEST_LINE):
                if b"\0" in block:
                    return None
                decoder.decode(block)
                line_ends |= _line_ends(block)
                padded = padded or (b'"' in block and b" " in block and (b'  "' in block or b'" "' in block))
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return None
        regular = not padded and (line_ends <= {b"\n"} or line_ends == {b"\r\n"})
        return Utf8File(file.path, file.gzipped, stream.tell(), regular)


def _line_ends(block: bytes) -> set[bytes]:
    if b"\r" in block and block.count(b"\r\n") == block.count(b"\r") == block.count(b"\n"):
        return {b"\r\n"}
    return {end for end in (b"\r", b"\n") if end in block}
