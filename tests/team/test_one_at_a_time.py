"""A run of many studies holds the data of one. An engine's folder of working files lasts as long as its data does."""

import pytest

from fixtures import offers
from fixtures.project import Project

NAMES = ("a", "b", "c")
OWN_TEST = """
import tempfile
from pathlib import Path


def test_no_other_study_is_loaded(study):
    assert len(study.estimates())
    assert len(list(Path(tempfile.gettempdir()).glob("readout-*"))) == 1
"""
VERIFY = """
import gc, os, tempfile
from readout.cli import main

gc.disable()  # or a chance collection could pass the test
try:
    main()
finally:
    print(len(os.listdir(tempfile.gettempdir())), "loaded")
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root = Project(tmp_path_factory.mktemp("studies"))
    for seed, name in enumerate(NAMES):
        project = Project(root.folder / name, offers.PLAN, offers.customers(300, 3, seed))
        project.write(f"test_{name}.py", OWN_TEST)
        project.readout("lock").passed()
    return root, root.pytest("--record")


def test_pytest_records_each_study_and_then_lets_its_data_go(recorded):
    root, ran = recorded
    assert ran.passed().output.count("Recommendation:") == len(NAMES)
    assert [Project(root.folder / name).ledger()[-1]["stage"] for name in NAMES] == ["decision"] * len(NAMES)


@pytest.mark.parametrize("arguments", [["-n", "2"], ["--continue-on-collection-errors"], ["a", "b/test_b.py", "c"]])
def test_a_plan_with_a_mistake_fails_the_run_and_hides_no_other_study(tmp_path, arguments):
    for seed, name in enumerate(NAMES):
        Project(tmp_path / name, offers.PLAN, offers.customers(300, 3, seed))
    faulty = Project(tmp_path / "b", f"sede = 1\n{offers.PLAN}")
    faulty.write("test_b.py", "def test_that_needs_no_plan():\n    assert 1 + 1 == 2\n")
    ran = Project(tmp_path).pytest(*arguments).failed()
    assert ran.code == pytest.ExitCode.TESTS_FAILED
    assert "sede" in ran
    assert ran.output.count("= Spring offer =") == 2


def test_verify_lets_the_data_of_each_study_go(recorded, tmp_path):
    ran = recorded[0].run("python", "-c", VERIFY, "verify", TMPDIR=str(tmp_path)).passed()
    assert "3 verified with the data" in ran
    assert ran.output.splitlines()[-1] in ("0 loaded", "1 loaded")
