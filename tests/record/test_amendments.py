"""Amendments, looks and starting again."""

import shutil

import pandas as pd
import pytest

from fixtures import offers, public_data, records
from fixtures.project import Project
from readout.record.contents import Contents
from readout.record.store import Record

EMAIL = """\
format = 1
title = "E-mail"
seed = 1
data = { path = "hillstrom.csv" }
columns.zip_code.levels = ["Urban", "Suburban", "Rural"]
metrics.revenue = { kind = "mean", column = "spend" }
hypotheses.H1 = { metric = "revenue", treatment = "Mens E-Mail", method = "welch" }

[design]
arm = "segment"
control = "No E-Mail"
allocation = { "No E-Mail" = 1, "Mens E-Mail" = 1, "Womens E-Mail" = 1 }
"""
LOOKS = offers.PLAN + "[looks]\nunits = 800\nat = [0.5, 1]\n"


def test_the_Surburban_deviation_halts_is_amended_and_passes(tmp_path):
    project = Project(tmp_path, EMAIL)
    shutil.copy(public_data.find("hillstrom.csv"), tmp_path)
    project.readout("lock").passed()
    assert '"Surburban" in 28,776 rows' in project.pytest("--record").failed()
    assert records.events(project) == ["lock", "halt"]
    assert "other levels in 28,776 rows" in (project.record / "readout.md").read_text()

    project.edit("plan.toml", '"Suburban"', '"Surburban"')
    project.readout("amend", "--why", "The file spells it so.").passed()
    amendment = project.ledger()[-1]
    assert amendment["seen"] == "gates"
    assert amendment["changes"] == [
        'columns.zip_code.levels: ["Urban", "Suburban", "Rural"] → ["Urban", "Surburban", "Rural"]'
    ]

    project.pytest("--record").passed()
    # The figures that the plan's author published.
    assert list(project.estimates().loc["H1", ["estimate", "lower", "upper"]]) == pytest.approx(
        [0.7698, 0.4851, 1.0545], abs=5e-5
    )
    assert records.verified(project, "--no-recompute")["unamended"]["status"] == "kept"


def test_a_restated_file_keeps_both_results_and_says_that_the_conclusion_changed(recorded):
    first, rows = records.results(recorded), records.customers()
    rows.loc[rows.group == "offer", "spend"] -= 3
    recorded.save(rows)
    assert 'column "spend" changed' in recorded.readout("amend", "--why", "Late refunds.").passed()
    recorded.pytest("--record").passed()
    now = records.results(recorded)
    assert {name: now[f"earlier/revision-1-look-1/{name}"] for name in first} == first

    contents = Contents.of(Record(recorded.record))
    [earlier] = contents.revised
    assert earlier.sections.figures()["H1"].estimate - contents.sections.figures()["H1"].estimate == pytest.approx(3)
    found = records.verified(recorded)
    assert found["recommendation"]["verdict"] == "do not ship"
    assert [(it["recommendation"]["verdict"], it["conclusion_changed"]) for it in found["earlier"]] == [("ship", True)]
    assert found["unamended"]["note"] == "with the effects seen, amendment 1: Late refunds."
    assert "conclusion changed" in (recorded.record / "readout.md").read_text(encoding="utf-8")


def test_evaluating_the_holdout_again_takes_an_amendment_and_stays_marked(targeted):
    targeted.edit("plan.toml", "folds = 2", "folds = 3")
    targeted.readout("amend", "--why", "More folds.").passed()
    targeted.pytest("--record").passed()
    found = records.verified(targeted, "--no-recompute")
    assert found["opened-once"]["note"] == "it was evaluated again, with the holdout seen: More folds."
    assert found["earlier"][0]["conclusion_changed"] is False
    targeted.readout("lock", "--supersede", "--why", "A clean sheet.").passed()
    assert targeted.ledger()[0]["seen"] == "holdout"


@pytest.mark.parametrize(("stage", "seen"), [("seal", "gates"), ("selection", "training"), ("effects", "holdout")])
def test_what_had_been_seen_comes_from_the_ledger(locked_targeting, stage, seen):
    locked_targeting.pytest("--record-through", stage).passed()
    locked_targeting.edit("plan.toml", "folds = 2", "folds = 3")
    assert f"Seen by now: {seen}" in locked_targeting.readout("amend", "--why", "More folds.").passed()


def test_an_amendment_needs_a_lock_a_reason_and_something_to_amend(project, locked):
    assert "not locked" in project.readout("amend", "--why", "x").failed()
    assert "--why TEXT" in locked.readout("amend", "--why", " ").failed()
    assert "Nothing differs" in locked.readout("amend", "--why", "x").failed()


def test_superseding_names_the_old_ledger_and_loses_nothing(recorded):
    last = recorded.ledger()[-1]["hash"]
    recorded.write("snapshots/empty.txt", "")
    before = records.files(recorded)
    before.pop("readout.md")
    recorded.edit("plan.toml", "seed = 7", "seed = 7\nalpha = 0.1")
    recorded.readout("lock", "--supersede", "--why", "Again.").passed()
    [entry] = recorded.ledger()
    assert (entry["supersedes"], entry["seen"]) == (last, "effects")
    assert last[:8] in (recorded.record / "readout.md").read_text(encoding="utf-8")
    assert {name: records.files(recorded)[f"superseded/1/{name}"] for name in before} == before
    recorded.pytest("--record").passed()
    assert records.verified(recorded)["unamended"]["note"] == "with the effects seen, locked again: Again."


@pytest.fixture(scope="module")
def first_look(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("looks"), LOOKS, offers.customers(800, effect=0)[:400]).recorded()


@pytest.fixture
def looked(first_look, tmp_path):
    project = records.copy(first_look, tmp_path / "study")
    project.save(offers.customers(800, effect=0))
    return project


def test_grown_data_is_blind_until_its_look_is_recorded(looked):
    before = records.files(looked)
    assert "Blind" in looked.pytest().passed()
    assert records.files(looked) == before
    looked.pytest("--record").passed()
    assert records.verified(looked)["continued"]["status"] == "kept"


def test_an_amendment_does_not_forget_a_look(looked):
    looked.edit("plan.toml", "Spring offer", "Spring")
    looked.readout("amend", "--why", "A shorter title.").passed()
    looked.pytest("--record").passed()
    assert looked.section("effects")["look"]["shares"] == [0.5, 1]


def test_a_look_whose_old_rows_changed_is_flagged(looked):
    rows = pd.read_csv(looked.folder / "customers.csv")
    rows.loc[3, "spend"] += 1
    looked.save(rows)
    assert 'look 2 were restated or reordered: [data] column "spend" changed' in looked.pytest("--record").passed()


def test_data_that_changed_without_growing_is_no_new_look(looked):
    looked.save(offers.customers(800, effect=0)[400:])
    ran = looked.pytest("--record").failed()
    assert "not the data that was recorded" in ran
    assert "H1.estimate" not in ran
