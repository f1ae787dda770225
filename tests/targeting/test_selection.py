import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

from readout.errors import ReadoutError
from readout.targeting import workers
from readout.targeting.training import fold_of
from tests.targeting.building import BY_SCORE, LINEAR, assigned, near, plan_of, policy, selected, world

FIXED = {"policies": {"top": {"rule": "top", "k": 50}}}
FRAME = world(lambda x: [0, x])
KEY = np.arange(len(FRAME))
NOISY = """
import os, random, time
import numpy as np
from sklearn.base import BaseEstimator

class Noisy(BaseEstimator):
    def __init__(self, random_state=None, meet_in=None):
        self.random_state, self.meet_in = random_state, meet_in

    def fit(self, X, y):
        if self.meet_in:  # Hold each fit until two processes have begun one.
            open(os.path.join(self.meet_in, str(os.getpid())), "w").close()
            deadline = time.time() + 60
            while len(os.listdir(self.meet_in)) < 2 and time.time() < deadline:
                time.sleep(0.02)
        self.slope_ = np.random.default_rng(self.random_state).random() + np.random.random() + random.random()
        self.mean_ = y.mean()

    def predict(self, X):
        return X[:, 0] * self.slope_ * self.mean_
"""


def ranking_plan(ranking, features=("x", "w"), **more):
    return plan_of({"features": list(features), "rankings": {"it": ranking}} | FIXED | more)


def test_tuning_agrees_with_grid_search_on_a_frame_with_a_category():
    grid = {"max_iter": [12, 3], "max_depth": [1, 3]}
    ranking = {"learner": "sklearn.ensemble:HistGradientBoostingRegressor", "grid": grid}
    selection, _ = selected(ranking_plan(ranking, ["w", "side"], folds=3), FRAME)
    treated = FRAME[~FRAME.holdout & (FRAME.arm == 1)]
    folds = KFold(3, shuffle=True, random_state=7)
    search = GridSearchCV(HistGradientBoostingRegressor(), grid, cv=folds, scoring="neg_mean_squared_error")
    with threadpool_limits(1):
        search.fit(treated[["w", "side"]], treated.y)
    tuning = selection.tuning[1]
    assert (tuning.arm, tuning.used_by, tuning.chosen) == ("offer", ["it", "value"], search.best_params_)
    assert [trial.settings for trial in tuning.trials] == search.cv_results_["params"]
    assert [-trial.cv_error for trial in tuning.trials] == pytest.approx(search.cv_results_["mean_test_score"])


@pytest.mark.parametrize("method", ["two-model", "x-learner", "transformed-outcome", "doubly-robust"])
def test_each_uplift_learner_recovers_each_arms_true_effect_and_best_k(method):
    frame = world(lambda x: [0, 2 * x, 1.5 - x], units=30_000)
    ranking = LINEAR | {"method": method} | ({"effect": LINEAR} if method in ("x-learner", "doubly-robust") else {})
    policies = {arm: {"rule": "top", "arm": arm, "k": [10, 50, 100]} for arm in "ab"}
    targeting = {"features": ["x", "w"], "rankings": {"it": ranking}, "policies": policies, "outcome_model": LINEAR}
    selection, frozen = selected(plan_of(targeting, ("control", "a", "b")), frame)
    scores = frozen.score("it", frame, frame.index.to_numpy())
    # The noisiest learner's error is about 4 / √12,000 for each of three coefficients.
    assert np.abs(scores["a"] - 2 * frame.x).mean() < 0.15
    assert np.abs(scores["b"] - (1.5 - frame.x)).mean() < 0.15
    assert [policy(selection.rules, arm).k for arm in "ab"] == [50, 100]
    qini = selection.out_of_fold[0].coefficient
    assert qini.role == "optimistic"
    assert near(qini, 1 / 3)  # The integral of 2φ(1 − φ).


@pytest.mark.parametrize("method", ["two-model", "x-learner", "transformed-outcome", "doubly-robust"])
def test_a_learner_that_memorizes_finds_nothing_out_of_fold(method):
    tree = {"learner": "sklearn.tree:DecisionTreeRegressor"}
    ranking = tree | {"method": method} | ({"effect": tree} if method in ("x-learner", "doubly-robust") else {})
    plan = plan_of({"features": ["x", "w"], "rankings": {"it": ranking}, "outcome_model": LINEAR})
    assert near(selected(plan, world(lambda x: [0, 0]))[0].out_of_fold[0].coefficient, 0)


def test_a_propensity_ranking_is_the_classifiers_probability_with_a_column_for_each_level():
    frame = FRAME.assign(y=(FRAME.y > 0) * 1)
    ranking = {"method": "propensity", "learner": "sklearn.linear_model:LogisticRegression"}
    _, frozen = selected(ranking_plan(ranking, ["w", "side"], outcome_model=LINEAR), frame)
    features = pd.get_dummies(frame[["w", "side"]], dtype=float)
    model = LogisticRegression(solver="newton-cholesky")
    expected = model.fit(features[~frame.holdout], frame.y[~frame.holdout]).predict_proba(features)
    assert frozen.score("it", frame, KEY)["offer"] == pytest.approx(expected[:, 1])


def test_the_segment_rule_finds_the_dimension_that_matters_and_sends_nothing_to_an_unseen_level():
    policies = {"rule": {"rule": "segment", "dimensions": ["parity", "side"]}}
    selection, frozen = selected(plan_of({"rankings": BY_SCORE, "policies": policies}), FRAME)
    rule = policy(selection.rules, "rule")
    assert (rule.dimension, [(it.level, it.arm) for it in rule.actions]) == (
        "side",
        [("left", "control"), ("right", "offer")],
    )
    sides = pd.DataFrame({"side": ["right", "up", None, "left"]})
    assert assigned(frozen, "rule", sides, KEY[:4]).tolist() == [1, 0, 0, 0]


def test_a_cut_through_ties_takes_the_same_units_in_any_row_order():
    _, frozen = selected(plan_of({"rankings": BY_SCORE} | FIXED), FRAME)
    tied = FRAME.assign(x=1.0)
    forward = assigned(frozen, "top", tied, KEY)
    assert forward.tolist() == assigned(frozen, "top", tied, KEY[::-1])[::-1].tolist()
    assert forward.sum() == 1500
    assert forward[:1500].mean() == pytest.approx(0.5, abs=0.04)


def test_no_cluster_spans_two_folds():
    cluster = np.random.default_rng(0).integers(0, 40, 500) * 13
    assert pd.Series(fold_of(500, cluster, 5, 7)).groupby(cluster).nunique().eq(1).all()


def test_the_digest_follows_the_plans_seed_into_a_learner_beside_the_plan(tmp_path):
    (tmp_path / "mine.py").write_text(NOISY)
    plan = ranking_plan({"learner": "mine:Noisy"})
    first, again, other = (selected(it, FRAME, tmp_path)[0] for it in (plan, plan, plan.model_copy(update={"seed": 8})))
    assert first.scores_sha256 == again.scores_sha256 != other.scores_sha256


def test_a_second_process_changes_no_score(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(NOISY)
    (meeting := tmp_path / "meeting").mkdir()
    monkeypatch.setattr(workers, "cpu_count", lambda: 1)
    alone = selected(ranking_plan({"learner": "mine:Noisy"}), FRAME, tmp_path)
    monkeypatch.setattr(workers, "cpu_count", lambda: 2)
    monkeypatch.setattr(workers, "ROWS_WORTH_PROCESSES", 0)
    shared = selected(ranking_plan({"learner": "mine:Noisy", "settings": {"meet_in": str(meeting)}}), FRAME, tmp_path)
    assert len(list(meeting.iterdir())) == 2
    assert alone[0] == shared[0]
    assert alone[1].score("it", FRAME, KEY)["offer"].tolist() == shared[1].score("it", FRAME, KEY)["offer"].tolist()


def test_a_learner_that_cannot_be_pickled_is_fitted_in_this_process(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(NOISY)
    (tmp_path / "locked.py").write_text(NOISY.replace("self.mean_ =", "self.rows_ = (it for it in X); self.mean_ ="))
    plain = selected(ranking_plan({"learner": "mine:Noisy"}), FRAME, tmp_path)[0]
    monkeypatch.setattr(workers, "cpu_count", lambda: 2)
    monkeypatch.setattr(workers, "ROWS_WORTH_PROCESSES", 0)
    assert selected(ranking_plan({"learner": "locked:Noisy"}), FRAME, tmp_path)[0].scores_sha256 == plain.scores_sha256


def test_what_is_not_an_estimator_class_is_never_called(tmp_path):
    with pytest.raises(ReadoutError, match="estimator class"):
        selected(ranking_plan({"learner": "os:mkdir", "settings": {"path": str(tmp_path / "made")}}), FRAME)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("ranking", "frame", "message"),
    [
        ({"settings": {"max_dept": 2}}, FRAME, 'no setting "max_dept". Did you mean "max_depth"'),
        ({"grid": {"max_depth": [-1, 2]}}, FRAME, "'max_depth' parameter"),
        ({"learner": "sklearn.linear_model:LogisticRegression"}, FRAME, "a regressor, to predict a metric that is not"),
        ({"learner": "sklearn.svm:LinearSVC"}, FRAME, "a classifier without predict_proba"),
        (LINEAR, FRAME.assign(w=FRAME.w.mask(KEY < 9)), "contains NaN"),
        (LINEAR, FRAME.assign(w=pd.Categorical(KEY.astype(str))), 'Column "w": expected at most 255 levels'),
        (LINEAR, FRAME.assign(arm=0), 'arm "offer": expected at least 2 units, found 0'),
        ({"grid": {"max_depth": [1, 2]}}, FRAME.assign(arm=(KEY < 4) * 1, holdout=False), "at least 5 units, found 4"),
        ({"method": "column", "column": "side"}, FRAME, 'Column "side": expected numbers'),
        ({"method": "column", "column": "w"}, FRAME.assign(w=np.nan), "a score for every unit"),
    ],
)
def test_bad_input_is_explained(ranking, frame, message):
    with pytest.raises(ReadoutError, match=message):
        selected(ranking_plan(ranking), frame)


def test_a_feature_that_is_empty_in_one_arm_is_as_good_as_absent_there():
    rows = world(lambda x: [0, 3 * x])
    rows["w"] = rows.w.where(rows.arm == 1)
    plan = plan_of({"features": ["x", "w"], "folds": 2, "rankings": {"uplift": {}}})
    _, frozen = selected(plan, rows)
    scores = frozen.score("uplift", rows[["x", "w"]], rows.index.to_numpy())["offer"]
    assert np.corrcoef(scores, rows.x)[0, 1] > 0.5
