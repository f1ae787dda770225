"""Targeting from a plan and a table, with clusters, blocks and a holdout in a second file."""

import numpy as np
import pandas as pd
import pytest

from fixtures import public_data
from fixtures.project import Project
from fixtures.studies import computation, computed, plan_of
from readout.errors import DataError
from readout.targeting.training import fold_of

TARGETING = {
    "metric": "y",
    "features": ["x"],
    "resamples": 400,
    "truth": {"effect": "effect"},
    "rankings": {"uplift": {"learner": "sklearn.linear_model:LinearRegression"}},
}
STARBUCKS = """\
format = 1
title = "The promotion"
seed = 1
data = {{ path = "{train}", unit = "ID" }}
design = {{ arm = "Promotion", control = "No", allocation = {{ No = 1, Yes = 1 }} }}
metrics.purchases = {{ kind = "proportion", column = "purchase" }}
hypotheses.H1 = {{ metric = "purchases", treatment = "Yes" }}
decision = {{ value = 10, cost = 0.15 }}

[targeting]
metric = "purchases"
features = ["V1", "V2", "V3", "V4", "V5", "V6", "V7"]
holdout = {{ path = "{test}" }}
"""


def stores():
    """200 stores of 30 customers. Half of the variance is the store's, so the design effect is 1 + 29 / 2."""
    rng = np.random.default_rng(0)
    store, x = np.repeat(np.arange(200), 30), rng.uniform(-1, 1, 6000)
    treated = (rng.permutation(200) < 100)[store]
    y = rng.normal(size=200)[store] + rng.normal(size=6000) + treated * x
    return pd.DataFrame({"store": store, "x": x, "effect": x, "y": y, "arm": np.where(treated, "offer", "control")})


@pytest.mark.parametrize("method", ["hash", "permutation"])
def test_clusters_are_split_folded_and_resampled_whole(method):
    plan = plan_of(design={"cluster": "store"}, targeting=TARGETING | {"holdout": {"method": method}})
    split = computation(plan, stores()).split
    training, holdout = split.training(), split.holdout()
    assert not set(training.cluster) & set(holdout.cluster)
    assert pd.Series(fold_of(len(training), training.cluster, 5, 7)).groupby(training.cluster).nunique().max() == 1
    everyone = computed(plan, stores()).figures()["policy.everyone.incremental"]
    error = (4 * 2 * 15.5 / len(holdout)) ** 0.5
    assert everyone.upper - everyone.lower == pytest.approx(2 * 1.96 * error, rel=0.3)


def test_a_holdout_column_that_tears_a_cluster_is_refused():
    plan = plan_of(design={"cluster": "store"}, targeting=TARGETING | {"holdout": {"column": "held"}})
    with pytest.raises(DataError, match="each cluster wholly in or out"):
        computed(plan, stores().assign(held=np.arange(6000) % 2))


def test_blocks_with_unequal_chances_bias_no_figure():
    rng = np.random.default_rng(0)
    late, x = rng.random(8000) < 0.5, rng.uniform(-1, 1, 8000)
    treated = rng.random(8000) < np.where(late, 0.8, 0.2)
    rows = pd.DataFrame({"wave": np.where(late, "late", "early"), "x": x, "effect": x})
    rows = rows.assign(arm=np.where(treated, "offer", "control"), y=5 * late + treated * x + rng.normal(size=8000))
    allocations = {"late": {"control": 1, "offer": 4}, "early": {"control": 4, "offer": 1}}
    plan = plan_of(design={"block": "wave", "block_allocation": allocations}, targeting=TARGETING)
    figures = computed(plan, rows).figures()
    # Ignoring the blocks would add 5 × (0.8 − 0.2) to each.
    for name in ("ranking.uplift.top20", "policy.everyone.net", "policy.everyone.net.hajek"):
        assert abs(figures[name].estimate - figures[name].truth) < min(figures[name].upper - figures[name].lower, 1)


def test_a_plan_alone_takes_the_starbucks_files_to_a_policy_and_its_profit(tmp_path):
    paths = {part: public_data.find(f"starbucks_{part}.csv.gz") for part in ("train", "test")}
    project = Project(tmp_path)
    project.write("plan.toml", STARBUCKS.format(**{part: path.as_posix() for part, path in paths.items()}))
    figures = project.recorded().estimates()
    holdout, reference = project.section("holdout"), public_data.trial("starbucks_test.csv.gz")
    assert holdout["units"] == reference["rows"] == 41_650

    # The assignment counts the half that was promoted. Ours is for the whole holdout, and charges for all of it.
    promoted, nominal = (
        reference["recomputed"]["purchase"]["treatment"][1],
        figures.estimate["policy.everyone.net.nominal"],
    )
    assert nominal * 41_650 / 2 + 0.15 * (41_650 / 2 - promoted) == pytest.approx(-1132.20, abs=0.005)
    everyone = figures.loc["policy.everyone.total"]
    assert everyone.lower < 2 * -1132.20 < everyone.upper < 0

    learned = figures.loc[["policy.top.total", "policy.best-arm.total"]]
    assert (learned.estimate > 0).all()
    assert (learned.lower > everyone.upper).all()
    print(
        learned[["estimate", "lower", "upper"]], everyone[["estimate", "lower", "upper"]], holdout["winner"]["policy"]
    )
