"""The commands in the pages on the record and on reviewing run as written."""

import re
import shlex
from pathlib import Path

from fixtures import offers, records
from fixtures.project import Project

RECORD, REVIEWING = (
    (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8") for name in ("record.md", "reviewing.md")
)


def run(project, lines):
    assert lines
    for name, *arguments in map(shlex.split, lines):
        if name == "git":
            project.run(name, "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments).passed()
        else:
            getattr(project, name)(*arguments).passed()


def test_the_life_the_amendment_and_the_ci_recipe(tmp_path):
    project = Project(tmp_path, offers.PLAN, records.customers())
    project.run("git", "init", "-q").passed()
    life, amendment = (re.findall(r"^\$ (.*)", it, re.M) for it in re.findall(r"(?s)```console(.*?)```", RECORD))
    run(project, life)
    project.save(records.customers().assign(spend=lambda it: it.spend.clip(upper=35)))
    run(project, amendment)
    run(project, re.findall(r"- run: (readout .*)", REVIEWING))

    found = records.verified(project, "--no-recompute")
    assert found["history"]["status"] == "kept"
    documented = re.findall(r"^\| `(\w+)` \|", REVIEWING.partition("| JSON key")[2], re.M)
    assert documented == list(found)[: list(found).index("commitments") + 1]
