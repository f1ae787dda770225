"""Where a table comes from, and how its cells are spelled."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from readout.plan.base import Label, Name, Table

# "auto" is a number column if its cells are numbers, and a text column if they are not.
ColumnType = Literal["number", "text", "time", "auto"]


def _portable(path: str) -> str:
    if any(letter < " " for letter in path):
        raise ValueError('expected a path, found a backslash that TOML read as an escape. Write "data/new.csv".')
    return path.replace("\\", "/")


class Source(Table):
    path: Annotated[Name, AfterValidator(_portable)] | None = None
    """A CSV, TSV, Parquet, xlsx or Stata file, relative to the plan."""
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

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if [self.path, self.function, self.table, self.query].count(None) != 3:
            raise ValueError("expected exactly one of `path`, `function`, `table` and `query`.")
        if self.url and not (self.sha256 and self.path):
            raise ValueError("expected `path` and `sha256` beside `url`, so that the download can be checked.")
        return self
