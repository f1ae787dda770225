"""The quick ways of reading give what the careful way gives."""

import gc
import tempfile

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from readout.data.profile import FileProfile
from readout.data.reading import conversion, read_frame, read_table, working_copy
from readout.data.reading.headers import HEAD_ROWS
from readout.errors import DataError
from readout.plan.source import Source

USUAL = ["0", "12", "", "NA", "2.5", "2,5", "1.234", "1,234", "yes", "2024-01-02", "web"]
ODD = ["-0.0", "007", "1e+05", "1_0", "nan", " 3", "$1,234", "1.0", "TRUE", "9" * 17, "2024-02-30", "13/02/2024", "-9"]
columns = st.tuples(
    st.sampled_from(["number", "number", "auto", "auto", "text", "time"]),
    st.sampled_from(USUAL),
    st.sampled_from(USUAL + ODD),
)


@pytest.fixture
def on_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(working_copy, "MOST_CELLS_IN_MEMORY", 0)
    (folder := tmp_path / "it's [a]=1").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(columns, columns, st.sampled_from(",;"), st.sampled_from([None, None, ".", ","]))
@example(("number", "1.234", "0"), ("number", "0", "2,5"), ",", None)
@example(("number", "1.234", "0"), ("number", "$2,5", "0"), ",", None)
@example(("number", "0", "2.5"), ("number", "$1,234", "0"), ";", None)
@example(("number", "0", "1.234"), ("number", "0", "0"), ";", None)
@example(("number", "2,5", "0"), ("auto", "1,234", "NA"), ";", None)
@example(("text", "12", "007"), ("time", "2024-01-02", "2024-01-02"), ",", None)
@example(("text", "1.0", "10.0"), ("auto", "12", "007"), ",", None)
@example(("number", "1.234", "-0.123"), ("auto", "12", "-9"), ";", None)
@example(("text", "12", "NA"), ("time", "2024-01-02", "2024-02-30"), ",", None)
def test_judging_a_column_by_its_shapes_changes_no_value_and_no_error(
    connection, tmp_path_factory, first, second, separator, decimal
):
    rows = [("a", "b"), *[(first[1], second[1])] * HEAD_ROWS, (first[2], second[2])]
    file = tmp_path_factory.mktemp("shapes") / "data.csv"
    file.write_text("".join(f'"{a}"{separator}"{b}"{separator}x\n' for a, b in rows))
    source = Source(path=file.name, decimal=decimal, missing_values=["NA", -9])

    def outcome():
        wanted, key = {"a": first[0], "b": second[0]}, "a" if first[0] == "text" else None
        try:
            return repr(
                read_table(connection, source, file, [file.parent], wanted, key=key).rows.order("_row").fetchall()
            )
        except DataError as error:
            return str(error)

    cell_by_cell = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conversion, "FEW_ROWS", 0)
        assert outcome() == cell_by_cell


@pytest.mark.parametrize(("title", "arm"), [("", "a"), ("", " a "), ('"Title"\n', "a")])
def test_rows_keep_their_order_in_a_copy_on_disk(connection, on_disk, tmp_path, title, arm):
    rows, file = 260_000, tmp_path / "data.csv"
    file.write_text(title + "id,arm\n" + "".join(f"{row},{arm}\n" for row in range(rows)))
    table = read_table(
        connection, Source(path=file.name), file, [tmp_path], {"id": "text", "arm": "text"}, key="id"
    ).rows
    file.unlink()
    assert table.filter("id = _row::VARCHAR AND _key = _row AND arm = 'a'").count("*").fetchall() == [(rows,)]
    assert len(list(on_disk.iterdir())) == 1


def test_a_copy_on_disk_is_private_and_goes_with_its_connection(on_disk):
    connection = duckdb.connect()
    assert read_frame(connection, pd.DataFrame({"x": [7]}), {"x": "number"}).rows.fetchall() == [(7, 0)]
    assert [folder.stat().st_mode & 0o077 for folder in on_disk.iterdir()] == [0]
    del connection
    gc.collect()
    assert not list(on_disk.iterdir())


def test_a_refused_file_leaves_no_copy(read, refusal, on_disk):
    contents = "id,x\n" + "1,2\n" * HEAD_ROWS + "2,n/a\n"
    assert f'line {HEAD_ROWS + 2}, column "x": expected a number' in refusal(read, contents, {"x": "number"})
    assert not list(on_disk.iterdir())


@pytest.mark.parametrize(("odd", "value"), [(float("nan"), "None"), (-0.0, "0.0"), (0.5, "0.5")])
def test_parquets_statistics_hide_no_nan_and_no_signed_zero(connection, tmp_path, odd, value):
    pq.write_table(pa.table({"x": [1.0, 2.0, odd]}), file := tmp_path / "data.parquet")
    table = read_table(connection, Source(path=file.name), file, [tmp_path], {"x": "number"}).rows
    assert str(table.order("_row").fetchall()[2][0]) == value
    assert table.aggregate("count(x), max(x)").fetchall() == [(2 if value == "None" else 3, 2)]


def test_a_nan_in_one_column_does_not_become_the_maximum_of_another(connection, tmp_path):
    pq.write_table(pa.table({"x": [1.0, 2.0], "y": [3.0, float("nan")]}), file := tmp_path / "data.parquet")
    table = read_table(connection, Source(path=file.name), file, [tmp_path], {"x": "number", "y": "number"}).rows
    assert table.aggregate("max(x)").fetchall() == [(2,)]


def test_a_first_look_sees_past_the_first_rows(tmp_path):
    rows = [f"a,{row // 4},{row // 4},," for row in range(2_000)] + ["b,0,999,7.5,", "c,1,998,8,"]
    (file := tmp_path / "data.csv").write_text("\n".join(["arm,shared,store,late,blank", *rows]))
    arm, shared, store, late, blank = FileProfile(Source(path=file.name), file).columns.values()
    assert arm.levels == ["a", "b", "c"]
    assert (shared.lies_within(arm), store.lies_within(arm), store.distinct) == (False, True, 502)
    assert (late.numeric, late.empty, blank.numeric, blank.levels) == (True, 2_000, False, [])
