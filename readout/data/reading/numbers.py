"""The spellings of a number, and which decimal mark a column uses.

A cell is of the sort "point" or "comma" if only that can be its decimal mark, and "open point" or "open comma" if the
mark could also separate thousands, as in 1.234.
"""

import re

from readout.data.reading.column import Column
from readout.data.sql import is_padded, let, literal, matches
from readout.plan.spellings import TRUTHS, toml_key

_EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
_FINITE_EXPONENT = r"(?:[eE](?:-\d{1,3}|\+?\d\d?))"
# Digits that a number would lose: leading zeros, or more than a double holds.
_CODE = r"0\d+|\d{16,}"
# Two different answers to a question with up to 19 numbered choices.
_CHOICES = r"1?\d,1?\d"
_VERSION, _MOST_VERSIONS = r"\d+(?:\.(?:0|[1-9]\d*))?", 10_000
_CURRENCY = r"(?:(?:US|CA|AU|NZ|HK|MX|[ACRS])?[$£¥€₹₩₽₺₪₫₱₦฿]|USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|SEK|NOK|DKK|PLN|kr|zł)"
_NO_VALUE = r"(?i)#?n/?a|nan|null|none|missing|[-.?]|#[a-z/0]+[!?]|[+-]?inf(?:inity)?"
_LOOKALIKES = {"−": "-", "–": "-", "’": "'", "\xa0": " ", "\u202f": " ", "\u2009": " "}
_MARKS = {"point": ".", "comma": ","}
BARE = {"whole", *_MARKS, *(f"open {mark}" for mark in _MARKS)}


def _grammar(mark: str) -> str:
    """A regular expression for every spelling of a number with this decimal mark."""
    grouped = [rf"[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+" for separator in ".,' " if separator != mark]
    lakhs = [r"[1-9]\d?(?:,\d\d)+,\d{3}"] if mark == "." else []
    digits = rf"(?:(?:{'|'.join([r'[0-9]+', *grouped, *lakhs])})(?:[{mark}]\d*)?|[{mark}]\d+)"
    amount = rf"(?:{digits}{_EXPONENT}|{_CURRENCY} *{digits}|{digits} ?(?:{_CURRENCY}|%))"
    sign_inside = rf"{_CURRENCY} *(?:[+-]{digits}|\({digits}\))|\({digits}\) ?{_CURRENCY}"
    return rf"[+-]?{amount}|{amount}-|\( ?{amount} ?\)|{sign_inside}"


def _truth_from(text: str) -> str:
    return f"CASE lower({text}) {' '.join(f'WHEN {word!r} THEN {value}' for word, value in TRUTHS.items())} END"


def _number_from(text: str, mark: str) -> str:
    """SQL for the value of a cell, or NULL if it is not a number with this decimal mark."""
    digits = f"replace(regexp_replace(regexp_extract(s, '^[^eE]*'), '[^0-9{mark}]', '', 'g'), ',', '.')"
    # Moving the point in the text gives 0.07 for 7%, which division does not promise.
    exponent = "CASE WHEN contains(s, '%') THEN 'e-2' ELSE regexp_extract(s, '[eE][+-]?[0-9]+$') END"
    in_ascii = f"translate({text}, {literal(''.join(_LOOKALIKES))}, {literal(''.join(_LOOKALIKES.values()))})"
    bare = f"regexp_replace({in_ascii}, {literal(_CURRENCY)}, '$')"
    sign = r"CASE WHEN regexp_matches(s, '\(|(^|[^eE])-') THEN -1 ELSE 1 END"
    value = f"{sign} * TRY_CAST({digits} || {exponent} AS DOUBLE)"
    dressed = let("s", bare, f"CASE WHEN {matches('s', _grammar(mark))} THEN {value} ELSE {_truth_from('s')} END")
    is_bare = matches(text, f"-?[0-9]+(?:[{mark}][0-9]+)?")
    return f"CASE WHEN {is_bare} THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE) ELSE {dressed} END"


def sorts(cell: str) -> dict[str, str]:
    """Tests for the bare numbers that programs write. DuckDB's own cast is too generous: it takes "1_000" and "nan"."""
    found = {}
    for name, mark in _MARKS.items():
        digits = rf"(?:0|\d{{4,15}})[{mark}]\d+|\d{{1,3}}[{mark}](?:\d\d?|\d{{4,}}|\d+{_FINITE_EXPONENT}$)"
        found[name] = f"contains({cell}, '{mark}') AND {matches(cell, f'-?(?:{digits}){_FINITE_EXPONENT}?')}"
    return found | {
        "whole": matches(cell, rf"-?(?:0|[1-9]\d{{0,14}}){_FINITE_EXPONENT}?"),
        "open point": matches(cell, r"-?[1-9]\d{0,2}\.\d{3}"),
        "open comma": matches(cell, r"-?[1-9]\d{0,2},\d{3}"),
        "truth": f"lower({cell}) IN {tuple(TRUTHS)}",
        "padded": is_padded(cell),
        "other": matches(cell, rf"(?:[^A-Za-z]|{_CURRENCY})*\d(?:[^A-Za-z]|[eE]|{_CURRENCY})*"),
        "word": "true",
    }


def _is_bare(column: Column, mark: str) -> bool:
    return set(column.found) <= {"missing", "stored", "whole", "truth", mark, f"open {mark}"}


def _unparsed(column: Column) -> str:
    return f"CASE WHEN {column.mixed} IS NULL THEN {column.text} END" if column.mixed else column.text


def _unit(text: str) -> str:
    return f"nullif(regexp_extract({text}, {literal(f'{_CURRENCY}|%')}), '')"


def survey(column: Column) -> None:
    """Count the sorts of cell in a column that is not all bare numbers, and settle what an "auto" column is."""
    found = column.found
    if column.number:
        is_number = not found["long"]
    elif _is_bare(column, "point") or _is_bare(column, "comma"):
        is_number = True
    elif column.kind == "auto" and set(found) <= {"word", "missing"}:
        is_number = False
    else:
        readings = (
            f"{_number_from('cell', '.')} AS point, {_number_from('cell', ',')} AS comma, {_unit('cell')} AS unit"
        )
        counted = {
            "other": "true",
            "point": "point IS NOT NULL AND comma IS NULL",
            "comma": "comma IS NOT NULL AND point IS NULL",
            "open point": "point != comma AND contains(cell, '.')",
            "open comma": "point != comma AND contains(cell, ',')",
            "open price": "point != comma AND unit != '%'",
            "word": "point IS NULL AND comma IS NULL",
            "stand-in": matches("cell", _NO_VALUE),
            "yes or no": "lower(cell) IN ('yes', 'no')",
            "too large": "isinf(point) OR isinf(comma)",
            "code": matches("cell", _CODE),
            "dotted": "contains(cell, '.')",
            "currency": "unit != '%'",
            "percent": "unit = '%'",
        }
        column.found = column.count(_unparsed(column), counted, readings)
        is_number = _is_mostly_numbers(column)
    if column.kind == "auto":
        column.kind = "number" if is_number else "text"


def _is_mostly_numbers(column: Column) -> bool:
    found = column.found
    if not found["word"]:
        return not found["code"] or found["dotted"] > 0
    words = found["word"] + found["yes or no"]
    numbers = column.count(column.text, {"filled": "true"})["filled"] - words
    return numbers > words or (numbers > 0 and words == found["stand-in"])


def value(column: Column, evidence: set[str]) -> str:
    """SQL for the numbers in a column of text, once every cell is known to have exactly one reading."""
    request, found, text = column.request, column.found, _unparsed(column)
    point, comma = _number_from(text, "."), _number_from(text, ",")
    if found["word"]:
        unread = f"{text} IS NOT NULL AND {point} IS NULL AND {comma} IS NULL"
        remedy = f"If the column is a category, {_make_text(column)}." if _is_auto(column) else ""
        timed = bool(column.time) or column.stored in ("interval", "time")
        remedy = "Convert these times to numbers, such as of seconds or days." if timed else remedy
        raise column.fault(unread, expected="a number", remedy=remedy, may_be_missing=not timed)
    mark = _decimal_mark(column, evidence)
    if mark is None:
        raise column.fault(
            f"{point} != {comma}",
            expected="a number that can be read in only one way",
            remedy=f'Say which mark is the decimal one: set `decimal = "."` or `decimal = ","` {request.in_plan}.',
        )
    number = point if mark == "point" else comma
    if found["comma" if mark == "point" else "point"]:
        reason = "as `decimal` says" if request.source.decimal else "as elsewhere in the column"
        raise column.fault(
            f"{text} IS NOT NULL AND {number} IS NULL",
            expected=f"a number with a decimal {mark}, {reason}",
            remedy=f"Use one decimal mark throughout the column, and check `decimal` {request.in_plan}.",
        )
    if found["too large"]:
        raise column.fault(f"isinf({number})", expected="a finite number", remedy="", may_be_missing=True)
    if found["currency"] or found["percent"]:
        _refuse_mixed_units(column, text, number)
    if not _is_bare(column, mark):
        column.require_text()
    elif column.parsed:
        number = column.cell
    else:
        number = f"TRY_CAST({text} AS DOUBLE)" if mark == "point" else f"TRY_CAST(replace({text}, ',', '.') AS DOUBLE)"
        number = f"coalesce({number}, {_truth_from(text)})" if found["truth"] else number
    if column.mixed:
        number = f"CASE WHEN {column.text} IS NOT NULL THEN coalesce({column.mixed}, {number}) END"
    return f"{column.without_missing_numbers(number)} + 0"  # adding zero unsigns -0.0


def _decimal_mark(column: Column, evidence: set[str]) -> str | None:
    """The mark that the plan states, or that the column shows, or else that all other number columns show."""
    found, shown = column.found, evidence & set(_MARKS)
    if stated := column.request.source.decimal:
        return "point" if stated == "." else "comma"
    if found["point"] or found["comma"]:
        return "point" if found["point"] >= found["comma"] else "comma"
    if not (found["open point"] or found["open comma"]):
        return "point"
    if column.cells.point_is_usual and not found["open comma"] and not found["open price"]:
        return None if "comma" in shown else "point"
    return shown.pop() if len(shown) == 1 else None


def refuse_choices(columns: list[Column], evidence: set[str]) -> None:
    """Refuse 1,2 where it could as well be two answers: in an untyped column, when no cell shows a decimal comma."""
    with_commas = [column for column in columns if column.kind == "number" and column.found["comma"]]
    for column in filter(_is_auto, with_commas):
        if column.request.source.decimal or not (column.cells.point_is_usual or "point" in evidence):
            return
        is_choices = f"{matches('cell', _CHOICES)} AND split_part(cell, ',', 1) != split_part(cell, ',', 2)"
        shows_decimals = {"decimal": f"contains(cell, ',') AND NOT ({is_choices})"}
        if not any(it.count(_unparsed(it), shows_decimals) for it in with_commas):
            request = column.request
            as_number = f'`decimal = ","` {request.in_plan}' if _of_events(column) else '`type = "number"` there'
            raise column.fault(
                f"contains({column.text}, ',')",
                expected="a cell that can be read in only one way",
                remedy=f"If it lists several choices, {_make_text(column)}. "
                f"If it is a number with a decimal comma, set {as_number}.",
            )


def refuse_versions(column: Column) -> None:
    """Refuse 2.10 beside 2.1 in an untyped column, unless a cell such as 2.05 shows that it holds decimals."""
    if not (_is_auto(column) and column.kind == "number" and column.stored == "varchar" and column.found["point"]):
        return
    if (shapes := column.cells.shapes.get(column.cell)) is not None:
        # Programs write a fixed number of decimals, or no zero at the end.
        decimals = {it.partition(".")[2] for it in shapes} - {""}
        if len(set(map(len, decimals))) < 2 or not any(re.fullmatch(r"\d+0", it) for it in decimals):
            return
    column.require_text()
    query = f"SELECT {_unparsed(column)} FROM ({column.cells.scan}) GROUP BY 1 LIMIT {_MOST_VERSIONS}"
    rows = column.request.connection.execute(query).fetchall()
    cells = {cell for (cell,) in rows if cell}
    longer = min((it for it in cells if re.search(r"\..*0$", it) and it.rstrip("0") in cells), default=None)
    if longer and len(rows) < _MOST_VERSIONS and all(re.fullmatch(_VERSION, it) for it in cells):
        raise column.fault(
            f"{column.text} = {literal(longer)}",
            expected=f'one spelling of the number "{longer.rstrip("0")}"',
            remedy=f"If these are labels, as versions are, {_make_text(column)}. Otherwise spell the number one way.",
        )


def _is_auto(column: Column) -> bool:
    return column.request.wanted[column.name] == "auto"


def _of_events(column: Column) -> bool:
    return column.request.options_table != "data"


def _make_text(column: Column) -> str:
    if _of_events(column):  # [columns] describes only the units' table
        return "put a letter before each of its values"
    return f'set `type = "text"` under [columns.{toml_key(column.name)}]'


def _refuse_mixed_units(column: Column, text: str, number: str) -> None:
    """A bare number may stand among amounts of one currency, but only a bare zero among percentages."""
    unit = _unit(text)
    if column.found["percent"]:
        unit = f"coalesce({unit}, CASE WHEN {number} != 0 THEN '' END)"
    query = f"SELECT {unit} AS unit FROM ({column.cells.scan}) GROUP BY 1 HAVING unit IS NOT NULL ORDER BY min(_row)"
    (first,), *others = column.request.connection.execute(query).fetchall()
    if others:
        expected = "the same currency or percent sign as the cells above"
        raise column.fault(f"{unit} != {literal(first)}", expected=expected, remedy="Convert the column to one unit.")
