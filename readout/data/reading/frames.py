"""Reads a table in memory: pandas, Polars, Arrow or Python's own values."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from readout.data.reading.request import Cells, RawTable, Request
from readout.data.reading.sql import unique_name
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
    import pandas as pd

    if isinstance(frame, pd.DataFrame):
        columns = [(str(name), values) for name, values in frame.items()]
        # A named index is a column that was set aside, often the unit's id.
        for level, name in enumerate(frame.index.names):
            if name is not None and name not in frame.columns:
                columns.append((str(name), pd.Series(frame.index.get_level_values(level))))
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
    """Lend columns in memory to the engine, for as long as the request lasts."""
    arrays = {"_row": pa.array(np.arange(len(columns[0]), dtype=np.int64))}
    name = unique_name()
    try:
        for index, values in enumerate(columns):
            arrays[f"c{index}"], numbers = _arrays(values)
            if numbers is not None:
                arrays[f"n{index}"] = numbers
        request.connection.register(name, pa.table(arrays))
    except (pa.ArrowException, duckdb.NotImplementedException, UnicodeError, OverflowError) as error:
        raise DataError.at(
            request.origin,
            expected="columns of numbers, text or times",
            found=f"one of another kind ({type(error).__name__})",
            remedy="Convert the columns that the plan names to plain types.",
        ) from error
    request.cleanup.callback(request.connection.unregister, name)
    return Cells(f"FROM {name}", place)


def _arrays(values: Values) -> tuple[Any, Any]:
    """A column as Arrow and, if its cells are of several types, the numbers among them."""
    if isinstance(values, list):
        return _mixed(values)
    if not isinstance(values, pa.ChunkedArray):
        import pandas as pd

        # Arrow would force such a column into one type, and so cut the time off a datetime that follows a date.
        if values.dtype.kind == "O" and not hasattr(values.dtype, "storage"):
            if pd.api.types.infer_dtype(values) == "string":
                return pa.array(values, pa.large_string(), from_pandas=True), None
            return _mixed(values.astype(object).where(values.notna(), None))
        values = pa.array(values, from_pandas=True)
    if pa.types.is_dictionary(values.type):
        if pa.types.is_string_view(values.type.value_type):
            values = values.cast(pa.dictionary(values.type.index_type, pa.large_string()))
        values = values.cast(values.type.value_type)
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    return values.cast(pa.string()) if pa.types.is_null(values.type) else values, None


def _mixed(values: Iterable[object]) -> tuple[Any, Any]:
    cells = list(values)
    if all(isinstance(cell, float) or cell is None for cell in cells):
        return pa.array(cells, pa.float64()), None
    numbers = [float(cell) if isinstance(cell, float | Decimal) else None for cell in cells]
    return pa.array(map(spelled, cells), pa.string()), pa.array(numbers, pa.float64())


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
