"""What training chose, and how it did on the holdout. Arms and levels keep the data's spelling."""

from typing import Annotated, Literal

from pydantic import JsonValue

from readout.results.effects import Effect
from readout.results.estimates import DIGEST, Curve, Descriptive, Estimate, MaybeEstimate, NotEstimable, Result, Since

RuleName = Literal["nothing", "everyone", "segment", "top", "best-arm"]
Branch = Literal[
    # The "simultaneous" rule.
    "challenger-ahead",
    "incumbent-kept",
    "nothing-accepted",
    # The "highest-value" rule.
    "nothing-highest",
    "blanket-highest",
    "targeted-ahead",
    "targeted-within-noise",
]


class Trial(Result):
    settings: dict[str, JsonValue]
    cv_error: float


class Tuning(Result):
    """One model's choice from its grid, by mean squared error over the folds."""

    used_by: list[str]
    """Rankings, and "value" for the doubly robust value's outcome model."""
    target: Literal["outcome", "effect"]
    arm: str | None = None
    """The arm whose rows it was fitted on, or whose effect it predicts. None for all arms together."""
    learner: str
    chosen: dict[str, JsonValue]
    cv_error: float
    trials: list[Trial]


class Option(Result):
    """A dimension or a k, with its mean net value against sending nothing over the folds. Optimistic."""

    dimension: str | None = None
    k: int | None = None
    cv_net: float


class LevelAction(Result):
    level: str
    arm: str


class Rule(Result):
    """A policy with every choice made."""

    policy: str
    rule: RuleName
    arm: str | None = None
    ranking: str | None = None
    k: int | None = None
    dimension: str | None = None
    actions: list[LevelAction] | None = None
    """The arm for each level of `dimension`. Any other level gets the control."""
    options: list[Option] | None = None
    """What cross-validation chose among, where there was a choice."""


class Qini(Result):
    ranking: str
    arm: str
    scaling: Literal["all-units", "treated-count"]
    coefficient: MaybeEstimate
    auuc: MaybeEstimate
    curve: Curve
    """Over the percentage targeted, from 0 to 100."""


class Selection(Result):
    """Everything that the training rows determined."""

    units: int
    sampled_from: int | None = None
    """The number of training rows, where `units` is a seeded sample of them."""
    tuning: list[Tuning]
    rules: list[Rule]
    out_of_fold: list[Qini]
    """For each ranking on which cross-validation chose a k."""
    scores_sha256: Annotated[str, DIGEST]
    """A digest of the fitted models' scores on up to 5,000 of the training rows."""


class Line(Result):
    """The top of a ranking, within one level of a column."""

    column: str
    level: str
    units: int | None = None
    """None where the privacy floor withholds the line."""
    uplift: MaybeEstimate


class TypeShare(Result):
    type: str
    share: float
    """Of counts rounded to a multiple of the privacy floor, where any type is under it."""


class Response(Result):
    """How well a ranking predicts the outcome itself, which says nothing about cause."""

    auc: Descriptive | NotEstimable | None = None
    """For a proportion."""
    decile_lift: list[Descriptive | NotEstimable]
    """Each tenth's mean outcome over the holdout's, from the top down."""


class RankingReadout(Result):
    """One ranking for one treatment, among the holdout's units in that arm or the control."""

    ranking: str
    method: str
    arm: str
    k: int
    units: int
    """How many of those units are in the top k%."""
    top: MaybeEstimate
    by_k: Curve
    qini: Qini
    response: Response | None = None
    lines: list[Line]
    type_mix: list[TypeShare] | None = None


class Comparison(Result):
    """A paired difference between the tops of two rankings, or between one's top and treating everyone."""

    ranking: str
    other: str | None = None
    """None for broad targeting."""
    arm: str
    per_unit: MaybeEstimate
    """Per unit targeted."""
    total: MaybeEstimate
    """Summed over the units that each would target in the whole holdout."""
    qini: MaybeEstimate | None = None


class PolicyValue(Result):
    """One policy against sending nothing, per unit of the holdout."""

    policy: str
    rule: RuleName
    targeted: bool
    sends: dict[str, float]
    """By treatment, the share of the holdout that gets it. Only shares above zero."""
    affordable: bool
    """False where it would overrun the budget, which bars it from winning."""
    same_as: str | None = None
    """A simpler or earlier policy that gives every unit of the holdout the same arm."""
    net: Estimate
    """By the plan's estimator, after costs."""
    incremental: Estimate
    """In the metric, before costs."""
    total: Estimate
    """`net`, summed over the holdout."""
    checks: list[Estimate]
    """`net` by the other estimators."""
    signs_disagree: bool
    """Whether the plan's estimator and the Hájek one (the nominal one, where the plan's is Hájek) differ in sign."""
    by_cost: Curve | None = None


class NetByK(Result):
    """The net value of sending one arm to the top k% of one ranking."""

    ranking: str
    arm: str
    curve: Curve
    best_k: int
    """The highest point within the budget, or 0 if none gains. Read off the holdout, so only descriptive."""


class Challenge(Result):
    """A targeted policy's net value less the incumbent's, with the limits that the winner rule reads."""

    policy: str
    difference: Estimate
    too_few_events: Annotated[bool | None, Since("0.2.0.dev0")] = None
    """True where that bars it from winning, whatever its limits."""


class Winner(Result):
    policy: str
    rule: Literal["simultaneous", "highest-value"]
    branch: Branch
    incumbent: str
    """The blanket policy, or the one that sends nothing, that a targeted policy had to beat."""
    challenges: list[Challenge]
    sends: dict[str, float]
    targeted: bool
    by_default: str | None = None
    """The policy that the default value estimator and winner rule pick, where the plan names others."""


class Evaluation(Result):
    """The holdout, read once."""

    units: int
    policies: list[PolicyValue]
    by_k: list[NetByK]
    rankings: list[RankingReadout]
    comparisons: list[Comparison]
    winner: Winner
    guardrails: Annotated[list[Effect] | None, Since("0.2.0.dev0")] = None
    """Each among the holdout's units that a targeted winner gives its arm to."""
