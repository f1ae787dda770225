"""Finds the header among a table's first rows, and the plan's columns in the header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache

from readout.data.reading.cells import Request
from readout.errors import DataError, ReadoutError, nearest

MOST_TITLE_ROWS = 100
# Enough rows below the lowest possible header to see the table's shape.
HEAD_ROWS = 3 * MOST_TITLE_ROWS

Row = Sequence[str]


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same for "Customer Id", "customer_id" and "customer-ID", but not for "q1_2" and "q12"."""
    words = unicodedata.normalize("NFC", name).casefold().strip()
    return re.sub(r"(?<=\D) | (?=\D)", "", re.sub(r"[\s_]+|(?<=\w)-(?=[^\W\d])", " ", words)) or words


def extent(row: Row) -> int:
    """The number of cells up to the last filled one."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


def names_in(header: Row) -> list[str]:
    return [name.strip() for name in header if name.strip()]


def count_named(row: Row, wanted: Collection[str]) -> int:
    present = set(map(folded, row)) if wanted else set()
    return sum(folded(name) in present for name in wanted)


def header_index(rows: Sequence[Row], wanted: Collection[str]) -> int:
    """The first row with most of the wanted names or, if none has any, the first that spans the table."""
    candidates = rows[: MOST_TITLE_ROWS + 1]
    # A title may be a column's name too, but it stands alone on its row.
    scores = [(count_named(row, wanted), len(names_in(row)) > 1) for row in candidates]
    if max(scores)[0]:
        return scores.index(max(scores))
    extents = Counter(map(extent, rows))
    usual = max(extents, key=lambda width: (extents[width], width))
    spanning = (index for index, row in enumerate(candidates) if extent(row) >= usual and _is_words(row, usual))
    return next(spanning, 0)


def _is_words(row: Row, width: int) -> bool:
    names = names_in(row)
    return 2 * len(names) >= width and 2 * sum(map(_is_figure, names)) < len(names)


def _is_figure(cell: str) -> bool:
    return bool(re.fullmatch(r"[\W\d]*\d[\W\d]*", cell))


def positions(header: Row, request: Request, where: str) -> list[int]:
    """Where each wanted column is. The exact name wins over one that differs in case or spacing."""
    found: list[int] = []
    exact, loose = [cell.strip() for cell in header], list(map(folded, header))
    for name in request.wanted:
        places = [index for index, cell in enumerate(exact) if cell == name.strip()]
        places = places or [index for index, cell in enumerate(loose) if cell == folded(name)]
        if not places:
            raise _missing(name, header, request, where)
        if len(places) > 1:
            raise DataError.at(
                where,
                expected=f'one column named "{name}"',
                found=f"{len(places)}, at positions {' and '.join(str(index + 1) for index in places[:5])}",
                remedy="Rename or remove all but one of them.",
            )
        if places[0] in found:
            other = list(request.wanted)[found.index(places[0])]
            remedy = "Spell each column one way throughout plan.toml."
            raise DataError.at(where, expected=f'columns "{other}" and "{name}"', found="one for both", remedy=remedy)
        found.append(places[0])
    return found


def _missing(name: str, header: Row, request: Request, where: str) -> ReadoutError:
    names = names_in(header)
    advice = nearest(name, names)
    # Without a header the best candidate is a row of data, which must not be listed.
    doubtful = not count_named(header, request.wanted) and any(re.search(r"(?<!\w)\d", cell) for cell in names)
    if (doubtful or len(names) < 2) and not advice.startswith("Did you mean"):
        advice = f"Name the columns in a header row, below at most {MOST_TITLE_ROWS} rows of titles."
    return DataError.at(where, expected=f'a column named "{name}"', found="none", remedy=advice)


def empty(origin: str) -> ReadoutError:
    return DataError.at(origin, expected="a header and rows", found="nothing", remedy="Export the data again.")
