"""A run that leaves anything out says so, and records no decision."""

import pytest

from fixtures import offers, records
from fixtures.project import Project

OWN = """
import os
import pytest

MARK = open("mark").read() if os.path.exists("mark") else ""


@pytest.mark.parametrize("case", [1, 2])
def test_cases(study, case):
    study.snapshot(f"case-{case}", study["H1"].estimate * case)


@pytest.mark.skipif(MARK == "skip", reason="")
@pytest.mark.xfail(MARK in ("xfail", "xpass"), reason="")
def test_marked():
    assert MARK != "xfail"
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("partial"), offers.PLAN, records.customers())
    project.write("test_own.py", OWN)
    project.readout("lock").passed()
    return project


@pytest.fixture
def own(original, tmp_path):
    return records.copy(original, tmp_path / "study")


@pytest.mark.parametrize(
    ("options", "mark"),
    [
        (["-k", "H1"], ""),
        (["--deselect", "test_own.py::test_cases[2]"], ""),
        (["--deselect", "plan.toml::H1's"], ""),
        (["plan.toml"], ""),
        (["test_own.py"], ""),
        (["plan.toml", "test_own.py::test_marked", "test_own.py::test_cases[1]"], ""),
        ([], "skip"),
        ([], "xfail"),
        ([], "xpass"),
    ],
    ids=str,
)
def test_a_partial_run_is_incomplete_and_records_no_decision(own, options, mark):
    own.write("mark", mark)
    ran = own.pytest("--record", *options).passed()
    assert "incomplete" in ran
    assert "ship offer" not in ran
    assert "decision" not in records.events(own)


def test_a_run_stopped_by_x_is_incomplete_and_the_next_whole_one_completes_it(own):
    own.write("other/test_other.py", "def test_fails(): assert False")
    assert "incomplete" in own.pytest("--record", "-x", "plan.toml", "other", "test_own.py").failed()
    assert "decision" not in records.events(own)
    assert "incomplete" not in own.pytest("--record", "--ignore=other").passed()
    assert records.events(own)[-1] == "decision"
    assert own.section("own/case-2") == pytest.approx(2 * own.estimates().estimate["H1"])


def test_recording_with_the_whole_study_deselected_is_refused(own):
    assert "nothing would be recorded" in own.pytest("--record", "-k", "nothing_of_this_name").failed()


def test_each_stage_can_be_recorded_in_turn(locked_targeting, targeted):
    steps = {
        "gates": ["lock", "gates"],
        "calibration": ["calibration"],
        "seal": ["seal"],
        "selection": ["selection"],
        "effects": ["effects"],
        "holdout": ["opening", "holdout"],
        "decision": ["decision"],
    }
    expected = []
    for stage, added in steps.items():
        locked_targeting.pytest("--record-through", stage).passed()
        expected += added
        assert records.events(locked_targeting) == expected
    assert records.results(locked_targeting) == records.results(targeted)


def test_a_stage_that_the_plan_lacks_is_refused_with_the_nearest(locked):
    assert 'Did you mean "effects"?' in locked.pytest("--record-through", "efects").failed()


def test_a_holdout_too_small_to_evaluate_is_refused_before_it_is_opened(tmp_path):
    plan = records.TARGETED.replace("folds = 2", "folds = 2\nholdout = { share = 0.02 }")
    project = Project(tmp_path, plan, records.customers())
    project.readout("lock").passed()
    assert "larger share" in project.pytest("--record").failed()
    assert records.events(project) == ["lock", "gates", "calibration"]
