import pytest


@pytest.mark.parametrize(
    "spellings",
    [
        {"1": 1, "-2.5": -2.5, "1e3": 1000, "2.5E-1": 0.25, "": None},
        {"+5": 5, ".5": 0.5, "5.": 5, "007": 7, "1e-300": 1e-300, "1e300": 1e300},
        {"$1,234.50": 1234.5, "-$5": -5, "$-5": -5, "$ 7": 7, "($5.00)": -5, "$(6)": -6, "0": 0},
        {"1.234,50 €": 1234.5, "-5\xa0€": -5, "€0,5": 0.5},
        {"EUR 12.5": 12.5, "3 EUR": 3},
        {"1 234,5": 1234.5, "1\u202f234": 1234, "1\xa0234\xa0567": 1234567, "1,5e2": 150},
        {"1'234.5": 1234.5, "1’234": 1234, "12,34,567": 1234567},
        {"−3": -3, "(4.5)": -4.5, "6-": -6},
        {"7%": 0.07, "12.5 %": 0.125, "-1%": -0.01, "0": 0},
        {"TRUE": 1, "false": 0, "Yes": 1, "no": 0, "1": 1},
        {"1,234": 1234, "2.5": 2.5},
        {"1,234": 1.234, "2,5": 2.5},
        {"1,234": 1.234, "0,123": 0.123},
        {"1.234": 1234, "1.234.567": 1234567},
        {"1.234": 1.234},
    ],
    ids=lambda spellings: ascii(" ".join(spellings)),
)
def test_spellings(column, spellings):
    assert column(spellings, "number") == list(spellings.values())


@pytest.mark.parametrize("cell", ["1_000", "+-1", "nan", "inf", "1e999", "1,23,4", "1 2", "(5", "-(5)", "5 kg"])
def test_what_is_not_a_finite_number_is_refused(column, refusal, cell):
    message = refusal(column, ["1", cell], "number")
    assert 'line 3, column "x": expected a' in message
    assert f'found "{cell}"' in message


def test_the_message_for_a_word(column, refusal):
    assert refusal(column, ["1"] * 1202 + ["n/a"], "number", section="events.orders") == (
        'data.csv, line 1,204, column "x": expected a number, found "n/a".\n'
        'Fix the cell, or add "n/a" to `missing_values` under [events.orders] in plan.toml.'
    )


@pytest.mark.parametrize(("cell", "separator", "mark"), [("1,234", ",", ","), ("1,234", ";", ","), ("1.234", ";", ".")])
def test_an_open_mark_needs_the_option(column, refusal, cell, separator, mark):
    message = refusal(column, ["5", cell], "number", separator)
    assert all(part in message for part in ("line 3", f'"{cell}"', "`decimal = "))
    assert column([cell], "number", separator, decimal=mark) == [1.234]
    assert column([cell], "number", separator, decimal=",.".replace(mark, "")) == [1234]


def test_another_number_column_settles_the_mark(read, refusal):
    wanted = {"a": "number", "b": "number"}
    assert read("a;b\n1.234;0,5\n", wanted) == [(1234, 0.5)]
    assert read('a,b\n"1,234",0.5\n', wanted) == [(1234, 0.5)]
    assert "only one way" in refusal(read, 'a,b\n1.234,"0,5"\n', wanted)


def test_a_column_has_one_mark_and_one_unit(column, refusal):
    assert 'point, as elsewhere in the column, found "2,5"' in refusal(column, ["1.5", "2,5", "3.5"], "number")
    assert 'comma, as `decimal` says, found "1.5"' in refusal(column, ["1.5"], "number", decimal=",")
    assert 'found "€2"' in refusal(column, ["0", "$1", "€2"], "number")
    assert 'found "12"' in refusal(column, ["0", "5%", "12"], "number")


def test_missing_values_match_by_spelling_or_value(column):
    assert column(["-999", "-999.0", " n/a ", "1"], "number", missing_values=[-999, "n/a"]) == [None, None, None, 1]


def test_zero_has_no_sign(column):
    assert [str(value) for value in column(["-0.0", "-0"], "number") + column(["(0)"], "number")] == ["0.0"] * 3


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "2.5", ""], [1, 2.5, None]),
        (["TRUE", "FALSE"], [1, 0]),
        (["yes", "No"], [1, 0]),
        (["yes", "no", "maybe"], ["yes", "no", "maybe"]),
        (["a", "b", "3"], ["a", "b", "3"]),
        (["007", "12"], ["007", "12"]),
        (["12345678901234567891", "12"], ["12345678901234567891", "12"]),
    ],
)
def test_auto_is_a_number_where_nothing_is_lost(column, cells, values):
    assert column(cells, "auto") == values


@pytest.mark.parametrize("cells", [["1", "2", "n/a"], ["1", "NA", "NA"], ["01", "12", "n/a"]])
def test_auto_refuses_numbers_with_a_few_words(column, refusal, cells):
    message = refusal(column, cells, "auto")
    assert "`missing_values`" in message
    assert '`type = "text"` under [columns.x]' in message
