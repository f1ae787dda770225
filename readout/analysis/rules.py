"""When a hypothesis is rejected, and what verdict an arm earns. They take bare numbers, a study's or a rehearsal's."""

from collections.abc import Collection
from typing import Any

from readout.plan.inference import Hypothesis
from readout.plan.schema import Plan
from readout.results.decision import ACCEPTED, Guardrail, Safety, Verdict
from readout.results.effects import Effect
from readout.results.gates import Calibration

# An estimate and its lower and upper limits, signed so that more is better.
Gain = tuple[float, float, float]

# From the most welcome to the least: the recommendation is the first that any treatment earns.
PREFERENCE: tuple[Verdict, ...] = ("send", "ship", "continue", "promising", "withheld", "do not send", "do not ship")


def family_size(plan: Plan, name: str) -> int:
    """How many hypotheses this one's simultaneous limits hold for at once. 1 where it gets none."""
    it = plan.hypotheses[name]
    family = len(plan.family(it.family))
    family = family if family > 1 and (plan.looks or name in plan.deciding.values()) else 1
    # Any guarded arm may be the one that is wrongly called safe. One arm's guardrails must all pass, so they are free.
    return max(family, len(plan.guarded)) if it.role == "guardrail" and not plan.first_defaults else family


def clear_of_zero(lower: Any, upper: Any, side: int) -> Any:
    """On the side that is tested, for numbers or arrays. With several looks, this is what rejects."""
    return ((lower > 0) & (side >= 0)) | ((upper < 0) & (side <= 0))


def on_lift(it: Hypothesis) -> bool:
    """Whether the limits that decide are the lift's. A gain decides as a difference, as a cost is one."""
    return it.relative and it.role == "guardrail"


def has_hazard_ratio(plan: Plan, it: Hypothesis) -> bool:
    return plan.metrics[it.metric].definition.censored and not (it.contrast or it.interaction)


def guards(plan: Plan, guardrail: str, treatment: str) -> bool:
    """Whether a guardrail bears on a treatment: whether it favours any of the same arms."""
    it, deciding = plan.hypotheses[guardrail], plan.deciding.get(treatment)
    arms = plan.hypotheses[deciding].favoured if deciding else [treatment]
    return it.treatment == treatment or not set(it.favoured).isdisjoint(arms)


def withheld(plan: Plan, calibration: Calibration | None, name: str) -> bool:
    return bool(calibration and plan.withholds(name, calibration))


def on_bounds(plan: Plan, effect: Effect) -> bool:
    """Whether the arms lost outcomes so unequally that the decision rests on Lee's bounds."""
    return bool(effect.bounds and effect.bounds.flagged) and not plan.first_defaults


def candidates(plan: Plan) -> dict[str, str | None]:
    """The arms that get a verdict, each with the hypothesis that decides. None where guardrails alone do."""
    return {} if plan.decision.rule == "none" else {**plan.deciding} or dict.fromkeys(plan.guarded)


def signed(direction: int, estimate: Any, lower: Any, upper: Any) -> Gain:
    return (estimate, lower, upper) if direction > 0 else (-estimate, -upper, -lower)


def non_inferiority(gain: Gain | None, margin: float) -> Safety:
    """A guardrail's non-inferiority test: it is safe if its interval excludes a harm as large as the margin."""
    if gain is None:
        return "not shown safe"
    return "safe" if gain[1] > -margin else "harmful" if gain[2] < -margin else "not shown safe"


def deciding_status(plan: Plan, guardrail: Guardrail) -> Safety:
    """For the winning policy: among those whom it treats. The first defaults go by everyone, and flag a difference."""
    return guardrail.on_audience if guardrail.on_audience and not plan.first_defaults else guardrail.status


def verdict(
    gain: Gain | None, worth: float, cost: float | None, guardrails: Collection[Safety], *, interim: bool
) -> Verdict:
    """For giving an arm to everyone. `gain` is None where its estimate is withheld; `worth` turns it into money."""
    found: Verdict
    if gain is None:
        found = "continue" if interim else "withheld"
    elif gain[1] * worth > (cost or 0):
        found = "ship" if cost is None else "send"
    elif interim and gain[2] * worth >= (cost or 0):
        found = "continue"
    else:
        found = "do not ship" if cost is None else "promising" if gain[0] * worth > cost else "do not send"
    found = guarded(found, guardrails, interim=interim)
    return "do not ship" if cost is None and found == "do not send" else found


def guarded(found: Verdict, guardrails: Collection[Safety], *, interim: bool = False) -> Verdict:
    """The verdict once the guardrails have had their say."""
    shipping = found in ("ship", "do not ship")
    if "harmful" in guardrails:
        return "do not ship" if shipping else "do not send"
    if "not shown safe" in guardrails and found in ACCEPTED:
        return "continue" if interim else "do not ship" if shipping else "promising"
    return found


def merit(
    found: Verdict, gain: Gain | None, worth: float, cost: float | None, share: float | None = None
) -> tuple[int, float]:
    """A sort key that puts the best arm first: by its verdict, and then by its net gain on its `share` of units."""
    return PREFERENCE.index(found), ((cost or 0) - gain[0] * worth) * (share or 1) if gain else 0


def names_an_arm(found: Verdict) -> bool:
    """Whether a recommendation with this verdict is about one treatment."""
    return found in (*ACCEPTED, "promising")
