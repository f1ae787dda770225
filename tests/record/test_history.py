"""What git adds to the ledger."""

import shutil

import pytest

from fixtures import offers, records
from fixtures.project import Project


@pytest.fixture(scope="module")
def original(originals, tmp_path_factory):
    """A repository with a study in a sub-folder: one commit for the lock, and one for the results."""
    root = Project(tmp_path_factory.mktemp("repository"))
    study = records.copy(originals(offers.PLAN, False), root.folder / "studies" / "spring é")
    root.commit("Lock")
    study.pytest("--record").passed()
    root.commit("Record")
    return root


@pytest.fixture
def root(original, tmp_path):
    return records.copy(original, tmp_path / "repository")


def study_in(root):
    return Project(root.folder / "studies" / "spring é")


def history(project):
    found = records.verified(project, "--no-recompute")
    return (found["history"]["status"], found["history"]["note"]) if "history" in found else ("error", found["error"])


def test_a_lock_committed_before_its_results_is_kept_and_a_run_leaves_git_clean(root):
    study = study_in(root)
    assert history(study) == ("kept", None)
    assert study.ledger()[-1]["commit"] == root.run("git", "rev-parse", "HEAD~").output.strip()
    study.pytest().passed()
    assert root.run("git", "status", "--porcelain").output == ""


def test_a_study_that_was_moved_keeps_its_history(root):
    root.run("git", "mv", study_in(root).folder, "moved").passed()
    root.commit("Move")
    assert history(Project(root.folder / "moved")) == ("kept", None)


def test_without_git_or_in_a_shallow_clone_verify_says_what_it_could_not_check(recorded, root, tmp_path):
    assert "no git history" in recorded.readout("verify", "--no-recompute").passed()
    root.run("git", "clone", "-q", "--depth=1", root.folder.as_uri(), tmp_path / "shallow").passed()
    assert "this clone is shallow" in study_in(Project(tmp_path / "shallow")).readout("verify").passed()


def test_a_lock_that_was_not_committed_first_is_flagged_from_the_recording_on(locked):
    locked.run("git", "init", "-q").passed()
    assert "the lock has no commit before its results" in locked.pytest("--record").passed()
    locked.commit()
    assert history(locked)[0] == "flagged"


def test_a_ledger_that_was_chained_afresh_is_broken_committed_or_not(root):
    study = study_in(root)
    entries = study.ledger()
    entries[0]["time"] = "2001-01-01T00:00:00Z"
    records.rechain(study, entries)
    assert history(study)[0] == "broken"
    root.commit("Rewrite")
    assert "rewritten or cut short" in history(study)[1]
    assert "rewritten or cut short" in study.readout("amend", "--why", "x").failed()
    study.readout("lock", "--supersede", "--why", "Rewritten.").passed()
    assert history(study) == ("kept", None)


def test_a_deleted_record_can_only_be_superseded(root):
    study = study_in(root)
    last = study.ledger()[-1]["hash"]
    shutil.rmtree(study.record)
    root.commit("Delete")
    assert "found it deleted" in history(study)[1]
    assert "found it deleted" in study.pytest().failed()
    assert "--supersede" in study.readout("lock").failed()
    study.readout("lock", "--supersede", "--why", "Deleted.").passed()
    assert (study.ledger()[0]["supersedes"], study.ledger()[0]["seen"]) == (last, "effects")
    assert history(study) == ("kept", None)


def test_an_autocrlf_clone_verifies(root, tmp_path):
    root.run("git", "clone", "-q", "-c", "core.autocrlf=true", ".", tmp_path / "windows").passed()
    clone = study_in(Project(tmp_path / "windows"))
    assert all(b"\r\n" in (clone.folder / name).read_bytes() for name in ("plan.toml", "customers.csv"))
    assert records.verified(clone)["recomputes:effects"]["status"] == "kept"
    assert records.files(clone) == records.files(study_in(root))
