"""Who a frozen policy treats among all of a study's units, cut into named segments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import narwhals as nw
import numpy as np
import pandas as pd

from readout.data.columns import MISSING_LEVEL
from readout.errors import ReadoutError, nearest
from readout.plan import roles
from readout.plan.audience import Audience as Stated
from readout.plan.columns import Column
from readout.plan.schema import Plan
from readout.results.targeting import Rule
from readout.stats.hashing import PRIME, seeded_hash
from readout.stats.moments import Array
from readout.study.computing import Computing
from readout.study.door import Study
from readout.study.stages import Stages
from readout.targeting.setting import Setting

WHOLE = "audience"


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
    members: pd.DataFrame
    """`id`, `segment`, `treatment` and `held_back` of each unit, from the top of the ranking down."""
    suppressed: int
    suppress_by: list[str] = field(default_factory=list)

    @property
    def released(self) -> pd.DataFrame:
        return self.members[~self.members["held_back"]]

    @property
    def sizes(self) -> dict[tuple[str, str], int]:
        """By segment and treatment, counted from the rows."""
        counts: dict[tuple[str, str], int] = self.released.groupby(["segment", "treatment"]).size().to_dict()  # type: ignore[assignment]
        return counts


def audience_of(study: Study, request: Request | None = None) -> Audience:
    """What a first release would hold. It reads no earlier one, so it works in any clone, and writes nothing."""
    return drawn(study._stages, request or Request(), ([], set()))


def drawn(stages: Stages, request: Request, carried: tuple[list[str], set[str]]) -> Audience:
    """`carried` is the columns that earlier releases suppressed by, and the ids that they held back."""
    plan, setting = stages.plan, Setting(stages.plan)
    stated = setting.targeting.audience or Stated()
    policy = request.policy or stated.policy or stages.result("holdout").winner.policy
    stages.result("holdout")
    if stages.absent_data or not (frozen := stages.computing.frozen):
        raise stages.absent_data or ReadoutError("The study has no frozen models.")
    split, by = stages.computing.split, request.by or stated.by
    share = stated.hold_back if request.hold_back is None else request.hold_back
    if share is not None and not 0 <= share < 1:
        remedy = "For a tenth, give 0.1."
        raise ReadoutError.at("--hold-back", expected="a share below 1", found=f"{share:g}", remedy=remedy)
    arm, order = stages.computing.assignment(frozen, policy)
    rule = frozen.rules[policy]
    suppressed_before, held_before = carried
    suppress_by = sorted({name for name in (stated.suppress, request.suppress, *suppressed_before) if name})
    columns, ids = _columns(stages, by, suppress_by), split.covariates.index.astype(str)
    # A stream of its own, so fresh against the experiment's arms; and the same slice in every release.
    held = seeded_hash(columns["assigned"], plan.seed, "fresh control") < (share or 0) * PRIME
    held |= np.isin(columns["assigned"], columns["assigned"][ids.isin(held_before)])
    members = pd.DataFrame(
        {
            "id": ids,
            "segment": _merged(columns["segment"], request.merge),
            "treatment": np.array(setting.arms)[arm],
            "held_back": held,
        }
    )
    chosen = arm != setting.control
    return Audience(
        rule=rule,
        aggregate=_in_words(plan, rule, len(arm)) + (f", cut by {by}" if by else ""),
        members=members.iloc[order[(chosen & columns["allowed"])[order]]].reset_index(drop=True),
        suppressed=int(np.sum(chosen & ~columns["allowed"])),
        suppress_by=suppress_by,
    )


def _in_words(plan: Plan, rule: Rule, population: int) -> str:
    among = f"the study's {population:,} {plan.display.units}"
    if rule.rule == "top":
        return f"the top {rule.k}% of {among} by the ranking {rule.ranking}"
    return f"those of {among} whom the policy {rule.policy} treats"


def _columns(stages: Stages, by: str | None, suppress: list[str]) -> dict[str, Array]:
    """Read afresh, since the record need not bind them: a list of who opted out goes on growing after a study."""
    plan, truth = stages.plan, Setting(stages.plan).targeting.truth
    if by in {*roles.outcomes(plan), plan.design.arm, *((truth.effect, truth.type) if truth else ())} - {None}:
        expected, remedy = "a column fixed before assignment", "Its segments would hand over results. Name another."
        raise ReadoutError.at("The segments", expected=expected, found=f'"{by}"', remedy=remedy)
    units = stages.computing.units
    more = {name: Column(type="number") for name in suppress} | ({by: Column()} if by else {})
    if more := {name: it for name, it in more.items() if name not in units.columns.aliases}:
        wider = plan.model_copy(update={"columns": plan.columns | more})
        units = Computing(wider, stages.folder, stages.data_folders, stages.frames).units
    wanted = {"assigned": nw.col("_cluster_key" if plan.design.cluster else "_key")}
    wanted |= {"segment": units.level(by)} if by else {}
    found = units.rows(wanted | {f"suppress {name}": units.level(name) for name in suppress})
    allowed = np.ones(units.size, dtype=bool)
    for name in suppress:
        marks = found.pop(f"suppress {name}")
        if others := sorted(set(marks) - {"0", "1"}):
            remedy = "Give every unit a 1 to suppress it, or a 0."
            found_there = "an empty cell" if MISSING_LEVEL in others else "other values"
            raise ReadoutError.at(f'Column "{name}"', expected="only 0 and 1", found=found_there, remedy=remedy)
        allowed &= marks == "0"
    return {"segment": np.full(units.size, WHOLE), "allowed": allowed} | found


def _merged(levels: Array, merge: Mapping[str, Sequence[str]]) -> Array:
    code, present = pd.factorize(levels)
    names = {str(level): str(level) for level in present}
    joined = [level for parts in merge.values() for level in parts]
    for level in joined:
        if level not in names:
            raise ReadoutError(f'There is no segment "{level}" to merge. {nearest(level, names)}')
        if joined.count(level) > 1:
            raise ReadoutError(f'The segment "{level}" is merged twice. Name it once.')
    names |= {level: name for name, parts in merge.items() for level in parts}
    return np.array(list(names.values()), dtype=object)[code]
