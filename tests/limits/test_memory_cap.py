"""A wide file is read within a cap on memory."""

import sys

import pandas as pd
import pytest

from fixtures import offers
from fixtures.project import Project

# Each core's threads reserve address space, so the cap is for two of them.
CAPPED = """
import os, resource
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
import readout
look = readout.analyze("customers.csv", arm="group", control="control", metrics=["spend"])
print(look.estimates().estimate.iloc[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_a_file_of_ten_thousand_columns_is_analysed_in_four_gigabytes(tmp_path):
    rows = offers.customers(200)
    project = Project(tmp_path, data=rows.join(pd.DataFrame(1, rows.index, [f"q{at}" for at in range(10_000)])))
    means = rows.groupby("group").spend.mean()
    printed = project.run(sys.executable, "-c", CAPPED).passed().output
    assert float(printed.split()[-1]) == pytest.approx(means["offer"] - means["control"])
