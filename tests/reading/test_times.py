from datetime import datetime

import pytest

AFTERNOON = [
    "2024-03-31 14:05:00",
    "2024-03-31T14:05Z",
    "2024-03-31T16:05:00+02:00",
    "2024-03-31 08:35:00.000 -0530",
    "2024-04-01 00:05:00+10",
    "2024-03-31 14:05:00 UTC",
    "2024/3/31 14:05",
    "31.03.2024 14:05",
    "31-Mar-2024 2:05 PM",
    "March 31st, 2024 at 2:05\u202fpm",
    "Sun, 31 Mar 2024 14:05:00 GMT",
    "1711893900",
    "1711893900000",
]


def test_spellings_of_one_instant(column):
    assert column(AFTERNOON, "time", timezone="UTC") == [datetime(2024, 3, 31, 14, 5)] * len(AFTERNOON)


def test_an_offset_among_iso_times_is_applied(column):
    cells = ["2024-01-02", "2024-01-02T03:00:00.25+02:00", ""]
    found = column(cells, "time", timezone="Europe/Paris")
    assert found == [datetime(2024, 1, 1, 23), datetime(2024, 1, 2, 1, 0, 0, 250_000), None]


def test_among_times_with_an_offset_one_that_occurs_twice_is_the_first(column):
    """Paris is two hours ahead of UTC until 03:00 on 25 October 2026, which then becomes 02:00."""
    found = column(["2026-10-25 02:30", "2026-03-29 02:30", "2026-01-01T00:00Z"], "time", timezone="Europe/Paris")
    assert found[:2] == [datetime(2026, 10, 25, 0, 30), datetime(2026, 3, 29, 1, 30)]


def test_spellings_of_midnight(column):
    assert column(["20240331", "3/31/2024 12:00 AM", "31 March 2024"], "time") == [datetime(2024, 3, 31)] * 3


def test_an_open_order_needs_evidence_or_the_option(read, column, refusal):
    message = refusal(column, ["01/01/2024", "01/02/2024"], "time")
    assert all(part in message for part in ("line 3", '"01/02/2024"', "`dates = "))
    assert column(["01/02/2024"], "time", dates="day-first") == [datetime(2024, 2, 1)]
    assert column(["1/2/24"], "time", dates="month-first") == [datetime(2024, 1, 2)]
    assert column(["01/02/2024", "13/02/2024"], "time")[0] == datetime(2024, 2, 1)
    assert read("a,b\n01/02/2024,01/13/2024\n", {"a": "time", "b": "time"})[0][0] == datetime(2024, 1, 2)


def test_a_column_has_one_order(column, refusal):
    assert "line 4" in refusal(column, ["13/01/2024", "14/01/2024", "01/15/2024"], "time")
    assert "as `dates` says" in refusal(column, ["13/01/2024"], "time", dates="month-first")


@pytest.mark.parametrize("cell", ["2024-02-30", "01-02-03", "45382", "2024-03-31 14:05 EST", "2024-03-31 13:05 pm"])
def test_what_is_not_surely_a_time_is_refused(column, refusal, cell):
    assert 'line 3, column "x": expected a date or time' in refusal(column, ["2024-01-01", cell], "time")


@pytest.mark.parametrize("cell", ["1900-01-01", "1900-01-01 00:00:00", "1 Jan 1900", "never"])
def test_a_code_for_no_time_matches_however_it_is_spelled(column, cell):
    found = column([cell, "1900-01-01 00:00:01"], "time", missing_values=["1900-01-01", "never"])
    assert found == [None, datetime(1900, 1, 1, 0, 0, 1)]


def test_a_spreadsheets_serial_number_is_named_as_one(column, refusal):
    assert "Format the column as dates" in refusal(column, ["45382.5"], "time")
