"""Columns that are each within the limit on levels, and together past another."""

import numpy as np
import pandas as pd
import pytest

from fixtures import offers, records
from fixtures.project import Project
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


@pytest.mark.parametrize(
    ("cuts", "refusal"),
    [
        ('metric = "revenue"\nexploratory = ["history"]', "at most 1,000 levels"),
        (f"metric = {[f'm{at}' for at in range(60)]}\nexploratory = ['town']", "at most 50,000 effects"),
    ],
)
def test_segments_past_a_limit_halt_a_recording_while_it_is_still_blind(tmp_path, cuts, refusal):
    metrics = "".join(f'[metrics.m{at}]\nkind = "mean"\ncolumn = "spend"\n' for at in range(60))
    plan = offers.PLAN.replace("[design]", '[design]\nblock = "region"') + f"{metrics}[segments]\n{cuts}\n"
    project = Project(tmp_path, plan, offers.customers(1_800).assign(town=np.arange(1_800) % 900))
    project.readout("lock").passed()
    assert refusal in project.pytest("--record").failed()
    assert "effects" not in records.events(project)
