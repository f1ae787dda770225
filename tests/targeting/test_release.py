"""`readout release` and `readout certify`, through the command line."""

import hashlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fixtures import offers
from fixtures.project import Project
from readout.data import audience as audience_table
from readout.record.store import Record
from readout.release import earlier, store
from readout.results.sections import SECTION_TYPES
from tests.targeting.commands import Recorded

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


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Recorded(tmp_path_factory.mktemp("study"), PLAN.replace('"history", "region"', '"history"'), customers())


@pytest.fixture
def project(original, tmp_path):
    """The one study, put back after each test, so that its stages are recomputed only once."""
    shutil.copytree(original.folder, tmp_path / "before")
    yield original
    shutil.rmtree(original.folder)
    shutil.copytree(tmp_path / "before", original.folder)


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

    # Golf less its urban half would be the 17.
    regrouped = ("--by", "club", "--merge", "chess=golf_rural")
    assert "Set against release 1" in project.readout(*TO, *regrouped).failed()
    project.readout(*TO, "--hold-back", "0.5").passed()

    # A clone draws the first again. It cannot know whom the second held back.
    shutil.rmtree(project.record / ".released" / "1")
    assert "Set against release 1" in project.readout(*TO, *regrouped).failed()
    project.readout(*TO).passed()
    assert released(project, "3/audience.csv").equals(released(project, "2/audience.csv"))
    shutil.rmtree(project.record / ".released")
    Project(project.folder).readout("verify").passed()
    assert "the members of release 2" in project.readout(*TO).failed()


def test_a_clone_can_draw_the_audience_studys_releases_again_unless_the_model_is_another():
    record = Record(Path(__file__).parents[2] / "snapshots" / "audience")
    stages = {it: record.typed(f"{it}.json", SECTION_TYPES[it]) for it in ("selection", "holdout")}

    def determined():
        study = SimpleNamespace(as_recorded=stages.get)
        return [bool(earlier._determined(study, record, *it)) for it in store.logged(record).items()]

    assert set(determined()) == {True}
    stages["selection"] = stages["selection"].model_copy(update={"scores_sha256": "0" * 64})
    assert set(determined()) == {False}


def ids(project, name):
    return set(released(project, name).customer_id.astype(int))


def test_late_opt_outs_are_honoured_for_good_block_nothing_and_cannot_be_counted(project):
    rows, options = customers(), (*TO, *MERGE, "--hold-back", "0.4")
    project.readout(*options).passed()
    first, held = ids(project, "1/audience.csv"), ids(project, "1/control.csv")
    marked = set(rows.customer_id[rows.opted_out == 1])
    assert 0 < len(first & marked) < 50
    project.save(rows.assign(nobody=0))
    project.readout(*options, "--suppress", "opted_out", "--suppress", "nobody").passed()
    assert (ids(project, "2/audience.csv"), ids(project, "2/control.csv")) == (first - marked, held - marked)
    logged = project.section("release/2")
    assert not logged.keys() & {"units", "suppressed", "held_back"}
    assert not any("size" in it for it in logged["segments"])

    # So many leave golf that the rest are under the floor, and so many leave the slice that it is too.
    golf = first & set(rows.customer_id[rows.club.str.startswith("golf")])
    leaving = {*sorted(golf - marked)[10:], *sorted(held - marked)[10:]}
    for start, name in enumerate(("gone.csv", "also.csv")):
        project.save(pd.DataFrame({"Customer ID": [f"{it:04}" for it in sorted(leaving)[start::2]]}), name)
    ran = project.readout(*options, "--opt-outs", "gone.csv", "--opt-outs", "also.csv").passed()
    assert 'under the privacy floor: "golf"' in ran
    assert "Some ids in gone.csv" in ran
    assert "only in case or in zeros" in ran
    assert ids(project, "3/audience.csv") == first - marked - golf
    assert not (project.record / ".released/3/control.csv").exists()

    # The file is not named again, and the column has lost its marks.
    project.save(rows.assign(opted_out=0, nobody=0))
    project.readout(*TO).passed()
    assert ids(project, "4/audience.csv") == first - marked - leaving


def test_opt_outs_do_not_pad_a_group_that_would_be_singled_out(project):
    project.save(customers().assign(opted_out=lambda it: ((it.club != "golf_rural") & (it.index % 2 == 0)).astype(int)))
    project.readout(*TO, *MERGE, "--suppress", "opted_out").passed()
    assert "Set against release 1" in project.readout(*TO, "--by", "club", "--merge", "chess=golf_rural").failed()


def test_new_units_are_released_by_the_evaluated_threshold_under_the_same_rules(project):
    project.readout(*TO, "--hold-back", "0.2").passed()
    old, held = customers(), ids(project, "1/control.csv")
    new = offers.customers(1500, seed=5).assign(customer_id=lambda it: it.customer_id + 5000)
    new = pd.concat([new, old])[["customer_id", "history"]].assign(opted_out=0, kind="usual").reset_index(drop=True)
    new.loc[new.history.nlargest(5).index, "kind"] = "rare"
    project.save(new.drop(columns="opted_out"), "new.csv")
    options = (*TO, "--data", "new.csv", "--suppress", "opted_out")
    assert 'a column named "opted_out"' in project.readout(*options).failed()

    new.loc[:99, "opted_out"], new.loc[0, "history"] = 1, np.nan
    project.save(new, "new.csv")
    assert 'Under the privacy floor of 50: "rare"' in project.readout(*options, "--by", "kind").failed()
    project.save(new.assign(history=new.history.mask(new.index == 100)), "gap.csv")
    assert "a value in every row" in project.readout(*TO, "--data", "gap.csv", "--suppress", "opted_out").failed()

    # Those of the study's units that lie between its own median and the holdout's would be singled out.
    assert "leave the units of that release out" in project.readout(*options).failed()
    marked = set(old.customer_id[old.opted_out == 1])
    new = new[(new.customer_id > 5000) | new.customer_id.isin(marked | held)]
    project.save(new, "new.csv")
    assert "standing: pilot" in project.readout(*options).passed()
    project.save(new[1:], "whole.csv")
    project.readout("score", "whole.csv", "--out", "scores.csv").passed()
    chosen = set(pd.read_csv(project.folder / "scores.csv").query("arm == 'offer'").customer_id)
    assert chosen & marked - held
    assert ids(project, "2/audience.csv") == chosen - marked - held - set(new.customer_id[new.opted_out == 1])
    assert ids(project, "2/control.csv") == chosen & held - marked
    digest = hashlib.sha256((project.folder / "new.csv").read_bytes()).hexdigest()
    assert project.section("release/2")["data_sha256"] == digest


def test_the_studys_own_data_needs_no_column_that_only_new_units_had(project):
    project.save(customers().assign(unsubscribed=lambda it: (it.customer_id % 10 == 0).astype(int)), "new.csv")
    project.readout(*TO, "--policy", "everyone", "--data", "new.csv", "--suppress", "unsubscribed").passed()
    project.readout(*TO, "--policy", "everyone").passed()
    assert ids(project, "1/audience.csv") == ids(project, "2/audience.csv") == {it for it in range(2000) if it % 10}


def test_a_few_suppressed_units_are_left_out_and_cannot_be_counted_from_the_record(project):
    assert "Suppressed: withheld" in project.readout(*TO, *MERGE, "--suppress", "opted_out").passed()
    assert len(released(project)) == 989
    assert not customers().set_index("customer_id").opted_out[released(project).customer_id.astype(int)].any()
    logged = project.section("release/1")
    assert not logged.keys() & {"units", "suppressed"}
    assert [it["name"] for it in logged["segments"] if "size" not in it] == ["golf"]


def test_ids_stay_intact_and_apart_and_a_sandbox_model_needs_an_approver(tmp_path):
    rows = customers().assign(customer_id=lambda it: [f"+00{at}" for at in it.customer_id])
    rows.loc[rows.history.idxmin(), "customer_id"] = '=SUM(1,"2")'
    # An id of up to 18 digits is its own key, and any other's is 60 bits of its MD5. These two share one.
    keys = {f"twin{at}": int(hashlib.md5(f"twin{at}".encode()).hexdigest()[:15], 16) for at in range(9)}
    chosen, twin = next((name, str(key)) for name, key in keys.items() if key < 10**18)
    rows.loc[[rows.history.idxmax(), rows.history.nsmallest(2).index[1]], "customer_id"] = chosen, twin
    project = Recorded(tmp_path, PLAN.replace('status = "pilot"', "").replace(', "region"', ""), rows)
    assert "--approver NAME" in project.readout(*TO).failed()
    assert "experimental" in project.readout(*TO, "--approver", "the media lead").passed()
    assert (
        rows.set_index("customer_id").history[released(project).customer_id].tolist()
        == rows.history.nlargest(1000).tolist()
    )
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
        return Recorded(tmp_path / name, plan, rows)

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
    project = Recorded(tmp_path, plan, offers.customers(effect=6))
    assert not (project.record / "card.json").exists()
    project.readout(*TO, "--by", "region").passed()
    audience = released(project)
    assert audience.row_position.astype(int).tolist() == list(range(1000))
    assert audience.segment.tolist() == offers.customers().region.tolist()
    assert "expected `unit` under [data]" in project.readout(*TO, "--data", "customers.csv").failed()
    project.readout("score", "customers.csv", "--out", "scores.csv").passed()
    scores = pd.read_csv(project.folder / "scores.csv")
    assert (scores.row_position.tolist(), set(scores.arm)) == (list(range(1000)), {"offer"})
    assert scores.score.mean() == pytest.approx(6, abs=1)


def test_a_later_release_keeps_out_those_suppressed_or_held_back_before_in_every_batch(project, monkeypatch):
    monkeypatch.setattr(audience_table, "BATCH_ROWS", 300)
    project.save(rows := customers().assign(opted_out=lambda it: (it.customer_id % 10 == 0).astype(int)))
    project.readout(*TO, "--suppress", "opted_out", "--hold-back", "0.2").passed()
    assert len((project.record / ".released/1/members.json").read_text().splitlines()) >= 3
    control = released(project, "1/control.csv")
    assert (len(control), set(control.treatment)) == (project.section("release/1")["held_back"], {"control"})
    project.readout(*TO, "--policy", "everyone").passed()
    kept_out = {*control.customer_id, *rows.customer_id[rows.opted_out == 1].astype(str)}
    assert set(released(project, "2/audience.csv").customer_id) == set(rows.customer_id.astype(str)) - kept_out


def test_a_cluster_that_was_held_back_stays_so_with_its_units_that_no_release_had_chosen(tmp_path):
    rows = offers.customers(2000).assign(shop=lambda it: it.customer_id % 100)
    rows["group"] = np.where(rows.shop % 2, "offer", "control")
    plan = PLAN.replace("[design]", '[design]\ncluster = "shop"').replace(
        '[targeting.card]\nstatus = "pilot"\nseeds = 20', ""
    )
    project, shop = Recorded(tmp_path, plan, rows), rows.set_index("customer_id").shop
    project.readout(*TO, "--hold-back", "0.3").passed()
    project.readout(*TO, "--policy", "everyone").passed()
    first, held, second, still = (
        shop[released(project, f"{it}.csv").customer_id.astype(int)]
        for it in ("1/audience", "1/control", "2/audience", "2/control")
    )
    assert not set(held) & {*first, *second}
    assert len(held) < len(still) == shop.isin(held).sum() == len(shop) - len(second)
    project.save(rows.assign(customer_id=rows.customer_id + 5000), "new.csv")
    project.readout(*TO, "--policy", "everyone", "--data", "new.csv").passed()
    assert {it - 5000 for it in ids(project, "3/control.csv")} == set(still.index)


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
