"""Metrics: each kind, with everything that the rest of readout knows of it, and the plan's [metrics] table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from pydantic import model_validator

from readout.plan.base import Name, Share, Table
from readout.plan.columns import Conditions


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
    """Whether it is the mean of one column, so that costs, targeting and randomization inference apply."""
    binary: bool = False
    """Whether its column holds only 0 and 1, so that it is shown in percent and its limits stay in range."""
    order_statistic: bool = False
    """Whether it comes from ranks, and not from means."""
    unit: str = ""
    """What an effect is per, where that is not a unit. This and `note` may name the metric's keys in braces."""
    note: str = ""
    """For the caption of its chart."""


Kind = Literal["mean", "proportion", "ratio", "quantile"]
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


class Metric(Table):
    kind: Kind
    column: Name | None = None
    numerator: Name | None = None
    denominator: Name | None = None
    quantile: Share | None = None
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
            found = " and ".join(sorted(given)) or "none of them"
            raise ValueError(f"expected {' and '.join(sorted(needed))} for a {self.kind}, found {found}.")
        stated = [it for it in (self.cap, self.cap_quantile) if it is not None]
        if stated and (self.definition.binary or self.definition.order_statistic):
            raise ValueError("expected a cap only on a mean or a ratio.")
        if len(self.columns) == 1 and any(isinstance(it, Table) for it in stated):
            raise ValueError(f"expected a number as the cap of a {self.kind}, which has no parts.")
        if len(self.columns) > 1 and isinstance(self.cap, float):
            raise ValueError(f"expected the part to cap, as in cap = {{ numerator = {self.cap:g} }}.")
        if any(None not in it for it in self.caps):
            raise ValueError("expected at most one of `cap` and `cap_quantile` for a column.")
        if self.among and not self.definition.unit_average:
            raise ValueError("expected `among` only on a mean or a proportion.")
        return self

    @property
    def columns(self) -> list[str]:
        return [name for key in self.definition.keys if isinstance(name := getattr(self, key), str)]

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

        keys = self.definition.keys[: len(self.columns)]
        return [Cap(of_part(self.cap, key), of_part(self.cap_quantile, key)) for key in keys]

    @property
    def capped(self) -> bool:
        return any(it != (None, None) for it in self.caps)

    @property
    def direction(self) -> int:
        return 1 if self.better == "higher" else -1
