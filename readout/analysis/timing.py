"""Where a study stands among its interim looks."""

from dataclasses import dataclass
from functools import cache

from readout.plan.schema import Plan
from readout.stats import sequential

_nominal_alpha = cache(sequential.nominal_alpha)


@dataclass(frozen=True)
class Timing:
    fractions: tuple[float, ...] = ()
    """The information fraction at each look so far."""
    ended: bool = False
    """Whether enrolment has ended by its date, so that this look is final at any size."""

    @property
    def final(self) -> bool:
        return self.ended or not self.fractions or self.fractions[-1] >= 1

    def nominal_alpha(self, plan: Plan, alpha: float) -> float:
        """The level at which to read this look, so that all looks together err by `alpha`."""
        if not (plan.looks and self.fractions):
            return alpha
        return _nominal_alpha(plan.looks.method, self.fractions, alpha, final=self.ended)

    @property
    def scope(self) -> str | None:
        """In words, the sample of an interim look."""
        if self.final:
            return None
        return f"the sample at look {len(self.fractions)}, {self.fractions[-1]:.0%} of the planned one"


ONE_LOOK = Timing()
