"""Rare and skewed outcomes in unequal arms. Each truth is that of the rows as they are built."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

from fixtures import offers
from fixtures.designs import allocated, every, trial
from fixtures.estimators import MEAN, of_moments
from fixtures.outcomes import Lognormal, Outcome, TwoArms
from fixtures.project import Project
from readout.results.estimates import Estimate
from readout.stats.fits import p_value
from simulations.two_arms import PROPORTION

COUNTS = 'metrics.revenue.kind = "proportion"\n'
LOSS = """
metrics.loss = { kind = "mean", column = "loss", better = "lower" }
hypotheses.G1 = { metric = "loss", treatment = "offer", harm_margin = 0.1 }
"""


def verdict(study):
    return study.decision.recommendation.verdict


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.tuples(st.integers(5, 3_000), st.integers(5, 3_000)), st.floats(0.002, 1), st.booleans(), st.integers(0, 99))
def test_the_hull_holds_zero_exactly_where_its_p_value_and_its_lift_say_so(sizes, rate, counts, seed):
    outcomes = (Outcome(None if counts else Lognormal(it, 1), rate * 0.9) for it in (1.3, 1))
    cells = TwoArms(tuple(outcomes), sizes).cells(np.random.default_rng(seed), 50)
    found = of_moments(cells, "score-hull", PROPORTION if counts else MEAN)
    (lower, upper), (low, high) = found.fit.limits(0.1), found.lift()[0].limits(0.1)
    clear = (lower > 0) | (upper < 0)
    assert (clear == (p_value(found.fit) < 0.1)).all()
    assert (clear == ((low > 0) | (high < 0)))[np.isfinite(low + high)].all()


@pytest.mark.parametrize(("offered", "control"), [((0, 40), (0, 900)), ((9, 10), (3, 10)), ((12, 800), (25, 16_000))])
def test_for_counts_it_contains_newcombes_interval_by_statsmodels(run, offered, control):
    rows, line = allocated(control[1], offered[1])
    hits = np.concatenate([np.arange(n) < count for count, n in (control, offered)])
    found = run(rows.assign(spend=hits), line + COUNTS)["H1"]
    lower, upper = confint_proportions_2indep(*offered, *control, method="newcomb")
    assert found.lower <= lower + 1e-9
    assert found.upper >= upper - 1e-9
    assert found.upper - found.lower < 1.25 * (upper - lower)


def test_on_normal_data_in_equal_arms_it_is_welchs_interval_by_scipy(run):
    rows, line = allocated(200, 200)
    rows["spend"] = np.random.default_rng(0).normal(size=400)
    found, test = run(rows, line)["H1"], stats.ttest_ind(rows.spend[200:], rows.spend[:200], equal_var=False)
    assert [found.lower, found.upper, found.p_value] == pytest.approx([*test.confidence_interval(), test.pvalue])


def test_a_small_control_with_one_small_order_gives_no_win(run):
    rows, line = allocated(300, 30_000)
    rows["spend"] = every(rows, 100, 80.0) * (rows.group == "offer")
    rows.loc[0, "spend"] = 10
    assert run(rows, line + 'hypotheses.H1.method = "skew-corrected"')["H1"].sign == 1
    assert verdict(run(rows, line)) == "do not ship"


def test_a_tenfold_rate_in_a_small_arm_ships(run):
    rows, line = allocated(24_000, 1_200)
    rows["spend"] = np.where(rows.group == "offer", every(rows, 100), every(rows, 1_000))
    study = run(rows, line + COUNTS)
    assert verdict(study) == "ship"
    assert study["H1"].lower < 0.009 < study["H1"].upper < 0.02


def test_an_arm_with_no_event_decides_where_it_should_have_had_many(run):
    rows, line = allocated(5_000, 5_000)
    assert verdict(run(rows.assign(spend=every(rows, 100, 50.0) * (rows.group == "offer")), line)) == "ship"


def test_a_segment_whose_control_has_no_event_is_not_estimable_and_no_segment_differs(run):
    rows, line = allocated(600, 59_400)
    rows["channel"] = np.array(["mail", "phone", "web"])[np.arange(len(rows)) % 3]
    rows["spend"] = every(rows, 100, 90.0) * ~((rows.group == "control") & (rows.channel == "web"))
    (test,) = run(rows, line + 'segments = { metric = "revenue", dimensions = ["channel"] }').segments.interactions
    *others, web = (it.effect for it in test.segments)
    assert "too few events" in web.reason
    assert [it.sign for it in others] == [0, 0]
    assert (test.df, test.rejected) == (1, False)


def test_a_level_without_a_treated_unit_leaves_the_large_sample_test_of_the_others(run):
    rows = trial(900, effect=0)
    rows["spend"] += 6 * ((rows.group == "offer") & (rows.region == "north"))
    rows.loc[rows.index[rows.group == "control"][:3], "region"] = "island"
    cuts = 'segments = { metric = "revenue", dimensions = ["region"], method = "hc3" }'
    (test,) = run(rows, cuts).segments.interactions
    assert (test.df, test.rejected) == (2, True)


@pytest.mark.parametrize("losses", [[], [15.0]], ids=["none", "a small one"])
def test_a_canary_too_small_to_show_a_loss_is_not_shown_safe(run, losses):
    rows, line = allocated(19_000, 1_000)
    rows["spend"] = np.random.default_rng(0).normal(10 + (rows.group == "offer"))
    rows["loss"] = every(rows, 1_000, 100.0) * (rows.group == "control")
    rows.loc[rows.index[len(rows) - len(losses) :], "loss"] = losses
    study = run(rows, line + LOSS)
    assert (study.decision.guardrails[0].status, verdict(study)) == ("not shown safe", "do not ship")


def test_guardrails_on_several_arms_hold_for_all_at_once(run):
    """Each arm is 2.2 standard errors inside the margin: safe alone, but not as the best of five."""
    arms, noise = ["control", *"abcde"], stats.norm.ppf((np.arange(400) + 0.5) / 400)
    rows = allocated(400, 2_000)[0].assign(group=np.repeat(arms, 400), spend=np.tile(noise, 6))
    margin = 2.2 * noise.std(ddof=1) * np.sqrt(2 / 400)
    lines = 'metrics.revenue.better = "lower"\ndesign.allocation = "unknown"\n' + f"design.arms = {arms}\n"
    lines += "".join(
        f'hypotheses.H{at} = {{ metric = "revenue", treatment = "{arm}", harm_margin = {margin} }}\n'
        for at, arm in enumerate(arms[1:], 1)
    )
    study = run(rows, lines)
    assert {it.status for it in study.decision.guardrails} == {"not shown safe"}
    assert study["H1.simultaneous"].level == pytest.approx(0.99)
    assert {it.status for it in run(rows, lines + 'decision.bounds = "each"').decision.guardrails} == {"safe"}


def test_medians_on_either_side_of_a_tie_hold_a_difference_of_either_sign(run):
    rows, line = allocated(400, 400)
    rows["spend"] = np.concatenate([np.repeat([4, 5], counts) for counts in ((205, 195), (195, 205))])
    median = line + 'metrics.revenue = { kind = "quantile", column = "spend", quantile = 0.5 }\n'
    found = run(rows, median)["H1"]
    assert (found.estimate, found.lower, found.upper) == (1, -1, pytest.approx(1))
    assert run(rows, median + 'hypotheses.H1.method = "order-statistic"')["H1"].lower > -1


def test_the_best_of_several_arms_is_told_with_its_joint_interval_and_the_winners_curse(tmp_path):
    rows = offers.customers(1_500)
    rows.loc[(rows.group == "offer") & (rows.customer_id % 2 == 0), "group"] = "gift"
    plan = offers.PLAN.replace("offer = 1 }", "offer = 0.5, gift = 0.5 }")
    project = Project(tmp_path, plan + '[hypotheses.H2]\nmetric = "revenue"\ntreatment = "gift"\n', rows).recorded()
    joint = project.estimates().loc[["H1.simultaneous", "H2.simultaneous"]].nlargest(1, "estimate").iloc[0]
    told = f"(the winner’s curse). Allowing for the choice takes a wider, 97.5% interval: {joint.lower:.2f}"
    assert told in (project.record / "readout.md").read_text(encoding="utf-8")
    assert "winner’s curse" in (project.record / "readout.html").read_text(encoding="utf-8")


def test_an_interim_estimate_says_that_it_is_of_the_sample_so_far(run):
    found = run(trial(1_000), "looks = { units = 2000, at = [0.5, 1] }")["H1"]
    assert isinstance(found, Estimate)
    assert "on the sample at look 1, 50% of the planned one" in found.estimand.sentence


@pytest.mark.parametrize(
    ("table", "line", "draws"),
    [
        ("[hypotheses.H1]", 'cuped = "history"', 1_000),
        ("[hypotheses.H1]", 'adjust = ["history"]', 1_000),
        ("[design]", 'block = "area"', 1_000),
        ("[design]", 'cluster = "store"', 20),
    ],
)
@pytest.mark.parametrize("rate", [0, 1])
def test_arms_in_which_none_or_all_convert_get_newcombes_limits_in_any_design(tmp_path, table, line, draws, rate):
    rows = trial().assign(store=lambda it: it.customer_id % 40, area=lambda it: it.store // 20)
    rows = rows.assign(group=np.where(rows.store % 2, "offer", "control"), spend=rate * (rows.store % 2))
    plan = offers.PLAN.replace('"mean"', '"proportion"').replace(table, f"{table}\n{line}")
    found = Project(tmp_path, plan, rows).recorded().estimates().loc["H1"]
    expected = confint_proportions_2indep(rate * draws, draws, 0, draws, method="newcomb")
    assert [found.lower, found.upper] == pytest.approx(expected)
