"""The whole plan, with every default filled in."""

import datetime
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import Field, PrivateAttr, model_validator

from readout.plan.base import Name, Named, Table
from readout.plan.columns import Column, Data, Derived, Events, Exclusion, Gates
from readout.plan.inference import Adjustable, Bootstrap, Decision, Design, Family, Hypothesis, Looks, Segments
from readout.plan.methods import MethodName, Situation, default_method, obstacle
from readout.plan.metrics import Metric
from readout.plan.rehearsal import Rehearsal
from readout.plan.targeting import Targeting
from readout.results.estimates import Estimand
from readout.results.gates import Calibration, unmended

MOST_HYPOTHESES = 5_000
MOST_EVENT_TABLES = 20
MOST_DERIVED = 200
MOST_EXCLUSIONS = 100
MAX_LEVERAGE = 0.15
SMD_P = 0.01
Filled = TypeVar("Filled", bound=Table)


def _with(table: Filled, defaults: dict[str, Any]) -> Filled:
    """With these values for the keys that it does not name."""
    return table.model_copy(update={key: it for key, it in defaults.items() if key not in table.model_fields_set})


class Display(Table):
    """Words for the reader. No number depends on them."""

    unit: Name = "unit"
    """What one unit is called."""
    units: Name = ""
    """Its plural, where adding an s will not do."""
    currency: str = "$"
    horizon: Name = "the study's window"
    """How long outcomes were observed."""
    labels: Named[Named[Name]] = Field(default_factory=dict)
    """By column, how to show a level. The record keeps the data's spelling, and a footnote gives it."""
    snapshots: list[Name] = Field(default_factory=list)
    """The study's own snapshots to show in readout.md and on the page."""

    @model_validator(mode="before")
    @classmethod
    def _plural(cls, given: object) -> object:
        return {"units": f"{given.get('unit', 'unit')}s"} | given if isinstance(given, dict) else given


class Deviation(Table):
    """A change made before the plan came to readout. Later ones go through `readout amend`."""

    date: Annotated[datetime.date, Field(strict=False)]
    change: Name
    why: Name
    seen: Literal["nothing", "covariates", "effects", "holdout"]
    """The most that had been seen by then."""
    sections: list[Literal["gates", "effects", "segments", "targeting", "decision"]] = Field(default_factory=list)
    """The parts of the analysis whose rules it set."""


class LookedAt(Table):
    """Marks of the units that a quick look saw. A run on those units is retrospective."""

    outcomes: list[Name] = Field(default_factory=list)
    """Digests of their outcomes, each with its arm."""
    assignment: Annotated[list[int], Field(min_length=32, max_length=512)] | None = None
    """A count sketch of which id is in the control."""


class Plan(Table):
    format: Literal[1]
    title: Name
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    alpha: Annotated[float, Field(ge=1e-6, le=0.5)] = 0.05
    defaults: Literal["0.1", "0.2"] = "0.2"
    """The release whose default methods apply. A lock fixes it, so that a later release changes no number."""
    floor: Annotated[int, Field(ge=1)] = 5
    """The privacy floor: a segment or a subgroup with fewer units than this in an arm records no statistic."""
    extends: Name | None = None
    """A file of shared tables, relative to this one. They are merged under this plan's own, and locked with them."""
    without: Named[Name] = Field(default_factory=dict)
    """Shared hypotheses, exclusions or columns that this study leaves out, each with the reason."""
    owner: str = ""
    """Who answers for the study, for `readout index`."""
    abandoned: str = ""
    """Why the study was given up, for `readout index`."""
    question: str = ""
    retrospective: bool = False
    """Whether the results were known before this plan was locked."""
    credits: list[Name] = Field(default_factory=list)
    limitations: list[Name] = Field(default_factory=list)
    record: Name = "snapshots"
    """The record's folder, relative to the plan."""
    display: Display = Field(default_factory=lambda: Display.model_validate({}))
    data: Data
    events: Annotated[Named[Events], Field(max_length=MOST_EVENT_TABLES)] = Field(default_factory=dict)
    columns: Named[Column] = Field(default_factory=dict)
    derived: Annotated[Named[Derived], Field(max_length=MOST_DERIVED)] = Field(default_factory=dict)
    exclusions: Annotated[list[Exclusion], Field(max_length=MOST_EXCLUSIONS)] = Field(default_factory=list)
    design: Design
    gates: Gates = Field(default_factory=Gates.model_construct)
    metrics: Annotated[Named[Metric], Field(min_length=1)]
    hypotheses: Annotated[Named[Hypothesis], Field(min_length=1, max_length=MOST_HYPOTHESES)]
    families: Named[Family] = Field(default_factory=dict)
    bootstrap: Bootstrap = Field(default_factory=Bootstrap.model_construct)
    segments: Segments | None = None
    looks: Looks | None = None
    targeting: Targeting | None = None
    decision: Decision = Field(default_factory=Decision.model_construct)
    rehearsal: Rehearsal | None = None
    deviations: list[Deviation] = Field(default_factory=list)
    looked_at: LookedAt | None = None

    _as_written: dict[str, Any] = PrivateAttr(default_factory=dict)
    _inherited: dict[str, Any] = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, tables: dict[str, Any]) -> "Plan":
        plan = cls.model_validate(tables).filled()
        plan._as_written = tables
        return plan

    def inheriting(self, tables: dict[str, Any]) -> "Plan":
        plan = self.model_copy()
        plan._inherited = tables
        return plan

    @property
    def inherited(self) -> dict[str, Any]:
        """The shared tables that `extends` brought in."""
        return self._inherited

    @property
    def as_written(self) -> dict[str, Any]:
        """The tables before any default was filled in."""
        return self._as_written

    def filled(self) -> "Plan":
        """The plan with the defaults that depend on its other tables."""
        hypotheses = {name: self._filled_hypothesis(hypothesis) for name, hypothesis in self.hypotheses.items()}
        named = sorted({hypothesis.family for hypothesis in hypotheses.values()} - {"none"})
        deciding = min(hypotheses.values(), key=lambda it: (it.role != "primary", it.role == "guardrail"))
        tests = [it for it in hypotheses.values() if it.role != "guardrail"]
        # That an effect differs between groups says nothing of whether to act.
        decision = _with(self.decision, {"rule": "none"} if tests and all(map(self.is_interaction, tests)) else {})
        plan = self.model_copy(
            update={
                "hypotheses": hypotheses,
                "families": {name: Family() for name in named} | self.families,
                "decision": decision.model_copy(update={"metric": self.decision.metric or deciding.metric}),
            }
        )
        segments, targeting = plan.segments, plan.targeting
        if segments:
            method = "cr2" if self.design.error_groups else "skew-corrected"
            segments = _with(segments, {"method": method} if self.first_defaults else self._fallback(segments))
        by_chance = not self.first_defaults and "max_smd" not in self.gates.model_fields_set
        gates = _with(self.gates, {"smd_p": SMD_P} if by_chance else {})
        if targeting:
            metric = plan.metrics.get(targeting.metric)
            targeting = targeting.filled(plan.design, metric, segments.dimensions if segments else None, self.defaults)
        return plan.model_copy(update={"segments": segments, "targeting": targeting, "gates": gates})

    @property
    def first_defaults(self) -> bool:
        """Whether the study keeps the methods and rules that release 0.1 chose by default."""
        return self.defaults == "0.1"

    def _fallback(self, table: Adjustable) -> dict[str, Any]:
        named = {"adjustment", "method"} & table.model_fields_set
        return {"max_leverage": MAX_LEVERAGE} if table.adjust and not (named or self.first_defaults) else {}

    def situation(self, metric: str, *, adjusted: bool) -> Situation:
        design = self.design
        return Situation(
            kind=self.metrics[metric].definition,
            blocked=bool(design.block),
            clustered=bool(design.error_groups),
            assigned_by_cluster=bool(design.cluster),
            adjusted=adjusted,
            sequential=bool(self.looks),
            unequal_blocks_of_many_arms=bool(design.block_allocation) and len(design.arms) > 2,
        )

    def _filled_hypothesis(self, it: Hypothesis) -> Hypothesis:
        defaults: dict[str, Any] = {"versus": self.design.control} | self._fallback(it)
        defaults |= {"treatment": it.side(1), "versus": it.side(-1)} if it.contrast else {}
        defaults |= {"family": "none"} if it.harm_margin is not None else {}
        if it.metric not in self.metrics:
            return _with(it, defaults)
        named = "method" in it.model_fields_set
        if self.first_defaults or (named and obstacle(it.method, self.situation(it.metric, adjusted=True))):
            it = _with(it, {"cuped_role": "sensitivity"} if it.cuped or self.first_defaults else {})
        if self.first_defaults:
            defaults["complier_interval"] = "wald"
        # What needs two plain counts serves these no better than it does an adjusted estimate.
        situation = self.situation(it.metric, adjusted=it.adjusted or bool(it.contrast or it.interaction))
        method = default_method(get_args(MethodName), situation, self.defaults)
        if self.first_defaults:
            # Its deciding calibration counts misses of zero, which with few events says little of a far margin.
            lenient = named or (it.harm_margin is not None and method == "newcombe")
            defaults["if_miscalibrated"] = "flag" if lenient else "withhold"
        elif named and it.method != method:
            defaults["if_miscalibrated"] = "flag"
        return _with(it, defaults | {"method": method})

    @property
    def privacy_floor(self) -> int:
        return max(self.floor, self.targeting.floor if self.targeting else 1)

    @property
    def follow_up(self) -> float:
        """The days from a unit's assignment until all of its windows have ended."""
        return max((events.follow_up for events in self.events.values()), default=0)

    @property
    def level(self) -> float:
        return 1 - self.alpha

    @cached_property
    def _members(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for name, hypothesis in self.hypotheses.items():
            members.setdefault(hypothesis.family, []).append(name)
        return members | {"none": []}

    def family(self, name: str) -> list[str]:
        return list(self._members.get(name, []))

    def is_interaction(self, it: Hypothesis) -> bool:
        """Whether it compares effects: across the levels of a column, or those of a second factor."""
        return bool(it.interaction) or (it.weights.get(self.design.control, 0) > 0 and len(it.weights) > 2)

    @cached_property
    def deciding(self) -> Mapping[str, str]:
        """By treatment, the hypothesis whose estimate decides on it. The whole sample goes before a subgroup."""
        rule, chosen = self.decision.rule, dict[str, str]()
        for name, it in sorted(self.hypotheses.items(), key=lambda by: (by[1].role != "primary", bool(by[1].where))):
            gain = it.weights.get(self.design.control, 0) < 0 and not it.interaction
            ruled = {"gain": gain, "interaction": bool(it.interaction), "none": False}[rule]
            if it.metric == self.decision.metric and ruled and it.role != "guardrail":
                chosen.setdefault(it.treatment, name)
        return {arm: chosen[arm] for arm in self.design.arms if arm in chosen} | chosen

    @property
    def costed(self) -> list[str]:
        """What has a cost: each treatment, or each factor where contrasts decide."""
        factors = any(self.hypotheses[name].contrast for name in self.deciding.values())
        return list(self.deciding) if factors else self.design.treatments

    @property
    def attrition_by_block(self) -> bool:
        """Under the first defaults, only where the pooled test is wrong: where blocks may differ in allocation."""
        return bool(self.design.block) and (self.design.allocation_may_vary or not self.first_defaults)

    @cached_property
    def guarded(self) -> list[str]:
        """The treatments that have a guardrail."""
        named = [it.treatment for it in self.hypotheses.values() if it.role == "guardrail"]
        return list(dict.fromkeys([*(arm for arm in self.design.treatments if arm in named), *named]))

    def withholds(self, name: str, calibration: Calibration) -> bool:
        """Under the first defaults, only the check of a hypothesis's own interval can withhold it. The others flag."""
        failing = [it for it in unmended(calibration.of(name)) if not (it.check and self.first_defaults)]
        return bool(failing) and self.hypotheses[name].if_miscalibrated != "flag"

    def population(self, metric: str, among: str = "") -> str:
        """Who is analysed for a metric, in words."""
        dropping = metric in self.metrics and self.metrics[metric].missing == "drop"
        limits = ["were not excluded"] * bool(self.exclusions) + [f"have a value of {metric}"] * dropping
        if not limits:
            return among or f"all assigned {self.display.units}"
        return f"{among or f'the assigned {self.display.units}'} that {' and '.join(limits)}"

    def subgroup(self, it: Hypothesis) -> str:
        """The units that a hypothesis's `where` picks, in words. Empty where it has none."""
        return f"{self.display.units} whose {it.subgroup}" if it.where else ""

    def estimand(self, metric: str, intervention: str, baseline: str, method: str, **fields: str) -> Estimand:
        """The question in this plan's words. `fields` replace the whole-sample defaults."""
        defaults = {
            "intervention": intervention,
            "population": self.population(metric),
            "baseline": baseline,
            "horizon": self.display.horizon,
            "metric": metric,
            "unit": f"per {self.display.unit}",
            "interval": f"{self.level * 100:.4g}% {method} interval",
            "scope": "the full sample",
        }
        return Estimand(**defaults | fields)
