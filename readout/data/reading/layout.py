"""The separator, header and rows of a text file, with the line on which each row starts."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from readout.data.reading.decoding import LONGEST_LINE, Utf8File
from readout.data.reading.headers import HEAD_ROWS, count_named, empty, extent, header_index
from readout.errors import DataError, ReadoutError

# A tie goes to the earlier one, since commas also turn up within numbers and titles.
SEPARATORS = "\t;|,"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*[\r\n]+', re.IGNORECASE)

Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    file: Utf8File
    origin: str
    separator: str
    header: list[str]
    header_line: int
    width: int
    """The fields in each row. It differs from the header's if only one of the two ends in empty fields."""

    def rows(self) -> Iterator[Record]:
        named = extent(self.header)
        for line, row in _records(self.file, self.separator, self.origin):
            if line <= self.header_line:
                continue
            if len(row) != self.width or (self.width > named and extent(row) > named):
                raise DataError.at(
                    f"{self.origin}, line {line:,}",
                    expected=f"{self.width if len(row) != self.width else named:,} fields",
                    found=f"{len(row) if len(row) != self.width else extent(row):,}",
                    remedy="Give the row one field for each column, with double quotes around any that holds the "
                    "separator. Delete the line if it is not data.",
                )
            yield line, row

    def place(self, row: int) -> str:
        line, _ = next(islice(self.rows(), row, None))
        return f"{self.origin}, line {line:,}"


def find_layout(file: Utf8File, origin: str, wanted: Collection[str], decimal: str | None) -> Layout:
    with file.text() as text:
        declared = _SEPARATOR_LINE.fullmatch(text.readline(100))
    heads, faults = {}, []
    for separator in declared[1] if declared else SEPARATORS:
        head: list[Record] = []
        # A wrong separator trips over quotes. With the right one, the fault is reported when the rows are read.
        try:
            head.extend(islice(_records(file, separator, origin), bool(declared), HEAD_ROWS))
        except DataError as fault:
            faults.append(fault)
        if head:
            heads[separator] = head
    if not heads:
        raise faults[0] if faults else empty(origin)

    def fitness(separator: str) -> tuple[int, bool, int, bool]:
        rows = [row for _, row in heads[separator]]
        header = rows[header_index(rows, wanted)]
        alike = sum(len(row) == len(header) for row in rows) if len(header) > 1 else 0
        # In a file of one column, a comma is an extra field unless the plan says that it is the decimal mark.
        lone_comma = len(header) == 1 and separator == "," != decimal
        return count_named(header, wanted), len(header) > 1, alike, lone_comma

    separator = max(heads, key=fitness)
    rows = [row for _, row in heads[separator]]
    index = header_index(rows, wanted)
    line, header = heads[separator][index]
    if faults and len(header) == 1 and not count_named(header, wanted):
        # The real header lies at or beyond the fault.
        raise faults[0]
    return Layout(file, origin, separator, header, line, _width(header, rows[index + 1 :]))


def _width(header: list[str], rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if extent(row) <= extent(header) <= len(row))
    # One row like the header is enough: the others' spare field may then be a cell that split in two.
    return len(header) if not widths or len(header) in widths else widths.most_common(1)[0][0]


def _records(file: Utf8File, separator: str, origin: str) -> Iterator[Record]:
    """Every row that is not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(_lines(file, separator, origin), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise _broken_quote(f"{origin}, line {line:,}") from None


def _lines(file: Utf8File, separator: str, origin: str) -> Iterator[str]:
    mark = re.escape(separator)
    space_after_quotes = re.compile(rf'((?:^|{mark}) *+"(?:[^"]++|"")*+") *+(?={mark}|[\r\n]|$)')
    with file.text() as text:
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), start=1):
            if len(line) > LONGEST_LINE:
                raise DataError.at(
                    f"{origin}, line {number:,}",
                    expected=f"at most {LONGEST_LINE:,} characters on a line",
                    found="more",
                    remedy="Check that this is a table with one row to a line, or save it as Parquet.",
                )
            yield space_after_quotes.sub(r"\1", line) if '" ' in line else line


def _broken_quote(where: str) -> ReadoutError:
    return DataError.at(
        where,
        expected="a closing quote at the end of a quoted field",
        found="a quote that is not closed there",
        remedy='Close or remove the quote. Within quotes, write a quote as "".',
    )
