import pytest

from readout.errors import PlanError


@pytest.mark.clause("6.1")
def test_the_uplift_model_passes_all_four_audience_checks(study):
    passed = [check.name for check in study.card.checks if check.passed]
    assert passed == ["declared", "randomized-holdout", "known-truth", "minimum-size"]
    assert study.card.known_truth.seeds == 100
    assert study.card.known_truth.recovered == pytest.approx((23.26 - 5) / (30 - 5), abs=0.01)


@pytest.mark.clause("6.1")
def test_a_plan_cannot_assert_a_check(study):
    with pytest.raises(PlanError, match="known_truth"):
        study.variant(plan={"targeting": {"card": {"known_truth": True}}})


@pytest.mark.clause("6.2")
def test_the_model_is_a_pilot_labelled_unvalidated_with_lower_trust(study):
    assert (study.card.status, study.card.labels, study.card.trust) == ("pilot", ["unvalidated"], "medium")


@pytest.mark.clause("6.2")
def test_a_plan_cannot_declare_its_model_certified(study):
    with pytest.raises(PlanError, match="readout certify"):
        study.variant(plan={"targeting": {"card": {"status": "certified"}}})
