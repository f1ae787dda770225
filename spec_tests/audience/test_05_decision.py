import pytest


@pytest.mark.clause("5.1")
def test_ads_for_everyone_do_not_pay_and_ads_for_the_uplift_audience_do(study):
    assert study.decision["ads"].verdict == "do not send"
    assert study.decision.recommendation.policy == "uplift-top20"
    assert study["policy.uplift-top20.challenge"].lower > 0
    assert study["policy.uplift-top20.net"].truth == pytest.approx(0.2 * (40 * 0.02326 - 0.30), abs=0.001)


@pytest.mark.clause("5.2")
def test_the_best_share_is_the_most_profitable_one_that_the_budget_covers(study):
    by_k = next(it for it in study.holdout.by_k if it.ranking == "uplift")
    covered = {k: net for k, net in zip(by_k.curve.x, by_k.curve.estimate, strict=True) if k * 2000 * 0.30 <= 30_000}
    assert by_k.best_k == max(covered, key=covered.get)
