"""Finds the sheet and the header in a workbook, and hands over the wanted cells."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from readout.data.reading.cells import Cells, Request, unreadable
from readout.data.reading.frames import memory_cells, spelled
from readout.data.reading.headers import HEAD_ROWS, count_named, empty, header_index, names_in, positions
from readout.data.reading.totals import is_labelled_total, refuse_totals
from readout.errors import DataError, listed, nearest


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    header_row: int
    rows: list[tuple[int, list[object]]]
    """The filled rows below the header, with the numbers that the spreadsheet shows."""


def workbook_header(file: Path, request: Request) -> list[str]:
    return _chosen_sheet(file, request).header


@contextmanager
def workbook_cells(file: Path, request: Request) -> Iterator[Cells]:
    sheet = _chosen_sheet(file, request)
    where = f'{request.origin}, sheet "{sheet.name}"'
    places = positions(sheet.header, request, f"{where}, row {sheet.header_row:,}")

    def place(row: int) -> str:
        return f"{where}, row {sheet.rows[row][0]:,}"

    totals = [index for index, (_, row) in enumerate(sheet.rows) if is_labelled_total(list(map(spelled, row)))]
    refuse_totals(len(totals), max(totals, default=0), len(sheet.rows), place)
    columns = [[row[position] for _, row in sheet.rows] for position in places]
    with memory_cells(request, columns, len(sheet.rows), place) as cells:
        yield cells


def _chosen_sheet(file: Path, request: Request) -> Sheet:
    try:
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            sheets = [sheet for name in _candidates(workbook, request) if (sheet := _sheet(workbook, name, request))]
    except (CalamineError, OSError, ValueError) as error:
        raise unreadable(request.origin, "a workbook", error) from None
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
    return max(matching or sheets, key=lambda sheet: (count_named(sheet.header, request.wanted), len(sheet.rows)))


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
    return Sheet(name, head[index], rows[index][0], rows[index + 1 :])
