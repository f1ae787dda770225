"""Upkeep raises no flag, and nothing else passes for upkeep."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from fixtures import offers, records
from fixtures.project import Project

FROZEN = Path(__file__).parents[1] / "format_1"
PLAN = offers.PLAN.replace('path = "customers.csv"', 'function = "warehouse:customers"') + (
    '[[exclusions]]\nname = "big"\nwhen = { column = "history", at_least = 300 }\n'
)
WAREHOUSE = """\
import pandas as pd
def customers( ):
  '''The export.
  One row each.'''
  return pd.read_csv( 'customers.csv',
     dtype = {'customer_id':str} )  #ids are text
"""
OWN = """\
import pytest
@pytest.mark.clause('1.1')
def test_the_median(study):
    study.snapshot('median',study.rows().spend.quantile(.5))
def test_the_size(study): assert study.gates.units>100
"""
LOOKS = offers.PLAN + "[looks]\nunits = 800\nat = [0.5, 0.75, 1]\n"
UPGRADE = """
from importlib import metadata

installed = metadata.version
metadata.version = lambda name: "99.0" if name == "scipy" else installed(name)

from readout.record import manifest

manifest.versions.cache_clear()
manifest.this_environment.cache_clear()
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("upkeep"), PLAN, records.customers())
    project.write("warehouse.py", WAREHOUSE)
    project.write("test_own.py", OWN)
    project.write("plan.md", "1.1 The median is\nrecorded.\n")
    project.readout("lock").passed()
    project.commit("Lock")
    project.pytest("--record").passed()
    project.commit("Record")
    return project


@pytest.fixture
def study(original, tmp_path):
    return records.copy(original, tmp_path / "study")


def amend(project, *options):
    project.readout("amend", "--why", "Upkeep.").passed()
    return project.pytest(*options or ["--record"]).passed()


def supersede(project):
    project.readout("lock", "--supersede", "--why", "Upkeep.").passed()
    return project.pytest("--record").passed()


def standing(project):
    """Whether each amendment and new start is maintenance, and the flags, which the record must hold too."""
    found = records.verified(project, "--no-recompute")
    flags = {it["key"] for it in found["commitments"] if it["status"] == "flagged"}
    assert found["state"] == "complete"
    assert flags <= {it["key"] for it in project.section("commitments")["outcomes"] if it["status"] == "flagged"}
    return [it["maintenance"] for it in found["amendments"]], flags


def assert_flagged(project):
    kinds, flags = standing(project)
    assert not all(kinds)
    assert "unamended" in flags


def shift(project, by=0.01):
    project.save(records.customers().assign(spend=lambda it: it.spend + by * (it.group == "offer")))


def test_a_formatter_changes_nothing(study):
    before = records.files(study)
    assert "2 files reformatted" in study.run("ruff", "format", "--no-cache", "warehouse.py", "test_own.py").passed()
    study.write("plan.md", "1.1 The median is recorded.\n\n")
    assert "  flagged  " not in study.pytest().passed()
    assert records.files(study) == before
    assert standing(study) == ([], set())


def test_another_word_for_the_units_changes_no_conclusion_about_a_subgroup(project):
    project.write("plan.toml", offers.PLAN + 'where = { column = "region", is = "north" }\n')
    project.recorded().edit("plan.toml", "seed = 7", 'seed = 7\ndisplay.unit = "shopper"')
    assert "ship offer to shoppers whose region is north" in amend(project)
    assert standing(project) == ([True], set())
    assert [it["conclusion_changed"] for it in records.verified(project, "--no-recompute")["earlier"]] == [False]


def test_the_layout_of_sql_is_no_change_but_that_of_its_text_is(project):
    project.write("rows.sql", "select * from customers where region<>'far north'")
    project.write("test_own.py", "QUERY = 'rows.sql'\n")
    project.readout("lock").passed()
    project.write("rows.sql", "select *\nfrom customers\nwhere region <> 'far north'\n")
    project.readout("verify", "--no-recompute").passed()
    project.edit("rows.sql", "far north", "far  north")
    assert "rows.sql was changed" in project.readout("verify", "--no-recompute").failed()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("plan.toml", "Spring offer", "The spring offer"),
        ("plan.toml", 'name = "big"', 'name = "big spenders"'),
        ("plan.toml", 'column = "spend"', 'column = "spend"\nmoney = true\n[display]\nunit = "customer"'),
        ("warehouse.py", "pd.read_csv( 'customers.csv',", "pd.read_table('customers.csv', sep=',',"),
        ("test_own.py", "quantile(.5)", "median()"),
    ],
)
def test_a_label_or_code_with_the_same_results_is_maintenance_even_in_one_commit(study, name, old, new):
    study.edit(name, old, new)
    ran = amend(study)
    study.commit("Upkeep and its results")
    assert standing(study) == ([True], set())
    assert "  flagged  " not in ran
    assert "Upkeep." not in ran
    opening, _, rest = (study.record / "readout.md").read_text(encoding="utf-8").partition("## Maintenance")
    assert ("Upkeep." in opening, "Upkeep." in rest) == (False, True)


def test_until_it_is_recorded_maintenance_is_not_yet_due(study):
    study.edit("plan.toml", "Spring offer", "Spring")
    assert "maintenance" in study.readout("amend", "--why", "Upkeep.").passed()
    assert records.verified(study)["unamended"]["status"] == "not yet due"


def test_a_library_upgrade_is_maintenance_and_each_recording_keeps_its_environment(targeted):
    targeted.write("../conftest.py", UPGRADE)
    amend(targeted, "--record", "--confcutdir=..")
    assert standing(targeted) == ([True], set())
    manifest = targeted.section("manifest")
    [earlier] = manifest["earlier"].values()
    assert manifest["versions"]["scipy"] == "99.0" != earlier["versions"]["scipy"]


def test_a_record_of_the_first_release_takes_maintenance(tmp_path):
    project = Project(shutil.copytree(FROZEN / "simple", tmp_path / "study"))
    project.readout("report").passed()  # in this release's words
    _, flags = standing(project)
    amend(project)
    assert standing(project) == ([True], flags)


def test_a_supersede_that_changes_nothing_is_maintenance(study):
    assert "Upkeep." not in supersede(study)
    study.commit()
    assert standing(study) == ([True], set())


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("plan.toml", "seed = 7", "seed = 7\nalpha = 0.049"),
        ("warehouse.py", ":str} )", ":str}).eval('spend = spend + 0.001')"),
        ("test_own.py", "quantile(.5)", "quantile(.6)"),
        ("test_own.py", "'median'", "'middle'"),
        ("test_own.py", "def test_the_size", "def the_size"),
        ("test_own.py", "def test_the_size", "def test_more(): pass\ndef test_the_size"),
    ],
    ids=["choice", "result", "snapshot", "renamed snapshot", "removed test", "added test"],
)
def test_a_choice_or_code_that_changes_what_is_recorded_is_flagged(study, name, old, new):
    study.edit(name, old, new)
    assert "with the effects seen, amendment 1: Upkeep." in amend(study)
    assert_flagged(study)


def test_code_is_not_maintenance_if_a_commitment_changes_its_status(study):
    def flag(audit):
        next(it for it in audit["outcomes"] if it["key"].endswith("test_the_size"))["status"] = "flagged"

    shutil.rmtree(study.folder / ".git")
    records.change_json(study, "commitments", flag)
    records.rechain(study)
    study.edit("test_own.py", ">100", ">10")
    amend(study)
    assert_flagged(study)


def test_a_learner_that_changes_a_result_is_flagged_though_the_conclusion_stands(tmp_path):
    plan = records.TARGETED.replace("sklearn.linear_model:LinearRegression", "models:Model")
    project = Project(tmp_path, plan, records.customers())
    project.write("models.py", "from sklearn.linear_model import LinearRegression as Model\n")
    project.recorded().edit("models.py", "LinearRegression", "Ridge")
    assert "The conclusion did not change" in amend(project)
    assert standing(project) == ([False], {"unamended", "opened-once"})


def test_data_that_changes_after_an_empty_amendment_is_flagged(study):
    study.readout("amend", "--why", "Upkeep.").passed()
    shift(study)
    study.pytest("--record").passed()
    assert_flagged(study)


def test_an_upgrade_that_changes_the_conclusion_is_flagged(recorded):
    recorded.write("snapshots/decision.json", (recorded.record / "decision.json").read_text().replace("ship", "send"))
    records.change_json(recorded, "manifest", lambda it: it["versions"].update(scipy="1.0.0"))
    records.rechain(recorded)
    assert "The conclusion changed" in amend(recorded)
    assert_flagged(recorded)


def test_another_source_is_maintenance_only_if_recorded_digests_show_the_same_data(recorded, locked):
    for project in (recorded, locked):
        (project.folder / "customers.csv").rename(project.folder / "export.csv")
        project.edit("plan.toml", "customers.csv", "export.csv")
        amend(project)
    assert (standing(recorded), standing(locked)) == (([True], set()), ([False], set()))


def test_a_supersede_does_not_clear_the_flag_of_an_amendment(study):
    study.edit("plan.toml", "seed = 7", "seed = 7\nalpha = 0.1")
    amend(study)
    for _ in range(2):
        supersede(study)
        assert_flagged(study)


def test_a_supersede_on_other_data_is_flagged(study):
    shift(study)
    supersede(study)
    assert_flagged(study)


def test_maintenance_does_not_clear_the_flag_of_a_lock_that_was_committed_with_its_results(recorded):
    recorded.commit("Lock and results")
    for command in (["lock", "--supersede"], ["amend"]):
        recorded.readout(*command, "--why", "Upkeep.").passed()
        recorded.commit()
        recorded.pytest("--record").passed()
        recorded.commit()
        kinds, flags = standing(recorded)
        assert (all(kinds), flags) == (True, {"history"})


def test_other_data_that_was_recorded_part_way_and_then_undone_is_flagged(study):
    shift(study)
    amend(study, "--record-through", "effects")
    shift(study, 0)
    amend(study)
    assert standing(study)[0] == [False, False]


def test_another_snapshot_that_was_recorded_part_way_and_then_undone_is_flagged(study):
    study.edit("test_own.py", "quantile(.5)", "quantile(.6)")
    amend(study, "--record", "-k", "median")
    study.edit("test_own.py", "quantile(.6)", "quantile(.5)")
    amend(study)
    assert_flagged(study)


@pytest.fixture(scope="module")
def first_look(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("looks"), LOOKS, offers.customers(800, effect=0)[:400]).recorded()


def test_a_label_between_looks_is_maintenance(first_look, tmp_path):
    project = records.copy(first_look, tmp_path / "study")
    project.edit("plan.toml", "Spring offer", "Spring")
    project.save(offers.customers(800, effect=0))
    amend(project)
    assert standing(project) == ([True], set())


def test_a_look_that_was_recorded_part_way_and_then_restated_is_flagged(first_look, tmp_path):
    project, rows = records.copy(first_look, tmp_path / "study"), offers.customers(800, effect=0)[:600]
    project.save(rows)
    project.pytest("--record-through", "effects").passed()
    project.save(rows.assign(spend=rows.spend + (rows.index >= 400) * (rows.group == "offer")))
    amend(project)
    assert_flagged(project)


def test_a_release_and_a_certificate_stay_in_force_across_maintenance_and_not_across_a_deviation(tmp_path):
    plan = records.TARGETED.replace('"history", "region"', '"history"') + (
        '[targeting.policies]\nbest = { rule = "top", k = 50 }\n'
        '[targeting.card]\nstatus = "pilot"\nseeds = 20\n'
        '[targeting.audience]\npolicy = "best"\n'
    )
    rows = offers.customers(2000, effect=0)
    rows["spend"] += (rows.group == "offer") * 0.1 * rows.history
    project = Project(tmp_path / "study", plan, rows).recorded()
    project.readout("release", "--to", "mailer").passed()
    members = pd.read_csv(project.record / ".released/1/audience.csv").customer_id
    flown = offers.customers(len(members), effect=10, seed=1).assign(customer_id=members)
    certify = ("certify", "--flight", Project(tmp_path / "flight", offers.PLAN, flown).recorded().folder)

    project.edit("plan.toml", "Spring offer", "Spring")
    amend(project)
    project.readout(*certify).passed()

    assert "has certified status" in amend(project)
    assert "certified already" in project.readout(*certify).failed()
    assert "standing: certified" in project.readout("release", "--to", "mailer").passed()

    project.edit("plan.toml", "folds = 2", "folds = 3")
    assert "has pilot status" in amend(project)
    assert "changed with the holdout seen" in project.readout(*certify).failed()
