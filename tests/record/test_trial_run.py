"""A lock tries the study's own tests on simulated data, and names those that cannot run."""

import re

import pytest

from fixtures import offers, shop
from fixtures.project import Project
from fixtures.rehearsals import ANALYSES, plan_with
from readout.power.trial_study import trial_runner
from readout.results.estimates import Estimate

SEGMENTED = offers.PLAN + '\n[segments]\nmetric = "revenue"\ndimensions = ["region"]\n'
HEAD = "import pandas as pd\nimport pytest\nimport readout\n\n"
# By test: its arguments, its body, and how the report of it begins.
BROKEN = {
    "estimate": ("study", 'study["H9"]', 'ReadoutError: There is no estimate "H9"'),
    "dimension": ("study", 'study["segment.offer.regoin.a"]', "ReadoutError: There is no estimate"),
    "effect": ("study", 'study.effects["H9"]', "KeyError: 'H9'"),
    "row_of_estimates": ("study", 'study.estimates().loc["H9"]', "KeyError: 'H9'"),
    "column": ("study", 'study.rows()["history"]', "KeyError: 'history'"),
    "grouping": ("study", 'study.rows().groupby("history")', "KeyError: 'history'"),
    "attribute": ("study", 'study["H1"].pvalue', "AttributeError"),
    "name": ("study", "np.mean([1])", "NameError: name 'np' is not defined"),
    "call": ("study", "study.gates()", "TypeError"),
    "truth": ("study", "assert study.rows().spend > 0", "ValueError: The truth value"),
    "stage": ("study", "study.holdout", "ReadoutError: This plan has no holdout stage"),
    "fixture": ("stduy", "pass", 'FixtureLookupError: there is no fixture "stduy"'),
    "snapshot_name": ("study", 'study.snapshot("A B", 1)', "ReadoutError: snapshot: expected lower-case"),
    "snapshot_value": ("snapshot", "assert object() == snapshot", 'ReadoutError: snapshot "'),
}
SOUND = {
    "assertion": ("study", 'assert study["H1"].estimate > 1e9'),
    "failure": ("study", 'pytest.fail("no")'),
    "no_error": ("study", 'with pytest.raises(readout.HaltError): study["H1"]'),
    "snapshots": ("study, snapshot", 'study.snapshot("all", study.summary()); assert study.flow() == snapshot'),
}
NEEDING_THE_REAL_STUDY = {
    "skip": ("study", 'pytest.skip("later")'),
    "level": ("study", 'study["segment.offer.region.north"]'),
    "group": ("study", 'study.rows().groupby("region").spend.mean()["north"]'),
    "sensitivity": ("study", 'study["H1.bounds.lower"]'),
    "guessed_type": ("study", "study.rows().region.mean()"),
    "first_failure": ("study", "study.gates.failed[0]"),
    "halt": ("study", "study.variant(study.rows().assign(customer_id=1)).summary()"),
    "file": ("", 'raise RuntimeError(pd.read_csv("customers.csv").spend.mean())'),
    "own_study": ("", 'raise RuntimeError(readout.Study(".").gates.units)'),
    "writing": ("", 'open("notes.txt", "w")'),
}


def module(tests):
    return HEAD + "".join(f"def test_{name}({it[0]}):\n    {it[1]}\n" for name, it in tests.items())


def reported(ran):
    return [line.strip() for line in ran.output.splitlines() if re.match(r"  \w+\.py", line)]


def files(project):
    return {file.relative_to(project.folder).as_posix() for file in project.folder.rglob("*")}


def test_a_study_with_no_tests_of_its_own_hears_nothing(project):
    assert "own tests" not in project.readout("lock").passed()


def test_each_test_that_cannot_run_is_named_with_its_line_and_error(tmp_path):
    project = Project(tmp_path, SEGMENTED)
    project.write("test_own.py", module(BROKEN))
    project.write("test_imports.py", "\nimport no_such_module\n")
    ran = project.readout("lock").passed()
    expected = ["test_imports.py, line 2: ModuleNotFoundError: No module named 'no_such_module'"]
    for at, (name, (_, _, error)) in enumerate(BROKEN.items()):
        expected.append(f"test_own.py::test_{name}, line {2 * at + (5 if name == 'fixture' else 6)}: {error}")
    assert [line[: len(start)] for line, start in zip(reported(ran), expected, strict=True)] == expected
    assert "readout amend --why TEXT" in ran


@pytest.mark.parametrize("data", [offers.customers(), None], ids=["with the data", "before it"])
def test_an_honest_study_gets_one_line_and_nothing_is_written(tmp_path, data):
    project = Project(tmp_path, SEGMENTED, data)
    project.write("test_own.py", module(SOUND | NEEDING_THE_REAL_STUDY))
    project.write("pytest.ini", "[pytest]\naddopts = -x -n 2 --junitxml=junit.xml --readout-record\n")
    before = files(project)
    # A forked command writes no bytecode whatever it does.
    ran = (project.readout("lock") if data is None else project.run("readout", "lock")).passed()
    assert "Tried 4 of the study's own tests on simulated data, and left 10 for the real study.\n" in ran
    assert reported(ran) == []
    assert {name for name in files(project) - before if not name.startswith("snapshots")} == set()
    assert len(project.ledger()) == 1


def test_following_the_advice_ends_the_report(project):
    project.write("conftest.py", "import pytest\n\n@pytest.fixture(scope='module')\ndef rows(study): ...\n")
    project.write("test_own.py", "def test_rows(rows): ...\n")
    (line,) = reported(project.readout("lock").passed())
    assert line.startswith("test_own.py::test_rows, line 1: Failed: ScopeMismatch")
    project.edit("conftest.py", "(scope='module')", "")
    ran = project.readout("amend", "--why", "The fixture had the wrong scope.").passed()
    assert "Tried 1 of the study's own tests on simulated data.\n" in ran


@pytest.mark.parametrize(
    ("conftest", "said"),
    [
        ("import no_such_module", "conftest.py, line 1: ModuleNotFoundError"),
        ("open('customers.csv')", "were not tried: a conftest.py needs the real data"),
    ],
)
def test_a_conftest_that_does_not_load_leaves_the_lock_standing(project, conftest, said):
    project.write("conftest.py", conftest)
    project.write("test_own.py", module(SOUND))
    assert said in project.readout("lock").passed()


@pytest.mark.parametrize(
    "plan",
    [
        pytest.param(shop.plan_text(), id="events"),
        pytest.param(offers.PLAN + offers.TARGETING, id="targeting"),
        pytest.param(offers.PLAN.replace("[design]", '[design]\ncluster = "store"\nblock = "town"'), id="clusters"),
        pytest.param(offers.PLAN.replace('path = "customers.csv"', 'engine = "sql"\ntable = "shop.units"'), id="sql"),
    ],
)
def test_a_plan_that_assumes_nothing_is_simulated_to_its_decision(tmp_path, plan):
    project = Project(tmp_path, plan)
    project.write("test_own.py", "def test_decision(study):\n    study.decision.verdikt\n")
    (line,) = reported(project.readout("lock").passed())
    assert "AttributeError: 'Decision' object has no attribute 'verdikt'" in line


def test_placeholders_give_every_kind_of_hypothesis_its_estimates(tmp_path):
    plan = plan_with('design.block = "region"\n' + ANALYSES)
    runner = trial_runner(plan, tmp_path)
    runner.pass_gates()
    effects = runner.result("effects")
    found = {name: effects[name].main for name in plan.hypotheses}
    found |= {"ratio": effects["H2"].hazard_ratio, "higher": effects["H6"].higher}
    assert [name for name, it in found.items() if not isinstance(it, Estimate)] == []


def test_a_plan_that_cannot_be_simulated_says_so(tmp_path):
    everyone = '[[exclusions]]\nname = "{0}"\nwhen = {{ column = "age", {0} = 18 }}\n'
    project = Project(tmp_path, offers.PLAN + everyone.format("below") + everyone.format("at_least"))
    project.write("test_own.py", module(SOUND))
    assert "The study's own tests were not tried: this plan could not be simulated." in project.readout("lock").passed()
