"""A study in other people's checkouts: narrow pipes, several drives, no right to write, and ignore rules."""

import ntpath
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fixtures import offers, records
from fixtures.project import Project
from readout.cli import app

FROZEN = Path(__file__).parents[1] / "format_1"
# Each command in turn, in one interpreter whose streams are set up as for a pipe on Windows.
COMMANDS = """
import shlex, sys, pytest
from readout.cli import main

for name, *arguments in map(shlex.split, sys.argv[1:]):
    print("$", name, *arguments)
    sys.stdout.reconfigure(errors="strict")
    sys.argv = [name, *arguments]
    try:
        sys.exit(pytest.main(arguments)) if name == "pytest" else main()
    except SystemExit as stop:
        print("exit", int(stop.code or 0))
"""


def test_every_command_keeps_its_signs_in_a_cp1252_pipe(tmp_path):
    project = Project(tmp_path, records.TARGETED, offers.customers(400, effect=-3))
    project.recorded().edit("plan.toml", "Spring offer", "Offre ≥ 5 €, 春")
    project.write("draft/rows.csv", "group,dépense−\n" + "control,1\noffer,-2\ncontrol,3\noffer,4\n" * 20)
    commands = {
        "readout verify": 1,
        "readout amend --why Title.": 0,
        "pytest --record": 0,
        "readout verify -v": 0,
        "readout verify --json": 0,
        "readout report": 0,
        "readout fetch": 0,
        "readout release --to mailer --policy everyone": 0,
        "readout certify --flight .": 1,
        "readout lock --supersede --why Again.": 0,
        "readout init draft/rows.csv": 1,
        "readout --help": 0,
    }
    environment = {name: it for name, it in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS, *commands],
        cwd=tmp_path,
        env=environment | {"PYTHONIOENCODING": "cp1252", "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="cp1252",
    )
    assert done.returncode == 0, done.stdout
    said = dict(part.split("\n", 1) for part in f"\n{done.stdout}".split("\n$ ")[1:])
    assert {command: int(text.split()[-1]) for command, text in said.items()} == commands, done.stdout
    assert '"Spring offer" -> "Offre >= 5 €, \\u6625"' in said["readout verify"]
    estimate = f"{project.section('superseded/1/effects')['hypotheses'][0]['main']['estimate']:.1f}"
    for command in ("pytest --record", "readout verify -v"):
        assert estimate[:3] in said[command]
        assert "\\u2212" not in said[command]


def test_a_study_on_another_drive_is_named_by_its_whole_path(recorded, monkeypatch):
    relpath = os.path.relpath

    def on_windows(path, start=os.curdir):
        return ntpath.relpath("D:/study", "C:/work") if start == os.curdir else relpath(path, start)

    monkeypatch.setattr(os.path, "relpath", on_windows)
    with pytest.raises(ValueError, match="on mount"):
        os.path.relpath(recorded.folder)
    for command in (["verify"], ["amend", "--why", "Moved."], ["report"]):
        ran = CliRunner().invoke(app, [*command, str(recorded.folder)], catch_exceptions=False)
        assert ran.exit_code == 0, ran.output
    assert ran.output.strip() == str(recorded.record / "readout.html")


def test_a_read_only_checkout_is_green_and_says_that_the_page_was_not_written(recorded):
    (recorded.record / "readout.html").unlink()
    # Without this capability root is held to a file's mode too.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    recorded.run("chmod", "-R", "a-w", ".").passed()
    try:
        ran = recorded.run(*unprivileged, "pytest").passed()
        assert "Permission denied" in recorded.run(*unprivileged, "readout", "report").failed()
    finally:
        recorded.run("chmod", "-R", "u+w", ".").passed()
    assert "The page was not written" in ran
    assert "Permission denied" in ran
    assert "Recommendation: " in ran
    assert " broken" not in ran


@pytest.mark.parametrize("made_by", ["this release", "0.1.0"])
def test_a_repositorys_ignore_rules_keep_no_result_out_of_git(recorded, tmp_path, made_by):
    project = recorded
    if made_by == "0.1.0":
        project = Project(shutil.copytree(FROZEN / "simple", tmp_path / "old"))
        project.readout("report").passed()
    project.write(".gitignore", "*.csv\n*.json\n")
    project.write("snapshots/.released/1/audience.csv", "id\n1\n")
    project.commit()
    tracked = project.run("git", "ls-files").output.split()
    assert [name for name in tracked if name.endswith((".csv", ".html"))] == ["snapshots/estimates.csv"]
    project.run("git", "clone", "-q", ".", tmp_path / "clone").passed()
    assert records.verified(Project(tmp_path / "clone"))["ledger"]["status"] == "kept"
