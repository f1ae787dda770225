"""Reads a Stata file, with labels in place of codes where the plan wants text."""

from pathlib import Path
from typing import Any

from readout.data.reading.frames import cells_of
from readout.data.reading.request import Cells, RawTable, Request


def open_stata(file: Path, request: Request) -> RawTable:
    """Read the whole file as codes. Labels are read only for the columns that are wanted as text."""
    import pandas as pd

    def read(kind: str, **options: Any) -> Any:
        try:
            with file.open("rb") as stream:
                return pd.read_stata(stream, **options)
        except Exception as error:  # pandas lets through whatever its unpacking of a damaged file raises
            raise request.unreadable(kind, error) from None

    codes = read("a Stata file", convert_categoricals=False)

    def select(places: list[int]) -> Cells:
        columns = {name: codes[name] for name in codes.columns[places]}
        if texts := [name for name, kind in zip(columns, request.wanted.values(), strict=True) if kind == "text"]:
            for name, labels in read("a Stata file in which each code has a label of its own", columns=texts).items():
                if labels.dtype == "category":
                    columns[name] = labels.mask(codes[name].isin(request.source.missing_numbers))
        return cells_of(list(columns.values()), request.row, request)

    return RawTable(list(codes.columns), request.origin, select)
