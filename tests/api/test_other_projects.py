"""The installed plugin, in a project that has no study."""

import re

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
