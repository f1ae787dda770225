"""`readout index` on 200 studies and `readout verify` on 30, against what a team would run without them.

One study is blind, and one is then broken. The script fails unless all are listed, and neither shows an effect.
Usage: python benchmarks/team.py
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PYTEST, READOUT, ROOT, Cost, compare, measure

sys.path.insert(0, str(ROOT))

from fixtures import offers
from fixtures.project import Project
from readout.lifecycle import locking
from readout.workflow.runner import open_study

INDEXED, VERIFIED, UNITS = 200, 30, 2_000
METRIC = '[metrics.revenue]\nkind = "mean"\ncolumn = "spend"\n'
# What a team's own script would gather. It checks no hash, and knows of no state.
GATHER = """
import pathlib, pandas
files = sorted(pathlib.Path().glob("*/*/snapshots/estimates.csv"))
pandas.concat({str(it): pandas.read_csv(it) for it in files}).to_csv("gathered.csv")
"""


def build(root):
    """Each study has data of its own. Those to verify are in a git repository."""
    (root / "team.toml").write_text(METRIC)
    plan = 'extends = "../../team.toml"\n' + offers.PLAN.replace(METRIC, "")
    names = [f"{'recent' if at < VERIFIED else 'older'}/{at:03}" for at in range(INDEXED)]
    for at, name in enumerate(names):
        project = Project(root / name, plan.replace("Spring offer", f"Test {at}"), offers.customers(UNITS, at % 4, at))
        locking.lock(open_study(project.folder))
    measure(*PYTEST, "--record", *names[1:], folder=root)
    Project(root / "recent").commit()
    return names


def check(root, names):
    Project(root / names[1]).edit("snapshots/effects.json", '"estimate": ', '"estimate": 1')
    measure(*READOUT, "index", "--csv", "index.csv", folder=root)
    rows = {it["study"]: it for it in csv.DictReader((root / "index.csv").read_text().splitlines())}
    assert [rows[it]["state"] for it in names] == ["blind", "broken", *["complete"] * (INDEXED - 2)]
    assert [bool(rows[it]["estimate"]) for it in names] == [False, False, *[True] * (INDEXED - 2)]
    done = subprocess.run([*READOUT, "verify", "recent", "--json"], cwd=root, capture_output=True)
    found = [(it["ok"], bool(it["estimates"])) for it in json.loads(done.stdout)["studies"]]
    assert (done.returncode, found) == (1, [(True, False), (False, False), *[(True, True)] * (VERIFIED - 2)])
    print("The broken study hid no other, and neither it nor the blind one showed an effect.")


def main(root):
    names = build(root)

    def run(*arguments, program=READOUT):
        # A child's peak memory starts from this process's, which has locked the studies, so only time is compared.
        return lambda: Cost(measure(*program, *arguments, folder=root).seconds)

    indexes = {
        "readout index": run("index"),
        "with the CSV and the page": run("index", "--csv", "index.csv", "--html", "index.html"),
        "readout index on one study": run("index", names[2]),
        "pandas on the estimates.csv files": run("-c", GATHER, program=[sys.executable]),
    }
    compare(f"The index of {INDEXED} studies", 3, **indexes)
    verifications = {
        "readout verify": run("verify", "recent", "--recompute"),
        "from their records alone": run("verify", "recent", "--no-recompute"),
        "on a tenth of them": run("verify", *names[1 : 1 + VERIFIED // 10], "--recompute"),
        "on one of them": run("verify", names[1], "--recompute"),
        "pytest on them all": run("recent", program=PYTEST),
    }
    compare(f"Verifying {VERIFIED} studies of {UNITS:,} units", 1, **verifications)
    check(root, names)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
