"""The control that tries another cost and margin. No record can hold every pair, so control.js repeats the rule."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from readout.analysis import rules
from readout.analysis.decision import separate_factors
from readout.report import audiences, findings, story
from readout.report.blocks import Block
from readout.report.formatting import Formatter
from readout.report.phrases import Text, capital, say
from readout.results.decision import ACCEPTED, Decision, Option, Safety
from readout.results.targeting import PolicyValue


@dataclass(frozen=True)
class Control(Block):
    registered: Text
    unit: str
    names: list[Text]
    """Of the first choices, which get a row each. All of them are judged."""
    rule: dict[str, Any]


@dataclass(frozen=True)
class Choice:
    """An option or a targeted policy, as control.js reads it."""

    name: str
    recorded: str
    """How it stands in the record."""
    gain: list[float] | None
    """None where its estimate is withheld."""
    guardrails: list[Safety]
    spent: float
    budget: float | None
    treated: float = 1
    """The share of its units that bear the cost."""
    share: float = 1
    """Of all units, those that its gain and its cost are per."""
    combines: list[int] = field(default_factory=list)
    """The places of the choices that can be taken together with it."""
    winner: bool = False
    """Whether the holdout put it ahead of the others, which no other cost can test again."""
    overruled: bool = False
    """Whether the holdout put a choice with a worse verdict ahead of it."""
    held_out: float | None = None
    """Its gain on the holdout. One that was overruled stays so until its net value there leads."""


def sent(fmt: Formatter, option: Option) -> Text:
    subgroup = fmt.plan.subgroup(fmt.plan.hypotheses[option.hypothesis or ""])
    return say("{} to {}", fmt.arm(option.treatment), subgroup or f"every {fmt.unit}")


def control(fmt: Formatter, decision: Decision, listed: list[Option]) -> Control:
    rule, shown = fmt.plan.decision, {it.treatment for it in listed}
    options = [*listed, *(it for it in story.ranked(fmt, decision) if it.treatment not in shown)]
    names = [sent(fmt, it) for it in listed]
    choices = [_of_option(fmt, decision, it, options) for it in options]
    costs = {it.cost or 0 for it in options}
    if (policy := audiences.recommended(fmt)) and policy.sends:
        names.insert(0, audiences.described(fmt, policy.policy))
        choices.insert(0, _of_policy(fmt, decision, policy))
        costs |= set(map(rule.cost_of, policy.sends))
    evens = [it.gain[0] * rule.worth / it.treated for it in choices if it.gain]
    settings = {
        "choices": list(map(asdict, choices)),
        "cost": fmt.money.exact(min(costs)).removeprefix(fmt.money.prefix).replace(",", "") if len(costs) == 1 else "",
        "value": rule.value,
        "margin": f"{(rule.margin or 1) * 100:.12g}",
        "interim": bool(fmt.shown.effects and fmt.shown.effects.interim),
        "currency": fmt.money.prefix,
        "reach": 1.25 * max(*evens, *costs, *(decision.costs or [0])) or 1,
    }
    return Control(story.recommendation(fmt, decision), fmt.unit, list(map(capital, names)), settings)


def notes(fmt: Formatter, options: list[Option]) -> Iterator[str]:
    if options[1:] and any(it.share for it in options):
        yield "The net value of a choice for a subgroup counts by that subgroup’s share."
    if (holdout := fmt.shown.holdout) and (holdout.winner.targeted or holdout.winner.rule == "highest-value"):
        yield "Of two with the same verdict, the holdout’s winner comes first at every cost."


def _budget(fmt: Formatter) -> float | None:
    return budget.per_unit if (budget := fmt.plan.targeting and fmt.plan.targeting.budget) else None


def _spent(fmt: Formatter, policy: PolicyValue) -> float:
    return sum(share * fmt.plan.decision.cost_of(arm) for arm, share in policy.sends.items())


def _before_cost(fmt: Formatter, policy: PolicyValue) -> list[float]:
    return [(net + _spent(fmt, policy)) / fmt.plan.decision.worth for net in findings.gain(fmt, policy.net)]


def _of_option(fmt: Formatter, decision: Decision, option: Option, options: list[Option]) -> Choice:
    plan, holdout, chosen = fmt.plan, fmt.shown.holdout, decision.recommendation
    policies = holdout.policies if holdout else []
    blanket = next((it for it in policies if it.rule == "everyone" and option.treatment in it.sends), None)
    outranks = rules.PREFERENCE.index(option.verdict) < rules.PREFERENCE.index(chosen.verdict)
    factors = not holdout and any(plan.hypotheses[name].contrast for name in plan.deciding.values())
    return Choice(
        name=str(sent(fmt, option)),
        recorded=story.standing(decision, option),
        gain=list(findings.gain(fmt, option.effect)) if option.effect else None,
        guardrails=[it.status for it in decision.guardrails if rules.guards(plan, it.hypothesis, option.treatment)],
        spent=option.cost or 0,
        budget=_budget(fmt),
        share=option.share or 1,
        combines=[at for at, it in enumerate(options) if factors and separate_factors(plan, option, it)],
        # Under the simultaneous rule, a blanket send wins by its effect on all units.
        winner=bool(holdout and holdout.winner.rule == "highest-value")
        and not chosen.targeted
        and option.treatment in chosen.treatments,
        overruled=bool(blanket and blanket.affordable and outranks),
        held_out=_before_cost(fmt, blanket)[0] if blanket else None,
    )


def _of_policy(fmt: Formatter, decision: Decision, policy: PolicyValue) -> Choice:
    verdict, gain = decision.recommendation.verdict, _before_cost(fmt, policy)
    spent, budget = _spent(fmt, policy), _budget(fmt)
    statuses = [rules.deciding_status(fmt.plan, it) for it in decision.guardrails if it.treatment in policy.sends]
    return Choice(
        name=str(audiences.described(fmt, policy.policy)),
        recorded=verdict,
        gain=gain,
        # A policy that the holdout did not prove is not proven by another cost.
        guardrails=statuses if verdict in ACCEPTED else [*statuses, "not shown safe"],
        spent=spent,
        # It won, so it kept to the budget but for rounding to whole units.
        budget=budget and max(budget, spent),
        treated=sum(policy.sends.values()),
        winner=True,
        held_out=gain[0],
    )
