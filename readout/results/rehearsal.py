"""What a plan would do on simulated data. None of it is a finding, and none of it is recorded."""

from typing import Literal

from readout.results.decision import Verdict
from readout.results.estimates import Result, Role


class Simulated(Result):
    value: float
    error: float
    """The Monte Carlo standard error."""


class Power(Result):
    """Of one hypothesis, after its family's correction and over all looks. Effects are in the metric's unit."""

    hypothesis: str
    metric: str
    treatment: str
    versus: str
    role: Role
    relative: bool = False
    """Whether the effect and the MDE are shares of the baseline instead."""
    baseline: float
    effect: float
    """The true effect under the assumptions."""
    power: Simulated
    """The chance of finding that effect; for a guardrail, of being shown safe."""
    false_positive: Simulated
    """The chance of rejection where no arm has any effect."""
    mde: Simulated | None = None
    """The minimum detectable effect at the wanted power; for a guardrail, the tightest margin. None if out of reach."""
    mde_among_compliers: Simulated | None = None
    units_needed: Simulated | None = None
    """In all arms together, for the wanted power. None where there is no effect to find, or it is out of reach."""
    days_needed: Simulated | None = None
    """The whole days of enrolment that bring those units, where the plan states `units_per_day`."""
    withheld: bool = False
    """Whether its interval misses its level at these sizes, so that the decision would not use it."""


class FamilyError(Result):
    family: str
    any_false_positive: Simulated


class DecisionChance(Result):
    verdict: Verdict
    treatment: str | None = None
    """None where the recommendation gives no treatment to anyone. Factors that go together are joined by "and"."""
    assumed: Simulated
    no_effect: Simulated


class Stop(Result):
    """The chance that the study ends at this look."""

    look: int
    units: int
    assumed: Simulated
    no_effect: Simulated


class HoldoutPower(Result):
    """One treatment against the control, on the holdout or on the top of a ranking within it."""

    treatment: str
    metric: str
    top: int
    """The percentage of the holdout. 100 is all of it."""
    units: int
    power: Simulated
    """At the assumed effect."""
    mde: Simulated | None = None


class Rehearsal(Result):
    source: Literal["assumptions", "earlier data"]
    units: int
    clusters: int | None = None
    days: int | None = None
    """The whole days of enrolment that bring the units, where the plan states `units_per_day`."""
    follow_up_days: float | None = None
    """Beside `days`, the longest event window: how long the last unit must be followed after enrolment ends."""
    replications: int
    wanted_power: float
    assumptions: list[str]
    """In sentences."""
    hypotheses: list[Power]
    """Without any that has no true figure. A note says why."""
    families: list[FamilyError]
    decisions: list[DecisionChance]
    """The likeliest first."""
    stops: list[Stop] | None = None
    holdout: list[HoldoutPower] | None = None
    notes: list[str]
    """Where the rehearsal departs from the plan."""
