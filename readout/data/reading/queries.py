"""Runs a plan's query on DuckDB, over the files beside the plan."""

import re
from collections.abc import Sequence
from pathlib import Path

import duckdb

from readout.data.connection import connect, resource_errors
from readout.data.files import require_queried
from readout.data.reading.parquet import open_parquet
from readout.data.reading.request import RawTable, Request
from readout.data.reading.working_copy import private_file
from readout.data.sql import literal
from readout.errors import DataError, PlanError
from readout.plan.locked_files import text_of
from readout.plan.source import Source

# DuckDB guesses a CSV column's type from its first rows, and after enough whole numbers reads 12.75 as 13.
_EVERY_ROW = "CREATE TEMP MACRO read_csv_auto(path) AS TABLE FROM read_csv(path, sample_size = -1)"
_READ_CSV = re.compile(r"(?i)\bread_csv(?:_auto)?\s*\(\s*('(?:[^']|'')*'|\[[^\]]*\])((?:[^()']|'[^']*')*)")


def query_text(source: Source, folder: Path, section: str) -> str:
    if not (file := folder / (source.query or "")).is_file():
        raise PlanError.at(file.name, expected="a file of SQL", found="none", remedy=f"Fix `query` under [{section}].")
    return text_of(file)


def _from_every_row(call: re.Match[str]) -> str:
    return f"read_csv({call[1]}{'' if 'sample_size' in call[2].lower() else ', sample_size = -1'}{call[2]}"


def open_query(folders: Sequence[Path], request: Request) -> RawTable:
    """It runs once, on a connection of its own, and its rows are then read as a file's are."""
    text = _READ_CSV.sub(_from_every_row, query_text(request.source, folders[0], request.section))
    require_queried(request.source, folders)
    file = private_file(request.connection)
    try:
        with resource_errors(), connect()[0] as connection:
            if [it.type for it in connection.extract_statements(text)] != [duckdb.StatementType.SELECT]:
                remedy = "Use WITH for the steps before it."
                raise PlanError.at(request.origin, expected="one SELECT", found="other statements", remedy=remedy)
            search_path = ",".join(str(it.absolute()) for it in folders)
            connection.execute(f"SET file_search_path = {literal(search_path)}")
            connection.execute(_EVERY_ROW)
            connection.execute(f"CREATE TEMP VIEW query AS\n{text}").table("query").write_parquet(str(file))
    except duckdb.Error as error:
        found = f"this: {str(error).partition(chr(10))[0].rstrip('.')}"
        raise DataError.at(request.origin, expected="a query that runs", found=found, remedy="Fix the query.") from None
    return open_parquet(file, request)
