"""Damaged plans and tables give a result or a clear error, and never another exception."""

import copy
import datetime
import tomllib
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fixtures import offers, public_data
from readout import ReadoutError, Study
from readout.drafting.review import document
from readout.plan.load import from_tables
from readout.workflow.runner import Runner

TEXT = (
    offers.PLAN.replace("[design]", 'assigned_at = "sent"\n[design]')
    + """
[events.orders]
path = "orders.csv"
time = "at"
complete_through = 2026-04-01
columns.paid = { take = "sum", of = "amount", days = 7, where = { column = "amount", above = 0 } }
[derived]
net = { difference = ["spend", "paid"] }
band = { cases = [{ label = "low", when = { column = "history", below = 90 } }], otherwise = "high" }
[[exclusions]]
name = "west"
when = [{ column = "region", one_of = ["west"] }, { column = "sent", at_least = 2026-03-01 }]
[[exclusions]]
name = "again"
repeats = "keep-first"
[columns]
region = { levels = ["north", "south", "west"] }
spend = { min = 0 }
[gates]
balance = ["history", "band"]
implications = [{ if = { column = "bought", is = true }, then = { column = "spend", above = 0 } }]
[metrics.net]
kind = "mean"
column = "net"
missing = "drop"
[segments]
metric = "net"
dimensions = ["band"]
"""
)
PLANS = [tomllib.loads(TEXT), tomllib.loads((public_data.ROOT / "spec_tests/email/plan.toml").read_text("utf-8"))]
ROWS = offers.customers(60).assign(sent="2026-03-01 09:00")
ORDERS = pd.DataFrame({"customer_id": range(1, 40), "at": "2026-03-02 10:00", "amount": 2.5})
NAMES = st.sampled_from(
    [*ROWS.columns, "paid", "net", "band", "offer", "control", "revenue", "text", "time", "zero", ""]
)
ODD = [0, -1, 1e308, 10**400, float("nan"), True, datetime.date(9999, 12, 31), datetime.time(9), "\0", "'; --", [], {}]
VALUES = NAMES | st.sampled_from(ODD) | st.lists(NAMES, max_size=2) | st.dictionaries(NAMES, NAMES, max_size=1)


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from slots(node[key])


@st.composite
def damaged(draw, plans, values=VALUES):
    plan = copy.deepcopy(plans[draw(st.integers(0, len(plans) - 1))])
    for _ in range(draw(st.integers(1, 3))):
        every = list(slots(plan))
        node, key = every[draw(st.randoms()).randrange(len(every))]
        match draw(st.sampled_from(["replace", "replace", "remove", "misspell"])):
            case "replace":
                node[key] = copy.deepcopy(draw(values))
            case "misspell" if isinstance(key, str):
                node[key + "x"] = node.pop(key)
            case _:
                del node[key]
    return plan


@quick(400)
@given(damaged(PLANS))
def test_a_damaged_plan_is_refused_or_can_be_reviewed(tmp_path_factory, tables):
    with suppress(ReadoutError):
        assert "## Commitments" in document(Runner(from_tables(tables), tmp_path_factory.getbasetemp(), None))


@quick(150)
@given(
    st.integers(0, len(TEXT)), st.integers(0, 9), st.binary(max_size=3) | st.sampled_from([b"[", b'"""', b"\n", b"="])
)
def test_damaged_bytes_are_refused_with_the_files_name(tmp_path_factory, at, lost, inserted):
    file = tmp_path_factory.getbasetemp() / "damaged.toml"
    file.write_bytes(TEXT.encode()[:at] + inserted + TEXT.encode()[at + lost :])
    message = file.name
    try:
        Study(file)
    except ReadoutError as error:
        message = str(error)
    assert file.name in message


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random")
    (folder / "plan.toml").write_text(TEXT)
    return Study(folder)


@quick(80)
@given(damaged(PLANS[:1], NAMES))
@example(PLANS[0])
def test_a_plan_that_is_accepted_runs_or_says_why_not(base, tables):
    with suppress(ReadoutError):
        plan = from_tables(tables)
        runner = Runner(plan, base._runner.folder, None, frames={"data": ROWS, "events.orders": ORDERS})
        assert runner.result("gates").rows == len(ROWS)
        runner.result("effects")


CELLS = st.sampled_from(
    [None, "", "n/a", "0", "-1e300", "1,5", "TRUE", "offer", "west", "9999-12-31", "0001-01-01", "\0"]
)


@quick(30)
@given(st.sampled_from(list(ROWS.columns)), st.sampled_from([1, 30, 60]), CELLS)
def test_damaged_cells_halt_or_give_the_effect_that_pandas_gives(base, column, count, cell):
    rows = ROWS.astype(object)
    rows.loc[: count - 1, column] = cell
    with suppress(ReadoutError):
        study = base.variant({"data": rows, "events.orders": ORDERS}, {"exclusions": []})
        found, spend = study["H1"], rows.spend.replace({"TRUE": 1, "1,5": 1.5}).astype(float)
        if spend.nunique() > 1:
            assert found.estimate == pytest.approx(spend.groupby(rows.group).mean().diff().offer)
