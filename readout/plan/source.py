"""Where a table comes from, and how its cells are spelled."""

import re
from functools import cache
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, model_validator

from readout.errors import closest
from readout.plan.base import Label, Name, Table

# "auto" is a number column if its cells are numbers, and a text column if they are not.
ColumnType = Literal["number", "text", "time", "auto"]
NUMBER_CODE = r"-?(?:\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|inf)"
TIME_CODE = r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+Z?)?|-?infinity"


def _portable(path: str) -> str:
    if any(letter < " " for letter in path):
        raise ValueError('expected a path, found a backslash that TOML read as an escape. Write "data/new.csv".')
    return path.replace("\\", "/")


def _known_zone(name: str) -> str:
    if name not in (zones := _zones()):
        city = next((it for it in sorted(zones) if it.lower().endswith("/" + name.lower().replace(" ", "_"))), None)
        advice = f'Did you mean "{near}"?' if (near := city or closest(name, zones)) else "Change it."
        raise ValueError(f'expected a time zone such as "Europe/Paris" or "UTC", found "{name}". {advice}')
    return name


@cache
def _zones() -> set[str]:
    # "localtime" is the machine's own zone, on which no result may depend.
    return available_timezones() - {"localtime"}


class Source(Table):
    path: Annotated[Name, AfterValidator(_portable)] | None = None
    """A CSV, TSV, Parquet, xlsx or Stata file, or a folder or glob of Parquet files, relative to the plan."""
    function: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")] | None = None
    """`module:function` that returns a pandas, Polars or Arrow table."""
    table: Name | None = None
    """A table of the plan's `engine`, such as "analytics.assignments"."""
    query: Annotated[str, Field(pattern=r"\.sql$")] | None = None
    """A .sql file beside the plan, which the plan's `engine` runs. The lock covers it."""
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    """The file's hash, which `readout fetch` and the first recording check."""
    url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    """Where `readout fetch` gets the file."""
    sheet: Name | None = None
    """The sheet of a workbook."""
    header_rows: Annotated[int, Field(ge=1, le=100)] | None = None
    """The rows of a header that goes on below the column names, as a survey's does. The names' own row counts."""
    missing_values: list[Label] = Field(default_factory=list)
    """Cells that mean "no value", besides empty ones."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file whose numbers leave it open."""
    dates: Literal["day-first", "month-first"] | None = None
    """The order of dates such as 01/02/2024, for a file whose dates leave it open."""
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """The zone of times without an offset, and of whole days. An event table's is by default that of [data]."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if [self.path, self.function, self.table, self.query].count(None) != 3:
            raise ValueError("expected exactly one of `path`, `function`, `table` and `query`.")
        if self.url and not (self.sha256 and self.path):
            raise ValueError("expected `path` and `sha256` beside `url`, so that the download can be checked.")
        return self

    @property
    def missing_numbers(self) -> list[float]:
        return [float(code) for code in self.missing_values if re.fullmatch(NUMBER_CODE, code.strip())]

    @property
    def missing_times(self) -> list[str]:
        return [code.strip() for code in self.missing_values if re.fullmatch(TIME_CODE, code.strip())]
