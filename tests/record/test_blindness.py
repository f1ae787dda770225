"""Before `--record`, no effect and no outcome by arm leaves readout."""

import re

import pytest

from fixtures import offers, records
from fixtures.project import Project

PRYING = """
import pandas as pd


def test_effect(study): print(study["H1"])
def test_effects(study): print(study.effects)
def test_table(study): print(study.estimates())
def test_rows(study): print(study.rows())
def test_variant(study): print(study.variant(plan={"seed": 1}).effects)
def test_snapshot(study): study.snapshot("mine", 1)


def test_locals(study):
    means = pd.read_csv("customers.csv").groupby("group").spend.mean().to_dict()
    assert study.gates.units == 0
"""
A_CRASH = """
from readout.workflow import computation


def calibration(units, fractions):
    import pandas as pd

    means = pd.read_csv("customers.csv").groupby("group").spend.mean().to_dict()
    raise ZeroDivisionError


computation.calibration = calibration
"""


def leaks(project, ran):
    """Each number in the output, or in any file that the run made, that is an arm's mean or the effect."""
    means = records.customers().groupby("group").spend.mean()
    secrets = [*means, means["offer"] - means["control"]]
    made = [it for it in project.folder.rglob("*") if it.is_file() and it.name != "customers.csv"]
    text = "\n".join([ran.output, *(re.sub(r"(?s)<(style|svg).*?</\1>", "", it.read_text()) for it in made)])
    text = re.sub(r'time="[\d.]+"|[\d.]+s\b|\d+\.\d+\.\d+|"python": .*|timestamp="[^"]+"', "", text)
    numbers = set(re.findall(r"\d+\.\d+", text))
    return [it for it in numbers if any(abs(float(it) - secret) < 0.006 for secret in secrets)]


def test_the_search_for_leaks_finds_the_effect_of_a_recorded_study(recorded):
    assert leaks(recorded, recorded.readout("report"))


@pytest.mark.parametrize("state", ["unlocked", "locked", "frozen"])
def test_a_blind_run_leaks_nothing_through_any_output(tmp_path, state):
    project = Project(tmp_path, offers.PLAN, records.customers())
    project.write("test_prying.py", PRYING)
    if state != "unlocked":
        project.readout("lock").passed()
    recording = ["--record-through", "calibration"] if state == "frozen" else []
    ran = project.pytest(
        "-vv", "-l", "-rA", "--full-trace", "--junitxml=out.xml", "-o", "junit_logging=all", *recording
    )
    assert "1 failed" in ran
    assert len(re.findall(r"test_prying.py::\w+ NOT YET DUE", ran.output)) == 6
    assert leaks(project, ran) == []


def test_a_crash_inside_readout_shows_no_locals(tmp_path):
    project = Project(tmp_path, offers.PLAN, records.customers())
    project.write("conftest.py", A_CRASH)
    project.write("test_crash.py", "def test_it(study): study.calibration")
    ran = project.pytest("-l", "--junitxml=out.xml")
    assert ran.code == 1
    assert "ZeroDivisionError" in ran
    assert leaks(project, ran) == []


def test_an_unfinished_sample_is_not_yet_due_but_its_faults_halt(tmp_path):
    rows = records.customers()
    project = Project(tmp_path, offers.PLAN + "[gates]\nrows = 1_000\n", rows)
    project.readout("lock").passed()
    assert "not yet due: so far: 400 rows" in project.pytest("-rs").passed()
    project.save(rows[(rows.group == "offer") | (rows.index % 4 == 0)])
    assert "arm sizes fit" in project.pytest().failed()
    assert records.events(project) == ["lock"]


def test_a_run_after_an_amendment_is_blind_to_the_new_results(recorded):
    rows = records.customers()
    rows.loc[rows.group == "offer", "spend"] += 70
    recorded.save(rows)
    amended = recorded.readout("amend", "--why", "Late orders.").passed()
    ran = recorded.pytest("-v").passed()
    assert "Blind" in ran
    new = f"{recorded.section('earlier/revision-1-look-1/decision')['options'][0]['effect']['estimate'] + 70:.3g}"
    assert new not in amended.output + ran.output + (recorded.record / "readout.md").read_text()
    assert new in recorded.pytest("--record").passed()


def test_a_test_that_expects_another_error_of_a_blind_result_is_not_yet_due(project):
    project.write(
        "test_ids.py",
        "import pytest, readout\n"
        "def test_no_such_id(study):\n"
        "    with pytest.raises(readout.ReadoutError, match='no estimate'):\n"
        "        study['H9']\n",
    )
    assert "test_no_such_id NOT YET DUE" in project.pytest("-v").passed()
