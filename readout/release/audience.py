"""Who a frozen policy treats among all of a study's units, cut into named segments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import narwhals as nw
import pyarrow as pa

from readout.analysis.decision import decide
from readout.data.audience import AudienceTable
from readout.data.columns import MISSING_LEVEL
from readout.data.units import Units
from readout.errors import ReadoutError, nearest
from readout.plan import roles
from readout.plan.audience import Audience as Stated
from readout.plan.columns import Column
from readout.plan.schema import Plan
from readout.release.store import Kept
from readout.results.targeting import Evaluation, Rule
from readout.stats.hashing import PRIME, seeded_hash
from readout.study import Study
from readout.targeting.setting import Setting
from readout.workflow.computation import Computation
from readout.workflow.runner import Runner

if TYPE_CHECKING:
    from readout.targeting import Frozen

WHOLE = "audience"
MOST_SEGMENTS = 100_000


@dataclass(frozen=True)
class Request:
    """What is None is taken from [targeting.audience]."""

    destination: str | None = None
    policy: str | None = None
    by: str | None = None
    suppress: str | None = None
    """Honoured beside the plan's and those of earlier releases, and never in place of them."""
    hold_back: float | None = None
    merge: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By new name, the levels of `by` that it joins."""
    approver: str | None = None


@dataclass(frozen=True, repr=False)
class Audience:
    rule: Rule
    aggregate: str
    roster: AudienceTable
    sizes: dict[tuple[str, str], int]
    """Of those released, by segment and treatment, counted from the rows."""
    held_back: int
    suppressed: int
    suppress_by: list[str]


def audience_of(study: Study, request: Request | None = None) -> Audience:
    """What a first release would hold. It reads no earlier one, so it works in any clone, and writes nothing."""
    return drawn(study._runner, request or Request(), [])


def drawn(runner: Runner, request: Request, earlier: Sequence[Kept]) -> Audience:
    """Whatever the `earlier` releases suppressed by is applied again, and whoever they held back stays held back."""
    plan, stated = runner.plan, Setting(runner.plan).targeting.audience or Stated()
    holdout = runner.result("holdout")
    if runner.absent_data or not (frozen := runner.computation.frozen):
        raise runner.absent_data or ReadoutError("The study has no frozen models.")
    policy, by = request.policy or stated.policy or _winner(runner, holdout), request.by or stated.by
    if policy not in frozen.rules:
        raise ReadoutError(f'There is no policy "{policy}". {nearest(policy, frozen.rules)}')
    share = (stated.hold_back if request.hold_back is None else request.hold_back) or 0
    if not 0 <= share < 1:
        remedy = "For a tenth, give 0.1."
        raise ReadoutError.at("--hold-back", expected="a share below 1", found=f"{share:g}", remedy=remedy)
    carried = (name for release in earlier for name in release.suppress_by)
    suppress_by = sorted({name for name in (stated.suppress, request.suppress, *carried) if name})
    roster = AudienceTable(_described(_units_with(runner, by, suppress_by), by, suppress_by, share))
    segments = _segments(roster.levels(MOST_SEGMENTS + 1), request.merge)
    members_before = (batch for release in earlier for batch in release.members())
    suppressed = roster.draw(_assigned(runner, frozen, policy), segments, members_before)
    return Audience(
        rule=frozen.rules[policy],
        aggregate=_in_words(plan, frozen.rules[policy], runner.computation.units.size)
        + (f", cut by {by}" if by else ""),
        roster=roster,
        sizes=roster.sizes(),
        held_back=roster.held_back(),
        suppressed=suppressed,
        suppress_by=suppress_by,
    )


def _winner(runner: Runner, holdout: Evaluation) -> str:
    """The policy that is released where none is named. One that harms its own audience must be asked for by name."""
    found = decide(runner.plan, runner.result("effects"), runner.sections.calibration, holdout)
    policy = found.recommendation.policy or holdout.winner.policy
    harmful = [it.hypothesis for it in found.guardrails if it.on_audience == "harmful"]
    if harmful and policy == holdout.winner.policy:
        found_there, remedy = f"guardrail {harmful[0]} harmful", "To release it all the same, name it with --policy."
        raise ReadoutError.at(
            f'Policy "{policy}"', expected="no harm to its audience", found=found_there, remedy=remedy
        )
    return policy


def _assigned(runner: Runner, frozen: "Frozen", policy: str) -> Iterator[pa.RecordBatch]:
    """The `key`, `treatment`, `score` and `tie` of each unit whom the policy treats."""
    computation, arms = runner.computation, pa.array(runner.plan.design.arms)
    for it in computation.units.engine.batches(computation.assignment(frozen, policy)):
        order = {"score": it["score"], "tie": it["tie"]}
        yield pa.record_batch({"key": it["_key"], "treatment": arms.take(it["arm"])} | order)


def _in_words(plan: Plan, rule: Rule, population: int) -> str:
    among = f"the study's {population:,} {plan.display.units}"
    if rule.rule == "top":
        return f"the top {rule.k}% of {among} by the ranking {rule.ranking}"
    return f"those of {among} whom the policy {rule.policy} treats"


def _units_with(runner: Runner, by: str | None, suppress: list[str]) -> Units:
    """Read afresh, since the record need not bind them: a list of who opted out goes on growing after a study."""
    plan, truth = runner.plan, Setting(runner.plan).targeting.truth
    if by in {*roles.outcomes(plan), plan.design.arm, *((truth.effect, truth.type) if truth else ())} - {None}:
        expected, remedy = "a column fixed before assignment", "Its segments would hand over results. Name another."
        raise ReadoutError.at("The segments", expected=expected, found=f'"{by}"', remedy=remedy)
    units = runner.computation.units
    more = {name: Column(type="number") for name in suppress} | ({by: Column()} if by else {})
    if more := {name: it for name, it in more.items() if name not in units.columns.aliases}:
        wider = plan.model_copy(update={"columns": plan.columns | more})
        units = Computation(wider, runner.folder, runner.data_folders, runner.frames).units
    for name in suppress:
        marks = units.level(name)
        faults = units.offenders({"an empty cell": marks == MISSING_LEVEL, "other values": ~marks.is_in(["0", "1"])})
        for found in (found for found, (count, _) in faults.items() if count):
            remedy = "Give every unit a 1 to suppress it, or a 0."
            raise ReadoutError.at(f'Column "{name}"', expected="only 0 and 1", found=found, remedy=remedy)
    return units


def _described(units: Units, by: str | None, suppress: list[str], share: float) -> Iterator[pa.RecordBatch]:
    """Every unit, as an `AudienceTable` takes it."""
    plan = units.plan
    frame = units.frame.select(
        key=nw.col("_key"),
        id=units.columns[plan.data.unit] if plan.data.unit else nw.col("_row").cast(nw.String),
        level=units.level(by) if by else nw.lit(WHOLE),
        assigned=nw.col("_cluster_key" if plan.design.cluster else "_key"),
        allowed=nw.all_horizontal(nw.lit(True), *(units.level(it) == "0" for it in suppress), ignore_nulls=False),
    )
    for batch in units.engine.batches(frame):
        # A stream of its own, so fresh against the experiment's arms; and the same slice in every release.
        lots = seeded_hash(batch["assigned"].to_numpy(), plan.seed, "fresh control")
        yield batch.append_column("drawn", pa.array(lots < share * PRIME))


def _segments(levels: list[str], merge: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """By level, the name of its segment."""
    if len(levels) > MOST_SEGMENTS:
        remedy = "Cut by a column with fewer levels."
        raise ReadoutError.at("The segments", expected=f"at most {MOST_SEGMENTS:,}", found="more", remedy=remedy)
    names = {level: level for level in sorted(levels)}
    joined = [level for parts in merge.values() for level in parts]
    for level in joined:
        if level not in names:
            raise ReadoutError(f'There is no segment "{level}" to merge. {nearest(level, names)}')
        if joined.count(level) > 1:
            raise ReadoutError(f'The segment "{level}" is merged twice. Name it once.')
    return names | {level: name for name, parts in merge.items() for level in parts}
