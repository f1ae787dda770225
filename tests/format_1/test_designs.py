"""Small studies that release 0.1.0 recorded, which between them use each of its designs and estimators.

Each has simulated rows and says in its title what it is for. At commit 6c5de70, on the versions in its manifest, it was
locked with `readout lock` and recorded with `pytest --record`, in a git repository that was then dropped. So the
expected values are that release's. If one fails, mend the code and never the study: a user's record would fail too.
"""

import shutil
from pathlib import Path

import pytest

from fixtures import records
from fixtures.project import Project

FROZEN = Path(__file__).parent
CORRECTED = {"covariates": {"recomputes:segments": "flagged"}}
STUDIES = sorted(plan.parent.name for plan in FROZEN.glob("*/plan.toml"))


@pytest.mark.parametrize("name", STUDIES)
def test_it_recomputes_and_each_commitment_stands_as_recorded(tmp_path, name):
    project = Project(shutil.copytree(FROZEN / name, tmp_path / name))
    # `verify` runs none of a study's own tests, and the copy has no git history to check.
    outcomes = [it for it in project.section("commitments")["outcomes"] if not it["own"] and it["key"] != "history"]
    recorded = {it["key"]: it["status"] for it in outcomes}

    found = records.verified(project, "--recompute")

    assert [it for it in found["commitments"] if it["status"] == "broken"] == []
    assert found["ok"]
    assert found["recomputed"]
    assert {key: found[key]["status"] for key in recorded} == recorded | CORRECTED.get(name, {})


def test_an_interaction_test_that_a_one_armed_level_took_away_is_named_as_corrected(tmp_path):
    ran = Project(shutil.copytree(FROZEN / "covariates", tmp_path / "study")).pytest().passed()
    assert '"one-arm-segment"' in ran
    assert "df: 3 → 2" in ran


def test_a_method_that_fails_a_newer_check_keeps_its_numbers_and_is_flagged(tmp_path):
    project = Project(shutil.copytree(FROZEN / "corrected" / "thin_control", tmp_path / "study"))
    before = project.estimates()
    assert "a policy for 50%: with no true gain, its interval lies above zero" in project.pytest().passed()
    found = records.verified(project, "--recompute")
    assert (found["ok"], found["promotion-calibrated"]["status"]) == (True, "flagged")
    assert project.estimates().equals(before)


def test_a_record_with_totals_that_were_a_hair_short_names_its_correction_and_shows_both_values(tmp_path):
    """By count of orders.csv, 42 of 60 reach 9.99 under the offer and 11 of 60 in control. 0.1.0 found 40 and 10."""
    project = Project(shutil.copytree(FROZEN / "corrected" / "event_sums", tmp_path / "study"))
    ran = project.pytest().passed()
    assert all(text in ran for text in ("flagged", '"event-sums"', f"H1.estimate: 0.5 → {31 / 60:.10f}"))
    assert "repeated-events" not in ran
