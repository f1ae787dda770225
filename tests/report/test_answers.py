"""The four answers, and what each kind of study makes of them."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from fixtures import designs, offers, pages
from fixtures.breaking import CASES
from fixtures.pages import assert_all_say
from readout.report import page
from readout.results.audit import FLAGS, Audit, Outcome
from readout.stats.posterior import odds


def derived(run):
    return [text for text, source in pages.Page(page.render(run)).numbers if source.startswith("derived: ")]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(gain=st.floats(-4, 4), se=st.floats(0.5, 3), level=st.sampled_from([0.9, 0.95, 0.975]))
def test_the_odds_are_those_of_scipys_normal_posterior(gain, se, level):
    posterior = stats.norm(gain, se)
    found, losses = odds(gain, *posterior.interval(level), level), np.linspace(0, 40, 20_001)
    assert found.chance_of_gain == pytest.approx(posterior.sf(0), abs=1e-9)
    assert found.expected_loss == pytest.approx(integrate.simpson(losses * posterior.pdf(-losses), x=losses), abs=1e-7)


def test_the_chance_agrees_with_a_skewed_interval_about_whether_it_clears_zero():
    assert odds(1, 0, 9, 0.95).chance_of_gain == pytest.approx(0.975)
    assert odds(-1, -9, 0, 0.95).chance_of_gain == pytest.approx(0.025)
    assert odds(0, 0, 0, 0.95) is None


def test_totals_and_odds_are_for_the_rollout_and_net_of_cost():
    rows = offers.customers(effect=0.5)
    run = pages.computed(rows, 'hypotheses.H1.method = "welch"\ndecision = { cost = 0.2, population = 100_000 }')
    test = stats.ttest_ind(*(rows.spend[rows.group == arm] for arm in ("offer", "control")), equal_var=False)
    lower, upper = np.array(test.confidence_interval()) - 0.2
    posterior = stats.norm((lower + upper) / 2, (upper - lower) / 2 / stats.norm.ppf(0.975))
    *totals, chance, loss = (float(re.sub(r"[^\d.-]", "", it.replace("−", "-"))) for it in derived(run))
    assert totals == pytest.approx(100_000 * np.array([posterior.mean(), lower, upper]), rel=0.005)
    assert chance == pytest.approx(100 * posterior.sf(0), abs=0.5)
    assert loss == pytest.approx(-posterior.expect(ub=0), abs=0.005)
    assert_all_say(run, "net of cost", "for a rollout to 100,000 units", "flat prior", "supplementary")


def test_the_email_study_sends_one_arm_and_explains_its_second_figure_and_its_second_level(run_of):
    run = run_of("email")
    # 64,000 customers at the published $0.77, less ten cents.
    assert_all_say(run, "+$0.67 per customer, net of cost", "+$42,900", "Passes, but not chosen: Womens E-Mail")
    assert_all_say(run, "Allowing for the choice takes a wider, 97.5% interval: $0.44 to $1.10")
    _, markdown, text = pages.renderings(run)
    assert "| $1.42 vs $0.65 | +$0.77 ($0.49 to $1.05) | +118% (54% to 181%) |" in markdown
    assert "| newbie: New | +$0.96" in markdown
    assert "is worth +$0.37 per customer, and on all 64,000 customers it is worth +$0.67. Believe the second" in text
    assert "The plan was locked" in pages.Page(page.render(run)).sections["changes"]
    assert not re.search(r"P\d\w? vs|by hajek|(low|medium|high) confidence|lock came before", text)


def test_the_audience_study_says_why_propensity_loses(run_of):
    run = run_of("audience")
    assert_all_say(run, "Propensity loses to uplift, because it finds those who would buy", "users are simulated")
    assert_all_say(run, "valued at $40 each", "5 segments (6 before merging)")
    found = pages.Page(page.render(run))
    told = found.sections["targeting"]
    assert all(it in told for it in ("budget is $30,000", "“oracle” ranks by the true effect", "is the “truth”"))
    assert re.search(r'class="legend">.*Uplift.*Propensity.*class="curve s0".*class="curve s1"', page.render(run), re.S)
    assert "in total: conversions over the holdout’s 60,229 users" in found.sections["rankings"]


def test_propensity_is_not_said_to_lose_where_it_did_not(run_of):
    run = run_of("audience")
    holdout = run.shown.holdout
    unclear = [
        it.model_copy(update={"per_unit": it.per_unit.model_copy(update={"lower": -99.0, "upper": 99.0})})
        for it in holdout.comparisons
    ]
    sections = run.shown.model_copy(update={"holdout": holdout.model_copy(update={"comparisons": unclear})})
    assert_all_say(replace(run, contents=replace(run.contents, sections=sections)), "not shown to beat propensity")


def test_a_targeted_policy_that_just_missed_is_named(run_of):
    run = run_of("email")
    holdout = run.shown.holdout
    rival = next(it for it in holdout.winner.challenges if it.policy == "P5")
    rival = rival.model_copy(update={"difference": rival.difference.model_copy(update={"estimate": 0.2})})
    holdout = holdout.model_copy(update={"winner": holdout.winner.model_copy(update={"challenges": [rival]})})
    assert not any("nearest miss" in text for text in pages.renderings(run))
    run = replace(run, contents=replace(run.contents, sections=run.shown.model_copy(update={"holdout": holdout})))
    assert_all_say(run, "The nearest miss is sending the best arm wherever uplift predicts a gain", "by +$0.20")


def test_a_flag_says_what_happened_and_the_audit_concludes(run_of):
    run = run_of("minimal")
    kept = Outcome(key="balance", section="gates", sentence="age is balanced", status="kept")
    assert_all_say(replace(run, audit=Audit(outcomes=[kept, kept])), "Any reason for doubt? No. All 2 checks")
    run = replace(run, audit=Audit(outcomes=[kept.model_copy(update={"status": "flagged"})]))
    assert_all_say(run, "Yes, some caution is due. The arms already differed before treatment.")
    assert not any("age is balanced" in text for text in pages.renderings(run))


def test_every_kind_of_flag_that_can_be_provoked_has_its_own_words():
    assert {it.key.partition(":")[0] for it in CASES if it.status == "flagged"} <= set(FLAGS)


def test_arms_that_are_coded_get_a_name():
    rows = offers.customers(200).replace({"group": {"offer": "Yes", "control": "No"}})
    plan = offers.PLAN.replace('"offer"', '"Yes"').replace('"control"', '"No"')
    run = pages.computed(rows, base=plan.replace("control = 1, offer = 1", "No = 1, Yes = 1"))
    assert_all_say(run, "ship the treatment.", "the treatment raised revenue")
    assert all("“the treatment” is “Yes”" in text for text in pages.renderings(run)[1:])


def test_a_trial_with_no_decision_reports_and_recommends_nothing(run_of):
    run = run_of("trial")
    effects = run.shown.effects
    assert_all_say(run, "offer raised event-free time (relapse)")
    screen, markdown, text = pages.renderings(run)
    assert "The effect of offer on revenue depends on member" in screen
    for told in (screen, markdown, text):
        assert not re.search(r"(?i)\b(ship|send|recommendation|worth|expected loss)\b", told)
    for told in (markdown, text):
        assert "That is the effect among patients whose member is 1, less that among those whose member is 0" in told
        assert re.search(r"hazard ratio 0\.\d+ \(0\.\d+ to 0\.\d+\), where one is no effect; log-rank p", told)
        assert "offer vs control among patients whose area is 1" in told.lower()
        assert " vs ".join(f"{it.value:.1f}" for it in effects["H3"].levels) in told
    assert "Effects in pre-specified subgroups" in markdown
    assert re.search(r"Number at risk Days 0 .* 180 control 300 ", text)
    assert "1 shows an interaction" in text


def test_a_subgroup_that_decides_is_named_and_its_total_is_not_for_everyone():
    rows = offers.customers()
    tables = 'hypotheses.H1.where = { column = "region", is = "north" }\ndecision = { cost = 1, population = 90_000 }'
    run = pages.computed(rows, tables)
    assert_all_say(run, "send offer to units whose region is north.", "raised revenue among units whose region is")
    assert not any("every unit" in text for text in pages.renderings(run))
    north = rows[rows.region == "north"].groupby("group").spend.mean()
    total = (north.offer - north.control - 1) * 90_000 * (rows.region == "north").mean()
    assert float(re.sub(r"\D", "", derived(run)[0])) == pytest.approx(total, rel=0.005)


def test_factors_are_recommended_together_and_their_interaction_is_no_effect():
    rows = designs.trial(800)
    reminded = rows.customer_id % 2 == 0
    rows["group"] = rows.group.mask(reminded, rows.group.map({"offer": "both", "control": "reminder"}))
    tables = """
    design.allocation = { control = 1, offer = 1, reminder = 1, both = 1 }
    hypotheses.H1.contrast = { offer = 0.5, both = 0.5, reminder = -0.5, control = -0.5 }
    hypotheses.H3 = { metric = "revenue", contrast = { both = 1, offer = -1, reminder = -1, control = 1 } }
    [hypotheses.H2]
    metric = "revenue"
    treatment = "reminder"
    contrast = { reminder = 0.5, both = 0.5, offer = -0.5, control = -0.5 }
    """
    run = pages.computed(rows.assign(spend=rows.spend + 2 * reminded), tables)
    assert_all_say(run, "ship offer and reminder.", "This is for offer alone. Reminder adds +", "for 3 comparisons")
    for told in pages.renderings(run)[1:]:
        assert "the interaction of the treatments (both + control vs offer + reminder)" in told.lower()


def test_a_harm_beyond_a_relative_margin_is_what_the_answers_lead_with():
    tables = """
    metrics.wait = { kind = "mean", column = "wait", better = "higher" }
    hypotheses.G1 = { metric = "wait", treatment = "offer", harm_margin = 0.02, scale = "relative" }"""
    run = pages.computed(designs.trial(), tables)
    assert_all_say(run, "do not ship offer.", "Confident that it harms wait.", "larger than the margin of 2%")
    assert not any("Expected loss" in text for text in pages.renderings(run))


def test_the_snapshots_that_the_plan_names_are_shown_and_traced(run_of):
    run, offered = run_of("amended"), offers.customers().query("group == 'offer'").spend
    _, markdown, text = pages.renderings(run)
    assert f"| offer | {len(offered)} | {offered.mean():.1f} |" in markdown
    assert "<b> · count 1234" in text
    assert "unlisted" not in markdown + text
    assert ("1234", "own/notes.json#/<b>/count") in pages.Page(page.render(run)).numbers
    assert not any("<b> · count" in text for text in pages.renderings(replace(run, state="halted")))
