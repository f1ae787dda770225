"""Hands over the wanted columns of a Stata file, with labels in place of codes where the plan wants text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from readout.data.reading.cells import Cells, Request, unreadable
from readout.data.reading.frames import memory_cells
from readout.data.reading.headers import positions
from readout.data.reading.numbers import missing_codes


def stata_header(file: Path, request: Request) -> list[str]:
    return list(_read(file, request, labels_of=None).columns)


@contextmanager
def stata_cells(file: Path, request: Request) -> Iterator[Cells]:
    codes = _read(file, request, labels_of=None)
    header = list(codes.columns)
    names = [header[place] for place in positions(header, request, request.origin)]
    is_text = [kind == "text" for kind in request.wanted.values()]
    text_names = sorted({name for name, text in zip(names, is_text, strict=True) if text})
    labels = _read(file, request, labels_of=text_names) if text_names else codes
    missing = missing_codes(request.source)
    columns = [
        labels[name].mask(codes[name].isin(missing)) if text and labels[name].dtype == "category" else codes[name]
        for name, text in zip(names, is_text, strict=True)
    ]
    with memory_cells(request, columns, len(codes), request.row) as cells:
        yield cells


def _read(file: Path, request: Request, labels_of: list[str] | None) -> pd.DataFrame:
    try:
        with file.open("rb") as stream:
            return pd.read_stata(stream, columns=labels_of, convert_categoricals=labels_of is not None)
    # pandas lets through whatever its unpacking of a damaged file raises.
    except Exception as error:
        kind = "a Stata file in which each code has a label of its own" if labels_of else "a Stata file"
        raise unreadable(request.origin, kind, error) from None
