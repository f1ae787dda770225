"""The study's own snapshots that its plan asks to show, as tables."""

import json
from collections.abc import Iterator
from typing import Any

from readout.record.layout import OWN, file_of
from readout.record.store import Record
from readout.report.blocks import Block, Paragraph, Section, Table
from readout.report.formatting import Formatter
from readout.report.numbers import PLAIN
from readout.report.phrases import Text, capital, counted, say
from readout.report.sources import step

MOST_ROWS, MOST_COLUMNS = 50, 12


def section(fmt: Formatter) -> Section | None:
    found = list(blocks(fmt))
    return Section("own", "Further results", "What the study’s own tests recorded", found) if found else None


def blocks(fmt: Formatter) -> Iterator[Block]:
    """A snapshot may hold outcomes by arm, so only a complete study shows any."""
    if not (fmt.plan.display.snapshots and fmt.shown.decision and fmt.run.contents.entries) or fmt.run.rehearsal:
        return
    record = Record(fmt.run.folder)
    for name in fmt.plan.display.snapshots:
        if (file := OWN + file_of(name)) not in record.hashes:
            yield Paragraph(say("The plan asks for the snapshot “{}”, which no test recorded.", name))
            continue
        head, rows = _grid(json.loads(record.read(file)))
        cells = [[_cell(fmt, file, *it) for it in row[:MOST_COLUMNS]] for row in rows[:MOST_ROWS]]
        yield Table(capital(fmt.name(name.replace("-", "_"))), head[:MOST_COLUMNS], cells)
        if rows[MOST_ROWS:] or head[MOST_COLUMNS:]:
            yield Paragraph(
                say("All {} and {} are in {}.", counted(len(rows), "row"), counted(len(head), "column"), file), "note"
            )


def _grid(value: Any) -> tuple[list[Text], list[list[tuple[str, Any]]]]:
    """A heading, and rows of each cell's JSON pointer and value. A DataFrame keeps its shape."""
    if isinstance(value, dict) and value.keys() == {"columns", "index", "data"}:
        rows = [
            [(f"/index/{at}", label), *((f"/data/{at}/{column}", cell) for column, cell in enumerate(row))]
            for at, (label, row) in enumerate(zip(value["index"], value["data"], strict=False))
        ]
        return ["", *map(str, value["columns"])], rows
    return ["Name", "Value"], [
        [("", " · ".join(map(str, keys)) or "value"), ("".join(map(step, keys)), leaf)]
        for keys, leaf in _leaves(value, ())
    ]


def _leaves(value: Any, keys: tuple[object, ...]) -> Iterator[tuple[tuple[object, ...], Any]]:
    if not isinstance(value, dict | list):
        yield keys, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(item, (*keys, key))


def _cell(fmt: Formatter, file: str, pointer: str, value: Any) -> Text:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    return fmt.sources.quote(str(value) if isinstance(value, int) else PLAIN(value), f"{file}#", pointer)
