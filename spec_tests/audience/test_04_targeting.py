"""Expected figures are those that the source prints, per 1,000 users."""

import pytest


def ranking(study, name):
    return next(it for it in study.holdout.rankings if it.ranking == name)


def reproduces(found, estimate, lower, upper, truth, source_resamples=1000):
    """A 5% quantile of B resamples errs by 2.11 / √B standard errors. The limits may differ by three such errors."""
    error = (upper - lower) / 3.29 * 2.11 * (1 / 1000 + 1 / source_resamples) ** 0.5
    assert (found.estimate, found.truth) == pytest.approx((estimate, truth), abs=0.06)
    assert (found.lower, found.upper) == pytest.approx((lower, upper), abs=3 * error)


@pytest.mark.clause("4.1")
def test_propensity_predicts_who_buys_with_an_auc_of_0_77_and_a_top_decile_lift_of_2_8(study):
    response = ranking(study, "propensity").response
    assert response.auc.value == pytest.approx(0.772, abs=0.001)
    lifts = [2.76, 2.49, 1.69, 1.21, 0.72, 0.42, 0.29, 0.19, 0.12, 0.1]
    assert [it.value for it in response.decile_lift] == pytest.approx(lifts, abs=0.01)


@pytest.mark.clause("4.1")
def test_yet_ads_add_only_1_5_conversions_per_1_000_in_its_top_fifth(study):
    reproduces(study["ranking.propensity.top20"], 1.47, -9.16, 11.81, truth=0.70)


@pytest.mark.clause("4.2")
def test_ads_add_24_8_conversions_per_1_000_in_the_top_fifth_by_uplift(study):
    reproduces(study["ranking.uplift.top20"], 24.76, 17.65, 32.63, truth=23.26)


@pytest.mark.clause("4.3")
def test_a_random_fifth_truly_gains_5_per_1_000_and_the_oracles_fifth_30(study):
    """A random fifth truly gains 5 per 1,000 and the oracle's fifth 30."""
    # Which users these two pick depends on how ties and lots are drawn, so only their truth is the source's.
    assert study["ranking.random.top20"].truth == pytest.approx(5, abs=0.3)
    assert study["ranking.oracle.top20"].truth == pytest.approx(30, abs=0.3)


@pytest.mark.clause("4.4")
def test_propensity_picks_loyalists_and_uplift_picks_persuadables(study):
    mix = {it.type: it.share for it in ranking(study, "propensity").type_mix}
    expected = {"loyalists": 0.92, "sleeping dogs": 0.04, "persuadables": 0.04, "lost causes": 0}
    assert mix == pytest.approx(expected, abs=0.01)
    assert max(ranking(study, "uplift").type_mix, key=lambda it: it.share).type == "persuadables"


@pytest.mark.clause("4.5")
def test_the_qini_coefficient_is_2_2_for_uplift_and_0_5_for_propensity(study):
    reproduces(study["ranking.uplift.qini"], 2.23, 1.19, 3.31, truth=2.19, source_resamples=200)
    reproduces(study["ranking.propensity.qini"], 0.47, -0.60, 1.47, truth=0.47, source_resamples=200)
    areas = [study[f"ranking.{name}.auuc"].estimate for name in ("uplift", "propensity")]
    assert areas == pytest.approx([5.38, 3.62], abs=0.06)


@pytest.mark.clause("4.5")
def test_uplift_per_user_falls_as_the_audience_grows_past_the_persuadables(study):
    curve = ranking(study, "uplift").by_k
    assert curve.x == list(range(10, 101, 10))
    assert curve.truth == sorted(curve.truth, reverse=True)


@pytest.mark.clause("4.6")
def test_prospecting_gains_23_8_per_1_000_and_retargeting_27_7(study):
    prospecting, retargeting = ranking(study, "uplift").lines
    assert (prospecting.units, retargeting.units) == (8469, 3577)
    reproduces(prospecting.uplift, 23.79, 15.815, 32.175, truth=28.1)
    reproduces(retargeting.uplift, 27.75, 10.591, 42.969, truth=11.8)


@pytest.mark.clause("4.7")
def test_uplift_beats_propensity_per_user_and_in_total(study):
    assert study["ranking.uplift.top20.versus.propensity"].lower > 0
    assert study["ranking.uplift.top20.versus.propensity.total"].lower > 0


@pytest.mark.clause("4.7")
def test_uplift_beats_broad_targeting_per_user_but_not_in_total(study):
    assert study["ranking.uplift.top20.versus_everyone"].lower > 0
    assert study["ranking.uplift.top20.versus_everyone.total"].lower < 0
