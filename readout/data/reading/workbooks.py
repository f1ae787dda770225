"""Finds the sheet and the header in a workbook, and reads the cells below it."""

import re
import zlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from readout.data.reading.arrays import text_array
from readout.data.reading.frames import cells_of, spelled
from readout.data.reading.headers import HEAD_ROWS, count_named, empty, header_index, names_in
from readout.data.reading.request import Cells, RawTable, Request
from readout.data.reading.totals import FOOTER_ROWS, refuse_totals
from readout.errors import DataError, listed, nearest

# A sheet is read whole, as the rectangle around its cells, at about 100 bytes a cell.
MOST_CELLS, MOST_UNZIPPED_BYTES = 20_000_000, 1_000_000_000
_FILLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*+(?<!/)>')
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
    uncalculated: list[tuple[int, int]]
    """The row, from 1, and the column, from 0, of each formula with no stored value. Calamine reads it as empty."""

    def place(self, origin: str, row: int) -> str:
        return f'{origin}, sheet "{self.name}", row {row:,}'


def open_workbook(file: Path, request: Request) -> RawTable:
    """Open the plan's `sheet`, or else the one visible sheet that has its columns."""
    try:
        if (size := _unzipped_bytes(file)) > MOST_UNZIPPED_BYTES:
            expected, remedy = f"at most {MOST_UNZIPPED_BYTES:,} bytes when unzipped", "Save the sheet as CSV."
            raise DataError.at(request.origin, expected=expected, found=f"{size:,}", remedy=remedy)
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            names = _candidates(workbook, request)
            sheets = [sheet for name in names if (sheet := _sheet(workbook, name, _markup(file, name), request))]
    except (BadZipFile, CalamineError, ElementTree.ParseError, KeyError, OSError, ValueError, zlib.error) as error:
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
    return RawTable(sheet.header, sheet.place(request.origin, sheet.header_row), partial(_select, sheet, request))


def _unzipped_bytes(file: Path) -> int:
    if not is_zipfile(file):
        return file.stat().st_size
    with ZipFile(file) as parts:
        return sum(part.file_size for part in parts.infolist())


def _select(sheet: Sheet, request: Request, places: list[int]) -> Cells:
    def place(row: int) -> str:
        return sheet.place(request.origin, sheet.rows[row][0])

    names = {sheet.first_column + at: name for at, name in zip(places, request.wanted, strict=True)}
    for row, column in [] if request.lenient else sheet.uncalculated:
        if row > sheet.header_row and column in names:
            raise DataError.at(
                f'{sheet.place(request.origin, row)}, column "{names[column]}"',
                expected="a value",
                found="a formula that has never been calculated",
                remedy="Open the workbook in a spreadsheet program and save it, which stores each formula's value.",
            )
    rows = [cells for _, cells in sheet.rows]
    if rows:
        refuse_totals(_as_text(rows[:1] + rows[-FOOTER_ROWS:]), map(_as_text, [rows]), place)
    return replace(cells_of([[row[at] for row in rows] for at in places], place, request), below_header=True)


def _as_text(rows: list[list[object]]) -> pa.Table:
    return pa.table({str(at): text_array(map(spelled, it)) for at, it in enumerate(zip(*rows, strict=True))})


def _markup(file: Path, sheet: str) -> bytes:
    """The XML of a sheet, which only an xlsx file has."""
    if not is_zipfile(file):
        return b""
    with ZipFile(file) as parts:
        if "xl/workbook.xml" not in parts.namelist():
            return b""
        sheets = ElementTree.fromstring(parts.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        ids = [value for it in sheets if it.get("name") == sheet for key, value in it.items() if key.endswith("}id")]
        links = ElementTree.fromstring(parts.read("xl/_rels/workbook.xml.rels"))
        targets = tuple(link.get("Target", "").lstrip("/") for link in links if link.get("Id") in ids)
        return b"".join(parts.read(name) for name in parts.namelist() if name.endswith(targets))


def _refuse_far_cells(markup: bytes, where: str) -> None:
    """Before Calamine makes room for the rectangle, since it ends the process if there is none."""
    last_rows = {cell[1]: cell[2] for cell in _FILLED.finditer(markup)}
    height, width = max(map(int, last_rows.values()), default=0), max(map(_column_number, last_rows), default=0) + 1
    if height * width > MOST_CELLS:
        raise DataError.at(
            where,
            expected=f"at most {MOST_CELLS:,} cells",
            found=f"{height:,} rows of {width:,}",
            remedy="Delete any stray cell far from the table, or save the sheet as CSV.",
        )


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


def _sheet(workbook: CalamineWorkbook, name: str, markup: bytes, request: Request) -> Sheet | None:
    _refuse_far_cells(markup, f'{request.origin}, sheet "{name}"')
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
    below = rows[index + (request.source.header_rows or 1) :]
    formulas = _UNCALCULATED.findall(markup) if b"<f" in markup else []
    uncalculated = [(int(row), _column_number(letters)) for letters, row in formulas]
    return Sheet(name, head[index], rows[index][0], stored.start[1], below, uncalculated)
