"""Small studies of simulated rows that release 0.2.0 recorded, which between them use what it added.

Each says in its title what it is for, and was recorded in a git repository that was then dropped. released/ is the
audience study's store of members. If one fails, mend the code and never the study: a user's record would fail too.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from fixtures import records
from fixtures.project import Project
from readout import Study
from readout.record.draws import DRAWN

FROZEN = Path(__file__).parent / "release_0_2"
each_study = pytest.mark.parametrize("name", ["after_a_look", "audience", "churn", "factorial", "online"])


@pytest.fixture
def copy(tmp_path):
    return lambda name: Project(shutil.copytree(FROZEN / name, tmp_path / name))


@each_study
def test_it_recomputes_with_each_commitment_as_recorded_and_stays_as_it_is(copy, name):
    project = copy(name)
    before = records.results(project)
    # `verify` runs none of a study's own tests, and the copy has no git history to check.
    outcomes = [it for it in project.section("commitments")["outcomes"] if not it["own"] and it["key"] != "history"]

    found = records.verified(project, "--recompute")

    assert (found["ok"], found["recomputed"], found["last_hash"]) == (True, True, project.ledger()[-1]["hash"])
    assert [found[it["key"]]["status"] for it in outcomes] == [it["status"] for it in outcomes]
    project.pytest().passed()
    assert records.results(project) == before


@each_study
def test_its_effects_and_segments_recompute_to_seven_digits(copy, name):
    records.assert_recomputed_exactly(copy(name))


@each_study
def test_python_gives_the_recorded_table(copy, name):
    project, columns = copy(name), ["estimate", "lower", "upper"]
    found, recorded = Study(project.folder).estimates(), project.estimates()
    pd.testing.assert_frame_equal(found[columns], recorded[columns])


def test_a_later_release_of_the_audience_keeps_its_opt_outs_and_its_slice(copy):
    project = copy("audience")
    shutil.copytree(FROZEN / "released", project.record / ".released")
    project.readout("release", "--to", "the mailer", "--data", "new.csv", "--approver", "the owner").passed()
    first, second = project.section("release/1"), project.section("release/2")
    assert second["held_back"] == first["held_back"] > 0
    assert second["segments"] == first["segments"]
    sent = pd.read_csv(project.record / ".released" / "2" / "audience.csv").customer_id
    assert len(sent) > 0
    assert not sent.isin(pd.read_csv(project.folder / "opt_outs.csv").customer_id).any()


def test_the_recorded_draw_still_refuses_swapped_arms(copy):
    project = copy("factorial")
    rows = pd.read_csv(project.folder / "customers.csv")
    project.save(rows.assign(group=rows.group.replace({"offer": "reminder", "reminder": "offer"})))
    project.readout("amend", "--why", "Exported again.").passed()
    project.pytest("--record").failed()
    assert records.verified(project)[DRAWN]["status"] == "broken"
