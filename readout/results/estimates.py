"""An estimate, the question that it answers, and what stands in for one that cannot be made."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, Self, TypeVar

from pydantic import model_validator

from readout.errors import ReadoutError, nearest
from readout.results.frozen import Frozen

Role = Literal[
    "primary", "secondary", "guardrail", "pre-specified exploratory", "optimistic", "exploratory", "descriptive"
]
# How a number reads: in its metric's own unit, as a share of its baseline, per 1,000 units, as a ratio, or bare.
Scale = Literal["metric", "fraction", "per-1000", "money", "ratio", "number"]
Found = TypeVar("Found")
SCALARS = (type(None), str, float, int)


# Marks on a field, for record/comparison.py: words for a reader, and a hash of floating-point numbers.
WORDING, DIGEST = "wording", "digest"


@dataclass(frozen=True)
class Since:
    """Marks a field that records of earlier releases lack. It defaults to None, which is never written."""

    release: str


class Result(Frozen):
    """A value of the record."""

    def every(self, *kinds: type[Found]) -> Iterator[Found]:
        """Each value of these types inside this one, in the record's order."""
        pending: list[object] = [self]
        while pending:
            value = pending.pop()
            if isinstance(value, SCALARS):
                continue
            if isinstance(value, kinds):
                yield value
            elif isinstance(value, Result):
                pending.extend(getattr(value, name) for name in reversed(type(value).model_fields))
            elif isinstance(value, dict):
                pending.extend(reversed(value.values()))
            elif isinstance(value, list | tuple):
                pending.extend(reversed(value))


class Estimand(Result):
    """The question that a number answers."""

    intervention: str
    population: str
    baseline: str
    horizon: str
    metric: str
    unit: str
    interval: str
    scope: str

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: dict[str, object]) -> dict[str, object]:
        for name in given.keys() - cls.model_fields.keys():
            raise ReadoutError(f'An estimand has no field "{name}". {nearest(name, cls.model_fields)}')
        return given

    @property
    def sentence(self) -> str:
        return (
            f"The change in {self.metric} {self.unit} from {self.intervention} rather than {self.baseline}, "
            f"among {self.population}, over {self.horizon}, on {self.scope}, with a {self.interval}."
        )

    def differences(self, other: "Estimand") -> list[str]:
        return [name for name in type(self).model_fields if getattr(self, name) != getattr(other, name)]


class Figure(Result):
    """What every row of estimates.csv has."""

    id: str
    metric: str
    treatment: str
    versus: str | None = None
    role: Role

    @property
    def is_total(self) -> bool:
        """Whether it is summed over units, and not per unit."""
        return self.role == "pre-specified exploratory" and self.id.endswith(".total")

    @property
    def is_net_value(self) -> bool:
        """Whether it is a policy's net value, which is signed so that more is better whatever the metric."""
        of_a_policy = self.role == "pre-specified exploratory" and self.id.startswith("policy.")
        return of_a_policy and not self.id.endswith(".incremental")


class Estimate(Figure):
    estimand: Annotated[Estimand, WORDING]
    method: str
    scale: Scale = "metric"
    estimate: float
    lower: float
    upper: float
    level: float
    se: float | None = None
    """Of a ratio, that of its logarithm."""
    df: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    truth: float | None = None
    n_treatment: Annotated[int | None, Since("0.2.0.dev1")] = None
    n_versus: Annotated[int | None, Since("0.2.0.dev1")] = None
    """The units behind it on each side. A segment has its own, which the privacy floor may withhold."""

    @model_validator(mode="after")
    def _ordered_limits(self) -> Self:
        if self.lower > self.upper:
            raise ValueError(f"{self.id}: the lower limit is above the upper one")
        return self

    @property
    def sign(self) -> int:
        """1 where the whole interval is above no effect, -1 where it is below, and 0 where it holds it."""
        return (self.lower > self.null) - (self.upper < self.null)

    @property
    def null(self) -> int:
        """What it is under no effect."""
        return 1 if self.scale == "ratio" else 0

    @property
    def confidence(self) -> Literal["high", "medium", "low"]:
        """Low if the interval holds zero; high if it stays within a quarter of the estimate; else medium."""
        if self.sign == 0:
            return "low"
        return "high" if (self.upper - self.lower) / 2 <= abs(self.estimate - self.null) / 4 else "medium"

    def differences(self, other: "Estimate") -> list[str]:
        return self.estimand.differences(other.estimand)

    def __sub__(self, other: "Estimate") -> float:
        if fields := self.differences(other):
            raise ReadoutError(
                f"{self.id} and {other.id} answer different questions: their estimands differ in {', '.join(fields)}."
            )
        return self.estimate - other.estimate


class NotEstimable(Figure):
    reason: Annotated[str, WORDING]


MaybeEstimate = Estimate | NotEstimable


class Descriptive(Figure):
    """A summary that says nothing about cause. No decision accepts one."""

    role: Role = "descriptive"
    scale: Scale = "metric"
    units: int
    value: float
    lower: float | None = None
    upper: float | None = None
    level: float | None = None


class Curve(Result):
    """Estimates along an axis, with pointwise limits. A point that is None is undefined for the `reason`."""

    id: str
    estimand: Annotated[Estimand, WORDING]
    role: Role
    scale: Scale = "metric"
    level: float
    x: list[float]
    estimate: list[float | None]
    lower: list[float | None]
    upper: list[float | None]
    truth: list[float] | None = None
    reason: Annotated[str | None, WORDING] = None
