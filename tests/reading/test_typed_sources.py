from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from readout.data.reading import column_names, read_frame, read_table
from readout.plan.source import Source

TABLE = {
    "id": ["007", "12345678901234567890", "x"],
    "arm": ["None", "NA", " No E-Mail "],
    "level": [1.0, 2.5, None],
    "spend": [-999.0, 0.1, -0.0],
    "seen": [datetime(2024, 1, 2, 3, 4, 5), datetime(2024, 3, 4), None],
}
WANTED = {"id": "text", "arm": "text", "level": "text", "spend": "number", "seen": "time"}
ROWS = [
    ("007", "None", "1", None, datetime(2024, 1, 2, 3, 4, 5)),
    ("12345678901234567890", "NA", "2.5", 0.1, datetime(2024, 3, 4)),
    ("x", "No E-Mail", None, 0, None),
]
WRITERS = {
    "parquet": lambda frame, file: frame.to_parquet(file),
    "xlsx": lambda frame, file: frame.to_excel(file, index=False, startrow=2, startcol=1),
    "dta": lambda frame, file: frame.to_stata(file, write_index=False, version=118),
}


@pytest.fixture
def values(connection):
    return lambda frame, kind: [
        row[0] for row in read_frame(connection, frame, {"x": kind}).rows.order("_row").fetchall()
    ]


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_same_values(read, tmp_path, suffix):
    WRITERS[suffix](pd.DataFrame(TABLE), file := tmp_path / f"it's [1]*.{suffix}")
    assert read(file, WANTED, missing_values=[-999]) == ROWS
    assert column_names(Source(path=file.name), file, tmp_path) == list(TABLE)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_cut_or_empty_file_is_refused(read, refusal, tmp_path, suffix):
    WRITERS[suffix](pd.DataFrame(TABLE), file := tmp_path / f"data.{suffix}")
    for contents in (file.read_bytes()[:300], b""):
        assert "cannot be read" in refusal(read, contents, WANTED, name=file.name)


@pytest.mark.parametrize("table", ["pandas.DataFrame", "polars.DataFrame", "polars.LazyFrame", "pyarrow.table"])
def test_a_function_gives_the_same_values(connection, tmp_path, table):
    (tmp_path / "export.py").write_text(f"import datetime, {table.split('.')[0]}\nload = lambda: {table}({TABLE})")
    source = Source(function="export:load", missing_values=[-999])
    rows = read_table(connection, source, None, [tmp_path], WANTED).rows.order("_row").fetchall()
    assert [row[:-1] for row in rows] == ROWS
    assert column_names(source, None, tmp_path) == list(TABLE)


@pytest.mark.parametrize(("body", "message"), [("1 / 0", "ZeroDivisionError"), ("[1]", "found a list")])
def test_a_function_that_gives_no_table_is_refused(connection, refusal, tmp_path, body, message):
    (tmp_path / "export.py").write_text(f"load = lambda: {body}")
    assert message in refusal(read_table, connection, Source(function="export:load"), None, [tmp_path], WANTED)


@pytest.mark.parametrize(
    ("frame", "kind", "expected"),
    [
        (pd.DataFrame({"x": [1, 1.0, "1", True, None, float("nan")]}), "text", ["1", "1", "1", "true", None, None]),
        (pd.DataFrame({"x": [1.234, "2,5", True, Decimal("1.234")]}), "number", [1.234, 2.5, 1, 1.234]),
        (
            pd.DataFrame({"x": [date(2024, 1, 2), datetime(2024, 1, 2, 3)]}),
            "text",
            ["2024-01-02", "2024-01-02 03:00:00"],
        ),
        (pd.DataFrame({"x": pd.array([2**62 + 1, None], "Int64")}), "auto", [str(2**62 + 1), None]),
        (pd.DataFrame({"x": pd.Categorical(["b", None, "a"])}), "auto", ["b", None, "a"]),
        (pd.DataFrame({"y": [1]}, index=pd.Index([7], name="x")), "text", ["7"]),
        (pl.DataFrame({"x": ["b", "a"]}, schema={"x": pl.Categorical}), "text", ["b", "a"]),
        (pa.table({"x": [True, False]}), "text", ["true", "false"]),
        (pa.table({"x": [True, False]}), "auto", [1, 0]),
        (pa.table({"x": [float("nan"), -0.0, 1e15]}), "text", [None, "0", "1000000000000000"]),
        (pa.table({"x": [Decimal("10.00"), Decimal("0.50"), Decimal("0.00")]}), "text", ["10", "0.5", "0"]),
        (pa.table({"x": [None, None]}), "time", [None, None]),
        (pa.table({"x": [datetime(2024, 1, 2, 3, tzinfo=UTC)]}), "time", [datetime(2024, 1, 2, 3)]),
        (pa.table({"x": [date(2024, 1, 2)]}), "time", [datetime(2024, 1, 2)]),
    ],
)
def test_stored_types(values, frame, kind, expected):
    assert values(frame, kind) == expected


def test_int32_squares_do_not_wrap(connection):
    relation = read_frame(connection, pd.DataFrame({"x": [100_000]}, dtype="int32"), {"x": "number"}).rows
    assert relation.project("x * x").fetchall() == [(1e10,)]


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        ([1.0, float("-inf")], "number", 'row 2, column "x": expected a finite value, found "-inf"'),
        ([1.0, 1.2345678901234567e18], "text", "lost its last digits"),
        ([[1], [2]], "auto", "values of type list"),
        ([date(2024, 1, 2)], "number", 'expected a number, found "2024-01-02"'),
    ],
)
def test_stored_values_that_cannot_serve(values, refusal, cells, kind, message):
    assert message in refusal(values, pa.table({"x": cells}), kind)


def test_parquet_is_scanned_in_place(connection, read, tmp_path):
    table = pa.table({"x": pa.array([-99.9, 0.5, float("nan"), 2], pa.float32())})
    pq.write_table(table, file := tmp_path / "data.parquet", row_group_size=2)
    tables = connection.execute("SHOW TABLES").fetchall()
    assert read(file, {"x": "number"}, missing_values=[-99.9]) == [(None,), (0.5,), (None,), (2,)]
    assert connection.execute("SHOW TABLES").fetchall() == tables


def test_parquet_names(read, refusal, tmp_path):
    pq.write_table(pa.table([[7, 8], [1, 2], [3, 4]], ["file_row_number", "x", "x"]), file := tmp_path / "a.parquet")
    assert read(file, {"file_row_number": "number"}) == [(7,), (8,)]
    assert 'one column named "x"' in refusal(read, file, {"x": "number"})


def test_a_damaged_parquet_page_is_refused_when_read(read, refusal, tmp_path):
    pq.write_table(pa.table({"x": range(1000)}), file := tmp_path / "data.parquet")
    whole = file.read_bytes()
    file.write_bytes(whole[:4] + b"\xff" * 200 + whole[204:])
    assert "cannot be read" in refusal(read, file, {"x": "number"})


def test_stata_labels_are_text_and_codes_are_numbers(read, tmp_path):
    labels = {"x": {0: "control", 1: "offer", 99: "refused"}}
    pd.DataFrame({"x": [0, 1, 2, 99]}).to_stata(file := tmp_path / "data.dta", value_labels=labels)
    assert read(file, {"x": "text"}, missing_values=[99]) == [("control",), ("offer",), ("2",), (None,)]
    assert read(file, {"x": "number"}) == [(0,), (1,), (2,), (99,)]


def test_the_sheet_is_the_one_with_the_columns(read, refusal, tmp_path):
    file = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], March=[["x", "y"], [1, 2]], April=[["x"], [3]])
    assert read(file, {"x": "number", "y": "number"}) == [(1, 2)]
    assert 'found "March", "April".\nName one with `sheet`' in refusal(read, file, {"x": "number"})
    assert read(file, {"x": "number"}, sheet="April") == [(3,)]
    assert 'Did you mean "April"?' in refusal(read, file, {"x": "number"}, sheet="Apryl")


def test_a_sheets_numbers_do_not_depend_on_the_decimal_mark(read, tmp_path):
    file = workbook(tmp_path / "a.xlsx", Data=[["x"], [1.234], [], ["1.234"], [True]])
    assert read(file, {"x": "number"}, decimal=",") == [(1.234,), (1234,), (1,)]


@pytest.mark.parametrize(("row", "message"), [(["b", "#DIV/0!"], 'found "#DIV/0!"'), (["Total", 1], "row of totals")])
def test_a_fault_in_a_sheet_has_the_sheets_row_number(read, refusal, tmp_path, row, message):
    file = workbook(tmp_path / "a.xlsx", Data=[[], ["Title"], ["arm", "x"], ["a", 1], [], row])
    error = refusal(read, file, {"x": "number"})
    assert error.startswith('a.xlsx, sheet "Data", row 6')
    assert message in error
