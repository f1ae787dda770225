"""The manual's shared file and plan, through a study's life."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from fixtures import offers
from fixtures.manual import ROOT, blocks
from fixtures.project import Project
from readout import Study
from readout.lifecycle import locking
from readout.workflow.runner import open_study

TEAM, PLAN = blocks(ROOT / "docs" / "team.md", "toml shared")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root, rng = Project(tmp_path_factory.mktemp("shared")), np.random.default_rng(0)
    orders = {"customer_id": rng.integers(1, 301, 900), "amount": rng.gamma(2, 5, 900).round(2)}
    root.write("team.toml", TEAM)
    root.write(
        "logs/orders.csv", pd.DataFrame(orders).assign(kind=rng.choice(["sale", "refund"], 900)).to_csv(index=False)
    )
    study = Project(root.folder / "offer", PLAN, offers.customers(300).drop(columns="spend"))
    locking.lock(open_study(study.folder))
    study.pytest("--record").passed()
    return root.folder


@pytest.fixture
def study(recorded, tmp_path):
    return Project(shutil.copytree(recorded, tmp_path / "team") / "offer")


def test_the_estimates_are_those_of_the_log_beside_the_shared_file(study):
    orders, units = pd.read_csv(study.folder / "../logs/orders.csv"), offers.customers(300)
    for name, values in {"H1": orders.amount, "G1": orders.kind == "refund"}.items():
        means = units.customer_id.map(values.groupby(orders.customer_id).sum()).fillna(0).groupby(units.group).mean()
        assert study.estimates().estimate[name] == pytest.approx(means["offer"] - means["control"])
    assert study.section("lock")["plan"]["hypotheses"]["G1"]["treatment"] == "offer"


def test_a_shared_column_does_not_take_the_place_of_the_files_own(study):
    shutil.rmtree(study.record)
    study.save(offers.customers(300))
    assert "without = { spend" in study.pytest().failed()
    study.edit("plan.toml", "[data]", 'without = { spend = "The export has its own" }\n[data]')
    study.pytest().passed()


def test_a_shared_guardrail_that_cannot_be_tested_flags_the_verdict(study):
    shutil.rmtree(study.record)
    study.write("../team.toml", TEAM + 'treatment = "coupon"\n')
    assert "goes without the shared G1" in study.recorded().pytest()


def test_a_locked_study_is_the_same_whatever_becomes_of_the_shared_file(study):
    before = Study(study.folder).plan.model_dump()
    for text in (TEAM.replace("0.2", "0.9"), "not = = TOML", 'extends = "team.toml"'):
        study.write("../team.toml", text)
        assert Study(study.folder).plan.model_dump() == before
    (study.folder / "../team.toml").unlink()
    study.pytest().passed()
    found = json.loads(study.readout("verify", "--json", "--recompute").passed().output)
    assert (found["state"], found["decision"]["guardrails"][0]["harm_margin"]) == ("complete", 0.2)


@pytest.mark.parametrize(
    "more", ["[hypotheses.G1]\nharm_margin = 0.5\n", '[segments]\nmetric = "late"\ndimensions = ["region"]\n']
)
def test_an_edit_to_its_own_plan_still_turns_it_red(study, more):
    study.write("../team.toml", TEAM + '[metrics.late]\nkind = "mean"\ncolumn = "bought"\n')
    study.write("plan.toml", PLAN + more)
    assert "not the one that was locked" in study.readout("verify", "--no-recompute").failed()


def test_an_amendment_takes_the_shared_file_as_it_is_and_shows_what_came_in(study):
    study.write("../team.toml", TEAM.replace("0.2", "0.9") + '[metrics.unused]\nkind = "mean"\ncolumn = "other"\n')
    study.readout("amend", "--why", "The team's new margin").passed()
    assert study.ledger()[-1]["changes"] == ["hypotheses.G1.harm_margin: 0.2 → 0.9"]
    study.write("../team.toml", TEAM)
    assert Study(study.folder).plan.hypotheses["G1"].harm_margin == 0.9


def test_a_new_owner_or_a_moved_shared_file_is_maintenance(study):
    (study.folder / "../team.toml").unlink()
    study.write("../growth.toml", TEAM.replace("Growth", "Retention"))
    study.edit("plan.toml", "../team.toml", "../growth.toml")
    locking.amend(open_study(study.folder, relocking=True), "Handed over")
    study.pytest("--record").passed()
    assert [it for it in study.section("commitments")["outcomes"] if it["status"] == "flagged"] == []
