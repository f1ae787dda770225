"""The tutorial as written, from an empty folder, on the built wheel in an environment of its own."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from fixtures.manual import ROOT, blocks

PAGE = ROOT / "docs" / "tutorial.md"


def test_the_tutorial_runs_from_the_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as packed:
        assert {"readout/plan/plan.schema.json", "readout/py.typed"} <= set(packed.namelist())
    folder = tmp_path / "empty"
    folder.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHON"))}
    environment |= {
        "READOUT": str(wheel),
        "PATH": os.pathsep.join([str(Path(sys.base_prefix) / "bin"), os.environ["PATH"]]),
        "PIP_CONSTRAINT": str(ROOT / "constraints.txt"),
        "PIP_COMPILE": "0",
        **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "test@example.org" for who in ("AUTHOR", "COMMITTER")},
    }
    script = "\n".join(blocks(PAGE, "sh"))
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stdout + done.stderr
    assert set("".join(blocks(PAGE, "text")).splitlines()) <= set(done.stdout.splitlines())
    means = pd.read_csv(folder / "customers.csv").groupby("group").spend.mean()
    estimates = pd.read_csv(folder / "snapshots" / "estimates.csv", index_col="id")
    assert pytest.approx(means.offer - means.control) == estimates.estimate.H1
    assert (folder / "snapshots" / "readout.html").is_file()
