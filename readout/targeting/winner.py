"""The two rules that turn the policies' net values on the holdout into one recommendation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from readout.results.targeting import Branch
from readout.stats.fits import widened_alpha
from readout.stats.resampling import Floats, Mask, Replicates
from readout.stats.score_hull import FEWEST_EVENTS
from readout.stats.shape import Shape

# A difference this small beside the values that it came from is rounding.
ROUNDING_NOISE = 1e-12


@dataclass(frozen=True)
class Events:
    """What the score hull needs to compare a policy with a blanket one. Only the units where they differ count."""

    shape: Shape
    worth: float
    size: int
    given: Mapping[str, Mask]
    """By policy and arm, whether any unit gets it."""
    counts: Mapping[str, Floats]
    """By policy and the arm that it gives, those units' events, whichever arm they really had."""

    def _sides(self, name: str, incumbent: str) -> tuple[Mask, Floats]:
        others, weights = self.given[name] & ~self.given[incumbent], self.shape.weights
        return others, np.array([weights[others].max(initial=0), weights[self.given[incumbent]].max() * others.any()])

    def slopes(self, name: str, incumbent: str) -> Floats:
        return self.shape.slopes(*self._sides(name, incumbent)[1]) * self.worth

    def too_few(self, name: str, incumbent: str) -> bool:
        """On the side whose missing events would flatter the policy: for a gain such as revenue, the incumbent's."""
        others, (own, theirs) = self._sides(name, incumbent)
        weight = theirs if self.shape.event * self.worth >= 0 else own
        return bool(self.counts[name][others].sum() < FEWEST_EVENTS * weight * self.size)


@dataclass(frozen=True)
class Field:
    """The policies that may win. Ties go to the simplest, and then to the first."""

    net: Mapping[str, Replicates]
    nothing: str
    blankets: Sequence[str]
    targeted: Sequence[str]
    events: Events | None = None

    def best(self, names: Sequence[str]) -> str:
        return max(names, key=lambda name: float(self.net[name].point))

    def against(self, incumbent: str) -> dict[str, Replicates]:
        gaps = {name: self.net[name] - self.net[incumbent] for name in self.targeted}
        if not self.events:
            return gaps
        return {name: replace(gap, slopes=self.events.slopes(name, incumbent)) for name, gap in gaps.items()}

    def barred(self, incumbent: str) -> list[str]:
        return [name for name in self.targeted if self.events and self.events.too_few(name, incumbent)]


@dataclass(frozen=True)
class Verdict:
    policy: str
    branch: Branch
    incumbent: str
    differences: dict[str, tuple[float, float, float]]
    """By targeted policy, its net value less the incumbent's, and the lower and upper limit."""


def simultaneous(field: Field, accepted: Sequence[str], level: float, widened_by: float = 1) -> Verdict:
    """Keep the best accepted blanket policy, unless simultaneous (bootstrap max-t) limits put a challenger ahead."""
    incumbent = next((name for name in accepted if name in field.blankets), field.nothing)
    gaps = field.against(incumbent)
    spread = {name: float(np.std(gap.draws, ddof=1)) for name, gap in gaps.items()}
    noise = ROUNDING_NOISE * max(abs(float(net.point)) for net in field.net.values())
    t_values = [np.abs(gap.draws - gap.point) / spread[name] for name, gap in gaps.items() if spread[name] > noise]
    critical = float(np.quantile(np.max(t_values, axis=0), level)) * widened_by if t_values else 0.0
    differences, barred = {}, field.barred(incumbent)
    for name, gap in gaps.items():
        error = np.array(spread[name])
        lower, upper = gap.hull(gap.point - critical * error, gap.point + critical * error, error, critical)
        differences[name] = float(gap.point), float(lower), float(upper)
    if ahead := [name for name, (_, lower, _) in differences.items() if lower > noise and name not in barred]:
        return Verdict(field.best(ahead), "challenger-ahead", incumbent, differences)
    branch: Branch = "nothing-accepted" if incumbent == field.nothing else "incumbent-kept"
    return Verdict(incumbent, branch, incumbent, differences)


def highest_value(field: Field, level: float, widened_by: float = 1) -> Verdict:
    """Take the highest net value, but a targeted policy only if its own interval clears the best blanket policy."""
    incumbent = field.best(field.blankets or [field.nothing])
    differences = {}
    for name, gap in field.against(incumbent).items():
        lower, upper = gap.limits(min(1 - widened_alpha(1 - level, widened_by), 1 - 1e-12) if widened_by > 1 else level)
        differences[name] = float(gap.point), float(lower), float(upper)
    highest = field.best([field.nothing, *field.blankets, *field.targeted])
    if highest == field.nothing:
        return Verdict(highest, "nothing-highest", incumbent, differences)
    if highest in field.blankets:
        return Verdict(highest, "blanket-highest", incumbent, differences)
    if differences[highest][1] > 0 and highest not in field.barred(incumbent):
        return Verdict(highest, "targeted-ahead", incumbent, differences)
    return Verdict(incumbent, "targeted-within-noise", incumbent, differences)
