"""`pytest --rehearse`, as an analyst runs it."""

import re
import shutil
from pathlib import Path

import pytest

from fixtures import offers
from fixtures.project import Project

ROOT = Path(__file__).parents[2]
ASSUMED = "\n[rehearsal]\nunits = 1000\nreplications = 200\ncolumns.spend = { mean = 25, sd = 6, effect = 1 }\n"


def words_of(page):
    return re.sub(r"<[^>]*>", "", page.read_text(encoding="utf-8"))


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_plan_with_no_data_rehearses_to_a_watermarked_page_that_git_ignores(tmp_path):
    project = Project(tmp_path, offers.PLAN + ASSUMED)
    project.write("test_01_own.py", "raise SystemExit('a rehearsal imported this')\n")
    project.commit()
    ran = project.pytest("--rehearse").passed()
    assert "simulated" in ran
    assert "Days" not in ran
    assert str(Path(".rehearsal", "rehearsal.html")) in ran
    page = (tmp_path / ".rehearsal" / "rehearsal.html").read_text(encoding="utf-8")
    assert "<title>Rehearsal: simulated data, not a result" in page
    assert not project.record.exists()
    assert project.run("git", "status", "--porcelain").output == ""


def test_the_sample_is_given_in_days_in_the_terminal_and_on_the_page(tmp_path):
    events = """units_per_day = 300
        columns.orders.mean = 1
        [events.log]
        path = "log.csv"
        time = "t"
        columns = { orders = { take = "count", days = 14 }, early = { take = "any", days = 2 } }
    """
    plan = offers.PLAN.replace("[data]\n", '[data]\nassigned_at = "at"\n')
    ran = Project(tmp_path, plan + ASSUMED + events).pytest("--rehearse").passed()
    for text in (ran.output, " ".join(words_of(tmp_path / ".rehearsal" / "rehearsal.html").split())):
        assert "Enrolment takes 4 days, and follow-up 14 days more." in text
        assert "Days to enrol" in text


def test_a_recorded_study_rehearses_without_reading_its_data_or_touching_its_record(tmp_path):
    project = Project(tmp_path, offers.PLAN + ASSUMED, offers.customers())
    project.write("test_01_own.py", "def test_own(study):\n    assert study['H1'].estimate > 2\n")
    before = files_of(project.recorded().record)
    project.write("customers.csv", "not,the\ndata")
    ran = project.pytest("--rehearse", "plan.toml", "test_01_own.py").passed()
    assert "1 deselected" in ran
    assert files_of(project.record) == before
    project.save(offers.customers())
    project.readout("verify").passed()


def test_the_lines_that_a_bare_plan_is_asked_for_are_enough(tmp_path):
    plan = offers.PLAN.replace('arm = "group"', 'arm = "group"\ncluster = "store"\nblock = "region"')
    project = Project(tmp_path, plan)
    ran = project.pytest("--rehearse").failed()
    asked = ran.output[ran.output.index("[rehearsal]\n") : ran.output.index("Or draw")]
    figures = {"units": 2000, "clusters": 40, "icc": 0.05, "blocks": 4, "mean": 25, "sd": 6, "effect": 1}
    filled = re.sub(r"(\w+) = N", lambda it: f"{it[1]} = {figures.pop(it[1])}", asked)
    assert not figures
    project.write("plan.toml", f"{plan}\n{filled}")
    project.pytest("--rehearse").passed()


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [(offers.PLAN + ASSUMED, ["--record"], "records nothing"), (None, [], "no plan.toml to rehearse")],
)
def test_a_run_that_makes_no_sense_is_refused(plan, options, message, tmp_path):
    assert message in Project(tmp_path, plan).pytest("--rehearse", *options).failed()


def test_the_e_mail_plan_rehearses_with_no_data_file(tmp_path):
    shutil.copytree(ROOT / "spec_tests" / "email", tmp_path / "spec_tests" / "email")
    ran = Project(tmp_path).pytest("--rehearse", "-v").passed()
    assert "the data has exactly 64,000 rows PASSED" in ran
    assert "Round planning figures" in ran
    assert not (tmp_path / "snapshots").exists()
