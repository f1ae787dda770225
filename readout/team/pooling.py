"""The team's effects by metric, and their random-effects mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import expm1, sqrt

from readout.team.effects import Finding, Measure
from readout.team.listing import Listing


@dataclass(frozen=True)
class Mean:
    estimate: float
    lower: float
    upper: float
    """At 95%."""
    tau: float
    """The standard deviation of the studies' true effects; for lifts, of the ratios' logarithms."""
    studies: int


@dataclass(frozen=True)
class Forest:
    measure: Measure
    rows: list[tuple[Listing, Finding]]
    """One for each study."""

    @property
    def mean(self) -> Mean | None:
        pooled = [finding.for_pooling for _, finding in self.rows if not finding.unpooled]
        if len(pooled) < 2:
            return None
        it = random_effects(*zip(*pooled, strict=True))
        if self.measure.relative:
            return replace(it, estimate=expm1(it.estimate), lower=expm1(it.lower), upper=expm1(min(it.upper, 700)))
        return it


def random_effects(effects: Sequence[float], errors: Sequence[float]) -> Mean:
    """With Paule and Mandel's variance between studies, and a t interval on one fewer degrees of freedom than studies.

    That is the Hartung-Knapp interval with its scale kept at one or above, so that a few studies which agree by chance
    do not narrow it.
    """
    import numpy as np
    from statsmodels.stats.meta_analysis import combine_effects

    with np.errstate(divide="ignore"):  # I², where the effects are equal
        fit = combine_effects(np.array(effects), np.square(errors), method_re="iterated", use_t=True, maxiter=500)
    lower, upper = fit.conf_int()[1]
    return Mean(float(fit.mean_effect_re), float(lower), float(upper), sqrt(fit.tau2), len(effects))


def forests(listings: Sequence[Listing]) -> list[Forest]:
    """Of each measure that two or more studies share, the most studied first.

    A study gives its first hypothesis that may be pooled. To take its best arm would bias the mean.
    """
    found: dict[Measure, list[tuple[Listing, Finding]]] = {}
    for listing in listings:
        first: dict[Measure, Finding] = {}
        for finding in sorted(listing.findings, key=lambda it: bool(it.unpooled)):
            first.setdefault(finding.measure, finding)
        for measure, finding in first.items():
            rows = found.setdefault(measure, [])
            twin = next((study for study, it in rows if it.rows == finding.rows and not it.unpooled), None)
            again = f"the same data as {twin.place.name}" if twin else None
            rows.append((listing, replace(finding, unpooled=finding.unpooled or again)))
    shared = [Forest(measure, rows) for measure, rows in found.items() if len(rows) > 1]
    return sorted(shared, key=lambda it: (-len(it.rows), it.measure.metric))
