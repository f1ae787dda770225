"""Studies of simulated rows, frozen with their records in format 1. Every later release must open them whole, and
recompute their numbers, ids, statuses and verdicts. Their wording may change.

If this fails, mend the release and never the sample: somebody's record would fail in the same way.

offer/ holds a superseded ledger, a halt, an amendment, every stage, a snapshot, a release and a certificate, and
released/ is its store of members. interim/ holds two looks, and the results that an amendment set aside.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from fixtures import records
from fixtures.project import Project
from readout import Study

FROZEN = Path(__file__).parent


@pytest.fixture
def copy(tmp_path):
    return lambda name: Project(shutil.copytree(FROZEN / name, tmp_path / name))


def stored(project):
    """A later release may word the readout otherwise."""
    return {name: content for name, content in records.files(project).items() if name != "readout.md"}


@pytest.mark.parametrize("name", ["offer", "interim"])
def test_it_verifies_and_reports_at_every_door_and_stays_as_it_is(copy, name):
    project = copy(name)
    before = stored(project)
    found = records.verified(project, "--recompute")
    assert (found["state"], found["last_hash"]) == ("complete", project.ledger()[-1]["hash"])
    assert project.section("lock")["commitments"].keys() <= found.keys()
    assert "Recommendation: " in project.pytest().passed()

    (project.record / "readout.html").unlink()
    project.readout("report").passed()
    page = (project.record / "readout.html").read_text(encoding="utf-8")
    assert all(entry["why"] in page for entry in project.ledger() if "why" in entry)

    columns = ["estimate", "lower", "upper", "p_value", "p_adjusted"]
    pd.testing.assert_frame_equal(Study(project.folder).estimates()[columns], project.estimates()[columns])
    assert stored(project) == before


@pytest.mark.parametrize("name", sorted(plan.parent.name for plan in FROZEN.glob("*/plan.toml")))
def test_its_effects_and_segments_recompute_to_seven_digits(copy, name):
    records.assert_recomputed_exactly(copy(name))


def test_it_can_be_amended_recorded_and_released_again(copy):
    project = copy("offer")
    shutil.copytree(FROZEN / "released", project.record / ".released")
    before = stored(project)
    project.edit("plan.toml", "cost = 2.0", "cost = 2.5")
    assert "decision.cost: 2.0 → 2.5" in project.readout("amend", "--why", "Postage went up.").passed()
    project.pytest("--record").passed()
    after = stored(project)
    assert after["ledger.jsonl"].startswith(before["ledger.jsonl"])
    for name in ("lock.json", "holdout.json", "own/quartiles.json", "release/1.json", "release/certificate.json"):
        assert after[f"earlier/revision-2-look-1/{name}"] == before[name]

    # It asks for no slice of its own, so those held back are the first release's.
    project.readout("release", "--to", "the mailer", "--hold-back", "0").passed()
    first, second = project.section("earlier/revision-2-look-1/release/1"), project.section("release/2")
    assert second["held_back"] == first["held_back"] > 0
    assert second["segments"] == first["segments"]
