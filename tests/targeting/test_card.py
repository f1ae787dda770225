"""Each of the card's checks, on a study built to fail it; and the privacy floor."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.studies import computed, plan_of
from readout.stats.floors import withheld
from readout.worlds.four_types import UnitType, four_types

LINEAR = {"learner": "sklearn.linear_model:LinearRegression"}
TYPES = {
    "loyalists": UnitType(0.25, 0.6, 0),
    "persuadables": UnitType(0.2, 0.1, 0.4),
    "lost causes": UnitType(0.45, 0.05, 0),
    "sleeping dogs": UnitType(0.1, 0.3, -0.1),
}
TRUTH = {"effect": "true_effect", "type": "true_type"}


def users():
    rows = four_types(6000, 0, types=TYPES)
    return rows.assign(arm=np.where(rows.treated, "offer", "control"), y=rows.converted)


def study(rows, card=(), metric=(), design=(), **targeting):
    base = {
        "metric": "y",
        "features": ["orders", "interest"],
        "resamples": 200,
        "rankings": {"uplift": LINEAR, "propensity": {"method": "propensity"} | LINEAR},
        "policies": {"top": {"rule": "top", "k": 20}},
        "card": {"status": "pilot", "seeds": 20} | dict(card),
    }
    metrics = {"y": {"kind": "proportion", "column": "y"} | dict(metric)}
    return computed(plan_of(targeting=base | targeting, metrics=metrics, design=dict(design)), rows)


def failed(found):
    return [check.name for check in found.card.failed]


@pytest.mark.parametrize(("truth", "world"), [({"truth": TRUTH}, "simulated"), ({}, "planted")])
def test_uplift_passes_on_known_truth_and_propensity_falls_to_the_sandbox(truth, world):
    uplift, propensity = (study(users(), {"ranking": name}, **truth) for name in ("uplift", "propensity"))
    assert (failed(uplift), uplift.card.status, uplift.card.known_truth.world) == ([], "pilot", world)
    assert (failed(propensity), propensity.card.status, propensity.card.trust) == (["known-truth"], "sandbox", "low")


def test_planted_effects_follow_a_metric_where_lower_is_better_and_defeat_a_learner_that_learns_nothing():
    assert not failed(study(users(), metric={"better": "lower"}))
    assert failed(study(users(), rankings={"uplift": {"learner": "sklearn.dummy:DummyRegressor"}})) == ["known-truth"]


def test_a_false_or_missing_declaration_fails():
    assert failed(study(users(), {"predicts": "propensity"}, truth=TRUTH)) == ["declared"]
    given_scores = {"given": {"method": "column", "column": "interest"}}
    assert failed(study(users(), features=[], rankings=given_scores)) == ["declared", "known-truth"]


def test_a_holdout_that_was_picked_by_arm_fails():
    rows = users()
    rows["holdout"] &= (rows.treated == 1) | (rows.index % 2 == 0)
    assert failed(study(rows, truth=TRUTH, holdout={"column": "holdout"})) == ["randomized-holdout"]


def test_a_line_under_the_floor_fails_and_neither_it_nor_its_complement_is_counted():
    rows = users().assign(line=lambda it: np.select([it.index % 20 == 0, it.index % 3 == 0], ["few", "some"], "most"))
    found = study(rows, truth=TRUTH, lines="line")
    assert failed(found) == ["minimum-size"]
    for ranking in found.holdout.rankings:
        assert [line.level for line in ranking.lines if line.units is not None] == ["most"]
        assert not any(0 < round(it.share * ranking.units) < 50 for it in ranking.type_mix)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 120), min_size=1, max_size=6))
def test_what_is_shown_and_the_total_give_away_no_count_under_the_floor(counts):
    shown = np.array(counts)[~withheld(counts, 50)]
    assert not any(0 < count < 50 for count in shown)
    assert not 0 < sum(counts) - shown.sum() < min(50, sum(counts))
