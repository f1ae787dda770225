"""Each kind of analysis as whole processes, on some rows and on ten times as many.

Usage: python benchmarks/features.py [ROWS [FEATURE...]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import INTERFACES, apart, measure, record

PLAN = """
format = 1
title = "A feature"
seed = 1
data.path = "../units.parquet"
data.unit = "id"
design.arm = "{arm}"
design.control = "control"
design.allocation = {allocation}
metrics.spend = {{ kind = "mean", column = "spend" }}
hypotheses.H1.metric = "{metric}"
{treatment}
"""
ADJUSTED = 'hypotheses.H1.adjust = ["x0", "x1", "x2", "region"]\n'
CLUSTERED = 'design.cluster = "store"\ndesign.block = "area"\n'
FEATURES = {
    "One mean": "",
    "Lin's adjustment": ADJUSTED,
    "Pairs, adjusted": 'hypotheses.H1.adjust = ["x0", "x1", "x2"]\ndesign.block = "pair"',
    "Clusters in blocks, adjusted": ADJUSTED + CLUSTERED,
    "Clusters, by randomization": CLUSTERED + 'hypotheses.H1.method = "randomization"',
    "105 segments, adjusted": 'segments = { metric = "spend", dimensions = ["region", "city"], adjust = ["x0"] }',
    "A subgroup and an interaction": 'hypotheses.H1.where = { column = "region", is_not = "r0" }\n'
    'hypotheses.H2 = { metric = "spend", treatment = "offer", interaction = "member" }\n'
    'hypotheses.H3 = { metric = "spend", treatment = "offer", interaction = "x0" }',
    "A factorial contrast": "hypotheses.H1.contrast = { both = 1, offer = -1, reminder = -1, control = 1 }",
    "A relative guardrail": 'metrics.left = { kind = "proportion", column = "left", better = "lower" }\n'
    'hypotheses.G1 = { metric = "left", treatment = "offer", scale = "relative", harm_margin = 0.1 }',
    "A capped ratio, with CUPED": 'metrics.m = { kind = "ratio", numerator = "spend", denominator = "orders", '
    'cap_quantile = 0.99 }\nhypotheses.H1.cuped = "x0"',
    "A quantile": 'metrics.m = { kind = "quantile", column = "spend", quantile = 0.9 }',
    "Lee's bounds": 'metrics.m = { kind = "mean", column = "rating", missing = "drop" }',
    "A complier effect": 'hypotheses.H1.received = "opened"',
    "An index": 'metrics.m = { kind = "index", columns = ["spend", "orders", "left"], reverse = ["left"] }',
    "A time to an event, in blocks": 'metrics.m = { kind = "time-to-event", time = "days", event = "left", '
    'horizon = 90 }\ndesign.block = "region"',
    "A bucketed bootstrap": "hypotheses.H1.bootstrap = true\nbootstrap.buckets = 2_000",
    "Balance and a baseline table": 'gates.balance = ["x0", "x1", "x2", "region", "member"]',
}


def write_units(file, rows):
    rng, unit = np.random.default_rng(2), np.arange(rows)
    store, x = rng.integers(0, rows // 100, rows), rng.normal(size=(3, rows))
    offered, lasts = (unit + rng.integers(0, 2, rows // 2).repeat(2)) % 2, rng.exponential(120, rows)
    spend = rng.lognormal(2 + x.sum(0) / 4, 0.5).round(2)
    arms = ["control", "offer", "reminder", "both"]
    columns = {
        "id": np.strings.add("u", unit.astype(str)),
        "arm": pd.Categorical.from_codes(offered, arms),
        "cell": pd.Categorical.from_codes(rng.integers(0, 4, rows), arms),
        "store_arm": pd.Categorical.from_codes(store % 2, arms),
        "region": pd.Categorical.from_codes(rng.integers(0, 5, rows), [f"r{at}" for at in range(5)]),
        "city": pd.Categorical.from_codes(rng.integers(0, 100, rows), [f"c{at}" for at in range(100)]),
    }
    columns |= {"pair": unit // 2, "store": store, "area": store // 20, "x0": x[0], "x1": x[1], "x2": x[2]}
    columns |= {"spend": spend, "orders": 1 + rng.poisson(1, rows), "member": rng.integers(0, 2, rows)}
    columns |= {"rating": np.where(rng.random(rows) < 0.2, np.nan, spend), "opened": offered * rng.integers(0, 2, rows)}
    columns |= {"days": np.ceil(np.minimum(lasts, 100)), "left": (lasts < 100).astype(int)}
    pd.DataFrame(columns).to_parquet(file, row_group_size=2**17)


def write_plan(folder, tables):
    arms = ["control", "offer", *(["reminder", "both"] if "contrast" in tables else [])]
    head = PLAN.format(
        arm="cell" if "contrast" in tables else "store_arm" if "cluster" in tables else "arm",
        allocation=f"{{ {', '.join(f'{it} = 1' for it in arms)} }}",
        metric="m" if "metrics.m " in tables else "spend",
        treatment="" if "contrast" in tables else 'hypotheses.H1.treatment = "offer"',
    )
    folder.mkdir()
    (folder / "plan.toml").write_text(head + tables)
    return folder


def main(scratch, rows, names):
    homes = [Path(scratch, "small"), Path(scratch, "large")]
    for home, size in zip(homes, (rows, 10 * rows), strict=True):
        home.mkdir()
        apart(write_units, home / "units.parquet", size)
    print(f"Feature | {' | '.join(INTERFACES)} | most memory; each on {rows:,} rows, and then ten times as many")
    for at, name in enumerate(names):
        studies = [record(write_plan(home / str(at), FEATURES[name])) for home in homes]
        costs = [[measure(*command, folder=it) for it in studies] for command in INTERFACES.values()]
        times = [" / ".join(f"{it.seconds:.1f}" for it in pair) for pair in costs]
        memory = " / ".join(f"{max(it.megabytes for it in same):,.0f}" for same in zip(*costs, strict=True))
        print(" | ".join([name, *times, memory]), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder, int(sys.argv[1]) if sys.argv[1:] else 200_000, sys.argv[2:] or FEATURES)
