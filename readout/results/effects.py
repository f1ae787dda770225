"""Effects on the whole sample and within segments."""

from functools import cached_property
from typing import Annotated, Literal

from readout.results.estimates import Descriptive, MaybeEstimate, NotEstimable, Result, Since
from readout.results.gates import Removal

Period = Literal["day", "week"]


class Agreement(Result):
    """Between the bootstrap's interval and the analytic one."""

    same_sign: bool
    width_ratio: float
    holds: bool


class Cuped(Result):
    covariate: str
    theta: float | None = None
    """The outcome's slope, or the numerator's. None where the covariate is one term of a regression."""
    variance_reduction: dict[str, float]
    """By arm, where the outcome varies in it."""
    same_sign: bool


class Bounds(Result):
    """Lee's (2009) bounds on the effect among the units that would have an outcome in either arm."""

    lower: MaybeEstimate
    upper: MaybeEstimate
    trimmed_arm: str | None = None
    trimmed_share: float | None = None
    flagged: bool
    """Whether the attrition gate flagged this metric."""


class LogRank(Result):
    """The log-rank test, stratified by block. With clusters it is the robust score test."""

    chi2: float
    p_value: float | None = None


class SurvivalCurve(Result):
    """One arm's Kaplan-Meier curve, read at even steps up to the horizon. It ends at the privacy floor."""

    metric: str
    arm: str
    times: list[float]
    survival: list[float]
    at_risk: list[int]
    lower: list[float] | None = None
    upper: list[float] | None = None
    """Pointwise limits from Greenwood's variance, on the log-log scale. None with clusters, or in a ramp."""


class Effect(Result):
    """A hypothesis's estimate, and those that stand beside it. Their ids begin with its name."""

    hypothesis: str
    main: MaybeEstimate
    rejected: bool
    """Whether no effect is ruled out, after the family's correction."""
    simultaneous: MaybeEstimate | None = None
    """The main estimate with limits that hold for its whole family at once."""
    lift: MaybeEstimate | None = None
    absolute: Annotated[MaybeEstimate | None, Since("0.2.0.dev1")] = None
    """The difference, where the lift is the main estimate."""
    levels: Annotated[list[Descriptive | NotEstimable] | None, Since("0.2.0.dev1")] = None
    """The metric in each of its arms within its subgroup, where it has one."""
    higher: Annotated[MaybeEstimate | None, Since("0.2.0.dev1")] = None
    lower: Annotated[MaybeEstimate | None, Since("0.2.0.dev1")] = None
    """Of an interaction with a column of two levels, the effect at each."""
    hazard_ratio: Annotated[MaybeEstimate | None, Since("0.2.0.dev1")] = None
    log_rank: Annotated[LogRank | None, Since("0.2.0.dev1")] = None
    survival: Annotated[MaybeEstimate | None, Since("0.2.0.dev1")] = None
    """The effect on the share of units that reach the horizon without the event."""
    bootstrap: MaybeEstimate | None = None
    agreement: Agreement | None = None
    cuped: MaybeEstimate | None = None
    cuped_fit: Cuped | None = None
    unadjusted: MaybeEstimate | None = None
    adjusted: MaybeEstimate | None = None
    """Adjusted for the covariates that the balance gate flagged."""
    adjusted_for: Annotated[list[str] | None, Since("0.2.0.dev0")] = None
    bounds: Annotated[Bounds | None, Since("0.2.0.dev0")] = None
    """Where units without an outcome were dropped."""
    widened_by: Annotated[float | None, Since("0.2.0.dev0")] = None
    """The factor that calibration put on the critical values."""
    uncapped: MaybeEstimate | None = None
    cace: MaybeEstimate | None = None
    first_stage: MaybeEstimate | None = None
    first_stage_f: float | None = None
    blocks_left_out: int | None = None
    """Blocks that lack one of the two arms."""


class Look(Result):
    number: int
    shares: list[float]
    """The information fraction at each look so far."""
    nominal_alpha: float
    final: bool


def cap_keys(metric: str) -> list[str]:
    """In `Effects.caps`: of a metric's column or numerator, and of its denominator."""
    return [metric, f"{metric}.denominator"]


class Trend(Result):
    """One treatment's effect on the deciding metric over time. It is unadjusted, and decides nothing."""

    treatment: str
    by: Period
    """Days since exposure, with the window cut short there; or the week of enrolment, by its first day."""
    labels: list[str]
    effects: list[Descriptive | NotEstimable]


class Effects(Result):
    hypotheses: list[Effect]
    arms: list[Descriptive | NotEstimable]
    """Each metric in each arm."""
    caps: dict[str, float]
    look: Look | None = None
    dropped: Annotated[list[Removal] | None, Since("0.2.0.dev0")] = None
    """For each metric, the units that have no value of it."""
    trends: Annotated[list[Trend] | None, Since("0.2.0.dev0")] = None
    curves: Annotated[list[SurvivalCurve] | None, Since("0.2.0.dev1")] = None

    @property
    def interim(self) -> bool:
        return bool(self.look and not self.look.final)

    def __getitem__(self, hypothesis: str) -> Effect:
        return self.hypotheses[self._positions[hypothesis]]

    def levels(self, metric: str) -> list[Descriptive | NotEstimable]:
        """The metric in each arm."""
        return self._by_metric.get(metric, [])

    @cached_property
    def _by_metric(self) -> dict[str, list[Descriptive | NotEstimable]]:
        found: dict[str, list[Descriptive | NotEstimable]] = {}
        for it in self.arms:
            found.setdefault(it.metric, []).append(it)
        return found

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {effect.hypothesis: at for at, effect in enumerate(self.hypotheses)}


class Segment(Result):
    level: str
    treated: int | None = None
    controls: int | None = None
    """Both None where the privacy floor withholds them."""
    effect: MaybeEstimate


class Interaction(Result):
    """Whether one treatment's effect differs over the levels of one column."""

    metric: Annotated[str | None, Since("0.2.0.dev0")] = None
    treatment: str
    dimension: str
    exploratory: bool
    segments: list[Segment]
    df: int
    chi2: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    rejected: bool
    widened_by: Annotated[float | None, Since("0.2.0.dev0")] = None


class Segments(Result):
    interactions: list[Interaction]
