"""Metrics: each kind, with everything that the rest of readout knows of it, and the plan's [metrics] table."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from readout.errors import listed
from readout.plan.base import Name, Share, Table
from readout.plan.columns import Conditions, Terms


def _mean(offsets: Any, origin: Any) -> tuple[Any, Any]:
    return offsets[..., 0], origin[0]


def _ratio(offsets: Any, origin: Any) -> tuple[Any, Any]:
    return (offsets[..., 0] + origin[0]) / (offsets[..., 1] + origin[1]), 0.0


@dataclass(frozen=True)
class MetricKind:
    keys: tuple[str, ...]
    """The keys that a metric of this kind must have. Those that name columns give its variables, in this order."""
    level: Callable[[Any, Any], tuple[Any, Any]] = _mean
    """Its value in each arm, from its variables' means. A mean is its offset, by (..., arm, variable), plus its
    variable's origin. The value goes back as an offset by (..., arm) and an origin, which may be 0. Use arithmetic that
    takes complex numbers: the delta method differentiates it that way."""
    unit_average: bool = False
    """Whether it is the mean of one variable, so that costs and randomization inference apply."""
    binary: bool = False
    """Whether its column holds only 0 and 1, so that it is shown in percent and its limits stay in range."""
    order_statistic: bool = False
    """Whether it comes from ranks, and not from means."""
    composite: bool = False
    """Whether its one variable is made from several columns, by a rule that is fitted to the study."""
    censored: bool = False
    """Whether it is a time that may be known only to exceed its value, and so comes from Kaplan-Meier curves."""
    standardized: bool = False
    """Whether it is zero in the control arm by construction, and so has no lift."""
    unit: str = ""
    """What an effect is per, where that is not a unit. This and `note` may name the metric's keys in braces."""
    note: str = ""
    """For the caption of its chart."""

    @property
    def column_average(self) -> bool:
        """Whether it is the mean of one column as the data has it."""
        return self.unit_average and not self.composite


Kind = Literal["mean", "proportion", "ratio", "quantile", "time-to-event", "index"]
KINDS: dict[Kind, MetricKind] = {
    "mean": MetricKind(("column",), unit_average=True),
    "proportion": MetricKind(("column",), unit_average=True, binary=True, note="pp is percentage points."),
    "ratio": MetricKind(
        ("numerator", "denominator"),
        _ratio,
        unit="per {denominator}",
        note="The ratio of {numerator} to {denominator}.",
    ),
    "quantile": MetricKind(("column", "quantile"), order_statistic=True, unit="at quantile {quantile:g}"),
    "time-to-event": MetricKind(
        ("time", "event", "horizon"),
        unit_average=True,
        composite=True,
        censored=True,
        unit="in mean {time} without the event, up to {horizon:g}",
        note="That is the restricted mean survival time.",
    ),
    "index": MetricKind(
        ("parts",),
        unit_average=True,
        composite=True,
        standardized=True,
        unit="in the control's standard deviations",
        note="The mean of its parts' z-scores, on the control's mean and standard deviation.",
    ),
}


class Caps(Table):
    """For the parts of a ratio."""

    numerator: float | None = None
    denominator: float | None = None


class CapQuantiles(Table):
    numerator: Share | None = None
    denominator: Share | None = None


class Cap(NamedTuple):
    """Of one column: a value, a quantile, or neither."""

    value: float | None
    quantile: float | None


def _as_typed(keys: set[str]) -> str:
    return " and ".join(sorted(Metric.model_fields[key].alias or key for key in keys)) or "none of them"


class Metric(Table):
    kind: Kind
    column: Name | None = None
    numerator: Name | None = None
    denominator: Name | None = None
    quantile: Share | None = None
    time: Name | None = None
    """The column of times to the event or to censoring. Where there was no event, an empty one is the horizon."""
    event: Name | None = None
    """The column that is 1 where the event happened, and 0 where follow-up ended without it."""
    horizon: Annotated[float, Field(gt=0)] | None = None
    """Follow-up is censored here, for every estimate."""
    parts: Terms | None = Field(default=None, alias="columns")
    """The columns of an index."""
    reverse: list[Name] = Field(default_factory=list)
    """Those of them whose z-score enters with its sign turned."""
    missing: Literal["halt", "drop", "zero"] = "halt"
    """What to do with a unit whose outcome is empty."""
    better: Literal["higher", "lower"] = "higher"
    cap: float | Caps | None = None
    """Count any larger value as this. The uncapped result is reported beside the capped one."""
    cap_quantile: Share | CapQuantiles | None = None
    """Cap at this quantile of the non-zero values, pooled over the arms. One number serves both parts of a ratio."""
    among: Conditions | None = None
    """Describe the metric among these units alone. It is then descriptive, and no hypothesis may use it."""
    money: bool = False
    """Whether to show the metric in the plan's currency."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        needed = set(self.definition.keys)
        given = {key for kind in KINDS.values() for key in kind.keys if getattr(self, key) is not None}
        if given != needed:
            raise ValueError(f"expected {_as_typed(needed)} for {self.a_kind}, found {_as_typed(given)}.")
        if len(set(self.columns)) < len(self.columns) and self.definition.composite:
            raise ValueError("expected each column once. Remove the repeat.")
        if strays := [name for name in self.reverse if name not in (self.parts or [])]:
            raise ValueError(f"expected only an index's own `columns` in `reverse`, found {listed(strays)}.")
        stated = [it for it in (self.cap, self.cap_quantile) if it is not None]
        if stated and (self.definition.binary or self.definition.order_statistic or self.definition.composite):
            raise ValueError("expected a cap only on a mean or a ratio.")
        if len(self.columns) == 1 and any(isinstance(it, Table) for it in stated):
            raise ValueError(f"expected a number as the cap of a {self.kind}, which has no parts.")
        if len(self.columns) > 1 and isinstance(self.cap, float):
            raise ValueError(f"expected the part to cap, as in cap = {{ numerator = {self.cap:g} }}.")
        if any(None not in it for it in self.caps):
            raise ValueError("expected at most one of `cap` and `cap_quantile` for a column.")
        if self.among and not self.definition.column_average:
            raise ValueError("expected `among` only on a mean or a proportion.")
        return self

    @property
    def columns(self) -> list[str]:
        return self.parts or [name for key in self.definition.keys if isinstance(name := getattr(self, key), str)]

    @property
    def needed(self) -> list[str]:
        """The columns in which an empty cell is a missing outcome."""
        return [name for name in self.columns if name != self.time]

    @property
    def a_kind(self) -> str:
        return f"{'an' if self.kind[0] in 'aeiou' else 'a'} {self.kind}"

    @property
    def definition(self) -> MetricKind:
        return KINDS[self.kind]

    @property
    def unit(self) -> str:
        return self.definition.unit.format_map(vars(self))

    @property
    def note(self) -> str:
        return self.definition.note.format_map(vars(self))

    @property
    def caps(self) -> list[Cap]:
        """For each of its columns."""

        def of_part(stated: Any, key: str) -> Any:
            return getattr(stated, key) if isinstance(stated, Table) else stated

        keys = [key for key, _ in zip(cycle(self.definition.keys), self.columns)]
        return [Cap(of_part(self.cap, key), of_part(self.cap_quantile, key)) for key in keys]

    @property
    def capped(self) -> bool:
        return any(it != (None, None) for it in self.caps)

    @property
    def direction(self) -> int:
        return 1 if self.better == "higher" else -1
