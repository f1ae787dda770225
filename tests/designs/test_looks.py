"""Interim looks, on data that grows."""

import pytest
from scipy import stats

from fixtures import designs, offers
from fixtures.project import Project

PLANNED = "\n[looks]\nunits = 2_000\nat = [0.5, 1]\n"


def verdict(project):
    return project.section("decision")["recommendation"]["verdict"]


def test_each_look_is_due_in_turn_and_kept_in_the_ledger(tmp_path):
    rows = offers.customers(2_000, effect=0.0)
    # Welch's limits are symmetric, so the boundary can be read from their width.
    project = Project(tmp_path, offers.PLAN + 'method = "welch"\n' + PLANNED, rows[:600])
    project.readout("lock").passed()
    assert "600 of 1,000" in project.pytest("-rs").passed()
    project.save(rows[:1_000])
    project.pytest("--record").passed()
    first = project.estimates().loc["H1"]
    assert verdict(project) == "continue"

    project.save(rows[:1_500])
    assert "1,500 of 2,000" in project.pytest("-rs").passed()
    project.pytest("--record").failed()
    assert project.estimates().loc["H1"].equals(first)

    project.save(rows)
    project.pytest("--record").passed()
    last = project.estimates().loc["H1"]
    assert verdict(project) == "do not ship"
    assert [entry["look"] for entry in project.ledger() if entry.get("stage") == "decision"] == [1, 2]
    assert (project.record / "earlier" / "revision-1-look-1" / "effects.json").is_file()
    project.readout("verify").passed()
    # Lan and DeMets' O'Brien-Fleming boundaries for two equal looks at a two-sided 5% are 2.963 and 1.969.
    for look, boundary in ((first, 2.963), (last, 1.969)):
        z = stats.norm.isf(stats.t.sf((look.upper - look.lower) / 2 / look.se, look.df))
        assert z == pytest.approx(boundary, abs=0.002)


def test_a_study_that_stopped_early_is_closed_to_more_data(tmp_path):
    rows = offers.customers(2_000)
    project = Project(tmp_path, offers.PLAN + PLANNED, rows[:1_000]).recorded()
    assert verdict(project) == "ship"
    project.save(rows)
    assert "had 1,000 rows and has 2,000" in project.pytest("--record").failed()


def test_an_anytime_plan_may_look_at_any_size(tmp_path):
    rows = offers.customers(900, effect=0.0)
    project = Project(tmp_path, offers.PLAN + '\n[looks]\nmethod = "anytime"\nunits = 2_000\n', rows[:317]).recorded()
    project.save(rows)
    project.pytest("--record").passed()
    assert project.section("effects")["look"]["shares"] == [317 / 2_000, 900 / 2_000]


def test_an_anytime_interval_is_about_half_as_wide_again_at_the_planned_sample(run):
    fixed, anytime = (run(designs.trial(), it)["H1"] for it in ("", 'looks = { method = "anytime", units = 2_000 }'))
    assert (anytime.upper - anytime.lower) / (fixed.upper - fixed.lower) == pytest.approx(1.5, abs=0.1)
    assert anytime.p_value is None


def test_a_clear_harm_stops_at_an_interim_look(run):
    study = run(designs.trial(effect=-3), "looks = { units = 4_000, at = [0.5, 1] }")
    assert study.decision.recommendation.verdict == "do not ship"
