"""`readout init`, `readout plan` and `readout schema`."""

import json
import os
import pty
import subprocess
import sys
import tomllib
from importlib.resources import files

import numpy as np
import pytest
from typer.testing import CliRunner

from fixtures import offers
from fixtures.project import Project
from fixtures.rehearsals import ANALYSES
from readout import ReadoutError, Study
from readout.cli import app

ROWS = offers.customers()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, data=ROWS)


def readout(*arguments):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0
    return done.output


def drafted(*arguments):
    readout("init", *arguments)
    return Study().plan


def test_a_draft_is_short_and_records_as_it_is_with_its_allocation_flagged(folder):
    plan = drafted("customers.csv", "--arm", "Group", "--control", "control")
    assert (plan.data.unit, plan.design.allocation, plan.decision.metric) == ("customer_id", "unknown", "spend")
    assert {name: it.kind for name, it in plan.metrics.items()} == {"spend": "mean", "bought": "proportion"}
    assert len((folder.folder / "plan.toml").read_text().splitlines()) < 50
    folder.readout("lock").passed()
    assert "the sample ratio is unchecked" in folder.pytest("--record").passed()
    assert pytest.approx(ROWS.groupby("group").spend.mean().diff().offer) == folder.estimates().estimate.H1
    folder.commit()
    tracked = folder.run("git", "ls-files").output.split()
    assert {"plan.toml", "snapshots/estimates.csv", "snapshots/ledger.jsonl"} <= set(tracked)
    assert not {"customers.csv", "snapshots/readout.html"} & set(tracked)
    assert "text: unset" in folder.run("git", "check-attr", "text", "snapshots/ledger.jsonl")


def test_a_draft_is_the_same_whoever_is_in_which_arm(folder):
    """So it can hold no outcome by arm, and no allocation that was read from the counts."""
    said = []
    for into, arms in (("a", ROWS.group), ("b", np.where(ROWS.spend > 22, "offer", "control"))):
        Project(folder.folder / into, data=ROWS.assign(group=arms))
        output = readout("init", f"{into}/customers.csv", "--into", into).splitlines()[1:]
        said.append(
            [it for it in output + (folder.folder / into / "plan.toml").read_text().splitlines() if "seed" not in it]
        )
    assert said[0] == said[1]
    assert Study("a").plan.gates.balance == []


def test_flags_say_everything(folder):
    flags = "--arm region --control west --allocation west=2,north=1,south=1.5 --metric history --unit customer_id"
    plan = drafted("customers.csv", *flags.split(), "--title", 'A "quoted" title')
    assert list(plan.design.allocation.items()) == [("west", 2), ("north", 1), ("south", 1.5)]
    assert [(it.metric, it.treatment) for it in plan.hypotheses.values()] == [
        ("history", "north"),
        ("history", "south"),
    ]
    assert plan.title == 'A "quoted" title'


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("blank.csv", "--arm COLUMN"),
        ("customers.csv --arm region", "--control ARM"),
        ("customers.csv --arm grup", 'Did you mean "group"'),
        ("customers.csv --arm spend", "2 to 100 arms"),
        ("customers.csv --control contrl", 'Did you mean "control"'),
        ("customers.csv --allocation 50/50", "control=1,offer=3"),
        ("customers.csv --allocation control=1,offer=nan", "control=1,offer=3"),
        ("customers.csv --arm region --control west --allocation west=1,north=1", 'none for "south"'),
        ("customers.csv --metric group", "the draft"),
        ("customrs.csv", "expected a data file"),
        ("customers.csv --days 7", "--days: expected a table of events"),
        ("customers.csv --lower-is-better spnd", 'Did you mean "spend"'),
        ("customers.csv --lower-is-better spend --higher-is-better spend", "one direction"),
    ],
)
def test_what_cannot_be_told_is_refused_and_nothing_is_written(folder, arguments, message):
    folder.save(ROWS.rename(columns={"group": "x"}), "blank.csv")
    with pytest.raises(ReadoutError, match=message):
        readout("init", *arguments.split())
    assert sorted(file.name for file in folder.folder.iterdir()) == ["blank.csv", "customers.csv"]


def test_a_terminal_is_asked(folder):
    folder.save(ROWS.drop(columns="group"))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"region\nwest\nequal\n\nlower\n\n")
    subprocess.run([sys.executable, "-m", "readout", "init", "customers.csv"], stdin=terminal, check=True, timeout=120)
    os.close(keyboard), os.close(terminal)
    assert Study().plan.design.allocation == {"west": 1, "north": 1, "south": 1}
    assert {name: it.better for name, it in Study().plan.metrics.items()} == {"spend": "lower", "bought": "higher"}


def test_nothing_is_overwritten(folder):
    folder.write(".gitignore", "mine")
    readout("init", "customers.csv")
    before = {file: file.read_bytes() for file in folder.folder.iterdir()}
    assert before[folder.folder / ".gitignore"].startswith(b"mine\n")
    with pytest.raises(ReadoutError, match="left as it is"):
        readout("init", "customers.csv")
    assert {file: file.read_bytes() for file in folder.folder.iterdir()} == before


@pytest.mark.parametrize(
    "arguments", ["", "later.csv --arm group --control old --allocation old=1,new=3 --metric spend"]
)
def test_a_plan_can_be_drafted_and_locked_before_its_data(folder, arguments):
    assert drafted(*arguments.split()).design.arms == (["old", "new"] if arguments else ["control", "treatment"])
    assert "Locked" in readout("lock")


def test_awkward_names_stay_text(folder):
    arms = ROWS.group.map({"control": "No e-mail", "offer": 'a "b"\n[x] = \\ é'})
    folder.save(ROWS.assign(group=arms).rename(columns={"spend": 'Spend. "net"', "region": "a\nb"}), "my [1].txt")
    plan = drafted("my [1].txt", "--allocation", "equal")
    assert Study().gates.arms == dict.fromkeys(plan.design.arms, 500)
    assert plan.decision.metric == 'Spend. "net"'
    folder.commit()
    assert ".txt" not in folder.run("git", "ls-files")


def test_the_plan_prints_every_commitment_that_the_lock_holds_without_the_data(folder):
    folder.write("plan.toml", offers.PLAN.replace("Spring", "<b>Spring") + offers.TARGETING)
    folder.write("test_own.py", "def test_spend_is_net_of_refunds(study): ...")
    (folder.folder / "customers.csv").unlink()
    assert "not locked" in readout("plan")
    readout("lock")
    printed = readout("plan")
    assert printed.startswith("# \\<b>Spring offer\n\nThis is the locked plan.")
    assert "- spend is net of refunds (test_own.py)" in printed
    assert all(f"- {sentence}\n" in printed for sentence in folder.section("lock")["commitments"].values())
    folder.edit("plan.toml", "seed = 7", "seed = 8")
    assert "differs from the locked one" in readout("plan")


def test_the_plan_describes_each_kind_of_analysis(folder):
    head = 'format = 1\ntitle = "T"\nseed = 1\ndata.path = "a.csv"\ndata.unit = "id"\ndesign.arm = "arm"\n'
    head += 'design.control = "control"\nmetrics.y = { kind = "mean", column = "y" }\n'
    folder.write("plan.toml", head + ANALYSES)
    printed = readout("plan")
    for words in (
        "churn: the restricted mean survival time: the mean of days without left, up to 180.",
        "an empty cell of left halts the study",
        "health: the mean of the z-scores of sleep, pain (reversed), each on the control's",
        "health, offer against control, among units whose region is north;",
        "as the effect at the higher level of member less that at the lower",
        "y, the contrast +0.5 × offer, +0.5 × reminder, -1 × control, called any;",
        "basket, offer against control, as a share of the baseline;",
        "harm margin 2%",
    ):
        assert words in printed
    assert printed.count("with Cox's hazard ratio and the log-rank test beside it") == 3
    folder.edit("plan.toml", "[hypotheses]", '[decision]\nrule = "none"\n[hypotheses]')
    assert "- None: the study reports its findings, and recommends nothing.\n\n" in readout("plan")


def test_the_shipped_schema_is_current():
    shipped = json.loads((files("readout.plan") / "plan.schema.json").read_text(encoding="utf-8"))
    assert shipped == json.loads(readout("schema")), "Run: readout schema > readout/plan/plan.schema.json"
    assert set(shipped["required"]) == set(tomllib.loads(offers.PLAN))


def test_a_guess_a_likely_cluster_and_a_doubtful_control_are_said(folder):
    rows = ROWS[["group", "history"]].assign(village=ROWS.group + (ROWS.index % 9).astype(str), age=ROWS.index % 40)
    folder.save(rows)
    said, draft = readout("init", "customers.csv", "--control", "offer"), (folder.folder / "plan.toml").read_text()
    for words in ("is a guess", "[events]", '"village" lies within one arm', '"control" is named like a control'):
        assert words in said
    assert draft.count("# cluster =") == draft.count('# cluster = "village"') == 1


def test_arms_that_are_spelled_almost_alike_are_said(folder):
    folder.save(ROWS.assign(group=ROWS.group.where(ROWS.index > 0, "OFFER")))
    assert '"OFFER", "offer" are spelled almost alike' in readout("init", "customers.csv")


def test_only_what_was_evidently_fixed_before_assignment_is_suggested_for_balance(folder):
    doubtful = ["sessions", "lifetime_value", "last_order", "pre_orders", "change_from_baseline", "checkout_country"]
    fixed = ["pre_spend", "visits_before", "Country", "device_type", "age"]
    for into, names, suggested in (("a", doubtful, []), ("b", doubtful + fixed, fixed)):
        folder.save(ROWS[["group", "spend"]].assign(**dict.fromkeys(names, ROWS.history)))
        readout("init", "customers.csv", "--metric", "spend", "--into", into)
        assert f"# balance = {json.dumps(suggested)}\n" in (folder.folder / into / "plan.toml").read_text()


def test_each_direction_is_written_and_a_guessed_one_is_said(folder):
    lower = "delivery_time DeliveryDays wait call_duration latency_ms cost churned refunds error_rate time_to_ship"
    higher = "lifetime_value time_on_site session_duration on_time_delivery days_to_churn active_days costume_sales"
    expected = dict.fromkeys(lower.split(), "lower") | dict.fromkeys(higher.split(), "higher")
    said = readout("init", *(f"--metric={it}" for it in [*expected, "errors", "y"]), "--higher-is-better=errors")
    written = {
        name: it["better"] for name, it in tomllib.loads((folder.folder / "plan.toml").read_text())["metrics"].items()
    }
    assert written == expected | {"errors": "higher", "y": "higher"}
    assert 'Lower is taken to be better for "delivery_time", ' in said
    assert '"costume_sales", "y". If not, use --lower-is-better' in said


def test_lock_warns_of_rows_that_git_would_commit(folder):
    subprocess.run(["git", "init", "--quiet"], check=True)
    readout("init", "customers.csv")
    assert "git would commit" not in readout("lock")
    (folder.folder / ".gitignore").unlink()
    assert "git would commit the rows in customers.csv" in readout("lock", "--supersede", "--why", "again")


def test_record_points_to_pytest():
    with pytest.raises(ReadoutError, match="pytest --record"):
        readout("record")
