import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest


@pytest.mark.clause("6.1")
@pytest.mark.parametrize("name", ["H1", "H2", "H3"])
def test_a_revenue_effect_is_a_difference_in_means_with_welchs_95_percent_interval(study, rows, name):
    """A revenue effect is a difference in means with Welch's 95 percent interval."""
    effect, spend = study[name], rows.groupby("segment").spend
    welch = stats.ttest_ind(spend.get_group(effect.treatment), spend.get_group(effect.versus), equal_var=False)
    assert [effect.lower, effect.upper, effect.p_value] == pytest.approx([*welch.confidence_interval(), welch.pvalue])


@pytest.mark.clause("6.2")
def test_each_arm_is_resampled_10_000_times_and_every_hypothesis_shares_the_draws(study, world):
    assert (study.plan.bootstrap.resamples, study.plan.seed) == (10_000, 20260923)
    reverse = {"metric": "revenue", "treatment": "Womens E-Mail", "versus": "Mens E-Mail", "bootstrap": True}
    mirrored = world(hypotheses={"H4": reverse})
    assert mirrored["H4.bootstrap"].lower == pytest.approx(-mirrored["H3.bootstrap"].upper)


@pytest.mark.clause("6.3")
def test_a_bootstrap_that_disagrees_in_sign_or_width_is_reported_and_both_stand(study, world):
    assert study.plan.bootstrap.width_ratio == [0.8, 1.25]

    def five_buyers(customers):
        buyers = customers.index[customers.segment == "Mens E-Mail"][:5]
        return customers.assign(spend=customers.index.isin(buyers) * (1.0 + 99 * (customers.index == buyers[0])))

    effect = world(edit=five_buyers).effects["H1"]
    assert (effect.main.sign, effect.bootstrap.sign, effect.agreement.holds) == (0, 1, False)


@pytest.mark.clause("6.4")
def test_holm_covers_H1_and_H2_at_5_percent_and_leaves_H3_out(study):
    smaller, larger = sorted((study["H1"], study["H2"]), key=lambda effect: effect.p_value)
    assert smaller.p_adjusted == pytest.approx(min(1, 2 * smaller.p_value))
    assert larger.p_adjusted == pytest.approx(max(larger.p_value, smaller.p_adjusted))
    assert (study.plan.alpha, study["H3"].p_adjusted) == (0.05, None)


@pytest.mark.clause("6.5")
def test_lift_has_a_delta_method_interval_and_H3s_baseline_is_the_womens_email(study, rows):
    """Lift has a delta method interval and H3's baseline is the women's email."""
    mens, womens = (rows.spend[rows.segment == arm] for arm in ("Mens E-Mail", "Womens E-Mail"))
    ratio = mens.mean() / womens.mean()
    se = ratio * ((mens.sem() / mens.mean()) ** 2 + (womens.sem() / womens.mean()) ** 2) ** 0.5
    lift = study["H3.lift"]
    assert [lift.lower, lift.upper] == pytest.approx(stats.norm.interval(0.95, ratio - 1, se))


@pytest.mark.clause("6.6")
@pytest.mark.parametrize(("metric", "column"), [("visits", "visit"), ("conversions", "conversion")])
def test_a_rate_gets_the_pooled_z_test_newcombes_interval_and_holm_over_two_emails(study, rows, metric, column):
    """A rate gets the pooled z test Newcombe's interval and Holm over two emails."""
    mens, none = (rows[column][rows.segment == arm] for arm in ("Mens E-Mail", "No E-Mail"))
    effect = study[f"H1-{metric}"]
    newcombe = confint_proportions_2indep(mens.sum(), len(mens), none.sum(), len(none), method="newcomb")
    _, p = proportions_ztest([mens.sum(), none.sum()], [len(mens), len(none)])
    assert [effect.lower, effect.upper, effect.p_value] == pytest.approx([*newcombe, p], rel=1e-8, abs=0)
    assert study.plan.family(metric) == [f"H1-{metric}", f"H2-{metric}"]
