"""Metrics: each kind, with everything that the rest of readout knows of it, and the plan's [metrics] table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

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


class Metric(Table):
    kind: Kind
    column: Name | None = None
    numerator: Name | None = None
    denominator: Name | None = None
    quantile: Share | None = None
    missing: Literal["halt", "drop", "zero"] = "halt"
    """What to do with a unit whose outcome is empty."""
    better: Literal["higher", "lower"] = "higher"
    cap: float | None = None
    """Count any larger value as this. The uncapped result is reported beside the capped one."""
    cap_quantile: Share | None = None
    """Cap at this quantile of the non-zero values, pooled over the arms."""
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
        if self.capped and (
            self.definition.binary or not self.definition.unit_average or None not in (self.cap, self.cap_quantile)
        ):
            raise ValueError('expected at most one of `cap` and `cap_quantile`, and only where kind = "mean".')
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
    def capped(self) -> bool:
        return self.cap is not None or self.cap_quantile is not None

    @property
    def direction(self) -> int:
        return 1 if self.better == "higher" else -1
