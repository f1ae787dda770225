"""The plan's tables about inference: design, hypotheses, segments, looks and the decision."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from readout.plan.base import MOST_ARMS, Label, Name, Named, Resamples, Table, as_list
from readout.plan.columns import Conditions, Time, in_words
from readout.plan.methods import MethodName, SegmentMethodName

Weight = Annotated[float, Field(gt=0)]
Money = Annotated[float, Field(ge=0)]
Names = Annotated[list[Name], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
MOST_LOOKS = 50
MOST_COSTS = 1_000
MOST_SEGMENT_METRICS = 100


class Design(Table):
    arm: Name
    """The column that holds each unit's arm."""
    control: Label
    allocation: Annotated[dict[Name, Weight], Field(min_length=2, max_length=MOST_ARMS)] | Literal["unknown"]
    """The planned weights, whose order is the arms' order everywhere; or "unknown", with `arms` beside it."""
    arms: Annotated[list[Label], Field(max_length=MOST_ARMS)] = Field(default_factory=list)
    """The arms in order, where the allocation is unknown."""
    cluster: Name | None = None
    """The column of groups that were assigned whole."""
    cluster_errors: Name | None = None
    """The column of groups to cluster the errors by, where units were assigned one by one."""
    block: Name | None = None
    """The column of blocks (strata), pairs or ramp stages within which units were assigned."""
    block_allocation: Named[Named[Weight]] = Field(default_factory=dict)
    """The planned weights of each block that differs from `allocation`."""

    @model_validator(mode="before")
    @classmethod
    def _arms_in_order(cls, given: object) -> object:
        if isinstance(given, dict) and isinstance(given.get("allocation"), dict):
            return {"arms": list(given["allocation"])} | given
        return given

    @property
    def treatments(self) -> list[str]:
        return [arm for arm in self.arms if arm != self.control]

    @property
    def error_groups(self) -> str | None:
        return self.cluster or self.cluster_errors

    @property
    def allocation_may_vary(self) -> bool:
        return bool(self.block_allocation) or self.allocation == "unknown"

    @property
    def blocks_may_differ(self) -> bool:
        """Whether some blocks may favour an arm more than others do, as a ramp's stages do."""
        return bool(self.block) and self.allocation_may_vary

    def shares(self, block: str | None = None) -> dict[str, float] | None:
        """The chance of each arm, in the arms' order. None where the plan does not know it."""
        weights = self.block_allocation.get(block or "", self.allocation)
        if isinstance(weights, str):
            return None
        total = sum(weights[arm] for arm in self.arms)
        return {arm: weights[arm] / total for arm in self.arms}


class Adjustable(Table):
    """The keys for covariate adjustment."""

    adjust: Names = Field(default_factory=list)
    """Covariates for a regression adjustment, which becomes the estimate."""
    adjustment: Literal["lin", "additive"] = "lin"
    """A slope for each arm (Lin), or ANCOVA with common slopes and block fixed effects."""
    max_leverage: Annotated[float, Field(ge=0.03)] | None = None
    """Above this leverage, the arms share their slopes. 0.15, unless `method` or `adjustment` is named."""
    cuped: Name | None = None
    """A covariate for CUPED, or one more for the regression."""

    @property
    def regressed(self) -> bool:
        return bool(self.adjust) or self.adjustment == "additive"


class Hypothesis(Adjustable):
    metric: Name
    treatment: Label = ""
    """The arm that is tested. Beside a `contrast`, a name for what that measures."""
    versus: Label = ""
    """The arm to compare with. The control by default."""
    contrast: Named[float] | None = None
    """Weights over arms that sum to zero, such as a factorial main effect's, in place of two arms."""
    where: Conditions | None = None
    """A pre-specified subgroup, within which the effect is estimated."""
    interaction: Name | None = None
    """A column: the effect at its higher level less that at its lower; for a number, the effect's slope on it."""
    scale: Literal["absolute", "relative"] = "absolute"
    """With "relative" the lift is what is tested, and what `harm_margin` is in."""
    family: Name = "primary"
    """Hypotheses of one family share one error rate. "none" stands outside every family."""
    method: MethodName = "score-hull"
    """By default "tie-corrected" for a quantile."""
    if_miscalibrated: Literal["widen", "withhold", "flag"] = "widen"
    """What follows if the interval cannot hold its level on this study. "flag" where the plan names another method."""
    cuped_role: Literal["primary", "sensitivity"] = "primary"
    """Whether the CUPED estimate is the one that is tested and decides, or stands beside it."""
    alternative: Literal["two-sided", "better", "worse"] = "two-sided"
    harm_margin: Annotated[float, Field(ge=0)] | None = None
    """Makes this a guardrail. It is the non-inferiority margin: the largest safe harm, in the metric's unit."""
    bootstrap: bool = False
    """Whether to add a percentile bootstrap interval, and check that it agrees."""
    received: Name | None = None
    """The column of who took the treatment up, or of how much of it. Adds the complier effect."""
    complier_interval: Literal["anderson-rubin", "wald"] = "anderson-rubin"
    """"wald" is the delta method's interval, which needs a strong first stage."""

    @property
    def weights(self) -> dict[str, float]:
        """By arm, with those that count for the effect first."""
        weights = self.contrast or {self.treatment: 1.0, self.versus: -1.0}
        return {arm: weights[arm] for arm in sorted(weights, key=lambda arm: weights[arm] < 0) if weights[arm]}

    @property
    def arms(self) -> list[str]:
        return list(self.weights)

    @property
    def favoured(self) -> list[str]:
        """The arms whose weights are above zero."""
        return [arm for arm, weight in self.weights.items() if weight > 0]

    def side(self, sign: int) -> str:
        """The arms whose weights have this sign, in words."""
        return " + ".join(arm for arm, weight in self.weights.items() if weight * sign > 0)

    @property
    def subgroup(self) -> str:
        """Such as "region is north". Empty where the hypothesis is about all units."""
        return in_words(self.where or [])

    @property
    def relative(self) -> bool:
        return self.scale == "relative"

    @property
    def cuped_decides(self) -> bool:
        return bool(self.cuped) and self.cuped_role == "primary"

    @property
    def covariates(self) -> list[str]:
        """Those of the estimate that is tested."""
        return list(dict.fromkeys([*self.adjust, *([self.cuped] if self.cuped and self.cuped_decides else [])]))

    @property
    def adjusted(self) -> bool:
        return self.regressed or self.cuped_decides

    @property
    def role(self) -> Literal["primary", "secondary", "guardrail"]:
        if self.harm_margin is not None:
            return "guardrail"
        return "primary" if self.family == "primary" else "secondary"


class Family(Table):
    correction: Literal["holm", "benjamini-hochberg"] = "holm"


class Bootstrap(Table):
    resamples: Resamples = 10_000
    buckets: Annotated[int, Field(ge=200, le=100_000)] | None = None
    """Resample the sums of this many hashed buckets an arm, rather than its units. For millions of rows."""
    width_ratio: Annotated[list[Weight], Field(min_length=2, max_length=2)] = Field(default_factory=lambda: [0.8, 1.25])
    """Flag a bootstrap interval whose width, over the analytic one's, is outside these limits."""


class Segments(Adjustable):
    metric: Name | Annotated[list[Name], Field(min_length=1, max_length=MOST_SEGMENT_METRICS)]
    """One metric, or several."""
    dimensions: list[Name] = Field(default_factory=list)
    """Columns whose interaction with each arm is tested, as one Holm family."""
    exploratory: list[Name] = Field(default_factory=list)
    """Further cuts. They are labelled, stand outside the family, and never reach the decision."""
    method: SegmentMethodName = "score-hull"
    """"hc3" is the large-sample recipe: HC3 errors, normal limits and a chi-square Wald test."""

    @property
    def metrics(self) -> list[str]:
        return [self.metric] if isinstance(self.metric, str) else self.metric

    @property
    def adjusted(self) -> bool:
        return self.regressed or bool(self.cuped)

    @property
    def columns(self) -> list[str]:
        return self.dimensions + self.exploratory


class Looks(Table):
    method: Literal["obrien-fleming", "pocock", "anytime"] = "obrien-fleming"
    units: Annotated[int, Field(gt=0)]
    """The planned final sample."""
    at: Annotated[list[Annotated[float, Field(gt=0, le=1)]], Field(max_length=MOST_LOOKS)] = Field(default_factory=list)
    """The information fractions, or shares of that sample, at which to look, ending in 1. "anytime" needs none."""
    ends: Time | None = None
    """The last day or time of enrolment. The look after it is final at any size."""

    @model_validator(mode="before")
    @classmethod
    def _one_look_at_the_end(cls, given: object) -> object:
        by_date = isinstance(given, dict) and given.get("ends") and given.get("method") != "anytime"
        return {"at": [1]} | given if isinstance(given, dict) and by_date else given

    @model_validator(mode="after")
    def _rises_to_one(self) -> Self:
        if self.method == "anytime" and self.at:
            raise ValueError('expected no `at` where method = "anytime", which allows a look at any size.')
        if self.method != "anytime" and (self.at[-1:] != [1] or self.at != sorted(set(self.at))):
            raise ValueError("expected `at` to rise and end in 1, such as at = [0.5, 1].")
        return self


class CostGrid(Table):
    low: Money
    high: Money
    step: Weight

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not 0 <= (self.high - self.low) / self.step < MOST_COSTS:
            raise ValueError(f"expected low <= high, and at most {MOST_COSTS:,} costs between them.")
        return self

    @property
    def costs(self) -> list[float]:
        steps = int((self.high - self.low) / self.step + 1e-9)
        return [round(self.low + step * self.step, 12) for step in range(steps + 1)]


class Decision(Table):
    rule: Literal["gain", "interaction", "none"] = "gain"
    """Act on a gain over the control, or on an interaction; or report the findings and recommend nothing."""
    metric: Name = ""
    """The metric that decides. By default that of the first primary hypothesis."""
    cost: Money | Named[Money] | None = None
    """The cost of treating one unit, or one cost an arm. Without it the decision is ship or do not ship."""
    cost_grid: CostGrid | None = None
    """Other costs at which to show the decision, as sensitivity."""
    value: Weight = 1
    """The revenue from one unit of the metric, such as the price of a conversion."""
    margin: Annotated[float, Field(gt=0, le=1)] | None = None
    """The share of revenue that is profit. With it the decision is on profit."""
    bounds: Literal["simultaneous", "each"] = "simultaneous"
    """Whether the limits that decide hold for the whole family at once."""

    population: Annotated[int, Field(gt=0)] | None = None
    """How many units a rollout would reach, for the totals that the readout gives."""

    @property
    def worth(self) -> float:
        """What one unit of the metric brings in, in the money that costs are in."""
        return self.value * (self.margin or 1)

    def cost_of(self, treatment: str) -> float:
        return self.cost[treatment] if isinstance(self.cost, dict) else self.cost or 0.0
