"""Each gate, on data built to break it; and that none shows an outcome by arm."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fixtures import offers
from readout import HaltError, ReadoutError

ROWS = offers.customers(400)
OFFERED = ROWS.group == "offer"
ONLY_BUYERS_SPEND = 'gates.implications = [{ if = { column = "bought", is = 0 }, then = { column = "spend", is = 0 } }]'


def first_is(column, value):
    return ROWS.assign(**{column: ROWS[column].astype(object).mask(ROWS.index == 0, value)})


@pytest.mark.parametrize(
    ("rows", "tables", "key", "found"),
    [
        (ROWS, "gates.rows = 399", "rows", "400 rows"),
        (ROWS, "gates.min_units = 500", "size", "400 of 500"),
        (ROWS[~OFFERED], "", "arms", '"control", with no rows for "offer"'),
        (ROWS[:0], "", "arms", "no rows"),
        (first_is("group", "Offer"), "", "arms", '"Offer", "control", "offer"'),
        (first_is("group", None), "", "complete", '1 empty in "group"'),
        (first_is("customer_id", None), "", "complete", '1 empty in "customer_id"'),
        (first_is("spend", None), "", "complete", '1 empty in "spend"'),
        (pd.concat([ROWS, ROWS[:3]]), "", "unique", "3 ids"),
        (ROWS, 'design.cluster = "region"', "whole-clusters", "3 clusters"),
        (ROWS, 'design.cluster = "region"\ndesign.block = "bought"', "whole-clusters", "3 clusters"),
        (first_is("bought", 2), 'metrics.b = { kind = "proportion", column = "bought" }', "binary:bought", "row 1"),
        (first_is("spend", -1), "columns.spend.min = 0", "range:spend", "1 rows"),
        (first_is("spend", 101), "columns.spend = { min = 0, max = 100 }", "range:spend", "1 rows"),
        (ROWS, ONLY_BUYERS_SPEND, "implication:1", f"{(ROWS.bought == 0).sum()} rows"),
        (ROWS, "design.allocation = { control = 2, offer = 1 }", "sample-ratio", "control 200 (expected 267)"),
    ],
)
def test_a_gate_halts(run, rows, tables, key, found):
    study = run(rows, tables)
    (check,) = study.gates.failed
    assert check.key == key
    assert found in check.found
    with pytest.raises(HaltError):
        study["H1"]


LOOK_AT_A_WEEK = """
data.assigned_at = "at"
looks = { units = 600, at = [0.5, 1] }
metrics.revenue.column = "paid"
events.orders.path = "orders.csv"
events.orders.time = "at"
events.orders.complete_through = 2026-03-21
events.orders.columns.paid = { take = "sum", of = "spend", days = 7 }
"""


@pytest.mark.parametrize(
    ("design", "column", "cell", "key", "found"),
    [
        ("", "group", None, "complete", '1 empty in "group"'),
        ("", "group", "staff", "arms", '"staff"'),
        ("", "customer_id", None, "complete", '1 empty in "customer_id"'),
        ('design.block = "region"', "region", None, "complete", '1 empty in "region"'),
        ('design.cluster = "home"', "home", None, "complete", '1 empty in "home"'),
    ],
)
def test_a_fault_of_design_halts_a_look_though_its_units_window_is_open(run, design, column, cell, key, found):
    at = pd.to_datetime(np.where(ROWS.index < 20, "2026-03-20 09:00", "2026-03-01 09:00"))
    rows = ROWS.assign(at=at, home=ROWS.customer_id).astype({column: "string"})
    orders = ROWS[["customer_id", "spend"]].assign(at=at + pd.Timedelta(hours=1))
    assert not run({"data": rows, "events.orders": orders}, LOOK_AT_A_WEEK + design).gates.failed
    rows.loc[0, column] = cell
    (check,) = run({"data": rows, "events.orders": orders}, LOOK_AT_A_WEEK + design).gates.failed
    assert check.key == key
    assert found in check.found


def test_arms_that_the_data_spells_differently_halt_with_expected_and_found(project):
    project.save(ROWS.assign(group=ROWS.group.str.title()))
    project.readout("lock").passed()
    ran = project.pytest("--record").failed()
    assert 'the planned arms: "control", "offer"' in ran
    assert 'Found "Control", "Offer"' in ran
    assert not (project.record / "effects.json").exists()


def test_the_flow_counts_each_unit_once_under_the_first_rule_that_removes_it(run):
    rows = pd.concat([ROWS, ROWS[ROWS.region == "north"][:5], ROWS[:2].assign(group="staff", customer_id=[901, 902])])
    tables = """
    exclusions = [
        { name = "staff", when = { column = "group", is = "staff" } },
        { name = "west", when = { column = "region", is = "west" } },
        { name = "not north", when = { column = "region", is_not = "north" } },
        { name = "twice", repeats = "drop-all" },
    ]
    """
    flow = run(rows, tables).flow().drop(columns="p_value")
    by_region = pd.crosstab(ROWS.region, ROWS.group)
    assert flow.loc["staff"].tolist() == [0, 0, -2]
    assert flow.loc["west"].tolist() == [*-by_region.loc["west"], 0]
    assert flow.loc["not north"].tolist() == [*-by_region.loc["south"], 0]
    assert flow.loc["twice"].sum() == -5
    assert flow[:-1].sum().tolist() == flow.loc["analysed"].tolist()


def test_attrition_is_pearsons_test_by_arm(run):
    rows = offers.customers(4_000)
    lost = np.random.default_rng(0).random(4_000) < np.where(rows.group == "offer", 0.15, 0.1)
    (step,) = run(rows.assign(spend=rows.spend.mask(lost)), 'metrics.revenue.missing = "drop"').gates.flow
    assert step.p_value == pytest.approx(stats.chi2_contingency(pd.crosstab(rows.group, lost), False).pvalue, rel=1e-6)
    assert step.flagged


def test_empty_cells_that_count_as_zero_are_not_counted_by_arm_until_the_effects_are(project):
    rows = offers.customers()
    project.save(rows.assign(spend=rows.spend.where(rows.bought == 1)))
    project.edit("plan.toml", 'column = "spend"', 'column = "spend"\nmissing = "zero"')
    empty = ((rows.group == "offer") & (rows.bought == 0)).sum()
    without = f'{empty} in arm "offer"'
    project.readout("lock").passed()
    assert without not in project.pytest("-v", "--record-through", "gates").passed()
    assert project.section("gates")["flow"] == []
    assert without in project.pytest("--record").passed()


def test_a_gate_on_the_arm_and_an_outcome_gives_no_count(run):
    tables = (
        'gates.implications = [{ if = { column = "group", is = "offer" }, then = { column = "spend", below = 27 } }]'
    )
    (check,) = run(ROWS, tables).gates.failed
    assert check.faults == 1
    assert not any(map(str.isdigit, check.found))


@pytest.mark.parametrize(
    "tables",
    [
        'exclusions = [{ name = "whales", when = { column = "spend", above = 30 } }]',
        'derived.big.when = { column = "spend", above = 30 }\n'
        'exclusions = [{ name = "x", when = { column = "big", is = 1 } }]',
        'derived.big.cases = [{ label = "a", when = { column = "spend", above = 30 } }]\n'
        'exclusions = [{ name = "x", when = { column = "big", missing = true } }]',
        'derived.each.quotient = ["spend", "bought"]\nmetrics.revenue = { column = "each", missing = "drop" }',
        'gates.balance = ["spend"]',
        'data.outcomes = ["bought"]\ngates.balance = ["bought"]',
    ],
)
def test_a_plan_whose_gates_would_count_outcomes_by_arm_is_refused(run, tables):
    with pytest.raises(ReadoutError, match=r"outcome|would select on"):
        run(ROWS, tables)
