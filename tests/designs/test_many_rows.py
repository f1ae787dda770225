"""What only a large study does, brought down to a small one."""

import numpy as np
import pytest

from fixtures import designs
from readout.data import ranks

TABLES = """
metrics.slow = {{ kind = "quantile", column = "wait", quantile = {share}, missing = "drop" }}
metrics.revenue.cap_quantile = {share}
hypotheses.H2 = {{ metric = "slow", treatment = "offer" }}
"""


@pytest.mark.parametrize("reach", [10, 0])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.95])
def test_fetching_only_the_values_near_a_quantile_changes_no_figure(run, monkeypatch, share, reach):
    """With no reach the window misses, and all is fetched. The estimate and the cap are NumPy's."""
    rows = designs.trial(30_000)
    rows["wait"] = rows.wait.mask(rows.index % 7 == 0)
    whole = run(rows, TABLES.format(share=share))
    expected = whole.effects, whole.calibration
    monkeypatch.setattr(ranks, "SAMPLE", 1_400)
    monkeypatch.setattr(ranks, "REACH", reach)
    near = run(rows, TABLES.format(share=share))
    assert (near.effects, near.calibration) == expected
    by_arm = rows.groupby("group").wait.quantile(share)
    assert near["H2"].estimate == pytest.approx(by_arm["offer"] - by_arm["control"])
    assert near.effects.caps["revenue"] == pytest.approx(np.quantile(rows.spend[rows.spend != 0], share))
