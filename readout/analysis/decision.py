"""The plan's decision rule. It reads recorded results only, and accepts no descriptive or exploratory figure."""

from collections.abc import Callable, Sequence
from functools import partial
from math import fsum
from typing import TypeVar

from readout.analysis import rules
from readout.errors import ReadoutError
from readout.plan.schema import Plan
from readout.results.decision import ACCEPTED, BreakEven, Decision, Guardrail, Option, Recommendation, Safety, Verdict
from readout.results.effects import Bounds, Effect, Effects
from readout.results.estimates import Descriptive, Estimate, Figure, NotEstimable
from readout.results.gates import Calibration
from readout.results.targeting import Evaluation

# For a gain that is shown, one that is only estimated, and none.
WITH_COST: tuple[Verdict, ...] = ("send", "promising", "do not send")
WITHOUT_COST: tuple[Verdict, ...] = ("ship", "do not ship", "do not ship")
Arm = TypeVar("Arm")


def gain(plan: Plan, effect: Figure) -> rules.Gain:
    if not isinstance(effect, Estimate) or effect.role in ("exploratory", "descriptive", "optimistic"):
        raise ReadoutError(f"{effect.id} is {effect.role}, so it cannot reach the decision.")
    return rules.signed(plan.metrics[effect.metric].direction, effect.estimate, effect.lower, effect.upper)


def _gain_if_any(plan: Plan, effect: Estimate | str | None) -> rules.Gain | None:
    return None if effect is None or isinstance(effect, str) else gain(plan, effect)


def decide(
    plan: Plan, effects: Effects, calibration: Calibration | None, holdout: Evaluation | None = None
) -> Decision:
    on_audience = {it.hypothesis: it for it in (holdout.guardrails or [] if holdout else [])}

    def safety(effect: Effect, margin: float) -> Safety:
        return rules.non_inferiority(_gain_if_any(plan, _usable(plan, effect, calibration)), margin)

    guardrails = [
        Guardrail(
            hypothesis=name,
            treatment=it.treatment,
            harm_margin=it.harm_margin,
            status=safety(effects[name], it.harm_margin),
            on_audience=safety(on_audience[name], it.harm_margin) if name in on_audience else None,
        )
        for name, it in plan.hypotheses.items()
        if it.harm_margin is not None
    ]
    options = [
        _option(
            plan, effects, calibration, arm, name, [it for it in guardrails if rules.guards(plan, it.hypothesis, arm)]
        )
        for arm, name in rules.candidates(plan).items()
    ]
    if holdout:
        recommendation = _with_policy(plan, options, guardrails, holdout, effects)
    elif options:
        recommendation = _best(plan, options, effects)
    else:
        verdict: Verdict = "continue" if effects.interim else "no recommendation"
        recommendation = Recommendation(verdict=verdict, treatments={}, targeted=False)
    costs = plan.decision.cost_grid.costs if plan.decision.cost_grid else None
    return Decision(recommendation=recommendation, options=options, guardrails=guardrails, costs=costs)


def accepted(plan: Plan, options: list[Option]) -> list[str]:
    """The treatments that the rule accepts for everyone, best first."""
    return [option.treatment for option in _ranked(plan, options) if option.verdict in ACCEPTED]


def _usable(plan: Plan, effect: Effect, calibration: Calibration | None) -> Estimate | str:
    """The estimate with the limits that decide, or why there is none."""
    own = effect.main if rules.on_lift(plan.hypotheses[effect.hypothesis]) else effect.absolute or effect.main
    found = (effect.simultaneous if plan.decision.bounds == "simultaneous" else None) or own
    if isinstance(found, NotEstimable):
        return found.reason
    if plan.hypotheses[effect.hypothesis].interaction and not effect.higher:
        return "a slope names no group to act on"
    if rules.withheld(plan, calibration, effect.hypothesis):
        return "its interval cannot hold its level at these sample sizes, on outcomes of this shape"
    return _spanning(plan, effect.bounds, found) if effect.bounds and rules.on_bounds(plan, effect) else found


def _spanning(plan: Plan, bounds: Bounds, main: Estimate) -> Estimate | str:
    """The less welcome bound, with limits that hold the other too. Only the first is needed to act."""
    worse, better = (bounds.lower, bounds.upper)[:: plan.metrics[main.metric].direction]
    if isinstance(worse, NotEstimable):
        return f"the arms lost outcomes unequally, and there are no bounds: {worse.reason}"
    other = better if isinstance(better, Estimate) else main
    limits = {"lower": min(worse.lower, other.lower), "upper": max(worse.upper, other.upper)}
    return worse.model_copy(
        update=limits | {"id": worse.id.rpartition(".")[0], "se": None, "df": None, "p_value": None}
    )


def _option(
    plan: Plan, effects: Effects, calibration: Calibration | None, arm: str, name: str | None, guards: list[Guardrail]
) -> Option:
    rule, statuses = plan.decision, {it.status for it in guards}
    cost = None if rule.cost is None else rule.cost_of(arm)
    interim = effects.interim
    unsafe = "; ".join(f"guardrail {it.hypothesis} is {it.status}" for it in guards if it.status != "safe") or None

    if name and rule.rule == "interaction":
        # That it does more for one level is no ground to act, unless it does that level some good.
        higher = effects[name].higher
        own = rules.non_inferiority(gain(plan, higher) if isinstance(higher, Estimate) else None, 0)
        statuses.add(own)
        unsafe = (
            "; ".join(filter(None, [unsafe, "no gain is shown at the higher level" if own != "safe" else None])) or None
        )

    def judged(effect: Estimate | str, cost: float | None = cost) -> Verdict:
        return rules.verdict(_gain_if_any(plan, effect), rule.worth, cost, statuses, interim=interim)

    if name is None:
        return Option(treatment=arm, verdict=rules.guarded("ship", statuses, interim=interim), reason=unsafe)
    effect = _usable(plan, effects[name], calibration)
    found = judged(effect)
    if isinstance(effect, str):
        return Option(
            treatment=arm, hypothesis=name, verdict=found, reason="; ".join(filter(None, [effect, unsafe])), cost=cost
        )
    stricter = None if rules.on_bounds(plan, effects[name]) else effects[name].simultaneous
    by_default = judged(stricter) if isinstance(stricter, Estimate) else found
    option = Option(
        treatment=arm,
        hypothesis=name,
        verdict=found,
        reason=unsafe,
        effect=effect,
        share=_share(effects, effects[name]),
        by_default=by_default if by_default != found else None,
    )
    if cost is None:
        return option
    grid = [judged(effect, other) for other in rule.cost_grid.costs] if rule.cost_grid else None
    return option.model_copy(update={"cost": cost, "by_cost": grid} | _in_money(plan, effect, cost))


def _share(effects: Effects, effect: Effect) -> float | None:
    """None for all units, or for a subgroup so nearly all that the privacy floor withholds its size."""
    within = {it.treatment: it.units for it in effect.levels or [] if isinstance(it, Descriptive)}
    whole = [it for it in effects.arms if it.metric == effect.main.metric and it.treatment in within]
    total = sum(it.units for it in whole if isinstance(it, Descriptive))
    return sum(within.values()) / total if total else None


def _in_money(plan: Plan, effect: Estimate, cost: float) -> dict[str, object]:
    rule = plan.decision
    gains = gain(plan, effect)
    estimate, low, high = (value * rule.worth for value in gains)
    what = "profit" if rule.margin else "revenue"
    net = {
        "estimate": estimate - cost,
        "lower": low - cost,
        "upper": high - cost,
        "scale": "money",
        "role": "secondary",
    }
    net |= {"id": f"decision.{effect.treatment}.net", "se": None, "df": None, "p_value": None, "p_adjusted": None}
    net["estimand"] = effect.estimand.model_copy(update={"metric": f"{what} less cost"})
    margins = [cost / (value * rule.value) if value > 0 else None for value in gains[:2]]
    return {
        "net": effect.model_copy(update=net),
        "break_even_cost": BreakEven(at_estimate=estimate if estimate > 0 else None, at_bound=low if low > 0 else None),
        "break_even_margin": BreakEven(at_estimate=margins[0], at_bound=margins[1]),
    }


def _ranked(plan: Plan, options: list[Option]) -> list[Option]:
    worth = plan.decision.worth
    return sorted(
        options, key=lambda it: rules.merit(it.verdict, _gain_if_any(plan, it.effect), worth, it.cost, it.share)
    )


def _best(plan: Plan, options: list[Option], effects: Effects) -> Recommendation:
    best, *_ = ranked = _ranked(plan, options)
    chosen = taken_together([(it, it.verdict) for it in ranked], partial(separate_factors, plan))
    among = plan.subgroup(plan.hypotheses[best.hypothesis]) if best.hypothesis else ""
    if best.hypothesis and isinstance(higher := effects[best.hypothesis].higher, Estimate):
        among = higher.estimand.population
    given = {it.treatment: it.verdict for it in chosen}
    return Recommendation(verdict=best.verdict, treatments=given, among=among or None, targeted=False)


def taken_together(ranked: Sequence[tuple[Arm, Verdict]], separate: Callable[[Arm, Arm], bool]) -> list[Arm]:
    """The best, if its verdict names one, and each accepted one that is a separate factor from all before it."""
    (best, verdict), *others = ranked
    chosen = [best] if rules.names_an_arm(verdict) else []
    for arm, verdict in others:
        if verdict in ACCEPTED and all(separate(arm, it) for it in chosen):
            chosen.append(arm)
    return chosen


def separate_factors(plan: Plan, *options: Option) -> bool:
    """Whether two options can be taken together: they are orthogonal contrasts, on the same units."""
    if not all(it.hypothesis for it in options):
        return False
    one, other = (plan.hypotheses[it.hypothesis or ""] for it in options)
    product = fsum(weight * other.weights.get(arm, 0) for arm, weight in one.weights.items())
    return abs(product) < 1e-9 and one.where == other.where


def _with_policy(
    plan: Plan, options: list[Option], guardrails: list[Guardrail], holdout: Evaluation, effects: Effects
) -> Recommendation:
    winner = holdout.winner
    go, doubt, stop = WITHOUT_COST if plan.decision.cost is None else WITH_COST
    on_all_rows = {option.treatment: option.verdict for option in options}
    if not winner.sends:
        rest = _best(plan, options, effects)
        # Where the holdout prefers sending nothing to an accepted treatment, the holdout stands.
        kept = rest.verdict not in ACCEPTED and winner.rule == "simultaneous"
        chosen = rest if kept else Recommendation(verdict=stop, treatments={}, targeted=False)
        return chosen.model_copy(update={"policy": winner.policy})
    verdicts: dict[str, Verdict] = {}
    # The holdout's values take the units that have an outcome at face value.
    biased = winner.targeted and any(rules.on_bounds(plan, effects[it.hypothesis]) for it in options if it.hypothesis)
    for arm in winner.sends:
        # A challenger that won on simultaneous limits has shown its own gain, whatever the effect on everyone is.
        shown = winner.branch == "challenger-ahead" or on_all_rows.get(arm) == go
        proven = shown and on_all_rows.get(arm) != "withheld" and not biased
        statuses = {rules.deciding_status(plan, it) for it in guardrails if it.treatment == arm}
        verdicts[arm] = rules.guarded(go if proven else doubt, statuses)
    overall = max(verdicts.values(), key=rules.PREFERENCE.index)
    if winner.targeted and overall not in ACCEPTED and not plan.first_defaults:
        # A blanket send that it displaced may stand without it.
        blankets = {
            arm: it.policy for it in holdout.policies if it.rule == "everyone" and it.affordable for arm in it.sends
        }
        if arm_for_all := next((arm for arm in accepted(plan, options) if arm in blankets), None):
            return Recommendation(
                verdict=go, treatments={arm_for_all: go}, policy=blankets[arm_for_all], targeted=False
            )
    return Recommendation(verdict=overall, treatments=verdicts, policy=winner.policy, targeted=winner.targeted)
