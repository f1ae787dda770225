"""syrupy's `snapshot` in a study's own tests, and beside a study."""

import hashlib

import pytest

from fixtures import offers, records
from fixtures.project import Project

OWN = """
import os
from pathlib import Path

import numpy as np
import pytest
from syrupy.filters import props
from syrupy.matchers import path_type

KNOB = float(Path("knob").read_text())


def test_plain(study, snapshot):
    assert KNOB * study["H1"].estimate == snapshot
    assert snapshot == study["H1"]


@pytest.mark.parametrize("arm", ["a b", "a/b", "A b"])
def test_cases(snapshot, arm):
    assert arm == snapshot


def test_named(study, snapshot):
    assert study.rows().groupby("group").spend.describe() == snapshot(name="frame")
    assert np.arange(3) == snapshot(name="array")
    assert set("abcdefgh") == snapshot(name="set")


def test_filtered(snapshot):
    value = {"kept": 1, "process": os.getpid(), "nested": {"handle": object()}}
    assert value == snapshot(exclude=props("process", "handle"))
    assert {"process": os.getpid()} == snapshot(matcher=path_type({"process": (int,)}, replacer=lambda *_: 0))


def test_skipped(snapshot):
    if Path("skip").exists():
        pytest.skip()
    assert 1 == snapshot
"""
ELSEWHERE = "def test_elsewhere(snapshot):\n    assert {'a': 1} == snapshot\n"


@pytest.fixture(scope="module")
def unrecorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unrecorded"), offers.PLAN, records.customers())
    project.write("test_own.py", OWN)
    project.write("knob", "1")
    project.readout("lock").passed()
    return project


@pytest.fixture(scope="module")
def original(unrecorded, tmp_path_factory):
    project = records.copy(unrecorded, tmp_path_factory.mktemp("original") / "study")
    project.pytest("--record").passed()
    return project


@pytest.fixture
def blind(unrecorded, tmp_path):
    return records.copy(unrecorded, tmp_path / "study")


@pytest.fixture
def study(original, tmp_path):
    return records.copy(original, tmp_path / "study")


def own(project):
    return {name: content for name, content in records.files(project).items() if name.startswith("own/")}


def test_while_blind_a_snapshot_is_not_yet_due_and_is_not_written(blind):
    before = records.files(blind)
    assert "7 not yet due" in blind.pytest().passed()
    assert records.files(blind) == before
    assert not list(blind.folder.rglob("__snapshots__"))


def test_snapshots_are_recorded_hashed_and_checked(study):
    hashes = {name: digest for entry in study.ledger() for name, digest in entry["files"].items() if "own/" in name}
    assert hashes == {name: hashlib.sha256(content).hexdigest() for name, content in own(study).items()}
    assert len(hashes) == 11
    assert study.section("own/test_own-test_plain") == study.estimates().estimate["H1"]
    assert study.section("own/test_own-test_named-frame")["index"] == ["control", "offer"]
    assert study.section("own/test_own-test_named-set") == list("abcdefgh")
    assert study.section("own/test_own-test_filtered") == {"kept": 1, "nested": {}}
    before = records.files(study)
    # The gates, the calibration, the effects and the decision are snapshots too.
    assert "15 snapshots passed" in study.pytest().passed()
    assert records.files(study) == before
    assert not list(study.folder.rglob("__snapshots__"))


def test_a_changed_value_is_red_with_both_values_and_recording_again_does_not_accept_it(study):
    before, estimate = records.files(study), study.estimates().estimate["H1"]
    study.write("knob", "-1")
    for options in ([], ["--record"]):
        assert f"test_own-test_plain: {estimate} → {-estimate}" in study.pytest(*options).failed()
    assert records.files(study) == before


def test_an_edited_or_deleted_snapshot_is_red_and_is_not_written_again(study):
    study.write("snapshots/own/test_own-test_skipped.json", "2\n")
    (study.record / "own/test_own-test_plain.json").unlink()
    before = records.files(study)
    ran = study.pytest("--record").failed()
    assert "test_skipped.json was changed" in ran
    assert "test_plain.json was deleted" in ran
    assert records.files(study) == before


def test_a_snapshot_that_is_added_late_takes_an_amendment(project):
    late = "from pathlib import Path\ndef test_late(snapshot):\n    assert not Path('late').exists() or 1 == snapshot\n"
    project.write("test_own.py", late)
    project.recorded().write("late", "")
    assert "Adding one takes an amendment" in project.pytest("--record").failed()
    project.readout("amend", "--why", "One more.").passed()
    project.pytest("--record").passed()
    assert project.section("own/test_own-test_late") == 1


def test_xdist_records_and_checks_the_same_bytes(blind, original):
    blind.run("pytest", "--record", "-n", "2").passed()
    assert records.results(blind) == records.results(original)
    blind.write("knob", "2")
    assert 'The snapshot "test_own-test_plain" changed' in blind.run("pytest", "-n", "2").failed()


def test_a_selection_or_a_skip_deletes_nothing_and_finds_nothing_unused(study):
    before = records.files(study)
    study.write("skip", "")
    for options in (["-k", "cases"], ["test_own.py::test_named"], []):
        ran = study.pytest(*options).passed()
        assert "unused" not in ran
        assert "snapshots passed" in ran
    assert records.files(study) == before


def test_syrupys_own_updates_are_refused(study, pytestconfig):
    before = records.files(study)
    study.write("knob", "2")
    assert "--snapshot-update is refused" in study.pytest("--snapshot-update").failed()
    if hasattr(pytestconfig.option, "update_new_snapshots_only"):  # syrupy 5 lacks it
        assert "--snapshot-update-new-only is refused" in study.pytest("--snapshot-update-new-only").failed()
    assert records.files(study) == before


def test_with_syrupy_turned_off_the_stages_are_still_checked(recorded):
    recorded.pytest("-p", "no:syrupy").passed()
    records.change_a_digit(recorded)
    records.rechain(recorded)
    assert "does not recompute" in recorded.pytest("-p", "no:syrupy").failed()


def test_outside_a_study_syrupy_works_as_ever(study):
    root, before = Project(study.folder.parent), records.files(study)
    root.write("knob", "1")
    root.write("unit/test_elsewhere.py", ELSEWHERE)
    assert "1 snapshot generated" in root.pytest("--snapshot-update", "-k", "elsewhere").passed()
    assert "'a': 1" in (root.folder / "unit/__snapshots__/test_elsewhere.ambr").read_text()
    assert "16 snapshots passed" in root.pytest().passed()
    assert records.files(study) == before


@pytest.mark.parametrize("value", ["snapshot.use_extension(JSONSnapshotExtension)", "1 / 0"])
def test_a_projects_own_snapshot_fixture_does_not_reach_the_stages(recorded, value):
    imports = "import pytest\nfrom syrupy.extensions.json import JSONSnapshotExtension\n"
    recorded.write("../conftest.py", f"{imports}@pytest.fixture\ndef snapshot(snapshot):\n    return {value}\n")
    assert "4 snapshots passed" in recorded.pytest("--confcutdir=..").passed()


def test_a_value_or_an_extension_that_the_record_cannot_hold_is_refused(project):
    project.write(
        "test_own.py",
        "from syrupy.extensions.json import JSONSnapshotExtension\n"
        "def test_value(snapshot): assert object() == snapshot\n"
        "def test_extension(snapshot): assert 1 == snapshot(extension_class=JSONSnapshotExtension)\n",
    )
    project.readout("lock").passed()
    ran = project.pytest("--record").failed()
    assert "Convert it first" in ran
    assert "Leave out the extension class" in ran
    assert not own(project)
