"""Ways to a better result once one has been seen. Each is flagged, and an honest study that looks alike is not."""

import shutil

import numpy as np
import pandas as pd
import pytest

from fixtures import offers, pages, records
from fixtures.project import Project

OTHER_METRIC = ('column = "spend"', 'column = "history"')
DECOY = offers.PLAN.replace(*OTHER_METRIC)


def flags(project):
    found = records.verified(project)
    assert found["ok"]
    return {it["key"]: it["note"] for it in found["commitments"] if it["status"] == "flagged"}


def told(project):
    """readout.md, and the words of the page."""
    page = pages.Page((project.record / "readout.html").read_text(encoding="utf-8"))
    return (project.record / "readout.md").read_text(encoding="utf-8"), page.text


def locked_and_recorded(root, *studies):
    for study in studies:
        study.readout("lock").passed()
    root.commit("Lock")
    for study in studies:
        study.pytest("--record").passed()
    root.commit("Record")


@pytest.fixture(scope="module")
def first_try(tmp_path_factory):
    root = Project(tmp_path_factory.mktemp("repository"))
    locked_and_recorded(root, Project(root.folder / "first", offers.PLAN, offers.customers()))
    return root


@pytest.fixture
def root(first_try, tmp_path):
    return records.copy(first_try, tmp_path / "repository")


def _into_another_record(root):
    study = Project(root.folder / "first")
    shutil.rmtree(study.record)
    study.edit("plan.toml", "seed = 7", 'seed = 7\nrecord = "record"')
    study.record = study.folder / "record"
    return study


def _resaved_and_read_without_ids(root):
    study = _into_another_record(root)
    study.edit("plan.toml", 'unit = "customer_id"', "")
    study.save(ROWS[::-1], "customers.csv")
    return study


def _moved(root):
    shutil.rmtree(root.folder / "first" / "snapshots")
    return Project((root.folder / "first").rename(root.folder / "second"))


def _beside_it(rows, plan=offers.PLAN):
    return lambda root: Project(root.folder / "second", plan, rows)


def _on_a_branch_without_it(root):
    root.run("git", "checkout", "-q", "-b", "again", "HEAD~").passed()
    root.run("git", "checkout", "-q", "--orphan", "fresh").passed()
    return _moved(root)


ROWS = offers.customers()
AGAIN = {
    "in another record": _into_another_record,
    "in a moved folder": _moved,
    "on another branch": _on_a_branch_without_it,
    "re-saved, under other names": _beside_it(
        ROWS[::-1].rename(columns={"group": "arm"}), offers.PLAN.replace('"group"', '"arm"')
    ),
    "without a third of the units": _beside_it(ROWS[ROWS.region != "west"]),
    "re-saved in place, without their ids": _resaved_and_read_without_ids,
    "without their ids": _beside_it(ROWS, offers.PLAN.replace('unit = "customer_id"', "")),
}


@pytest.mark.parametrize("again", AGAIN.values(), ids=AGAIN)
def test_a_new_study_of_the_same_units_names_the_ledger_that_saw_them(root, again):
    study = again(root)
    study.edit("plan.toml", *OTHER_METRIC)
    locked_and_recorded(root, study)
    assert list(flags(study)) == ["first"]
    assert all("the ledger in first/snapshots/ at commit" in text for text in told(study))


def test_a_plan_that_is_amended_after_another_study_saw_its_units_is_flagged(tmp_path):
    root = Project(tmp_path)
    scout, study = (Project(tmp_path / name, offers.PLAN, ROWS) for name in ("scout", "study"))
    study.readout("lock").passed()
    locked_and_recorded(root, scout)
    assert flags(study) == {}
    study.edit("plan.toml", *OTHER_METRIC)
    study.readout("amend", "--why", "A better metric.").passed()
    assert list(flags(study)) == ["first"]


def test_other_experiments_on_the_same_people_and_plans_locked_together_raise_no_flag(root):
    fresh = offers.customers(seed=1)
    studies = [Project(root.folder / name, offers.PLAN, fresh) for name in ("second", "third")]
    studies[1].edit("plan.toml", *OTHER_METRIC)
    locked_and_recorded(root, *studies)
    assert [flags(it) for it in (Project(root.folder / "first"), *studies)] == [{}, {}, {}]


def test_a_sibling_that_saw_effects_is_named_once_it_is_deleted(tmp_path):
    root = Project(tmp_path)
    loser, winner = (Project(tmp_path / name, plan, ROWS) for name, plan in {"a": DECOY, "b": offers.PLAN}.items())
    locked_and_recorded(root, loser, winner)
    root.run("git", "mv", "a", "moved").passed()
    root.commit("Move")
    assert flags(winner) == {}
    shutil.rmtree(tmp_path / "moved")
    root.commit("Delete")
    assert "was then deleted" in flags(winner)["first"]


def test_a_later_study_that_is_deleted_leaves_the_first_unflagged(root):
    locked_and_recorded(root, Project(root.folder / "second", DECOY, ROWS))
    shutil.rmtree(root.folder / "second")
    root.commit("Delete")
    assert flags(Project(root.folder / "first")) == {}


@pytest.mark.parametrize(("column", "run"), [("spend", "gates"), ("spend", None), ("region", "gates")])
def test_a_new_record_names_the_ledger_whose_gates_compared_its_outcome(tmp_path, column, run):
    root, study = Project(tmp_path), Project(tmp_path / "first", f'{DECOY}[gates]\nbalance = ["{column}"]', ROWS)
    study.readout("lock").passed()
    if run:
        study.pytest("--record-through", run).passed()
    root.commit("Decoy")
    study.write("plan.toml", offers.PLAN)
    # Recorded gates are known by their units, wherever the data now lies.
    study = _moved(root) if run else _into_another_record(root)
    study.readout("lock").passed()
    assert ("may have shown an outcome" in flags(study).get("first", "")) == (column == "spend")


LIVE = (
    offers.PLAN.replace("[design]", 'assigned_at = "at"\n[design]')
    + """
[events.orders]
path = "orders.csv"
time = "t"
columns.spend = { take = "sum", of = "amount", days = 2 }
[looks]
units = 700
at = [0.3, 1]
"""
)
START = pd.Timestamp("2026-03-01")


def export(project, day, change=lambda orders: orders):
    """A tenth of the orders reach the export only a week after they were placed."""
    rng = np.random.default_rng(0)
    rows = ROWS.drop(columns="spend").assign(at=START + pd.to_timedelta(ROWS.index * 15, "min"))
    orders = rows[["customer_id", "group"]].iloc[rng.integers(0, 1_000, 4_000)].reset_index(drop=True)
    orders["t"] = START + pd.to_timedelta(rng.integers(0, 14 * 1_440, 4_000), "min")
    orders["amount"] = rng.gamma(2, 10, 4_000).round(2)
    arrived, end = orders.t + pd.to_timedelta(7 * (orders.index % 10 == 0), "D"), START + pd.Timedelta(days=day)
    project.save(rows[rows["at"] < end])
    project.save(change(orders[arrived < end]), "orders.csv")
    return orders[(orders.t < end) & (arrived >= end) & orders.customer_id.isin(rows.customer_id[rows["at"] < end])]


@pytest.fixture(scope="module")
def first_look(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("looks"), LIVE)
    late = export(project, 5)
    return project.recorded(), late


def _early(orders):
    return orders.index[
        (orders.t < START + pd.Timedelta(days=4)) & (orders.customer_id < 400) & (orders.index % 10 > 0)
    ]


EDITS = {
    "larger control orders deleted": lambda it: it.drop(
        it.loc[_early(it)].query("group == 'control' and amount > 30").index
    ),
    "one deleted": lambda it: it.drop(_early(it)[0]),
    "one changed by a cent": lambda it: it.assign(amount=it.amount + 0.01 * (it.index == _early(it)[0])),
    "one moved to another unit": lambda it: it.assign(customer_id=it.customer_id + (it.index == _early(it)[0])),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_events_that_change_between_looks_are_flagged(first_look, tmp_path, edit):
    project = records.copy(first_look[0], tmp_path / "study")
    export(project, 14, edit)
    project.pytest("--record").passed()
    assert "[events.orders] has changed or lost" in flags(project)["continued"]


def test_late_events_are_counted_and_raise_no_flag(first_look, tmp_path):
    project = records.copy(first_look[0], tmp_path / "study")
    export(project, 14, lambda orders: orders[::-1])
    ran = project.pytest("--record").passed()
    assert flags(project) == {}
    (details,) = (it["details"] for it in project.ledger() if it["event"] == "look")
    assert details == {"late_events": len(first_look[1]), "unchecked": 0}
    assert f"Late events for the time of the look before: {len(first_look[1])}." in ran


@pytest.mark.parametrize(
    ("shown", "metric", "seen"),
    [
        ('[gates]\nbalance = ["spend"]', "spend", "effects"),
        ('[gates]\nbalance = ["spend"]', "copy", "effects"),
        ('[gates]\nbalance = ["large"]\n[derived.large.when]\ncolumn = "spend"\nabove = 25', "spend", "effects"),
        ('[[exclusions]]\nname = "large"\nwhen = { column = "spend", above = 35 }', "spend", "effects"),
        ('adjust = ["spend"]', "spend", "effects"),
        ('[gates]\nbalance = ["region"]', "spend", "gates"),
    ],
)
def test_what_was_seen_follows_the_columns(tmp_path, shown, metric, seen):
    project = Project(tmp_path, DECOY + shown, ROWS.assign(copy=ROWS.spend))
    project.readout("lock").passed()
    project.pytest("--record-through", "gates").passed()
    project.write("plan.toml", DECOY)
    assert "Seen by now: gates." in project.readout("amend", "--why", "Tidied.").passed()
    project.write("plan.toml", offers.PLAN.replace('"spend"', f'"{metric}"'))
    assert f"Seen by now: {seen}." in project.readout("amend", "--why", "The real metric.").passed()
    assert ("unamended" in flags(project)) == (seen == "effects")


NO_SPEND = '[[exclusions]]\nname = "none"\nwhen = { column = "spend", missing = true }'


@pytest.mark.parametrize(
    ("plan", "seen"),
    [
        (DECOY + '[gates]\nbalance = ["spend"]', "effects"),
        (DECOY + NO_SPEND, "effects"),
        (offers.PLAN + NO_SPEND, "nothing"),
    ],
    ids=["balance", "exclusion", "an exclusion that a blind run withholds"],
)
def test_gates_that_were_never_recorded_may_have_been_seen(tmp_path, plan, seen):
    project = Project(tmp_path, plan, ROWS)
    project.readout("lock").passed()
    project.write("plan.toml", offers.PLAN)
    assert f"Seen by now: {seen}." in project.readout("amend", "--why", "The real metric.").passed()
    for text in (flags(project).get("unamended", ""), *told(project)):
        assert ("may have been seen by arm" in text) == (seen == "effects")
        assert "effects seen" not in text


THREE = (
    offers.PLAN
    + """
[metrics.conversion]
kind = "proportion"
column = "bought"
[hypotheses.H2]
metric = "conversion"
treatment = "offer"
[segments]
metric = "revenue"
dimensions = ["region"]
"""
)
ADDED = (
    '[hypotheses.H3]\nmetric = "revenue"\ntreatment = "offer"\nadjust = ["history", "region"]\nalternative = "better"\n'
)


def post_hoc(project):
    marked = project.estimates().post_hoc.dropna()
    return {name.split(".")[name.startswith("arm.")]: how for name, how in marked.items()}


def test_each_estimate_is_marked_by_when_its_own_rule_was_fixed(tmp_path):
    def amended(plan):
        project.write("plan.toml", plan)
        project.readout("amend", "--why", "A reviewer asked.").passed()
        project.pytest("--record").passed()
        return post_hoc(project)

    project = Project(tmp_path, THREE.replace("seed = 7", "seed = 6"), ROWS)
    project.readout("lock").passed()
    assert amended(THREE) == {}
    assert amended(THREE + ADDED) == {"H3": "added by amendment 2"}
    markdown, page = told(project)
    assert [line.split()[1] for line in markdown.splitlines() if "post hoc" in line] == ["H3"]
    assert "3 planned" not in page
    assert "3 comparisons, 1 of them post hoc" in page
    assert "rules set after effects were known" not in page
    # The change is there whole, however long.
    assert all(
        'alternative = "better"' in text and "…" not in text for text in (project.ledger()[-6]["changes"][0], markdown)
    )

    lower = THREE.replace('column = "bought"', 'column = "bought"\nbetter = "lower"')
    assert amended(lower) == dict.fromkeys(["H2", "conversion"], "changed by amendment 3")
    assert amended(THREE.replace('treatment = "offer"\n[seg', 'treatment = "offer"\nfamily = "none"\n[seg')).keys() == {
        "H1",
        "H2",
    }
    assert amended(THREE) == {}


def test_a_new_start_keeps_the_marks(recorded):
    recorded.write("plan.toml", offers.PLAN + ADDED)
    recorded.readout("amend", "--why", "One more.").passed()
    recorded.readout("lock", "--supersede", "--why", "Tidied.").passed()
    recorded.pytest("--record").passed()
    assert post_hoc(recorded) == {"H3": "added by amendment 1 of a superseded ledger"}


LOADER = 'import pandas\ndef load():\n    return pandas.read_csv("customers.csv")'


@pytest.mark.parametrize(
    ("source", "harmless", "harmful"),
    [
        (
            'path = "customers.csv"',
            ("plan.toml", '"customers.csv"', '"./customers.csv"'),
            ("plan.toml", "[design]", f'missing_values = ["{ROWS.spend.max()}"]\n[design]'),
        ),
        (
            'function = "loader:load"',
            ("loader.py", "import pandas", "import os, pandas"),
            ("loader.py", '.csv")', '.csv").assign(spend=lambda it: it.history)'),
        ),
    ],
    ids=["keys", "code"],
)
def test_a_source_that_is_read_otherwise_marks_the_estimates_whose_columns_moved(tmp_path, source, harmless, harmful):
    plan = THREE.replace('path = "customers.csv"', source).replace('"spend"', '"spend"\nmissing = "drop"')
    project = Project(tmp_path, plan.partition("[segments]")[0], ROWS)
    project.write("loader.py", LOADER)
    project.recorded()
    for edit, marked in ((harmless, []), (harmful, ["H1", "revenue"])):
        project.edit(*edit)
        project.readout("amend", "--why", "The source changed.").passed()
        project.pytest("--record-through", "effects").passed()
        assert post_hoc(project) == dict.fromkeys(marked, "changed by amendment 2")


def test_a_lock_that_is_squashed_into_its_results_is_flagged_in_every_rendering(root, tmp_path):
    study = Project(root.folder / "first")
    root.run("git", "checkout", "-q", "--orphan", "squashed").passed()
    root.commit("Lock and record")
    assert list(flags(study)) == ["history", "rendering"]
    study.readout("report").passed()
    assert all("the lock has no commit before its results" in text for text in told(study))
    assert list(flags(study)) == ["history"]
    root.commit("Report")
    root.run("git", "clone", "-q", "--depth=1", root.folder.as_uri(), tmp_path / "shallow").passed()
    shallow = Project(tmp_path / "shallow" / "first")
    shallow.pytest().passed()
    assert (flags(shallow), shallow.run("git", "status", "--porcelain").output) == ({}, "")


def test_git_that_cannot_read_the_repository_fails_the_check_and_a_hook_does_not_hide_it(root, tmp_path):
    study = Project(root.folder / "first")
    hook = {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/index"}
    assert (
        "not checked"
        not in study.run("readout", "verify", "--no-recompute", "-v", **hook).passed().output.split("Gates")[0]
    )
    entries = study.ledger()
    entries[0]["time"] = "2001-01-01T00:00:00Z"
    records.rechain(study, entries)
    assert "rewritten or cut short" in study.run("readout", "verify", "--no-recompute", **hook).failed()
    foreign = study.run(
        "readout", "verify", "--no-recompute", GIT_TEST_ASSUME_DIFFERENT_OWNER="1", GIT_CONFIG_GLOBAL="/dev/null"
    )
    assert "safe.directory" in foreign.failed()
    (root.folder / ".git" / "HEAD").write_text("damaged")
    assert "a repository that git can read" in study.pytest().failed()
