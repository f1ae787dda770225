"""Scans Parquet files where they lie."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

import duckdb
import pyarrow as pa

from readout.data.connection import resource_errors
from readout.data.files import base_of, parts_of
from readout.data.reading.request import Cells, RawTable, Request
from readout.data.sql import literal, path_literal
from readout.errors import DataError, listed


def partitions_of(part: Path, place: Path) -> dict[str, str]:
    """The columns that folders such as `day=2026-03-01` give a file's rows, as Hive and Spark write them."""
    steps = [step.partition("=") for step in part.relative_to(base_of(place)).parts[:-1] if "=" in step]
    return {unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, _, value in steps}


def refuse_table_formats(place: Path) -> None:
    if (place / "_delta_log").is_dir() or (place.parent / "_delta_log").is_dir():
        remedy = (
            "Its files include rows that were deleted. Export it as plain Parquet, "
            'or set `engine = "spark"` under [data] and name it with `table` in place of `path`.'
        )
        raise DataError.at(place.name, expected="Parquet files", found="a Delta table", remedy=remedy)


def open_parquet(place: Path, request: Request) -> RawTable:
    """Read the header of a file, or of the files in a folder or a glob. The selected columns are a query on them."""
    from pyarrow.parquet import read_metadata

    @contextmanager
    def reporting_damage() -> Iterator[None]:
        try:
            with resource_errors():
                yield
        except duckdb.InterruptException:
            raise
        except (duckdb.Error, pa.ArrowException, OSError, ValueError) as error:
            raise request.unreadable("a Parquet file", error) from None

    parts, sizes, header = parts_of(place), [], list[str]()
    if parts != [place]:
        refuse_table_formats(place)
    for part in parts:
        # By Arrow, since DuckDB would rename a repeated column.
        with reporting_damage(), part.open("rb") as stream:
            metadata = read_metadata(stream)
            stored = metadata.schema.to_arrow_schema().names
        names = [*stored, *(name for name in partitions_of(part, place) if name not in stored)]
        if odd := set(names) ^ set(header := header or names):
            remedy = "Export it again, or narrow `path` to the files that belong together."
            found = f"a difference in {listed(sorted(odd))}"
            raise DataError.at(part.name, expected=f"the columns of {parts[0].name}", found=found, remedy=remedy)
        sizes.append(metadata.num_rows)
    # Spark stores an instant in this older type, which has no room to say that it is in UTC.
    by_spark = {it.name for it in metadata.schema if it.physical_type == "INT96"}

    def select(places: list[int]) -> Cells:
        request.cleanup.enter_context(reporting_damage())  # A damaged page shows only when it is converted.
        # The files' own row numbers keep the scan parallel, but a column of that name hides them.
        hidden = {"file_row_number", "file_index"}.intersection(map(str.lower, header))
        row = (
            f"file_row_number + {_of_file(map(str, accumulate(sizes, initial=0)))}" if sizes[1:] else "file_row_number"
        )
        cells = [
            f"f{at}" if at < len(stored) else _of_file(literal(partitions_of(it, place)[header[at]]) for it in parts)
            for at in places
        ]
        wanted = "".join(f", {cell} AS c{index}" for index, cell in enumerate(cells))
        fields = ", ".join(f"f{index}" for index in range(len(stored)))
        # Parquet's statistics leave NaN out, so DuckDB must not answer from them.
        options = f"hive_partitioning = false, can_have_nan = true, union_by_name = {len(parts) > 1}"
        scan = f"read_parquet([{', '.join(map(path_literal, parts))}], {options}) AS file({fields})"
        numbered = "row_number() OVER () - 1" if hidden else row
        instants = [f"c{index}" for index, at in enumerate(places) if header[at] in by_spark]
        return Cells(f"SELECT {numbered} AS _row{wanted} FROM {scan}", request.row, instants=instants)

    return RawTable(header, request.origin, select)


def _of_file(values: Iterable[str]) -> str:
    """SQL for the value that belongs to a row's own file."""
    return f"[{', '.join(values)}][file_index::BIGINT + 1]"
