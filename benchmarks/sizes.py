"""Whole processes, through each interface, from 500 rows up.

Usage: python benchmarks/sizes.py [small] [grid] [large]. "large" writes 1 GB to a temporary folder.
"""

import sys
import tempfile
from functools import partial

from measure import INTERFACES, PYTEST, apart, compare, measure, record
from users import FEATURES, write_study

# Rows, file type, arms, metrics and a further feature.
GRID = [
    (500, "csv", 2, 1, None),
    (100_000, "csv", 2, 3, None),
    (100_000, "parquet", 20, 3, None),
    (100_000, "csv", 2, 100, None),
    (1_000_000, "csv", 2, 3, None),
    (1_000_000, "parquet", 20, 100, None),
    (10_000_000, "csv", 2, 3, None),
    (10_000_000, "parquet", 2, 1, None),
    (10_000_000, "parquet", 20, 3, None),
    *((10_000_000, "parquet", 2, 3, feature) for feature in FEATURES),
]


def recorded(scratch, rows, suffix="parquet", arms=2, metrics=3, feature=None):
    folder = tempfile.mkdtemp(dir=scratch)
    apart(write_study, folder, rows, suffix=suffix, arms=arms, metrics=metrics, feature=feature)
    return record(folder)


def small(scratch):
    imports = partial(measure, sys.executable, "-c", "import pandas, scipy.stats, statsmodels.api")
    study = partial(measure, *PYTEST, folder=recorded(scratch, 1_000, "csv"))
    compare("A 1,000-row study", 5, imports=imports, pytest=study)


def grid(scratch):
    for case in GRID:
        folder = recorded(scratch, *case)
        interfaces = {name: partial(measure, *command, folder=folder) for name, command in INTERFACES.items()}
        compare(
            "{:,} rows of {}, {} arms, {} metrics".format(*case) + (f", {case[-1]}" if case[-1] else ""),
            1,
            **interfaces,
        )


def large(scratch):
    runs = {f"{rows:,} rows": partial(measure, *PYTEST, folder=recorded(scratch, rows)) for rows in (10**7, 10**8)}
    compare("pytest on Parquet", 1, **runs)


if __name__ == "__main__":
    for part in (small, grid, large):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                part(folder)
