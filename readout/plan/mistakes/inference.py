"""Mistakes in the design, the hypotheses, the segments and the decision."""

import re
from collections.abc import Collection, Iterator
from math import fsum, isclose
from typing import get_args

from readout.errors import listed, nearest
from readout.plan.base import Mistake, Place
from readout.plan.inference import Hypothesis
from readout.plan.methods import THRESHOLD, MethodName, obstacle
from readout.plan.schema import Plan

# The ids that stand beside a hypothesis's own.
SUFFIXES = (
    *(".bootstrap", ".lift", ".cuped", ".cace", ".first_stage", ".uncapped", ".unadjusted", ".adjusted"),
    *(".simultaneous", ".bounds.lower", ".bounds.upper", ".audience", ".absolute", ".hazard_ratio", ".survival"),
    *(".higher_level", ".lower_level"),
)

NOT_FOR_QUANTILES = {
    "adjust": f"A regression adjusts means, and would change which quantile is estimated. {THRESHOLD}",
    "cuped": f"Quantiles of an outcome less a covariate are not the outcome's own. {THRESHOLD}",
    "received": f"The compliers' quantile is no ratio of effects on everyone. {THRESHOLD}",
    "bootstrap": "A resampled quantile fails under ties, and the rank interval is exact already. Remove it.",
    "contrast": f"Its rank interval compares two arms. {THRESHOLD}",
    "interaction": f"A comparison of effects needs standard errors, which ranks do not give. {THRESHOLD}",
}
NOT_FOR_INTERACTIONS = {
    "received": "Give each level a hypothesis of its own, with `where`.",
    "bootstrap": "Give each level a hypothesis of its own, with `where`.",
    "harm_margin": "A difference between effects is no harm. Guard each level with `where`.",
    "scale": "Effects are compared in the metric's own unit. For each level's lift, use `where`.",
}
TWO_ARM_METHODS = ("newcombe", "randomization")


def mistakes(plan: Plan) -> Iterator[Mistake]:
    yield from _design(plan)
    for name, hypothesis in plan.hypotheses.items():
        yield from _hypothesis(plan, name, hypothesis)
    yield from _segments(plan)
    yield from _decision(plan)


def _one_of(place: Place, name: str, valid: Collection[str], kind: str) -> Iterator[Mistake]:
    if name not in valid:
        yield place, f'expected one of the plan\'s {kind}, found "{name}". {nearest(name, valid)}'


def _design(plan: Plan) -> Iterator[Mistake]:
    design = plan.design
    if len(set(design.arms)) != len(design.arms) or len(design.arms) < 2:
        yield ("design", "allocation"), 'expected two or more distinct arms. List them: arms = ["control", "offer"].'
        return
    yield from _one_of(("design", "control"), design.control, design.arms, "arms")
    if isinstance(design.allocation, dict) and design.arms != list(design.allocation):
        yield ("design", "arms"), "expected no `arms` beside a known allocation, which names them. Remove it."
    if design.cluster and design.cluster_errors:
        yield ("design", "cluster_errors"), "expected `cluster` or `cluster_errors`, found both. Keep one."
    if design.block_allocation and not design.block:
        yield ("design", "block_allocation"), "expected `block` beside it. Name the column of blocks."
    for block, weights in design.block_allocation.items():
        if set(weights) != set(design.arms):
            place = ("design", "block_allocation", block)
            yield place, f"expected a weight for each of {listed(design.arms)}, found {listed(weights)}."


def _hypothesis(plan: Plan, name: str, it: Hypothesis) -> Iterator[Mistake]:
    place = ("hypotheses", name)
    for suffix in SUFFIXES:
        if name.endswith(suffix) and (stem := name.removesuffix(suffix)) in plan.hypotheses:
            yield place, f"expected a name of its own, found the id of one of {stem}'s estimates. Rename it."
    yield from _one_of((*place, "metric"), it.metric, plan.metrics, "metrics")
    yield from _contrast(plan, place, it) if it.contrast is not None else _two_arms(plan, place, it)
    if it.interaction:
        yield from _interaction(place, it)
    if it.harm_margin is not None and (it.weights.get(plan.design.control, 0) >= 0 or it.alternative == "worse"):
        yield (*place, "harm_margin"), 'a guardrail is against the control, and its alternative is not "worse".'
    if it.method in TWO_ARM_METHODS and (it.contrast or it.interaction):
        yield (*place, "method"), f'expected a method for more than two groups, found "{it.method}". Leave it out.'
    if not (metric := plan.metrics.get(it.metric)):
        return
    if it.harm_margin is not None and "better" not in plan.as_written["metrics"][it.metric]:
        advice = 'Add better = "lower" or better = "higher", so that a harm is not read as a gain.'
        yield ("metrics", it.metric), f"expected `better` on a guardrail's metric, found none. {advice}"
    if (metric.definition.binary or it.relative) and (margin := it.harm_margin or 0) >= 1:
        unit, what = ("%", "the relative scale") if it.relative else (f" point{'s' * (margin != 1)}", "a proportion")
        advice = f"For {margin:g}{unit}, write {margin / 100:g}."
        yield (*place, "harm_margin"), f"expected less than 1 on {what}, found {margin:g}. {advice}"
    if it.relative and metric.definition.standardized:
        yield (*place, "scale"), f"expected no lift of {metric.a_kind}, which is zero in the control. Remove `scale`."
    if it.relative and it.method == "randomization":
        yield (*place, "scale"), "expected a difference for randomization inference. Remove `scale` or `method`."
    if metric.among:
        yield (*place, "metric"), f'"{it.metric}" has `among`, so it is descriptive. Test a metric of all units.'
    situation = plan.situation(it.metric, adjusted=it.adjusted)
    if reason := obstacle(it.method, situation):
        if methods := [method for method in get_args(MethodName) if not obstacle(method, situation)]:
            expected = f"expected {listed(methods)} for this metric and design"
            yield (*place, "method"), f'{expected}, found "{it.method}". {reason}'
        else:
            yield (*place, "metric"), f"expected no {metric.kind} in this design. {reason}"
    if metric.definition.order_statistic:
        given = {"adjust": it.regressed, "cuped": it.cuped, "received": it.received, "bootstrap": it.bootstrap}
        given |= {"contrast": bool(it.contrast), "interaction": it.interaction}
        for key in (key for key, present in given.items() if present):
            yield (*place, key), f"expected no `{key}` on a {metric.kind}. {NOT_FOR_QUANTILES[key]}"


def _two_arms(plan: Plan, place: Place, it: Hypothesis) -> Iterator[Mistake]:
    if not it.treatment:
        yield place, f"expected `treatment` or `contrast`, found neither. Name one of {listed(plan.design.treatments)}."
        return
    yield from _one_of((*place, "treatment"), it.treatment, plan.design.arms, "arms")
    if it.versus != plan.design.control:
        yield from _one_of((*place, "versus"), it.versus, plan.design.arms, "arms")
    if it.treatment == it.versus:
        yield (*place, "treatment"), f'expected two arms, found "{it.versus}" against itself. Change one.'


def _contrast(plan: Plan, place: Place, it: Hypothesis) -> Iterator[Mistake]:
    weights = it.contrast or {}
    for arm in weights:
        yield from _one_of((*place, "contrast"), arm, plan.design.arms, "arms")
    total, size = fsum(weights.values()), fsum(map(abs, weights.values()))
    if not size or abs(total) > 1e-9 * size:
        found = f"a sum of {total:.6g}" if size else "none"
        advice = "For thirds, use whole numbers such as 1, 1, 1 and -3, or ten decimals."
        yield (*place, "contrast"), f"expected weights that sum to zero, found {found}. {advice}"
    elif it.versus != it.side(-1):
        yield (*place, "versus"), "expected `versus` or `contrast`, found both. Remove `versus`."
    elif it.treatment in plan.design.arms and weights.get(it.treatment, 0) <= 0:
        yield (*place, "treatment"), f'"{it.treatment}" is an arm with no weight above zero. Use another name.'
    if it.received:
        yield (*place, "received"), "expected two arms for a complier effect, found a `contrast`. Remove either key."


def _interaction(place: Place, it: Hypothesis) -> Iterator[Mistake]:
    given = {"received": it.received, "bootstrap": it.bootstrap, "scale": it.relative}
    for key in (key for key, present in (given | {"harm_margin": it.harm_margin is not None}).items() if present):
        yield (*place, key), f"expected no `{key}` on an interaction. {NOT_FOR_INTERACTIONS[key]}"


def _segments(plan: Plan) -> Iterator[Mistake]:
    if not (segments := plan.segments):
        return
    for name in segments.metrics:
        yield from _one_of(("segments", "metric"), name, plan.metrics, "metrics")
        if not (metric := plan.metrics.get(name)):
            continue
        situation = plan.situation(name, adjusted=segments.adjusted)
        if metric.among:
            yield ("segments", "metric"), f'"{name}" has `among`, so it is descriptive. Name a metric of all units.'
        elif metric.definition.order_statistic:
            why = "The interaction test needs standard errors, which a quantile's rank interval does not give."
            yield ("segments", "metric"), f'expected no {metric.kind}, found "{name}". {why} {THRESHOLD}'
        elif reason := obstacle(segments.method, situation):
            yield ("segments", "method"), f'expected a method that fits "{name}", found "{segments.method}". {reason}'
    if len(set(segments.metrics)) < len(segments.metrics):
        yield ("segments", "metric"), "expected each metric once. Remove the repeat."
    if not segments.columns or len(set(segments.columns)) < len(segments.columns):
        yield ("segments",), "expected one or more columns in `dimensions` and `exploratory`, each named once."


def _deciding(plan: Plan) -> Iterator[Mistake]:
    tests = {name: it for name, it in plan.hypotheses.items() if it.role != "guardrail"}
    if not plan.deciding and (tests or plan.decision.cost is not None):
        needed = "an `interaction`" if plan.decision.rule == "interaction" else "a hypothesis"
        expected = f'expected {needed} on "{plan.decision.metric}" against the control, to decide on'
        yield ("hypotheses",), f'{expected}. Add one, or set rule = "none" under [decision].'
    for name in plan.deciding.values():
        if plan.hypotheses[name].interaction and plan.hypotheses[name].adjustment == "additive":
            why = "The rule needs the effect at the higher level, which that model does not give. Remove `adjustment`."
            yield ("hypotheses", name, "adjustment"), f'expected no "additive" on an interaction that decides. {why}'
        gains = fsum(weight for weight in plan.hypotheses[name].weights.values() if weight > 0)
        if plan.decision.cost is not None and plan.decision.rule == "gain" and not isclose(gains, 1):
            found = f"found {gains:g}. A cost is set against one unit's gain, so divide all of them by that."
            yield ("hypotheses", name, "contrast"), f"expected positive weights that sum to 1, {found}"
        if plan.hypotheses[name].alternative == "worse":
            advice = "A test for harm alone cannot show a gain. Remove it, or make this a guardrail with `harm_margin`."
            yield ("hypotheses", name, "alternative"), f'expected no "worse" on a hypothesis that decides. {advice}'
    # The order of keys means nothing, so only numbered names such as H1 and H2 say which hypothesis is first.
    leading = {name: it for name, it in tests.items() if it.role == "primary"} or tests
    stems = {re.sub(r"\d+(\D.*)?$", "", name) if re.search(r"\d", name) else name for name in leading}
    metrics = {it.metric for it in leading.values()}
    if len(metrics) > 1 and len(stems) > 1 and "metric" not in plan.as_written.get("decision", {}):
        advice = "Name it as `metric` under [decision], or number the hypotheses H1, H2."
        yield ("decision", "metric"), f"expected one metric that decides, found {listed(sorted(metrics))}. {advice}"


def _decision(plan: Plan) -> Iterator[Mistake]:
    decision = plan.decision
    used = {hypothesis.family for hypothesis in plan.hypotheses.values()} - {"none"}
    for family in plan.families:
        yield from _one_of(("families", family), family, used, "families")
    tested = {hypothesis.metric for hypothesis in plan.hypotheses.values()}
    if "metric" in decision.model_fields_set and decision.metric not in tested:
        yield from _one_of(("decision", "metric"), decision.metric, tested, "tested metrics")
    elif decision.rule != "none" and {arm for it in plan.hypotheses.values() for arm in it.weights} <= {
        *plan.design.arms
    }:
        yield from _deciding(plan)
    if isinstance(decision.cost, dict) and set(decision.cost) != set(plan.costed):
        yield ("decision", "cost"), f"expected a cost for each of {listed(plan.costed)}, found {listed(decision.cost)}."
    if decision.cost is not None and decision.rule != "gain":
        why = f'expected a gain over the control to set the cost against, found the rule "{decision.rule}"'
        yield ("decision", "cost"), f"{why}. Remove `cost`, or test such a gain with the default rule."
    if decision.cost is None and (decision.cost_grid or decision.margin):
        yield ("decision",), "expected `cost` beside `cost_grid` or `margin`. Add the cost of treating one unit."
    metric = plan.metrics.get(decision.metric)
    if decision.cost is not None and metric and not metric.definition.unit_average:
        yield ("decision", "cost"), f"a cost per unit cannot be set against a {metric.kind}. Decide on a mean."
