import pytest


@pytest.mark.clause("1.1")
def test_the_study_ends_in_one_recommendation_of_which_email_goes_to_whom(study):
    recommendation = study.decision.recommendation
    assert recommendation.policy in study.plan.targeting.policies
    assert recommendation.treatments.keys() == study.holdout.winner.sends.keys()
