"""What can be known of a study without an outcome by arm."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal

from readout.results.baseline import Baseline
from readout.results.estimates import WORDING, Result, Since

CheckName = Literal["family-wide", "interim", "at the margin", "refitted", "interaction", "levels", "promotion"]


class TableIdentity(Result):
    rows: int
    columns: dict[str, str]
    """A digest of each column's parsed values."""


class DataIdentity(Result):
    tables: dict[str, TableIdentity]

    def without(self, names: Iterable[str]) -> "DataIdentity":
        """Without these columns of [data]."""
        table, dropped = self.tables["data"], set(names)
        kept = {name: digest for name, digest in table.columns.items() if name not in dropped}
        return DataIdentity(tables=self.tables | {"data": TableIdentity(rows=table.rows, columns=kept)})

    def grew_to(self, new: "DataIdentity") -> bool:
        """Whether some table has more rows, and [data] has no fewer."""
        more = {name: it.rows - self.tables[name].rows for name, it in new.tables.items() if name in self.tables}
        return more["data"] >= 0 and max(more.values()) > 0

    def changes_to(self, new: "DataIdentity") -> list[str]:
        """In words. Columns that only one side reads are the plan's change, and not the data's."""
        changes = []
        for section in (section for section in self.tables if section in new.tables):
            before, after = self.tables[section], new.tables[section]
            if before.rows != after.rows:
                changes.append(f"[{section}] had {before.rows:,} rows and has {after.rows:,}")
            else:
                changed = [name for name, digest in before.columns.items() if after.columns.get(name, digest) != digest]
                changes += [f'[{section}] column "{name}" changed' for name in changed]
        return changes


class Check(Result):
    """A gate that halts the study if it has faults."""

    key: str
    faults: int
    found: Annotated[str | None, WORDING] = None
    public: str | None = None
    """Where `found` quotes cells, the same without them."""
    waiting: bool | None = None
    """True where more data may yet mend it."""


class Removal(Result):
    """One step of the flow of units: an exclusion, or the units that a metric has no value for."""

    rule: Annotated[str, WORDING]
    metric: str | None = None
    by_arm: dict[str, int]
    outside_arms: int
    p_value: float | None = None
    """Of the test that every arm loses the same share. None for units that a look leaves to one side."""
    flagged: bool


class SampleRatio(Result):
    counts: dict[str, int]
    """Of clusters where clusters were assigned, and else of units."""
    expected: dict[str, float]
    chi2: float
    p_value: float
    anytime_p_value: float


class Difference(Result):
    treatment: str
    column: str
    level: str | None = None
    smd: float | None = None
    """None where the covariate varies within neither arm, yet differs between them."""
    p_value: Annotated[float | None, Since("0.2.0.dev0")] = None
    """Corrected for all the differences. Only where it is beyond `max_smd`, and the plan has `smd_p`."""
    flagged: bool


class JointBalance(Result):
    treatment: str
    chi2: float
    df: int
    p_value: float
    flagged: bool


class Crossovers(Result):
    """Ids that were seen in two arms, before any exclusion."""

    units: int
    among: int


class EventCounts(Result):
    """What became of a table's events, pooled over the arms. Each is counted under the first that applies."""

    table: str
    read: int
    unknown: int
    """Of no known unit."""
    not_analysed: int
    """Of a unit that was excluded, or that this look leaves to one side."""
    outside: int
    """Outside every window."""
    unmatched: int
    """Inside one, but failing its `where`."""
    no_amount: int
    used: int
    unsummed: int
    """Those without an amount that an outcome's sum passed over, with no word in the plan that they are zero."""


class Enrolment(Result):
    enrolled: int
    mature: int
    """The units whose windows have all ended."""
    expected_end: Annotated[str | None, WORDING] = None
    """The date by which the last window should end, at the recent rate of enrolment."""
    silent_days: int | None = None
    """Those just before the plan's `ends` on which nobody enrolled, where that is unusual."""


class Gates(Result):
    rows: int
    loaded: dict[str, int]
    """Units by arm, before exclusions."""
    arms: dict[str, int]
    """Units by arm, after exclusions."""
    checks: list[Check]
    flow: list[Removal]
    sample_ratio: SampleRatio | None = None
    balance: list[Difference] | None = None
    joint_balance: list[JointBalance] | None = None
    repeats: Annotated[int | None, Since("0.2.0.dev0")] = None
    """Removed rows of ids that another row stands for. By arm, their number would be an outcome."""
    crossovers: Annotated[Crossovers | None, Since("0.2.0.dev0")] = None
    events: Annotated[list[EventCounts] | None, Since("0.2.0.dev0")] = None
    enrolment: Annotated[Enrolment | None, Since("0.2.0.dev0")] = None
    baseline: Annotated[Baseline | None, Since("0.2.0.dev1")] = None

    @property
    def units(self) -> int:
        return sum(self.arms.values())

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.faults]


class Seal(Result):
    sha256: str
    """Of the holdout's ascending ids, joined by commas."""
    training: dict[str, int]
    holdout: dict[str, int]


class Calibrated(Result):
    """How often one test erred when the pooled outcomes were re-randomized."""

    hypothesis: str
    """Or what else is tested, in words."""
    check: Annotated[CheckName | None, Since("0.2.0.dev0")] = None
    """None for a hypothesis's own interval about zero."""
    false_above: float
    false_below: float
    nominal: float
    limit: float
    holds: bool
    widened_by: Annotated[float | None, Since("0.2.0.dev0")] = None
    """Where it does not hold and the plan allows, the factor on its critical value with which it does."""


class Calibration(Result):
    replications: int
    intervals: list[Calibrated]
    further: Annotated[list[Calibrated] | None, Since("0.2.0.dev0")] = None
    """Of hypotheses, under the other checks."""
    segments: Annotated[list[Calibrated] | None, Since("0.2.0.dev0")] = None
    hazard_ratios: Annotated[list[Calibrated] | None, Since("0.2.0.dev1")] = None
    promotion: Annotated[list[Calibrated] | None, Since("0.2.0.dev0")] = None
    leverages: Annotated[dict[str, float] | None, Since("0.2.0.dev0")] = None
    """By hypothesis, in its smaller arm, where it is not negligible."""
    segment_leverages: Annotated[dict[str, float] | None, Since("0.2.0.dev0")] = None
    """By metric, in an arm of one unit."""

    def of(self, hypothesis: str) -> list[Calibrated]:
        return self._by_hypothesis.get(hypothesis, [])

    @cached_property
    def _by_hypothesis(self) -> dict[str, list[Calibrated]]:
        found: dict[str, list[Calibrated]] = {}
        for it in (*self.intervals, *(self.further or [])):
            found.setdefault(it.hypothesis, []).append(it)
        return found

    def of_segments(self, metric: str, dimension: str) -> list[Calibrated]:
        return [it for it in self.segments or [] if it.hypothesis == cut_name(metric, dimension)]

    def of_hazard_ratio(self, hypothesis: str) -> list[Calibrated]:
        return [it for it in self.hazard_ratios or [] if it.hypothesis == hypothesis]

    def failing(self, hypothesis: str) -> Calibrated | None:
        return next(iter(unmended(self.of(hypothesis))), None)


def cut_name(metric: str, dimension: str) -> str:
    return f"{metric} by {dimension}"


def unmended(checks: Iterable[Calibrated]) -> list[Calibrated]:
    """Those that do not hold, and were not widened until they do."""
    return [it for it in checks if not (it.holds or it.widened_by)]


def widening(checks: Iterable[Calibrated]) -> float:
    """The one factor that serves all of these checks."""
    return max((it.widened_by or 1.0 for it in checks), default=1.0)
