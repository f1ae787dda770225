"""The commands in the pages on the record and on reviewing run as written."""

import re
from pathlib import Path

from fixtures import offers, records
from fixtures.project import Project

REVIEWING = (Path(__file__).parents[2] / "docs" / "reviewing.md").read_text(encoding="utf-8")


def test_the_life_the_amendment_and_the_ci_recipe(tmp_path):
    project = Project(tmp_path, offers.PLAN, records.customers())
    project.run("git", "init", "-q").passed()
    life, amendment, _ = records.documented_commands()
    records.run(project, life)
    project.save(records.customers().assign(spend=lambda it: it.spend.clip(upper=35)))
    records.run(project, amendment)
    records.run(project, re.findall(r"- run: (readout .*)", REVIEWING))

    found = records.verified(project, "--no-recompute")
    assert found["history"]["status"] == "kept"
    documented = re.findall(r"^\| `(\w+)` \|", REVIEWING.partition("| JSON key")[2], re.M)
    assert documented == list(found)[: list(found).index("commitments") + 1]
