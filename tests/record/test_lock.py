"""The lock covers meaning, and nothing else."""

import pytest

from fixtures import offers, records
from fixtures.project import Project

A_TEST = """
import pytest
import helper


@pytest.mark.clause("1.1")
class TestIt:
    def test_it(self): pass
"""
COMPANIONS = {
    "plan.md": "# Plan\n\n1.1 Revenue is the metric.\n",
    "test_metric.py": A_TEST,
    "conftest.py": "\n",
    "helper.py": "\n",
    "loading/__init__.py": "\n",
    "loading/rows.py": "from pathlib import Path\nQUERY = Path('queries') / 'rows.sql'\n",
    "queries/rows.sql": "select 1\n",
}


@pytest.fixture(scope="module")
def with_code(tmp_path_factory):
    plan = offers.PLAN.replace('path = "customers.csv"', 'function = "loading.rows:load"')
    project = Project(tmp_path_factory.mktemp("code"), plan)
    for name, text in COMPANIONS.items():
        project.write(name, text)
    project.readout("lock").passed()
    return project


def test_the_lock_covers_the_prose_the_tests_and_the_code_and_sql_that_the_plan_names(with_code, tmp_path):
    project = records.copy(with_code, tmp_path / "copy")
    for name, text in COMPANIONS.items():
        project.write(name, text + "one_more_word\n")
    ran = project.readout("verify", "--no-recompute").failed()
    assert [name for name in COMPANIONS if f"{name} was changed" not in ran] == []


def test_a_comment_a_reordered_key_a_spelled_out_default_and_line_ends_are_no_change(with_code, tmp_path):
    project = records.copy(with_code, tmp_path / "copy")
    project.edit(
        "plan.toml", 'title = "Spring offer"\nseed = 7', 'seed = 7  # lucky\nalpha = 0.05\ntitle = "Spring offer"'
    )
    for name, text in COMPANIONS.items():
        (project.folder / name).write_bytes(text.replace("\n", "\r\n").encode())
    assert records.verified(project, "--no-recompute")["locked"]["status"] == "kept"


def test_the_order_of_arms_is_a_change(locked):
    locked.edit("plan.toml", "control = 1, offer = 1", "offer = 1, control = 1")
    assert 'design.arms: ["control", "offer"] → ["offer", "control"]' in locked.readout("verify").failed()


def test_the_lock_covers_a_query_and_an_unset_address_is_absent_data(tmp_path):
    source = 'engine = "sql"\nconnection = "READOUT_UNSET_ADDRESS"\nquery = "units.sql"'
    project = Project(tmp_path, offers.PLAN.replace('path = "customers.csv"', source))
    project.write("units.sql", "select 1")
    project.readout("lock").passed()
    assert records.verified(project)["recomputed"] is False
    project.write("units.sql", "select 2")
    assert "units.sql was changed" in project.readout("verify").failed()


def test_a_clause_that_no_test_claims_stops_the_lock(project):
    project.write("plan.md", "1.1 Revenue is the metric.\n")
    assert "No test claims clause 1.1" in project.readout("lock").failed()


def test_a_record_may_lie_outside_the_plans_folder_but_serves_one_plan(tmp_path):
    plan = offers.PLAN.replace("seed = 7", 'seed = 7\nrecord = "../records"')
    first, second = (Project(tmp_path / name, plan, records.customers()) for name in "ab")
    first.recorded()
    before = (tmp_path / "records" / "ledger.jsonl").read_bytes()
    for command in (["lock"], ["amend", "--why", "x"], ["lock", "--supersede", "--why", "x"], ["verify"]):
        assert "found that of ../a/plan.toml" in second.readout(*command).failed()
    assert (tmp_path / "records" / "ledger.jsonl").read_bytes() == before
    first.folder.rename(tmp_path / "moved")
    Project(tmp_path / "moved").readout("verify").passed()


@pytest.mark.parametrize("record", [".", "..", "notes"])
def test_a_folder_of_other_files_is_never_taken_for_the_record(project, record):
    project.write("notes/mine.txt", "Mine.")
    project.edit("plan.toml", "seed = 7", f'seed = 7\nrecord = "{record}"')
    before = set(project.folder.parent.rglob("*"))
    project.pytest().failed()
    assert "`record` in plan.toml" in project.readout("lock").failed()
    project.readout("lock", "--supersede", "--why", "x").failed()
    assert {it for it in set(project.folder.parent.rglob("*")) ^ before if it.name != ".writing"} == set()


def test_two_studies_may_each_have_a_module_of_the_same_name(tmp_path):
    from readout.plan.code import resolve

    for name in "ab":
        project = Project(tmp_path / name)
        project.write("loader.py", "from its_helper import NAME\n")
        project.write("its_helper.py", f"NAME = {name!r}\n")
    assert [resolve("loader:NAME", tmp_path / name) for name in "ab"] == ["a", "b"]
