"""The two rules that turn the policies' net values on the holdout into one recommendation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from readout.results.targeting import Branch
from readout.stats.resampling import Replicates

# A difference this small beside the values that it came from is rounding.
ROUNDING_NOISE = 1e-12


@dataclass(frozen=True)
class Field:
    """The policies that may win. Ties go to the simplest, and then to the first."""

    net: Mapping[str, Replicates]
    nothing: str
    blankets: Sequence[str]
    targeted: Sequence[str]

    def best(self, names: Sequence[str]) -> str:
        return max(names, key=lambda name: float(self.net[name].point))

    def against(self, incumbent: str) -> dict[str, Replicates]:
        return {name: self.net[name] - self.net[incumbent] for name in self.targeted}


@dataclass(frozen=True)
class Verdict:
    policy: str
    branch: Branch
    incumbent: str
    differences: dict[str, tuple[float, float, float]]
    """By targeted policy, its net value less the incumbent's, and the lower and upper limit."""


def simultaneous(field: Field, accepted: Sequence[str], level: float) -> Verdict:
    """Keep the best accepted blanket policy, unless limits that hold for all challengers at once put one ahead."""
    incumbent = next((name for name in accepted if name in field.blankets), field.nothing)
    gaps = field.against(incumbent)
    spread = {name: float(np.std(gap.draws, ddof=1)) for name, gap in gaps.items()}
    noise = ROUNDING_NOISE * max(abs(float(net.point)) for net in field.net.values())
    strays = [np.abs(gap.draws - gap.point) / spread[name] for name, gap in gaps.items() if spread[name] > noise]
    critical = float(np.quantile(np.max(strays, axis=0), level)) if strays else 0.0
    differences = {
        name: (point := float(gap.point), point - critical * spread[name], point + critical * spread[name])
        for name, gap in gaps.items()
    }
    if ahead := [name for name, (_, lower, _) in differences.items() if lower > noise]:
        return Verdict(field.best(ahead), "challenger-ahead", incumbent, differences)
    branch: Branch = "nothing-accepted" if incumbent == field.nothing else "incumbent-kept"
    return Verdict(incumbent, branch, incumbent, differences)


def highest_value(field: Field, level: float) -> Verdict:
    """Take the highest net value, but a targeted policy only if its own interval clears the best blanket policy."""
    incumbent = field.best(field.blankets or [field.nothing])
    differences = {}
    for name, gap in field.against(incumbent).items():
        lower, upper = gap.limits(level)
        differences[name] = float(gap.point), float(lower), float(upper)
    highest = field.best([field.nothing, *field.blankets, *field.targeted])
    if highest == field.nothing:
        return Verdict(highest, "nothing-highest", incumbent, differences)
    if highest in field.blankets:
        return Verdict(highest, "blanket-highest", incumbent, differences)
    if differences[highest][1] > 0:
        return Verdict(highest, "targeted-ahead", incumbent, differences)
    return Verdict(incumbent, "targeted-within-noise", incumbent, differences)
