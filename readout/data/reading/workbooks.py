"""Finds the sheet and the header in a workbook, and reads the cells below it."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from readout.data.reading.frames import cells_of, spelled
from readout.data.reading.headers import HEAD_ROWS, count_named, empty, header_index, names_in
from readout.data.reading.request import Cells, RawTable, Request
from readout.data.reading.totals import refuse_totals
from readout.errors import DataError, listed, nearest

# A cell with a formula and no value after it. An empty value of type "str" is a formula's own result, "".
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    header_row: int
    first_column: int
    rows: list[tuple[int, list[object]]]
    """The filled rows below the header, with the numbers that the spreadsheet shows."""

    def place(self, origin: str, row: int) -> str:
        return f'{origin}, sheet "{self.name}", row {row:,}'


def open_workbook(file: Path, request: Request) -> RawTable:
    """Open the plan's `sheet`, or else the one visible sheet that has its columns."""
    try:
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            sheets = [sheet for name in _candidates(workbook, request) if (sheet := _sheet(workbook, name, request))]
    except (CalamineError, OSError, ValueError) as error:
        raise request.unreadable("a workbook", error) from None
    if not sheets:
        raise empty(request.origin)
    if request.wanted:
        matching = [sheet for sheet in sheets if count_named(sheet.header, request.wanted) == len(request.wanted)]
    else:
        matching = [sheet for sheet in sheets if sheet.rows and len(names_in(sheet.header)) > 1]
    if len(matching) > 1:
        raise DataError.at(
            request.origin,
            expected="one sheet that could hold the data",
            found=listed(sheet.name for sheet in matching),
            remedy=f"Name one with `sheet` {request.in_plan}.",
        )
    sheet = max(matching or sheets, key=lambda sheet: (count_named(sheet.header, request.wanted), len(sheet.rows)))
    return RawTable(sheet.header, sheet.place(request.origin, sheet.header_row), partial(_select, file, sheet, request))


def _select(file: Path, sheet: Sheet, request: Request, places: list[int]) -> Cells:
    def place(row: int) -> str:
        return sheet.place(request.origin, sheet.rows[row][0])

    names = {sheet.first_column + at: name for at, name in zip(places, request.wanted, strict=True)}
    for row, column in [] if request.lenient else _uncalculated_formulas(file, sheet.name):
        if row > sheet.header_row and column in names:
            raise DataError.at(
                f'{sheet.place(request.origin, row)}, column "{names[column]}"',
                expected="a value",
                found="a formula that has never been calculated",
                remedy="Open the workbook in a spreadsheet program and save it, which stores each formula's value.",
            )
    columns = [[row[at] for _, row in sheet.rows] for at in range(len(sheet.header))]
    refuse_totals(
        [pa.table({str(at): pa.array(map(spelled, it), pa.string()) for at, it in enumerate(columns)})], place
    )
    return replace(cells_of([columns[at] for at in places], place, request), below_header=True)


def _uncalculated_formulas(file: Path, sheet: str) -> list[tuple[int, int]]:
    """The row, from 1, and the column, from 0, of each formula with no stored value. Calamine reads it as empty."""
    if not is_zipfile(file):
        return []
    with ZipFile(file) as parts:
        if "xl/workbook.xml" not in parts.namelist():
            return []
        sheets = ElementTree.fromstring(parts.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        ids = [value for it in sheets if it.get("name") == sheet for key, value in it.items() if key.endswith("}id")]
        links = ElementTree.fromstring(parts.read("xl/_rels/workbook.xml.rels"))
        targets = tuple(link.get("Target", "").lstrip("/") for link in links if link.get("Id") in ids)
        cells = b"".join(parts.read(name) for name in parts.namelist() if name.endswith(targets))
    return [(int(row), _column_number(letters)) for letters, row in _UNCALCULATED.findall(cells)]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _candidates(workbook: CalamineWorkbook, request: Request) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if (name := request.source.sheet) is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if name not in (names := [sheet.name for sheet in sheets]):
        raise DataError.at(
            request.origin,
            expected=f'a sheet named "{name}"',
            found="none",
            remedy=f"{nearest(name, names)} Set `sheet` {request.in_plan}.",
        )
    return [name]


def _sheet(workbook: CalamineWorkbook, name: str, request: Request) -> Sheet | None:
    stored = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if stored.start is None:
        return None
    rows = []
    # By default #DIV/0! would come back as an empty cell.
    for number, row in enumerate(stored.to_python(preserve_errors=True, empty_as_none=True), stored.start[0] + 1):
        cells: list[object] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
        if any(spelled(cell).strip() for cell in cells):
            rows.append((number, cells))
    if not rows:
        return None
    head = [list(map(spelled, row)) for _, row in rows[:HEAD_ROWS]]
    index = header_index(head, request.wanted)
    return Sheet(name, head[index], rows[index][0], stored.start[1], rows[index + (request.source.header_rows or 1) :])
