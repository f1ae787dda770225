"""Checks cells against the plan's types and writes the query that converts them. Clean data takes one scan."""

from dataclasses import dataclass, field, replace

from readout.data.reading.cells import Cells, Column, Request
from readout.data.reading.numbers import CODE, PLAIN, PLAIN_BUT_OPEN, Spellings, checked_number, survey_spellings
from readout.data.reading.sql import LARGEST_KEY, identifier, key_of, matches
from readout.data.reading.stored_types import Stored, stored_as, without_codes
from readout.data.reading.times import checked_time, is_iso, orders_shown, survey_orders
from readout.errors import DataError
from readout.plan.source import ColumnType

# From here on a double skips whole numbers.
_EXACT_BELOW = 2**53
_WHOLE_WITH_POINT = r"(?:0|-?[1-9]\d{0,14})\.0"


@dataclass
class _Reading:
    """What is known of one column. In the prepared scan, c0 is its text, n0 its stored numbers, t0 its stored times."""

    column: Column
    kind: ColumnType
    stored: Stored
    mixed: bool
    tidy: bool
    counts: dict[str, int] = field(default_factory=dict)
    spellings: Spellings | None = None
    orders: dict[str, int] = field(default_factory=dict)

    @property
    def number(self) -> str:
        return self.column.cell.replace("c", "n")

    @property
    def time(self) -> str:
        return self.column.cell.replace("c", "t")

    @property
    def unparsed(self) -> str:
        """The cells that are stored as text."""
        return f"CASE WHEN {self.number} IS NULL THEN {self.column.cell} END" if self.mixed else self.column.cell


def typed_query(cells: Cells, request: Request) -> str:
    scan, readings = _prepared(cells, request)
    _count_all(scan, readings, request)
    for reading in readings:
        _look_closer(reading)
    marks = {mark for reading in readings if reading.spellings for mark in reading.spellings.marks}
    orders = {order for reading in readings for order in orders_shown(reading.orders)}
    values = {reading.column.name: _value(reading, marks, orders) for reading in readings}
    keys = [f"{_key(it, values[it.column.name])} AS _key" for it in readings if it.column.name == request.key]
    named = [f"{value} AS {identifier(name)}" for name, value in values.items()]
    return f"SELECT {', '.join([*named, '_row::BIGINT AS _row', *keys])} FROM ({scan})"


def _key(reading: _Reading, text: str) -> str:
    """Stored integers are spared the round trip through text."""
    whole = reading.column.cell.replace("c", "w")
    return whole if reading.stored.whole and not reading.counts["unkeyed"] else key_of(text)


def _prepared(cells: Cells, request: Request) -> tuple[str, list[_Reading]]:
    relation = request.connection.sql(cells.scan)
    types = dict(zip(relation.columns, relation.types, strict=True))
    names = {f"c{index}": name for index, name in enumerate(request.wanted)}
    stored = [Stored(it) if it in cells.tidy else stored_as(it, types[it], name, request) for it, name in names.items()]
    views = ["_row"]
    for index, column in enumerate(stored):
        number = column.number or "NULL::DOUBLE"
        if f"n{index}" in types:
            number = f"CASE WHEN {column.text} IS NOT NULL THEN n{index} END"
        views += [f"{column.text} AS c{index}", f"{number} AS n{index}", f"{column.time or 'NULL'} AS t{index}"]
        views += [f"try_cast(cells.c{index} AS BIGINT) AS w{index}"] if column.whole else []
    prepared = replace(cells, scan=f"SELECT {', '.join(views)} FROM ({cells.scan}) AS cells")
    return prepared.scan, [
        _Reading(
            Column(request, prepared, name, cell),
            kind="text" if cell in cells.tidy else request.wanted[name],
            stored=stored[index],
            mixed=f"n{index}" in types,
            tidy=cell in cells.tidy,
        )
        for index, (cell, name) in enumerate(names.items())
    ]


def _conditions(reading: _Reading) -> dict[str, str]:
    """The sorts of cell to count. Each column is read at least once, so that damage to a file shows now."""
    cell, number, text = reading.column.cell, reading.number, reading.unparsed
    conditions: dict[str, str] = {}
    if reading.tidy or cell in reading.column.cells.finite:
        return conditions
    if reading.stored.whole and reading.kind == "text":
        whole = cell.replace("c", "w")
        return {"unkeyed": f"{number} IS NOT NULL AND ({whole} BETWEEN 0 AND {LARGEST_KEY}) IS NOT TRUE"}
    if reading.stored.number or reading.mixed:
        conditions["numbers"] = f"{number} IS NOT NULL"
        conditions["infinite"] = f"isinf({number})"
        conditions["long"] = f"abs({number}) >= {_EXACT_BELOW}"
    if reading.stored.time:
        conditions["infinite"] = f"isinf({reading.time})"
    if reading.kind == "time":
        if not reading.stored.time:
            conditions["odd"] = f"{cell} IS NOT NULL AND NOT {is_iso(cell)}"
    elif not reading.stored.number:
        conditions["filled"] = f"{text} IS NOT NULL"
        if reading.kind == "text":
            conditions["whole"] = matches(text, _WHOLE_WITH_POINT)
        else:
            conditions["plain"] = matches(text, PLAIN)
            conditions["pointed"] = f"contains({text}, '.')"
            conditions["open"] = matches(text, PLAIN_BUT_OPEN)
        if reading.kind == "auto":
            conditions["codes"] = matches(text, CODE)
    return conditions


def _count_all(scan: str, readings: list[_Reading], request: Request) -> None:
    asked = [(reading, sort, test) for reading in readings for sort, test in _conditions(reading).items()]
    counts = ", ".join([*(f"count_if({test})" for _, _, test in asked), "count(*)"])
    answers = request.connection.execute(f"SELECT {counts} FROM ({scan})").fetchall()[0]
    for (reading, sort, _), count in zip(asked, answers, strict=False):
        reading.counts[sort] = count or 0


def _look_closer(reading: _Reading) -> None:
    """Survey a column that is not plain, and settle what an "auto" column is."""
    counts = reading.counts
    if counts.get("odd"):
        reading.orders = survey_orders(reading.column)
    if "plain" in counts:
        if counts["plain"] == counts["filled"]:
            reading.spellings = Spellings(counts["filled"], counts["pointed"] - counts["open"], 0, counts["open"])
        else:
            reading.spellings = survey_spellings(reading.column, reading.unparsed)
    if reading.kind == "auto":
        reading.kind = "number" if _holds_numbers(reading) else "text"
    if reading.kind == "text":
        reading.spellings = None


def _holds_numbers(reading: _Reading) -> bool:
    counts, spellings = reading.counts, reading.spellings
    if spellings is None:
        return reading.stored.inexact or not counts["long"]
    if not spellings.words:
        return not counts["codes"] or counts["pointed"] > 0
    words = spellings.words + spellings.yes_or_no
    numbers = counts.get("numbers", 0) + spellings.filled - words
    return numbers > words or (numbers > 0 and words == spellings.stand_ins)


def _value(reading: _Reading, marks: set[str], orders: set[str]) -> str:
    column = reading.column
    try:
        if reading.counts.get("infinite"):
            stored = reading.time if reading.stored.time else reading.number
            raise column.fault(f"isinf({stored})", expected="a finite value", remedy=column.fix_or_declare_missing)
        if reading.kind == "number":
            return _number(reading, marks)
    except DataError:
        if not (column.request.lenient and column.request.wanted[column.name] in ("auto", "text")):
            raise
        return _text(reading)
    if reading.kind == "text":
        return _text(reading)
    if reading.stored.time:
        return reading.time
    return checked_time(column, reading.orders, orders) if reading.orders else f"{column.cell}::TIMESTAMP"


def _number(reading: _Reading, marks: set[str]) -> str:
    value = reading.number
    if reading.spellings:
        parsed = checked_number(reading.column, reading.unparsed, reading.spellings, marks)
        value = without_codes(f"coalesce({value}, {parsed})" if reading.mixed else parsed, reading.column.request)
    # Adding zero turns -0.0 into 0.0.
    return f"({value})::DOUBLE + 0"


def _text(reading: _Reading) -> str:
    column, cell = reading.column, reading.column.cell
    if reading.stored.inexact and reading.counts["long"] and not column.request.lenient:
        raise column.fault(
            f"abs({reading.number}) >= {_EXACT_BELOW}",
            expected="a label with all its digits",
            remedy="A floating-point number this long has lost its last digits. Export the column as text.",
        )
    if reading.stored.number or reading.tidy:
        return cell
    if reading.counts.get("whole") == reading.counts["filled"] and not reading.mixed:
        # pandas writes ids so once one is missing, and they must still match the same ids in another table.
        return f"left({cell}, -2)"
    return f"CASE WHEN {cell} IN ('TRUE', 'True', 'FALSE', 'False') THEN lower({cell}) ELSE {cell} END"
