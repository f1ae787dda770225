import shutil

import pandas as pd
import pytest

from fixtures import offers
from fixtures.project import Project
from readout.lifecycle import locking
from readout.workflow.runner import open_study

HOSTILE = '=HYPERLINK("x") <script>alert(1)</script> | [a](b) \\u001b[31m'
CHURN = """
[metrics.churn]
kind = "time-to-event"
time = "days"
event = "left"
horizon = 30

[decision]
rule = "none"
"""
# By folder: the true effect, and what follows the smallest plan, whose last table is [hypotheses.H1].
STUDIES = {
    "won": (3, ""),
    "null": (0, ""),
    "web/two arms": (1, '[hypotheses.H2]\nmetric = "revenue"\ntreatment = "gift"\n'),
    "capped": (3, ""),
    "lift-1": (2, 'scale = "relative"\n'),
    "lift-2": (4, 'scale = "relative"\n'),
    "subgroup": (5, 'where = { column = "region", is = "north" }\n'),
    "interaction": (3, 'interaction = "history"\n'),
    "interim": (0.3, "[looks]\nunits = 600\nat = [0.5, 1]\n"),
    "churn": (0, CHURN),
    "given-up": (-3, ""),
    "blind": (77, ""),
}


def _study(root, name, seed):
    effect, more = STUDIES[name]
    plan, rows = offers.PLAN.replace("Spring offer", f"Test {seed}") + more, offers.customers(300, effect, seed)
    if name == "web/two arms":
        plan = plan.replace("offer = 1 }", "offer = 1, gift = 1 }")
        gift = offers.customers(300, 6, 99).query("group == 'offer'").assign(group="gift")
        rows = pd.concat([rows, gift]).assign(customer_id=range(450))
    elif name == "capped":
        plan = plan.replace('column = "spend"', 'column = "spend"\ncap = 30')
    elif name == "churn":
        plan = plan.replace('metric = "revenue"', 'metric = "churn"')
        rows = rows.assign(days=rows.spend.round(), left=rows.customer_id % 3 > 0).astype({"left": int})
    owner = HOSTILE.replace('"', '\\"') if name == "null" else "Growth"
    project = Project(root / name, f'owner = "{owner}"\n{plan}', rows)
    locking.lock(open_study(project.folder))
    return project


@pytest.fixture(scope="session")
def team(tmp_path_factory):
    """A folder with a study in every state. No test may change it."""
    root = Project(tmp_path_factory.mktemp("team"))
    made = {name: _study(root.folder, name, seed) for seed, name in enumerate(STUDIES)}
    root.pytest("--record", *(name for name in STUDIES if name != "blind")).passed()
    root.pytest("--record-through", "gates", "blind").passed()
    made["given-up"].edit("plan.toml", "format", 'abandoned = "The offer was withdrawn"\nformat')
    locking.amend(open_study(made["given-up"].folder), "Given up")
    for name in ("won-again", "tampered"):
        shutil.copytree(made["won"].folder, root.folder / name)
    Project(root.folder / "tampered").edit("snapshots/effects.json", '"estimate": ', '"estimate": 1')
    root.write("draft/plan.toml", offers.PLAN)
    root.write("a-typo/plan.toml", offers.PLAN.replace("seed = 7", "seed = = 7"))
    root.write("other-tool/plan.toml", "[steps]\nbuild = true\n")
    root.write(".venv/plan.toml", offers.PLAN)
    return root
