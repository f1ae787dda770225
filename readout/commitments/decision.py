"""The decision."""

import re
from collections.abc import Iterator
from functools import partial

from readout.analysis import rules
from readout.commitments.commitment import Commitment, Finding, flagged_if, percent, recomputes
from readout.errors import listed
from readout.plan.extending import UNFIT
from readout.results.decision import ACCEPTED, Decision, Option
from readout.workflow.runner import Runner


def commitments(runner: Runner) -> Iterator[Commitment]:
    plan, rule = runner.plan, runner.plan.decision
    for arm, name in plan.deciding.items():
        to = f" to {subgroup}" if (subgroup := plan.subgroup(plan.hypotheses[name])) else ""
        if rule.rule == "interaction":
            sentence = f"{arm} ships to {name}'s higher level only if it gains there, and more than at the lower"
        elif rule.cost is None:
            sentence = f"{arm} ships{to} only if all of {name}'s interval is a gain"
        else:
            gain = "profit" if rule.margin else "gain"
            cost = plan.display.currency + re.sub(r"(?<=\.\d\d)(\d*?)0+$", r"\1", f"{rule.cost_of(arm):,.8f}")
            sentence = f"{arm} is sent{to} only if all of {name}'s interval is a {gain} above its cost of {cost}"
        yield Commitment(f"decides:{arm}", "decision", sentence, partial(_decides, runner, arm))
    for name, it in plan.hypotheses.items():
        if it.harm_margin is not None:
            margin = percent(it.harm_margin) if it.relative else f"{it.harm_margin:g}"
            sentence = f"guardrail {name} shows that {it.treatment} harms {it.metric} by less than {margin}"
            sentence += f" where {it.subgroup}" if it.where else ""
            yield Commitment(f"guardrail:{name}", "decision", sentence, partial(_guardrail, runner, name))
    if runner.record:
        subject = "the findings follow" if rule.rule == "none" else "the recommendation follows"
        yield recomputes(runner, "decision", "decision", f"{subject} from the estimates")


def _decides(runner: Runner, arm: str) -> Finding:
    decision: Decision = runner.result("decision")
    option = decision[arm]
    notes = []
    if option.effect is None:
        notes.append(f"withheld: {option.reason}")
    elif option.by_default:
        ruled = f'"{option.verdict}" by the plan\'s rule'
        notes.append(f'{ruled}, but "{option.by_default}" on limits that hold for the whole family')
    unfit = {name: why for name, why in runner.plan.without.items() if why.startswith(UNFIT)}
    notes += [f"it goes without the shared {name}: {why}" for name, why in unfit.items()]
    notes += _only_on_average(runner, option)
    guards = {name: it.metric for name, it in runner.plan.hypotheses.items() if it.role == "guardrail"}
    guarded = {metric for name, metric in guards.items() if rules.guards(runner.plan, name, arm)}
    if lacking := sorted(set(guards.values()) - guarded):
        notes.append(f"{arm} has no guardrail on {listed(lacking)}, which guards another arm")
    return flagged_if(notes, "\n".join(notes))


def _only_on_average(runner: Runner, option: Option) -> Iterator[str]:
    """Why a factor's main effect, which averages over the other factor, may not be what it does alone."""
    plan, name = runner.plan, option.hypothesis or ""
    it, effects = plan.hypotheses[name], runner.result("effects")
    if not (it.contrast and option.verdict in ACCEPTED):
        return
    for key, other in plan.hypotheses.items():
        crossed = other.contrast and plan.is_interaction(other) and not other.interaction
        if crossed and other.metric == it.metric and set(other.arms) <= set(it.arms) and effects[key].rejected:
            yield f"{name} is an average over the other factor, and {key} shows that the factors interact"
    levels = {level.treatment: level for level in effects[name].levels or effects.levels(it.metric)}
    ends = [
        (getattr(levels.get(arm), "lower", None), getattr(levels.get(arm), "upper", None))
        for arm in (it.treatment, plan.design.control)
    ]
    worse, better = ends[:: plan.metrics[it.metric].direction]
    if worse[1] is not None and better[0] is not None and worse[1] < better[0]:
        yield f"{name} is an average over the other factor, and {it.treatment} alone did worse than the control"


def _guardrail(runner: Runner, name: str) -> Finding:
    decision: Decision = runner.result("decision")
    it = next(it for it in decision.guardrails if it.hypothesis == name)
    if it.on_audience not in (None, "safe"):
        return Finding("flagged", f"it is {it.on_audience} among those whom the winning policy treats")
    targeted = decision.recommendation.targeted and rules.deciding_status(runner.plan, it) == "safe"
    return flagged_if(it.status != "safe" and not targeted, f"it is {it.status}")
