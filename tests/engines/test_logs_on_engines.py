"""Logs, zones, codes for no value and files, on Spark and PostgreSQL. Expected values are by pandas."""

import time
import tomllib

import numpy as np
import pandas as pd
import pytest

from fixtures import offers, servers, shop
from fixtures.project import Project
from fixtures.studies import assert_same
from readout import ReadoutError, Study, commitments
from readout.plan.load import from_tables
from readout.workflow.runner import Runner

pytestmark = pytest.mark.xdist_group("engines")
ROWS = offers.customers(200)


@pytest.fixture
def in_tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()


def test_the_manuals_online_experiment(engine, study_on, in_tokyo):
    tables, plan = shop.export("2026-04-08"), shop.plan_tables()
    ours, embedded = (study_on(it, plan, tables["exposures"], orders=tables["orders"]) for it in (engine, "duckdb"))
    assert_same(ours, embedded, "gates", "calibration", "effects", "segments", "decision")
    figures, expected = ours.sections.figures(), shop.expected(tables)
    found = {name: getattr(figures[name], "estimate", None) or figures[name].value for name in expected}
    assert found == pytest.approx(expected, rel=1e-8)
    assert {it.run(ours).status for it in commitments.of_study(ours) if "second" in it.kind} == {"kept"}


def test_every_take_crossovers_and_ids_that_need_a_closer_look(engine, study_on):
    rng = np.random.default_rng(0)
    rows = ROWS.assign(customer_id="Ab" + ROWS.customer_id.astype(str), at=pd.Timestamp("2026-03-27 12:00"))
    rows = pd.concat([rows, rows[:30].assign(group="offer", at=pd.Timestamp("2026-03-28"))])
    log = pd.DataFrame({"customer_id": "Ab" + pd.Series(rng.integers(0, 260, 900)).astype(str)})
    log["t"] = pd.Timestamp("2026-03-26") + pd.to_timedelta(rng.integers(0, 9, 900), "D")
    log["amount"] = np.where(rng.random(900) < 0.1, np.nan, rng.integers(0, 9, 900) / 10)
    takes = ("sum", "first", "last", "mean", "min", "max", "distinct")
    columns = {it: {"take": it, "of": "amount", "days": [1, 4]} for it in takes} | {"wait": {"take": "days-to-first"}}
    plan = tomllib.loads(offers.PLAN) | {"exclusions": [{"name": "both", "repeats": "drop-crossovers"}]}
    plan["data"] |= {"assigned_at": "at", "timezone": "Europe/Paris"}
    plan |= {"events": {"log": {"time": "t", "same_day": "after", "columns": columns}}, "gates": {"max_crossover": 0.2}}
    ours, embedded = (study_on(it, plan, rows, log=log) for it in (engine, "duckdb"))
    assert_same(ours, embedded, "gates")
    found, expected = (
        pd.DataFrame(units.rows({it: units.columns[it] for it in columns}))
        for units in (ours.computation.units, embedded.computation.units)
    )
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_codes_for_no_value_and_the_plans_own_times(engine, study_on, in_tokyo):
    joined = pd.Series(pd.date_range("2026-02-28", periods=200, freq="20min"))
    rows = ROWS.assign(
        spend=ROWS.spend.mask(ROWS.index % 20 == 0, -99.9).astype("float32"),
        joined=joined.dt.tz_localize("UTC"),
        born=joined.mask(joined.index >= 170, pd.Timestamp("1900-01-01")),
    )
    plan = tomllib.loads(offers.PLAN)
    plan["data"]["missing_values"] = ["-99.9", "1900-01-01"]
    plan["metrics"]["revenue"]["missing"] = "drop"
    plan["exclusions"] = [
        {"name": "early", "when": {"column": "joined", "below": "2026-03-01T00:00:00Z"}},
        {"name": "first day", "when": {"column": "born", "is": "2026-03-01"}},
        {"name": "unknown", "when": {"column": "born", "missing": True}},
    ]
    study = study_on(engine, plan, rows)
    assert [sum(it.by_arm.values()) for it in study.result("gates").flow] == [72, 72, 30]
    assert study.computation.units.profile("spend").missing == 1


def test_ids_that_single_precision_has_rounded_are_refused(engine, study_on):
    plan, ids = tomllib.loads(offers.PLAN), ROWS.customer_id + 2**24
    with pytest.raises(ReadoutError, match="Store the column as text"):
        study_on(engine, plan, ROWS.assign(customer_id=ids.astype("float32"))).settle("data")
    assert study_on(engine, plan, ROWS.assign(customer_id=ids.astype(str))).result("gates").units == 200


@pytest.mark.parametrize("path", ["export", "export/*/*.parquet", "customers.csv"])
def test_files_are_a_source(engine, tmp_path, path):
    rows = ROWS.assign(joined=pd.date_range("2026-02-28", periods=200, freq="20min", tz="UTC").as_unit("ns"))
    rows.to_parquet(tmp_path / "export", partition_cols=["region"], index=False)
    rows.to_csv(tmp_path / "customers.csv", index=False)
    plan = tomllib.loads(offers.PLAN)
    plan["data"] |= {"engine": engine, "path": path}
    when = [{"column": "region", "is": "west"}, {"column": "joined", "below": "2026-03-01"}]
    gates = Runner(from_tables(plan | {"exclusions": [{"name": "some", "when": when}]}), tmp_path, None).result("gates")
    assert gates.arms == rows[(rows.region != "west") | (rows.index >= 72)].group.value_counts().to_dict()


def test_a_query_runs_as_it_is_written(tmp_path, database):
    servers.upload(database, "customers", ROWS.assign(code=np.where(ROWS.index < 50, "a.b", "axb")))
    project = Project(tmp_path, offers.PLAN.replace('path = "customers.csv"', 'engine = "sql"\nquery = "units.sql"'))
    project.write("units.sql", r"select * from customers where code ~ E'a\\.b' and code like '%b'; -- with a dot")
    assert Study(tmp_path).gates.rows == 50
    project.write("units.sql", "select * from customers; drop table customers")
    with pytest.raises(ReadoutError, match="multiple commands"):
        Study(tmp_path).flow()


def test_a_short_user_name_is_hidden_and_garbles_nothing(tmp_path, database, monkeypatch):
    Project(tmp_path, offers.PLAN.replace('path = "customers.csv"', 'engine = "sql"\ntable = "customers"'))
    monkeypatch.setenv("READOUT_DATABASE", database.replace("analyst", "a") + "?connect_timeout=1")
    with pytest.raises(ReadoutError, match=r'"127.0.0.1".*password authentication failed for user …'):
        Study(tmp_path).flow()


def test_the_users_own_spark_session_keeps_its_settings(spark, tmp_path):
    from pyspark.sql import SparkSession

    session = SparkSession.builder.getOrCreate()
    session.createDataFrame(ROWS).createOrReplaceTempView("mine")
    before = session.conf.getAll
    Project(tmp_path, offers.PLAN.replace('path = "customers.csv"', 'engine = "spark"\ntable = "mine"'))
    assert Study(tmp_path).gates.units == 200
    assert session.conf.getAll == before
    assert before["spark.sql.session.timeZone"] == "America/Los_Angeles"


CONNECTED = """
from pyspark.sql.connect.dataframe import DataFrame
import pandas as pd, pytest, readout

del DataFrame.localCheckpoint
assert pytest.main(["--record", "-q"]) == 0
first = readout.Study()
print(first.gates.units)
pd.read_parquet("customers.parquet").assign(spend=1.0).to_parquet("customers.parquet")
readout.Study().gates
"""


def test_spark_connect_under_dynamic_allocation_takes_no_local_checkpoint_and_serves_no_stale_rows(tmp_path):
    rows = ROWS.assign(at=pd.date_range("2026-03-01", periods=200, freq="2h", tz="UTC"))
    data = 'engine = "spark"\npath = "customers.parquet"\nassigned_at = "at"'
    project = Project(tmp_path / "study", offers.PLAN.replace('path = "customers.csv"', data))
    rows.to_parquet(project.folder / "customers.parquet")
    project.readout("lock").passed()
    with servers.spark_connect(tmp_path, "spark.dynamicAllocation.enabled=true") as address:
        ran = project.run("python", "-c", CONNECTED, SPARK_REMOTE=address)
    assert "\n200\n" in ran
    assert "The data is not the data that was recorded" in ran
    assert pytest.approx(rows.groupby("group").spend.mean().diff().offer) == project.estimates().estimate.H1


def test_an_engines_own_errors_have_remedies_that_work(tmp_path, database, monkeypatch):
    def refused(remedy):
        with pytest.raises(ReadoutError, match=remedy):
            Study(tmp_path).flow()

    servers.upload(database, "shoppers", ROWS.astype({"spend": str}).rename(columns={"group": "groups"}))
    project = Project(tmp_path, offers.PLAN.replace('path = "customers.csv"', 'engine = "sql"\ntable = "shopers"'))
    monkeypatch.delenv("READOUT_DATABASE")
    refused("Set it to postgresql://")
    monkeypatch.setenv("READOUT_DATABASE", database)
    refused("the table or query that plan.toml names")
    project.edit("plan.toml", "shopers", "shoppers")
    refused('Did you mean "groups"')
    project.edit("plan.toml", '"group"', '"groups"')
    refused("Cast it in a `query`")
    project.edit("plan.toml", 'table = "shoppers"', 'query = "units.sql"')
    project.write("units.sql", "SELECT customer_id, groups, spend::float FROM shoppers")
    project.run("readout", "lock").passed()
    project.run("pytest", "--record").passed()
    assert pytest.approx(ROWS.groupby("group").spend.mean().diff().offer) == project.estimates().estimate.H1
