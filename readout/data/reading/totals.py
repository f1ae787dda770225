"""Refuses the row of totals that a spreadsheet or a report adds to a table."""

import re
from collections.abc import Callable, Sequence

from readout.errors import DataError

# Rows are searched as their cells joined by this character, in DuckDB or in Python.
JOINT = "\x1f"
LABEL = r" *(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale)(?: *\([^\x1f]*\))? *:? *"
# The label opens the row, or the row has a gap, as a unit's row seldom has.
TOTALS_ROW = rf"(?i)^{LABEL}\x1f|^\x1f(?:.*\x1f)?{LABEL}(?:\x1f|$)|\x1f{LABEL}\x1f(?:.*\x1f)?(?:\x1f|$)"
_FOOTER_ROWS = 3
_totals_row = re.compile(TOTALS_ROW)


def is_labelled_total(row: Sequence[str]) -> bool:
    return bool(_totals_row.search(JOINT.join(row)))


def refuse_totals(labelled: int, last_labelled: int, rows: int, place: Callable[[int], str]) -> None:
    """A label that many rows carry, or one in the middle of the table, is a category."""
    at_an_end = last_labelled == 0 or last_labelled >= rows - _FOOTER_ROWS
    if at_an_end and 0 < labelled <= max(1, rows // 100):
        raise DataError.at(
            place(last_labelled),
            expected="a row of data",
            found="a row of totals",
            remedy="Delete the row: it would count as one more unit.",
        )
