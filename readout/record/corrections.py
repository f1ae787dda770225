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
    return stage != "data" and any(it.column in _made_from_sums(plan) for it in roles.conditions(plan))


def _made_from_sums(plan: Plan) -> set[str]:
    return roles.made_from(plan, (name for name, it in roles.event_rules(plan).items() if it.take == "sum"))


def _lets_a_sum_be_empty(plan: Plan, stage: str, _: str) -> bool:
    lenient = [column for it in plan.metrics.values() if it.missing != "halt" for column in it.columns]
    lenient += [it.column for it in roles.conditions(plan) if it.missing is not None]
    return stage != "data" and not _made_from_sums(plan).isdisjoint(lenient)


def _excludes_rows_of_ids(plan: Plan, stage: str, path: str) -> bool:
    return stage == "gates" and path.startswith(("loaded", "flow")) and bool(plan.data.unit and plan.exclusions)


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
        "empty-amounts",
        "0.2.0.dev0",
        "one event without an amount emptied its unit's whole sum",
        _lets_a_sum_be_empty,
    ),
    Correction(
        "repeat-rows",
        "0.2.0.dev0",
        "an id's repeat rows were counted by arm, and tested as if they were lost units",
        _excludes_rows_of_ids,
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
