"""A later release, simulated by patching a copy of this one, must accept this one's record byte for byte."""

import shutil
from pathlib import Path

import pytest

import readout
from fixtures import records
from fixtures.project import Project

# Each addition is appended to a module, or follows a line of it.
ADDITIONS = [
    ("plan/schema.py", "    retrospective: bool = False\n", '    novelty: str = "off"\n'),
    ("results/decision.py", "from typing import Annotated, Literal\n", "from readout.results.estimates import Since\n"),
    ("results/decision.py", "class Decision(Result):\n", '    novelty: Annotated[int | None, Since("99")] = None\n'),
    ("analysis/decision.py", "    return Decision(", "novelty=1, "),
    ("results/sections.py", "    decision: Decision | None = None\n", "    novelty: Seal | None = None\n"),
    ("workflow/stages.py", None, 'NEEDS["novelty"] = ("gates",)\nNEEDS["decision"] += ("novelty",)\n'),
    ("record/export.py", None, 'COLUMNS += ("novelty",)\n'),
    (
        "analysis/gates.py",
        None,
        "_earlier = _levels\n_levels = lambda units: [*_earlier(units), Check(key='novelty', faults=0)]\n",
    ),
    (
        "commitments/decision.py",
        None,
        "_earlier = commitments\n"
        "commitments = lambda stages: [\n"
        "    *_earlier(stages), Commitment('novelty', 'decision', 'it is new', lambda: Finding('broken', 'New.'))\n"
        "]\n",
    ),
]


def test_a_new_option_commitment_gate_stage_field_and_column_change_nothing(recorded, locked, tmp_path):
    later = Project(shutil.copytree(Path(readout.__file__).parent, tmp_path / "later" / "readout"))
    for name, line, addition in ADDITIONS:
        text = (later.folder / name).read_text(encoding="utf-8")
        later.edit(name, line or text, (line or text) + addition)
    release = {"PYTHONPATH": str(later.folder.parent)}

    before = records.files(recorded)
    recorded.run("pytest", "--record", **release).passed()
    assert records.files(recorded) == before

    # A lock that the later release makes does hold what it added, and this release says that it cannot read it.
    locked.run("readout", "lock", "--supersede", "--why", "Upgraded.", **release).passed()
    lock = locked.section("lock")
    assert all("novelty" in it for it in (lock["plan"], lock["stages"], lock["commitments"]))
    assert "Install the release" in locked.readout("verify").failed()


def test_a_commitment_that_this_release_lacks_is_not_passed_over(locked):
    records.change_json(locked, "lock", lambda it: it["commitments"].update(novelty="it is new"))
    records.rechain(locked)
    assert records.verified(locked)["novelty"]["status"] == "broken"


def test_a_record_of_a_newer_format_is_refused_at_every_door_and_left_as_it_is(recorded):
    *earlier, last = recorded.ledger()
    assert {entry["format"] for entry in earlier} == {1}
    records.rechain(recorded, [*earlier, last | {"format": 2, "event": "novelty"}])
    before = records.files(recorded)
    commands = [["verify"], ["report"], ["amend", "--why", "No."], ["lock", "--supersede", "--why", "No."]]
    for ran in (recorded.pytest("--record"), *(recorded.readout(*command) for command in commands)):
        assert "expected format 1, found format 2" in ran.failed()
        assert "Install the release" in ran
    with pytest.raises(readout.ReadoutError, match="found format 2"):
        readout.Study(recorded.folder)
    assert records.files(recorded) == before
