"""The spellings of a time, and whether a column puts the day or the month first."""

from readout.data.clocks import Clock, Written
from readout.data.reading.column import Column
from readout.data.sql import let, literal, matches

# What DuckDB's cast reads rightly. It drops an offset, and takes 01-02-03 for the year 1.
_ISO = r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?)?"
_PARTS = ["a", "b", "c", "hour", "minute", "second", "fraction", "half", "sign", "zone_hours", "zone_minutes"]
_SPELLING = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})"
    r"(?:(?:t|,? +| at )(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
    r" ?(?:z|utc|gmt)?(?:([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)?)?$"
)
_UNIX = "1[0-9]{9}([0-9]{3}){0,2}"
_OFFSET = r".*\d:\d\d(?:[:.,]\d+)*\p{Z}?(?:[ap]m)?\p{Z}?"
_IN_UTC = rf"(?i){_UNIX}|{_OFFSET}(?:z|utc|gmt|(?:utc|gmt)?[+-]00?(?::?00)?)"
_ZONED = rf"{_IN_UTC}|{_OFFSET}(?:z|utc|gmt)?[+-][\d:]+"
_SERIAL = r"[2-6]\d{4}(?:[.,]\d+)?"
_MONTHS = "january february march april may june july august september october november december"
_ORDERS = ("day-first", "month-first")


def is_iso(text: str) -> str:
    """SQL for whether a cell is a valid ISO time that DuckDB's own cast reads rightly."""
    return f"({matches(text, _ISO)} AND TRY_CAST({text} AS TIMESTAMP) IS NOT NULL)"


def _month(part: str) -> str:
    named = " ".join(
        f"WHEN starts_with('{name}', {part}) THEN '{number}'" for number, name in enumerate(_MONTHS.split(), 1)
    )
    return f"CASE WHEN {part} < 'a' THEN {part} {named} END"


def _time_from(text: str, order: str, *, short_years: bool) -> str:
    """SQL for a cell's time in UTC, or NULL."""
    day, month = ("p.a", "p.b") if order == "day-first" else ("p.b", "p.a")
    year = "CASE WHEN len(p.c) = 4 THEN p.c"
    if short_years:
        year += " WHEN len(p.c) = 2 THEN CASE WHEN p.c < '69' THEN '20' ELSE '19' END || p.c"
    date = f"""CASE
        WHEN {matches("p.a", "[0-9]{4}")} THEN p.a || '-' || {_month("p.b")} || '-' || p.c
        ELSE {year} END || '-' || CASE
            WHEN p.a >= 'a' THEN {_month("p.a")} || '-' || p.b
            WHEN p.b >= 'a' THEN {_month("p.b")} || '-' || p.a
            ELSE {month} || '-' || {day} END END"""
    hour = """CASE WHEN p.half = '' THEN ('0' || p.hour)::INT
        WHEN ('0' || p.hour)::INT BETWEEN 1 AND 12 THEN ('0' || p.hour)::INT % 12 + 12 * (p.half = 'pm')::INT END"""
    clock = f"{hour} || ':' || lpad(p.minute, 2, '0') || ':' || lpad(p.second, 2, '0') || '.' || p.fraction || '0'"
    offset = "(p.sign || '1')::INT * (60 * ('0' || p.zone_hours)::INT + ('0' || p.zone_minutes)::INT)"
    spaced = rf"lower(regexp_replace({text}, '\p{{Z}}', ' ', 'g'))"
    spelled = let(
        "p",
        f"regexp_extract({spaced}, {literal(_SPELLING)}, {_PARTS})",
        f"TRY_CAST({date} || ' ' || {clock} AS TIMESTAMP) - to_minutes({offset})",
    )
    return f"""CASE
        WHEN {matches(text, "(19|20)[0-9]{6}")} THEN try_strptime({text}, '%Y%m%d')
        WHEN {matches(text, _UNIX)} THEN make_timestamp(rpad({text}, 16, '0')::BIGINT)
        ELSE {spelled} END"""


def _readings(text: str, column: Column) -> list[str]:
    # Without `dates`, 01/02/03 could also put the year first.
    return [_time_from(text, order, short_years=column.request.source.dates is not None) for order in _ORDERS]


def survey(column: Column) -> None:
    """In a column that is not all ISO times, count the cells that can be read in one order, in both, or in neither."""
    if column.found["other"]:
        sorts = {
            "other": "true",
            "serial": matches("cell", _SERIAL),  # a spreadsheet's count of days, which starts in 1900 or in 1904
            "neither": "d IS NULL AND m IS NULL",
            "day-first": "d IS NOT NULL AND m IS NULL",
            "month-first": "d IS NULL AND m IS NOT NULL",
            "either": "d != m",
            "local": f"NOT {matches('cell', _ZONED)}",
            "utc": matches("cell", _IN_UTC),
            "offset": f"{matches('cell', _ZONED)} AND NOT {matches('cell', _IN_UTC)}",
        }
        day_first, month_first = _readings("cell", column)
        column.found = column.count(column.text, sorts, f"{day_first} AS d, {month_first} AS m")


def written(column: Column) -> Written | None:
    if column.time:
        return "utc" if column.zoned or column.cell in column.cells.instants else "local"
    kinds: tuple[Written, ...] = ("offset", "utc", "local")
    return next((kind for kind in kinds if column.found[kind]), None)


def value(column: Column, evidence: set[str]) -> str:
    """SQL for the times in a column of text. If any cell has an offset, they are all in UTC."""
    time, request = _spelled(column, evidence), column.request
    if not column.found["local"] or written(column) == "local":
        return time
    zoned, zone = matches(column.text, _ZONED), request.source.timezone
    if not zone:
        # A code for no time, such as 1900-01-01, needs no zone.
        local = f"{time} IS NOT NULL AND NOT {zoned}"
        if request.connection.execute(f"FROM ({column.cells.scan}) WHERE {local} LIMIT 1").fetchall():
            expected = "a time with an offset, as elsewhere in the column"
            raise column.fault(local, expected=expected, remedy=Clock(section=request.options_table).remedy)
        return time

    # Of a time that occurs twice DuckDB takes the second, and `Clock` the first.
    zone = literal(zone)
    earlier = f"timezone({zone}, t) - INTERVAL 1 HOUR"
    instant = f"CASE WHEN timezone({zone}, {earlier}) = t THEN {earlier} ELSE timezone({zone}, t) END"
    in_utc = let("t", time, f"timezone('UTC', {instant})")
    return f"CASE WHEN {zoned} THEN {time} ELSE {in_utc} END"


def _spelled(column: Column, evidence: set[str]) -> str:
    """Once every cell is known to have exactly one reading."""
    request, found, text = column.request, column.found, column.text
    if not found["other"]:
        return column.without_missing_times(f"({text})::TIMESTAMP")
    day_first, month_first = _readings(text, column)
    set_dates = f'set `dates = "day-first"` or `dates = "month-first"` {request.in_plan}'
    expected = "a date or time such as 2024-03-31 or 2024-03-31 14:05:00+02:00"
    if found["serial"]:
        remedy = "That looks like a spreadsheet's number for a date. Format the column as dates, and save it again."
        raise column.fault(matches(text, _SERIAL), expected=expected, remedy=remedy)
    if found["neither"]:
        unread = f"{text} IS NOT NULL AND {day_first} IS NULL AND {month_first} IS NULL"
        remedy = "" if request.source.dates else f"For two-digit years, {set_dates}."
        raise column.fault(unread, expected=expected, remedy=remedy, may_be_missing=True)
    shown = [order for order in _ORDERS if found[order]]
    order: str | None = request.source.dates or max(shown, key=found.__getitem__, default=None)
    if order is None and len(elsewhere := evidence & set(_ORDERS)) == 1:
        (order,) = elsewhere
    if order is None and found["either"]:
        expected = "a date that can be read in only one way"
        raise column.fault(
            f"{day_first} != {month_first}", expected=expected, remedy=f"Say which comes first: {set_dates}."
        )
    time = month_first if order == "month-first" else day_first
    if set(shown) - {order}:
        raise column.fault(
            f"{text} IS NOT NULL AND {time} IS NULL",
            expected=f"a {order} date, {'as `dates` says' if request.source.dates else 'as elsewhere in the column'}",
            remedy=f"Use one order throughout the column, and check `dates` {request.in_plan}.",
        )
    return column.without_missing_times(time)
