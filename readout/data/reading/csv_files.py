"""Reads CSV and TSV files. Arrow's parser splits every row into cells, and keeps each cell as text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyarrow.parquet import ParquetWriter

from readout.data.reading.column import missing_cells
from readout.data.reading.headers import HEAD_ROWS, count_named, empty, extent, header_index
from readout.data.reading.lines import LONGEST_LINE, TextFile
from readout.data.reading.request import Cells, RawTable, Request
from readout.data.reading.shapes import MOST_SHAPES, shapes_of
from readout.data.reading.totals import FOOTER_ROWS, is_labelled_total, refuse_totals
from readout.data.reading.working_copy import MOST_ROWS_A_GROUP, private_file, scan_of
from readout.errors import DataError
from readout.plan.encoding import line_ends
from readout.record.writing import plain_write_errors

# A tie goes to the earlier one, since commas also turn up within numbers and titles.
SEPARATORS = "\t;|,"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*[\r\n]', re.IGNORECASE)
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_CHUNKS_A_BATCH = 8
_WRITING = {"compression": "none", "write_statistics": False, "dictionary_pagesize_limit": 4096}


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
        self._well_quoted = re.compile(rf'(?:[^"]*+{quote})*+[^"]*+')
        self._record = rf'(?:[^"\r\n]++|{quote})*+(?:\r\n?|\n|\Z)'
        self._blank = re.compile(rf'(?:[\s{re.escape(separator)}]|(?<!")"\s*")*+')

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole records with the number of their first line, checked and with no spaces around their quotes.

        Arrow takes such a quote for a letter, and lets one that is never closed swallow the rest of the file.
        """
        first, rest = 1, ""
        for line, chunk in self.file.chunks():
            first, text = first if rest else line, rest + chunk
            if '"' in text and " " in text and (' "' in text or '" ' in text):
                text = self._padded.sub(r"\1\2", text)
            end = len(text)
            if '"' in text and not self._well_quoted.fullmatch(text):
                # The chunk may merely end within a quoted cell, which the next one closes.
                end = whole.end() if (whole := re.match(f"(?:{self._record})*+", text)) else 0
            yield first, text[:end]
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

    def records(self, after: int = 0) -> Iterator[Record]:
        """Each record that is not blank. This is slow, and serves only to find the header and to name a line."""
        offset = 0
        for line, text in self.chunks():
            for match in re.finditer(rf"\s*[\r\n]|{self._record}", text):
                if offset + match.end() > after and not self._blank.fullmatch(match[0]):
                    width = self._quoted.sub("", match[0]).count(self.separator) + 1
                    yield Record(match[0], line, offset + match.end(), width)
                line += line_ends(match[0])
            offset += len(text)

    def parse(self, text: str, width: int) -> pa.Table:
        """Records of this width as columns of text. A record of another width raises ArrowInvalid, unless blank."""
        names, data = [f"f{index}" for index in range(width)], text.encode()
        longest_record = 2 * LONGEST_LINE + len(data) - len(text)  # in bytes, which one of Arrow's blocks must hold
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=longest_record),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values='"' in text,
                invalid_row_handler=lambda row: "skip" if self._blank.fullmatch(row.text) else "error",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    def cells(self, records: Sequence[Record]) -> list[list[str]]:
        """The cells of records that may differ in width."""
        texts = defaultdict(list)
        for record in records:
            texts[record.width].append(record.text)
        rows = {
            width: zip(*self.parse("".join(it), width).to_pydict().values(), strict=True) for width, it in texts.items()
        }
        return [list(next(rows[record.width])) for record in records]


def open_csv(path: Path, request: Request) -> RawTable:
    """Find the separator and the header that best fit the plan's column names, or else the file's own shape."""
    file = TextFile(path, request)
    _, start = next(file.chunks(), (1, ""))
    declared = _SEPARATOR_LINE.match(start)
    heads, faults = [], []
    for separator in declared[1] if declared else SEPARATORS:
        dialect, records = Dialect(file, separator), list[Record]()
        # A wrong separator trips over quotes. With the right one, the fault is reported when the rows are read.
        try:
            records.extend(islice(dialect.records(declared.end() if declared else 0), HEAD_ROWS))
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

    def fit(self) -> tuple[int, bool, int, bool]:
        """Higher for a likelier separator."""
        width = len(self.header)
        alike = sum(len(row) == width for row in self.head) if width > 1 else 0
        # In a file of one column, a comma is an extra field unless the plan says that it is the decimal mark.
        lone_comma = width == 1 and self.dialect.separator == "," != self.request.source.decimal
        return count_named(self.header, self.request.wanted), width > 1, alike, lone_comma

    def select(self, places: list[int]) -> Cells:
        """Copy the text of these columns to a private file, in which it can be scanned column by column."""
        copy, discard = private_file(self.request.connection)
        self.request.cleanup.callback(discard)
        schema = pa.schema({f"c{index}": pa.string() for index in range(len(places))})
        kinds = zip(schema.names, self.request.wanted.values(), strict=True)
        shapes = {cell: set[str]() for cell, kind in kinds if kind != "time"}
        ends: list[bool] = []  # whether the first row and the last few are labelled as totals
        with plain_write_errors(copy.parent), ParquetWriter(copy, schema, **_WRITING) as writer:
            for batch in _one_ahead(self._batches()):
                wanted = batch.select(places).rename_columns(schema.names)
                writer.write_table(wanted, row_group_size=MOST_ROWS_A_GROUP)
                for cell, seen in shapes.items():
                    seen.update(shapes_of(wanted[cell], missing_cells(self.request))[: MOST_SHAPES + 1].to_pylist())
                shapes = {cell: seen for cell, seen in shapes.items() if len(seen) <= MOST_SHAPES}
                ends = ends or is_labelled_total(batch[:1]).to_pylist()
                ends += is_labelled_total(batch[-FOOTER_ROWS:]).to_pylist()
        if any(ends[:1] + ends[-FOOTER_ROWS:]):
            refuse_totals(self._batches(), self.place)
        point_is_usual = self.dialect.separator == ","  # where commas are decimal marks, they are not separators
        return Cells(scan_of(copy), self.place, point_is_usual, below_header=True, shapes=shapes)

    def place(self, row: int) -> str:
        return self.dialect.file.place(next(islice(self.dialect.records(self.start), row, None)).line)

    def _batches(self) -> Iterator[pa.Table]:
        """The filled rows below the header, a few megabytes at a time."""
        chunks, skipped = self.dialect.chunks(), 0
        while texts := [text for _, text in islice(chunks, _CHUNKS_A_BATCH)]:
            text = "".join(texts)
            body, skipped = text[max(self.start - skipped, 0) :], skipped + len(text)
            try:
                batch = self.dialect.parse(body or "\n", self.width)
            except pa.ArrowInvalid:
                raise self._ragged_row() from None
            if any(pc.any(_filled(column)).as_py() for column in batch.columns[self.named :]):
                raise self._ragged_row()
            if len(batch := _without_blank_rows(batch)):
                yield batch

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


def _one_ahead(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Each batch is parsed on another thread while the one before it is written."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "")


def _without_blank_rows(batch: pa.Table) -> pa.Table:
    filled = False
    for column in batch.columns:
        filled = pc.or_(filled, _filled(column))
        if pc.all(filled).as_py():
            return batch
    return batch.filter(filled)
