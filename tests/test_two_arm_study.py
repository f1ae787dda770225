"""A stranger's experiment, through a study's whole life."""

import pytest
from scipy import stats

from fixtures import offers
from fixtures.project import Project


def test_a_plan_is_blind_then_recorded_then_verified(project):
    assert "Blind" in project.pytest().passed()
    project.recorded()
    before = {file: file.read_bytes() for file in project.record.iterdir() if file.suffix != ".html"}
    assert "ship" in project.pytest().passed()
    project.readout("verify").passed()
    assert {file: file.read_bytes() for file in before} == before


def test_equal_arms_and_slight_skew_give_scipys_welch_interval_within_a_hundredth_of_its_width(project):
    spend = offers.customers().groupby("group").spend
    expected = stats.ttest_ind(spend.get_group("offer"), spend.get_group("control"), equal_var=False)
    row = project.recorded().estimates().loc["H1"]
    assert row.method == "score-hull"
    lower, upper = expected.confidence_interval()
    assert [row.lower, row.upper] == pytest.approx([lower, upper], abs=(upper - lower) / 100)


def test_targeting_needs_no_more_than_its_table(tmp_path):
    project = Project(tmp_path, offers.PLAN + offers.TARGETING, offers.customers(2_000)).recorded()
    assert project.section("decision")["recommendation"]["treatments"] == {"offer": "send"}
    project.pytest().passed()
