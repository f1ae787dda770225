"""Assumptions are simulated as stated, or refused with the reason."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.rehearsals import plan_with, rehearsing
from readout.errors import ReadoutError
from readout.power.sampling import Bundles
from readout.worlds.population import Population

Y = "rehearsal.columns.y = { mean = 10, sd = 4 }\n"
FUNNEL = """
metrics.y = { kind = "proportion", column = "y" }
metrics.click = { kind = "proportion", column = "click" }
gates.implications = [{ if = { column = "y", is = 1 }, then = { column = "click", is = 1 } }]
rehearsal.columns.click.rate = 0.1
"""
RATIO = (
    'metrics.y = { kind = "ratio", numerator = "y", denominator = "n" }\nrehearsal.columns.n = { mean = 2, sd = 1 }\n'
)
ORDERS = """
data.assigned_at = "at"
events.log.path = "log.csv"
events.log.time = "t"
events.log.columns.y = { take = "sum", of = "amount", days = 7 }
events.log.columns.orders = { take = "count", days = 7 }
events.log.columns.bought = { take = "any", days = 7 }
events.log.columns.ever = { take = "any", days = 28 }
rehearsal.columns.y = { rate = 0.218, mean = 10, sd = 30, lift = 0.1 }
"""
REFUSED = {
    ORDERS + "rehearsal.columns.bought.rate = 0.2": "wherever y is not 0, bought is above 0",
    ORDERS + "rehearsal.columns.ever.rate = 0.1": "wherever y is not 0, ever is above 0",
    ORDERS + "rehearsal.columns.bought.rate = 0.3\nrehearsal.columns.orders.rate = 0.25": "a rate of 0.3, found 0.25",
    ORDERS + "rehearsal.columns.orders.mean = 0.1": "with 0.218 of it not zero",
    "rehearsal.columns.y.mean = 10": "y = { ..., sd = N }",
    "rehearsal.columns.y.effect = 1": "y = { mean = N, sd = N, effect = N }",
    Y + RATIO: "y = { ..., correlation = { n = N } }",
    Y + 'hypotheses.H1.received = "took it"': '"took it" = { rate = N, effect = N }',
    Y + "rehearsal.columns.why.rate = 0.1": 'found "why"',
    Y + 'metrics.gain = { kind = "mean", column = "y" }\nrehearsal.columns.gain.rate = 0.1': 'name its column, "y"',
    Y + "rehearsal.icc = 0.1": "only with `cluster`",
    Y + 'gates.balance = ["age"]\nrehearsal.columns.age.effect = 1': "fixed before assignment",
    Y + 'design.cluster = "s"\nrehearsal.clusters = 3\nrehearsal.icc = 0': "at least two clusters in each arm",
    Y + 'design.cluster = "s"\nrehearsal.clusters = 3000\nrehearsal.icc = 0': "at most 1,000 clusters",
    Y + 'exclusions = [{ name = "all", when = { column = "y", missing = false } }]': 'the exclusion "all"',
    Y + 'rehearsal.earlier = "nowhere.csv"': "nowhere.csv: expected a data file",
    "rehearsal.columns.y = { mean = 1, sd = 1, effect = 1, lift = 1 }": "either `effect` or `lift`",
    "rehearsal.columns.y = { mean = 1, sd = 1, effect = { ofer = 1 } }": 'Did you mean "offer"?',
    "rehearsal.columns.y = { mean = 1, sd = 1, missing = 0.1 }": "halts this plan",
    "rehearsal.columns.y = { mean = 50, sd = 20, rate = 0.01 }": "zeros included",
    "rehearsal.columns.y = { rate = 0.9, effect = 0.2 }": "a mean of 1.1",
    "rehearsal.columns.y = { mean = 9, sd = 1, effect = 2 }\ncolumns.y.max = 10": "a mean of 11",
    'rehearsal.columns.y = { rate = 0.01, correlation.age = 0.9 }\ngates.balance = ["age"]': "the nearest is",
    FUNNEL + "rehearsal.columns.y.rate = 0.2": "wherever y is 1, click is 1",
    FUNNEL + "rehearsal.columns.y = { rate = 0.08, lift = 0.5 }": "wherever y is 1, click is 1",
}


@pytest.mark.parametrize("lines", REFUSED, ids=REFUSED.values())
def test_an_assumption_that_is_lacking_or_impossible_is_named(lines):
    with pytest.raises(ReadoutError) as refusal:
        rehearsing("rehearsal.units = 1000\n" + lines)
    assert REFUSED[lines] in str(refusal.value)


@pytest.mark.parametrize("name", ["absent.csv", "link.csv"])
def test_the_study_s_own_file_is_refused_as_earlier_data(name, tmp_path):
    pd.DataFrame({"y": range(10)}).to_csv(tmp_path / "absent.csv")
    (tmp_path / "link.csv").hardlink_to(tmp_path / "absent.csv")
    with pytest.raises(ReadoutError, match="stays blind"):
        rehearsing(f'rehearsal.earlier = "{name}"', tmp_path)


def test_an_effect_is_planted_in_a_column_derived_from_earlier_data(tmp_path):
    pd.DataFrame({"status": ["paid", "left", "left", "left"] * 50}).to_csv(tmp_path / "old.csv")
    lines = """
        metrics.y = { kind = "proportion", column = "y" }
        derived.y.when = { column = "status", is = "paid" }
        rehearsal = { earlier = "old.csv", replications = 200, columns.y.lift = 0.2 }
    """
    (found,) = rehearsing(lines, tmp_path).figures.hypotheses
    assert (found.baseline, found.effect) == pytest.approx((0.25, 0.05))


@settings(derandomize=True, max_examples=12, deadline=None, database=None)
@given(
    mean=st.floats(0.5, 1e6),
    spread=st.floats(1.2, 4),
    lift=st.floats(-0.5, 0.5),
    more=st.sampled_from(['shape = "normal"', 'shape = "skewed"', "rate = 0.45"]),
)
def test_a_column_has_its_stated_mean_spread_and_lift(mean, spread, lift, more):
    plan = plan_with(f"rehearsal.columns.y = {{ mean = {mean}, sd = {mean * spread}, lift = {lift}, {more} }}")
    control, offer = (rows["y"] for rows in Population.of(plan, plan.rehearsal, None).arms.values())
    assert (control.mean(), control.std(ddof=0), offer.mean()) == pytest.approx(
        (mean, mean * spread, mean * (1 + lift)), rel=1e-4
    )


@pytest.mark.parametrize("lift", [0.1, -0.2])
@pytest.mark.parametrize(
    "lines",
    [
        "",
        "bought = { rate = 0.218, lift = %s }\norders = { rate = 0.218, mean = 0.3, sd = 0.65, lift = %s }",
        "bought = { rate = 0.218, lift = %s }\norders = { mean = 0.3, lift = %s }",
        "orders = { rate = 0.218, mean = 0.3, lift = %s }",
        "orders = { mean = 0.23, lift = %s }",
    ],
)
def test_a_sum_a_count_and_an_any_of_the_same_events_share_one_rate(lines, lift):
    lines = "".join(f"rehearsal.columns.{line}\n" for line in lines.replace("%s", str(lift)).splitlines())
    plan = plan_with(ORDERS.replace("lift = 0.1", f"lift = {lift}") + lines)
    population = Population.of(plan, plan.rehearsal, None)
    control, offer = population.arms.values()
    assert len(control) == 100_000
    for name, it in plan.rehearsal.columns.items():
        mean = it.mean or it.rate
        assert (control[name].mean(), offer[name].mean()) == pytest.approx((mean, mean * (1 + lift)), rel=0.005)
        assert (control[name] != 0).mean() == pytest.approx(0.218)
    for rows in (control, offer):
        assert (rows["bought"] == (rows["orders"] > 0)).all()
        assert (rows["ever"] >= rows["bought"]).all()
        assert (rows["bought"] >= (rows["y"] != 0)).all()


@pytest.mark.parametrize("seed", range(12, 18))
def test_the_rates_of_any_real_event_table_are_accepted(seed):
    """The rates are counted here from a random log, so they are consistent."""
    rng = np.random.default_rng(seed)
    busy = rng.gamma(rng.uniform(0.1, 1), rng.uniform(0.5, 4), 1_000)
    unit = np.repeat(np.arange(1_000), rng.poisson(busy))
    day, kind = rng.exponential(rng.uniform(1, 10), len(unit)), rng.choice(["view", "order"], len(unit), p=[0.4, 0.6])
    options = list(product(["sum", "count", "any"], ["", "view", "order"], [3, 7, 28]))
    lines, rates = ['data.assigned_at = "at"\nevents.log.path = "log.csv"\nevents.log.time = "t"'], {}
    for at in rng.choice(len(options), 7, replace=False):
        (take, where, days), name = options[at], f"c{at}"
        counts = np.bincount(unit[(day < days) & ((kind == where) | (not where))], minlength=1_000)
        rule = f'take = "{take}", days = {days}' + (', of = "amount"' if take == "sum" else "")
        rule += f', where = {{ column = "kind", is = "{where}" }}' if where else ""
        rates[name] = (counts > 0).mean()
        more = "" if take == "any" else f", mean = {counts.mean()}, sd = {counts.std()}"
        lines += [f"events.log.columns.{name} = {{ {rule} }}"]
        lines += [f"rehearsal.columns.{name} = {{ rate = {rates[name]}, lift = 0.1{more} }}"]
    plan = plan_with("\n".join([Y, *lines]))
    control = Population.of(plan, plan.rehearsal, None).control
    assert len(control) == 100_000
    assert {name: (control[name] != 0).mean() for name in rates} == pytest.approx(rates)


@pytest.mark.parametrize("size", [7, 300, 123_456, 10**9])
def test_sums_of_any_size_have_a_sample_s_mean_and_variance(size):
    rng, count = np.random.default_rng(0), 20_000
    values = rng.exponential(1, 100_000) * (rng.random(100_000) < 0.3)
    sums = Bundles(np.column_stack([np.ones(len(values)), values]), 32_000, 0).sums(np.array([size]), count, rng)[:, 0]
    assert (sums[:, 0] == size).all()
    scores = (sums[:, 1] - size * values.mean()) / (np.sqrt(size) * values.std())
    assert abs(scores.mean()) < 4 / np.sqrt(count)
    assert scores.std() == pytest.approx(1, abs=0.035)
