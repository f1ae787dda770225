"""Recorded values choose the words, for a win, a null and a harm alike."""

from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np
import pytest

from fixtures import designs, offers, pages
from fixtures.pages import assert_all_say
from fixtures.project import Project
from readout.report import audiences, findings, page, story
from readout.report.formatting import Formatter
from readout.results.audience import Certificate, Release, ReleasedSegment
from readout.results.targeting import Branch

COST = "decision.cost = 2\n"
LOWER = 'metrics.revenue = { kind = "mean", column = "spend", better = "lower" }\n'
GIVEN_RANKING = """
decision.cost = 1
[targeting]
metric = "revenue"
resamples = 200
value = "hajek"
rankings.given = { method = "column", column = "history" }
policies.top = { rule = "top", ranking = "given", k = 50 }
"""
LOOKS = "looks = { units = 2000, at = [0.5, 1] }\n"


def sections(run):
    return pages.Page(page.render(run)).sections


def with_difference(difference):
    """Customers whose arms differ by exactly this, with limits about 0.75 to each side."""
    rows = offers.customers(effect=0)
    centred = rows.spend - rows.groupby("group").spend.transform("mean")
    return rows.assign(spend=25 + centred + difference * (rows.group == "offer"))


@cache
def differing_by(difference, tables):
    return pages.computed(with_difference(difference), tables)


@pytest.mark.parametrize(
    ("difference", "tables", "decision", "finding", "meaning"),
    [
        (3, "", "ship offer.", "offer raised revenue", "The whole interval is a gain."),
        (0, "", "do not ship offer.", "had no clear effect on revenue", "holds both a gain and a harm"),
        (-3, "", "do not ship offer.", "lowered revenue, which is a harm", "No part of the interval is a gain."),
        (-3, LOWER, "ship offer.", "lowered revenue, which is a gain", "The whole interval is a gain."),
        (3, LOWER, "do not ship offer.", "raised revenue, which is a harm", "No part of the interval is a gain."),
        (3, COST, "send offer to every unit.", "offer raised revenue", "Even the low end of the gain covers"),
        (2.3, COST, "promising, but not proven", "offer raised revenue", "but the low end of the gain does not"),
        (1.7, COST, "do not send offer.", "offer raised revenue", "though the high end of the gain would"),
        (-3, COST, "do not send offer.", "which is a harm", "Even at best it does not cover"),
        (0, LOOKS, "continue to the next look", "had no clear effect", "This is look 1, an interim one, at 50"),
    ],
)
def test_the_decision_and_its_meaning(difference, tables, decision, finding, meaning):
    run = differing_by(difference, tables)
    assert story.headline(run).startswith(f"Recommendation: {decision}")
    assert_all_say(run, decision, finding, meaning)
    assert finding in sections(run)["effects"].lower()
    assert f">{difference:+.{1 if tables == LOOKS else 2}f}<".replace("-", "−").replace("+0.0", "0.0") in page.render(
        run
    )


@pytest.mark.parametrize(
    ("difference", "finding"),
    [
        (3, "is shown to cover a cost of up to $2."),
        (0.3, "may cover a cost of up to $0.30"),
        (-3, "even if it were free"),
    ],
)
def test_the_break_even(difference, finding):
    assert finding in sections(differing_by(difference, COST))["decision"]


@pytest.mark.parametrize(
    ("margin", "sentence"),
    [(5, "is safe: any harm"), (2, "is not shown safe: the harm"), (0.1, "is harmful: the harm")],
)
def test_a_guardrail(margin, sentence):
    tables = f"""
    metrics.wait = {{ kind = "mean", column = "wait", better = "higher" }}
    hypotheses.G1 = {{ metric = "wait", treatment = "offer", harm_margin = {margin} }}"""
    run = pages.computed(designs.trial(), tables)
    assert_all_say(run, f"Guardrail G1 {sentence}", "ship offer.")
    assert ("But guardrail G1" in pages.screen(run)) == (margin < 5)
    assert_all_say(run, "offer lowered wait, which is a harm")


def test_a_one_sided_test_does_not_hide_a_harm():
    run = pages.computed(with_difference(-3), 'hypotheses.H1.alternative = "better"')
    assert findings.shows(Formatter(run), run.shown.effects["H1"]) == "harm"
    assert "after correction" not in sections(run)["effects"]


def test_the_estimate_that_follows_an_imbalance_is_drawn_with_its_covariates(run_of):
    run = run_of("every design")
    assert f"adjusted for imbalance in {run.shown.effects['H1'].adjusted_for[0]}" in sections(run)["estimates"]


@pytest.mark.parametrize("holds", [True, False])
def test_calibration(run_of, holds):
    run = run_of("minimal")
    calibration = run.shown.calibration
    assert not calibration.failing("H1")
    calibration = calibration.model_copy(
        update={"intervals": [calibration.intervals[0].model_copy(update={"holds": holds})]}
    )
    changed = replace(run.contents, sections=run.shown.model_copy(update={"calibration": calibration}))
    found = sections(replace(run, contents=changed))
    assert ("Every interval holds" if holds else "1 interval cannot hold") in found["calibration"]
    assert ("so it is withheld from the decision" in found["effects"]) != holds


def test_the_heading_of_the_effects_names_all_five_kinds_of_result():
    rows = designs.trial(600)
    rows = rows.assign(spend=rows.spend + 9 * rows.member * (rows.group == "offer"), flat=0, loss=-rows.spend)
    names = {"H2": "loss", "H3": "history", "H4": "flat"}
    tables = {
        "metrics": {it: {"kind": "mean", "column": it} for it in names.values()},
        "hypotheses": {name: {"metric": it, "treatment": "offer"} for name, it in names.items()},
    }
    tables["hypotheses"]["H5"] = {"metric": "revenue", "treatment": "offer", "interaction": "member"}
    words = "1 shows a harm, 1 shows an interaction, 1 shows no clear effect and 1 shows no usable estimate"
    assert words in sections(pages.computed(rows, tables))["effects"]


def test_an_estimate_that_cannot_be_made_gives_its_reason():
    run = pages.computed(offers.customers().assign(spend=0.0))
    assert_all_say(run, "withheld", run.shown.effects["H1"].main.reason)
    assert "No estimate of offer vs control can be relied on" in sections(run)["effects"]


@pytest.mark.parametrize(
    ("north", "finding"), [(0, "No planned segment is shown to respond"), (6, "The effect differs between segments")]
)
def test_segments(north, finding):
    rows = offers.customers()
    rows["spend"] += north * (rows.group == "offer") * (rows.region == "north")
    run = pages.computed(rows, 'segments = { metric = "revenue", dimensions = ["region"] }')
    assert finding in sections(run)["segments"]


@pytest.mark.parametrize(
    ("slope", "finding", "better"),
    [
        (1, "Ranking by given beats a random order", "higher"),
        (1, "Ranking by given beats a random order", "lower"),
        (0, "No ranking is shown to beat", "higher"),
        (-1, "given does worse", "lower"),
    ],
)
def test_rankings(slope, finding, better):
    rows = offers.customers(2_000, effect=0)
    rows["spend"] += slope * (rows.group == "offer") * np.where(rows.history > 84, 8, -8)
    rows["spend"] *= 1 if better == "higher" else -1
    run = pages.computed(rows, f'metrics.revenue.better = "{better}"' + GIVEN_RANKING)
    assert finding in sections(run)["rankings"]
    assert ("send offer to the top 50% by given" in story.headline(run)) == (slope > 0)
    assert_all_say(run, "Targeting pays" if slope > 0 else "No policy is shown to beat", "pre-specified exploratory")
    assert_all_say(run, "shown to beat sending nothing")


def test_each_branch_of_the_winner_rule_has_its_own_sentence():
    assert set(audiences.BRANCHES) == set(get_args(Branch))
    assert len(set(audiences.BRANCHES.values())) == len(audiences.BRANCHES)


def test_every_design_has_its_place(run_of):
    found = sections(run_of("every design"))
    assert "the arms are out of balance" in found["gates"]
    expected = ["Capped at €40", "Lower is better", "per order", "At the 90% quantile", "guardrail", "precision"]
    assert [it for it in expected if it not in found["effects"]] == []
    expected = ["adjusted for imbalance", "Without the cap", "Among compliers", "descriptive"]
    assert [it for it in expected if it not in found["estimates"]] == []
    assert "Area exploratory" in found["segments"]
    assert "In the data’s region, “The North” is “north”." in found["segments"]
    assert "supplementary" in found["decision"]


def test_clusters_are_counted_and_named():
    run = pages.computed(designs.trial(assign=designs.by_store), 'design.cluster = "store"')
    assert "in whole clusters by store" in sections(run)["gates"]
    assert "Clusters expected" in sections(run)["gates"]


def test_the_flow_counts_each_exclusion_and_each_missing_outcome():
    rows = designs.trial()
    rows = rows.assign(spend=rows.spend.mask((rows.customer_id <= 100) & (rows.group == "offer")))
    tables = """
    design.block = "week"
    metrics.revenue.missing = "drop"
    exclusions = [{ name = "staff", when = { column = "store", is = 0 } }]"""
    found, staff = (
        pages.Page(page.render(pages.computed(rows, tables))).text,
        rows[rows.store == 0].group.value_counts(),
    )
    assert f"Excluded: staff {staff['control']} {staff['offer']} " in found
    assert f" 0 {rows[rows.store > 0].spend.isna().sum()} p < 0.0001 · flagged" in found
    assert "lost units unevenly" in found
    assert "within each week" in found


def test_an_earlier_look_stands_beside_the_last(tmp_path):
    rows = offers.customers(2_000, effect=0.0)
    project = Project(tmp_path, offers.PLAN + "[looks]\nunits = 2000\nat = [0.5, 1]", rows[:1_000]).recorded()
    project.save(rows)
    project.pytest("--record").passed()
    run = pages.recorded(project.record)
    assert_all_say(run, "This is look 2, the last", "Revision 1, look 1", "continue")


def test_a_release_and_a_certificate_show_no_size_that_the_record_withholds(run_of):
    run = run_of("audience")
    parts = [ReleasedSegment(name="hikers", treatment="ads", size=1_234), ReleasedSegment(name="rest", treatment="ads")]
    words = {"destination": "the ad server", "policy": "top", "scores_sha256": "0", "aggregate": "the top fifth"}
    release = Release(number=9, floor=50, segments=parts, merged={"rest": ["a", "b"]}, labels=[], **words)
    certificate = Certificate(release=9, flight="Second flight", ledger="f" * 64, effect=run.shown.effects["H1"].main)
    run = replace(run, contents=replace(run.contents, releases=[release], certificate=certificate))
    assert_all_say(run, "Release 9 holds an audience for the ad server, in 2 segments", "certified status")
    found = pages.Page(page.render(run))
    assert "hikers ads 1,234 rest merges a and b ads withheld for privacy" in found.text
    assert ("1,234", "release/9.json#/segments/0/size") in found.numbers
    assert "Second flight" in found.sections["card"]


def test_a_study_shows_only_the_sections_that_it_has(run_of):
    expected = ["header", "effects", "gates", "estimates", "calibration", "plan", "ledger", "manifest", "trace"]
    assert list(sections(run_of("minimal"))) == expected


def test_the_email_study_marks_what_was_settled_after_its_effects_were_known(run_of):
    found = sections(run_of("email"))
    marked = {name for name, text in found.items() if "rules set after effects were known" in text}
    assert marked == {"targeting", "rankings", "policies", "decision"}
    assert "results were known before the plan was locked" in found["header"]
    assert "optimistic" in found["rankings"]
    assert "“Suburban” is “Surburban”" in found["segments"]
    assert_all_say(run_of("email"), "+$0.77", "$0.49 to $1.05", "retrospective")


def test_the_audience_study_shows_its_truth_and_its_card(run_of):
    assert "truth +" in sections(run_of("audience"))["targeting"]
    assert_all_say(run_of("audience"), "The uplift ranking has")


@pytest.mark.parametrize("state", ["halted", "blind", "incomplete"])
def test_a_study_that_is_not_complete_says_so_and_shows_no_effect(run_of, state):
    run = replace(run_of("amended"), state=state)
    assert_all_say(run, state.capitalize(), "no effect is shown")
    files = {source.partition("#")[0] for _, source in pages.Page(page.render(run)).numbers}
    assert files <= {"gates.json", "lock.json", "ledger.jsonl", "manifest.json", "counted"}
    for sections in (run.contents.sections, run.contents.revised[0].sections):
        assert not any(f"{sections.effects['H1'].main.estimate:.2f}" in text for text in pages.renderings(run))


def test_a_halt_names_the_commitment(run_of):
    assert_all_say(run_of("halted"), "Halted", "arm sizes fit the planned")


def test_an_amendment_shows_both_results_and_that_the_conclusion_changed(run_of):
    run = run_of("amended")
    before = run.contents.revised[0].sections.effects["H1"].main.estimate
    assert_all_say(run, "The conclusion changed", "with effects seen", "Spend is a cost to us", f"{before:+.2f}")
    assert "rules set after effects were known" in sections(run)["effects"]


def test_a_superseded_record_says_so(tmp_path):
    project = Project(tmp_path, offers.PLAN, offers.customers(200))
    project.readout("lock").passed()
    last = project.ledger()[-1]["hash"]
    project.readout("lock", "--supersede", "--why", "The wrong file").passed()
    assert_all_say(pages.recorded(project.record), "The record was started again", "The wrong file", last[:12])


def test_a_partial_run_and_one_without_data_say_so(run_of):
    assert_all_say(replace(run_of("minimal"), left_out=2, recomputed=False), "incomplete", "not recomputed")


def test_a_rehearsal_is_labelled_everywhere_and_recommends_nothing(run_of):
    run = run_of("rehearsal")
    assert_all_say(run, "simulated data, not a result", "The chance of each decision", "Power")
    assert all("rehearsal" in text for name, text in sections(run).items() if name != "header")
    assert not any("Recommendation" in text for text in pages.renderings(run))
