"""The spellings of a number, and which decimal mark a column uses."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from readout.data.reading.cells import Column
from readout.data.reading.sql import let, literal, matches
from readout.plan.source import Source
from readout.plan.spellings import TRUTHS, toml_key

_EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
# What programs write. DuckDB's own cast is too generous: it takes "1_000", "+-1" and "nan".
PLAIN = r"-?\d{1,100}(?:\.\d+)?(?:[eE](?:-\d{1,3}|\+?\d\d?))?"
# A plain number that would be a thousand times larger if its point were a thousands separator.
PLAIN_BUT_OPEN = r"-?[1-9]\d{0,2}\.\d{3}"
# Digits that a number would lose: leading zeros, or more than a double holds.
CODE = r"0\d+|\d{16,}"

_CURRENCY = r"(?:(?:US|CA|AU|NZ|HK|MX|[ACRS])?[$£¥€₹₩₽₺₪₫₱₦฿]|USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|SEK|NOK|DKK|PLN|kr|zł)"
_NO_VALUE = r"(?i)#?n/?a|nan|null|none|missing|[-.?]|#[a-z/0]+[!?]|[+-]?inf(?:inity)?"
_LOOKALIKES = {"−": "-", "–": "-", "’": "'", "\xa0": " ", "\u202f": " ", "\u2009": " "}
_MARKS = {".": "a decimal point", ",": "a decimal comma"}


def missing_codes(source: Source) -> list[float]:
    return [float(code) for code in source.missing_values if re.fullmatch(f"{PLAIN}|-?inf", code.strip())]


def _grammar(mark: str) -> str:
    grouped = [rf"[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+" for separator in ".,' " if separator != mark]
    lakhs = [r"[1-9]\d?(?:,\d\d)+,\d{3}"] if mark == "." else []
    digits = rf"(?:(?:{'|'.join([r'[0-9]+', *grouped, *lakhs])})(?:[{mark}]\d*)?|[{mark}]\d+)"
    amount = rf"(?:{digits}{_EXPONENT}|{_CURRENCY} *{digits}|{digits} ?(?:{_CURRENCY}|%))"
    sign_inside = rf"{_CURRENCY} *(?:[+-]{digits}|\({digits}\))|\({digits}\) ?{_CURRENCY}"
    return rf"[+-]?{amount}|{amount}-|\( ?{amount} ?\)|{sign_inside}"


def _in_ascii(text: str) -> str:
    return f"translate({text}, {literal(''.join(_LOOKALIKES))}, {literal(''.join(_LOOKALIKES.values()))})"


def truth_from(text: str) -> str:
    return f"CASE lower({text}) {' '.join(f'WHEN {word!r} THEN {value}' for word, value in TRUTHS.items())} END"


def could_be_number(text: str) -> str:
    """Never false for a cell that `number_from` reads."""
    return matches(text, rf"(?i:{'|'.join(TRUTHS)})|(?:[^A-Za-z]|{_CURRENCY})*\d(?:[^A-Za-z]|[eE]|{_CURRENCY})*")


def number_from(text: str, mark: str) -> str:
    """SQL for the value of a cell, or NULL if it is not a number with this decimal mark."""
    digits = f"replace(regexp_replace(regexp_extract(s, '^[^eE]*'), '[^0-9{mark}]', '', 'g'), ',', '.')"
    # Moving the point in the text gives 0.07 for 7%, which division does not promise.
    exponent = "CASE WHEN contains(s, '%') THEN 'e-2' ELSE regexp_extract(s, '[eE][+-]?[0-9]+$') END"
    bare = f"regexp_replace({_in_ascii(text)}, {literal(_CURRENCY)}, '$')"
    sign = r"CASE WHEN regexp_matches(s, '\(|(^|[^eE])-') THEN -1 ELSE 1 END"
    value = f"{sign} * TRY_CAST({digits} || {exponent} AS DOUBLE)"
    dressed = let("s", bare, f"CASE WHEN {matches('s', _grammar(mark))} THEN {value} ELSE {truth_from('s')} END")
    is_bare = matches(text, f"-?[0-9]+(?:[{mark}][0-9]+)?")
    return f"CASE WHEN {is_bare} THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE) ELSE {dressed} END"


@dataclass(frozen=True)
class Spellings:
    """How many of a column's text cells are of each sort."""

    filled: int
    point_only: int
    comma_only: int = 0
    open_point: int = 0
    open_comma: int = 0
    words: int = 0
    stand_ins: int = 0
    """Words such as "n/a" that usually stand for no value."""
    yes_or_no: int = 0
    too_large: int = 0
    units: int = 1
    plain: bool = True

    def stands_alone_with(self, mark: str) -> bool:
        """Whether it neither needs another column to show that this is the decimal mark, nor speaks against it."""
        return self.marks == {mark} or not (self.marks or self.open_point or self.open_comma)

    @property
    def marks(self) -> set[str]:
        return {mark for mark, count in ((".", self.point_only), (",", self.comma_only)) if count}


def _unit(text: str) -> str:
    return f"nullif(regexp_extract({text}, {literal(f'{_CURRENCY}|%')}), '')"


def survey_spellings(column: Column, text: str) -> Spellings:
    """Sort the cells of a column that is not all plain numbers, looking at each distinct cell once."""
    sorts = [
        "true",
        "point IS NOT NULL AND comma IS NULL",
        "comma IS NOT NULL AND point IS NULL",
        "point != comma AND contains(cell, '.')",
        "point != comma AND contains(cell, ',')",
        "point IS NULL AND comma IS NULL",
        matches("cell", _NO_VALUE),
        "lower(cell) IN ('yes', 'no')",
        "isinf(point) OR isinf(comma)",
    ]
    counts = ", ".join(f"coalesce(sum(copies) FILTER ({sort}), 0)" for sort in sorts)
    *counted, currencies, percents, others = column.request.connection.execute(f"""
        SELECT {counts}, count(DISTINCT unit) FILTER (unit != '%'), count(*) FILTER (unit = '%'),
               count(*) FILTER (unit IS DISTINCT FROM '%' AND coalesce(point, comma) != 0)
        FROM (SELECT *, {number_from("cell", ".")} AS point, {number_from("cell", ",")} AS comma,
                     {_unit("cell")} AS unit
              FROM (SELECT {text} AS cell, count(*) AS copies FROM ({column.cells.scan}) GROUP BY 1)
              WHERE cell IS NOT NULL)""").fetchall()[0]
    filled, point, comma, open_point, open_comma, words, stand_ins, yes_or_no, too_large = counted
    units = 2 if percents and others else currencies
    return Spellings(
        filled, point, comma, open_point, open_comma, words, stand_ins, yes_or_no, too_large, units, plain=False
    )


def checked_number(column: Column, text: str, spellings: Spellings, marks_elsewhere: Collection[str]) -> str:
    """SQL for the column's values, once every cell is known to have exactly one reading."""
    request = column.request
    point, comma = number_from(text, "."), number_from(text, ",")
    if spellings.words:
        remedy = column.fix_or_declare_missing
        if request.wanted[column.name] == "auto":
            remedy += f' If the column is a category, set `type = "text"` under [columns.{toml_key(column.name)}].'
        unread = f"{text} IS NOT NULL AND {point} IS NULL AND {comma} IS NULL"
        raise column.fault(unread, expected="a number", remedy=remedy)
    mark = request.source.decimal or _evident_mark(column, spellings, marks_elsewhere)
    if mark is None:
        raise column.fault(
            f"{point} != {comma}",
            expected="a number that can be read in only one way",
            remedy=f'Say which mark is the decimal one: set `decimal = "."` or `decimal = ","` {request.in_plan}.',
        )
    value = point if mark == "." else comma
    if spellings.marks - {mark}:
        reason = "as `decimal` says" if request.source.decimal else "as elsewhere in the column"
        raise column.fault(
            f"{text} IS NOT NULL AND {value} IS NULL",
            expected=f"a number with {_MARKS[mark]}, {reason}",
            remedy=f"Use one decimal mark throughout the column, and check `decimal` {request.in_plan}.",
        )
    if spellings.too_large:
        raise column.fault(f"isinf({value})", expected="a finite number", remedy=column.fix_or_declare_missing)
    if spellings.units > 1:
        raise column.fault(
            _differs_in_unit(column, text, value),
            expected="the same currency or percent sign as the cells above",
            remedy="Convert the column to one unit.",
        )
    return f"CAST({text} AS DOUBLE)" if spellings.plain and mark == "." else value


def _evident_mark(column: Column, spellings: Spellings, marks_elsewhere: Collection[str]) -> str | None:
    if spellings.marks:
        return "." if spellings.point_only >= spellings.comma_only else ","
    if not (spellings.open_point or spellings.open_comma):
        return "."
    if column.cells.point_is_usual and not spellings.open_comma:
        return None if "," in marks_elsewhere else "."
    return next(iter(marks_elsewhere)) if len(marks_elsewhere) == 1 else None


def _differs_in_unit(column: Column, text: str, value: str) -> str:
    # A bare number may stand among amounts of one currency, but only a bare zero among percentages.
    has_percents = f"(SELECT bool_or(contains({text}, '%')) FROM ({column.cells.scan}))"
    unit = f"coalesce({_unit(text)}, CASE WHEN {has_percents} AND {value} != 0 THEN '' END)"
    return f"{unit} != (SELECT arg_min(unit, _row) FROM (SELECT _row, {unit} AS unit FROM ({column.cells.scan})))"
