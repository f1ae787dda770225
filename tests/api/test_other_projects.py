"""The installed plugin, in projects that have concerns of their own."""

import re

import pytest

from fixtures import offers, records
from fixtures.project import Project

TESTS = """
import sys

def test_nothing_heavy_is_imported():
    heavy = {"numpy", "scipy", "pandas", "sklearn", "statsmodels", "duckdb", "pyarrow", "narwhals", "pydantic"}
    assert not heavy & set(sys.modules)

def test_a_failure():
    assert 1 == 2
"""


def test_the_plugin_imports_no_scientific_library_and_changes_nothing(tmp_path):
    project = Project(tmp_path)
    project.write("test_other.py", TESTS)
    project.write("deploy/plan.toml", 'steps = ["build"]')
    before = set(tmp_path.rglob("*"))
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    runs = [project.run("pytest", "-q", "-p", "no:cacheprovider", *it, **alone) for it in ([], ["-p", "readout"])]
    without, with_plugin = (re.sub(r" in \d.*", "", run.output) for run in runs)
    assert with_plugin == without
    assert "1 failed, 1 passed" in with_plugin
    assert set(tmp_path.rglob("*")) == before
    assert "--record" in project.run("pytest", "-p", "readout", "--help", **alone)


def with_own_flag(project, folder, action, expected):
    project.write(
        f"{folder}/conftest.py",
        f"def pytest_addoption(parser):\n    parser.addoption('--record', default=None, {action})\n",
    )
    test = f"def test_it(request):\n    assert request.config.getoption('--record') in ({expected!r}, None)\n"
    project.write(f"{folder}/test_other.py", test + "    print('recording', request.config.getoption('--record'))\n")


@pytest.mark.parametrize("folder", [".", "tests", "services/api"])
@pytest.mark.parametrize(
    ("action", "given", "value"),
    [
        ("action='store_true'", ["--record"], True),
        ("action='store'", ["--record=all"], "all"),
        ("action='store'", ["--record", "all"], "all"),
    ],
)
def test_a_project_keeps_its_own_record_option(tmp_path, folder, action, given, value):
    project = Project(tmp_path)
    with_own_flag(project, folder, action, value)
    assert f"recording {value}" in project.pytest("-s", folder, *given).passed()
    assert "1 passed" in project.pytest().passed()


def test_beside_a_projects_own_record_option_a_study_is_recorded_by_the_longer_one(tmp_path):
    root, study = Project(tmp_path), Project(tmp_path / "study", offers.PLAN, records.customers())
    with_own_flag(root, ".", "action='store_true'", True)
    study.readout("lock").passed()
    assert "pytest --record-through decision" in root.pytest("--record").passed()
    assert records.events(study) == ["lock"]
    root.pytest("--help").passed()
    assert "Recommendation: " in root.pytest("--record-through", "decision").passed()


def test_a_conftest_that_pytest_finds_late_does_not_take_the_flag_from_a_study(tmp_path):
    root, study = Project(tmp_path), Project(tmp_path / "study", offers.PLAN, records.customers())
    with_own_flag(root, "services/api", "action='store_true'", True)
    study.readout("lock").passed()
    assert "Blind" in root.pytest().passed()
    assert "Recommendation: " in root.pytest("--record").passed()


@pytest.mark.parametrize(
    "content",
    [b"", b"[broken", b"\xff\xfe\x00binary", b'format = 1\ntitle = "Q3"\n[metrics]\ncpu = 1\n[design]\nzones = 3\n'],
)
def test_another_tools_plan_toml_is_left_alone(tmp_path, content):
    project = Project(tmp_path)
    project.write("deploy/test_deploy.py", "def test_it(): pass\n")
    (tmp_path / "deploy" / "plan.toml").write_bytes(content)
    assert "1 passed" in project.pytest().passed()
    assert not (tmp_path / "deploy" / "snapshots").exists()


def test_a_plan_with_a_fault_is_not_taken_for_another_tools(project):
    project.edit("plan.toml", "[hypotheses.H1]", "[hypotheses.H1")
    assert "plan.toml" in project.pytest().failed()


def test_a_study_leaves_the_hosts_garbage_collector_alone(project):
    script = """
import gc, pytest

def state():
    return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), list(gc.callbacks)

before, calls = state(), []
for name in ("disable", "freeze", "set_threshold"):
    def spy(*arguments, real=getattr(gc, name)):
        calls.append(sys._getframe(1).f_globals["__name__"])
        return real(*arguments)
    setattr(gc, name, spy)

assert pytest.main(["--record", "-p", "no:hypothesispytest"]) == 0
import readout
readout.Study().summary()
assert state() == before
assert not [name for name in calls if name.startswith("readout")], calls
"""
    project.readout("lock").passed()
    project.run("python", "-c", "import sys" + script).passed()
