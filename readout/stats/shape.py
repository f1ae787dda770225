"""What the score hull needs to know of a sample whose figures are resampled.

A resample holds no event that the sample lacks. So where a small arm has missed its share of a rare outcome, the
resamples are narrow and far from the truth at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from readout.stats.moments import Moments
from readout.stats.resampling import Floats, Tally, ratio
from readout.stats.samples import Columns, Sample
from readout.stats.score_hull import typical_event


@dataclass(frozen=True)
class Shape:
    median: float
    """Any other outcome is an event."""
    event: float
    """The size of a typical one, with the arms pooled."""
    weights: Floats
    """By arm, the weight of a typical unit in that arm's mean over the whole sample."""

    @classmethod
    def of(cls, sample: Sample, arms: int) -> Self:
        """From the columns "outcome", "arm" and "chance"."""
        median = float(sample.locate("outcome", np.array([len(sample) // 2])).value[0])
        sums = {key: it.sums() for key, it in sample.tallied(_Powers(median, arms)).items()}
        outcome = Moments(np.column_stack([sums["outcome", power] for power in range(4)]), np.zeros(1)).along(
            np.ones(1)
        )
        event = typical_event(*(it.sum() for it in (outcome.n, outcome.square, outcome.cube)))
        return cls(median, float(event), ratio(sums["weight", 3], sums["weight", 2] * sums["weight", 1], 0))

    def slopes(self, added: Floats | float, subtracted: Floats | float) -> Floats:
        """As `Replicates` has them, for a figure that adds units of the first weight and subtracts the second."""
        return np.asarray(self.event * np.stack(np.broadcast_arrays(added, subtracted), -1))


@dataclass(frozen=True)
class _Powers:
    median: float
    arms: int

    def __call__(self, units: Columns) -> Iterator[tuple[tuple[str, int], Tally]]:
        for name, values in {"outcome": units["outcome"] - self.median, "weight": 1 / units["chance"]}.items():
            power = np.ones(len(values))
            for degree in range(4):
                yield (name, degree), Tally(units["arm"], self.arms, power)
                power = power * values
