"""What every table of a plan shares."""

import datetime
import re
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from readout.results.frozen import Frozen

Value = TypeVar("Value")
# In the plan, such as ("hypotheses", "H1", "metric").
Place = tuple[str | int, ...]
Mistake = tuple[Place, str]

MOST_ARMS = 100
MOST_LEVELS = 1_000
MOST_RESAMPLES = 1_000_000
MOST_PLAN_BYTES = 1_000_000
MOST_SHARED_FILES = 8
MOST_NESTING = 32


class Table(Frozen):
    """An option added later defaults to the earlier behaviour, and a default changes only with `Plan.defaults`."""

    model_config = ConfigDict(strict=True, serialize_by_alias=True)


def _as_label(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else unquoted_time(value)


def unquoted_time(value: object) -> object:
    """TOML makes a date of 2026-03-01, and a plan means the same by it with quotes or without."""
    return value.isoformat() if isinstance(value, datetime.date) else value


def as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts H2 before H10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def _by_name(entries: dict[str, Value]) -> dict[str, Value]:
    return {name: entries[name] for name in sorted(entries, key=natural_order)}


Name = Annotated[str, Field(min_length=1)]
Label = Annotated[Name, BeforeValidator(_as_label, json_schema_input_type=str | int | bool)]
Share = Annotated[float, Field(gt=0, lt=1)]
Resamples = Annotated[int, Field(ge=100, le=MOST_RESAMPLES)]
# Sorted by name, so that the order of keys in the file can never change a result.
Named = Annotated[dict[Name, Value], AfterValidator(_by_name)]
