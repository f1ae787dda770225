"""A holdout that stays in the engine, against the same rows in memory and against plain sorting."""

import hashlib
import json
from math import fsum

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures import streaming
from fixtures.studies import computation, computed, plan_of
from readout import targeting
from readout.data import split
from readout.data.engines import embedded
from readout.data.stored_sample import StoredSample
from readout.errors import DataError
from readout.plan.load import from_tables
from readout.plan.source import Source
from readout.record.canonical import differences, result_bytes
from readout.stats.resampling import Tally
from readout.stats.samples import InMemory, tie_breaks
from readout.worlds.four_types import four_types
from tests.targeting.building import assigned

ROWS = streaming.customers()
quick = settings(max_examples=15, derandomize=True, deadline=None, database=None)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(embedded, "BATCH_ROWS", 256)
    monkeypatch.setattr("readout.data.stored_sample.FEW_ROWS", 150)


def selected(rows=ROWS, plan=None, **keys):
    study = computation(plan or from_tables(streaming.tables(**keys)), rows)
    return study, study.stage("selection", None)


def evaluation(study, holdout):
    return json.loads(result_bytes(targeting.evaluate(study.plan, study.frozen, holdout, [])))


def simulated_in_stores():
    rows = four_types(3_000, 0).assign(store=lambda it: it.index // 5, y=lambda it: it.converted + it.interest / 3)
    keys = {"metric": "y", "features": ["orders", "interest"], "resamples": 200, "buckets": 200, "lines": ["orders"]}
    keys |= {"truth": {"effect": "true_effect", "type": "true_type"}, "floor": 5, "qini": "treated-count"}
    keys |= {"rankings": {"uplift": streaming.LINEAR, "oracle": {"method": "oracle"}}, "card": {"seeds": 20}}
    plan = plan_of(design={"cluster": "store"}, targeting=keys)
    return rows.assign(arm=np.where(rows.store % 2, "offer", "control")), plan


@pytest.mark.parametrize("study", [(ROWS, None), simulated_in_stores()], ids=["three arms", "clusters and truth"])
def test_streamed_figures_are_those_of_the_rows_in_memory(study):
    study, _ = selected(*study)
    holdout = study.split.holdout()
    assert list(differences(evaluation(study, holdout.rows()), evaluation(study, holdout))) == []


def test_buckets_change_the_method_and_no_point_estimate():
    found = {}
    for buckets in (None, 200):
        study, _ = selected(buckets=buckets)
        evaluated = targeting.evaluate(study.plan, study.frozen, study.split.holdout(), [])
        found[buckets] = [it.net for it in evaluated.policies] + [it.qini.coefficient for it in evaluated.rankings]
    assert [it.estimate for it in found[200]] == pytest.approx([it.estimate for it in found[None]], rel=1e-9)
    assert [it.method for it in found[200]] == [f"bucketed {it.method}" for it in found[None]]


def in_engine(columns):
    engine, names = embedded.Embedded(), list(columns)
    places = pd.DataFrame({"at": range(len(columns["tie"]))})
    frame = engine.load_frame(Source(path="memory"), places, {"at": "number"}, section="data", unit=None).frame

    def look_up(batch):
        return {name: columns[name][batch["c0"].to_numpy().astype(int)] for name in names}

    return StoredSample.made(engine, frame, look_up, columns)


@quick
@given(st.integers(0, 1000), st.integers(1, 600), st.sampled_from([0, 1, 9]), st.booleans(), st.booleans())
def test_a_cut_takes_what_a_full_sort_would(seed, units, decimals, outlier, weighted):
    rng = np.random.default_rng(seed)
    score, tie = rng.normal(size=units).round(decimals), tie_breaks(np.arange(units), seed)
    score[0] = 1e30 if outlier else score[0]
    price = rng.integers(0, 4, units) if weighted else np.ones(units, dtype=np.int64)
    places, order = np.sort(rng.integers(0, price.sum() + 3, 6)), np.lexsort((tie, -score))
    expected = (np.cumsum(price[order])[:, None] > places).sum(axis=1)
    columns = {"score": score, "tie": tie, "price": price}
    for sample in (InMemory(columns), in_engine(columns)):
        passed = sample.cuts("score", places, "price" if weighted else None).passed(score, tie)
        # A unit that takes up no place may fall on either side.
        assert ((passed[order] == expected) | (price[order] == 0)).all()


def test_sums_by_bucket_are_the_same_bits_in_any_order_and_batches(monkeypatch):
    rng = np.random.default_rng(0)
    value, bucket = rng.normal(size=2_000) * 10.0 ** rng.integers(-12, 12, 2_000), rng.integers(0, 3, 2_000)
    found = []
    for batch, order in ((100, np.arange(2_000)), (777, rng.permutation(2_000))):
        monkeypatch.setattr(embedded, "BATCH_ROWS", batch)
        sample = in_engine({"value": value[order], "cluster": bucket[order], "tie": order})
        found.append(sample.tallied(lambda it: [("all", Tally(0 * it["tie"], 1, it["value"]))])["all"].by_bucket[0])
    assert found[0].tolist() == found[1].tolist()
    assert found[0] == pytest.approx([fsum(value[bucket == it]) for it in range(3)], rel=1e-15)


@pytest.mark.parametrize("policy", ["graded", "best", "regional", "nothing"])
def test_the_engine_treats_whom_the_policy_treats_in_memory(policy):
    study, _ = selected()
    rows = study.split.everyone().rows()
    arm = assigned(study.frozen, policy, rows.covariates, rows.key)
    found = study.units.engine.collect(study.frozen.treated(policy, study.split.everyone())).to_pandas()
    assert dict(zip(found["_key"], found["arm"], strict=True)) == dict(
        zip(rows.key[arm > 0], arm[arm > 0], strict=True)
    )
    if policy == "graded":
        assert len(found) == 0.3 * len(ROWS)
        assert set(rows.covariates.grade[arm > 0].round(9)) == {0.2, 0.3}
    if policy == "best":
        assert 0.06 * len(ROWS) - 0.3 < np.array([0, 0.2, 0.3])[found["arm"]].sum() <= 0.06 * len(ROWS) + 1e-9


def test_the_training_sample_has_the_plans_size_in_any_row_order_and_no_holdout_row():
    (study, selection), (_, reordered) = selected(), selected(ROWS[::-1])
    everything = selected(training_units=5_000)[1]
    assert (selection.units, selection.sampled_from, everything.sampled_from) == (1_000, everything.units, None)
    assert selection == reordered
    assert not np.isin(study.split.training().key, study.split.holdout().rows().key).any()


def test_the_seal_is_of_the_ascending_ids_whatever_the_batches():
    rows = ROWS.assign(held=ROWS.index % 3 // 2)
    seal = computation(from_tables(streaming.tables(holdout={"column": "held"})), rows[::-1]).stage("seal", None)
    ids = sorted(rows.customer[rows.held == 1], key=lambda it: (len(it), it.encode()))
    assert seal.sha256 == hashlib.sha256(",".join(ids).encode()).hexdigest()
    assert seal.holdout == rows[rows.held == 1].arm.value_counts().to_dict()


@pytest.mark.parametrize(
    ("keys", "rows", "message"),
    [
        ({"buckets": None}, ROWS, "Add `buckets = 1_000` under"),
        ({"holdout": {"method": "permutation"}}, ROWS, 'Use method = "hash"'),
        (
            {"holdout": {"column": "held"}},
            ROWS.assign(grade=ROWS.grade.mask(ROWS.index == 1)),
            "a score for every unit",
        ),
        (
            {"holdout": {"column": "held"}},
            ROWS.assign(region=ROWS.region.where(ROWS.index % 2 == 0, ROWS.customer)),
            "255",
        ),
    ],
)
def test_what_could_not_be_evaluated_is_refused_at_the_seal(monkeypatch, keys, rows, message):
    monkeypatch.setattr(split, "MOST_RESAMPLED_UNITS", 500)
    monkeypatch.setattr(split, "MOST_PERMUTED_UNITS", 500)
    with pytest.raises(DataError, match=message):
        computation(from_tables(streaming.tables(**keys)), rows.assign(held=rows.index % 2)).stage("seal", None)


def test_a_gap_in_the_truth_is_refused_at_the_seal():
    rows, plan = simulated_in_stores()
    with pytest.raises(DataError, match="a true effect for every unit, found 1 empty"):
        computation(plan, rows.assign(true_effect=rows.true_effect.mask(rows.index == 0))).stage("seal", None)


def test_the_card_of_a_large_holdout_says_that_it_simulated_on_a_sample(monkeypatch):
    monkeypatch.setattr("readout.targeting.card.MOST_SIMULATED_UNITS", 600)
    rows, plan = simulated_in_stores()
    done = computed(plan, rows)
    found = {check.name: check.found for check in done.card.checks}
    assert found["known-truth"].endswith("on a seeded sample of 600 of the holdout")
    assert f"its {done.holdout.units:,} units fit" in found["randomized-holdout"]
