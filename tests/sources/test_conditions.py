"""Exclusions, derived columns and arms mean the same however a plan or a file spells a value."""

import numpy as np
import pandas as pd
import pytest

from fixtures import offers
from readout import ReadoutError

ROWS = offers.customers(40)


def removed(run, cells, test):
    """How many of these cells the test holds for. The other rows are empty."""
    rows = ROWS.assign(x=pd.Series(cells, dtype=object))
    rule = f'exclusions = [{{ name = "rule", when = {{ column = "x", {test} }} }}]'
    step = run(rows, f'{rule}\ndata.timezone = "UTC"').gates.flow[0]
    return sum(step.by_arm.values())


@pytest.mark.parametrize("yes_no", [("TRUE", "FALSE"), ("Yes", "no"), ("1.0", "0.0"), (True, False)])
@pytest.mark.parametrize("test", ["is = true", 'is = "yes"', "is = 1", 'is_not = "FALSE"'])
def test_truth_is_truth(run, yes_no, test):
    yes, no = yes_no
    assert removed(run, [yes, yes, no], test) == 2


DAYS = ["28.02.2026 23:59", "01.03.2026 00:00", "01.03.2026 18:00", "02.03.2026 00:00"]


@pytest.mark.parametrize(
    ("cells", "test", "expected"),
    [
        (["Yes", "yes", "no", "maybe"], "is = true", 2),
        (["TRUE", "maybe", "perhaps"], 'is = "TRUE"', 1),
        (["1.0", "a", "b", "c", "1"], "is = 1", 2),
        (["12345678901234567890", "12345678901234567891"], "is = 12345678901234567891", 1),
        (["Zu\u0308rich", "Z\xfcrich", "Bern"], 'is = "Z\xfcrich"', 2),
        (["a", "b", "c"], 'not_one_of = ["a"]', 2),
        (["a"] * 30, "missing = true", 10),
        (["$1,000.50", "$3"], "above = 3", 1),
        (DAYS, "is = 2026-03-01", 2),
        (DAYS, 'one_of = ["2026-03-01", 2026-03-02]', 3),
        (DAYS, "at_most = 2026-03-01", 3),
        (DAYS, "above = 2026-03-01", 1),
        (DAYS, "below = 2026-03-01", 1),
        (DAYS, 'at_least = "2026-03-01"', 3),
        (DAYS, "at_least = 2026-03-01T19:00:00+01:00", 2),
    ],
)
def test_a_condition(run, cells, test, expected):
    assert removed(run, cells, test) == expected


@pytest.mark.parametrize(
    ("cells", "test", "message"),
    [(["bot", "human"], 'is = "Bot"', 'found only "bot"'), (["1", "2"], 'is = "two"', "holds numbers")],
)
def test_a_condition_that_could_hold_for_no_row_is_refused(run, cells, test, message):
    with pytest.raises(ReadoutError, match=message):
        removed(run, cells, test)


def arms(run, cells, control, treatment):
    rows = ROWS.assign(group=pd.Series(np.where(ROWS.group == "offer", cells[1], cells[0]), dtype=object))
    allocation = ", ".join(f'"{name.strip(chr(34))}" = 1' for name in (control, treatment))
    return run(
        rows,
        f"design = {{ control = {control}, allocation = {{ {allocation} }} }}\nhypotheses.H1.treatment = {treatment}",
    )


@pytest.mark.parametrize(
    ("cells", "control", "treatment"),
    [
        (("FALSE", "TRUE"), '"FALSE"', '"TRUE"'),
        (("No", "Yes"), "false", "true"),
        ((False, True), '"no"', '"yes"'),
        (("FALSE", "TRUE"), "0", "1"),
        (("0.0", "1.0"), '"0.0"', '"1.0"'),
        (("0.0", "1.0"), "0.0", "1.0"),
        (("0.5", "1.0"), "0.5", "1"),
        ((0.5, 1.0), "0.5", "1.0"),
        (("None", "NA"), '"None"', '"NA"'),
    ],
)
def test_arms_are_found_however_they_are_spelled(run, cells, control, treatment):
    means = ROWS.groupby("group").spend.mean()
    assert arms(run, cells, control, treatment)["H1"].estimate == pytest.approx(means.offer - means.control)


def test_documented_levels_stay_exact_but_for_what_saving_does(run):
    def faults(cells, levels):
        checks = run(ROWS.assign(x=cells * 20), f"columns.x.levels = {levels}").gates.failed
        return [check.found for check in checks]

    assert faults(["TRUE", "FALSE"], '["TRUE", "FALSE"]') == faults([1.0, 2.5], "[1.0, 2.5]") == []
    assert faults(["rural", "Urban"], '["Rural", "Urban"]') == ['"rural" in 20 rows (the nearest level is "Rural")']


WELCH = 'hypotheses.H1.method = "welch"'


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('sum = ["spend", "history", "bought"]', ROWS.spend + ROWS.history + ROWS.bought),
        ('product = ["spend", "history"]', ROWS.spend * ROWS.history),
        ('difference = ["spend", "history"]', ROWS.spend - ROWS.history),
        ('quotient = ["spend", "history"]', ROWS.spend / ROWS.history),
        ('when = [{ column = "spend", above = 25 }, { column = "bought", is = 0 }]', ROWS.spend.between(25.001, 27)),
    ],
)
def test_a_derived_metric_is_what_pandas_makes(run, rule, expected):
    means = expected.groupby(ROWS.group).mean()
    found = run(ROWS, f'metrics.revenue.column = "made"\nderived.made = {{ {rule} }}\n{WELCH}')["H1"]
    assert found.estimate == pytest.approx(means.offer - means.control)


def test_the_first_case_that_holds_wins_and_an_empty_cell_is_not_otherwise(run):
    tables = """
    floor = 1
    segments = { metric = "revenue", dimensions = ["band"], exploratory = ["both"] }
    derived.both.cross = ["band", "one"]
    derived.band.otherwise = "high"
    derived.band.cases = [
        { label = "low", when = { column = "age", below = 10 } },
        { label = "middle", when = { column = "age", below = 25 } },
    ]
    """
    study = run(ROWS.assign(age=[*range(36), *[np.nan] * 4], one=1.0), tables)
    bands, both = ({it.level: it.treated + it.controls for it in cut.segments} for cut in study.segments.interactions)
    assert bands == {"low": 10, "middle": 15, "high": 11, "(missing)": 4}
    assert both["band=low, one=1"] == 10


def test_a_plan_at_its_limits_runs(run):
    cases = ", ".join(f'{{ label = "{at}", when = {{ column = "history", below = {at} }} }}' for at in range(100))
    chain = "\n".join(f'derived.d{at + 1}.sum = ["d{at}", "bought"]' for at in range(197))
    terms = ", ".join(['"spend"'] * 100)
    tables = f'derived.band.cases = [{cases}]\nderived.d0.sum = [{terms}]\n{chain}\nmetrics.revenue.column = "d197"'
    means = (100 * ROWS.spend + 197 * ROWS.bought).groupby(ROWS.group).mean()
    assert run(ROWS, tables)["H1"].estimate == pytest.approx(means.offer - means.control)
