"""A DuckDB connection that holds to a limit of memory, and spills the rest to a private folder."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from readout.data.sql import literal
from readout.errors import ReadoutError

MEMORY = "READOUT_MEMORY"
LEAST_MEGABYTES, MEGABYTES_A_CORE = 512, 192


def connect() -> tuple[duckdb.DuckDBPyConnection, Path]:
    """The connection, and a folder for its working files that lasts as long as it does."""
    folder = tempfile.TemporaryDirectory(prefix="readout-")
    connection = duckdb.connect(config={"temp_directory": folder.name, "autoinstall_known_extensions": False})
    weakref.finalize(connection, folder.cleanup)
    # In a notebook without ipywidgets the bar is off already, and DuckDB refuses any setting of it.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    # The file cache would hold all of a Parquet file in memory, which the operating system does already.
    connection.execute(
        "SET max_expression_depth = 10000; SET enable_external_file_cache = false;"
        "SET streaming_buffer_size = '32MB'; SET TimeZone = 'UTC'"
    )
    (threads,) = connection.execute("SELECT current_setting('threads')").fetchall()[0]
    limit = os.environ.get(MEMORY) or f"{LEAST_MEGABYTES + MEGABYTES_A_CORE * threads}MB"
    try:
        # To bind a parameter, DuckDB 1.5 would import pandas.
        connection.execute(f"SET memory_limit = {literal(limit)}")
    except duckdb.Error:
        remedy = "Change it, or unset it."
        raise ReadoutError.at(f"${MEMORY}", expected="a size such as 4GB", found=f'"{limit}"', remedy=remedy) from None
    return connection, Path(folder.name)


def private_folder(connection: duckdb.DuckDBPyConnection) -> Path:
    """The folder that `connect` gave it."""
    return Path(connection.execute("SELECT current_setting('temp_directory')").fetchall()[0][0])


@contextmanager
def resource_errors() -> Iterator[None]:
    """Turn running out of memory or of disk, which is the user's to mend, into a plain error."""
    try:
        yield
    except (duckdb.OutOfMemoryException, OSError, duckdb.IOException) as error:
        # A stream of batches reports DuckDB's error as Arrow's, with only its text to go by.
        text = str(error).lower()
        if "no space left" in text or "max_temp_directory_size" in text or "disk quota" in text:
            remedy = "Free some space there, or name another folder in the environment variable TMPDIR."
            where, expected = tempfile.gettempdir(), "room for working files"
            raise ReadoutError.at(where, expected=expected, found="too little", remedy=remedy) from None
        if isinstance(error, duckdb.OutOfMemoryException) or "out of memory" in text:
            remedy = f"Allow it more with the environment variable {MEMORY}, such as {MEMORY}=8GB."
            raise ReadoutError.at("DuckDB", expected="enough memory", found="too little", remedy=remedy) from None
        raise
