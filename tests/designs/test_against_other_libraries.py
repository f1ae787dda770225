"""Designs against tea-tasting, scipy and statsmodels, where the methods are the same."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import tea_tasting as tt
from scipy import stats

from fixtures import designs


def by_tea_tasting(rows, metric):
    return tt.Experiment(it=metric, variant="group").analyze(rows, control="control")["it"]


def assert_same(ours, theirs):
    expected = [theirs.effect_size, theirs.effect_size_ci_lower, theirs.effect_size_ci_upper, theirs.pvalue]
    assert [ours.estimate, ours.lower, ours.upper, ours.p_value] == pytest.approx(expected, rel=1e-8, abs=0)


def test_a_ratio_is_tea_tastings(run):
    tables = """
    metrics.basket = { kind = "ratio", numerator = "spend", denominator = "orders" }
    hypotheses.H1 = { metric = "basket", method = "welch" }
    """
    rows = designs.trial(effect=1)
    assert_same(run(rows, tables)["H1"], by_tea_tasting(rows, tt.RatioOfMeans("spend", "orders")))


def test_cuped_is_tea_tastings(run):
    rows = designs.trial(effect=1)
    study = run(rows, 'hypotheses.H1 = { cuped = "history", method = "welch" }')
    assert_same(study["H1.cuped"], by_tea_tasting(rows, tt.Mean("spend", "history")))


def test_lin_with_a_category_and_empty_cells_is_statsmodels_interacted_regression(run):
    rows = designs.trial()
    rows = rows.assign(history=rows.history.mask(rows.customer_id % 7 == 0), region=rows.region.mask(rows.store < 4))
    terms = pd.get_dummies(rows.region.fillna("none"), drop_first=True, dtype=float)
    terms = terms.assign(history=rows.history.fillna(0), unknown=rows.history.isna() * 1.0)
    frame = (terms - terms.mean()).assign(spend=rows.spend, offered=(rows.group == "offer") * 1)
    fit = smf.ols(f"spend ~ offered * ({' + '.join(terms)})", frame).fit(cov_type="HC2")
    found = run(rows, 'hypotheses.H1.adjust = ["history", "region"]')["H1"]
    assert [found.estimate, found.se] == pytest.approx([fit.params["offered"], fit.bse["offered"]], rel=1e-8)


def test_pairs_give_scipys_paired_t(run):
    rows = designs.trial(60).assign(pair=np.arange(60) // 2, group=["offer", "control"] * 30)
    found = run(rows, 'design.block = "pair"')["H1"]
    expected = stats.ttest_rel(rows.spend[::2], rows.spend[1::2])
    assert [found.lower, found.upper, found.p_value] == pytest.approx(
        [*expected.confidence_interval(), expected.pvalue]
    )


def test_randomization_inference_is_scipys_exact_permutation_test(run):
    rows = designs.trial(14, effect=5)
    offer, control = (rows.spend[rows.group == arm].to_numpy() for arm in ("offer", "control"))

    def p_value(shift):
        return stats.permutation_test((offer - shift, control), lambda a, b, axis: a.mean(axis) - b.mean(axis)).pvalue

    found = run(rows, 'hypotheses.H1.method = "randomization"')["H1"]
    assert found.p_value == pytest.approx(p_value(0))
    assert p_value(found.lower - 1e-6) <= 0.05 < p_value(found.lower + 1e-6)
    assert p_value(found.upper + 1e-6) <= 0.05 < p_value(found.upper - 1e-6)


def test_a_ramp_keeps_a_trend_out_of_the_effect(run):
    rows = designs.trial(4_000, effect=0, assign=designs.ramped)
    rows["spend"] += 10 * rows.week
    study = run(rows, 'design = { block = "week", block_allocation = { 1 = { control = 9, offer = 1 } } }')
    means = rows.groupby("group").spend.mean()
    assert means["offer"] - means["control"] > 3
    assert study["H1"].estimate == pytest.approx(0, abs=4 * study["H1"].se)


def test_the_sample_ratio_is_checked_in_each_block_even_where_the_totals_fit(run):
    rows = designs.trial(assign=lambda rows, rng: rows.customer_id % 5 < np.where(rows.week == 1, 2, 3))
    assert run(rows).gates.failed == []
    assert [check.key for check in run(rows, 'design.block = "week"').gates.failed] == ["sample-ratio"]


def test_the_joint_balance_test_is_n_times_r_squared(run):
    rows = designs.trial()
    fit = smf.ols("offered ~ history + region", rows.assign(offered=(rows.group == "offer") * 1)).fit()
    (joint,) = run(rows, 'gates.balance = ["history", "region"]').gates.joint_balance
    assert (joint.chi2, joint.df) == (pytest.approx((len(rows) - 1) * fit.rsquared), 3)


def test_a_weak_first_stage_withholds_the_complier_effect(run):
    rows = designs.trial().assign(opened=lambda it: (it.customer_id % 2 == 0) * 1)
    assert "has no limits" in run(rows, 'hypotheses.H1.received = "opened"')["H1.cace"].reason
    by_wald = 'hypotheses.H1.received = "opened"\nhypotheses.H1.complier_interval = "wald"'
    assert "under 10" in run(rows, by_wald)["H1.cace"].reason


def test_a_million_rows_in_50_000_clusters_need_no_square_matrix(run):
    rng = np.random.default_rng(0)
    store = rng.integers(0, 50_000, 1_000_000)
    rows = pd.DataFrame({"customer_id": np.arange(len(store)), "store": store})
    rows["group"] = pd.Categorical.from_codes(store % 2, ["control", "offer"])
    rows["spend"] = rng.normal(size=50_000)[store] + rng.normal(size=len(store))
    study = run(rows, 'design.cluster = "store"')
    tracemalloc.start()
    found = study["H1"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # One matrix of clusters by clusters would take 20 GB.
    assert peak < 500e6
    fit = smf.ols("spend ~ group", rows).fit(cov_type="cluster", cov_kwds={"groups": store})
    assert found.se == pytest.approx(fit.bse.iloc[1], rel=1e-4)


def test_a_bucketed_bootstrap_is_as_wide_as_welchs_interval(run):
    rows = designs.trial(20_000)
    found = run(rows, "hypotheses.H1.bootstrap = true\nbootstrap.buckets = 1_000")["H1.bootstrap"]
    arms = [rows.spend[rows.group == arm] for arm in ("offer", "control")]
    welch = stats.ttest_ind(*arms, equal_var=False).confidence_interval()
    # A variance from 2,000 buckets is off by 3%, and so a limit by a few hundredths of the width.
    assert [found.lower, found.upper] == pytest.approx(welch, abs=0.05 * (welch.high - welch.low))
    assert found.method == "bucketed bootstrap"
