import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.multitest import multipletests

from readout import Estimate


@pytest.mark.clause("8.1")
def test_revenue_is_cut_by_merchandise_newbie_channel_and_zip_code_for_each_email(study):
    cuts = ["merchandise", "newbie", "channel", "zip_code"]
    planned = [(email, cut) for email in ("Mens E-Mail", "Womens E-Mail") for cut in cuts]
    assert [(it.treatment, it.dimension) for it in study.segments.interactions] == planned


@pytest.mark.clause("8.2")
def test_an_interaction_is_a_joint_wald_chi_square_with_HC3_errors(study, rows):
    pair = rows[rows.segment != "Womens E-Mail"]
    fit = smf.ols("spend ~ segment * channel", pair).fit(cov_type="HC3")
    wald = fit.wald_test_terms(scalar=True).table.loc["segment:channel"]
    ours = next(it for it in study.segments.interactions if (it.treatment, it.dimension) == ("Mens E-Mail", "channel"))
    assert [ours.chi2, ours.p_value] == pytest.approx([wald.statistic, float(wald.pvalue)])


@pytest.mark.clause("8.2")
def test_holm_covers_the_eight_interaction_tests(study):
    tests = study.segments.interactions
    holm = multipletests([it.p_value for it in tests], method="holm")[1]
    assert (len(tests), [it.p_adjusted for it in tests]) == (8, pytest.approx(holm))


@pytest.mark.clause("8.3")
def test_every_segment_has_an_interval_whatever_its_test_says(study):
    effects = [segment.effect for it in study.segments.interactions for segment in it.segments]
    assert len(effects) == 2 * (3 + 2 + 3 + 3)
    assert all(isinstance(effect, Estimate) for effect in effects)


@pytest.mark.clause("8.4")
def test_any_other_cut_is_labelled_exploratory_and_cannot_move_the_decision(world):
    def only_the_recent(customers):
        return (customers.recency == 1) * 1.0

    plain, explored = world(only_the_recent), world(only_the_recent, segments={"exploratory": ["recency"]})
    found = explored["segment.Mens E-Mail.recency.1"]
    assert (found.role, found.sign) == ("exploratory", 1)
    assert [it.p_adjusted for it in explored.segments.interactions if it.exploratory] == [None, None]
    assert explored.decision == plain.decision
