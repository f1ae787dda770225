import pytest

from readout.errors import ReadoutError
from readout.results.estimates import Estimand


@pytest.mark.clause("3.1")
def test_the_main_figure_is_added_conversions_per_1_000_targeted_with_a_90_percent_interval(study):
    assert study["ranking.uplift.top20"].estimand.sentence == (
        "The change in conversions per 1,000 users targeted from ads rather than no ads, among the top 20% of users "
        "by a ranking, over a four-week flight, on the holdout, with a 90% Poisson bootstrap interval."
    )


@pytest.mark.clause("3.2")
def test_two_rankings_answer_the_same_question_and_can_be_subtracted(study):
    uplift, propensity = study["ranking.uplift.top20"], study["ranking.propensity.top20"]
    assert uplift.differences(propensity) == []
    assert uplift - propensity == pytest.approx(24.76 - 1.47, abs=0.3)


@pytest.mark.clause("3.2")
def test_the_effect_on_all_users_cannot_be_subtracted_from_that_on_the_top(study):
    with pytest.raises(ReadoutError, match="differ in population, unit, interval, scope"):
        study["ranking.uplift.top20"] - study["H1"]


@pytest.mark.clause("3.2")
def test_an_estimand_with_an_unknown_field_is_refused(study):
    with pytest.raises(ReadoutError, match='no field "metric_family"'):
        Estimand(**dict(study["H1"].estimand), metric_family="sales")


@pytest.mark.clause("3.3")
def test_confidence_is_low_for_propensity_and_medium_for_uplift(study):
    assert study["ranking.propensity.top20"].confidence == "low"
    assert study["ranking.uplift.top20"].confidence == "medium"
