import gzip
import random

import pytest

from readout.data.reading import column_names, read_table
from readout.data.reading.headers import MOST_TITLE_ROWS
from readout.data.reading.lines import LONGEST_LINE
from readout.errors import PlanError
from readout.plan.source import Source

CLEAN = "id,arm,spend\n1,Café,12.5\n2,No E-Mail,0\n3,Café,\n"
WANTED = {"spend": "number", "arm": "text"}
ROWS = [(12.5, "Café"), (0, "No E-Mail"), (None, "Café")]
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "separator line": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "titles": 'Spring offer, by arm\n"Made on\nMonday"\n\n' + CLEAN,
    "padded titles": "spend,,\nExported,2024,\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n"),
    "rows of spaces": CLEAN.replace("\n", "\n \xa0\n"),
    "rows of separators": CLEAN.replace("\n", "\n,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "separator after each row": CLEAN.replace("\n", ",\n").replace("spend,", "spend"),
    "separator after the header": CLEAN.replace("spend", "spend,"),
    "stray spaces": CLEAN.replace(",", "\xa0, ").replace("\n", " \n"),
    "spaces around quotes": CLEAN.replace("Café", '  "Café" '),
    "header case": CLEAN.replace("arm,spend", "ARM,Spend"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_resaved_file_gives_the_clean_values_and_header(read, tmp_path, saved):
    file, contents = tmp_path / "data.txt", SAVED[saved]
    file.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    assert read(file, WANTED) == ROWS
    assert [name.lower() for name in column_names(Source(path=file.name), file, tmp_path)] == ["id", "arm", "spend"]


def test_a_fraction_after_30_000_zeros_is_not_rounded_and_rows_keep_their_order(read):
    rows = read("id,x\n" + "".join(f"{i},0\n" for i in range(30_000)) + "30000,12.75\n", {"id": "text", "x": "auto"})
    assert rows == [*((str(i), 0) for i in range(30_000)), ("30000", 12.75)]


def test_the_plans_names_find_the_header_below_the_most_titles(read):
    assert read("Title\n" * MOST_TITLE_ROWS + CLEAN, WANTED) == ROWS


def test_one_bad_byte_in_utf8_is_named_and_does_not_garble_the_rest(read, refusal):
    assert "line 3: expected UTF-8" in refusal(read, "id,arm\n1,Zoë\n".encode() + b"2,Ren\xe9\n", {"arm": "text"})


@pytest.mark.parametrize("header", ["Customer Id", "CustomerID", "customer-id", " CUSTOMER_ID "])
def test_a_header_matches_however_its_words_are_joined(read, header):
    assert read(f"{header},x\n7,1\n", {"customer_id": "text"}) == [("7",)]


def test_numbered_names_stay_apart_and_one_column_is_not_read_under_two_names(read, refusal):
    assert 'a column named "q12"' in refusal(read, "q1_2,x\n7,1\n", {"q12": "text", "x": "text"})
    assert "one for both" in refusal(read, "net spend,x\n7,1\n", {"net spend": "number", "net_spend": "number"})


def test_one_cp1252_letter_far_down_is_decoded(read):
    assert read(("id,arm\n" + "1,a\n" * 25_000 + "2,“Zoë”\n").encode("cp1252"), {"arm": "text"})[-1] == ("“Zoë”",)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("cells", [["½", "½"], ["#N/A", "£5", "#N/A", "1’234"]])
def test_symbols_are_not_taken_for_another_encoding(read, cells, encoding):
    contents = "x;y\n" + "".join(f"{cell};{cell}\n" for cell in cells)
    assert read(contents.encode(encoding), {"x": "text"}) == [(cell,) for cell in cells]


def test_the_encoding_is_judged_on_the_whole_of_a_long_file(read, refusal):
    start = ("id,arm\n" + f"1,{'a' * 997}\n" * 2_500).encode()
    assert read(start + "2,Zoë\n".encode("cp1252"), {"arm": "text"})[-1] == ("Zoë",)
    mixed = start + "2,Zoë\n".encode("cp1252") + start + "2,Zoë\n".encode()
    assert "line 2,502: expected UTF-8" in refusal(read, mixed, {"arm": "text"})


def test_endless_blank_lines_are_refused_and_a_spreadsheets_million_are_not(read, refusal):
    assert read(CLEAN + "\r\n" * 2**20, WANTED) == ROWS
    assert "at most 2,000,000 blank lines" in refusal(read, gzip.compress(CLEAN.encode() + b"\n" * 2**23), WANTED)


def test_text_keeps_its_spelling(column):
    cells = ["None", "NA", "007", "yes", "No", "12345678901234567890123", "1.10", "two  spaces", "a\nb", "tRUE"]
    assert column(cells, "text") == cells


def test_ids_that_were_written_as_floats_lose_their_point_but_versions_keep_it(column):
    assert column(["1001.0", "", "0.0"], "text") == ["1001", None, "0"]
    assert column(["1.0", "1.1"], "text") == ["1.0", "1.1"]


def test_text_has_one_spelling_of_true_and_false(column):
    assert column(["TRUE", "True", "true", "FALSE", "False"], "text") == ["true"] * 3 + ["false"] * 2


def test_a_line_break_in_the_header_loses_no_row(read):
    assert read('"a\nb",x\r\n1,2\r\n3,4\r\n', {"x": "number"}) == [(2,), (4,)]
    assert read('"a\nb",x\n1,2\n3,4\n', {"x": "number"}) == [(2,), (4,)]


def test_a_file_of_one_column(read, refusal):
    assert read("x\n1\n\n2\n", {"x": "number"}) == [(1,), (2,)]
    assert read("x\n1,5\n2\n", {"x": "number"}, decimal=",") == [(1.5,), (2,)]
    assert "line 2: expected 1 field" in refusal(read, "x\n1,5\n2\n", {"x": "number"})


def test_a_line_at_the_limit_is_read_though_its_letters_take_several_bytes(read):
    long = "€" * (LONGEST_LINE - 3)
    assert read(f"x,y\n1,{long}\n2,b\n", {"x": "number"}) == [(1,), (2,)]


def test_a_header_alone_is_a_table_without_rows(read):
    assert read("arm,spend,at\n", {"arm": "text", "spend": "auto", "at": "time"}) == []


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN + "4,secret,1,234\n", "line 5: expected 3 fields, found 4"),
        (CLEAN + "4,secret,1,\n", "line 5: expected 3 fields, found 4"),
        (CLEAN + "4,secret\n", "line 5: expected 3 fields, found 2"),
        ("id,arm,spend\n1,secret,1,5\n2,b,2,5\n", "line 2: expected 3 fields, found 4"),
        ("id,arm,spend,\n1,secret,1,5\n", "line 2: expected 3 fields, found 4"),
        (CLEAN + '4,"secret,1\n5,b,2\n', "line 5: expected a closing quote"),
        (CLEAN + '4,"secret" "b",1\n', "line 5: expected a closing quote"),
        ('id,"arm,spend\n1,secret,1\n', "line 1: expected a closing quote"),
        ("arm,spend,spend\nsecret,1,2\n", 'line 1: expected one column named "spend", found 2'),
        (CLEAN + "Total,secret,12.5\n", "line 5: expected a row of data, found a row of totals"),
        ("Title\n" + CLEAN + ",Grand total,12.5\n", "line 6: expected a row of data, found a row of totals"),
        (CLEAN.replace("spend", "spent"), 'expected a column named "spend", found none.\nDid you mean "spent"?'),
        ("1,secret,12.5\n2,b,0\n", "Name the columns in a header row"),
        ("Title\n" * (MOST_TITLE_ROWS + 1) + CLEAN, "at most 100 rows of titles"),
        ('Title\n\nid,arm,spend\n1,"a\nb",2\n\n2,secret,n/a\n', 'line 7, column "spend": expected a number'),
        (CLEAN + "4," + "x" * LONGEST_LINE + ",1\n", "line 5: expected at most 2,000,000 characters"),
        ("", "found nothing"),
        ("\n \n", "found nothing"),
        (random.Random(1).randbytes(4_000), "binary data"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "cannot be read"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_a_broken_file_is_refused_without_showing_a_row(read, refusal, contents, message):
    error = refusal(read, contents, WANTED)
    assert message in error
    assert "secret" not in error


def test_a_category_named_total_is_data(read):
    assert len(read("arm,spend\nTotal,1\nPartial,2\nTotal,3\n", WANTED)) == 3


def test_odd_names_and_paths_stay_text(read, tmp_path):
    names = ["a.b", "a b", 'a"b', "a'b", "[a]", "{cell}", "c0", "x); DROP TABLE t; --"]
    header = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    (folder := tmp_path / "f0=9").mkdir()
    (folder / "it's 1x.csv").write_text(f"{header}\n" + ",".join("9" * 8))
    (file := folder / "it's [1]*.csv").write_text(f"{header}\n0,1,2,3,4,5,6,7\n")
    assert read(file, dict.fromkeys(names, "number"), missing_values=["it's"]) == [tuple(range(8))]


def test_names_that_the_engine_cannot_tell_apart_are_refused(read):
    with pytest.raises(PlanError, match='"X" beside "x"'):
        read("x,X\n1,2\n", {"x": "number", "X": "number"})


def test_tables_share_a_connection_and_outlive_their_file(connection, tmp_path):
    file, relations = tmp_path / "data.csv", []
    for value in (1, 2):
        file.write_text(f"x\n{value}\n")
        relations.append(read_table(connection, Source(path=file.name), file, [tmp_path], {"x": "number"}).rows)
    file.unlink()
    assert [relation.fetchall() for relation in relations] == [[(1, 0)], [(2, 0)]]
