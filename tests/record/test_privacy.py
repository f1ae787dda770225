"""No secret, cell or small group's outcome gets into the record, and nothing tells an outcome's direction early."""

import json
import re

import numpy as np
import pytest

from fixtures import offers, records
from fixtures.project import Project
from readout import NotEstimable, Study

ROWS = records.customers()
SECRET = "hunter2@example.org"
BY_FUNCTION = offers.PLAN.replace('path = "customers.csv"', 'function = "source:load"')


def holding(project, text):
    return [it.name for it in project.record.rglob("*") if it.is_file() and text.encode() in it.read_bytes()]


def with_cell(column, rows=slice(3, 3)):
    changed = ROWS.astype({column: object})
    changed.loc[rows, column] = SECRET
    return changed


LEAKS = {
    "a function's exception": (BY_FUNCTION, ROWS, '"source:load": expected a function'),
    "a bad cell": (offers.PLAN, with_cell("spend"), 'line 5, column "spend": expected a number'),
    "a stray arm": (offers.PLAN, with_cell("group"), "no planned arm (1 different)"),
    "a stray level": (
        offers.PLAN + '[columns.region]\nlevels = ["north", "south", "west"]',
        with_cell("region"),
        "in 1 rows",
    ),
}


@pytest.mark.parametrize(("plan", "rows", "kept"), LEAKS.values(), ids=LEAKS)
def test_a_halt_quotes_in_the_terminal_and_not_in_the_record(tmp_path, plan, rows, kept):
    project = Project(tmp_path, plan, rows)
    project.write("source.py", f"def load():\n    raise OSError('cannot connect as ' + {SECRET[::-1]!r}[::-1])")
    project.readout("lock").passed()
    assert SECRET in project.pytest("--record").failed()
    assert holding(project, SECRET) == []
    assert kept in project.ledger()[-1]["changes"][0]
    project.readout("report").passed()
    assert holding(project, SECRET) == []


def test_neither_the_nearest_cell_nor_a_tests_failure_is_kept(tmp_path):
    rule = '[[exclusions]]\nname = "staff"\nwhen = { column = "region", is = "hunter3@example.org" }'
    project = Project(tmp_path, offers.PLAN + rule, with_cell("region"))
    project.write(
        "test_own.py", "import os\ndef test_it(study):\n    assert not os.path.exists('fail'), study.rows().region[3]"
    )
    project.readout("lock").passed()
    assert SECRET in project.pytest("--record").passed()
    project.write("fail", "")
    assert SECRET in project.pytest().failed()
    assert holding(project, SECRET) == []


def halted_by_an_earlier_release(tmp_path):
    project = Project(tmp_path, offers.PLAN, with_cell("spend"))
    project.readout("lock").passed()
    project.pytest("--record").failed()
    entries = project.ledger()
    del entries[1]["commitments"]
    entries[1]["changes"] = [f'customers.csv, line 5, column "spend": expected a number, found "{SECRET}".']
    records.rechain(project, entries)
    project.commit("Halt")
    project.save(ROWS)
    return project


def test_what_an_earlier_release_logged_can_be_redacted_and_the_chain_still_verifies(tmp_path):
    project = halted_by_an_earlier_release(tmp_path)
    project.pytest("--record").passed()
    project.commit("Record")
    assert "ledger.jsonl" in holding(project, SECRET)
    before = project.ledger()

    assert "Earlier commits still hold the text" in project.readout("redact", "--why", "It quotes an address.").passed()
    assert holding(project, SECRET) == []
    *kept, logged = project.ledger()
    assert [it["hash"] for it in kept] == [it["hash"] for it in before]
    assert (logged["event"], logged["why"], logged["details"]) == ("redaction", "It quotes an address.", {"lines": [2]})
    project.commit("Redact")
    assert {it["status"] for it in records.verified(project)["commitments"]} == {"kept"}
    assert "nothing to redact" in project.readout("redact", "--why", "Again.").failed()
    project.edit("snapshots/ledger.jsonl", "has been redacted", "was harmless")
    assert "an entry that was edited" in project.readout("verify").failed()


@pytest.mark.parametrize("ours", ["redacted", "amended"])
def test_a_merge_carries_a_redaction_over_whichever_ledger_goes_on(tmp_path, ours):
    project = halted_by_an_earlier_release(tmp_path)
    project.commit("Mend the data")
    project.run("git", "branch", "amended").passed()
    project.run("git", "checkout", "-q", "-b", "redacted").passed()
    project.readout("redact", "--why", "It quotes an address.").passed()
    project.commit("Redact")
    project.run("git", "checkout", "-q", "amended").passed()
    project.edit("plan.toml", "seed = 7", 'seed = 7\nlimitations = ["One week only."]')
    project.readout("amend", "--why", "A caveat.").passed()
    project.commit("Amend")
    project.run("git", "checkout", "-q", ours).passed()
    theirs = "amended" if ours == "redacted" else "redacted"
    assert "CONFLICT" in project.run("git", "-c", "user.name=test", "-c", "user.email=t@example.org", "merge", theirs)
    assert "as one of the branches had" in project.readout("amend", "--why", "Merged.").passed()
    assert holding(project, SECRET) == []
    assert project.ledger()[-1]["why"] == "Carried over a merge: It quotes an address."
    project.commit("Merge")
    assert records.verified(project, "--no-recompute")["history"]["status"] == "kept"


def test_a_superseded_ledger_is_redacted_too(tmp_path):
    project = Project(tmp_path, offers.PLAN, with_cell("spend"))
    project.readout("lock").passed()
    project.pytest("--record").failed()
    project.commit("Halt")
    project.readout("lock", "--supersede", "--why", "Afresh.").passed()
    assert "superseded/1/ledger.jsonl" in project.readout("redact", "--why", "To be sure.").passed()
    assert holding(project, "expected a number") == []
    assert records.verified(project, "--no-recompute")["history"]["status"] == "kept"


BLANKS = {
    "dropped": offers.PLAN.replace('column = "spend"', 'column = "spend"\nmissing = "drop"'),
    "excluded": offers.PLAN + '[[exclusions]]\nname = "no spend"\nwhen = { column = "spend", missing = true }',
}


@pytest.mark.parametrize("plan", BLANKS.values(), ids=BLANKS)
def test_who_has_a_blank_outcome_is_not_told_by_arm_until_the_effects_are(tmp_path, plan):
    rows = offers.customers(6_000)
    blank = rows.index % 100 < np.where(rows.group == "offer", 21, 25)
    lost = rows.group[blank].value_counts()
    telling = [f"{count:,}" for count in (*lost, *(3_000 - lost))]
    project = Project(tmp_path, plan, rows.assign(spend=rows.spend.mask(blank)))
    project.readout("lock").passed()

    def shown(ran):
        study, page = Study(tmp_path), (project.record / "readout.html").read_text(encoding="utf-8")
        text = " ".join(
            [ran.output, re.sub(r"(?s)<(style|script).*?</\1>", "", page), repr(study.gates), study.flow().to_csv()]
        )
        return [it for it in telling if re.search(rf"(?<![\w.,#]){it.replace(',', ',?')}(?![\w.]\w)\b", text)]

    blind = project.pytest("-v").passed()
    assert shown(blind) == []
    assert "the arms lost units unequally" not in blind
    recorded = project.pytest("--record").passed()
    assert set(shown(recorded)) >= set(telling[:2])
    assert records.verified(project)["attrition"]["status"] == "flagged"


CUT = '[segments]\nmetric = "revenue"\ndimensions = ["region"]\n'


def with_east(treated, controls, rows=ROWS):
    east = [*rows.index[rows.group == "offer"][:treated], *rows.index[rows.group == "control"][:controls]]
    return rows.assign(region=rows.region.mask(rows.index.isin(east), "east"))


def estimated(project):
    (cut,) = Study(project.recorded().folder).segments.interactions
    return [it.level for it in cut.segments if not isinstance(it.effect, NotEstimable)]


@pytest.mark.parametrize(
    ("sizes", "floor", "hidden"),
    [((2, 2), "", True), ((4, 30), "", True), ((5, 5), "", False), ((2, 2), "floor = 2\n", False)],
)
def test_a_segment_under_the_floor_records_no_statistic(tmp_path, sizes, floor, hidden):
    rows = with_east(*sizes)
    project = Project(tmp_path, floor + offers.PLAN + CUT, rows)
    assert estimated(project) == ["east", "north", "south", "west"][hidden:]
    east, *rest = project.section("segments")["interactions"][0]["segments"]
    assert bool(re.search(r": -?\d", json.dumps(east))) != hidden
    # The arms' totals less the other levels' counts would be east's, so the next smallest has none either.
    uncounted = [it["level"] for it in rest if it.get("treated") is None and it.get("controls") is None]
    assert uncounted == ([rows.region.value_counts().index[-2]] if hidden else [])


def test_where_it_could_be_had_by_subtraction_another_is_withheld_with_it(tmp_path):
    rows = ROWS.assign(
        group=["control", "offer"] * 200, region=np.repeat(["east", "north", "south", "west"], [4, 96, 140, 160])
    )
    assert estimated(Project(tmp_path, offers.PLAN + CUT, rows)) == ["south", "west"]


def test_a_subgroup_under_the_floor_is_not_described(tmp_path):
    among = '[metrics.east]\nkind = "mean"\ncolumn = "spend"\namong = { column = "region", is = "east" }'
    status = Project(tmp_path, offers.PLAN + among, with_east(4, 5)).recorded().estimates().status
    assert (status["arm.east.offer"], status["arm.east.control"]) == ("not estimable", "descriptive")


LEAVING_OUT = """
[metrics]
rest = { kind = "mean", column = "spend", among = { column = "region", is_not = "east" } }
everyone = { kind = "mean", column = "spend", among = { column = "region", is_not = "nowhere" } }
alone = { kind = "mean", column = "history", among = { column = "region", is_not = "east" } }
"""


def test_nor_is_one_that_leaves_out_fewer_where_the_whole_would_give_them_away(tmp_path):
    status = Project(tmp_path, offers.PLAN + LEAVING_OUT, with_east(4, 5)).recorded().estimates().status
    assert list(status.index[status == "not estimable"]) == ["arm.rest.offer"]
    assert {status[f"arm.{it}"] for it in ("rest.control", "everyone.offer", "alone.offer")} == {"descriptive"}
