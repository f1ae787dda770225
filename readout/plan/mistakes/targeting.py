"""Mistakes in [targeting]."""

from collections import Counter
from collections.abc import Iterator

from readout.errors import nearest
from readout.plan.base import Mistake
from readout.plan.schema import Plan
from readout.plan.targeting import MOST_POLICIES, MOST_REPLICATES, RULE_KEYS, Policy, Targeting


def mistakes(plan: Plan, targeting: Targeting) -> Iterator[Mistake]:
    for place, message in (*_table(plan, targeting), *_columns(plan, targeting), *_handover(plan, targeting)):
        yield ("targeting", *place), message
    for name, policy in targeting.policies.items():
        for key, message in _policy(plan, targeting, policy):
            yield ("targeting", "policies", name, key), message


def _table(plan: Plan, targeting: Targeting) -> Iterator[Mistake]:
    metric = plan.metrics.get(targeting.metric)
    if metric is None:
        yield ("metric",), f'there is no metric "{targeting.metric}". {nearest(targeting.metric, plan.metrics)}'
    elif not metric.definition.column_average or metric.among:
        found = "one with `among`" if metric.among else metric.a_kind
        yield ("metric",), f"expected a mean or a proportion over all units, found {found}. Name another metric."
    elif targeting.metric != plan.decision.metric:
        message = f'expected "{plan.decision.metric}", the metric that decides and that costs are set against'
        yield ("metric",), f'{message}, found "{targeting.metric}". Name the same metric here and under [decision].'
    if len(targeting.policies) > MOST_POLICIES:
        expected = f"expected at most {MOST_POLICIES}, with sending nothing and each blanket send"
        yield ("policies",), f"{expected}, found {len(targeting.policies):,}. Remove some."
    judged = len(targeting.policies) + len(targeting.rankings) * len(plan.design.treatments)
    if (replicates := targeting.resamples * judged) > MOST_REPLICATES:
        expected = f"expected at most {MOST_REPLICATES:,} as resamples × (policies + rankings × treatments)"
        yield ("resamples",), f"{expected}, found {replicates:,}. Use fewer of them."
    deciding = [plan.hypotheses[name] for name in plan.deciding.values()]
    if any(it.contrast for it in plan.hypotheses.values() if it.role == "guardrail"):
        yield (), "a policy gives single arms, so its guardrails must be on those. Remove their `contrast`."
    if plan.decision.rule != "gain" or any(it.contrast or it.where for it in deciding):
        why = "policies are set against giving an arm to everyone, so that is what must decide"
        yield (), f"{why}. Remove `rule` under [decision], and give each arm a primary hypothesis on all units."
    if plan.looks:
        yield (), "a holdout is opened once, so [targeting] cannot be combined with [looks]. Remove one of them."
    if targeting.truth and len(plan.design.treatments) > 1:
        yield ("truth",), "one column of true effects can describe one treatment only. Remove `truth`."
    if targeting.budget and not plan.decision.cost:
        yield ("budget",), "a budget needs a cost. Add `cost` under [decision]."
    if not targeting.features and (targeting.outcome_model or any(it.learned for it in targeting.rankings.values())):
        yield ("features",), "a learner needs features. List columns that were measured before assignment."
    for name, ranking in targeting.rankings.items():
        if ranking.method == "oracle" and not targeting.truth:
            yield ("rankings", name, "method"), "the oracle needs a simulated world. Add [targeting.truth]."


def _columns(plan: Plan, targeting: Targeting) -> Iterator[Mistake]:
    refused = {plan.design.arm: "the arm", targeting.holdout.column: "the holdout's mark"}
    if targeting.truth:
        refused |= dict.fromkeys((targeting.truth.effect, targeting.truth.type), "the world's truth")
    for place, column in targeting.columns():
        if column in refused:
            yield place, f'"{column}" is {refused[column]}, which no model or rule may see. Remove it.'
    for key, columns in (("features", targeting.features), ("lines", targeting.lines)):
        for column in sorted(column for column, count in Counter(columns).items() if count > 1):
            yield (key,), f'"{column}" is listed twice. Remove one.'


def _policy(plan: Plan, targeting: Targeting, policy: Policy) -> Iterator[tuple[str, str]]:
    treatments = plan.design.treatments
    for key in RULE_KEYS[policy.rule]:
        if not getattr(policy, key):
            yield "rule", f'expected `{key}` where rule = "{policy.rule}". Add it.'
    if policy.arm and policy.arm not in treatments:
        yield "arm", f'there is no treatment "{policy.arm}". {nearest(policy.arm, treatments)}'
    elif policy.arm and policy.k and targeting.budget:
        cost = plan.decision.cost
        each = cost.get(policy.arm, 0.0) if isinstance(cost, dict) else cost or 0.0
        if not targeting.budget.allows(each * policy.k[0] / 100):
            yield "k", f"the budget does not cover even the top {policy.k[0]}%. Add a smaller k."
    if policy.ranking:
        ranking = targeting.rankings.get(policy.ranking)
        if ranking is None:
            yield "ranking", f'there is no ranking "{policy.ranking}". {nearest(policy.ranking, targeting.rankings)}'
        elif ranking.method == "oracle":
            yield "ranking", "the oracle reads the truth, so no policy can follow it. Name another ranking."
        elif policy.rule == "best-arm" and not ranking.predicts_uplift:
            yield "ranking", f'"best-arm" needs predicted uplift, which "{ranking.method}" lacks. Use rule = "top".'


def _handover(plan: Plan, targeting: Targeting) -> Iterator[Mistake]:
    if card := targeting.card:
        models = [name for name, it in targeting.rankings.items() if it.learned or it.column]
        if (name := card.ranking or "") not in models:
            yield ("card", "ranking"), f'expected a learned or given ranking, found "{name}". {nearest(name, models)}'
        if (arm := card.arm or "") not in plan.design.treatments:
            yield ("card", "arm"), f'there is no treatment "{arm}". {nearest(arm, plan.design.treatments)}'
    if targeting.audience and (policy := targeting.audience.policy) and policy not in targeting.policies:
        yield ("audience", "policy"), f'there is no policy "{policy}". {nearest(policy, targeting.policies)}'
