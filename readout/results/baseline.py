"""Baseline characteristics by arm. Each list of numbers is in the order of the plan's arms."""

from typing import Literal

from readout.results.estimates import Result


class Characteristic(Result):
    """One line of the baseline table. It has no numbers where the privacy floor withholds them."""

    column: str
    kind: Literal["mean", "level", "missing", "pooled", "unlisted"]
    """"pooled" is the levels that the floor withholds, together. "unlisted" is a column with too many levels."""
    level: str | None = None
    means: list[float] | None = None
    deviations: list[float] | None = None
    """Standard deviations. Both are over the units that have a value."""
    counts: list[int] | None = None
    shares: list[float] | None = None
    """Of all the arm's units."""


class Baseline(Result):
    units: list[int]
    """After the exclusions, up to the first that depends on an outcome."""
    clusters: list[int] | None = None
    assigned_clusters: list[int] | None = None
    """Before any exclusion, where whole clusters were assigned."""
    characteristics: list[Characteristic]
