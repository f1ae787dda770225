"""Columns that are each within the limit on levels, and together past another."""

import numpy as np
import pandas as pd
import pytest

from fixtures.studies import computed, plan_of
from readout import ReadoutError
from readout.analysis import balance, segments

ROWS = pd.DataFrame({"arm": ["control", "offer"] * 120, "y": np.random.default_rng(0).normal(size=240)})
ROWS = ROWS.assign(town=np.repeat(list("abc"), 80), shop=np.tile(np.repeat(list("xy"), 2), 60))


@pytest.mark.parametrize(
    "tables", [lambda it: {"gates": {"balance": it}}, lambda it: {"segments": {"metric": "y", "dimensions": it}}]
)
def test_too_many_levels_in_all_are_refused_and_fewer_columns_are_not(monkeypatch, tables):
    monkeypatch.setattr(balance, "MOST_BALANCE_TERMS", 3)
    monkeypatch.setattr(segments, "MOST_SEGMENT_EFFECTS", 3)
    with pytest.raises(ReadoutError, match=r"expected at most 3 .*, found 5"):
        computed(plan_of(**tables(["town", "shop"])), ROWS)
    means = ROWS.groupby("arm").y.mean()
    found = computed(plan_of(**tables(["town"])), ROWS).effects["H1"].main
    assert found.estimate == pytest.approx(means["offer"] - means["control"])
