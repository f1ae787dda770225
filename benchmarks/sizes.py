"""Whole processes, through each door, from 500 rows up.

Usage: python benchmarks/sizes.py [small] [grid] [large]. "large" writes 2 GB to a temporary folder.
"""

import sys
import tempfile
from functools import partial

from measure import PYTEST, compare, measure
from users import write_study

READOUT = (sys.executable, "-m", "readout")
DOORS = {
    "pytest": PYTEST,
    "readout verify": (*READOUT, "verify"),
    "readout.Study": (sys.executable, "-c", "import readout; readout.Study().estimates()"),
}
# Rows, file type, arms and metrics. Every study has a dense, a binary and a sparse metric.
GRID = [
    (500, "csv", 2, 3),
    (100_000, "csv", 2, 3),
    (100_000, "parquet", 20, 3),
    (100_000, "parquet", 2, 100),
    (1_000_000, "csv", 2, 3),
    (1_000_000, "parquet", 2, 3),
    (10_000_000, "csv", 2, 3),
    (10_000_000, "parquet", 2, 3),
]


def recorded(scratch, rows, suffix="parquet", arms=2, metrics=3):
    folder = f"{scratch}/{rows}-{suffix}-{arms}-{metrics}"
    write_study(folder, rows, suffix=suffix, arms=arms, extra_metrics=metrics - 3)
    measure(*READOUT, "lock", folder=folder)
    measure(*PYTEST, "--record", folder=folder)
    return folder


def small(scratch):
    imports = partial(measure, sys.executable, "-c", "import pandas, scipy.stats, statsmodels.api")
    study = partial(measure, *PYTEST, folder=recorded(scratch, 1_000, "csv"))
    compare("A 1,000-row study", 5, imports=imports, pytest=study)


def grid(scratch):
    for case in GRID:
        folder = recorded(scratch, *case)
        doors = {name: partial(measure, *command, folder=folder) for name, command in DOORS.items()}
        compare("{:,} rows of {}, {} arms, {} metrics".format(*case), 1, **doors)


def large(scratch):
    runs = {f"{rows:,} rows": partial(measure, *PYTEST, folder=recorded(scratch, rows)) for rows in (10**7, 10**8)}
    compare("pytest on Parquet", 1, **runs)


for part in (small, grid, large):
    if part.__name__ in (sys.argv[1:] or [part.__name__]):
        with tempfile.TemporaryDirectory() as folder:
            part(folder)
