"""`pytest --rehearse` on plans of any size.

Usage: python benchmarks/rehearsals.py [UNITS-ARMS-METRICS-dense|sparse ...]. The last of the usual cases takes minutes.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import PYTEST, compare, measure

CASES = [
    "500-2-1-dense",
    "10000000-2-1-sparse",
    "500-20-1-dense",
    "10000000-20-1-dense",
    "10000-2-100-dense",
    "10000000-2-100-sparse",
    "10000000-20-100-dense",
]


def plan(units, arms, metrics, outcome):
    """Every metric has an effect of its own. Two arms make one family of all metrics, and more make one a metric."""
    lines = [
        'format = 1\ntitle = "Benchmark"\nseed = 1\n[data]\npath = "absent.csv"\nunit = "user"',
        '[design]\narm = "variant"\ncontrol = "v0"',
        f"allocation = {{ {', '.join(f'v{arm} = 1' for arm in range(arms))} }}",
        f'[decision]\nmetric = "m0"\n[rehearsal]\nunits = {units}',
    ]
    for at in range(metrics):
        dense = f"mean = 25\nsd = 8\neffect = {0.5 + at / 100}"
        sparse = f"rate = 0.02\nmean = 1.5\nsd = 14\nlift = {0.1 + at / 500}"
        lines.append(f"[rehearsal.columns.m{at}]\n{sparse if outcome == 'sparse' else dense}")
        lines.append(f'[metrics.m{at}]\nkind = "mean"\ncolumn = "m{at}"')
        for arm in range(1, arms):
            lines.append(f'[hypotheses.m{at}-v{arm}]\nmetric = "m{at}"\ntreatment = "v{arm}"')
            lines += [f'family = "m{at}"'] * (arms > 2)
    return "\n".join(lines) + "\n"


for case in sys.argv[1:] or CASES:
    *sizes, outcome = case.split("-")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.toml").write_text(plan(*map(int, sizes), outcome))
        compare(case, 1, rehearsal=partial(measure, *PYTEST, "--rehearse", folder=folder))
