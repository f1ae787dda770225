import numpy as np
import pandas as pd
import pytest

from readout.errors import DataError
from readout.results.estimates import Curve, Estimate, Figure, NotEstimable
from readout.worlds.four_types import four_types
from tests.targeting.building import BY_SCORE, LINEAR, evaluated, near, plan_of, policy, world

HALF = {"rankings": BY_SCORE, "policies": {"half": {"rule": "top", "k": 50}}}
UPLIFT = {"features": ["x", "w"], "rankings": {"uplift": LINEAR}, "policies": {"best": {"rule": "best-arm"}}}


def split_effect(x):
    return [0, np.sign(x)]


def holdout_that_favours_targeting_by_one_unit():
    """The top half gains 2 in all and the rest loses 1, amid outcomes of ±50 that cancel in each arm and half."""
    frame = pd.DataFrame({"x": np.repeat([1.0, 0], 40), "arm": [0, 0, 1, 1] * 20, "y": [50.0, -50] * 40})
    frame.loc[[2, 42], "y"] += [2, -1]
    return pd.concat([frame.assign(holdout=True), frame.assign(holdout=False)], ignore_index=True)


@pytest.mark.parametrize(
    ("rule", "frame", "accepted", "winner", "branch"),
    [
        ("simultaneous", world(split_effect), ["offer"], "half", "challenger-ahead"),
        ("simultaneous", world(split_effect), [], "half", "challenger-ahead"),
        ("simultaneous", world(lambda x: [0, 1]), ["offer"], "everyone", "incumbent-kept"),
        ("simultaneous", world(lambda x: [0, -1]), [], "nothing", "nothing-accepted"),
        ("highest-value", world(lambda x: [0, -1]), [], "nothing", "nothing-highest"),
        ("highest-value", world(lambda x: [0, 1]), [], "everyone", "blanket-highest"),
        ("highest-value", world(split_effect), [], "half", "targeted-ahead"),
        ("highest-value", holdout_that_favours_targeting_by_one_unit(), [], "everyone", "targeted-within-noise"),
    ],
)
def test_a_world_reaches_each_branch_of_the_winner_rules(rule, frame, accepted, winner, branch):
    found = evaluated(plan_of(HALF | {"winner": rule}), frame, accepted).winner
    assert (found.policy, found.branch, found.targeted) == (winner, branch, winner == "half")
    assert found.sends == pytest.approx({"half": {"offer": 0.5}, "everyone": {"offer": 1}}.get(winner, {}), abs=0.001)
    assert (found.by_default is None) == (rule == "simultaneous")


def test_a_plan_with_other_rules_says_what_the_defaults_would_pick():
    plan = plan_of(HALF | {"winner": "highest-value", "value": "nominal"})
    winner = evaluated(plan, holdout_that_favours_targeting_by_one_unit()).winner
    assert (winner.policy, winner.by_default) == ("everyone", "nothing")


def test_nominal_and_hajek_values_follow_their_formulas_with_a_cost_for_each_arm():
    frame = world(lambda x: [x, 0, -x])
    policies = {"by-side": {"rule": "segment", "dimensions": "side"}}
    targeting = {"rankings": BY_SCORE, "policies": policies, "value": "nominal"}
    decision = {"cost": {"a": 0.1, "b": 0.2}, "value": 4, "margin": 0.5}
    found = policy(evaluated(plan_of(targeting, ("a", "control", "b"), decision=decision), frame).policies, "by-side")
    held = frame[frame.holdout]
    action = np.where(held.x > 0, 0, 2)
    cost, signed = np.where(action == 0, 0.1, 0.2).mean(), held.y * (1.0 * (held.arm == action) - (held.arm == 1))
    hajek = next(check for check in found.checks if check.method == "hajek score-hull")
    assert found.net.estimate == pytest.approx(2 * 3 * signed.mean() - cost)
    assert hajek.estimate == pytest.approx(2 * signed.groupby(held.arm).mean().sum() - cost)
    assert found.total.estimate == pytest.approx(found.net.estimate * len(held))


def test_the_doubly_robust_value_ignores_the_outcomes_origin_and_the_nominal_one_does_not():
    frame = world(lambda x: [0, x])
    plain, shifted = (policy(evaluated(plan_of(UPLIFT), it).policies, "best") for it in (frame, frame.eval("y=y+100")))
    assert near(plain.net, 0.25)  # The mean of max(x, 0).
    assert (shifted.net.lower, shifted.net.upper) == pytest.approx((plain.net.lower, plain.net.upper), abs=0.02)
    assert shifted.net.estimate == pytest.approx(plain.net.estimate)
    assert shifted.checks[0].upper - shifted.checks[0].lower > 10 * (plain.checks[0].upper - plain.checks[0].lower)


def test_the_sign_flag_rises_where_unequal_arms_alone_make_the_nominal_value():
    frame = pd.DataFrame({"arm": [0] * 20 + [1] * 30, "y": [10.0] * 20 + [9.0] * 30, "x": 0.0})
    frame = pd.concat([frame.assign(holdout=True), frame.assign(holdout=False)], ignore_index=True)
    policies = evaluated(plan_of(HALF | {"value": "nominal"}), frame).policies
    assert policy(policies, "everyone").signs_disagree
    assert not policy(policies, "nothing").signs_disagree


def test_the_best_arm_is_reassigned_at_each_cost():
    frame, truth = world(lambda x: [0, x], noise=0), {"truth": {"effect": "true_effect"}}
    decision = {"cost": 0.25, "cost_grid": {"low": 0, "high": 1.25, "step": 0.25}}
    policies = evaluated(plan_of(UPLIFT | truth, decision=decision), frame).policies
    x, curve = frame.x[frame.holdout], policy(policies, "best").by_cost
    assert curve.estimate == pytest.approx([np.maximum(x - cost, 0).mean() for cost in curve.x])
    assert curve.truth == pytest.approx(curve.estimate)
    assert policy(policies, "everyone").by_cost.estimate == pytest.approx([x.mean() - cost for cost in curve.x])


def test_a_budget_caps_k_and_the_best_arm_and_bars_a_blanket_send():
    policies = {"best": {"rule": "best-arm"}, "top": {"rule": "top"}}
    targeting = UPLIFT | {"policies": policies, "budget": {"amount": 30, "units": 1000}}
    found = evaluated(plan_of(targeting, decision={"cost": 0.1}), world(lambda x: [0, 2 + x]), ["offer"])
    assert [policy(found.policies, name).sends["offer"] for name in policies] == pytest.approx([0.3, 0.3], abs=0.001)
    assert not policy(found.policies, "everyone").affordable
    assert (found.by_k[0].best_k, found.winner.incumbent, found.winner.targeted) == (30, "nothing", True)


def test_where_lower_is_better_the_units_whose_outcome_falls_are_treated():
    found = evaluated(plan_of(UPLIFT, metric={"better": "lower"}), world(lambda x: [0, x]))
    best = policy(found.policies, "best")
    assert near(best.net, 0.25)
    assert near(best.incremental, -0.25)
    assert near(found.rankings[0].top, -0.8)


def test_a_top_that_holds_one_arm_only_is_undefined_with_the_reason():
    frame = world(split_effect)
    frame.loc[frame.x > 0.5, "arm"] = 1
    (ranking,) = evaluated(plan_of(HALF), frame).rankings
    assert isinstance(ranking.top, NotEstimable)
    assert "one arm only" in ranking.top.reason
    assert [point is None for point in ranking.by_k.estimate] == [True] * 2 + [False] * 8
    assert ranking.qini.curve.reason == ranking.top.reason


def test_an_outcome_that_never_occurs_gives_no_certainty_about_a_ranking():
    plan = plan_of({"features": ["x"]}, metric={"kind": "proportion"})
    found = evaluated(plan, world(split_effect, 300).assign(y=0))
    assert not [it for ranking in (*found.rankings, *found.comparisons) for it in ranking.every(Estimate)]
    assert found.winner.policy == "nothing"


def test_clusters_widen_the_interval_by_the_root_of_their_size():
    frame = world(split_effect, 500)
    copies = frame.loc[frame.index.repeat(9)].rename_axis("cluster").reset_index()
    plan = plan_of(HALF | {"resamples": 1000})
    whole, loose = (
        policy(evaluated(plan, it).policies, "everyone").net for it in (copies, copies.drop(columns="cluster"))
    )
    assert (whole.upper - whole.lower) / (loose.upper - loose.lower) == pytest.approx(3, rel=0.15)


def test_a_holdout_with_too_few_units_in_an_arm_is_refused():
    frame = world(split_effect, 200)
    frame.loc[frame.index[frame.holdout & (frame.arm == 1)][2:], "holdout"] = False
    with pytest.raises(DataError, match='The holdout, arm "offer": expected at least 5 units, found 2'):
        evaluated(plan_of(HALF), frame)


def test_on_the_four_type_world_the_defaults_prefer_uplift_and_every_estimate_is_near_its_truth():
    frame = four_types(100_000, 0).rename(columns={"treated": "arm", "converted": "y"}).astype({"holdout": bool})
    targeting = {
        "features": ["orders", "interest", "opted_out"],
        "truth": {"effect": "true_effect", "type": "true_type"},
        "lines": "opted_out",
        "policies": {"top": {"rule": "top", "k": 20}},
    }
    found = evaluated(plan_of(targeting, metric={"kind": "proportion"}), frame)
    rankings = {it.ranking: it for it in found.rankings}
    largest_type = {name: max(it.type_mix, key=lambda mix: mix.share).type for name, it in rankings.items()}
    assert list(largest_type.values()) == ["persuadables", "loyalists", "lost causes", "persuadables"]
    assert rankings["oracle"].top.truth == pytest.approx(30, abs=1)
    assert rankings["random"].top.truth == pytest.approx(5, abs=1)
    assert rankings["uplift"].top.id == "ranking.uplift.top20"
    assert sum(line.units for line in rankings["uplift"].lines) == rankings["uplift"].units
    gap = next(it for it in found.comparisons if (it.ranking, it.other) == ("uplift", "propensity"))
    assert gap.per_unit.estimate == pytest.approx(rankings["uplift"].top - rankings["propensity"].top)
    assert gap.per_unit.truth > 10
    assert [it.id for it in found.every(Estimate) if not near(it, it.truth)] == []
    ids = [it.id for it in found.every(Figure, Curve)]
    assert len(ids) == len(set(ids))
    assert type(found).model_validate_json(found.model_dump_json()) == found
