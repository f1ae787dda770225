"""A variable's order statistics, of which only those near one quantile leave the engine."""

import math

import narwhals as nw
import numpy as np

from readout.data.summing import Variable
from readout.data.units import Units
from readout.stats.moments import Array

SAMPLE = 100_000
# In standard errors of the sample's quantile. On this many samples' worth of units, that covers every limit.
REACH, FEWEST_SAMPLES = 10, 20


class Ranks:
    """Stands in for the ascending array of the variable's values. The sample changes the cost, and never a value."""

    def __init__(self, units: Units, variable: Variable, share: float) -> None:
        self._engine, self._values = units.engine, units.frame.select(value=variable.values).drop_nulls()
        low, high = -math.inf, math.inf
        if (units.most or units.size) > FEWEST_SAMPLES * SAMPLE:
            sample = units.sampled(SAMPLE).ascending((variable,))[:, 0]
            middle, reach = share * len(sample), REACH * (math.sqrt(share * (1 - share) * len(sample)) + 1)
            low = float(sample[int(middle - reach)]) if middle >= reach else low
            high = float(sample[int(middle + reach)]) if middle + reach < len(sample) else high
        self._count(low, high)
        self.shape = (int(self._ends[-1]) if len(self._ends) else 0,)

    def _count(self, low: float, high: float) -> None:
        """Each distinct value between the limits, and one that stands for all beyond each."""
        value, self._limits = nw.col("value"), (low, high)
        for limit, beyond, away in ((low, value < low, -1), (high, value > high, 1)):
            if math.isfinite(limit):
                value = nw.when(beyond).then(nw.lit(limit + away * (abs(limit) + 1), nw.Float64())).otherwise(value)
        table = self._engine.in_order(self._values.select(value=value).group_by("value").agg(nw.len()), ["value"])
        self._distinct, self._ends = table["value"].to_numpy(), np.cumsum(table["len"].to_numpy())

    def take(self, indices: Array, /) -> Array:
        found = self._distinct[np.searchsorted(self._ends, indices, side="right")]
        if np.any((found < self._limits[0]) | (found > self._limits[1])):
            self._count(-math.inf, math.inf)
            return self.take(indices)
        return np.asarray(found)
