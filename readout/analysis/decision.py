"""The plan's decision rule. It reads recorded results only, and accepts no descriptive or exploratory figure."""

from readout.errors import ReadoutError
from readout.plan.schema import Plan
from readout.results.decision import ACCEPTED, BreakEven, Decision, Guardrail, Option, Recommendation, Safety, Verdict
from readout.results.effects import Effects
from readout.results.estimates import Estimate, Figure, NotEstimable
from readout.results.gates import Calibration
from readout.results.targeting import Winner

# From the most welcome to the least: the recommendation is the first that any treatment earns.
PREFERENCE: tuple[Verdict, ...] = ("send", "ship", "continue", "promising", "withheld", "do not send", "do not ship")
# For a gain that is shown, one that is only estimated, and none.
WITH_COST: tuple[Verdict, ...] = ("send", "promising", "do not send")
WITHOUT_COST: tuple[Verdict, ...] = ("ship", "do not ship", "do not ship")


def gain(plan: Plan, effect: Figure) -> tuple[float, float, float]:
    """The estimate and its limits, signed so that more is better."""
    if not isinstance(effect, Estimate) or effect.role in ("exploratory", "descriptive", "optimistic"):
        raise ReadoutError(f"{effect.id} is {effect.role}, so it cannot reach the decision.")
    sign = plan.metrics[effect.metric].direction
    low, high = sorted((sign * effect.lower, sign * effect.upper))
    return sign * effect.estimate, low, high


def verdict(plan: Plan, effect: Figure, cost: float | None, *, interim: bool = False) -> Verdict:
    estimate, low, high = (value * plan.decision.worth for value in gain(plan, effect))
    if low > (cost or 0):
        return "ship" if cost is None else "send"
    if interim and high >= (cost or 0):
        return "continue"
    return "do not ship" if cost is None else "promising" if estimate > cost else "do not send"


def decide(plan: Plan, effects: Effects, calibration: Calibration | None, winner: Winner | None = None) -> Decision:
    guardrails = [
        Guardrail(
            hypothesis=name,
            treatment=it.treatment,
            harm_margin=it.harm_margin,
            status=_safety(plan, _usable(plan, effects, calibration, name), it.harm_margin),
        )
        for name, it in plan.hypotheses.items()
        if it.harm_margin is not None
    ]
    guarded = {guardrail.treatment for guardrail in guardrails}
    options = [
        _option(plan, effects, calibration, arm, [it for it in guardrails if it.treatment == arm])
        for arm in plan.design.treatments
        if arm in plan.deciding or (arm in guarded and not plan.deciding)
    ]
    recommendation = _with_policy(plan, options, guardrails, winner) if winner else _best(plan, options)
    costs = plan.decision.cost_grid.costs if plan.decision.cost_grid else None
    return Decision(recommendation=recommendation, options=options, guardrails=guardrails, costs=costs)


def accepted(plan: Plan, options: list[Option]) -> list[str]:
    """The treatments that the rule accepts for everyone, best first."""
    return [option.treatment for option in _ranked(plan, options) if option.verdict in ACCEPTED]


def _usable(plan: Plan, effects: Effects, calibration: Calibration | None, name: str) -> Estimate | str:
    """The estimate with the limits that decide, or why there is none."""
    effect = effects[name]
    found = (effect.simultaneous if plan.decision.bounds == "simultaneous" else None) or effect.main
    if isinstance(found, NotEstimable):
        return found.reason
    if calibration and calibration.failing(name) and plan.hypotheses[name].if_miscalibrated == "withhold":
        return "its interval cannot hold its level at these sample sizes, on outcomes of this shape"
    return found


def _safety(plan: Plan, effect: Estimate | str, margin: float) -> Safety:
    if isinstance(effect, str):
        return "not shown safe"
    _, low, high = gain(plan, effect)
    return "safe" if low > -margin else "harmful" if high < -margin else "not shown safe"


def _guarded(found: Verdict, guardrails: list[Guardrail], *, interim: bool = False) -> Verdict:
    statuses = {guardrail.status for guardrail in guardrails}
    shipping = found in ("ship", "do not ship")
    if "harmful" in statuses:
        return "do not ship" if shipping else "do not send"
    if "not shown safe" in statuses and found in ACCEPTED:
        return "continue" if interim else "do not ship" if shipping else "promising"
    return found


def _option(plan: Plan, effects: Effects, calibration: Calibration | None, arm: str, guards: list[Guardrail]) -> Option:
    rule, name = plan.decision, plan.deciding.get(arm)
    cost = None if rule.cost is None else rule.cost_of(arm)
    interim = bool(effects.look and not effects.look.final)
    unsafe = "; ".join(f"guardrail {it.hypothesis} is {it.status}" for it in guards if it.status != "safe") or None

    def judged(found: Verdict) -> Verdict:
        guarded = _guarded(found, guards, interim=interim)
        return "do not ship" if cost is None and guarded == "do not send" else guarded

    if name is None:
        return Option(treatment=arm, verdict=judged("ship"), reason=unsafe)
    effect = _usable(plan, effects, calibration, name)
    if isinstance(effect, str):
        found = judged("continue" if interim else "withheld")
        return Option(treatment=arm, hypothesis=name, verdict=found, reason=unsafe or effect, cost=cost)
    found = judged(verdict(plan, effect, cost, interim=interim))
    stricter = effects[name].simultaneous
    by_default = judged(verdict(plan, stricter, cost, interim=interim)) if isinstance(stricter, Estimate) else found
    option = Option(
        treatment=arm,
        hypothesis=name,
        verdict=found,
        reason=unsafe,
        effect=effect,
        by_default=by_default if by_default != found else None,
    )
    if cost is None:
        return option
    grid = (
        [judged(verdict(plan, effect, other, interim=interim)) for other in rule.cost_grid.costs]
        if rule.cost_grid
        else None
    )
    return option.model_copy(update={"cost": cost, "by_cost": grid} | _in_money(plan, effect, cost))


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
    def merit(option: Option) -> tuple[int, float]:
        size = option.net.estimate if option.net else gain(plan, option.effect)[0] if option.effect else 0
        return PREFERENCE.index(option.verdict), -size

    return sorted(options, key=merit)


def _best(plan: Plan, options: list[Option]) -> Recommendation:
    best = _ranked(plan, options)[0]
    given = {best.treatment: best.verdict} if best.verdict in (*ACCEPTED, "promising") else {}
    return Recommendation(verdict=best.verdict, treatments=given, targeted=False)


def _with_policy(plan: Plan, options: list[Option], guardrails: list[Guardrail], winner: Winner) -> Recommendation:
    go, doubt, stop = WITHOUT_COST if plan.decision.cost is None else WITH_COST
    on_all_rows = {option.treatment: option.verdict for option in options}
    if not winner.sends:
        rest = _best(plan, options)
        # Where the holdout prefers sending nothing to an accepted treatment, the holdout stands.
        kept = rest.verdict not in ACCEPTED and winner.rule == "simultaneous"
        chosen = rest if kept else Recommendation(verdict=stop, treatments={}, targeted=False)
        return chosen.model_copy(update={"policy": winner.policy})
    verdicts: dict[str, Verdict] = {}
    for arm in winner.sends:
        # A challenger that won on simultaneous limits has shown its own gain, whatever the effect on everyone is.
        proven = on_all_rows.get(arm) != "withheld" and (
            winner.branch == "challenger-ahead" or on_all_rows.get(arm) == go
        )
        verdicts[arm] = _guarded(go if proven else doubt, [it for it in guardrails if it.treatment == arm])
    overall = max(verdicts.values(), key=PREFERENCE.index)
    return Recommendation(verdict=overall, treatments=verdicts, policy=winner.policy, targeted=winner.targeted)
