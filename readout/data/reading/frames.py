"""Reads a table in memory: pandas, Polars, Arrow or Python's own values."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.dependencies import is_pandas_dataframe

from readout.data.reading.arrays import number_array, text_array
from readout.data.reading.request import Cells, RawTable, Request
from readout.data.reading.shapes import FIRST_CELLS, MOST_SHAPES, Shapes, is_category, shaped
from readout.data.reading.working_copy import view_of
from readout.errors import DataError

# A pandas Series, an Arrow array or a list.
Values = Any


def open_frame(frame: Any, request: Request) -> RawTable:
    """Open a pandas table, or anything that gives an Arrow stream."""
    header, columns = _columns(frame, request.origin)
    return RawTable(
        header, request.origin, lambda places: cells_of([columns[at] for at in places], request.row, request)
    )


def _columns(frame: Any, origin: str) -> tuple[list[str], list[Values]]:
    if is_pandas_dataframe(frame):
        columns = [(str(name), values) for name, values in frame.items()]
        # A named index is a column that was set aside, often the unit's id.
        for level, name in enumerate(frame.index.names):
            if name is not None and name not in frame.columns:
                columns.append((str(name), frame.index.get_level_values(level).to_series()))
        return [name for name, _ in columns], [values for _, values in columns]
    try:
        table = pa.RecordBatchReader.from_stream(frame.collect() if hasattr(frame, "collect") else frame).read_all()
    except Exception as error:
        raise DataError.at(
            origin,
            expected="a pandas, Polars or Arrow table",
            found=f"a {type(frame).__name__} that does not give one ({type(error).__name__})",
            remedy="Return a DataFrame, a LazyFrame that can be collected, or a Table.",
        ) from error
    return table.column_names, table.columns


def cells_of(columns: Sequence[Values], place: Callable[[int], str], request: Request) -> Cells:
    """Lend columns in memory to the engine."""
    arrays: dict[str, pa.ChunkedArray] = {}
    shapes: dict[str, Shapes] = {}

    def add(index: int, values: Values, kind: str) -> None:
        cell = f"c{index}"
        column, numbers = _arrays(values)
        if numbers is not None:
            arrays[f"n{index}"] = numbers
        if _is_text(column.type) and kind != "time" and (numbers is None or numbers.null_count == len(numbers)):
            column, shapes[cell] = shaped(_coded(column), text_array(request.missing_cells))
        elif pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        elif not _is_text(column.type):  # it may share its memory with an array that the user can write to
            column = pa.chunked_array([pa.concat_arrays([it]) for it in column.chunks], column.type)
        arrays[cell] = column

    try:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(add, range(len(columns)), columns, request.wanted.values()))
        scan = view_of(request, pa.table(dict(sorted(arrays.items()))))
    except (pa.ArrowException, duckdb.NotImplementedException, UnicodeError, OverflowError) as error:
        raise DataError.at(
            request.origin,
            expected="columns of numbers, text or times",
            found=f"one of another kind ({type(error).__name__})",
            remedy="Convert the columns that the plan names to plain types.",
        ) from error
    return Cells(scan, place, shapes=shapes)


def _is_text(stored: pa.DataType) -> bool:
    stored = stored.value_type if pa.types.is_dictionary(stored) else stored
    return stored in (pa.string(), pa.large_string(), pa.string_view())


def _coded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text as codes if it is a category, and else spelled out."""
    if not pa.types.is_dictionary(column.type):
        first = column[:FIRST_CELLS]
        if not is_category(len(pc.unique(first)), len(first)):
            return column.cast(pa.large_string())
        column = column.dictionary_encode()
    column = column.cast(pa.dictionary(pa.int32(), pa.large_string())).unify_dictionaries()
    is_long = any(len(it.dictionary) > MOST_SHAPES for it in column.chunks)
    return column.cast(pa.large_string()) if is_long else column


def _arrays(values: Values) -> tuple[pa.ChunkedArray, pa.Array | None]:
    """A column as Arrow and, if its cells are of several types, the numbers among them."""
    if isinstance(values, list):
        return _mixed(values)
    if not isinstance(values, pa.ChunkedArray):
        from pandas.api.types import infer_dtype

        if values.dtype.name == "category":
            codes = pa.array(values.cat.codes.to_numpy(copy=True), mask=values.isna().to_numpy())
            labels, numbers = _mixed(list(values.cat.categories.astype(object)))
            coded = pa.chunked_array([pa.DictionaryArray.from_arrays(codes, labels.chunk(0))])
            return coded, None if numbers is None else numbers.take(codes)
        # Arrow would force such a column into one type, and so cut the time off a datetime that follows a date.
        if values.dtype.kind == "O" and not hasattr(values.dtype, "storage") and infer_dtype(values) != "string":
            return _mixed(list(values.astype(object).where(values.notna(), None)))
        values = pa.array(values, pa.large_string() if values.dtype == object else None, from_pandas=True)
        values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    if pa.types.is_dictionary(values.type) and pa.types.is_string_view(values.type.value_type):
        values = values.cast(pa.dictionary(values.type.index_type, pa.large_string()))
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    return values.cast(pa.string()) if pa.types.is_null(values.type) else values, None


def _mixed(cells: list[Any]) -> tuple[pa.ChunkedArray, pa.Array | None]:
    is_number = np.array([isinstance(cell, float | Decimal) for cell in cells], bool)
    floats = [float(cell) if it else 0.0 for cell, it in zip(cells, is_number, strict=True)]
    numbers = number_array(np.array(floats), is_number)
    if all(isinstance(cell, float) or cell is None for cell in cells):
        return pa.chunked_array([numbers]), None
    return pa.chunked_array([text_array(map(spelled, cells))]), numbers


def spelled(cell: object) -> str:
    """A value as text, the way that a typed column of its kind is spelled."""
    if cell is None or isinstance(cell, str):
        return cell or ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, Decimal):
        return f"{cell:f}".rstrip("0").rstrip(".") if "." in f"{cell:f}" else f"{cell:f}"
    if isinstance(cell, Real) and not isinstance(cell, Integral):
        return repr(float(cell) + 0.0).removesuffix(".0")
    if isinstance(cell, datetime):
        return cell.isoformat(sep=" ").removesuffix(" 00:00:00")
    return str(cell)
