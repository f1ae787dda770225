"""A query over files, and a folder or glob of Parquet files. Expected values are by pandas."""

import pandas as pd
import pytest

from fixtures import offers
from fixtures.project import Project
from readout import ReadoutError, Study

ROWS = offers.customers()
EFFECT = ROWS.groupby("group").spend.mean().diff().offer
BY_QUERY = offers.PLAN.replace('path = "customers.csv"', 'query = "units.sql"')


def test_a_query_over_files_is_locked_recorded_and_verified_without_them(tmp_path):
    project = Project(tmp_path, BY_QUERY, ROWS.drop(columns="spend"))
    ROWS[["customer_id", "spend"]].to_parquet(tmp_path / "spend.parquet")
    project.write(
        "units.sql", "-- FROM 'old.csv'\nFROM 'customers.csv' JOIN 'spend.parquet' USING (customer_id); -- all"
    )
    assert pytest.approx(EFFECT) == project.recorded().estimates().estimate.H1
    assert Study(tmp_path)["H1"].estimate == pytest.approx(EFFECT)  # from another working folder
    (tmp_path / "spend.parquet").unlink()
    assert "not recomputed" in project.readout("verify").passed()
    project.edit("units.sql", "JOIN", "LEFT JOIN")
    assert "units.sql was changed" in project.readout("verify").failed()


@pytest.mark.parametrize(
    "table", ["'customers.csv'", "read_csv('customers.csv')", "READ_CSV_AUTO('c*.csv', header = true)"]
)
def test_a_query_does_not_round_amounts_that_follow_many_whole_numbers(tmp_path, table):
    rows = offers.customers(40_000).assign(spend=["0"] * 39_999 + ["12.75"])
    Project(tmp_path, BY_QUERY, rows).write("units.sql", f"SELECT * FROM {table}")
    arms = Project(tmp_path).recorded().estimates().estimate
    assert arms.filter(like="arm.").sum() * 20_000 == pytest.approx(12.75)


def test_a_query_only_reads(tmp_path):
    Project(tmp_path, BY_QUERY, ROWS).write(
        "units.sql", f"COPY (SELECT 1) TO '{tmp_path}/out.csv'; FROM 'customers.csv'"
    )
    with pytest.raises(ReadoutError, match="expected one SELECT"):
        Study(tmp_path).flow()
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("path", ["export", "export/", "export/*/*.parquet", "export/**/*.parquet", "export/region=*"])
def test_a_folder_or_a_glob_is_one_table_with_its_partitions_as_columns(tmp_path, path):
    ROWS.to_parquet(tmp_path / "export", partition_cols=["region"], index=False)
    for marker in ("_SUCCESS", "region=west/.part.crc", "_temporary/part.parquet"):
        (tmp_path / "export" / marker).parent.mkdir(exist_ok=True)
        (tmp_path / "export" / marker).write_bytes(b"")
    plan = offers.PLAN.replace("customers.csv", path) + '[segments]\nmetric = "revenue"\ndimensions = ["region"]'
    found = Project(tmp_path, plan).recorded().estimates().estimate
    west = ROWS[ROWS.region == "west"].groupby("group").spend.mean().diff().offer
    assert [found.H1, found["segment.offer.region.west"]] == pytest.approx([EFFECT, west])


def test_parts_may_order_and_type_their_columns_differently(tmp_path):
    (tmp_path / "export").mkdir()
    first, second = ROWS[:400].assign(spend=ROWS.spend[:400].astype(int)), ROWS[400:]
    first.to_parquet(tmp_path / "export" / "1.parquet")
    second[second.columns[::-1]].to_parquet(tmp_path / "export" / "2.parquet")
    project = Project(tmp_path, offers.PLAN.replace("customers.csv", "export").replace('unit = "customer_id"', ""))
    assert Study(project.recorded().folder).rows().spend.tolist() == pd.concat([first, second]).spend.tolist()


def test_times_as_spark_writes_them_are_instants(tmp_path):
    """1 March begins in Tokyo 15 hours after the first row."""
    rows = ROWS.assign(joined=pd.date_range("2026-02-28", periods=len(ROWS), freq="h", tz="UTC"))
    rows.to_parquet(tmp_path / "customers.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    early = '[[exclusions]]\nname = "early"\nwhen = { column = "joined", below = 2026-03-01 }'
    Project(tmp_path, offers.PLAN.replace('.csv"', '.parquet"\ntimezone = "Asia/Tokyo"') + early)
    assert Study(tmp_path).gates.units == len(ROWS) - 15
