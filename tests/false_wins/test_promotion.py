"""Which targeted policies are recommended."""

import numpy as np
import pytest

from fixtures import offers
from fixtures.designs import allocated, every
from fixtures.project import Project

BY_SCORE = """
[targeting]
metric = "revenue"
resamples = 400
holdout.column = "held"
rankings.given = { method = "column", column = "x" }
policies.top = { rule = "top", k = 50 }
"""
GUARDED = """
[metrics.complaints]
kind = "proportion"
column = "complained"
better = "lower"
[hypotheses.G1]
metric = "complaints"
treatment = "offer"
harm_margin = 0.02
"""


def halves(control, offer):
    rows, line = allocated(control, offer)
    return rows.assign(x=rows.customer_id % 2, held=rows.customer_id // 2 % 2), line


def test_no_policy_is_promoted_on_a_control_that_happens_to_have_no_order(run):
    rows, line = halves(800, 40_000)
    rows["spend"] = every(rows, 101, 100.0) * ~((rows.group == "control") & (rows.x == 1))
    assert run(rows, line + BY_SCORE + 'interval = "percentile"').holdout.winner.branch == "challenger-ahead"
    study = run(rows, line + BY_SCORE)
    (challenge,) = study.holdout.winner.challenges
    assert (challenge.too_few_events, challenge.difference.sign, study["policy.top.net"].sign) == (True, 0, 0)
    assert study.decision.recommendation.verdict == "do not ship"


def test_a_real_gain_on_a_rare_outcome_is_still_promoted(run):
    rows, line = halves(8_000, 72_000)
    step = np.where(rows.group == "control", 51, np.where(rows.x, 21, 1_001))
    rows["spend"] = 100.0 * (rows.customer_id % step == 0)
    chosen = run(rows, line + "decision.cost = 0.5\n" + BY_SCORE).decision.recommendation
    assert (chosen.verdict, chosen.policy) == ("send", "top")


def responders(gains, harms):
    """Each has the offer's effect where x is 0 and where it is 1."""
    (rows, _), rng = halves(20_000, 20_000), np.random.default_rng(0)
    gain, harm = ((rows.group == "offer") * np.take(it, rows.x) for it in (gains, harms))
    return rows.assign(spend=rng.normal(5 + gain), complained=1 * (rng.random(len(rows)) < 0.1 + harm))


@pytest.mark.parametrize(
    ("gains", "harms", "everyone", "audience", "recommended"),
    [
        ((-0.5, 0.5), (-0.06, 0.06), "safe", "harmful", ("do not ship", "top")),
        ((-0.5, 0.5), (0.12, -0.02), "harmful", "safe", ("ship", "top")),
        ((-0.3, 0.9), (-0.06, 0.06), "safe", "harmful", ("ship", "everyone")),
    ],
    ids=["it harms its audience", "it spares those whom it would harm", "the blanket send stands"],
)
def test_a_guardrail_is_judged_among_those_whom_the_policy_treats(run, gains, harms, everyone, audience, recommended):
    study = run(responders(gains, harms), GUARDED + BY_SCORE)
    (guardrail,), chosen = study.decision.guardrails, study.decision.recommendation
    assert (guardrail.status, guardrail.on_audience, (chosen.verdict, chosen.policy)) == (
        everyone,
        audience,
        recommended,
    )
    assert study["G1.audience"].lower < harms[1] < study["G1.audience"].upper


def test_the_audience_includes_those_who_have_no_value_of_the_targetings_metric(run):
    rows = responders((-0.5, 0.5), (-0.06, 0.06))
    rows["spend"] = rows.spend.mask(rows.complained == 1)
    harm = run(rows, GUARDED.replace("[", 'metrics.revenue.missing = "drop"\n[', 1) + BY_SCORE)["G1.audience"]
    assert 0 < harm.lower < 0.06 < harm.upper


def test_a_policy_that_harms_its_audience_is_not_said_to_pay_and_is_released_only_by_name(tmp_path):
    project = Project(tmp_path, offers.PLAN + GUARDED + BY_SCORE, responders((-0.5, 0.5), (-0.06, 0.06))).recorded()
    told = (project.record / "readout.md").read_text(encoding="utf-8")
    assert "harmful among those whom the policy treats" in told
    assert "Targeting pays" not in told
    assert "guardrail G1 harmful" in project.readout("release", "--to", "mailer").failed()


def test_under_the_first_defaults_the_verdict_stands_and_the_harm_is_flagged(tmp_path):
    plan = 'defaults = "0.1"\n' + offers.PLAN + GUARDED + BY_SCORE
    project = Project(tmp_path, plan, responders((-0.5, 0.5), (-0.06, 0.06))).recorded()
    assert project.section("decision")["recommendation"]["verdict"] == "ship"
    assert "it is harmful among those whom the winning policy treats" in project.pytest().passed()


def test_no_policy_is_proven_on_outcomes_that_the_arms_lost_unequally(run):
    rows = responders((-1, 0), (0, 0))
    rows["spend"] = rows.spend.mask((rows.group == "offer") & (rows.x == 1) & (rows.spend < 4))
    study = run(rows, 'metrics.revenue.missing = "drop"\n' + BY_SCORE)
    assert study.holdout.winner.branch == "challenger-ahead"
    assert study.decision.recommendation.verdict == "do not ship"


@pytest.mark.parametrize("rule", ["simultaneous", "highest-value"])
def test_under_unequal_attrition_a_blanket_send_that_the_bounds_accept_stands_in_place_of_a_policy(run, rule):
    rows = responders((0.5, 2), (0, 0))
    rows["spend"] = rows.spend.mask((rows.group == "offer") & (rows.x == 0) & (rows.spend > 6.5))
    study = run(rows, f'metrics.revenue.missing = "drop"\ndecision.cost = 0.55\n{BY_SCORE}winner = "{rule}"')
    assert study.holdout.winner.targeted
    assert (study.decision.recommendation.verdict, study.decision.recommendation.policy) == ("send", "everyone")


def test_a_guardrail_on_an_audience_has_the_whole_studys_cap(run):
    rows = responders((-0.5, 0.5), (0, 0))
    rows["wait"] = np.random.default_rng(1).exponential(1 + 5 * rows.x)
    guarded = GUARDED.replace("proportion", "mean").replace('"complained"', '"wait"\n%s')
    by_share = run(rows, guarded % "cap_quantile = 0.8" + BY_SCORE)
    by_value = run(rows, guarded % f"cap = {by_share.effects.caps['complaints']}" + BY_SCORE)
    assert by_share["G1.audience"].estimate == pytest.approx(by_value["G1.audience"].estimate)
