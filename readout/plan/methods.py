"""Where a plan may ask for each method of inference, and which is the default. analysis/methods.py computes them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from readout.plan.metrics import MetricKind

MethodName = Literal[
    "score-hull", "skew-corrected", "welch", "newcombe", "cr2", "tie-corrected", "order-statistic", "randomization"
]
SegmentMethodName = Literal["score-hull", "skew-corrected", "cr2", "hc3"]
# By the plan's `defaults`. The default is the first of these that applies.
DEFAULTS = {
    "0.1": ("order-statistic", "cr2", "newcombe", "skew-corrected"),
    "0.2": ("tie-corrected", "score-hull"),
}


@dataclass(frozen=True)
class Situation:
    """All that decides whether a method applies."""

    kind: MetricKind
    blocked: bool
    clustered: bool
    assigned_by_cluster: bool
    adjusted: bool
    """Whether the estimate itself is adjusted for covariates."""
    sequential: bool
    unequal_blocks_of_many_arms: bool


# Each gives the statistical reasons why it does not apply, with the way round.
def _of_means(it: Situation) -> Iterator[str]:
    if it.kind.order_statistic:
        yield "A quantile is no function of means, so it has no standard error. Leave `method` out."


def _of_independent_units(it: Situation) -> Iterator[str]:
    yield from _of_means(it)
    if it.clustered:
        yield 'It treats units as independent, which those of a cluster are not. Leave `method` out, or use "cr2".'


def _cr2(it: Situation) -> Iterator[str]:
    yield from _of_means(it)
    if not it.clustered:
        yield "It needs clusters. Name `cluster` or `cluster_errors` under [design], or leave `method` out."


def _newcombe(it: Situation) -> Iterator[str]:
    yield from _of_independent_units(it)
    if not it.kind.binary or it.blocked or it.adjusted:
        yield "It compares two plain binomial counts, with no blocks or covariates. Leave `method` out."


def _hc3(it: Situation) -> Iterator[str]:
    yield from _of_independent_units(it)
    if not it.kind.column_average or it.blocked or it.adjusted:
        yield "It is the formula for plain cell means, with no ratio, blocks or covariates. Leave `method` out."


def _order_statistic(it: Situation) -> Iterator[str]:
    if not it.kind.order_statistic:
        yield "It is for quantiles. Leave `method` out."
    elif it.blocked or it.clustered:
        yield f"A quantile's binomial limits hold only for independent units of one stratum. {THRESHOLD}"


def _randomization(it: Situation) -> Iterator[str]:
    yield from _of_means(it) if it.assigned_by_cluster else _of_independent_units(it)
    if not it.kind.unit_average or it.kind.censored or it.adjusted:
        yield "Its interval assumes one constant effect on each unit's own outcome, as measured. Leave `method` out."
    if it.sequential:
        yield "It is exact only for a sample size that was fixed beforehand. Leave `method` out, or remove [looks]."
    if it.unequal_blocks_of_many_arms:
        yield "It would weight blocks by two arms alone, and so compare other populations. Leave `method` out."


THRESHOLD = "Test the share of units beyond a threshold instead: a proportion of a `when` column under [derived]."
OBSTACLES: dict[str, Callable[[Situation], Iterator[str]]] = {
    "score-hull": _of_means,
    "tie-corrected": _order_statistic,
    "order-statistic": _order_statistic,
    "cr2": _cr2,
    "newcombe": _newcombe,
    "skew-corrected": _of_independent_units,
    "welch": _of_independent_units,
    "randomization": _randomization,
    "hc3": _hc3,
}


def obstacle(method: str, situation: Situation) -> str | None:
    return next(OBSTACLES[method](situation), None)


def default_method(choices: tuple[str, ...], situation: Situation, release: str) -> str:
    """Where none applies, the first of the choices, whose obstacle is then the plan's mistake."""
    ranked = [method for method in DEFAULTS[release] if method in choices]
    return next((method for method in ranked if not obstacle(method, situation)), ranked[0])
