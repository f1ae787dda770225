"""Directions, guardrails and verdicts, on worlds far enough from each line that only one answer is right."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from fixtures import designs
from readout import ReadoutError
from readout.analysis import decision

GUARDRAIL = """
metrics.wait = {{ kind = "mean", column = "wait", better = "lower" }}
hypotheses.G1 = {{ metric = "wait", treatment = "offer", harm_margin = 1.0 }}
{}
"""


def waiting(change):
    """The offer changes the wait by exactly this, with a standard error near 0.45."""
    rows = designs.trial()
    centred = rows.wait - rows.groupby("group").wait.transform("mean")
    return rows.assign(wait=10 + centred + change * (rows.group == "offer"))


@pytest.mark.parametrize(
    ("change", "status", "without_cost", "with_cost"),
    [
        (-0.5, "safe", "ship", "send"),
        (1.0, "not shown safe", "do not ship", "promising"),
        (3.0, "harmful", "do not ship", "do not send"),
    ],
)
def test_a_clear_gain_is_conditional_on_its_guardrail(run, change, status, without_cost, with_cost):
    for table, verdict in (("", without_cost), ("decision.cost = 0.1", with_cost)):
        decided = run(waiting(change), GUARDRAIL.format(table)).decision
        assert (decided.guardrails[0].status, decided.recommendation.verdict) == (status, verdict)


@pytest.mark.parametrize(("change", "verdict"), [(-0.5, "ship"), (1.0, "do not ship")])
def test_a_plan_of_guardrails_alone_ships_when_they_are_safe(run, change, verdict):
    tables = 'metrics.revenue = { column = "wait", better = "lower" }\nhypotheses.H1.harm_margin = 1.0'
    assert run(waiting(change), tables).decision.recommendation.verdict == verdict


@pytest.mark.parametrize(("change", "verdict"), [(-3, "ship"), (3, "do not ship")])
def test_where_lower_is_better_a_fall_ships_and_keeps_its_sign(run, change, verdict):
    study = run(waiting(change), 'metrics.revenue = { column = "wait", better = "lower" }')
    assert (study["H1"].estimate, study.decision.recommendation.verdict) == (pytest.approx(change), verdict)


@pytest.mark.parametrize(
    ("better", "alternative", "side"),
    [("higher", "better", "greater"), ("higher", "worse", "less"), ("lower", "better", "less")],
)
def test_a_one_sided_test_is_scipys(run, better, alternative, side):
    rows = designs.trial(effect=0.4)
    tables = f"""
    metrics.revenue.better = "{better}"
    hypotheses.H2 = {{ metric = "revenue", treatment = "offer", method = "welch", alternative = "{alternative}" }}
    """
    found = run(rows, tables)["H2"]
    arms = [rows.spend[rows.group == arm] for arm in ("offer", "control")]
    expected = stats.ttest_ind(*arms, equal_var=False, alternative=side)
    low, high = expected.confidence_interval()
    assert (found.p_value, found.level) == (pytest.approx(expected.pvalue), 0.9)
    assert (found.lower, found.upper)[side == "less"] == pytest.approx(high if side == "less" else low)


def test_a_margin_makes_the_decision_on_profit(run):
    rows = designs.trial()
    assert run(rows, "decision.cost = 2").decision.recommendation.verdict == "send"
    on_profit = run(rows, "decision = { cost = 2, margin = 0.5 }")
    assert on_profit.decision.recommendation.verdict == "do not send"
    assert on_profit.decision["offer"].net.estimate == pytest.approx(0.5 * on_profit["H1"].estimate - 2)


THREE_ARMS = """
design.allocation = { control = 2, offer = 1, bonus = 1 }
hypotheses.H1.method = "welch"
hypotheses.H2 = { metric = "revenue", treatment = "bonus", method = "welch" }
"""


def three_arms():
    rows = designs.trial(4_000)
    bonus = (rows.group == "offer") & (rows.customer_id % 2 == 0)
    return rows.assign(group=rows.group.mask(bonus, "bonus"), spend=rows.spend + 2 * bonus)


def test_limits_that_decide_are_bonferronis_over_the_family(run):
    rows = three_arms()
    arms = [rows.spend[rows.group == arm] for arm in ("offer", "control")]
    effect = run(rows, THREE_ARMS).decision["offer"].effect
    assert [effect.lower, effect.upper] == pytest.approx(
        stats.ttest_ind(*arms, equal_var=False).confidence_interval(0.975)
    )


@pytest.mark.parametrize(("cost", "best"), [("0.5", "bonus"), ("{ offer = 0.5, bonus = 3.5 }", "offer")])
def test_the_accepted_arm_with_the_largest_net_gain_is_recommended(run, cost, best):
    assert run(three_arms(), f"{THREE_ARMS}decision.cost = {cost}").decision.recommendation.treatments == {best: "send"}


def test_benjamini_hochberg_is_statsmodels(run):
    columns = ["orders", "wait", "bought"]
    tables = "".join(
        f'metrics.{it} = {{ kind = "mean", column = "{it}" }}\n'
        f'hypotheses.{it} = {{ metric = "{it}", treatment = "offer" }}\n'
        for it in columns
    )
    effects = run(
        designs.trial(effect=0.5),
        tables + 'decision.metric = "revenue"\nfamilies.primary.correction = "benjamini-hochberg"',
    ).effects
    p, adjusted = np.array([(it.main.p_value, it.main.p_adjusted) for it in effects.hypotheses]).T
    assert adjusted == pytest.approx(multipletests(p, method="fdr_bh")[1])


def test_the_rule_accepts_no_descriptive_or_exploratory_figure(run):
    study = run(designs.trial(), 'segments = { metric = "revenue", exploratory = ["region"] }')
    for name in ("arm.revenue.offer", "segment.offer.region.north"):
        with pytest.raises(ReadoutError, match="cannot reach the decision"):
            decision.gain(study.plan, study[name])
