"""Blocks, clusters and covariates together, as whole processes. Usage: python benchmarks/designs.py"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import PYTEST, compare, measure
from sizes import INTERFACES, READOUT

PLAN = """
format = 1
title = "A design"
seed = 1
data = { path = "units.parquet", unit = "id" }
design = { arm = "arm", control = "control", allocation = { control = 1, offer = 1 }, DESIGN }
metrics.y = { kind = "mean", column = "y" }
hypotheses.H1 = { metric = "y", treatment = "offer"MORE }
"""
ADJUSTED = ', adjust = ["x0", "x1", "x2", "x3", "x4"]'
SEGMENTS = 'segments = { metric = "y", dimensions = ["level"] }'
# Rows, the design, more of the hypothesis, and more of the plan.
CASES = {
    "100,000 rows in pairs, with a 200-level segment": (100_000, 'block = "pair"', "", SEGMENTS),
    "1 million rows in pairs, with five covariates": (1_000_000, 'block = "pair"', ADJUSTED, ""),
    "5 million rows in 200 blocks, with five covariates": (5_000_000, 'block = "block"', ADJUSTED, ""),
    "5 million rows in 20,000 clusters and 200 blocks, with five covariates": (
        5_000_000,
        'block = "block", cluster = "cluster"',
        ADJUSTED + ', adjustment = "additive"',
        "",
    ),
}


def write(folder, rows, design, more, tables):
    rng, unit = np.random.default_rng(0), np.arange(rows)
    cluster = rng.integers(0, 20_000, rows)
    offered = (cluster if "cluster" in design else unit) % 2
    covariates = {f"x{at}": rng.normal(size=rows) for at in range(5)}
    y = sum(covariates.values()) + rng.normal(10, 1, rows) + 0.1 * offered
    columns = {"id": unit, "arm": pd.Categorical.from_codes(offered, ["control", "offer"]), "y": y, "pair": unit // 2}
    columns |= {"cluster": cluster, "block": cluster // 100, "level": rng.integers(0, 200, rows // 2).repeat(2)}
    pd.DataFrame(columns | covariates).to_parquet(Path(folder, "units.parquet"))
    Path(folder, "plan.toml").write_text(PLAN.replace("DESIGN", design).replace("MORE", more) + tables)


if __name__ == "__main__":
    for title, case in CASES.items():
        if sys.argv[1:] and sys.argv[1] not in title:
            continue
        with tempfile.TemporaryDirectory() as folder:
            # In a process of its own, because a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as writer:
                writer.submit(write, folder, *case).result()
            measure(*READOUT, "lock", folder=folder)
            measure(*PYTEST, "--record", folder=folder)
            compare(title, 1, **{name: partial(measure, *it, folder=folder) for name, it in INTERFACES.items()})
