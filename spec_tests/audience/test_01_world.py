import pytest

from readout.errors import PlanError
from readout.results.estimates import Estimate


@pytest.mark.clause("1.1")
@pytest.mark.parametrize(
    ("kind", "share", "base", "effect"),
    [
        pytest.param("loyalists", 0.25, 0.15, 0, id="loyalists buy anyway"),
        pytest.param("persuadables", 0.20, 0.03, 0.03, id="persuadables gain 3 points"),
        pytest.param("lost causes", 0.45, 0.005, 0, id="lost causes hardly ever buy"),
        pytest.param("sleeping dogs", 0.10, 0.05, -0.01, id="sleeping dogs lose 1 point"),
    ],
)
def test_the_200_000_users_are_of_four_hidden_types(study, kind, share, base, effect):
    users = study.rows().query("true_type == @kind")
    assert len(users) / 200_000 == pytest.approx(share, abs=4 * (share / 200_000) ** 0.5)
    assert set(users.true_effect) == {effect}
    for arm, rate in (("no ads", base), ("ads", base + effect)):
        converted = users.converted[users.arm == arm]
        assert converted.mean() == pytest.approx(rate, abs=4 * (rate / len(converted)) ** 0.5)


@pytest.mark.clause("1.2")
@pytest.mark.parametrize("column", ["true_type", "true_effect"])
def test_a_plan_that_shows_a_model_the_truth_is_refused(study, column):
    with pytest.raises(PlanError, match="the world's truth"):
        study.variant(plan={"targeting": {"features": ["age", column]}})


@pytest.mark.clause("1.3")
def test_every_estimate_on_the_holdout_stands_beside_its_truth(study):
    assert {estimate.truth is None for estimate in study.holdout.every(Estimate)} == {False}
