"""Two branches that each add to the record, and any revision of a plan as a document."""

import hashlib

import pytest

from fixtures import offers, records
from fixtures.project import Project

IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@example.org")
LIMITS = ("seed = 7", 'seed = 7\nlimitations = ["One week only."]')
LABEL = ('treatment = "offer"', 'treatment = "offer"\n[display]\nunit = "customer"')
CAP = ('column = "spend"', 'column = "spend"\ncap = 40')


def amended(project, change, *, record):
    if change:
        project.edit("plan.toml", *change)
        project.readout("amend", "--why", "It was needed.").passed()
        project.commit("Amend")
    if record:
        project.pytest("--record").passed()
        project.commit("Record")


def merging(project, ours, theirs, record=(False, False)):
    """Leaves git in the middle of the merge."""
    project.run("git", "checkout", "-q", "-b", "theirs").passed()
    amended(project, theirs, record=record[1])
    project.run("git", "checkout", "-q", "-").passed()
    amended(project, ours, record=record[0])
    assert "CONFLICT" in project.run("git", *IDENTITY, "merge", "theirs")


def joined(project):
    """The flags, once the printed remedy has been followed."""
    assert "run `readout amend --why TEXT`, and commit" in project.readout("verify").failed()
    records.run(project, records.documented_commands()[2])
    project.commit("Record")
    found = records.verified(project)
    assert (found["ok"], found["state"]) == (True, "complete")
    return [it["key"] for it in found["commitments"] if it["status"] != "kept"]


def _both_sides_lines(project):
    lines = (project.record / "ledger.jsonl").read_text().splitlines(keepends=True)
    project.write("snapshots/ledger.jsonl", "".join(it for it in lines if it.startswith("{")))


RESOLUTIONS = {
    "left in conflict": lambda project: None,
    "ours": lambda project: project.run("git", "checkout", "--ours", "snapshots").passed(),
    "theirs, committed": lambda project: (project.run("git", "checkout", "--theirs", "snapshots"), project.commit()),
    "both sides' lines, committed": lambda project: (_both_sides_lines(project), project.commit()),
}


@pytest.mark.parametrize("resolve", RESOLUTIONS.values(), ids=RESOLUTIONS)
def test_two_blind_amendments_merge_with_no_flag(locked, resolve):
    locked.commit("Lock")
    merging(locked, CAP, LIMITS)
    resolve(locked)
    assert joined(locked) == []
    plan = locked.section("lock")["plan"]
    assert (plan["limitations"], plan["metrics"]["revenue"]["cap"]) == (["One week only."], 40)
    assert len(list(locked.record.glob("merged/*/ledger.jsonl"))) == 1


@pytest.mark.parametrize(
    ("ours", "theirs", "record", "flags"),
    [
        (LIMITS, None, (False, True), []),
        (CAP, None, (False, True), ["unamended"]),
        (None, CAP, (True, True), ["unamended"]),
    ],
)
def test_a_merge_has_seen_what_either_branch_had(locked, ours, theirs, record, flags):
    locked.commit("Lock")
    merging(locked, ours, theirs, record)
    assert joined(locked) == flags
    assert [it["seen"] for it in locked.ledger() if it["event"] == "amendment"][-1] == "effects"


@pytest.mark.parametrize(("theirs", "flags"), [(LABEL, []), (CAP, ["unamended"])])
def test_after_the_results_a_merge_of_maintenance_is_maintenance_and_hides_no_other_try(locked, theirs, flags):
    locked.commit("Lock")
    amended(locked, None, record=True)
    merging(locked, LIMITS, theirs, (True, True))
    locked.write("plan.toml", offers.PLAN.replace(*LIMITS).replace(*LABEL))
    assert joined(locked) == flags


def test_a_third_branch_merges_and_an_amendment_that_fails_touches_nothing(locked):
    locked.commit("Lock")
    locked.run("git", "branch", "third").passed()
    merging(locked, CAP, LIMITS)
    locked.readout("amend", "--why", "Two.").passed()
    locked.commit("Merge")
    locked.run("git", "checkout", "-q", "third").passed()
    amended(locked, LABEL, record=True)  # so that the branch with a merge in it is the one set aside
    assert "CONFLICT" in locked.run("git", *IDENTITY, "merge", "-")
    before = records.files(locked)
    for plan, why in (("not a plan", "Three."), (offers.PLAN, " ")):
        locked.write("plan.toml", plan)
        locked.readout("amend", "--why", why).failed()
        assert records.files(locked) == before
    locked.write("plan.toml", offers.PLAN.replace(*LIMITS).replace(*LABEL))
    assert joined(locked) == []
    assert len(list(locked.record.glob("merged/*/merged/*/ledger.jsonl"))) == 1


@pytest.mark.parametrize("ours", ["moved", "unmoved"])
def test_a_branch_that_moved_the_study_merges(locked, ours):
    locked.commit("Lock")
    locked.run("git", "branch", "moved").passed()
    locked.run("git", "checkout", "-q", "-b", "unmoved").passed()
    amended(locked, CAP, record=False)
    locked.run("git", "checkout", "-q", "moved").passed()
    amended(locked, LIMITS, record=False)
    study = Project(locked.folder / "study")
    locked.run("git", "mv", "plan.toml", "customers.csv", "snapshots", "study").passed()
    locked.commit("Move")
    locked.run("git", "checkout", "-q", ours).passed()
    assert "CONFLICT" in locked.run("git", *IDENTITY, "merge", "unmoved" if ours == "moved" else "moved")
    study.readout("amend", "--why", "Merged.").passed()
    locked.commit("Merge")
    assert records.verified(study, "--no-recompute")["history"]["status"] == "kept"
    assert len(list(study.record.glob("merged/*/ledger.jsonl"))) == 1


@pytest.mark.parametrize(("seen", "flags"), [(False, []), (True, ["unamended"])])
def test_a_new_start_merges_with_an_amendment_and_hides_no_results(locked, seen, flags):
    locked.commit("Lock")
    amended(locked, LABEL, record=False)
    locked.run("git", "checkout", "-q", "-b", "theirs").passed()
    amended(locked, LIMITS, record=seen)
    locked.run("git", "checkout", "-q", "-").passed()
    locked.edit("plan.toml", *CAP)
    locked.readout("lock", "--supersede", "--why", "Afresh.").passed()
    locked.commit("Supersede")
    assert "CONFLICT" in locked.run("git", *IDENTITY, "merge", "theirs")
    assert joined(locked) == flags
    assert ("supersedes" in locked.ledger()[0]) != seen


def test_any_revision_is_printed_from_the_record_with_its_date_hash_and_covariates(project):
    covariates = '[gates]\nbalance = ["history", "region"]\n'
    project.write("plan.toml", offers.PLAN + covariates)
    project.readout("lock").passed()
    first = hashlib.sha256((project.record / "lock.json").read_bytes()).hexdigest()
    project.edit("plan.toml", *CAP)
    project.readout("amend", "--why", "Outliers.").passed()
    project.write("plan.toml", "not a plan")
    one, two = (project.readout("plan", "--revision", it).passed() for it in (1, 2))
    lock = project.ledger()[0]
    assert all(it in one for it in (lock["time"][:10], lock["hash"], first, "Checked for balance: history, region"))
    assert ("capped at 40" in one, "capped at 40" in two) == (False, True)
    assert all(it in two for it in ("metrics.revenue.cap: nothing → 40.0", "Why: Outliers.", "revision 2 of 2"))
    assert "found revisions 1 to 2" in project.readout("plan", "--revision", 3).failed()
