"""The wrong results that a release has put right. No code is kept to get the old values: the record has them."""

from collections.abc import Callable
from dataclasses import dataclass

from packaging.version import Version

from readout.plan import roles
from readout.plan.schema import Plan


@dataclass(frozen=True)
class Correction:
    name: str
    """As CHANGELOG.md has it."""
    release: str
    """The first release that gives the right result."""
    fault: str
    """What was wrong, as a clause."""
    covers: Callable[[Plan, str, str], bool]
    """Whether, under this plan, it can change this stage's value at this path, such as "H1.lower"."""

    def __str__(self) -> str:
        return f'Release {self.release} corrects "{self.name}": {self.fault}.'


def _tests_an_event_sum(plan: Plan, stage: str, _: str) -> bool:
    sums = [name for events in plan.events.values() for name, it in events.columns.items() if it.take == "sum"]
    return stage != "data" and any(it.column in roles.made_from(plan, sums) for it in roles.conditions(plan))


def _joins_events_by_id(plan: Plan, stage: str, _: str) -> bool:
    return stage != "data" and bool(plan.events and plan.exclusions) and plan.data.engine != "duckdb"


def _tests_attrition_by_block(plan: Plan, stage: str, path: str) -> bool:
    return stage == "gates" and path.startswith("flow") and plan.attrition_by_block


def _tests_interactions_by_hc3(plan: Plan, stage: str, path: str) -> bool:
    return stage == "segments" and path.startswith("interactions") and getattr(plan.segments, "method", "") == "hc3"


CORRECTIONS = [
    Correction(
        "event-sums",
        "0.2.0.dev0",
        "a unit's total of events lost its last digits, so a total on the limit of a condition could fail it",
        _tests_an_event_sum,
    ),
    Correction(
        "repeated-events",
        "0.2.0.dev0",
        "on Spark and PostgreSQL, an id's events counted twice if an exclusion removed its second row",
        _joins_events_by_id,
    ),
    Correction(
        "attrition-in-blocks",
        "0.2.0.dev0",
        "the test for differential attrition ignored blocks, and so read their unequal allocation as unequal losses",
        _tests_attrition_by_block,
    ),
    Correction(
        "one-arm-segment",
        "0.2.0.dev0",
        'under "hc3", a level with no unit of one arm left its column with no interaction test',
        _tests_interactions_by_hc3,
    ),
]


def since(release: str) -> list[Correction]:
    """Those that a record of this release lacks."""
    return [it for it in CORRECTIONS if Version(release) < Version(it.release)]
