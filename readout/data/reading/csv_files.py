"""Reads CSV and TSV files. Arrow's parser splits every row into cells of text, and parses those that look like numbers.

Whether a column is what it looks like is judged later, by the shapes of its cells.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from readout.data.connection import private_folder
from readout.data.reading.arrays import text_array
from readout.data.reading.headers import HEAD_ROWS, count_named, empty, extent, header_index
from readout.data.reading.lines import LONGEST_LINE, TextFile
from readout.data.reading.request import Cells, RawTable, Request
from readout.data.reading.shapes import Shapes, is_category, shaped, united
from readout.data.reading.totals import FOOTER_ROWS, refuse_totals
from readout.data.reading.working_copy import copy_of_batches
from readout.data.sql import KEY_DIGITS
from readout.errors import DataError
from readout.plan.encoding import line_ends
from readout.record.writing import plain_write_errors
from readout.threads import parallel_map

T = TypeVar("T")

# A tie goes to the earlier one, since commas also turn up within numbers and titles.
SEPARATORS = "\t;|,"
# Arrow takes some kilobytes for each column that it parses.
MOST_FIELDS = 20_000
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n\x80-\U0010ffff])"?[,;\t]*[\r\n]', re.IGNORECASE | re.ASCII)
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_CHUNKS_A_BATCH, _MOST_THREADS = 8, 4
_FIRST_ROWS, _MOST_HEAD_LETTERS = 100, 4 * LONGEST_LINE
_LIKE_A_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:[.,]\d+)?(?:[eE][+-]?\d+)?")
_CATEGORY = pa.dictionary(pa.int32(), pa.string())


class _RaggedError(Exception):
    """A row has another number of cells than the rest."""


@dataclass(frozen=True)
class Record:
    """The text of one row, which spans several lines if a quoted cell does."""

    text: str
    line: int
    end: int
    """The characters up to its end."""
    width: int


class Dialect:
    """A text file as read with one separator."""

    def __init__(self, file: TextFile, separator: str) -> None:
        self.file, self.separator = file, separator
        within_cell = rf"[^{re.escape(separator)}\r\n]"
        self._padded = re.compile(rf'(?<!{within_cell}) *+(?:({_QUOTED}) *+(?!{within_cell})|(".*))', re.DOTALL)
        self._quoted = re.compile(rf"(?<!{within_cell}){_QUOTED}(?!{within_cell})")
        quote = rf'(?:{self._quoted.pattern}|(?<={within_cell})")'  # the second is a letter, as in 5" pipe
        self._record = rf'(?:[^"\r\n]++|{quote})*+(?:\r\n?|\n|\Z)'
        self._blank = re.compile(rf'(?:[\s{re.escape(separator)}]|(?<!")"\s*")*+')

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole records with the number of their first line, checked and with no spaces around their quotes.

        Arrow takes such a quote for a letter, and lets one that is never closed swallow the rest of the file.
        """
        first, rest = 1, ""
        for line, chunk in self.file.chunks():
            first, text = first if rest else line, rest + chunk
            if (end := self._end_of_plain_records(text) if '"' in text else len(text)) is None:
                text = self._padded.sub(r"\1\2", text) if ' "' in text or '" ' in text else text
                end = whole.end() if (whole := re.match(f"(?:{self._record})*+", text)) else 0
            yield first, text[:end]
            # The chunk may merely end within a quoted cell, which the next one closes.
            if rest := text[end:]:
                first += line_ends(text[:end])
            if len(rest) > LONGEST_LINE:
                break
        if rest:
            raise DataError.at(
                self.file.place(first),
                expected="a closing quote at the end of a quoted field",
                found="a quote that is not closed there",
                remedy='Close or remove the quote. Within quotes, write a quote as "".',
            )

    def _end_of_plain_records(self, text: str) -> int | None:
        """Where the last whole record ends, if quotes open and close cells by turns. A doubled one does both."""
        data = np.frombuffer(text.encode(), np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        beside = np.append(data.take(quotes[::2] - 1, mode="clip"), data.take(quotes[1::2] + 1, mode="clip"))
        if beside.tobytes().translate(None, f'"\r\n{self.separator}'.encode()):
            return None
        if len(quotes) % 2 == 0:
            return len(text)
        breaks = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
        outside = breaks[np.searchsorted(quotes, breaks) % 2 == 0]
        return len(text) - len(data[outside[-1] + 1 :].tobytes().decode()) if len(outside) else 0

    def records(self, after: int = 0) -> Iterator[Record]:
        """Each record that is not blank. This is slow, and serves only to find the header and to name a line."""
        offset = 0
        for line, text in self.chunks():
            for match in re.finditer(rf"\s*[\r\n]|{self._record}", text):
                if offset + match.end() > after and not self._blank.fullmatch(match[0]):
                    width = self._quoted.sub("", match[0]).count(self.separator) + 1
                    if width > MOST_FIELDS:
                        expected = f"at most {MOST_FIELDS:,} fields"
                        remedy = "Export only the columns that the study needs."
                        raise DataError.at(self.file.place(line), expected=expected, found=f"{width:,}", remedy=remedy)
                    yield Record(match[0], line, offset + match.end(), width)
                line += line_ends(match[0])
            offset += len(text)

    def parse(self, data: bytes, width: int) -> pa.Table:
        """Records of this width as columns of text, with NULL for an empty cell. Any of another width must be blank."""
        names = [f"f{index}" for index in range(width)]
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "skip" if self._blank.fullmatch(row.text) else "error",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def cells(self, records: Sequence[Record]) -> list[list[str]]:
        """The cells of records that may differ in width."""
        width = max(record.width for record in records)
        padded = "".join(it.text.rstrip("\r\n") + self.separator * (width - it.width) + "\n" for it in records)
        rows = zip(*self.parse(padded.encode(), width).to_pydict().values(), strict=True)
        return [[cell or "" for cell in row[: it.width]] for it, row in zip(records, rows, strict=True)]


def open_csv(path: Path, request: Request) -> RawTable:
    """Find the separator and the header that best fit the plan's column names, or else the file's own shape."""
    file = TextFile(path, request)
    _, start = next(file.chunks(), (1, ""))
    declared = _SEPARATOR_LINE.match(start)
    heads, faults = [], []
    for separator in declared[1] if declared else SEPARATORS:
        dialect, records, size = Dialect(file, separator), list[Record](), 0
        # A wrong separator trips over quotes. With the right one, the fault is reported when the rows are read.
        try:
            for record in islice(dialect.records(declared.end() if declared else 0), HEAD_ROWS):
                records.append(record)
                if (size := size + len(record.text)) > _MOST_HEAD_LETTERS:
                    break
        except DataError as fault:
            faults.append(fault)
        if records:
            heads.append(CsvTable(dialect, records, request))
    best = max(heads, key=CsvTable.fit, default=None)
    if best is None or (faults and len(best.header) == 1 and not count_named(best.header, request.wanted)):
        raise faults[0] if faults else empty(request.origin)
    return RawTable(best.header, file.place(best.header_line), best.select)


class CsvTable:
    """The table that a dialect finds in a file, given its first records."""

    def __init__(self, dialect: Dialect, head: list[Record], request: Request) -> None:
        self.dialect, self.request, self.head = dialect, request, dialect.cells(head)
        index = header_index(self.head, request.wanted)
        self.header, self.header_line = self.head[index], head[index].line
        end = index + (request.source.header_rows or 1)
        self.start, self.named = head[:end][-1].end, extent(self.header)
        # Either the header or the rows may end in empty fields. One row like the header is enough to set the width:
        # the others' spare field may then be a cell that split in two.
        widths = Counter(len(row) for row in self.head[end:] if extent(row) <= self.named <= len(row))
        self.width = widths.most_common(1)[0][0] if widths and len(self.header) not in widths else len(self.header)
        self.first_rows = [row for row in self.head[end : end + _FIRST_ROWS] if len(row) == self.width]

    def fit(self) -> tuple[int, bool, int, bool]:
        """Higher for a likelier separator."""
        width = len(self.header)
        alike = sum(len(row) == width for row in self.head) if width > 1 else 0
        # In a file of one column, a comma is an extra field unless the plan says that it is the decimal mark.
        lone_comma = width == 1 and self.dialect.separator == "," != self.request.source.decimal
        return count_named(self.header, self.request.wanted), width > 1, alike, lone_comma

    def select(self, places: list[int]) -> Cells:
        """Copy these columns to where they can be scanned one by one."""
        types = [self._likely_type(at, name) for at, name in zip(places, self.request.wanted, strict=True)]
        try:
            return self._copied(places, types)
        except pa.ArrowInvalid:  # a cell further down is no number
            return self._copied_as_text(places, types)

    def _likely_type(self, place: int, name: str) -> pa.DataType:
        """How to store a column, to judge by its first rows."""
        request, kind = self.request, self.request.wanted[name]
        cells = {row[place] for row in self.first_rows}.difference(request.missing_cells)
        if kind == "text" and name == request.key and all(re.fullmatch(KEY_DIGITS, it) for it in cells):
            return pa.int64()
        if (kind == "number" or (kind == "auto" and cells)) and all(map(_LIKE_A_NUMBER.fullmatch, cells)):
            return pa.float64()
        return _CATEGORY if kind != "time" and is_category(len(cells), len(self.first_rows)) else pa.string()

    def _copied_as_text(self, places: list[int], types: list[pa.DataType]) -> Cells:
        self.request.cleanup.close()
        return self._copied(places, [it if it == _CATEGORY else pa.string() for it in types])

    def _copied(self, places: list[int], types: list[pa.DataType]) -> Cells:
        request, schema = self.request, pa.schema({f"c{index}": it for index, it in enumerate(types)})
        codes = text_array(filter(None, request.missing_cells)).cast(pa.string())
        kinds = zip(schema.names, request.wanted.values(), strict=True)
        shapes: dict[str, Shapes] = {cell: set() for cell, kind in kinds if kind != "time"}
        ends: list[pa.Table] = []  # the first row, and the last few so far

        def stored(rows: pa.Table) -> tuple[pa.Table, pa.Table, dict[str, Shapes]]:
            columns, found = [], {}
            for place, field in zip(places, schema, strict=True):
                column = rows[place].dictionary_encode() if field.type == _CATEGORY else rows[place]
                if field.name in shapes:
                    column, found[field.name] = shaped(column, codes)
                columns.append(_with_points(column, found[field.name]) if field.type == pa.float64() else column)
            return rows, pa.table(columns, schema=schema), found

        def batches() -> Iterator[pa.RecordBatch]:
            for rows, table, found in self._batches(stored):
                shapes.update({cell: united([shapes[cell], it]) for cell, it in found.items()})
                ends[:] = *(ends[:1] or [rows[:1]]), pa.concat_tables([*ends[1:], rows])[-FOOTER_ROWS:]
                yield from table.to_batches()

        with plain_write_errors(private_folder(request.connection)):
            scan = copy_of_batches(request, batches(), schema)
        if ends:
            refuse_totals(pa.concat_tables(ends), self._batches(lambda rows: rows), self.place)
        point_is_usual = self.dialect.separator == ","  # where commas are decimal marks, they are not separators
        as_text = partial(self._copied_as_text, places, types)
        return Cells(scan, self.place, point_is_usual, below_header=True, shapes=shapes, as_text=as_text)

    def place(self, row: int) -> str:
        return self.dialect.file.place(next(islice(self.dialect.records(self.start), row, None)).line)

    def _batches(self, function: Callable[[pa.Table], T]) -> Iterator[T]:
        """The function of the filled rows below the header, a few megabytes at a time and on several threads."""

        def parsed(data: bytes) -> list[T]:
            try:
                rows = self.dialect.parse(data or b"\n", self.width)
            except pa.ArrowInvalid:
                raise _RaggedError from None
            if any(pc.any(_filled(column)).as_py() for column in rows.columns[self.named :]):
                raise _RaggedError
            return [function(rows)] if len(rows := _without_blank_rows(rows)) else []

        body = self._body()
        batches = map(b"".join, iter(lambda: list(islice(body, _CHUNKS_A_BATCH)), []))
        try:
            yield from chain.from_iterable(parallel_map(parsed, batches, _MOST_THREADS))
        except _RaggedError:
            raise self._ragged_row() from None

    def _body(self) -> Iterator[bytes]:
        skipped = 0
        for _, text in self.dialect.chunks():
            yield text[max(self.start - skipped, 0) :].encode()
            skipped += len(text)

    def _ragged_row(self) -> Exception:
        for record in self.dialect.records(self.start):
            expected, found = self.width, record.width
            if found == expected > self.named:
                expected, found = self.named, max(extent(*self.dialect.cells([record])), self.named)
            if found != expected:
                return DataError.at(
                    self.dialect.file.place(record.line),
                    expected=f"{expected:,} fields",
                    found=f"{found:,}",
                    remedy="Give the row one field for each column, with double quotes around any that holds the "
                    "separator. Delete the line if it is not data.",
                )
        return self.request.unreadable("a text file", pa.ArrowInvalid())


def _with_points(column: pa.ChunkedArray, shapes: Shapes) -> pa.ChunkedArray:
    """With a point for each comma."""
    return pc.replace_substring(column, ",", ".") if any("," in it for it in shapes or ()) else column


def _filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_kleene(column.is_valid(), pc.binary_length(pc.utf8_trim_whitespace(column)).cast(pa.bool_()))


def _without_blank_rows(rows: pa.Table) -> pa.Table:
    for filled in accumulate(map(_filled, rows.columns), pc.or_):
        if pc.all(filled).as_py():
            return rows
    return rows.filter(filled)
