"""The plan's [targeting] table: the holdout, rankings, policies and the rules that judge them."""

from collections.abc import Iterator
from math import prod
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from readout.plan.audience import Audience, Card
from readout.plan.base import Label, Name, Named, Resamples, Share, Table, as_list, natural_order
from readout.plan.inference import Design, Names, Weight
from readout.plan.metrics import Metric

Percent = Annotated[int, Field(ge=1, le=100)]
Percents = Annotated[
    list[Percent],
    BeforeValidator(as_list, json_schema_input_type=int | list[int]),
    AfterValidator(lambda given: sorted(set(given))),
]
Method = Literal[
    "two-model", "x-learner", "transformed-outcome", "doubly-robust", "propensity", "column", "random", "oracle"
]
ValueEstimator = Literal["doubly-robust", "nominal", "hajek"]

UPLIFT_METHODS = ("two-model", "x-learner", "transformed-outcome", "doubly-robust")
TWO_STAGE_METHODS = ("x-learner", "doubly-robust")
DEFAULT_LEARNER = "sklearn.ensemble:HistGradientBoostingRegressor"
DEFAULT_SETTINGS: dict[str, JsonValue] = {"learning_rate": 0.05, "max_depth": 3, "min_samples_leaf": 100}
LOGISTIC = "sklearn.linear_model:LogisticRegression"
MOST_RANKINGS, MOST_POLICIES, MOST_CANDIDATES = 50, 500, 1_000
# Resamples times the policies and rankings, each of which keeps several figures from every resample.
MOST_REPLICATES = 20_000_000
# By rule, the keys that a policy may have.
RULE_KEYS = {
    "nothing": (),
    "everyone": ("arm",),
    "segment": ("dimensions",),
    "top": ("arm", "ranking", "k"),
    "best-arm": ("ranking",),
}


class Split(Table):
    share: Share = 0.3
    method: Literal["hash", "permutation"] = "hash"
    """A seeded hash of each unit, or a seeded permutation of each arm."""
    column: Name | None = None
    """A 0/1 column that marks the holdout, in place of a split."""
    path: Name | None = None
    """A second file whose rows are the holdout, in place of a split."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.column and self.path:
            raise ValueError("expected at most one of `column` and `path`.")
        return self


class Truth(Table):
    """Columns of a simulated world. No model sees them."""

    effect: Name
    type: Name | None = None


class Model(Table):
    learner: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")] | None = None
    """`module:Class` of a scikit-learn style estimator. Shallow boosted trees by default."""
    settings: Named[JsonValue] = Field(default_factory=dict)
    grid: Named[Annotated[list[JsonValue], Field(min_length=1)]] = Field(default_factory=dict)
    """Settings to choose among, by cross-validated squared error on the training rows."""

    @model_validator(mode="after")
    def _sound_grid(self) -> Self:
        if both := sorted(self.settings.keys() & self.grid.keys()):
            raise ValueError(f'expected "{both[0]}" in either `settings` or `grid`, found it in both.')
        if prod(map(len, self.grid.values())) > MOST_CANDIDATES:
            raise ValueError(f"expected a grid of at most {MOST_CANDIDATES:,} combinations.")
        return self

    @property
    def untuned_settings(self) -> dict[str, JsonValue]:
        """With the first of each setting's values in the grid."""
        return self.settings | {name: values[0] for name, values in self.grid.items()}

    def filled_model(self, release: str) -> "Model":
        """With the default settings of this release."""
        learner = self.learner or DEFAULT_LEARNER
        defaults = {} if self.learner else dict(DEFAULT_SETTINGS)
        if ":HistGradientBoosting" in learner:
            defaults |= {"early_stopping": False, "max_iter": 100}
        chosen = {"solver", "penalty", "l1_ratio"} & {*self.settings, *self.grid}
        if learner == LOGISTIC and release != "0.1" and not chosen:
            # L-BFGS stops short of the optimum, at a point that depends on the processor's BLAS kernel.
            defaults["solver"] = "newton-cholesky"
        settings = {key: value for key, value in defaults.items() if key not in self.grid} | self.settings
        return Model(learner=learner, settings=settings, grid=self.grid)


class Ranking(Model):
    method: Method = "two-model"
    effect: Model | None = None
    """The second stage of "x-learner" and "doubly-robust": a regressor of each unit's imputed effect."""
    column: Name | None = None
    """For "column", the scores made elsewhere. The highest comes first."""

    @model_validator(mode="after")
    def _fits_its_method(self) -> Self:
        if (self.method == "column") != (self.column is not None):
            raise ValueError('expected `column` where method = "column", and only there.')
        if not self.learned and (self.learner or self.settings or self.grid):
            raise ValueError(f'expected no `learner`, `settings` or `grid` where method = "{self.method}".')
        if self.effect and self.method not in TWO_STAGE_METHODS:
            raise ValueError('expected `effect` only where method is "x-learner" or "doubly-robust".')
        return self

    @property
    def predicts_uplift(self) -> bool:
        return self.method in UPLIFT_METHODS

    @property
    def learned(self) -> bool:
        return self.predicts_uplift or self.method == "propensity"

    def filled(self, release: str) -> "Ranking":
        if not self.learned:
            return self
        effect = (self.effect or Model()).filled_model(release) if self.method in TWO_STAGE_METHODS else None
        return self.model_copy(update=dict(self.filled_model(release)) | {"effect": effect})


class Policy(Table):
    rule: Literal["nothing", "everyone", "segment", "top", "best-arm"]
    arm: Label | None = None
    """For "everyone" and "top", the treatment to send. It may be left out where there is only one."""
    ranking: Name | None = None
    """For "top" and "best-arm". By default the first ranking that predicts uplift."""
    k: Percents | None = None
    """For "top", the percentage to send to, or several for cross-validation to choose among. `sweep` by default."""
    dimensions: Names | None = None
    """For "segment", the columns to choose among. By default those of [segments]."""

    @model_validator(mode="after")
    def _fits_its_rule(self) -> Self:
        for key in ("arm", "ranking", "k", "dimensions"):
            if getattr(self, key) is not None and key not in RULE_KEYS[self.rule]:
                raise ValueError(f'expected no `{key}` where rule = "{self.rule}".')
        return self

    @property
    def targeted(self) -> bool:
        return self.rule not in ("nothing", "everyone")


class Budget(Table):
    """The most that may be spent on a population of a given size."""

    amount: Weight
    units: Annotated[int, Field(gt=0)]

    @property
    def per_unit(self) -> float:
        return self.amount / self.units

    def allows(self, cost_per_unit: float) -> bool:
        return cost_per_unit <= self.per_unit * (1 + 1e-9)

    def covers(self, units: int, cost: float) -> float:
        """How many of these units could each be treated at this cost."""
        return units if self.allows(cost) else self.per_unit * units * (1 + 1e-9) / cost


class Targeting(Table):
    metric: Name
    features: list[Name] = Field(default_factory=list)
    """Covariates, measured before assignment, that the learners see."""
    holdout: Split = Field(default_factory=Split)
    truth: Truth | None = None
    rankings: Annotated[Named[Ranking], Field(max_length=MOST_RANKINGS)] = Field(default_factory=dict)
    """By default a two-model uplift ranking, a propensity ranking, a random one and, with `truth`, the oracle."""
    policies: Annotated[Named[Policy], Field(max_length=MOST_POLICIES)] = Field(default_factory=dict)
    """Sending nothing and each blanket send are always among them."""
    training_units: Annotated[int, Field(ge=1_000)] = 500_000
    """The most training rows that models are fitted and choices made on. Of more, a seeded sample is drawn."""
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    resamples: Resamples = 2_000
    bootstrap: Literal["poisson", "multinomial"] = "poisson"
    """Whether a resample gives each unit a Poisson weight, or draws exactly as many units as there are."""
    interval: Literal["score-hull", "percentile"] = "score-hull"
    """Whether limits allow for rare and skewed outcomes in unequal arms, or are the resamples' own."""
    buckets: Annotated[int, Field(ge=200, le=2_000)] | None = None
    """Resample the sums of this many hashed buckets, rather than units. The holdout then stays in the engine."""
    top: Percent = 20
    """The percentage at which rankings are read out and compared."""
    sweep: Annotated[Percents, Field(min_length=1)] = Field(default_factory=lambda: list(range(10, 101, 10)))
    """The percentages of the curves by k."""
    per: Literal[1, 1000] | None = None
    """The number of units that a ranking's figures are per. By default 1,000 for a proportion, and else 1."""
    qini: Literal["all-units", "treated-count"] = "all-units"
    """Whether the Qini curve scales the uplift so far by all units so far, or by the treated ones."""
    lines: Names = Field(default_factory=list)
    """Columns by whose levels the top of each learned or given ranking is read out."""
    value: ValueEstimator = "doubly-robust"
    outcome_model: Model | None = None
    """The model of each arm's outcome in the doubly robust value. By default that of the first two-model ranking."""
    winner: Literal["simultaneous", "highest-value"] = "simultaneous"
    budget: Budget | None = None
    floor: Annotated[int, Field(ge=2)] = 50
    """The privacy floor: the fewest units that a released segment, or a recorded count of a segment, may have."""
    card: Card | None = None
    audience: Audience | None = None

    def filled(self, design: Design, metric: Metric | None, dimensions: list[str] | None, release: str) -> "Targeting":
        """`dimensions` are those of the plan's [segments], and `release` is its `defaults`."""
        rankings = {
            name: ranking.filled(release) for name, ranking in (self.rankings or self._default_rankings()).items()
        }
        shared = next((it for it in rankings.values() if it.method in ("two-model", *TWO_STAGE_METHODS)), Model())
        update: dict[str, object] = {
            "rankings": rankings,
            "policies": self._filled_policies(design.treatments, dimensions, rankings),
            "outcome_model": (self.outcome_model or shared).filled_model(release) if self.features else None,
            "per": self.per or (1000 if metric and metric.definition.binary else 1),
        }
        if release == "0.1" and "interval" not in self.model_fields_set:
            update["interval"] = "percentile"
        models = [name for name, it in rankings.items() if it.learned or it.column]
        first = min(models, key=lambda name: not rankings[name].predicts_uplift, default=None)
        card = self.card and self.card.filled(first, next(iter(design.treatments), None))
        return self.model_copy(update=update | {"card": card})

    def _default_rankings(self) -> dict[str, Ranking]:
        oracle = {"oracle": Ranking(method="oracle")} if self.truth else {}
        methods: dict[str, Method] = {"propensity": "propensity", "random": "random", "uplift": "two-model"}
        return oracle | {name: Ranking(method=method) for name, method in methods.items()}

    def _filled_policies(
        self, treatments: list[str], dimensions: list[str] | None, rankings: dict[str, Ranking]
    ) -> dict[str, Policy]:
        uplift = next((name for name, it in rankings.items() if it.predicts_uplift), None)
        given_scores = next((name for name, it in rankings.items() if it.method in ("column", "propensity")), None)
        suffixes = {arm: f"-{arm}" if len(treatments) > 1 else "" for arm in treatments}
        given = dict(self.policies)
        if not given and (uplift or given_scores):
            given = {f"top{suffix}": Policy(rule="top", arm=arm) for arm, suffix in suffixes.items()}
            given |= {"best-arm": Policy(rule="best-arm")} if uplift else {}
        defaults = {
            "arm": treatments[0] if len(treatments) == 1 else None,
            "ranking": uplift or given_scores,
            "k": self.sweep,
            "dimensions": dimensions,
        }
        policies = {
            name: it.model_copy(update={key: defaults[key] for key in RULE_KEYS[it.rule] if getattr(it, key) is None})
            for name, it in given.items()
        }
        blankets = {f"everyone{suffix}": Policy(rule="everyone", arm=arm) for arm, suffix in suffixes.items()}
        for name, policy in ({"nothing": Policy(rule="nothing")} | blankets).items():
            if not any((it.rule, it.arm) == (policy.rule, policy.arm) for it in policies.values()):
                while name in policies:
                    name += "-baseline"
                policies[name] = policy
        return {name: policies[name] for name in sorted(policies, key=natural_order)}

    @property
    def covariates(self) -> list[str]:
        """Every column, besides the outcome, that targeting reads. None may be an outcome."""
        return list(dict.fromkeys(column for _, column in self.columns()))

    def columns(self) -> Iterator[tuple[tuple[str, ...], str]]:
        yield from ((("features",), column) for column in self.features)
        yield from ((("rankings", name, "column"), it.column) for name, it in self.rankings.items() if it.column)
        for name, policy in self.policies.items():
            yield from ((("policies", name, "dimensions"), column) for column in policy.dimensions or [])
        yield from ((("lines",), column) for column in self.lines)

    def code(self) -> list[str]:
        """Every `module:attribute` that targeting runs."""
        models = [self.outcome_model, *self.rankings.values(), *(it.effect for it in self.rankings.values())]
        return sorted({model.learner for model in models if model and model.learner})
