"""A learner's features must fit in memory."""

import pytest

from readout import ReadoutError
from readout.targeting import training
from tests.targeting.building import LINEAR, plan_of, selected, world


def test_each_level_counts_towards_the_cells_of_features(monkeypatch):
    frame = world(lambda x: [0, x], units=400)
    rows = int((~frame["holdout"]).sum())
    monkeypatch.setattr(training, "MOST_CELLS", 2 * rows)
    with pytest.raises(ReadoutError, match=f"at most {2 * rows} cells of features, found {rows} rows of 3"):
        selected(plan_of({"features": ["x", "side"], "rankings": {"uplift": LINEAR}}), frame)
    selection, _ = selected(plan_of({"features": ["x", "w"], "rankings": {"uplift": LINEAR}}), frame)
    assert selection.units == rows
