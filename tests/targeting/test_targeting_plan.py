import pytest
from pydantic import ValidationError

from readout.plan.mistakes.targeting import mistakes
from readout.plan.schema import Plan
from tests.targeting.building import BY_SCORE, LINEAR, plan_of

X = {"features": ["x"]}


def test_a_metric_and_features_are_enough():
    plan = plan_of(X, ("control", "a", "b"))
    assert list(plan.targeting.rankings) == ["propensity", "random", "uplift"]
    assert list(plan.targeting.policies) == ["best-arm", "everyone-a", "everyone-b", "nothing", "top-a", "top-b"]
    assert plan.targeting.rankings["uplift"].settings["early_stopping"] is False
    assert not list(mistakes(plan, plan.targeting))


def test_filling_a_filled_plan_changes_nothing():
    plan = plan_of(X | {"rankings": {"it": {"method": "x-learner", "grid": {"max_depth": [2, 3]}}}})
    assert Plan.model_validate(plan.model_dump()).filled().targeting.model_dump() == plan.targeting.model_dump()


def test_the_order_of_keys_does_not_matter():
    def dumped(step):
        grid = dict([("max_depth", [2, 3]), ("l2_regularization", [0, 1])][::step])
        return plan_of(X | {"rankings": dict([("b", LINEAR), ("a", {"grid": grid})][::step])}).model_dump_json()

    assert dumped(1) == dumped(-1)


def test_every_column_and_learner_is_declared():
    policies = {"rule": {"rule": "segment", "dimensions": ["side", "w"]}}
    plan = plan_of({"features": ["w"], "rankings": BY_SCORE | {"it": LINEAR}, "policies": policies, "lines": "line"})
    assert plan.targeting.covariates == ["w", "x", "side", "line"]
    assert plan.targeting.code() == [LINEAR["learner"]]


@pytest.mark.parametrize(
    ("targeting", "tables", "place", "words"),
    [
        ({"metric": "sale"}, {}, "metric", 'Did you mean "sales"'),
        ({}, {"metric": {"kind": "quantile", "quantile": 0.5}}, "metric", "found a quantile"),
        ({}, {"looks": {"units": 10, "at": [1]}}, "", "[looks]"),
        ({"features": []}, {}, "features", "needs features"),
        ({"truth": {"effect": "x"}}, {}, "features", "the world's truth"),
        ({"features": ["group"]}, {}, "features", "is the arm"),
        ({"truth": {"effect": "t"}}, {"arms": ("control", "a", "b")}, "truth", "one treatment only"),
        ({"budget": {"amount": 1, "units": 100}}, {}, "budget", "needs a cost"),
        ({"budget": {"amount": 1, "units": 100}}, {"decision": {"cost": 1}}, "policies.top.k", "top 10%"),
        ({"rankings": {"it": {"method": "oracle"}}}, {}, "rankings.it.method", "simulated world"),
        ({"policies": {"P": {"rule": "top", "arm": "ofer"}}}, {}, "policies.P.arm", 'Did you mean "offer"'),
        ({"policies": {"P": {"rule": "top", "ranking": "uplif"}}}, {}, "policies.P.ranking", 'mean "uplift"'),
        ({"policies": {"P": {"rule": "best-arm", "ranking": "random"}}}, {}, "policies.P.ranking", "predicted uplift"),
        ({"policies": {"P": {"rule": "segment"}}}, {}, "policies.P.rule", "`dimensions`"),
    ],
)
def test_a_mistake_is_named_at_its_place(targeting, tables, place, words):
    plan = plan_of(X | targeting, **tables)
    ((where, message),) = mistakes(plan, plan.targeting)
    assert ".".join(where[1:]) == place
    assert words in message


@pytest.mark.parametrize(
    "targeting",
    [
        {"holdout": {"column": "h", "path": "h.csv"}},
        {"rankings": {"it": {"method": "column"}}},
        {"rankings": {"it": {"method": "random"} | LINEAR}},
        {"rankings": {"it": {"settings": {"max_depth": 1}, "grid": {"max_depth": [2]}}}},
        {"policies": {"P": {"rule": "nothing", "k": 10}}},
    ],
)
def test_keys_that_contradict_each_other_are_refused(targeting):
    with pytest.raises(ValidationError, match="expected"):
        plan_of(X | targeting)
