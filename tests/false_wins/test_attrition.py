"""Dropped outcomes: the gate, Lee's bounds, and the decision that rests on them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

from fixtures import offers, public_data
from fixtures.designs import allocated
from fixtures.project import Project

DROP = 'metrics.revenue.missing = "drop"\n'
RAMP = """
design.block = "week"
design.block_allocation = { 1 = { control = 3, offer = 1 }, 2 = { control = 1, offer = 3 } }
"""


def test_the_bounds_of_the_periodontal_trial_are_those_computed_in_r(run):
    trials = json.loads(public_data.find("designs.json").read_text())
    (expected,) = [case["expected"] for it in trials for case in it["cases"] if case["id"] == "opt.lee"]
    rows = pd.read_csv(public_data.find("opt.csv.gz"))
    rows = rows.assign(customer_id=rows.index, group=rows.arm.map({"C": "control", "T": "offer"}), spend=rows.v5_pd)
    study = run(rows, DROP)
    lower, upper, bounds = study["H1.bounds.lower"], study["H1.bounds.upper"], study.effects["H1"].bounds
    assert [lower.estimate, upper.estimate] == pytest.approx([expected["lower"], expected["upper"]], rel=1e-8)
    assert (bounds.trimmed_arm, bounds.trimmed_share) == ("control", pytest.approx(expected["trim_share"], rel=1e-8))
    assert lower.lower < lower.estimate < study["H1"].estimate < upper.estimate < upper.upper


def losing_the_lowest(effect):
    rows = allocated(3_000, 3_000)[0]
    spend, offered = np.tile(stats.norm.ppf((np.arange(3_000) + 0.5) / 3_000), 2), rows.group == "offer"
    return rows.assign(spend=np.where(offered & (spend < -1), np.nan, spend + effect * offered))


@pytest.mark.parametrize(("effect", "verdict"), [(0, "do not ship"), (0.3, "ship")])
def test_where_the_gate_flags_the_decision_rests_on_the_bounds(tmp_path, effect, verdict):
    plan = offers.PLAN.replace('column = "spend"', 'column = "spend"\nmissing = "drop"')
    project = Project(tmp_path, plan, losing_the_lowest(effect)).recorded()
    table, decision = project.estimates(), project.section("decision")
    assert table.lower["H1"] > effect + 0.15
    assert table.lower["H1.bounds.lower"] < effect < table.upper["H1.bounds.lower"]
    assert decision["recommendation"]["verdict"] == verdict
    assert decision["options"][0]["effect"]["lower"] == table.lower["H1.bounds.lower"]
    assert project.section("effects")["hypotheses"][0]["rejected"] == (verdict == "ship")
    told = (project.record / "readout.md").read_text(encoding="utf-8")
    assert "the worse of Lee’s bounds" in told
    assert "H1 *(unequal attrition)*" in told
    assert "p <" not in told.partition("## Effects")[2]
    project.readout("verify").passed()


def test_where_lower_is_better_it_rests_on_the_upper_bound(run):
    study = run(losing_the_lowest(0).eval("spend = -spend"), DROP + 'metrics.revenue.better = "lower"')
    assert study.decision["offer"].effect.estimate == study["H1.bounds.upper"].estimate
    assert study.decision.recommendation.verdict == "do not ship"


def test_each_treatment_has_its_own_bounds_where_the_plan_has_segments(run):
    rows = losing_the_lowest(0.3).assign(region=lambda it: it.index % 2)
    other = rows[rows.group == "offer"].assign(group="other", spend=lambda it: it.spend.where(it.spend > 0))
    rows = pd.concat([rows, other], ignore_index=True).assign(customer_id=lambda it: it.index)
    more = """design.allocation = { control = 1, offer = 1, other = 1 }
        hypotheses.H2 = { metric = "revenue", treatment = "other" }
        segments = { metric = "revenue", dimensions = ["region"] }"""
    study, control = run(rows, DROP + more), np.sort(rows.spend[rows.group == "control"])
    for name, arm in (("H1", "offer"), ("H2", "other")):
        kept = rows.spend[rows.group == arm].dropna()
        assert study[f"{name}.bounds.lower"].estimate == pytest.approx(kept.mean() - control[-len(kept) :].mean())


def test_a_guardrail_rests_on_them_too(run):
    guarded = DROP + 'metrics.revenue.better = "higher"\nhypotheses.H1.harm_margin = 0.1\n'
    rows = losing_the_lowest(-0.25)
    assert run(rows, guarded).decision.guardrails[0].status == "not shown safe"
    assert run(rows, guarded + 'defaults = "0.1"').decision.guardrails[0].status == "safe"


def test_a_median_has_no_bounds_and_is_withheld(run):
    median = 'metrics.revenue = { kind = "quantile", column = "spend", quantile = 0.5, missing = "drop" }'
    option = run(losing_the_lowest(0), median).decision["offer"]
    assert option.verdict == "withheld"
    assert "lost outcomes unequally" in option.reason


def test_the_estimand_says_who_was_analysed(run):
    rows = losing_the_lowest(0)
    sentence = run(rows, DROP)["H1"].estimand.sentence
    assert "among the assigned units that have a value of revenue" in sentence
    assert f"on {rows.spend.count():,} of these arms' 6,000" in sentence
    excluded = '[[exclusions]]\nname = "first"\nwhen = { column = "early", is = 1 }'
    assert (
        "that were not excluded"
        in run(rows.fillna(0).assign(early=1 * (rows.index % 100 == 0)), excluded)["H1"].estimand.population
    )


def ramp(lost):
    """`lost` has the share lost in each week's control and offer."""
    cells = zip((1, 1, 2, 2), ["control", "offer"] * 2, (900, 300, 300, 900), lost, strict=True)
    parts = [
        pd.DataFrame(
            {"week": week, "group": arm, "spend": np.where(np.arange(n) < share * n, np.nan, np.arange(n) % 7)}
        )
        for week, arm, n, share in cells
    ]
    return pd.concat(parts, ignore_index=True).rename_axis("customer_id").reset_index()


def test_blocks_that_lose_alike_within_raise_no_flag_and_trim_nothing(run):
    study = run(ramp((0.3, 0.3, 0.05, 0.05)), DROP + RAMP)
    assert [(it.flagged, it.p_value) for it in study.gates.flow] == [(False, pytest.approx(1))]
    assert study.effects["H1"].bounds.trimmed_share == pytest.approx(0, abs=1e-9)


def test_the_gate_in_blocks_is_the_mantel_haenszel_test_by_statsmodels(run):
    rows = ramp((0.3, 0.36, 0.05, 0.1))
    expected = StratifiedTable([pd.crosstab(it.group, it.spend.isna()).to_numpy() for _, it in rows.groupby("week")])
    (step,) = run(rows, DROP + RAMP).gates.flow
    assert (step.flagged, step.p_value) == (True, pytest.approx(expected.test_null_odds(correction=False).pvalue))


@pytest.mark.parametrize("events", [(3, 3), (0, 3), (0, 0)], ids=str)
def test_a_rare_harm_is_safe_on_bounds_that_trim_all_of_it(run, events):
    rows = allocated(10_000, 10_000)[0]
    rows["spend"] = 1.0 * (rows.customer_id % 10_000 < np.repeat(events, 10_000))
    rows.loc[9_800:9_999, "spend"] = np.nan
    lines = 'metrics.revenue = { kind = "proportion", column = "spend", missing = "drop", better = "lower" }\n'
    study = run(rows, lines + "hypotheses.H1.harm_margin = 0.03")
    assert study.effects["H1"].bounds.flagged
    assert study["H1.bounds.lower"].estimate == pytest.approx(-events[0] / 9_800)
    assert study.decision.guardrails[0].status == "safe"


def test_bounds_that_trim_nothing_are_widened_as_the_estimate_is(run):
    """Welch's interval fails its calibration on a rare, large outcome in a thin control."""
    rows, line = allocated(120, 4_000)
    place = rows.customer_id
    rows["spend"] = np.where(place % 40 == 1, np.nan, np.where(place % 50 == 0, 50 + place % 7, 0))
    welch = 'hypotheses.H1.method = "welch"\nhypotheses.H1.if_miscalibrated = "%s"'
    plain, widened = (run(rows, line + DROP + welch % it) for it in ("flag", "widen"))
    assert widened.effects["H1"].widened_by > 1
    assert widened["H1.bounds.lower"].lower < plain["H1.bounds.lower"].lower
