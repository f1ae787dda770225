"""The chance of a gain and the expected loss of acting, under a flat prior."""

from statistics import NormalDist
from typing import NamedTuple

STANDARD = NormalDist()


class Odds(NamedTuple):
    chance_of_gain: float
    expected_loss: float


def odds(gain: float, lower: float, upper: float, level: float) -> Odds | None:
    """P(true gain > 0) and E[max(-true gain, 0)], for a normal posterior about the estimate.

    Its spread is read off the limit on zero's side, so it takes on that limit's skew and widening, and the chance
    passes (1 + level) / 2 just where the interval clears zero. None where that limit is the estimate itself.
    """
    spread = (gain - lower if gain > 0 else upper - gain) / STANDARD.inv_cdf((1 + level) / 2)
    if spread <= 0:
        return None
    z = gain / spread
    return Odds(STANDARD.cdf(z), max(spread * (STANDARD.pdf(z) - z * STANDARD.cdf(-z)), 0))
