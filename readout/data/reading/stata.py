"""Reads a Stata file, with labels in place of codes where the plan wants text."""

from pathlib import Path
from typing import Any

from readout.data.reading.frames import cells_of
from readout.data.reading.request import Cells, RawTable, Request
from readout.errors import DataError


def open_stata(file: Path, request: Request) -> RawTable:
    """Read the whole file as codes. Labels are read only for the columns that are wanted as text."""
    import pandas as pd

    def read(**options: Any) -> Any:
        try:
            with file.open("rb") as stream:
                return pd.read_stata(stream, **options)
        except Exception as error:  # pandas lets through whatever its unpacking of a damaged file raises
            if isinstance(error, ValueError) and "are not unique" in str(error):
                raise DataError.at(
                    request.origin,
                    expected="a Stata file in which each code has a label of its own",
                    found="one label for several",
                    remedy="Recode those that share a label to one code, or give each a label of its own.",
                ) from None
            raise request.unreadable("a Stata file", error) from None

    codes = read(convert_categoricals=False)

    def select(places: list[int]) -> Cells:
        columns = {name: codes[name] for name in codes.columns[places]}
        if texts := [name for name, kind in zip(columns, request.wanted.values(), strict=True) if kind == "text"]:
            for name, labels in read(columns=texts).items():
                if labels.dtype == "category":
                    columns[name] = labels.mask(codes[name].isin(request.source.missing_numbers))
        return cells_of(list(columns.values()), request.row, request)

    return RawTable(list(codes.columns), request.origin, select)
