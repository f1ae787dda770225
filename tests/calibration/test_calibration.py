"""The check of each interval on re-randomized outcomes, across designs."""

import numpy as np
import pandas as pd
import pytest

from fixtures import studies
from readout.analysis.calibration import calibration
from readout.stats import quantiles

MEDIAN = {"metrics": {"y": {"kind": "quantile", "column": "y", "quantile": 0.5}}}
RATIO = {"metrics": {"y": {"kind": "ratio", "numerator": "y", "denominator": "visits"}}}
CONVERSION = {"metrics": {"y": {"kind": "proportion", "column": "bought"}}}
BLOCKS, CLUSTERS = {"design": {"block": "group"}}, {"design": {"cluster": "group"}}


def hypothesis(**keys):
    return {"hypotheses": {"H1": {"metric": "y", "treatment": "offer"} | keys}}


def units(counts, seed=0):
    """Normal outcomes with no effect. `counts` is each group's treated and control units."""
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), np.sum(counts, axis=1))
    x, n = rng.normal(size=len(group)), len(group)
    frame = pd.DataFrame({"arm": np.repeat(["offer", "control"] * len(counts), np.ravel(counts)), "group": group})
    y = 5 + x + rng.normal(size=n) + rng.normal(size=len(counts))[group]
    return frame.assign(x=x, y=y, visits=1 + rng.poisson(2, n), bought=rng.integers(0, 2, n), site=group // 4)


def calibrated(frame, **tables):
    return calibration(studies.computation(studies.plan_of(**tables), frame).units)


DESIGNS = {
    "units": ([(150, 50)], {}),
    "eight a side": ([(8, 8)], {}),
    "300,000 units": ([(200_000, 100_000)], {}),
    "one-sided": ([(100, 100)], hypothesis(alternative="better")),
    "adjusted": ([(100, 60)], hypothesis(adjust="x")),
    "ratio": ([(100, 100)], RATIO),
    "proportion": ([(700, 300)], CONVERSION),
    "median": ([(300, 100)], MEDIAN),
    "blocks": ([(5, 5), (4, 12)] * 4, BLOCKS),
    "a ramp": ([(200, 9_800), (2_000, 8_000), (5_000, 5_000)], BLOCKS),
    "pairs": ([(1, 1)] * 20, BLOCKS),
    "3,000 pairs": ([(1, 1)] * 3_000, BLOCKS),
    "clusters": ([(5, 0), (0, 8), (9, 0), (0, 4)] * 5, CLUSTERS),
    "4,000 clusters": ([(3, 0), (0, 3)] * 2_000, CLUSTERS),
    "clusters in blocks": ([(5, 0), (0, 5)] * 10, {"design": {"cluster": "group", "block": "site"}}),
    "clustered errors": ([(6, 6)] * 15, {"design": {"cluster_errors": "group"}}),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_sound_interval_holds_and_does_miss_about_as_often_as_is_due(name):
    counts, tables = DESIGNS[name]
    (found,) = calibrated(units(counts), **tables).intervals
    assert found.holds
    assert found.nominal == (0.05 if name == "one-sided" else 0.025)
    assert min(found.false_above, found.false_below) > found.nominal / 3


@pytest.mark.parametrize("name", ["units", "adjusted", "ratio", "median", "blocks", "pairs", "clusters"])
def test_it_is_blind_to_which_units_were_treated(name):
    counts, tables = DESIGNS[name]
    frame = units(counts)
    frame.loc[::9, "y"] = np.nan
    tables = tables | {"metrics": {"y": tables.get("metrics", studies.MEAN)["y"] | {"missing": "drop"}}}
    if name == "clusters":
        top = frame.groupby("group").y.mean().nlargest(10).index
        rigged = frame.assign(arm=np.where(frame.group.isin(top), "offer", "control"))
    else:
        rigged = frame.assign(arm=frame.arm.set_axis(frame.sort_values(["group", "y"]).index))
    assert (rigged.arm != frame.arm).any()
    assert calibrated(rigged, **tables) == calibrated(frame, **tables)


def test_the_order_of_the_rows_changes_nothing():
    frame, data = units([(2_000, 1_000)]).reset_index(), {"path": "units.csv", "unit": "index"}
    assert calibrated(frame[::-1], data=data) == calibrated(frame, data=data)


def rare(counts, rate=0.01):
    frame, rng = units(counts), np.random.default_rng(1)
    bought = rng.random(len(frame)) < rate
    return frame.assign(y=bought * np.exp(rng.normal(size=len(frame))), bought=bought.astype(int))


@pytest.mark.parametrize(
    ("counts", "tables"),
    [
        ([(9_700, 300)], {}),
        ([(9_700, 300)], RATIO),
        ([(1_900, 100)], hypothesis(method="welch", adjust="x")),
        ([(1_985, 15)], CONVERSION),
        ([(2_425, 75)] * 4, BLOCKS),
        ([(20, 0)] * 95 + [(0, 20)] * 5, CLUSTERS),
        ([(400_000, 15)], CONVERSION),
    ],
    ids=["mean", "ratio", "adjusted", "proportion", "blocks", "clusters", "an arm under a ten-thousandth"],
)
def test_an_arm_with_three_buyers_or_fewer_fails_under_the_first_defaults_and_needs_no_widening_now(counts, tables):
    assert calibrated(rare(counts), defaults="0.1", **tables).failing("H1")
    if "hypotheses" not in tables:
        assert calibrated(rare(counts), **tables).intervals[0].holds


def test_a_quantile_interval_that_is_too_narrow_is_widened_by_about_as_much(monkeypatch):
    sound = quantiles._limit_ranks
    monkeypatch.setattr(quantiles, "_limit_ranks", lambda n, share, z: sound(n, share, z * 0.7))
    assert calibrated(units([(300, 300)]), **MEDIAN).intervals[0].widened_by == pytest.approx(1 / 0.7, abs=0.15)


@pytest.mark.parametrize("counts", [(1, 1), (2, 1), (2, 2), (3, 3), (4, 4)], ids=str)
@pytest.mark.parametrize("tables", [{}, MEDIAN], ids=["mean", "median"])
def test_a_tiny_study_is_not_failed_for_having_few_assignments(counts, tables):
    assert not calibrated(units([counts]), **tables).failing("H1")


def test_randomization_inference_needs_no_check():
    assert calibrated(units([(9, 9)]), **hypothesis(method="randomization")).intervals == []


def test_twenty_arms_are_each_checked_at_their_own_size():
    arms = {"control": 2_000} | {f"arm{at}": 2_000 for at in range(18)} | {"tiny": 60}
    frame = rare([(sum(arms.values()), 0)]).assign(arm=np.repeat(list(arms), list(arms.values())))
    each = {arm: {"metric": "y", "treatment": arm} for arm in list(arms)[1:]}
    found = calibrated(frame, design={"allocation": arms}, hypotheses=each, defaults="0.1")
    assert [it.hypothesis for it in found.intervals if not it.holds] == ["tiny"]


@pytest.mark.parametrize("sizes", [(10, 10), (60, 30), (3_000, 3_000)], ids=str)
def test_of_a_hundred_sound_intervals_at_most_two_are_widened(sizes):
    rng = np.random.default_rng(sizes)
    columns = {f"y{at}": rng.normal(size=sum(sizes)) for at in range(100)}
    found = calibrated(
        pd.DataFrame(columns | {"arm": np.repeat(["offer", "control"], sizes)}),
        metrics={name: {"kind": "mean", "column": name} for name in columns},
        hypotheses={name: {"metric": name, "treatment": "offer"} for name in columns},
    )
    assert len(found.intervals) == 100
    assert sum(not it.holds for it in found.intervals) <= 2
