"""Files with two readings, or none. Each test follows the remedy that the error prints."""

import re
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from fixtures import offers
from fixtures.project import Project
from readout import Study
from readout.data.reading import read_frame

SURVEY = [
    ["ResponseId", "arm", "Q1"],
    ["Response ID", "Condition", "How much would you pay?"],
    ['{"ImportId":"_recordId"}', '{"ImportId":"arm"}', '{"ImportId":"QID1"}'],
    ["R_1", "control", 5],
    ["R_2", "offer", 7],
]


@pytest.mark.parametrize(("kind", "values"), [("text", ["1", "1,2", "2,3"]), ("number", [1, 1.2, 2.3])])
def test_a_list_of_choices_is_not_taken_for_a_decimal_comma(column, refusal, kind, values):
    message = refusal(column, ["1", "1,2", "2,3"], "auto")
    assert 'line 3, column "x": expected a cell that can be read in only one way, found "1,2"' in message
    assert f'`type = "{kind}"`' in message
    assert column(["1", "1,2", "2,3"], kind) == values


def test_versions_are_not_merged_as_numbers(column, refusal):
    versions = ["2.1", "2.9", "2.10", "3"]
    message = refusal(column, versions, "auto")
    assert 'line 4, column "x": expected one spelling of the number "2.1", found "2.10"' in message
    assert column(versions, "text") == versions
    assert column(versions, "number") == [2.1, 2.9, 2.1, 3]


@pytest.mark.parametrize("cells", [["2.5", "2.50", "3.05"], ["2.5", "2.50", "-1"], ["2.5", "2.10"], ["2", "2.0"]])
def test_numbers_that_are_plainly_not_versions_or_do_not_merge_need_no_remedy(column, cells):
    assert column(cells, "auto") == list(map(float, cells))


def test_a_decimal_comma_that_the_file_shows_needs_no_remedy(read, column):
    assert column(["1,2", "3,75"], "auto") == [1.2, 3.75]
    assert column(["1,2"], "auto", ";") == [1.2]
    assert read('a,b\n"1,2","3,75"\n', {"a": "auto", "b": "number"}) == [(1.2, 3.75)]


def test_a_price_with_three_digits_after_its_point_needs_the_mark(column, refusal):
    assert '`decimal = ","`' in refusal(column, ["980 €", "1.234 €"], "number")
    assert column(["980 €", "1.234 €"], "number", decimal=",") == [980, 1234]
    assert column(["9.80 €", "1.234 €"], "number") == [9.8, 1.234]


def test_ids_that_single_precision_has_rounded_are_refused(connection, refusal):
    def ids(cells, stored):
        return read_frame(connection, pa.table({"id": pa.array(cells).cast(stored, safe=False)}), {"id": "text"}).rows

    message = refusal(ids, [7, 2**24 + 1], pa.float32())
    assert "row 2" in message
    assert "lost its last digits. Export the column as text" in message
    assert ids([7, 2**24 + 1], pa.string()).fetchall()[1][0] == "16777217"
    assert ids([2**24 - 1], pa.float32()).fetchall()[0][0] == "16777215"


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_surveys_further_header_rows_are_skipped_as_the_error_says(read, refusal, tmp_path, suffix):
    frame, file = pd.DataFrame(SURVEY), tmp_path / f"survey.{suffix}"
    (frame.to_csv if suffix == "csv" else frame.to_excel)(file, index=False, header=False)
    wanted, options = {"arm": "text", "Q1": "number"}, {}
    for _ in range(2):
        options["header_rows"] = int(re.search(r"`header_rows = (\d+)`", refusal(read, file, wanted, **options))[1])
    assert read(file, wanted, **options) == [("control", 5), ("offer", 7)]


def test_a_formula_with_no_stored_value_is_not_an_empty_cell(read, refusal, tmp_path):
    book, file = openpyxl.Workbook(), tmp_path / "a.xlsx"
    sheet = book.create_sheet("Data")
    for row in ([None, "arm", "x"], [None, "a", 1], [None, "b", "=C2*2"]):
        sheet.append(row)
    book.save(file)
    assert 'sheet "Data", row 3, column "x": expected a value, found a formula' in refusal(read, file, {"x": "number"})
    assert read(file, {"arm": "text"}) == [("a",), ("b",)]
    # A spreadsheet program saves the value beside the formula.
    with zipfile.ZipFile(file) as parts, zipfile.ZipFile(saved := tmp_path / "b.xlsx", "w") as copy:
        for name in parts.namelist():
            copy.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>2</v>", parts.read(name)))
    assert read(saved, {"x": "number"}) == [(1,), (2,)]


def test_a_file_too_wide_to_draft_from_is_read_by_a_plan_drafted_from_a_narrow_copy(tmp_path):
    rows = offers.customers(40)
    project = Project(tmp_path, data=rows)
    project.save(rows.join(pd.DataFrame(0, rows.index, [f"q{at}" for at in range(10_000)])), "wide.csv")
    assert "Draft from a copy with only the columns" in project.readout("init", "wide.csv")
    project.readout("init", "customers.csv").passed()
    project.edit("plan.toml", 'path = "customers.csv"', 'path = "wide.csv"')
    assert sum(Study(tmp_path).gates.arms.values()) == 40
