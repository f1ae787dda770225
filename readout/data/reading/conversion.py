"""Checks cells against the plan's types and writes the query that converts them. Clean data takes one scan."""

from dataclasses import dataclass, field, replace

from readout.data.reading.cells import Cells, Column, Request, WrongGuessError
from readout.data.reading.numbers import CODE, PLAIN, PLAIN_BUT_OPEN, Spellings, checked_number, survey_spellings
from readout.data.reading.sql import LARGEST_KEY, RESPELLED_TRUTHS, key_of, matches
from readout.data.reading.stored_types import Stored, stored_as, without_codes, without_times
from readout.data.reading.times import checked_time, is_iso, orders_shown, survey_orders
from readout.errors import DataError
from readout.plan.source import ColumnType

# From here on a double skips whole numbers.
_EXACT_BELOW = 2**53
_WHOLE_WITH_POINT = r"(?:0|-?[1-9]\d{0,14})\.0"


@dataclass(frozen=True)
class Conversion:
    values: list[str]
    """SQL over `scan` for each wanted column, and then for the key if one was asked for."""
    scan: str
    rows: int
    costly: bool
    """Whether it works on text in every row, which no later scan should have to repeat."""


@dataclass
class _Reading:
    """What is known of one column. In the prepared scan, c0 is its text, n0 its stored numbers, t0 its stored times."""

    column: Column
    kind: ColumnType
    stored: Stored
    mixed: bool
    clean: bool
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
    def whole(self) -> str:
        return self.column.cell.replace("c", "w")

    @property
    def is_own_key(self) -> bool:
        return self.counts.get("unkeyed") == 0

    @property
    def as_stored(self) -> str | None:
        """SQL for its values over the source's own scan, unless they take work on text."""
        stored = self.stored
        if self.kind == "text":
            return stored.text if self.clean or stored.whole else None
        if self.kind == "time":
            return stored.time
        return _unsigned_zero(stored.number) if stored.number and stored.inexact and not self.clean else stored.number

    @property
    def unparsed(self) -> str:
        """The cells that are stored as text."""
        return f"CASE WHEN {self.number} IS NULL THEN {self.column.cell} END" if self.mixed else self.column.cell


def conversion(cells: Cells, request: Request) -> Conversion:
    scan, readings = _prepared(cells, request)
    rows = _count_all(scan, readings, request)
    for reading in readings:
        _look_closer(reading)
    spellings = [reading.spellings for reading in readings if reading.spellings]
    if cells.guessed_mark and not all(it.stands_alone_with(cells.guessed_mark) for it in spellings):
        raise WrongGuessError
    marks = {mark for it in spellings for mark in it.marks}
    orders = {order for reading in readings for order in orders_shown(reading.orders)}
    values = [_value(reading, marks, orders) for reading in readings]
    as_stored = [reading.as_stored for reading in readings]
    for ids, value in zip(readings, list(values), strict=True):
        if ids.column.name == request.key:
            values.append(ids.whole if ids.is_own_key else key_of(value))
            as_stored.append(ids.stored.whole if ids.is_own_key else None)
    if all(as_stored):
        return Conversion(list(filter(None, as_stored)), cells.scan, rows, costly=False)
    return Conversion(values, scan, rows, costly=True)


def _prepared(cells: Cells, request: Request) -> tuple[str, list[_Reading]]:
    relation = request.connection.sql(cells.scan)
    types = dict(zip(relation.columns, relation.types, strict=True))
    names = {f"c{index}": name for index, name in enumerate(request.wanted)}
    clean = cells.clean
    stored = [stored_as(cell, types[cell], name, request, clean=cell in clean) for cell, name in names.items()]
    views = ["_row"]
    for index, column in enumerate(stored):
        number = column.number or "NULL::DOUBLE"
        if f"n{index}" in types:
            number = f"CASE WHEN {column.text} IS NOT NULL THEN n{index} END"
        views += [f"{column.text} AS c{index}", f"{number} AS n{index}", f"{column.time or 'NULL'} AS t{index}"]
        views += [f"{column.whole} AS w{index}"] if column.whole else []
    prepared = replace(cells, scan=f"SELECT {', '.join(views)} FROM ({cells.scan})")
    return prepared.scan, [
        _Reading(
            Column(request, prepared, name, cell),
            kind=("number" if stored[index].number else "text") if cell in clean else request.wanted[name],
            stored=stored[index],
            mixed=f"n{index}" in types,
            clean=cell in clean,
        )
        for index, (cell, name) in enumerate(names.items())
    ]


def _conditions(reading: _Reading) -> dict[str, str]:
    """The sorts of cell to count. Each column is read at least once, so that damage to a file shows now."""
    cell, number, text = reading.column.cell, reading.number, reading.unparsed
    conditions: dict[str, str] = {}
    if reading.clean:
        return conditions
    if reading.stored.whole and reading.kind == "text":
        return {"unkeyed": f"{number} IS NOT NULL AND ({reading.whole} BETWEEN 0 AND {LARGEST_KEY}) IS NOT TRUE"}
    if reading.stored.number or reading.mixed:
        conditions["infinite"] = f"isinf({number})"
        if reading.kind != "number":
            conditions["numbers"] = f"{number} IS NOT NULL"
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


def _count_all(scan: str, readings: list[_Reading], request: Request) -> int:
    """Fill in each column's counts, and return the number of rows."""
    asked = [(reading, sort, test) for reading in readings for sort, test in _conditions(reading).items()]
    counts = ", ".join([*(f"count_if({test})" for _, _, test in asked), "count(*)"])
    answers = request.connection.execute(f"SELECT {counts} FROM ({scan})").fetchall()[0]
    for (reading, sort, _), count in zip(asked, answers, strict=False):
        reading.counts[sort] = count or 0
    return int(answers[-1])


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
    time = checked_time(column, reading.orders, orders) if reading.orders else f"{column.cell}::TIMESTAMP"
    return without_times(time, column.request)


def _number(reading: _Reading, marks: set[str]) -> str:
    value = reading.number
    if reading.spellings:
        parsed = checked_number(reading.column, reading.unparsed, reading.spellings, marks)
        value = without_codes(f"coalesce({value}, {parsed})" if reading.mixed else parsed, reading.column.request)
    return _unsigned_zero(value)


def _unsigned_zero(number: str) -> str:
    """Adding zero turns -0.0 into 0.0."""
    return f"({number})::DOUBLE + 0"


def _text(reading: _Reading) -> str:
    column, cell = reading.column, reading.column.cell
    if reading.stored.inexact and reading.counts["long"] and not column.request.lenient:
        raise column.fault(
            f"abs({reading.number}) >= {_EXACT_BELOW}",
            expected="a label with all its digits",
            remedy="A floating-point number this long has lost its last digits. Export the column as text.",
        )
    if reading.stored.number or reading.clean:
        return cell
    if reading.counts.get("whole") == reading.counts["filled"] and not reading.mixed:
        # pandas writes ids so once one is missing, and they must still match the same ids in another table.
        return f"left({cell}, -2)"
    return f"CASE WHEN {cell} IN {RESPELLED_TRUTHS} THEN lower({cell}) ELSE {cell} END"
