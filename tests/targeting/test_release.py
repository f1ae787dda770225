"""`readout release` and `readout certify`, through the command line."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from fixtures import offers
from fixtures.project import Project
from readout.data import audience as audience_table
from readout.release import Request, releasing
from readout.workflow.runner import open_study

PLAN = (
    offers.PLAN
    + offers.TARGETING
    + """
[targeting.policies]
best = { rule = "top", k = 50 }

[targeting.card]
status = "pilot"
seeds = 20

[targeting.audience]
policy = "best"
"""
)
TO = ("release", "--to", "mailer")
MERGE = ("--by", "club", "--merge", "golf=golf_rural", "--merge", "golf=golf_urban")


def customers():
    """The offer's effect grows with history, so the top half is the 1,000 with the most. 17 of them are rural."""
    rows = offers.customers(2000, effect=0)
    rows["spend"] += (rows.group == "offer") * 0.1 * rows.history
    place = rows.history.rank(ascending=False, method="first")
    rows["club"] = np.select([place <= 17, place <= 140, place % 2 == 0], ["golf_rural", "golf_urban", "chess"], "judo")
    return rows.assign(opted_out=place.between(200, 210).astype(int), patchy=rows.club.where(place > 60))


def recorded_in(folder, plan, rows):
    project = Project(folder)
    project.write("plan.toml", plan)
    project.save(rows)
    return project.recorded()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return recorded_in(tmp_path_factory.mktemp("study"), PLAN.replace('"history", "region"', '"history"'), customers())


@pytest.fixture
def project(original, tmp_path):
    return Project(shutil.copytree(original.folder, tmp_path / "study"))


def files(project):
    return {path: path.read_bytes() for path in project.record.rglob("*") if path.is_file()}


def released(project, name="1/audience.csv"):
    return pd.read_csv(project.record / ".released" / name, dtype=str)


def test_a_stopped_release_says_why_and_writes_nothing(project):
    before = files(project)
    assert "no destination" in project.readout("release").failed()
    assert "some units have no segment" in project.readout(*TO, "--by", "patchy").failed()
    assert "no aggregate" in project.readout(*TO, "--policy", "nothing").failed()
    assert "fixed before assignment" in project.readout(*TO, "--by", "spend").failed()
    assert "held back is under" in project.readout(*TO, "--hold-back", "0.02").failed()
    small = project.readout(*TO, "--by", "club").failed()
    assert " ".join(MERGE[2:]) in small
    assert "17" not in small
    assert files(project) == before


def test_a_release_is_the_evaluated_ranking_logged_and_out_of_git_and_guards_the_next(project):
    project.readout(*TO, *MERGE).passed()
    history = customers().set_index("customer_id").history
    audience = released(project)
    assert history[audience.customer_id.astype(int)].tolist() == history.nlargest(1000).tolist()
    assert audience.segment.value_counts().to_dict() == {"chess": 430, "judo": 430, "golf": 140}
    assert [it["size"] for it in project.section("release/1")["segments"]] == [430, 140, 430]
    assert (project.ledger()[-1]["event"], project.ledger()[-1]["details"]["destination"]) == ("release", "mailer")
    project.commit()
    assert ".released" not in project.run("git", "ls-files")

    # Golf less its urban half would be the 17, and so would an audience that lacks a few.
    regrouped = ("--by", "club", "--merge", "chess=golf_rural")
    assert "Set against release 1" in project.readout(*TO, *regrouped).failed()
    assert "Set against release 1" in project.readout(*TO, *MERGE, "--suppress", "opted_out").failed()
    project.readout(*TO).passed()

    shutil.rmtree(project.record / ".released")
    project.readout("verify").passed()
    assert "the members of release 1" in project.readout(*TO).failed()


def test_a_few_suppressed_units_are_left_out_and_cannot_be_counted_from_the_record(project):
    assert "Suppressed: withheld" in project.readout(*TO, *MERGE, "--suppress", "opted_out").passed()
    assert len(released(project)) == 989
    assert not customers().set_index("customer_id").opted_out[released(project).customer_id.astype(int)].any()
    logged = project.section("release/1")
    assert not logged.keys() & {"units", "suppressed"}
    assert [it["name"] for it in logged["segments"] if "size" not in it] == ["golf"]


def test_ids_stay_intact_and_a_sandbox_model_needs_an_approver(tmp_path):
    rows = customers().assign(customer_id=lambda it: [f"+00{at}" for at in it.customer_id])
    rows.loc[rows.history.idxmin(), "customer_id"] = '=SUM(1,"2")'
    project = recorded_in(tmp_path, PLAN.replace('status = "pilot"', ""), rows)
    assert "--approver NAME" in project.readout(*TO).failed()
    assert "experimental" in project.readout(*TO, "--approver", "the media lead").passed()
    assert released(project).customer_id.isin(rows.customer_id).all()
    assert "not a CSV" in project.readout(*TO, "--policy", "everyone").passed()
    (file,) = (project.record / ".released" / "2").glob("audience.*")
    assert {json.loads(line)["customer_id"] for line in file.read_text().splitlines()} == set(rows.customer_id)


def test_only_a_second_flight_on_the_released_audience_that_shows_a_benefit_certifies(project, tmp_path):
    project.readout(*TO, "--hold-back", "0.2").passed()
    treated, control = (released(project, f"1/{it}.csv").customer_id.astype(int) for it in ("audience", "control"))
    assert len(treated) + len(control) == len({*treated, *control}) == 1000
    plan = offers.PLAN.replace("offer = 1", "offer = 4")

    def flight(name, effect):
        rows = pd.DataFrame(
            {"customer_id": [*treated, *control], "spend": np.random.default_rng(1).normal(20, 5, 1000)}
        )
        rows["group"] = np.where(rows.customer_id.isin(treated), "offer", "control")
        rows["spend"] += effect * (rows.group == "offer")
        return recorded_in(tmp_path / name, plan, rows)

    assert "outside the released audience" in project.readout("certify", "--flight", ".").failed()
    assert "no benefit" in project.readout("certify", "--flight", flight("harm", -3).folder).failed()
    good = flight("good", 10)
    good.edit("plan.toml", "seed = 7", "seed = 8")
    assert "does not verify" in project.readout("certify", "--flight", good.folder).failed()
    good.edit("plan.toml", "seed = 8", "seed = 7")
    project.readout("certify", "--flight", good.folder).passed()
    assert project.section("release/certificate")["ledger"] == good.ledger()[-1]["hash"]
    assert "standing: certified." in project.readout(*TO, "--hold-back", "0.2").passed()


def test_a_plan_with_no_ids_card_or_audience_releases_its_winner_by_row(tmp_path):
    plan = offers.PLAN.replace('unit = "customer_id"', "") + offers.TARGETING
    project = recorded_in(tmp_path, plan, offers.customers(effect=6))
    assert not (project.record / "card.json").exists()
    project.readout(*TO, "--by", "region").passed()
    audience = released(project)
    assert audience.row_position.astype(int).tolist() == list(range(1000))
    assert audience.segment.tolist() == offers.customers().region.tolist()


def test_a_later_release_keeps_out_those_suppressed_or_held_back_before_in_every_batch(project, monkeypatch):
    monkeypatch.setattr(audience_table, "BATCH_ROWS", 300)
    project.save(rows := customers().assign(opted_out=lambda it: (it.customer_id % 10 == 0).astype(int)))
    first, _ = releasing.release(open_study(project.folder), Request("mailer", suppress="opted_out", hold_back=0.2))
    assert len((project.record / ".released/1/members.json").read_text().splitlines()) >= 3
    control = released(project, "1/control.csv")
    assert (len(control), set(control.treatment)) == (first.held_back, {"control"})
    project.readout(*TO, "--policy", "everyone").passed()
    kept_out = {*control.customer_id, *rows.customer_id[rows.opted_out == 1].astype(str)}
    assert set(released(project, "2/audience.csv").customer_id) == set(rows.customer_id.astype(str)) - kept_out


def test_a_cluster_that_was_held_back_stays_so_with_its_units_that_no_release_had_chosen(tmp_path):
    rows = offers.customers(2000).assign(shop=lambda it: it.customer_id % 100)
    rows["group"] = np.where(rows.shop % 2, "offer", "control")
    plan = PLAN.replace("[design]", '[design]\ncluster = "shop"').replace(
        '[targeting.card]\nstatus = "pilot"\nseeds = 20', ""
    )
    project, shop = recorded_in(tmp_path, plan, rows), rows.set_index("customer_id").shop
    project.readout(*TO, "--hold-back", "0.3").passed()
    project.readout(*TO, "--policy", "everyone").passed()
    first, held, second, still = (
        shop[released(project, f"{it}.csv").customer_id.astype(int)]
        for it in ("1/audience", "1/control", "2/audience", "2/control")
    )
    assert not set(held) & {*first, *second}
    assert len(held) < len(still) == shop.isin(held).sum() == len(shop) - len(second)


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "found something else"), ('{"members": {"id": [1]}}', "found something else"), ('{"format": 2}', "format 2")],
)
def test_members_that_cannot_be_read_stop_a_release(project, content, message):
    project.write("snapshots/.released/1/members.json", content)
    assert message in project.readout(*TO).failed()


def test_a_segments_name_stays_text_in_a_spreadsheet(project):
    project.readout(*TO, *MERGE, "--merge", '@judo, "belts"=judo').passed()
    assert set(released(project).segment) == {"chess", "golf", '\'@judo, "belts"'}
