"""Unusual data on which the two computations must agree, since a false alarm halts a sound study."""

import numpy as np
import pytest
from scipy import stats

from fixtures import designs, offers


@pytest.mark.parametrize("scale", [1e3, 1e4, 1e7])
@pytest.mark.parametrize("seed", range(3))
def test_segments_of_very_different_scales_in_unequal_arms(base, crosschecked, scale, seed):
    rng, rows = np.random.default_rng(seed), designs.allocated(9_000, 1_000)[0]
    large = rng.random(len(rows)) < 0.03
    rows["tier"] = np.where(large, "enterprise", "consumer")
    rows["spend"] = rng.lognormal(1, 1, len(rows)) * np.where(large, scale, 1)
    tables = {
        "design": {"allocation": {"control": 9, "offer": 1}},
        "segments": {"metric": "revenue", "dimensions": ["tier"]},
    }
    assert [it.status for it in crosschecked(base.variant(rows, tables)).values()] == ["kept", "kept"]


def test_a_covariate_with_empty_cells_and_a_level_that_is_named_like_them(base, crosschecked):
    rows = offers.customers(400)
    rows["region"] = rows.region.map({"north": "north", "south": "(missing)"})
    study = base.variant(rows, {"hypotheses": {"H1": {"adjust": ["region"]}}})
    assert [it.status for it in crosschecked(study).values()] == ["kept"]


PER_ORDER = {"revenue": {"kind": "ratio", "column": None, "numerator": "spend", "denominator": "orders"}}
BY_REGION = {"metric": "revenue", "dimensions": ["region"]}


def shoppers(seed):
    rng, rows = np.random.default_rng(seed), offers.customers(800)
    store = rows.groupby("group").cumcount() // 10
    return rows.assign(
        orders=1 + rng.poisson(2, 800), age=rng.normal(40, 9, 800), town=store // 10, store=rows.group + store.map(str)
    )


@pytest.mark.parametrize(
    ("design", "keys"),
    [
        ({}, {}),
        ({}, {"adjust": ["age"]}),
        ({}, {"cuped": "age"}),
        ({"cluster": "store"}, {}),
        ({"cluster": "store", "block": "town"}, {"adjust": ["age"]}),
        ({"cluster_errors": "region", "block": "town"}, {}),
    ],
)
def test_revenue_per_order_at_one_price_has_no_effect_and_no_variance(base, design, keys):
    rows = shoppers(0)
    rows["spend"] = (rows.orders * 9.99).round(2)
    study = base.variant(rows, {"design": design, "metrics": PER_ORDER, "hypotheses": {"H1": keys}})
    assert study["H1"].reason.startswith("the difference is 0, but its variance is zero")
    assert study.decision.recommendation.verdict != "ship"


def test_one_price_in_one_segment(base, crosschecked):
    rows = shoppers(1)
    rows["spend"] = (rows.orders * np.where(rows.region == "north", 9.99, rows.age)).round(2)
    study = base.variant(rows, {"design": {"cluster": "store"}, "metrics": PER_ORDER, "segments": BY_REGION})
    assert [it.status for it in crosschecked(study).values()] == ["kept", "kept"]


@pytest.mark.parametrize("design", [{}, {"block": "town"}], ids=["simple", "blocks"])
@pytest.mark.parametrize("spread", [1e4, 1e6])
def test_a_running_total_that_its_earlier_value_all_but_explains(base, crosschecked, design, spread):
    rows, rng = shoppers(2), np.random.default_rng(2)
    rows["before"] = rng.gamma(4, spread / 2, len(rows))
    rows["spend"] = rows.before + rng.exponential(1, len(rows))
    tables = {"design": design, "hypotheses": {"H1": {"cuped": "before"}}, "segments": BY_REGION | {"cuped": "before"}}
    study = base.variant(rows, tables)
    assert [it.status for it in crosschecked(study).values()] == ["kept", "kept"]
    if not design:
        left = rows.spend - stats.linregress(rows.before, rows.spend).slope * rows.before
        assert study["H1"].se == pytest.approx(np.hypot(*left.groupby(rows.group).sem()), rel=1e-6)


@pytest.mark.parametrize("trials", [1e2, 1e4, 1e6])
@pytest.mark.parametrize("block", [800, 200, 4])
def test_a_rate_of_successes_has_the_interval_of_its_failures_turned_round(base, trials, block):
    """The failures' sums do not cancel, so theirs is the expected value."""
    rng, rows = np.random.default_rng(3), designs.allocated(400, 400)[0]
    rows["site"] = rows.groupby("group").cumcount() // (block // 2)
    rows["orders"], failures = (rng.lognormal(0, 0.5, 800) * trials).round(), rng.poisson(0.05, 800)
    tables = {"design": {"block": "site"}, "metrics": PER_ORDER}
    lost, kept = (base.variant(rows.assign(spend=it), tables)["H1"] for it in (failures, rows.orders - failures))
    assert [-kept.upper, -kept.lower] == pytest.approx([lost.lower, lost.upper], abs=1e-5 * lost.se)
