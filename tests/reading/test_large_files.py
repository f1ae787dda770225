"""The quick ways of reading give what the careful way gives."""

import gc
import subprocess
import sys
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from readout.data.connection import connect
from readout.data.profile import FileProfile
from readout.data.reading import conversion, lines, read_frame, read_table, shapes, working_copy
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
    """Every working copy goes to a file, in this folder."""
    monkeypatch.setattr(working_copy, "MOST_CELLS_IN_MEMORY", 0)
    monkeypatch.setattr(working_copy, "MOST_BYTES_IN_MEMORY", 0)
    (folder := tmp_path / "it's [a]=1").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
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

    by_shapes = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shapes, "MOST_SHAPES", -1)
        assert outcome() == by_shapes


@pytest.mark.parametrize(
    ("usual", "last", "kind", "values"),
    [
        ("12", "007", "auto", ["12", "007"]),
        ("12", "$1,234.5", "number", [12, 1234.5]),
        ("12", " 3", "number", [12, 3]),
        ("12", "NA", "number", [12, None]),
        ("1.234", "2,5", "number", [1234, 2.5]),
        ("1,234", "2.5", "number", [1234, 2.5]),
        ("1,234", "2,5", "number", [1.234, 2.5]),
        ("12", "007", "text", ["12", "007"]),
        ("12", "0x10", "text", ["12", "0x10"]),
        ("12", "u7", "text", ["12", "u7"]),
    ],
)
def test_the_last_cell_counts_in_a_column_that_begins_like_numbers(
    connection, tmp_path, monkeypatch, usual, last, kind, values
):
    monkeypatch.setattr(lines, "_CHUNK", 100)
    (file := tmp_path / "data.csv").write_text("x;y\n" + f"{usual};a\n" * HEAD_ROWS + f"{last};a\n")
    source, key = Source(path=file.name, missing_values=["NA"]), "x" if kind == "text" else None
    rows = read_table(connection, source, file, [tmp_path], {"x": kind}, key=key).rows.order("_row")
    assert [*map(itemgetter(0), rows.fetchall()[-2:])] == values


def test_a_nan_at_the_end_of_a_long_column_has_no_value(connection):
    table = pa.table({"x": np.repeat([1.5, np.nan], [conversion.FEW_ROWS, 1])})
    rows = read_frame(connection, table, {"x": "number"}).rows
    assert rows.aggregate("count(x), max(x)").fetchall() == [(conversion.FEW_ROWS, 1.5)]


def test_infinities_that_cancel_are_refused_in_a_long_column(connection, refusal):
    table = pa.table({"x": np.repeat([1, np.inf, -np.inf], [conversion.FEW_ROWS, 1, 1])})
    assert 'expected a finite value, found "inf"' in refusal(read_frame, connection, table, {"x": "number"})


@pytest.mark.parametrize("table", [pa.table, lambda columns: pd.DataFrame(columns, copy=False)])
def test_a_later_change_to_a_table_does_not_reach_its_rows(connection, table):
    values = np.array([1.0, 2.0])
    rows = read_frame(connection, table({"x": values}), {"x": "number"}).rows
    values[0] = 9
    assert rows.order("_row").fetchall() == [(1, 0), (2, 1)]


def test_reading_a_file_does_not_import_pandas(tmp_path):
    rows = pd.DataFrame({"arm": ["a", "NA", "b"], "x": [1.5, None, 2]})
    rows.to_csv(tmp_path / "a.csv"), rows.to_parquet(tmp_path / "a.parquet"), rows.to_excel(tmp_path / "a.xlsx")
    program = f"""
import pathlib, sys
from readout.data import connection, reading
from readout.plan.source import Source
for file in pathlib.Path({str(tmp_path)!r}).iterdir():
    source, wanted = Source(path=file.name, missing_values=["NA"]), dict(arm="text", x="number")
    print(reading.read_table(connection.connect()[0], source, file, [], wanted).rows.count("arm").fetchall())
print("pandas" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["[(2,)]"] * 3 + ["False"]


@pytest.mark.parametrize(("title", "arm"), [("", "a"), ("", " a "), ('"Title"\n', "a")])
def test_rows_keep_their_order_in_a_copy_on_disk(on_disk, tmp_path, monkeypatch, title, arm):
    monkeypatch.setattr(lines, "_CHUNK", 50_000)
    (connection, folder), rows, file = connect(), 260_000, tmp_path / "data.csv"
    connection.execute("SET preserve_insertion_order = false")
    file.write_text(title + "id,arm\n" + "".join(f"{row},{arm}\n" for row in range(rows)))
    table = read_table(
        connection, Source(path=file.name), file, [tmp_path], {"id": "text", "arm": "text"}, key="id"
    ).rows
    file.unlink()
    assert table.filter("id = _row::VARCHAR AND _key = _row AND arm = 'a'").count("*").fetchall() == [(rows,)]
    assert len(list(folder.iterdir())) == 1


def test_a_copy_on_disk_is_private_and_goes_with_its_connection(on_disk):
    connection, folder = connect()
    assert read_frame(connection, pd.DataFrame({"x": ["$7"]}), {"x": "number"}).rows.fetchall() == [(7, 0)]
    assert len(list(folder.iterdir())) == 1
    assert [folder.stat().st_mode & 0o077 for folder in on_disk.iterdir()] == [0]
    del connection
    gc.collect()
    assert not list(on_disk.iterdir())


def test_a_refused_file_leaves_no_copy(refusal, on_disk, tmp_path):
    (file := tmp_path / "data.csv").write_text("id,x\n" + "1,2\n" * HEAD_ROWS + "2,n/a\n")
    connection, folder = connect()
    error = refusal(read_table, connection, Source(path=file.name), file, [tmp_path], {"x": "number"})
    assert f'line {HEAD_ROWS + 2}, column "x": expected a number' in error
    assert not list(folder.iterdir())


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
