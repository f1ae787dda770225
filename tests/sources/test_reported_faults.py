"""Inputs on which similar tools have been reported to go wrong."""

import numpy as np
import pytest
from scipy import stats

from fixtures import offers
from readout import NotEstimable

ROWS = offers.customers(600)
OFFERED = ROWS.group == "offer"


@pytest.mark.parametrize("treated", [0, 1])
def test_a_segment_with_one_treated_unit_or_none_leaves_the_rest_standing(run, treated):
    lonely = [*ROWS.index[OFFERED][:treated], *ROWS.index[~OFFERED][:20]]
    rows = ROWS.assign(region=ROWS.region.mask(ROWS.index.isin(lonely), "east"))
    (cut,) = run(rows, 'segments = { metric = "revenue", dimensions = ["region"] }').segments.interactions
    east, *rest = cut.segments
    assert isinstance(east.effect, NotEstimable)
    assert east.effect.reason
    means = rows.groupby(["region", "group"]).spend.mean()
    assert [it.effect.estimate for it in rest] == pytest.approx([means[it.level].diff().offer for it in rest])
    assert (len(rest), cut.df) == (3, 2)
    assert 0 < cut.p_value < 1


def test_a_ratio_of_proportional_columns_has_no_negative_variance(run):
    rows = ROWS.assign(fee=ROWS.history * np.where(OFFERED, 0.3, 0.1))
    tables = 'metrics.m = { kind = "ratio", numerator = "fee", denominator = "history" }\nhypotheses.H1.metric = "m"'
    study = run(rows, tables)
    assert [study[f"arm.m.{arm}"].value for arm in ("control", "offer")] == pytest.approx([0.1, 0.3])
    assert isinstance(study["H1"], NotEstimable)
    assert "var" in study["H1"].reason


def test_a_huge_mean_keeps_the_digits_of_a_tiny_variance(run):
    small = (ROWS.spend * 4).round() / 1024  # exact in binary beside 2**40
    expected = stats.ttest_ind(small[OFFERED], small[~OFFERED], equal_var=False)
    found = run(ROWS.assign(spend=small + 2.0**40), 'hypotheses.H1.method = "welch"')["H1"]
    assert [found.lower, found.upper] == pytest.approx(expected.confidence_interval(), rel=1e-8)


def test_an_improvement_on_a_negative_baseline_is_a_positive_lift(run):
    rows = ROWS.assign(spend=ROWS.spend - 100)
    control, offer = rows.groupby("group").spend.mean()
    lift = run(rows)["H1.lift"]
    assert lift.estimate == pytest.approx((offer - control) / -control)
    assert lift.lower > 0


SECOND = 'metrics.m = { kind = "mean", column = "other" }\nhypotheses.H2 = { metric = "m", treatment = "offer" }'


def test_a_p_value_that_underflows_is_a_bound_and_stays_in_its_family(project):
    project.save(ROWS.assign(other=ROWS.history, spend=ROWS.spend + 1e4 * OFFERED))
    second = '[hypotheses.H2]\nmetric = "m"\ntreatment = "offer"\n[metrics.m]\nkind = "mean"\ncolumn = "other"'
    project.write("plan.toml", offers.PLAN + second)
    found = project.recorded().estimates()
    assert found.p_value.H1 <= found.p_adjusted.H1 < 1e-290
    # Holm's second step, so the first was taken.
    assert found.p_adjusted.H2 == found.p_value.H2
    (line, *_) = (it for it in (project.record / "readout.md").read_text().splitlines() if "H1" in it and "|" in it)
    assert "<" in line or "&lt;" in line


def test_an_undefined_p_value_is_never_rejected_and_keeps_its_place_in_the_family(run):
    effects = run(ROWS.assign(other=5.0), SECOND).effects
    assert isinstance(effects["H2"].main, NotEstimable)
    assert not effects["H2"].rejected
    assert effects["H1"].main.p_adjusted == pytest.approx(2 * effects["H1"].main.p_value, rel=1e-8, abs=0)


def test_the_interval_of_an_adjusted_lift_has_its_covariance_terms(run):
    """Against the spread of the same estimate, by NumPy, over fresh samples. simulations/ measures its coverage."""
    rng, offered = np.random.default_rng(0), OFFERED.to_numpy()
    before = rng.normal(0, 8, (2_000, len(ROWS)))
    after = 10 + 5 * offered + before + rng.normal(0, 1, before.shape)

    def adjusted_mean(arm):
        x, y = before[:, arm], after[:, arm]
        slope = ((x - x.mean(1, keepdims=True)) * y).mean(1) / x.var(1)
        return y.mean(1) + slope * (before.mean(1) - x.mean(1))

    lifts = adjusted_mean(offered) / adjusted_mean(~offered) - 1
    found = run(ROWS.assign(history=before[0], spend=after[0]), 'hypotheses.H1.adjust = "history"')["H1.lift"]
    assert found.estimate == pytest.approx(lifts[0])
    # One sample's width varies by about 7%. With the baseline taken as fixed it would be half as large.
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * lifts.std(), rel=0.2)


@pytest.mark.parametrize(("control", "offer"), [(0, 0), (1, 1), (0, 1)])
def test_when_none_or_all_convert_the_limits_are_possible_and_apart(run, control, offer):
    study = run(ROWS.assign(spend=np.where(OFFERED, offer, control)), 'metrics.revenue.kind = "proportion"')
    assert -1 <= study["H1"].lower < study["H1"].upper <= 1
    assert all(0 <= arm.lower < arm.upper <= 1 for arm in study.effects.arms)


def test_a_cap_on_spend_that_is_nearly_all_zeros_is_taken_from_the_rest(run):
    rows = offers.customers(5_000)
    rows["spend"] *= rows.index < 40
    study = run(rows, "metrics.revenue.cap_quantile = 0.99")
    cap = rows.spend[:40].quantile(0.99)
    assert study.effects.caps["revenue"] == pytest.approx(cap)
    assert study["H1"].estimate == pytest.approx(rows.spend.clip(upper=cap).groupby(rows.group).mean().diff().offer)
