"""`readout verify` and `readout report`, on sound records and on forged ones."""

import re

import pytest

from fixtures import offers, records


def test_verify_writes_nothing_and_reports_the_ledgers_last_hash(recorded):
    (recorded.record / "readout.html").unlink()
    before = {it: it.read_bytes() for it in recorded.folder.rglob("*") if it.is_file()}
    found = records.verified(recorded)
    assert (found["state"], found["recomputed"], found["last_hash"]) == (
        "complete",
        True,
        recorded.ledger()[-1]["hash"],
    )
    assert {it: it.read_bytes() for it in recorded.folder.rglob("*") if it.is_file()} == before


def test_verify_counts_the_checks_that_pytest_ran(recorded):
    tests = re.search(r"collected (\d+) items", recorded.pytest().passed().output)[1]
    assert f" of {tests} checks passed" in recorded.readout("verify").passed()


def test_without_the_data_verify_says_so_unless_told_to_recompute(targeted):
    (targeted.folder / "customers.csv").unlink()
    found = records.verified(targeted)
    assert (found["ok"], found["recomputed"]) == (True, False)
    assert [found[f"recomputes:{stage}"]["status"] for stage in ("effects", "decision")] == ["not checked", "kept"]
    assert "expected a data file" in targeted.readout("verify", "--recompute").failed()


def _both_copies_of_an_estimate(project):
    table = (project.record / "estimates.csv").read_text()
    old, new = records.change_a_digit(project)
    project.write("snapshots/estimates.csv", table.replace(old, new, 1))


def _with_the_checks_struck_from_the_lock(project):
    _both_copies_of_an_estimate(project)
    records.change_json(project, "lock", lambda it: it.update(commitments={}, stages=[]))


FORGERIES = {
    "an estimate": (_both_copies_of_an_estimate, [], "H1.estimate"),
    "the lock's commitments": (_with_the_checks_struck_from_the_lock, [], "H1.estimate"),
    "the table": (lambda it: records.change_a_digit(it, "estimates.csv"), ["--no-recompute"], "H1.estimate"),
    "the verdict": (
        lambda it: it.edit("snapshots/decision.json", '"ship"', '"do not ship"'),
        ["--no-recompute"],
        'recommendation.verdict: "do not ship" → "ship"',
    ),
    "a stage": (lambda it: (it.record / "calibration.json").unlink(), [], "not the calibration stage"),
    "a file's shape": (lambda it: it.write("snapshots/effects.json", "[]"), [], "a file that this release reads"),
    "the lock's shape": (lambda it: it.write("snapshots/lock.json", "{"), [], "a file that this release reads"),
}


@pytest.mark.parametrize(("forge", "options", "message"), FORGERIES.values(), ids=FORGERIES)
def test_a_forgery_under_a_sound_chain_is_caught(recorded, forge, options, message):
    forge(recorded)
    records.rechain(recorded)
    assert message in recorded.readout("verify", *options).failed()


def test_a_flag_taken_out_of_the_record_is_caught(project):
    project.write("plan.toml", offers.PLAN.replace("seed = 7", "seed = 7\nretrospective = true"))
    project.recorded().edit("snapshots/commitments.json", '"flagged"', '"kept"')
    records.rechain(project)
    assert records.verified(project, "--no-recompute")["flags"]["status"] == "broken"


def test_an_edited_readout_is_flagged(recorded):
    recorded.edit("snapshots/readout.md", "Spring", "Autumn")
    assert records.verified(recorded, "--no-recompute")["rendering"]["status"] == "flagged"


def test_a_ledger_cannot_name_a_file_outside_its_folder(recorded):
    entries = recorded.ledger()
    entries[-1]["files"]["../customers.csv"] = None
    records.rechain(recorded, entries)
    assert "unbroken chain" in recorded.readout("verify").failed()
    recorded.readout("lock", "--supersede", "--why", "Damaged.").passed()
    assert (recorded.folder / "customers.csv").is_file()


@pytest.mark.parametrize("plan", ["title = [", offers.PLAN.replace("Spring", "Autumn")], ids=["broken", "changed"])
def test_the_report_needs_only_the_record_where_verify_needs_the_plan_too(recorded, plan):
    before = records.files(recorded)
    for name in ("snapshots/readout.md", "snapshots/readout.html", "customers.csv"):
        (recorded.folder / name).unlink()
    recorded.write("plan.toml", plan)
    assert records.verified(recorded)["ok"] is False
    recorded.readout("report").passed()
    assert records.files(recorded) == before
    (recorded.folder / "plan.toml").unlink()
    recorded.readout("report", "snapshots").passed()
    assert "Spring offer" in (recorded.record / "readout.html").read_text()


def test_no_report_is_made_from_a_damaged_record(recorded):
    records.change_a_digit(recorded)
    assert "effects.json was changed" in recorded.readout("report").failed()
