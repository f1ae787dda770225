"""Every page's examples.

A `toml` block is a whole plan, or is valid when merged into the page's last whole plan, alone or after earlier ones.
`python` blocks run in order beside a recorded study. One that begins with `# name.py` is saved as that file before
the lock, and a `markdown` block is then the study's plan.md.
"""

import re
import tomllib

import pytest

from fixtures import offers
from fixtures.manual import PAGES, ROOT, blocks
from fixtures.project import Project
from readout import ReadoutError, Study
from readout.plan.json_schema import json_schema, keys_at


def pages_with(language):
    return pytest.mark.parametrize("page", [it for it in PAGES if blocks(it, language)], ids=lambda it: it.name)


@pages_with("toml")
def test_plans_are_valid(page, tmp_path):
    def whole(text):
        return Study(Project(tmp_path, text).folder)

    def merged(study, text):
        tables = tomllib.loads(text)
        events = [f"events.{name}" for name in {*study.plan.events, *tables.get("events", {})}]
        # Tables stand in for the sources, and are never read.
        return study.variant(dict.fromkeys(["data", *events], ()), tables)

    base = so_far = whole(offers.PLAN)
    for text in blocks(page, "toml"):
        if "format" in tomllib.loads(text):
            base = so_far = whole(text)
            continue
        try:
            so_far = merged(so_far, text)
        except ReadoutError:
            so_far = merged(base, text)


@pages_with("python")
def test_python_runs(page, tmp_path, monkeypatch):
    project, scripts = Project(tmp_path, offers.PLAN, offers.customers()), []
    for text in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", text):
            project.write(named[1], text)
        else:
            scripts.append(text)
    for text in blocks(page, "markdown"):
        project.write("plan.md", text)
    project.recorded()
    assert {it["status"] for it in project.section("commitments")["outcomes"] if it.get("own")} <= {"kept"}
    monkeypatch.chdir(tmp_path)
    exec("\n".join(scripts), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]


def keys_under(place):
    """A table's keys, and those of the tables within it."""
    keys = keys_at(place) or keys_at(place := (*place, "NAME"))
    return {*keys, *(inner for key in keys for inner in keys_under((*place, key)))}


def test_the_reference_has_every_key_under_its_own_table_and_no_other():
    sections = re.split(r"^## ", (ROOT / "docs" / "plan.md").read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]
    texts = {re.match(r"\[*([\w ]+)", section)[1]: section for section in sections}

    def named(heading):
        return set(re.findall(r"`(\w+)`", texts[heading]))

    def listed(heading):
        return set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", texts[heading], re.MULTILINE))))

    top = set(json_schema()["properties"])
    assert listed("Top level") == top - set(texts)
    for table in top & set(texts):
        shared = listed("Conditions") | (listed("Sources") if table in ("data", "events") else set())
        assert listed(table) <= keys_under((table,)) <= named(table) | shared, table
