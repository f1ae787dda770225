"""Covariates: sparse levels, high leverage, CUPED's role, imbalance, and uptake."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from fixtures import offers
from fixtures.designs import allocated, trial
from fixtures.project import Project

ADJUSTED = 'hypotheses.H1.adjust = ["x"]\n'


def with_levels(units, levels):
    rows, rng = allocated(units // 2, units // 2)[0], np.random.default_rng(units)
    level = rng.integers(0, levels, units)
    return rows.assign(x=[f"level {it}" for it in level], spend=level + rng.normal(size=units))


def test_with_few_units_a_level_the_arms_share_their_slopes(run):
    rows = with_levels(200, 40)
    found, fit = run(rows, ADJUSTED)["H1"], smf.ols("spend ~ group + x", rows).fit()
    assert found.method == "common-slopes score-hull"
    assert found.estimate == pytest.approx(fit.params["group[T.offer]"])


def test_where_the_levels_take_most_of_the_sample_the_estimate_is_unadjusted(run):
    study = run(with_levels(60, 60), ADJUSTED)
    assert study["H1"].method == "score-hull"
    assert study["H1"].estimate == study["H1.unadjusted"].estimate


def test_with_many_units_a_level_it_is_lins(run):
    assert run(with_levels(2_000, 10), ADJUSTED)["H1"].method == "lin score-hull"


def test_a_thin_segment_falls_back_though_the_whole_sample_need_not(run):
    rows = with_levels(2_000, 10).assign(part=lambda it: np.where(it.customer_id % 25, "most", "few"))
    study = run(rows, 'segments = { metric = "revenue", dimensions = ["part"], adjust = ["x"] }')
    methods = [study[f"segment.offer.part.{it}"].method for it in ("few", "most")]
    assert methods == ["common-slopes score-hull", "lin score-hull"]


def test_the_fallback_keeps_the_average_over_units_where_blocks_differ_in_allocation(run):
    """The effect is 0 in a block of 1:9 and 10 in one of 1:1, so 5 over units and 7.4 by fixed effects."""
    rows, rng = with_levels(400, 12).assign(week=np.repeat([1, 2], 200)), np.random.default_rng(0)
    offered = np.arange(400) % np.where(rows.week == 1, 10, 2) == 0
    rows = rows.assign(group=np.where(offered, "offer", "control"))
    rows["spend"] = rows.x.str[6:].astype(int) + 10 * offered * (rows.week == 2) + rng.normal(0, 0.1, 400)
    ramp = 'design.block = "week"\ndesign.block_allocation = { 1 = { control = 9, offer = 1 } }\n'
    found = run(rows, ADJUSTED + ramp + "hypotheses.H1.max_leverage = 0.03")["H1"]
    assert (found.method, found.estimate) == ("common-slopes score-hull", pytest.approx(5, abs=0.1))


def test_a_plan_that_names_lins_keeps_it_and_the_refitted_calibration_widens_it(run):
    study = run(with_levels(60, 25), ADJUSTED + 'hypotheses.H1.adjustment = "lin"')
    (refitted,) = study.calibration.further
    assert (refitted.check, refitted.holds) == ("refitted", False)
    found = study["H1"]
    assert found.method == "lin score-hull"
    assert found.estimand.interval.endswith("widened by calibration")
    tail = stats.norm.sf(refitted.widened_by * stats.norm.isf(0.025))
    assert found.upper - found.lower >= 2 * stats.t.isf(tail, found.df) * found.se * (1 - 1e-9)
    assert (found.p_value < 0.05) == bool(found.sign)


def predictable():
    """Both arms have the same units, but for an effect of 0.4."""
    rows, rng = allocated(1_500, 1_500)[0], np.random.default_rng(0)
    before, noise = np.tile(rng.normal((50, 0), (20, 2), (1_500, 2)).T, 2)
    return rows.assign(x=before, spend=before + noise + 0.4 * (rows.group == "offer"))


def test_cuped_decides_with_the_unadjusted_estimate_beside_it(run):
    study = run(predictable(), 'hypotheses.H1.cuped = "x"')
    assert study.decision.recommendation.verdict == "ship"
    assert (study["H1"].lower, study["H1"].upper) == (study["H1.cuped"].lower, study["H1.cuped"].upper)
    assert study["H1"].lower < 0.4 < study["H1"].upper
    assert study["H1.unadjusted"].sign == 0


@pytest.mark.parametrize("line", ['hypotheses.H1.cuped_role = "sensitivity"', 'defaults = "0.1"'])
def test_as_a_sensitivity_it_only_stands_beside_the_estimate(run, line):
    study = run(predictable(), f'hypotheses.H1.cuped = "x"\n{line}')
    assert (study.decision.recommendation.verdict, study["H1.cuped"].sign) == ("do not ship", 1)


def imbalanced(units, smd):
    rows = allocated(units, units)[0]
    spread = np.tile(stats.norm.ppf((np.arange(units) + 0.5) / units), 2)
    noise = np.random.default_rng(0).normal(size=len(rows))
    return rows.assign(age=spread + smd * (rows.group == "offer"), spend=20 + spread + noise)


@pytest.mark.parametrize(
    ("units", "smd", "line", "flagged"),
    [
        (60, 0.25, "", False),
        (60, 0.25, "gates.max_smd = 0.1", True),
        (60, 0.25, 'defaults = "0.1"', True),
        (2_000, 0.25, "", True),
        (20_000, 0.08, "", False),
    ],
)
def test_an_imbalance_is_flagged_only_beyond_both_the_threshold_and_chance(run, units, smd, line, flagged):
    study = run(imbalanced(units, smd), f'gates.balance = ["age"]\n{line}')
    assert [it.flagged for it in study.gates.balance] == [flagged]
    assert bool(study.effects["H1"].adjusted) == flagged


def test_the_adjustment_for_an_imbalance_is_planned_and_named_and_stays_out_of_the_headline(tmp_path):
    project = Project(tmp_path, offers.PLAN + '[gates]\nbalance = ["age"]\n', imbalanced(2_000, 0.25))
    assert "common slopes on the flagged covariates, of age, is reported beside H1" in project.readout("plan").passed()
    project.readout("lock").passed()
    assert "djusted" not in project.pytest("--record").passed().output.partition("Decision:")[2]
    decision, _, rest = (project.record / "readout.md").read_text(encoding="utf-8").partition("## Audit")
    assert "djusted" not in decision
    assert "H1 adjusted for the imbalance in age is" in rest


def test_anderson_and_rubins_limits_are_where_the_outcome_less_the_effect_of_uptake_shows_none(run):
    """By SciPy's Welch test, at the degrees of freedom of the estimate itself."""
    rows, rng = allocated(150, 150)[0], np.random.default_rng(0)
    rows["hours"] = rng.normal(5 + 0.5 * (rows.group == "offer"))
    rows["spend"] = 3 * rows.hours + rng.normal(0, 2, 300)
    study = run(rows, 'hypotheses.H1.received = "hours"\nhypotheses.H1.method = "welch"')
    found = study["H1.cace"]
    assert (found.method, found.estimand.unit) == ("anderson-rubin welch", "per 1 of hours")
    assert study["H1.first_stage"].scale == "metric"

    def t(effect):
        left = rows.spend - effect * rows.hours
        return stats.ttest_ind(left[150:], left[:150], equal_var=False).statistic

    critical = stats.t.isf(0.025, found.df)
    assert [t(found.lower), t(found.estimate), t(found.upper)] == pytest.approx([critical, 0, -critical], abs=1e-7)
    assert found.p_value == pytest.approx(2 * stats.t.sf(abs(t(0)), found.df))


def test_a_ratios_compliers_must_still_be_marked_0_or_1(run):
    ratio = 'metrics.m = { kind = "ratio", numerator = "spend", denominator = "orders" }\nhypotheses.H1.metric = "m"\n'
    study = run(trial().eval("opened = 2 * opened"), ratio + 'hypotheses.H1.received = "opened"')
    assert [it.key for it in study.gates.failed] == ["binary:opened"]
