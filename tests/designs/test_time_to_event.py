"""Times to an event, against statsmodels' Kaplan-Meier curve, Cox model and log-rank test, and against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from fixtures import designs
from readout import ReadoutError
from readout.stats.cox import Cox
from readout.stats.survival import KaplanMeier

ROWS = designs.trial(800)
OFFERED = 1.0 * (ROWS.group == "offer")


def churn(horizon=180, more=""):
    metric = f'kind = "time-to-event", time = "days", event = "left", horizon = {horizon}{more}'
    return f'metrics.churn = {{ {metric} }}\nhypotheses.H1.metric = "churn"\n'


def at(curve, time):
    """A curve's value and its standard error."""
    last = np.searchsorted(curve.surv_times, time, side="right") - 1
    return curve.surv_prob[last], curve.surv_prob_se[last]


def restricted_mean(rows, horizon):
    curve = SurvfuncRight(rows.days, rows.left)
    return np.diff(np.minimum([0, *curve.surv_times, horizon], horizon)) @ [1, *curve.surv_prob]


def test_the_estimates_and_curves_are_statsmodels(run):
    study, arms = run(ROWS, churn()), dict(list(ROWS.groupby("group")))
    assert study["H1"].estimate == pytest.approx(
        restricted_mean(arms["offer"], 180) - restricted_mean(arms["control"], 180)
    )
    curves = {arm: SurvfuncRight(rows.days, rows.left) for arm, rows in arms.items()}
    (treated, one), (control, other) = at(curves["offer"], 180), at(curves["control"], 180)
    assert (study["H1.survival"].estimate, study["H1.survival"].se) == pytest.approx(
        (treated - control, np.hypot(one, other))
    )
    for curve in study.effects.curves:
        assert curve.survival[1:] == pytest.approx([at(curves[curve.arm], time)[0] for time in curve.times[1:]])
        assert curve.at_risk == [(arms[curve.arm].days >= time).sum() for time in curve.times]
        assert (np.diff([curve.lower[1:], curve.survival[1:], curve.upper[1:]], axis=0) > 0).all()


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(3, 200))
def test_cox_and_the_log_rank_test_are_statsmodels_under_any_ties_and_strata(seed, blocks, distinct):
    rng = np.random.default_rng(seed)
    time, event, z, block = (rng.integers(0, most, 80) for most in (distinct, 2, 2, blocks))
    cox = Cox(np.column_stack([z, 1 - z]).astype(float), block, time, event)
    theirs, ours = PHReg(time, z[:, None], event, strata=block, ties="efron").fit(), cox.log_hazard_ratio()
    assert (ours.estimate, ours.se) == pytest.approx((theirs.params[0], theirs.bse[0]), rel=1e-6, abs=1e-9)
    assert cox.log_rank().statistic() ** 2 == pytest.approx(survdiff(time, event, z, strata=block)[0], abs=1e-9)


def test_with_many_clusters_coxs_robust_error_is_statsmodels():
    """Theirs has no correction for leverage, which among 2,000 clusters is a part in 2,000."""
    rng, cluster = np.random.default_rng(0), np.arange(6_000) // 3
    z, time = cluster % 2, rng.exponential(rng.lognormal(0, 1, 2_000)[cluster])
    event = rng.integers(0, 2, 6_000)
    ours = Cox(np.column_stack([z, 1 - z]).astype(float), 0 * z, time, event, cluster).log_hazard_ratio()
    assert ours.se == pytest.approx(PHReg(time, z[:, None], event).fit(groups=cluster).bse[0], rel=2e-3)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(0, 9), min_size=2, max_size=30))
def test_without_censoring_the_pseudo_values_are_the_times_themselves(times):
    distinct, events = np.unique(times, return_counts=True)
    assert KaplanMeier(distinct, events, 0 * events, 9).restricted_mean()[1] == pytest.approx(distinct)


def test_without_censoring_before_the_horizon_it_is_a_capped_mean_under_any_design(run):
    design = 'design = { block = "area", cluster_errors = "store" }\nhypotheses.H1.adjust = "history"\n'
    capped = run(ROWS, design + 'metrics.revenue = { kind = "mean", column = "days", cap = 90 }')["H1"]
    found = run(ROWS, design + churn(90))["H1"]
    assert (found.estimate, found.se, found.df) == pytest.approx((capped.estimate, capped.se, capped.df))


def test_each_segment_and_each_level_has_curves_of_its_own(run):
    """Members are followed for less long, so the whole arm's curve would not serve them."""
    cut = ROWS.member.astype(bool) & (ROWS.days > 40) & (ROWS.customer_id % 3 > 0)
    rows = ROWS.assign(days=ROWS.days.mask(cut, 40), left=ROWS.left.mask(cut, 0))
    study = run(
        rows, churn() + 'hypotheses.H1.interaction = "member"\nsegments = { metric = "churn", dimensions = ["member"] }'
    )
    treated, control = (
        restricted_mean(rows[(rows.member == 1) & (rows.group == arm)], 180) for arm in ("offer", "control")
    )
    assert [study[it].estimate for it in ("H1.higher_level", "segment.offer.member.1")] == pytest.approx(
        [treated - control] * 2
    )


@pytest.mark.parametrize(
    "allocation",
    ["block_allocation = { 1 = { control = 9, offer = 1 } }", 'allocation = "unknown", arms = ["control", "offer"]'],
)
def test_a_ramps_curves_are_of_the_same_population_in_each_arm(run, allocation):
    """Nobody leaves in the first week, where few get the offer, and everyone leaves on day 10 in the second."""
    rows = designs.trial(800, assign=designs.ramped)
    rows = rows.assign(days=np.where(rows.week == 1, 180, 10), left=rows.week - 1)
    study = run(rows, churn() + f'design = {{ block = "week", {allocation} }}')
    assert [it.survival[-1] for it in study.effects.curves] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(("window", "words"), [("", "Give it days = 180"), (", days = 90", "at most 90")])
def test_a_log_must_follow_every_unit_to_the_horizon(run, window, words):
    columns = f'days = {{ take = "days-to-first"{window} }}, left = {{ take = "any"{window} }}'
    log = f'events.visits = {{ path = "visits.csv", time = "at", columns = {{ {columns} }} }}'
    with pytest.raises(ReadoutError, match=words):
        run(ROWS, churn() + 'data.assigned_at = "start"\n' + log)


def test_an_empty_time_without_an_event_is_censored_at_the_horizon(run):
    emptied, filled = (ROWS.assign(days=ROWS.days.mask(ROWS.left == 0, it)) for it in (np.nan, 180))
    assert run(emptied, churn()).effects == run(filled, churn()).effects


@pytest.mark.parametrize("time", [-1, np.nan])
def test_an_event_with_a_negative_time_or_none_halts(run, time):
    rows = ROWS.assign(days=ROWS.days.mask(ROWS.index == ROWS.left.idxmax(), time))
    with pytest.raises(ReadoutError, match="1 rows that break it"):
        run(rows, churn()).effects  # noqa: B018


def test_a_horizon_beyond_follow_up_gives_no_mean_and_censors_nothing(run):
    study = run(ROWS, churn(1_000) + "hypotheses.H1.bootstrap = true\nbootstrap.resamples = 100")
    assert all(
        "shorter `horizon`" in study[it].reason for it in ("H1", "H1.survival", "H1.bootstrap", "arm.churn.offer")
    )
    assert study.decision.recommendation.verdict == "withheld"
    theirs = PHReg(ROWS.days, OFFERED.to_frame(), ROWS.left, ties="efron").fit()
    assert study["H1.hazard_ratio"].estimate == pytest.approx(np.exp(theirs.params[0]))
    assert study.effects.curves[0].times[-1] <= 300


@pytest.mark.parametrize("left", [0, 1 - OFFERED, np.nan])
def test_with_no_event_in_an_arm_there_is_no_hazard_ratio(run, left):
    study = run(ROWS.assign(left=ROWS.left * left), churn(more=', missing = "drop"'))
    assert "event" in study["H1.hazard_ratio"].reason


def test_a_one_sided_test_of_a_longer_time_is_one_of_a_lower_hazard(run):
    effect = run(ROWS, churn() + 'hypotheses.H1.alternative = "better"').effects["H1"]
    both_sides = run(ROWS, churn()).effects["H1"]
    assert both_sides.hazard_ratio.estimate < 1
    assert effect.hazard_ratio.p_value == pytest.approx(both_sides.hazard_ratio.p_value / 2)
    assert effect.log_rank.p_value == pytest.approx(both_sides.log_rank.p_value / 2)


def test_a_hazard_ratio_that_cannot_hold_its_level_is_widened_alone(run):
    """Wald's interval lies above one too often where the small arm expects about one event."""
    rows, allocation = designs.allocated(3_000, 30)
    rows = rows.assign(spend=0, left=designs.every(rows, 30), days=1.0 + rows.customer_id % 100)
    (check,) = run(rows, allocation + churn(100)).calibration.hazard_ratios
    assert check.false_above > 0.035
    assert check.widened_by > 1
