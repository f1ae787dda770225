import csv
import io
from datetime import datetime
from decimal import Decimal

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from readout.data.reading import lines
from readout.errors import DataError

quick = settings(derandomize=True, deadline=None, database=None, max_examples=30)
WANTED = {"arm": "text", "spend": "number"}
labels = st.text("abé7 ,;|\"'\n#", min_size=1, max_size=6).map(str.strip).filter(bool)
amounts = st.builds(
    lambda whole, places: Decimal(whole).scaleb(-places), st.integers(-(10**7), 10**7), st.integers(0, 3)
)


def unless_ambiguous(reading, option):
    try:
        return reading()
    except DataError as error:
        if f"`{option} = " not in str(error):
            raise
        return None


@quick
@given(
    rows=st.lists(st.tuples(labels, amounts), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " ")]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Export, 2024; final\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_dialect_gives_the_values_or_asks(read, rows, separator, marks, line_end, quoting, title, encoding):
    saved = []
    spelling = str.maketrans({".": marks[0], ",": marks[1]})
    for row in [("arm", "spend"), *((arm, f"{spend:,f}".translate(spelling)) for arm, spend in rows)]:
        csv.writer(line := io.StringIO(), delimiter=separator, quoting=quoting).writerow(row)
        saved.append(line.getvalue().removesuffix("\r\n") + line_end)
    contents = (title + "".join(saved)).encode(encoding)
    expected = [(arm, float(spend)) for arm, spend in rows]
    found = unless_ambiguous(lambda: read(contents, WANTED), "decimal") or read(contents, WANTED, decimal=marks[0])
    assert found == expected


@settings(quick, max_examples=100)
@given(st.lists(st.sampled_from(["a", "1", ",", ",", '"', " ", "\n", "\n", "\r\n", "\xa0", "\\"]), max_size=12))
def test_rows_are_those_of_pythons_csv_module_wherever_the_file_is_cut_into_chunks(read, pieces):
    body = "".join(pieces)
    assume('" ' not in body)  # which Python refuses after a closing quote
    try:
        rows = csv.reader(io.StringIO(body, newline=""), skipinitialspace=True, strict=True)
        filled = [row for row in rows if "".join(row).strip()]
        expected = [("a", "b"), *((x.strip() or None, y.strip() or None) for x, y in filled)]
    except (csv.Error, ValueError):
        expected = "refused"

    def outcome(title):
        try:
            return read(title + "x,y\na,b\n" + body, {"x": "text", "y": "text"})
        except DataError:
            return "refused"

    assert outcome("") == outcome('"Title"\n') == outcome("\nTitle\n\n") == expected
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_CHUNK", 2)
        assert outcome("") == expected


@settings(quick, max_examples=12)
@given(
    times=st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2050, 1, 1)), min_size=1, max_size=3),
    date=st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%b %d, %Y"]),
    clock=st.sampled_from([" %H:%M:%S.%f", " %I:%M:%S.%f %p"]),
)
def test_any_time_gives_its_value_or_asks(column, times, date, clock):
    cells = [time.strftime(date + clock) for time in times]
    order = "month-first" if date.startswith("%m") else "day-first"
    assert (unless_ambiguous(lambda: column(cells, "time"), "dates") or column(cells, "time", dates=order)) == times
