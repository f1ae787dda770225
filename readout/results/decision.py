"""What the plan's rule makes of the estimates."""

from typing import Annotated, Literal

from readout.results.estimates import WORDING, Estimate, Result, Since

Verdict = Literal[
    "send", "promising", "do not send", "ship", "do not ship", "withheld", "continue", "no recommendation"
]
Safety = Literal["safe", "harmful", "not shown safe"]
ACCEPTED = ("send", "ship")


class BreakEven(Result):
    """None where no value would do."""

    at_estimate: float | None = None
    at_bound: float | None = None


class Guardrail(Result):
    hypothesis: str
    treatment: str
    harm_margin: float
    status: Safety
    """If everyone is treated."""
    on_audience: Annotated[Safety | None, Since("0.2.0.dev0")] = None
    """Among those whom the winning policy treats, where it is a targeted one."""


class Option(Result):
    """Giving one treatment to everyone, or to everyone in the subgroup of the hypothesis that decides."""

    treatment: str
    hypothesis: str | None = None
    """None where guardrails alone decide."""
    verdict: Verdict
    reason: Annotated[str | None, WORDING] = None
    """Why the estimate is withheld, or which guardrail stands in the way."""
    effect: Estimate | None = None
    """With the limits that decide."""
    share: Annotated[float | None, Since("0.2.0.dev1")] = None
    """Of all units, those in its subgroup."""
    cost: float | None = None
    net: Estimate | None = None
    break_even_cost: BreakEven | None = None
    break_even_margin: BreakEven | None = None
    """Supplementary: the share of revenue that must be profit."""
    by_cost: list[Verdict] | None = None
    """Sensitivity, at each of the decision's `costs`."""
    by_default: Verdict | None = None
    """The verdict on simultaneous limits, where the plan decides on others and the two differ."""


class Recommendation(Result):
    verdict: Verdict
    treatments: dict[str, Verdict]
    """Those that it would give to anyone."""
    among: Annotated[str | None, WORDING, Since("0.2.0.dev1")] = None
    """The subgroup that it is about, in words, where a `where` or an interaction decides."""
    policy: str | None = None
    targeted: bool

    @property
    def action(self) -> "Recommendation":
        """Without its wording, which a label may change."""
        return self.model_copy(update={"among": None})


class Decision(Result):
    recommendation: Recommendation
    options: list[Option]
    guardrails: list[Guardrail]
    costs: list[float] | None = None

    def __getitem__(self, treatment: str) -> Option:
        return {option.treatment: option for option in self.options}[treatment]
