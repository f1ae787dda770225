"""Writing a file so that a reader finds all of it or none, whenever the writer stopped."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from readout.errors import RecordError
from readout.paths import relative


def content_of(path: Path) -> bytes | None:
    """None where there is no such file."""
    try:
        return path.read_bytes()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


@contextmanager
def replacing(path: Path, drafts: Path | None = None) -> Iterator[BinaryIO]:
    """A draft, in the folder `drafts` or beside the file, that takes the file's place once it is on the disk."""
    (drafts or path.parent).mkdir(parents=True, exist_ok=True)
    draft = (drafts or path.parent) / f".{path.name}.{os.getpid()}"
    try:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, drafts: Path | None = None) -> None:
    with replacing(path, drafts) as stream:
        stream.write(content)


@contextmanager
def plain_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Nothing was lost. Mend that and run the same command again."
        found = f"this: {error.strerror or error}"
        raise RecordError.at(relative(folder), expected="to write there", found=found, remedy=remedy) from None
