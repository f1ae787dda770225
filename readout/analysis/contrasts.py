"""Which arms are compared."""

from dataclasses import dataclass

from readout.plan.inference import Design
from readout.stats.moments import Moments


@dataclass(frozen=True)
class Contrast:
    """One arm less another, by their positions among a sample's arms."""

    treatment: int = 0
    versus: int = 1

    @classmethod
    def of(cls, design: Design, treatment: str, versus: str) -> "Contrast":
        return cls(design.arms.index(treatment), design.arms.index(versus))

    @property
    def arms(self) -> list[int]:
        return [self.treatment, self.versus]

    def cells(self, all_arms: Moments) -> Moments:
        """From moments by (..., cell, arm), those of the two arms, with the treatment first."""
        return all_arms if (self.arms, all_arms.n.shape[-1]) == ([0, 1], 2) else all_arms[..., self.arms]
