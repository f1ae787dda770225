"""The plan's tables about data: columns, conditions, derived columns, events, exclusions and gates."""

import re
from math import inf
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from readout.plan.base import MOST_LEVELS, Label, Name, Named, Share, Table, as_list, unquoted_time
from readout.plan.source import ColumnType, Source
from readout.plan.spellings import TIME, time_span

MOST_TERMS = 100
MOST_COLUMNS = 1_000


def _as_cell(value: object) -> object:
    # As a float, a long id would lose its last digits.
    return str(value) if isinstance(value, int) and abs(value) >= 10**15 else unquoted_time(value)


def _checked_time(text: object) -> object:
    if isinstance(text, str):
        time_span(text)
    return text


Cell = Annotated[float | bool | str, BeforeValidator(_as_cell)]
Bound = Annotated[float | str, BeforeValidator(unquoted_time), AfterValidator(_checked_time)]
Time = Annotated[str, BeforeValidator(unquoted_time), AfterValidator(_checked_time)]
Terms = Annotated[list[Name], Field(min_length=2, max_length=MOST_TERMS)]
TEST_WORDS = {
    "is_": "is",
    "is_not": "is not",
    "one_of": "is one of",
    "not_one_of": "is not one of",
    "above": "is above",
    "at_least": "is at least",
    "below": "is below",
    "at_most": "is at most",
    "missing": "is missing",
}


def spelled(value: object) -> str:
    """A plan's value as a sentence shows it."""
    if isinstance(value, list):
        return ", ".join(map(spelled, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


class Condition(Table):
    """One test of one column. A limit is a number or a time, and a date stands for its whole day."""

    column: Name
    is_: Cell | None = Field(default=None, alias="is")
    is_not: Cell | None = None
    one_of: Annotated[list[Cell], Field(min_length=1)] | None = None
    not_one_of: Annotated[list[Cell], Field(min_length=1)] | None = None
    above: Bound | None = None
    at_least: Bound | None = None
    below: Bound | None = None
    at_most: Bound | None = None
    missing: bool | None = None

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if sum(getattr(self, test) is not None for test in TEST_WORDS) != 1:
            names = ", ".join(test.rstrip("_") for test in TEST_WORDS)
            raise ValueError(f"expected exactly one of {names}. Put several conditions in a list.")
        return self

    @property
    def test(self) -> tuple[str, Cell | list[Cell]]:
        return next((test, getattr(self, test)) for test in TEST_WORDS if getattr(self, test) is not None)

    @property
    def column_type(self) -> ColumnType:
        test, value = self.test
        if test in ("above", "at_least", "below", "at_most"):
            return "time" if isinstance(value, str) else "number"
        return "auto"

    @property
    def values(self) -> list[Cell]:
        _, value = self.test
        return value if isinstance(value, list) else [value]

    @property
    def named_values(self) -> list[Cell]:
        """Those that cells are matched with, as opposed to limits."""
        return self.values if self.test[0] in ("is_", "is_not", "one_of", "not_one_of") else []

    @property
    def names_times(self) -> bool:
        return all(re.fullmatch(TIME, spelled(value)) for value in self.values)

    def __str__(self) -> str:
        test, value = self.test
        if test == "missing":
            return f"{self.column} is {'missing' if value else 'present'}"
        return f"{self.column} {TEST_WORDS[test]} {spelled(value)}"


# One condition, or a list that must all hold.
Conditions = Annotated[
    list[Condition],
    BeforeValidator(as_list, json_schema_input_type=Condition | list[Condition]),
    Field(min_length=1, max_length=MOST_TERMS),
]


def in_words(conditions: list[Condition]) -> str:
    return " and ".join(map(str, conditions))


class Data(Source):
    engine: Literal["duckdb", "spark", "sql"] = "duckdb"
    """Where the tables are aggregated: in this process, on Spark, or in PostgreSQL."""
    connection: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] = "READOUT_DATABASE"
    """For "sql", the name of the environment variable that holds the database's address."""
    unit: Name | None = None
    """The column of unit ids. Without it a unit is a row position."""
    assigned_at: Name | None = None
    """The column with the time of each unit's assignment."""
    outcomes: list[Name] = Field(default_factory=list)
    """Columns measured after assignment that no metric names, such as the follow-up in a change score."""

    @property
    def ordered(self) -> bool:
        """Whether its rows have an order that readout goes by."""
        return self.engine == "duckdb" and not self.query


class Column(Table):
    type: ColumnType = "auto"
    """"text" makes a column of numbers a category."""
    levels: Annotated[list[Label], Field(min_length=1, max_length=MOST_LEVELS)] | None = None
    """The documented values. Any other halts the study."""
    min: float | None = None
    max: float | None = None
    required: bool = True
    """Whether an empty cell halts the study."""

    @model_validator(mode="after")
    def _ordered_limits(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("expected `min` to be at most `max`. Swap them.")
        return self


class Case(Table):
    label: Label
    when: Conditions


class Derived(Table):
    """A column made from others, by exactly one rule."""

    sum: Terms | None = None
    product: Terms | None = None
    difference: Annotated[list[Name], Field(min_length=2, max_length=2)] | None = None
    quotient: Annotated[list[Name], Field(min_length=2, max_length=2)] | None = None
    cross: Terms | None = None
    """Each combination of these columns' values is a level."""
    when: Conditions | None = None
    """1 where the conditions hold, and 0 where they do not."""
    cases: Annotated[list[Case], Field(min_length=1, max_length=MOST_TERMS)] | None = None
    """The label of the first case that holds."""
    otherwise: Label | None = None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        rules = (self.sum, self.product, self.difference, self.quotient, self.cross, self.when, self.cases)
        if sum(rule is not None for rule in rules) != 1:
            raise ValueError("expected exactly one of sum, product, difference, quotient, cross, when, cases.")
        if self.otherwise and not self.cases:
            raise ValueError("expected `cases` beside `otherwise`.")
        return self

    @property
    def inputs(self) -> list[tuple[str, ColumnType]]:
        if self.cross:
            return [(name, "auto") for name in self.cross]
        if numbers := self.sum or self.product or self.difference or self.quotient:
            return [(name, "number") for name in numbers]
        return [(condition.column, condition.column_type) for condition in self.conditions]

    @property
    def conditions(self) -> list[Condition]:
        return self.when or [condition for case in self.cases or [] for condition in case.when]

    @property
    def makes(self) -> ColumnType:
        return "text" if self.cross or self.cases else "number"


Take = Literal["count", "sum", "any", "first", "last", "mean", "min", "max", "distinct", "days-to-first"]
# Of a unit with no events these are zero, and the others are empty.
ZERO_WITHOUT_EVENTS: tuple[Take, ...] = ("count", "sum", "any", "distinct")
Day = Annotated[float, Field(ge=-36_500, le=36_500)]


class EventColumn(Table):
    """A column of the unit table, made from each unit's events."""

    take: Take
    of: Name | None = None
    """The events' column to take values of. An event that has none is passed over."""
    where: Conditions | None = None
    days: Annotated[Day, Field(gt=0)] | Annotated[list[Day], Field(min_length=2, max_length=2)] | None = None
    """The window, in days from a unit's assignment: its end, or its start and end. It does not include the end."""

    @model_validator(mode="after")
    def _fits_its_take(self) -> Self:
        if (self.take in ("count", "any", "days-to-first")) != (self.of is None):
            raise ValueError(f'expected {"no " if self.of else ""}`of` where take = "{self.take}".')
        if self.start >= self.end:
            raise ValueError("expected `days` to start before it ends, as in [7, 14] or [-28, 0].")
        return self

    @property
    def start(self) -> float:
        return self.days[0] if isinstance(self.days, list) else 0

    @property
    def end(self) -> float:
        return self.days[1] if isinstance(self.days, list) else self.days or inf

    @property
    def pre_period(self) -> bool:
        """Whether its window ends by assignment, which makes it a covariate."""
        return self.end <= 0

    @property
    def timed(self) -> bool:
        """Whether it counts days from assignment."""
        return bool(self.days) or self.take == "days-to-first"

    @property
    def amount(self) -> str | None:
        """The events' column of numbers that it reads."""
        return None if self.take == "distinct" else self.of


class Events(Source):
    unit: Name | None = None
    """The events' column of unit ids, if it is not named as in [data]."""
    time: Name | None = None
    """The events' column of times."""
    complete_from: Time | None = None
    """The first day or time for which the export holds every event, where its first event is later."""
    complete_through: Time | None = None
    """The last day or time for which the export holds every event. Without it, as far as its events reach."""
    same_day: Literal["after", "before"] | None = None
    """Where events have dates and no times: whether one on the day of assignment came after it or before it."""
    columns: Annotated[Named[EventColumn], Field(min_length=1, max_length=MOST_TERMS)]

    @property
    def follow_up(self) -> float:
        """The days from assignment until the last window that has an end has ended."""
        return max([0, *(it.end for it in self.columns.values() if it.days)])


class Exclusion(Table):
    """A rule that removes units. Rules apply in the plan's order."""

    name: Name
    when: Conditions | None = None
    repeats: Literal["keep-first", "drop-crossovers", "drop-all"] | None = None
    """What to do with an id that has several rows. The first is the earliest by `assigned_at`, or else in the file."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if (self.when is None) == (self.repeats is None):
            raise ValueError("expected either `when` or `repeats`. Give exactly one.")
        return self


class Implication(Table):
    if_: Conditions = Field(alias="if")
    then: Conditions

    def __str__(self) -> str:
        return f"wherever {in_words(self.if_)}, {in_words(self.then)}"


class Gates(Table):
    rows: Annotated[int, Field(gt=0)] | None = None
    """The exact number of rows, before exclusions."""
    min_units: Annotated[int, Field(gt=0)] | None = None
    """The fewest units, after exclusions, on which the study may be recorded."""
    implications: list[Implication] = Field(default_factory=list)
    sample_ratio_p: Share = 0.001
    """Halt if the arms' sizes fit the allocation with a p-value below this."""
    max_crossover: Annotated[float, Field(ge=0, le=1)] = 0.01
    """Flag any unit that was seen in two arms, and halt above this share of them."""
    attrition_p: Share = 0.01
    """Flag if excluded units or missing outcomes differ by arm with a p-value below this."""
    balance: list[Name] = Field(default_factory=list)
    """Covariates, measured before assignment, to compare between each arm and the control."""
    max_smd: Annotated[float, Field(gt=0)] = 0.1
    """Flag a standardized mean difference beyond this."""
    smd_p: Share | None = None
    """And only if its p-value, corrected for all of them, is below this. 0.01 unless `max_smd` is named."""
    balance_p: Share = 0.001
    """Flag if the covariates together differ between two arms with a p-value below this."""
