"""`readout verify` on many studies."""

import json
import shutil

import pytest
from markdown_it import MarkdownIt

from fixtures import offers
from fixtures.project import Project


@pytest.fixture(scope="module")
def verified(team, tmp_path_factory):
    file = tmp_path_factory.mktemp("verified") / "summary.md"
    ran = team.readout("verify", "--json", "--no-recompute", "--markdown", file).failed()
    found = json.loads(ran.output)
    assert found["ok"] is False
    return {it["study"]: it for it in found["studies"]}, file.read_text(encoding="utf-8")


def test_a_broken_study_fails_the_command_and_hides_no_other(verified):
    studies, _ = verified
    assert {name for name, it in studies.items() if not it["ok"]} == {"a-typo", "tampered"}
    assert len(studies) == 16
    assert "line 3" in studies["a-typo"]["error"]
    assert studies["draft"]["state"] == "unlocked"


def test_the_json_has_the_decision_and_the_recorded_estimates(verified, team):
    study = verified[0]["web/two arms"]
    assert (study["decision"]["verdict"], study["recommendation"]["treatments"]) == ("ship", {"gift": "ship"})
    assert [it["treatment"] for it in study["decision"]["options"]] == ["offer", "gift"]
    recorded = Project(team.folder / "web/two arms").estimates()
    assert [it["id"] for it in study["estimates"]] == ["H1", "H2"]
    for it in study["estimates"]:
        assert [it[key] for key in ("estimate", "lower", "upper")] == pytest.approx(
            recorded.loc[it["id"], ["estimate", "lower", "upper"]].tolist()
        )
    kinds = {"lift-1": "scale", "subgroup": "subgroup", "interaction": "interaction", "interim": "interim"}
    found = [verified[0][name]["estimates"][0][key] for name, key in kinds.items()]
    assert found == ["relative", "region is north", "history", True]
    assert verified[0]["churn"]["decision"]["rule"] == "none"


def test_a_blind_or_tampered_study_shows_no_effect(verified):
    studies, summary = verified
    for name in ("blind", "tampered"):
        assert (studies[name]["decision"], studies[name]["estimates"]) == (None, [])
        assert next(it for it in summary.splitlines() if it.startswith(f"| {name} |")).endswith("|  |  |  |")


def test_the_summary_is_one_table_with_the_failures_first(verified):
    _, summary = verified
    assert summary.startswith("## readout verify: 2 failed, 1 not locked, 13 verified without the data\n")
    rows = MarkdownIt().enable("table").render(summary).split("<tr>")[2:]
    assert ["failed" in it.split("</tr>")[0] for it in rows] == [True] * 2 + [False] * 14


def test_sound_studies_pass_and_each_is_verified_once(team):
    ran = team.readout("verify", "blind", "web", "web/two arms/plan.toml").passed()
    assert ran.output.endswith("2 verified with the data.\n")


def test_a_path_that_is_named_must_be_a_locked_study(team):
    ran = team.readout("verify", "draft", "nowhere", "won", "--no-recompute").failed()
    assert "holds no record to verify" in ran
    assert "2 failed, 1 verified without the data" in ran


def test_a_search_finds_nested_studies_lost_plans_and_deleted_records(team, tmp_path):
    for source, name in {"won": "top", "null": "top/inner", "capped": "top/a|<b>", "blind": "top/lost"}.items():
        shutil.copytree(team.folder / source, tmp_path / name)
    top = Project(tmp_path / "top")
    top.commit()
    shutil.rmtree(top.folder / "a|<b>/snapshots")
    (top.folder / "lost/plan.toml").unlink()
    ran = top.readout("verify", "--all", "--json", "--no-recompute", "--markdown", "../summary.md").failed()
    found = {it["study"]: it["ok"] for it in json.loads(ran.output)["studies"]}
    assert found == {".": True, "a|<b>": False, "inner": True, "lost/snapshots": False}
    rendered = MarkdownIt().enable("table").render((tmp_path / "summary.md").read_text(encoding="utf-8"))
    assert "<td>a|&lt;b&gt;</td>" in rendered


def test_a_studys_code_and_cells_stay_out_of_the_summary_and_stop_no_other(team, tmp_path):
    from readout.lifecycle import locking
    from readout.workflow.runner import open_study

    exits = Project(tmp_path / "exits", offers.PLAN.replace('path = "customers.csv"', 'function = "source:rows"'))
    exits.write("source.py", "def rows():\n    raise SystemExit(0)\n")
    cell = Project(tmp_path / "cell", offers.PLAN, offers.customers(50).astype(str).assign(spend="ann@example.org"))
    for it in (exits, cell):
        locking.lock(open_study(it.folder))
    ran = Project(tmp_path).readout("verify", ".", team.folder / "won", "--markdown", "summary.md").failed()
    assert "2 failed, 1 verified with the data" in ran
    assert "example" not in (tmp_path / "summary.md").read_text(encoding="utf-8")
