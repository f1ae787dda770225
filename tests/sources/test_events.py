"""Metrics built from an event table. Expected values are worked out in the test, or by pandas."""

import hashlib

import numpy as np
import pandas as pd
import pytest

from fixtures import offers
from fixtures.project import Project
from readout import ReadoutError
from readout.data import events

EVENTS = """
data.assigned_at = "sent"
data.timezone = "UTC"
[events.orders]
path = "orders.csv"
time = "at"
{options}
columns.spend = {{ take = "sum", of = "amount", days = 7 }}
"""
UNITS = pd.DataFrame({"customer_id": ["007", "b"], "group": ["offer", "control"], "sent": "2026-03-01 12:00"})


@pytest.fixture
def study_of(run):
    def study(orders, options="complete_through = 2026-03-31", units=UNITS, more=""):
        orders = pd.DataFrame(orders, columns=["customer_id", "at", "amount"])
        return run({"data": units, "events.orders": orders}, more + EVENTS.format(options=options))

    return study


def totals(study):
    return {arm.treatment: arm.value for arm in study.effects.arms}


def failed(study):
    return {check.key: check.faults for check in study.gates.failed}


def test_a_window_holds_its_start_and_not_its_end_and_no_events_is_zero(study_of):
    times = ["2026-03-01 11:59:59", "2026-03-01 12:00", "2026-03-08 11:59:59", "2026-03-08 12:00"]
    orders = [("007", time, 10**at) for at, time in enumerate(times)]
    study = study_of([*orders, ("stranger", times[1], 5), (None, times[1], 5)])
    assert totals(study) == {"control": 0, "offer": 110}


def test_a_total_on_the_limit_of_a_condition_meets_it_beside_far_larger_amounts(study_of):
    """A huge amount coarsens the grid on which totals are summed, as millions of events do."""
    orders = [("007", "2026-03-02 12:00", 9.99), ("stranger", "2026-03-02 12:00", 1e18)]
    more = 'derived.exact.when = { column = "spend", is = 9.99 }\nmetrics.revenue.column = "exact"\n'
    assert totals(study_of(orders, more=more)) == {"control": 0, "offer": 1}


def test_a_zone_is_honoured(study_of):
    orders = [("007", "2026-03-01T12:30:00+01:00", 1), ("007", "2026-03-01T08:00:00-05:00", 2)]
    assert totals(study_of(orders))["offer"] == 2


@pytest.mark.parametrize(
    ("through", "unfinished"),
    [
        ("", 2),
        ("complete_through = 2026-03-07", 2),
        ("complete_through = 2026-03-08", None),
        ('complete_through = "2026-03-08"', None),
        ("complete_through = 2026-03-08T11:59:00", 2),
        ("complete_through = 2026-03-08T12:30:00+01:00", 2),
        ("complete_through = 2026-03-08T12:00:00Z", None),
    ],
)
def test_an_unfinished_window_is_a_gate(study_of, through, unfinished):
    assert failed(study_of([("b", "2026-03-02 09:00", 1)], through)).get("windows") == unfinished


def test_an_empty_event_table_is_zeros_only_if_the_plan_says_that_it_is_complete(study_of):
    assert totals(study_of([])) == {"control": 0, "offer": 0}
    assert failed(study_of([], "")) == {"windows": 2}


def test_dates_without_times_on_the_day_of_assignment_need_a_word(study_of):
    orders = [("007", "2026-03-01", 1), ("007", "2026-03-07", 10), ("007", "2026-03-08", 100)]
    orders += [("b", "2026-03-10", 1)] * 2
    with pytest.raises(ReadoutError, match="found dates alone"):
        totals(study_of(orders))
    assert totals(study_of(orders, 'same_day = "after"'))["offer"] == 11
    assert totals(study_of(orders, 'same_day = "before"'))["offer"] == 110


@pytest.mark.parametrize(
    ("orders", "message"),
    [
        ([("7", "2026-03-02 09:00", 1), ("b", "2026-03-02 09:00", 1)], 'such as "7" for "007"'),
        ([("x", "2026-03-02 09:00", 1)], "ids that .data. also has"),
        ([("b", None, 1)], "a time for each event"),
    ],
)
def test_events_that_would_be_lost_halt(study_of, orders, message):
    with pytest.raises(ReadoutError, match=message):
        totals(study_of(orders))


def test_a_repeated_unit_is_caught_and_its_first_assignment_can_be_kept(study_of):
    units = pd.concat([pd.DataFrame([("007", "control", "2026-03-05 12:00")], columns=UNITS.columns), UNITS])
    orders = [("007", "2026-03-02 09:00", 3)]
    assert failed(study_of(orders, units=units)) == {"unique": 1, "one-arm": 1}
    more = 'exclusions = [{ name = "again", repeats = "keep-first" }]\ngates.max_crossover = 0.5'
    kept = study_of(orders, units=units, more=more)
    assert totals(kept) == {"control": 0, "offer": 3}


def test_an_event_is_not_given_to_a_unit_whose_id_has_the_same_key(study_of):
    """A whole number is its own key, and text has 60 bits of its MD5."""
    twin = str(int(hashlib.md5(b"b").hexdigest()[:15], 16))
    orders = [("b", "2026-03-02 09:00", 1), (twin, "2026-03-02 09:00", 10)]
    assert len(twin) == 18
    assert totals(study_of(orders)) == {"control": 1, "offer": 0}


def test_several_passes_over_the_events_keep_every_row(study_of, monkeypatch):
    monkeypatch.setattr(events, "BYTES_A_PASS", 1)
    orders = [(it, "2026-03-02 09:00", 10**at) for at, it in enumerate(["007", "b", "b", "stranger", None])]
    assert totals(study_of(orders)) == {"control": 110, "offer": 1}
    nameless = pd.concat([UNITS, UNITS[:1].assign(customer_id=None)])
    assert study_of(orders, units=nameless).gates.rows == 3


def test_twenty_tables_of_events_each_give_their_own_column(run):
    names = [f"log{at}" for at in range(20)]
    logs = {f"events.{it}": pd.DataFrame({"customer_id": ["b"] + ["007"] * at}) for at, it in enumerate(names)}
    plan = "".join(f'events.{it} = {{ path = "{it}.csv", columns.{it}.take = "count" }}\n' for it in names)
    study = run({"data": UNITS} | logs, f"{plan}derived.spend.sum = {names}\n")
    assert totals(study) == {"control": 20, "offer": sum(range(20))}


@pytest.mark.parametrize(("zone", "bytes_a_pass"), [("Pacific/Kiritimati", 10**9), ("Pacific/Pago_Pago", 10_000)])
def test_the_trend_by_day_is_what_pandas_gives_for_each_shorter_window(run, monkeypatch, zone, bytes_a_pass):
    """The events' clock is far from UTC, and their days reach well past the windows on both sides."""
    monkeypatch.setattr(events, "BYTES_A_PASS", bytes_a_pass)
    rng, start = np.random.default_rng(2), pd.Timestamp("2026-03-01", tz="UTC")
    units = offers.customers(200).assign(sent=start + pd.to_timedelta(rng.integers(0, 1_440, 200), "min"))
    times = start + pd.to_timedelta(rng.integers(-8_000, 22_000, 9_000), "min")
    orders = pd.DataFrame({"customer_id": rng.choice(units.customer_id, 9_000), "amount": rng.integers(1, 50, 9_000)})
    more = 'derived.twice.sum = ["spend", "spend"]\nderived.thrice.sum = ["twice", "spend"]\n'
    more += 'metrics.revenue.column = "thrice"\n' + EVENTS.format(options=f'timezone = "{zone}"')
    log = orders.assign(at=times.tz_convert(zone).tz_localize(None))
    (trend,) = run({"data": units.drop(columns="spend"), "events.orders": log}, more).effects.trends

    joined = orders.assign(at=times).merge(units, on="customer_id")
    days, sizes = (joined["at"] - joined.sent) / pd.Timedelta(days=1), units.group.value_counts()
    assert trend.labels == ["1", "2", "3", "7"]
    for label, effect in zip(trend.labels, trend.effects, strict=True):
        inside = joined[days.between(0, int(label), "left")]
        means = 3 * inside.amount.groupby(inside.group).sum() / sizes
        assert effect.value == pytest.approx(means["offer"] - means["control"])


def test_files_of_events_give_what_pandas_gives(tmp_path):
    rng, start = np.random.default_rng(1), pd.Timestamp("2026-03-01")
    units = offers.customers(400).assign(sent=start + pd.to_timedelta(rng.integers(0, 9_000, 400), "min"))
    orders = pd.DataFrame(
        {
            "buyer": rng.integers(1, 450, 3_000),
            "at": start + pd.to_timedelta(rng.integers(-5_000, 40_000, 3_000), "min"),
            "amount": rng.normal(20, 15, 3_000).round(2),
            "paid": rng.choice(["Yes", "No"], 3_000),
        }
    )
    tables = """
    [events.orders]
    path = "orders.csv"
    unit = "buyer"
    time = "at"
    columns.spend = { take = "sum", of = "amount", days = 7, where = { column = "paid", is = true } }
    columns.orders = { take = "count" }
    columns.soon = { take = "any", days = 1.5 }
    [metrics]
    orders = { kind = "mean", column = "orders" }
    soon = { kind = "proportion", column = "soon" }
    """
    project = Project(tmp_path, offers.PLAN.replace("[design]", 'assigned_at = "sent"\n[design]') + tables, units)
    project.save(orders, "orders.csv")
    found = project.recorded().estimates().estimate
    joined = orders.merge(units[units.group == "offer"], left_on="buyer", right_on="customer_id")
    days = (joined["at"] - joined.sent) / pd.Timedelta(days=1)
    expected = {
        "revenue": joined.amount[days.between(0, 7, "left") & (joined.paid == "Yes")].sum(),
        "orders": (days >= 0).sum(),
        "soon": joined.buyer[days.between(0, 1.5, "left")].nunique(),
    }
    assert {name: 200 * found[f"arm.{name}.offer"] for name in expected} == pytest.approx(expected)
