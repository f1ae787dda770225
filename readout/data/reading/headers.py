"""Finds the header among a table's first rows, and the plan's columns in the header."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

from readout.data.reading.request import ColumnMissingError, RawTable
from readout.errors import DataError, ReadoutError, nearest

MOST_TITLE_ROWS = 100
# Enough rows below the lowest possible header to see the table's shape.
HEAD_ROWS = 3 * MOST_TITLE_ROWS

Row = Sequence[str]


@lru_cache(maxsize=4096)
def normalized(name: str) -> str:
    """A name's normal form: the same for "Customer Id" and "customer_id", but not for "q1_2" and "q12"."""
    words = unicodedata.normalize("NFC", name).casefold().strip()
    return re.sub(r"(?<=\D) | (?=\D)", "", re.sub(r"[\s_]+|(?<=\w)-(?=[^\W\d])", " ", words)) or words


def extent(row: Row) -> int:
    """The number of cells up to the last filled one."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


def names_in(header: Row) -> list[str]:
    """The filled cells of a header."""
    return [name.strip() for name in header if name.strip()]


def count_named(row: Row, wanted: Collection[str]) -> int:
    """How many of the wanted names the row holds."""
    present = set(map(normalized, row)) if wanted else set()
    return sum(normalized(name) in present for name in wanted)


def header_index(rows: Sequence[Row], wanted: Collection[str]) -> int:
    """The first row with most of the wanted names or, if none has any, the first that spans the table."""
    candidates, scores = rows[: MOST_TITLE_ROWS + 1], []
    for row in candidates:
        # A title may be a column's name too, but it stands alone on its row.
        scores.append((count_named(row, wanted), len(names_in(row)) > 1))
        if scores[-1] == (len(wanted), True):
            break
    if max(scores)[0]:
        return scores.index(max(scores))
    extents = Counter(map(extent, rows))
    usual = max(extents, key=lambda width: (extents[width], width))
    spanning = (index for index, row in enumerate(candidates) if extent(row) >= usual and _is_words(row, usual))
    return next(spanning, 0)


def _is_words(row: Row, width: int) -> bool:
    names = names_in(row)
    figures = [name for name in names if re.fullmatch(r"[\W\d]*\d[\W\d]*", name)]
    return 2 * len(names) >= width and 2 * len(figures) < len(names)


def positions(table: RawTable, wanted: Sequence[str]) -> list[int]:
    """Where each wanted column is. The exact name wins over one that differs in case or spacing."""
    exact, loose, found = defaultdict(list), defaultdict(list), dict[int, str]()
    for index, cell in enumerate(table.header):
        exact[cell.strip()].append(index)
        loose[normalized(cell)].append(index)
    for name in wanted:
        places = exact[name.strip()] or loose[normalized(name)]
        if not places:
            raise _missing(name, table, wanted)
        if len(places) > 1:
            raise DataError.at(
                table.where,
                expected=f'one column named "{name}"',
                found=f"{len(places)}, at positions {' and '.join(str(index + 1) for index in places[:5])}",
                remedy="Rename or remove all but one of them.",
            )
        if other := found.get(places[0]):
            expected, remedy = f'columns "{other}" and "{name}"', "Spell each column one way throughout plan.toml."
            raise DataError.at(table.where, expected=expected, found="one for both", remedy=remedy)
        found[places[0]] = name
    return list(found)


def _missing(name: str, table: RawTable, wanted: Sequence[str]) -> ReadoutError:
    names = names_in(table.header)
    advice = nearest(name, names)
    # Without a header the best candidate is a row of data, which must not be listed.
    doubtful = not count_named(names, wanted) and any(re.search(r"(?<!\w)\d", cell) for cell in names)
    if (doubtful or len(names) < 2) and not advice.startswith("Did you mean"):
        advice = f"Name the columns in a header row, below at most {MOST_TITLE_ROWS} rows of titles."
    return ColumnMissingError.of(name, table.where, advice)


def empty(origin: str) -> ReadoutError:
    return DataError.at(origin, expected="a header and rows", found="nothing", remedy="Export the data again.")
