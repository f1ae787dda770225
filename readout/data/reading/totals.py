"""Refuses the row of totals that a spreadsheet or a report adds to a table."""

from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from readout.data.reading.arrays import text_array
from readout.errors import DataError

FOOTER_ROWS = 3
_LABEL = r" *(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale)(?: *\([^\x1f]*\))? *:? *"
# Of cells joined by \x1f. The label opens the row, or the row has a gap, as a unit's row seldom has.
_TOTALS_ROW = rf"(?i)^{_LABEL}\x1f|^\x1f(?:.*\x1f)?{_LABEL}(?:\x1f|$)|\x1f{_LABEL}\x1f(?:.*\x1f)?(?:\x1f|$)"


def _is_labelled(rows: pa.Table) -> pa.ChunkedArray:
    """For each row of a table of text, whether it is labelled as a total."""
    between = text_array(["\x1f"]).cast(rows.schema[0].type)[0]
    joined = pc.binary_join_element_wise(*rows.columns, between, null_handling="replace")
    return pc.match_substring_regex(joined, _TOTALS_ROW)


def refuse_totals(ends: pa.Table, batches: Iterable[pa.Table], place: Callable[[int], str]) -> None:
    """Refuse a labelled row at the top or foot. A label that many rows carry, or one in the middle, is a category.

    `batches` has all the rows, and is read only if there is a label among `ends`, the first and the last FOOTER_ROWS.
    """
    if not pc.any(_is_labelled(ends)).as_py():
        return
    flags = pa.chunked_array([chunk for batch in batches for chunk in _is_labelled(batch).chunks], pa.bool_())
    if pc.sum(flags).as_py() <= max(1, len(flags) // 100):
        last = pc.indices_nonzero(flags)[-1].as_py()
        if last == 0 or last >= len(flags) - FOOTER_ROWS:
            remedy = "Delete the row: it would count as one more unit."
            raise DataError.at(place(last), expected="a row of data", found="a row of totals", remedy=remedy)
