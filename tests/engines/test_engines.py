"""The same plan on Spark and PostgreSQL, against the embedded engine."""

import tomllib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fixtures import designs, offers, public_data, servers, streaming
from fixtures.project import Project
from fixtures.studies import assert_same
from readout import commitments
from readout.analysis.crosscheck import sources
from readout.data import ranks
from readout.errors import DataError
from readout.stats.samples import tie_breaks

# One worker starts Spark and the server once for all of these.
pytestmark = pytest.mark.xdist_group("engines")


def test_the_email_studys_gates_effects_and_segments(engine, study_on):
    plan = tomllib.loads((public_data.ROOT / "spec_tests" / "email" / "plan.toml").read_text(encoding="utf-8"))
    del plan["targeting"]
    plan["data"]["unit"] = "customer"
    rows = pd.read_csv(public_data.find("hillstrom.csv")).rename_axis("customer").reset_index()
    ours, embedded = (study_on(it, plan, rows) for it in (engine, "duckdb"))
    assert_same(ours, embedded, "gates", "calibration", "effects", "segments", "decision")
    assert ours.result("effects")["H1"].main.estimate == pytest.approx(0.7698271558945368, rel=1e-9)


EVERYTHING = """
[events.orders]
time = "at"
complete_through = "2026-04-01"
columns.sales = { take = "sum", of = "amount", days = 7 }

[derived]
loyal = { when = { column = "history", above = 100 } }
cell = { cross = ["loyal", "region"] }

[[exclusions]]
name = "staff"
when = { column = "store", one_of = [3, 4] }

[[exclusions]]
name = "repeats"
repeats = "drop-all"

[gates]
balance = ["history", "cell"]

[metrics.sales]
kind = "mean"
column = "sales"
cap_quantile = 0.9

[hypotheses.H2]
metric = "sales"
treatment = "offer"
adjust = ["history", "region"]
received = "opened"
"""


@pytest.mark.parametrize("design", [{"block": "area"}, {"block": "area", "cluster_errors": "store"}])
def test_a_ratio_with_covariates_blocks_and_segments(engine, study_on, design):
    plan = tomllib.loads(offers.PLAN)
    plan["design"] |= design
    plan["metrics"]["revenue"] = {"kind": "ratio", "numerator": "spend", "denominator": "orders"}
    plan["hypotheses"]["H1"] |= {"adjust": "history", "bootstrap": True}
    plan |= {"segments": {"metric": "revenue", "dimensions": ["region"]}, "bootstrap": {"resamples": 200}}
    assert_same(*(study_on(it, plan, designs.trial()) for it in (engine, "duckdb")), "effects", "segments")


def test_a_time_to_an_event_and_an_index_under_contrasts(engine, study_on):
    plan = tomllib.loads(offers.PLAN)
    plan["metrics"] = {
        "churn": {"kind": "time-to-event", "time": "days", "event": "left", "horizon": 180},
        "index": {"kind": "index", "columns": ["spend", "wait"]},
    }
    plan["hypotheses"] = {
        "H1": {"metric": "churn", "treatment": "offer", "where": {"column": "region", "is": "north"}},
        "H2": {"metric": "index", "treatment": "offer", "interaction": "member"},
    }
    studies = [study_on(it, plan, designs.trial()) for it in (engine, "duckdb")]
    for study in studies:
        study.order.remove("calibration")
    assert_same(*studies, "effects")


def test_events_exclusions_adjustment_and_ids_of_text(engine, study_on, monkeypatch):
    rng = np.random.default_rng(0)
    rows = designs.trial(6_000).assign(start=pd.Timestamp("2026-03-01"), opened=lambda it: it.opened == 1)
    rows["customer_id"] = "ü-" + rows.customer_id.clip(upper=5_999).astype(str)
    # Second rows that the first exclusion removes, which must not add to their ids' events.
    twins = rows[:200].assign(store=3, start=lambda it: it.start + pd.to_timedelta(it.index % 2, "D"))
    rows = pd.concat([rows, twins], ignore_index=True)
    rows["history"] = rows.history.mask(rows.store == 7)
    orders = rows[["customer_id"]].sample(9_000, replace=True, random_state=0).reset_index(drop=True)
    orders["at"] = pd.Timestamp("2026-02-28") + pd.to_timedelta(rng.integers(0, 12 * 24, len(orders)), "h")
    orders["amount"] = rng.gamma(2, 10, len(orders)).round(2)
    plan = tomllib.loads(offers.PLAN + EVERYTHING)
    plan["data"]["assigned_at"] = "start"
    ours, embedded = (study_on(it, plan, rows, orders=orders) for it in (engine, "duckdb"))
    embedded.result("effects")
    # The other engine finds its cap as it would among millions of units.
    monkeypatch.setattr(ranks, "SAMPLE", 250)
    monkeypatch.setattr(ranks, "REACH", 3)
    monkeypatch.setattr(sources, "MOST_UNITS", 3_000)
    assert_same(ours, embedded, "gates", "calibration", "effects")
    assert {it.run(ours).status for it in commitments.of_study(ours) if it.kind == "second"} == {"kept"}


def test_targeting_by_permutation_with_the_holdout_in_memory(engine, study_on):
    plan = tomllib.loads(offers.PLAN + offers.TARGETING)
    plan["targeting"]["holdout"] = {"method": "permutation"}
    ours, embedded = (study_on(it, plan, offers.customers(2_000)) for it in (engine, "duckdb"))
    assert_same(ours, embedded, "seal", "selection", "holdout", "decision")


def test_targeting_in_buckets_with_a_learner_that_only_this_process_can_import(engine, study_on, tmp_path):
    (tmp_path / "own.py").write_text(
        "from sklearn import linear_model\nclass Line(linear_model.LinearRegression): ...\n"
    )
    plan = streaming.tables()
    plan["targeting"]["rankings"]["uplift"] = {"learner": "own:Line"}
    ours, embedded = (study_on(it, plan, streaming.customers()) for it in (engine, "duckdb"))
    assert_same(ours, embedded, "seal", "selection", "holdout")
    found, expected = (
        it.units.engine.in_order(it.frozen.treated("best", it.split.everyone()), ["_key"]).to_pydict()
        for it in (ours.computation, embedded.computation)
    )
    assert found == expected


def test_cuts_are_found_by_bins_as_in_memory(engine, study_on, monkeypatch):
    monkeypatch.setattr("readout.data.stored_sample.FEW_ROWS", 200)
    everyone = study_on(engine, streaming.tables(), streaming.customers(1_000)).computation.split.everyone()

    def columns(rows):
        return {"score": (rows.covariates.grade.to_numpy() - 0.1) / 3e7, "tie": tie_breaks(rows.key, 1)}

    found, expected = (it.mapped(columns).cuts("score", np.arange(0, 1_001, 200)) for it in (everyone, everyone.rows()))
    assert found.points.tolist() == expected.points.tolist()


def test_batches_are_streamed_mapped_and_summed(engine, study_on):
    rows = offers.customers(300)
    for units in (study_on(it, tomllib.loads(offers.PLAN), rows).computation.units for it in (engine, "duckdb")):
        frame = units.frame.select("_key", spend=units.columns["spend"])
        schema = pa.schema({"id": pa.int64(), "third": pa.float64()})
        thirds = units.engine.mapped(
            frame, lambda it: pa.record_batch([it[0], it[1].to_numpy() / 3], ["id", "third"]), schema
        )
        streamed = pa.Table.from_batches(units.engine.batches(thirds.sort("id")))
        assert streamed.to_pydict() == {"id": rows.customer_id.tolist(), "third": (rows.spend / 3).tolist()}
        odd = units.engine.summed(frame, lambda it: [((0, 0), np.bincount(it["_key"].to_numpy() % 2) * 1.0)])
        assert odd[0, 0].tolist() == [150, 150]

        def refuse(batch):
            raise DataError('Column "é": expected a score.\nGive one.')

        with pytest.raises(DataError, match=r'^Column "é": expected a score.\nGive one.$'):
            units.engine.mapped(frame, refuse, schema)


def test_a_fingerprint_ignores_row_order_and_names_a_changed_column(engine, study_on):
    plan, rows = tomllib.loads(offers.PLAN), offers.customers(200)
    swapped = rows.assign(spend=rows.spend.iloc[[1, 0, *range(2, 200)]].to_numpy())
    first, shuffled, changed = (study_on(engine, plan, it).result("data") for it in (rows, rows[::-1], swapped))
    assert first == shuffled
    assert first.changes_to(changed) == ['[data] column "spend" changed']


@pytest.fixture
def queried(tmp_path, database):
    servers.upload(database, "customers", offers.customers())
    project = Project(tmp_path, offers.PLAN.replace('path = "customers.csv"', 'engine = "sql"\nquery = "units.sql"'))
    project.write("units.sql", "SELECT * FROM customers WHERE region LIKE '%th';\n")
    return project


def test_a_query_is_locked_recorded_and_verified_with_no_credential_in_the_record(queried, database):
    queried.run("readout", "lock").passed()
    queried.run("pytest", "--record").passed()
    assert queried.section("gates")["rows"] == (offers.customers().region != "west").sum()
    assert not [file for file in queried.record.rglob("*.*") if servers.PASSWORD.encode() in file.read_bytes()]
    assert "not recomputed" in queried.run("readout", "verify", READOUT_DATABASE="").passed()
    queried.edit("units.sql", "%th", "%")
    assert "units.sql was changed" in queried.run("readout", "verify", READOUT_DATABASE="").failed()


@pytest.mark.parametrize("fault", ["wrong-password", "p@ss/word"])
def test_no_credential_reaches_an_error(queried, database, fault):
    address = database.replace(servers.PASSWORD, fault)
    ran = queried.run("pytest", "-l", "--junitxml=run.xml", READOUT_DATABASE=address).failed()
    for text in (ran.output, *(queried.folder / it for it in ("run.xml", "snapshots/readout.html"))):
        assert fault[-4:] + "@" not in (text := text if isinstance(text, str) else text.read_text(encoding="utf-8"))
        assert fault not in text
