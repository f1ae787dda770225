"""One wanted column: its views as text, numbers and times, whatever type stores it, and errors that point at a cell."""

from collections import Counter

from duckdb.sqltypes import DuckDBPyType

from readout.data.reading.request import Cells, Request, TextNeededError
from readout.data.sql import literal, null_among
from readout.errors import DataError, ReadoutError
from readout.plan.spellings import toml_text

_LONGEST_QUOTE = 60
# From here on a float skips whole numbers.
_EXACT_BELOW = {"float": 2**24, "double": 2**53}
_INTEGERS = {f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")}
_NESTED = {"list", "array", "struct", "map", "union", "blob"}


class Column:
    """The views are SQL over `cells.scan`, and are NULL where a cell is empty or among `missing_values`."""

    def __init__(self, request: Request, cells: Cells, index: int, name: str, types: dict[str, DuckDBPyType]) -> None:
        self.request, self.cells, self.name, self.cell = request, cells, name, f"c{index}"
        self.kind, self.stored = request.wanted[name], types[self.cell].id
        self.parsed = self.cell in cells.shapes and self.stored != "varchar"
        """Whether it is text of which only the shapes and the numbers were kept."""
        self.stored = "varchar" if self.parsed else self.stored
        self.found: Counter[str] = Counter()
        """The sorts of cell that a survey found in it."""
        self.exact_below = _EXACT_BELOW.get(self.stored)
        self.is_integer = self.stored in _INTEGERS
        self.zoned = "zone" in self.stored or self.stored.startswith("timestamptz")
        self.mixed = f"n{index}" if f"n{index}" in types else None
        """In a column of both numbers and text, as a sheet's may be, the numbers."""
        self.number: str | None = None
        self.time: str | None = None
        cell, self.raw = self.cell, f"{self.cell}::VARCHAR"
        if self.stored in _NESTED:
            raise DataError.at(
                f'{request.origin}, column "{name}"',
                expected="numbers, text or times",
                found=f"values of type {self.stored}",
                remedy="Convert the column to one plain value in each row.",
            )
        if self.stored == "boolean":
            self.number, self.text = f"{cell}::DOUBLE", self.raw
        elif self.is_integer or self.exact_below or self.stored == "decimal":
            self.number, self.text = self._number_views(types[cell])
        elif self.stored.startswith(("timestamp", "date")):
            utc = f"({cell}::TIMESTAMPTZ AT TIME ZONE 'UTC')"
            self.time = self.without_missing_times(utc if self.zoned else f"{cell}::TIMESTAMP")
            self.text = f"regexp_replace({self.time}::VARCHAR, ' 00:00:00$', '')"
        else:
            self.text = null_among(self.raw, list(map(literal, request.missing_cells)))
        if self.number or self.time:
            self.raw = self.text

    def _number_views(self, stored: DuckDBPyType) -> tuple[str, str]:
        number, text = f"{self.cell}::DOUBLE", self.raw
        if self.exact_below:
            number = f"CASE WHEN NOT isnan({self.cell}) THEN {number} + 0 END"  # adding zero unsigns -0.0
            text = rf"regexp_replace(({self.cell} + 0)::VARCHAR, '\.0$', '')"
        elif self.stored == "decimal":
            precision, scale = (value for _, value in stored.children)
            # Beyond 15 digits the direct cast may round twice.
            number = number if isinstance(precision, int) and precision <= 15 else f"{text}::DOUBLE"
            text = rf"regexp_replace(regexp_replace({text}, '^(-?)\.', '\10.'), '\.?0*$', '')" if scale else text
        number = self.without_missing_numbers(number)
        if self.exact_below or self.request.source.missing_numbers:
            text = f"CASE WHEN {number} IS NOT NULL THEN {text} END"
        return number, text

    def without_missing_numbers(self, number: str) -> str:
        # A code such as -99.9 is another number once it has been stored in single precision.
        precision = "FLOAT" if self.stored == "float" else "DOUBLE"
        return null_among(
            number, [f"TRY_CAST('{code!r}' AS {precision})" for code in self.request.source.missing_numbers]
        )

    def without_missing_times(self, time: str) -> str:
        codes = self.request.source.missing_times
        return null_among(time, [f"TRY_CAST({literal(code)} AS TIMESTAMP)" for code in codes])

    def require_text(self) -> None:
        if self.parsed:
            raise TextNeededError

    def count(self, text: str, sorts: dict[str, str], readings: str = "NULL") -> Counter[str]:
        """Count the cells that meet each condition on `cell` and its `readings`, testing each spelling once."""
        self.require_text()
        counts = ", ".join(f"sum(copies) FILTER ({condition})" for condition in sorts.values())
        spellings = f"SELECT {text} AS cell, count(*) AS copies FROM ({self.cells.scan}) GROUP BY 1"
        query = f"SELECT {counts} FROM (SELECT *, {readings} FROM ({spellings}) WHERE cell IS NOT NULL)"
        found = self.request.connection.execute(query).fetchall()[0]
        return Counter({sort: count for sort, count in zip(sorts, found, strict=True) if count})

    def fault(self, condition: str, *, expected: str, remedy: str, may_be_missing: bool = False) -> ReadoutError:
        """The error for the first cell that meets an SQL condition."""
        self.require_text()
        request = self.request
        query = f"SELECT _row, {self.text} FROM ({self.cells.scan}) WHERE {condition} ORDER BY _row LIMIT 1"
        row, text = request.connection.execute(query).fetchall()[0]
        if may_be_missing:
            code = _as_toml(text) if _shown(text) == text else "its whole text"
            remedy = f"Fix the cell, or add {code} to `missing_values` {request.in_plan}. {remedy}".strip()
            if row == 0 and self.cells.below_header:
                rows = (request.source.header_rows or 1) + 1
                remedy += f" If the row belongs to the header, as in a survey's export, set `header_rows = {rows}`."
        where = f'{self.cells.place(row)}, column "{self.name}"'
        return DataError.at(where, expected=expected, found=_quoted(text), remedy=remedy)


def _shown(cell: str) -> str:
    """As much of a cell as an error shows. Only its first line: a stray quote can make one cell of many rows."""
    return "".join(cell[:_LONGEST_QUOTE].splitlines()[:1])


def _as_toml(cell: str) -> str:
    """To be pasted into a plan, with an escape for any letter that cannot be seen."""
    return "".join(it if it.isprintable() else _escaped(ord(it)) for it in toml_text(cell))


def _escaped(point: int) -> str:
    return f"\\u{point:04x}" if point < 2**16 else f"\\U{point:08x}"


def _quoted(cell: str) -> str:
    shown = _shown(cell)
    printable = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in shown)
    return f'"{printable}"' if shown == cell else f'"{printable}…"'
