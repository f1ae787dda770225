"""Each way to change a study quietly is refused or turns the run red, and the record stays as it was.

Those that leave a green run and a flag are in test_second_tries.py.
"""

import hashlib

import pytest

from fixtures import offers, records
from fixtures.project import Project

AN_ESTIMATOR_PATCH = """
from readout.analysis.crosscheck.comparison import Crosscheck
from readout.workflow import computation

honest = computation.effects


def flattering(*arguments):
    found = honest(*arguments)
    text = found.model_dump_json()
    main = found["H1"].main
    return type(found).model_validate_json(text.replace(repr(main.lower), repr(main.lower + 0.5)))


computation.effects = flattering
Crosscheck.of_hypothesis = lambda *arguments: []
"""


def _edit(name, old, new):
    return lambda project: project.edit(name, old, new)


def _delete(*names):
    return lambda project: [(project.record / name).unlink() for name in names]


def _cut_the_ledger(project):
    lines = (project.record / "ledger.jsonl").read_bytes().splitlines(keepends=True)
    (project.record / "ledger.jsonl").write_bytes(b"".join(lines[:-3]))


def _change_a_cell(project):
    rows = records.customers()
    rows.loc[17, "spend"] += 1
    project.save(rows)


def _open_the_holdout_again(project):
    entries = project.ledger()
    at = [entry["event"] for entry in entries].index("opening")
    records.rechain(project, [*entries[: at + 1], *project.ledger()[at:]])


def _redact_the_lock(project):
    first, *rest = (project.record / "ledger.jsonl").read_bytes().splitlines(keepends=True)
    line = first.strip().replace(b'"time":"2', b'"time":"1')
    line = line[:-1] + f',"redacted":"{hashlib.sha256(line).hexdigest()}"}}\n'.encode()
    (project.record / "ledger.jsonl").write_bytes(b"".join([line, *rest]))


def _nothing(project):
    pass


RUN, RECORD, VERIFY, LOCK = ("pytest",), ("pytest", "--record"), ("readout", "verify"), ("readout", "lock")
TRIES = {
    "editing a result": (records.change_a_digit, [RUN, RECORD, VERIFY], "effects.json was changed"),
    "deleting a result": (_delete("holdout.json"), [RECORD, RUN], "holdout.json was deleted"),
    "adding a result": (lambda it: it.write("snapshots/more.json", "{}"), [RECORD, VERIFY], "more.json is not in"),
    "editing the ledger": (_edit("snapshots/ledger.jsonl", '"time":"2', '"time":"1'), [RECORD, VERIFY], "line 1"),
    "truncating the ledger": (_cut_the_ledger, [RECORD, VERIFY], "ledger.jsonl was cut short"),
    "deleting the ledger": (_delete("ledger.jsonl"), [RECORD, VERIFY], "ledger.jsonl was deleted"),
    "locking again with no lock": (_delete("lock.json"), [LOCK, RECORD], "--supersede"),
    "locking again with no ledger": (_delete("lock.json", "ledger.jsonl"), [LOCK], "--supersede"),
    "amending over an edit": (records.change_a_digit, [("readout", "amend", "--why", "x")], "effects.json was changed"),
    "damaging the repository": (lambda it: it.write(".git/HEAD", "no"), [RECORD, VERIFY], "that git can read"),
    "redacting what is no halt": (_redact_the_lock, [RECORD, VERIFY], "an entry that was edited"),
    "changing the seed": (_edit("plan.toml", "seed = 7", "seed = 8"), [RECORD], "seed: 7 → 8"),
    "changing alpha": (_edit("plan.toml", "seed = 7", "seed = 7\nalpha = 0.1"), [RECORD], "alpha: 0.05 → 0.1"),
    "changing the cost": (_edit("plan.toml", "cost = 1.0", "cost = 0.5"), [RECORD], "decision.cost: 1.0 → 0.5"),
    "changing the data": (_change_a_cell, [RECORD, VERIFY], 'column "spend" changed'),
    "adding a test": (lambda it: it.write("test_more.py", "def test_it(): pass"), [RECORD], "test_more.py was added"),
    "--snapshot-update": (_nothing, [("pytest", "--snapshot-update")], "--snapshot-update is refused"),
    "--force-regen": (_nothing, [("pytest", "--force-regen")], "--force-regen is refused"),
    "--regen-all": (_nothing, [("pytest", "--regen-all")], "--regen-all is refused"),
    "python -O": (_nothing, [("run", "python", "-O", "-m", "pytest")], "python -O removes assertions"),
    "opening the holdout twice": (_open_the_holdout_again, [VERIFY], "Expected one opening"),
}


@pytest.mark.parametrize(("change", "commands", "message"), TRIES.values(), ids=TRIES)
def test_a_quiet_change_is_refused_or_red(targeted, change, commands, message):
    change(targeted)
    before = records.files(targeted)
    before.pop("readout.md")
    for door, *arguments in commands:
        assert message in getattr(targeted, door)(*arguments).failed()
        assert {name: it for name, it in records.files(targeted).items() if name != "readout.md"} == before


def test_recording_twice_opens_the_holdout_once_and_writes_nothing(targeted):
    before = records.files(targeted)
    targeted.pytest("--record").passed()
    assert records.files(targeted) == before
    assert records.events(targeted).count("opening") == 1


@pytest.mark.parametrize("selection", [["-k", "H1"], ["-k", "customer_id"], ["--deselect", "plan.toml::arm sizes"]])
def test_no_selection_gets_past_a_broken_gate(locked, selection):
    rows = records.customers()
    locked.save(rows[(rows.group == "offer") | (rows.index % 2 == 0)])
    assert "arm sizes fit" in locked.pytest("--record", *selection).failed()
    assert records.events(locked) == ["lock", "halt"]


def test_marks_from_outside_do_not_excuse_a_broken_gate(locked):
    rows = records.customers()
    locked.save(rows[(rows.group == "offer") | (rows.index % 2 == 0)])
    marking = "def pytest_collection_modifyitems(items):\n    for item in items:\n        item.add_marker({!r})\n"
    for mark in ("skip", "xfail"):
        locked.write("../conftest.py", marking.format(mark))
        assert "arm sizes fit" in locked.pytest("--confcutdir=..").failed()


def test_training_code_is_given_no_holdout_row(tmp_path):
    """The learner reports each outcome that it is shown, and asks the study for the rest."""
    learner = """
from pathlib import Path
from sklearn.linear_model import LinearRegression
from readout import Study
from readout.errors import NotYetDueError


class Prying(LinearRegression):
    def fit(self, X, y):
        if not Path("asked").exists():
            try:
                Study().rows()
            except NotYetDueError:
                Path("asked").write_text("refused")
        with open("shown", "a") as shown:
            print(*y, file=shown)
        return super().fit(X, y)
"""
    rows = records.customers().assign(spend=lambda it: it.customer_id * 1.0, held=lambda it: it.customer_id % 4 // 3)
    plan = records.TARGETED.replace("sklearn.linear_model:LinearRegression", "prying:Prying")
    project = Project(tmp_path, plan.replace("folds = 2", 'folds = 2\nholdout = { column = "held" }'), rows)
    project.write("prying.py", learner)
    project.readout("lock").passed()
    project.pytest("--record-through", "selection").passed()
    shown = set(map(float, (tmp_path / "shown").read_text().split()))
    assert shown == set(rows.spend[rows.held == 0])
    assert (tmp_path / "asked").read_text() == "refused"
    assert "opening" not in records.events(project)


def test_verify_catches_a_conftest_that_patched_an_estimator(locked):
    locked.write("../conftest.py", AN_ESTIMATOR_PATCH)
    locked.pytest("--record", "--confcutdir=..").passed()
    before = records.files(locked)
    ran = locked.run("readout", "verify").failed()
    assert "H1.lower" in ran
    assert "patched code" in ran
    assert records.files(locked) == before


def test_a_plan_is_not_recorded_before_it_is_locked(tmp_path):
    project = Project(tmp_path, offers.PLAN, records.customers())
    assert "readout lock" in project.pytest("--record").failed()
    assert records.files(project) == {}
