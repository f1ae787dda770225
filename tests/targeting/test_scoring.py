"""`readout score` and `Study.score`, against scikit-learn fitted directly on the training rows."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import rel_entr
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

from fixtures import offers, public_data, streaming
from fixtures.project import Project
from readout import ReadoutError, Study
from readout.data.engines import embedded
from readout.plan.load import from_tables
from readout.targeting import drift
from readout.workflow.runner import Runner
from tests.targeting.commands import Recorded

PLAN = (
    offers.PLAN
    + """
[derived]
per_visit = { quotient = ["history", "visits"] }
keen = { when = { column = "per_visit", above = 40 } }

[targeting]
metric = "revenue"
features = ["history", "keen", "region"]
holdout = { column = "held" }
resamples = 200
rankings.uplift = { learner = "sklearn.linear_model:LinearRegression" }
rankings.graded = { method = "column", column = "visits" }
audience = { policy = "top" }

[targeting.policies]
top = { rule = "top", ranking = "uplift", k = 25 }
graded = { rule = "top", ranking = "graded", k = 30 }
paying = { rule = "best-arm" }
regional = { rule = "segment", dimensions = ["region"] }

[decision]
cost = 5.0
"""
)
STARBUCKS = """\
format = 1
title = "The promotion"
seed = 1
data = { path = "customers.csv", unit = "ID" }
design = { arm = "Promotion", control = "No", allocation = { No = 1, Yes = 1 } }
metrics.purchases = { kind = "proportion", column = "purchase" }
hypotheses.H1 = { metric = "purchases", treatment = "Yes" }
decision = { value = 10, cost = 0.15 }

[targeting]
metric = "purchases"
features = ["V1", "V2", "V3", "V4", "V5", "V6", "V7"]
holdout = { column = "held" }
folds = 2
resamples = 200
policies.top = { rule = "top", k = [20, 40, 60] }

[targeting.rankings.uplift]
learner = "sklearn.ensemble:HistGradientBoostingRegressor"
settings = { max_iter = 30, max_depth = 3, min_samples_leaf = 100 }
"""
FEATURES = ["customer_id", "history", "visits", "region"]


def customers(n=2000, seed=0):
    rows = offers.customers(n, effect=0, seed=seed)
    rows["spend"] += (rows.group == "offer") * (0.04 * rows.history + 4 * (rows.region == "west"))
    return rows.assign(visits=np.random.default_rng(seed).integers(1, 5, n), held=(rows.index % 5 < 2).astype(int))


OLD = customers()
NEW = customers(600, seed=1)[FEATURES].assign(customer_id=lambda it: [f"{at:05}" for at in it.customer_id[::-1]])


def uplift(rows):
    def matrix(it):
        levels = [it.region == level for level in ("north", "south", "west")]
        return np.column_stack([it.history, it.history / it.visits > 40, *levels]).astype(float)

    treated, control = (OLD.query("held == 0 and group == @arm") for arm in ("offer", "control"))
    with_offer, without = (LinearRegression().fit(matrix(it), it.spend) for it in (treated, control))
    return with_offer.predict(matrix(rows)) - without.predict(matrix(rows))


def threshold(scores, k):
    """The highest score that the top k% leaves out."""
    return np.sort(scores)[::-1][round(len(scores) * k / 100)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Recorded(tmp_path_factory.mktemp("study"), PLAN, OLD)


@pytest.fixture(scope="module")
def study(project):
    return Study(project.folder)


def scored(project, *options, new="new.csv"):
    ran = project.readout("score", new, "--out", "scores.csv", *options).passed()
    return ran, pd.read_csv(project.folder / "scores.csv", dtype={"customer_id": str})


def test_a_file_gets_the_models_scores_and_the_holdouts_threshold_in_its_own_order(project, monkeypatch):
    monkeypatch.setattr(embedded, "BATCH_ROWS", 128)
    # A derived column is made again, whatever the file says.
    project.save(NEW.assign(keen=7), "new.csv")
    before = project.ledger()
    ran, scores = scored(project)
    cut = threshold(uplift(OLD[OLD.held == 1]), 25)
    assert scores.columns.tolist() == ["customer_id", "score", "arm"]
    assert scores.customer_id.tolist() == NEW.customer_id.tolist()
    assert scores.score.tolist() == pytest.approx(uplift(NEW), abs=1e-8)
    assert scores.arm.tolist() == np.where(uplift(NEW) > cut, "offer", "control").tolist()
    assert f"a score of {cut:.6g}" in ran
    assert project.section("selection")["scores_sha256"][:12] in ran
    assert "Import that column as text" in ran
    assert "Drift" not in ran
    assert project.ledger() == before


@pytest.mark.parametrize("policy", ["top", "graded", "paying", "regional", "everyone"])
def test_the_holdout_scored_as_new_gets_the_arms_that_were_evaluated(study, policy):
    held = OLD[OLD.held == 1]
    treated = (study.score(held, policy).arm == "offer").astype(int)
    nominal = (treated * held.spend * np.where(held.group == "offer", 2, -2) - 5 * treated).mean()
    assert study[f"policy.{policy}.net.nominal"].estimate == pytest.approx(nominal, rel=1e-8)


@pytest.mark.filterwarnings("ignore:Drift")
@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 99), st.integers(1, 300), st.sampled_from([pa.Table.from_pandas, pl.from_pandas]))
def test_a_units_score_and_arm_do_not_depend_on_the_others(study, seed, size, kind):
    some = NEW.sample(size, random_state=seed)
    whole = study.score(NEW, "graded").loc[some.index]
    assert study.score(kind(some), "graded").to_numpy().tolist() == whole.to_numpy().tolist()


def test_a_budget_keeps_its_evaluated_cut_among_three_arms_and_an_overrun_is_reported():
    rows = streaming.customers().assign(held=lambda it: it.index % 2).dropna()
    plan = from_tables(streaming.tables(holdout={"column": "held"}))
    scratch = Study._over(Runner(plan, Path(), None, frames={"data": rows}))
    (evaluated,) = (it.sends for it in scratch.holdout.policies if it.policy == "best")
    shares = scratch.score(rows[rows.held == 1], "best").arm.value_counts(normalize=True).drop("control")
    assert shares.to_dict() == pytest.approx(evaluated)
    with pytest.warns(UserWarning, match=r"Drift|Over budget") as caught:
        scratch.score(rows[(rows.x - 0.5).abs() > 0.4], "best")
    assert str(caught[-1].message).startswith("Over budget")


def test_drift_that_comes_from_unseen_levels_names_them(study):
    with pytest.warns(UserWarning, match=r"Drift|Unseen") as caught:
        study.score(NEW.assign(region=NEW.region.mask(NEW.index % 4 == 0, "east")))
    assert any('Drift in "region": unseen levels are 25% against 0%' in str(it.message) for it in caught)


def test_unseen_levels_and_drift_are_reported(study):
    moved = NEW.assign(region=NEW.region.mask(NEW.index < 3, "east").mask(NEW.index == 3), history=NEW.history * 100)
    with pytest.warns(UserWarning, match=r"Drift|Unseen") as caught:
        scores = study.score(moved)
    unseen, history, keen = sorted((str(it.message) for it in caught), key=lambda it: (it[0] != "U", it))
    assert unseen.startswith('Unseen in "region"')
    assert unseen.endswith('"east", "(missing)", in 4 of the units.')
    assert f"the mean is {moved.history.mean():.4g} against {OLD.history[OLD.held == 0].mean():.4g}" in history
    assert keen.startswith('Drift in "keen"')
    assert scores.score.tolist() == pytest.approx(uplift(moved), abs=1e-6)
    assert (scores.arm == "offer").mean() > 0.99
    with pytest.warns(UserWarning, match="Unseen"):
        assert study.score(NEW.assign(region=moved.region), "regional").arm[:4].tolist() == ["control"] * 4


def test_the_stability_index_is_the_symmetric_divergence_and_chance_seldom_reports_it():
    p, q = np.array([0.5, 0.3, 0.2]), np.array([0.2, 0.3, 0.5])
    expected = rel_entr(p, q).sum() + rel_entr(q, p).sum()
    assert drift.population_stability(np.array([p, q]) * 1e8)[0] == pytest.approx(expected)
    rng, shares = np.random.default_rng(0), [0.001, *[0.0998] * 10, 0.001]
    found = [
        drift.population_stability(np.array([rng.multinomial(n, shares) for n in (1000, size)]))
        for size in (1, 10, 50, 500)
        for _ in range(100)
    ]
    assert sum(psi >= drift.LEAST_PSI and p_value < drift.DRIFT_P for psi, p_value in found) <= 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW.drop(columns="region"), 'expected a column named "region"'),
        (NEW.drop(columns="visits").assign(keen=1), 'the plan derives "keen" from it'),
        (NEW.assign(history=NEW.history.mask(NEW.index == 4)), "1 empty, first in row 5"),
        (NEW.assign(history=NEW.history.astype(str).mask(NEW.index == 4, "lots")), 'line 6, column "history"'),
        (NEW.assign(customer_id=NEW.customer_id.mask(NEW.index == 4)), "a value in every row"),
        (pd.concat([NEW, NEW[:1]]), '1 with several, such as "00600"'),
        (NEW[:0], "found no"),
        (NEW.assign(customer_id=NEW.customer_id.mask(NEW.index == 599, "=1+1")), "one that it would run"),
    ],
)
def test_a_bad_file_is_refused_and_the_last_scores_stay(project, rows, message):
    project.save(rows, "new.csv")
    last = "customer_id,score,arm\n1,0.5,offer\n"
    project.write("scores.csv", last)
    before = set(project.folder.iterdir())
    assert message in project.readout("score", "new.csv", "--out", "scores.csv").failed()
    assert (project.folder / "scores.csv").read_text() == last
    assert set(project.folder.iterdir()) == before


def test_a_learner_that_fails_midway_leaves_nothing(project, monkeypatch):
    predict = LinearRegression.predict
    project.save(NEW, "new.csv")
    scored(project)
    monkeypatch.setattr(embedded, "BATCH_ROWS", 128)
    monkeypatch.setattr(LinearRegression, "predict", lambda it, x: predict(it, x) if len(x) != 600 % 128 else 1 / 0)
    assert "ZeroDivisionError" in project.readout("score", "new.csv", "--out", "half.csv").failed()
    assert not list(project.folder.glob("*half*"))


def test_no_input_is_overwritten(project):
    project.save(NEW, "new.csv")
    (project.folder / "parts").mkdir()
    NEW.to_parquet(project.folder / "parts" / "a.parquet")
    (project.folder / "link.csv").symlink_to("new.csv")
    for new, out in [
        *(("new.csv", it) for it in ("./new.csv", "link.csv", "customers.csv", "snapshots/estimates.csv", "plan.toml")),
        ("parts", "parts/b.parquet"),
        ("parts/*.parquet", "parts/a.parquet"),
    ]:
        assert "--out: expected" in project.readout("score", new, "--out", out).failed()
    assert "found none" in project.readout("score", "absent.csv", "--out", "scores.csv").failed()
    assert len(scored(project, new="parts")[1]) == len(NEW)


def test_any_id_stays_exact_in_parquet_and_json_lines(project):
    ids = ["=1+1", '@a,"b"', "12345678901234567891", "0012", "é\nb"]
    project.save(NEW[:5].assign(customer_id=ids), "new.csv")
    for name in ("scores.parquet", "scores.jsonl"):
        project.readout("score", "new.csv", "--out", name).passed()
    assert pd.read_parquet(project.folder / "scores.parquet").customer_id.tolist() == ids
    lines = (project.folder / "scores.jsonl").read_text().splitlines()
    assert [json.loads(it)["customer_id"] for it in lines] == ids


def test_a_file_that_is_saved_otherwise_is_read_with_no_amendment(project):
    rows = NEW.assign(region=NEW.region.mask(NEW.index == 0, "?"), history=1 + NEW.history // 1 / 1000)
    text = rows.rename(columns=str.title).to_csv(sep=";", decimal=",", float_format="%.3f", index=False)
    project.write("new.csv", f"\ufeffNew customers\n\n{text}")
    assert '`decimal = ","` with --read' in project.readout("score", "new.csv", "--out", "scores.csv").failed()
    ran, scores = scored(project, "--read", 'decimal = ","', "--read", 'missing_values = ["?"]')
    assert scores.score.tolist() == pytest.approx(uplift(rows), abs=1e-8)
    assert '"(missing)"' in ran
    for wrong, message in (("decimal=,", "a line of TOML"), ('decimals=","', '"decimal"?'), ('decimal=";"', "'.' or")):
        assert message in project.readout("score", "new.csv", "--out", "scores.csv", "--read", wrong).failed()


def test_a_model_that_is_not_the_recorded_one_scores_nothing(project, tmp_path, monkeypatch):
    copy = Project(shutil.copytree(project.folder, tmp_path / "study"))
    with monkeypatch.context() as patch:
        fit = LinearRegression.fit
        patch.setattr(LinearRegression, "fit", lambda it, x, y: fit(it, x[1:], y[1:]))
        with pytest.raises(ReadoutError, match=r"selection\.json does not recompute"):
            Study(copy.folder).score(NEW)
    copy.save(OLD.assign(history=OLD.history + (OLD.index == 2)))
    copy.save(NEW, "new.csv")
    assert "data stage" in copy.readout("score", "new.csv", "--out", "other.csv").failed()
    assert not (copy.folder / "other.csv").exists()


def test_a_study_scores_nothing_before_its_holdout_is_recorded(tmp_path):
    with pytest.raises(ReadoutError, match=r"lock|not recorded"):
        Study(Project(tmp_path, PLAN, OLD).folder).score(NEW)


def test_a_feature_from_events_comes_ready_made(tmp_path):
    plan = offers.PLAN.replace("[design]", 'assigned_at = "joined"\n\n[design]') + offers.TARGETING
    plan += '[events.orders]\npath = "orders.csv"\ntime = "at"\n'
    plan += 'columns.history = { take = "sum", of = "amount", days = [-28, 0] }\n'
    orders = OLD[["customer_id"]].assign(at="2026-02-20 10:00", amount=OLD.history)
    ends = pd.DataFrame({"customer_id": 1, "at": ["2026-01-01 10:00", "2026-03-02 10:00"], "amount": 1})
    frames = {
        "data": OLD.drop(columns="history").assign(joined="2026-03-01 10:00"),
        "events.orders": pd.concat([orders, ends]),
    }
    scratch = Study(Project(tmp_path, plan).folder).variant(frames)
    with pytest.raises(ReadoutError, match=r"made it from events(.|\n)*\[events.orders.columns\]"):
        scratch.score(NEW.drop(columns="history"))
    scores = scratch.score(NEW, "top")
    assert 'made "history" from events' in "".join(scores.attrs["notes"])
    assert scores.score.corr(NEW.history) > 0.5


def test_a_model_chosen_on_starbucks_training_file_scores_its_test_file_as_scikit_learn_does(tmp_path):
    train, test = (public_data.find(f"starbucks_{part}.csv.gz") for part in ("train", "test"))
    rows, new = pd.read_csv(train).assign(held=lambda it: (it.ID % 3 == 0).astype(int)), pd.read_csv(test)
    project = Recorded(tmp_path, STARBUCKS, rows)
    _, scores = scored(project, "--policy", "top", new=test)

    def uplift(units, names=new.columns[3:]):
        return models["Yes"].predict(units[names]) - models["No"].predict(units[names])

    keys = {"max_iter": 30, "max_depth": 3, "min_samples_leaf": 100, "early_stopping": False, "random_state": 1}
    models = {
        arm: HistGradientBoostingRegressor(**keys).fit(part[new.columns[3:]], part.purchase)
        for arm, part in rows[rows.held == 0].groupby("Promotion")
    }
    (k,) = (it["k"] for it in project.section("selection")["rules"] if it["policy"] == "top")
    expected, cut = uplift(new), threshold(uplift(rows[rows.held == 1]), k)
    assert scores.ID.tolist() == new.ID.tolist()
    assert np.abs(scores.score - expected).max() < 1e-11
    # Those at the threshold itself are split by lot.
    clear = np.abs(expected - cut) > 1e-11
    assert ((scores.arm == "Yes") == (expected > cut))[clear].all()
    assert (scores.arm == "Yes").mean() == pytest.approx(k / 100, abs=0.02)


def test_only_earlier_scores_are_replaced(tmp_path):
    project = Recorded(tmp_path, data=OLD)
    project.write("plan.toml", PLAN)
    project.write("opted_out.csv", "customer_id\n1\n")
    project.write("scores.csv", "customer_id,score,arm\n1,0.5,offer\n")
    assert "may be an input" in project.readout("score", "new.csv", "--out", "opted_out.csv").failed()
    assert "not recorded yet" in project.readout("score", "new.csv", "--out", "scores.csv").failed()
