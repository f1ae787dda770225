"""A small file that would take minutes or gigabytes is refused, and the remedy reads it."""

import gzip

import pandas as pd
import pytest

import readout
from readout.data.reading import lines, workbooks

UNITS = pd.DataFrame({"arm": ["control", "offer"] * 20, "y": range(40)})


def effect(file):
    """It is 1 in `UNITS`, whose arms hold the even and the odd numbers."""
    return readout.analyze(file, arm="arm", control="control", metrics=["y"]).estimates().estimate.iloc[0]


@pytest.mark.parametrize("fields", [20_001, 900_000])
def test_a_text_file_has_at_most_20_000_fields_on_a_line(tmp_path, fields):
    (file := tmp_path / "units.csv").write_text("arm,y" + "," * (fields - 2) + "\ncontrol,1\n")
    with pytest.raises(readout.ReadoutError, match=f"line 1: expected at most 20,000 fields, found {fields:,}"):
        effect(file)
    UNITS.to_csv(file, index=False)
    assert effect(file) == pytest.approx(1)


def test_a_gzip_that_expands_too_far_is_read_once_unzipped(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "FREE_BYTES", 0)
    text = UNITS.to_csv(index=False).encode() + b"\n" * 1_500_000
    (tmp_path / "units.csv.gz").write_bytes(gzip.compress(text))
    with pytest.raises(readout.ReadoutError, match="expands at most 200-fold"):
        effect(tmp_path / "units.csv.gz")
    (tmp_path / "units.csv").write_bytes(text)
    assert effect(tmp_path / "units.csv") == pytest.approx(1)


def test_a_workbook_that_expands_too_far_is_read_as_csv(tmp_path, monkeypatch):
    UNITS.to_excel(book := tmp_path / "units.xlsx", index=False)
    UNITS.to_csv(tmp_path / "units.csv", index=False)
    monkeypatch.setattr(workbooks, "MOST_UNZIPPED_BYTES", book.stat().st_size)
    with pytest.raises(readout.ReadoutError, match=r"at most [\d,]+ bytes when unzipped"):
        effect(book)
    assert effect(tmp_path / "units.csv") == pytest.approx(1)


def test_a_stray_cell_far_from_a_sheets_table_is_refused_until_it_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MOST_CELLS", 41 * 2)
    with pd.ExcelWriter(book := tmp_path / "units.xlsx") as writer:
        UNITS.to_excel(writer, index=False)
        pd.DataFrame([["note"]]).to_excel(writer, startrow=99, startcol=9, header=False, index=False)
    with pytest.raises(readout.ReadoutError, match="at most 82 cells, found 100 rows of 10"):
        effect(book)
    UNITS.to_excel(book, index=False)
    assert effect(book) == pytest.approx(1)
