"""Turns a text file's bytes, gzipped or not, into UTF-8."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from readout.errors import DataError

LONGEST_LINE = 2_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# The library scores symbols such as £ and curly quotes as noise, and by default refuses a short file full of them.
_ANY_NOISE = 10.0


@dataclass(frozen=True)
class Utf8File:
    path: Path
    gzipped: bool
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
            copy.path.write_bytes(_decoded(packed.read(), origin).encode())
        yield _surveyed(copy) or copy


def _surveyed(file: Utf8File) -> Utf8File | None:
    """Stream through a file that is UTF-8 already. This also checks a gzip's checksum, which DuckDB ignores."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    returns = feeds = pairs = 0
    padded = False
    with file.binary() as stream:
        try:
            while block := stream.read(1 << 20) + stream.readline(LONGEST_LINE):
                if "\0" in decoder.decode(block):
                    return None
                feeds += block.count(b"\n")
                if b"\r" in block:
                    returns += block.count(b"\r")
                    pairs += block.count(b"\r\n")
                padded = padded or (b'"' in block and (b'  "' in block or b'" "' in block))
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return None
    return Utf8File(file.path, file.gzipped, regular=not padded and (returns == 0 or returns == feeds == pairs))


def _decoded(raw: bytes, origin: str) -> str:
    from charset_normalizer import from_bytes

    best = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=_ANY_NOISE).best()
    text = "\0" if best is None else str(best)
    # Nearly any bytes decode as UTF-16, but not into lines.
    if re.search(r"[\0-\x08\ue000-\uf8ff]", text[:4096]) or "\0" in text or not re.search(r"[\r\n]", text):
        raise DataError.at(
            origin,
            expected="text in UTF-8, UTF-16 or Windows-1252",
            found="binary data or another encoding",
            remedy="Save it as CSV in UTF-8, or as Parquet, xlsx or Stata.",
        )
    return text
